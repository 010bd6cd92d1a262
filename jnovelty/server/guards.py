"""What any of our apps refuses, and how it says so: as {"detail": one sentence}."""

import re
import secrets
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jnovelty.core.errors import InputError, JnoveltyError

_LOCAL = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, for a tunnel
_PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # a page's own policy cannot say this
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


def new_app(most_bytes: int) -> FastAPI:
    """Without FastAPI's own pages, which load their scripts from outside."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(_BodyLimit, most_bytes=most_bytes)
    for kind in (RequestValidationError, JnoveltyError, OSError):
        app.add_exception_handler(kind, _explained)
    return app


def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer repeats the input
        first = error.errors()[0]
        return refusal(422, f"{ascii('.'.join(map(str, first['loc'])))[:200]}: {first['msg']}")
    if isinstance(error, OSError):
        return refusal(
            507, f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}."
        )
    return refusal(422 if isinstance(error, InputError) else 409, sentence(str(error)))


def sentence(message: str) -> str:
    """The library words its messages to follow "Error:"."""
    return f"{message[:1].upper()}{message[1:]}."


class _BodyLimit:
    """It counts what arrives, since a request need not state its length, or state it truly."""

    def __init__(self, app: ASGIApp, most_bytes: int) -> None:
        self.app, self.most_bytes = app, most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > self.most_bytes:
                raise HTTPException(413, f"A request may have {self.most_bytes:,} bytes.")
            return message

        await self.app(scope, counting, send)


def keep_private(app: FastAPI, token: str) -> None:
    """Only for this machine's browser, on our own page, with the token.

    The Host check stops a site whose name was pointed at the loopback address.
    """

    def refused(request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOCAL.fullmatch(host):
            return refusal(403, "This server answers only as 127.0.0.1 or localhost.")
        if origin not in (None, f"http://{host}"):
            return refusal(403, "This server answers only its own page.")
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.method == "GET":
            given = request.query_params.get("token", given)
        if not secrets.compare_digest(given.encode(), token.encode()):
            return refusal(403, "The token is wrong or old. Open the address in the terminal.")
        return None

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        response = refused(request) or await go_on(request)
        response.headers.update(_PRIVATE)
        return response
