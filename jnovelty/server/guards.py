"""What any of our apps refuses, and how it says so: as {"detail": one sentence}."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jnovelty.core.errors import InputError, JnoveltyError

_LOCAL = re.compile(r"(127(\.\d+){3}|\[::1]|localhost)(:\d+)?")  # any port, for a tunnel
BODY_SECONDS = 30
_PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # a page's own policy cannot say this
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)


def guard(app: FastAPI, most_bytes: int) -> None:
    app.add_middleware(_BodyLimit, most_bytes=most_bytes)
    for kind in (RequestValidationError, JnoveltyError, OSError):
        app.add_exception_handler(kind, _explained)


async def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer repeats the input
        first = error.errors()[0]
        if isinstance(first.get("input"), bytes):
            return refusal(422, "Send the body as JSON, with `Content-Type: application/json`.")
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
        size, deadline = 0, asyncio.get_running_loop().time() + BODY_SECONDS
        stated, whole = int(dict(scope["headers"]).get(b"content-length", 0)), False

        async def counting() -> Message:
            nonlocal size, whole
            if whole:
                return await receive()
            if stated <= self.most_bytes:
                try:
                    async with asyncio.timeout_at(deadline):
                        message = await receive()
                except TimeoutError:
                    late = f"The body must arrive within {BODY_SECONDS} seconds."
                    raise HTTPException(408, late, {"Connection": "close"}) from None
                size, whole = size + len(message.get("body", b"")), not message.get("more_body")
            if max(size, stated) > self.most_bytes:
                raise HTTPException(413, f"A request may have {self.most_bytes:,} bytes.")
            return message

        await self.app(scope, counting, send)


def is_local(request: Request) -> bool:
    """This stops a site whose name was pointed at the loopback address."""
    return bool(_LOCAL.fullmatch(request.headers.get("host", "")))


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def keep_private(app: FastAPI, token: str) -> None:
    """Only for this machine's browser, on our own page, with the token."""

    def refused(request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not is_local(request):
            return refusal(403, "This server answers only as 127.0.0.1 or localhost.")
        if origin not in (None, f"http://{host}"):
            return refusal(403, "This server answers only its own page.")
        given = bearer(request)
        if request.method == "GET":
            given = request.query_params.get("token", given)
        if not same(given, token):
            return refusal(403, "The token is wrong or old. Open the address in the terminal.")
        return None

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        response = refused(request) or await go_on(request)
        response.headers.update(_PRIVATE)
        return response
