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
BODY_SECONDS = 30  # for a request's whole body to arrive
_PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # a page's own policy cannot say this
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """Make the response that refuses a request, with the reason as its `detail`."""
    return JSONResponse({"detail": detail}, status, headers)


def guard(app: FastAPI, most_bytes: int) -> None:
    """Limit the app's request bodies, and make it answer expected errors with a refusal."""
    app.add_middleware(_BodyLimit, most_bytes=most_bytes)
    for kind in (RequestValidationError, JnoveltyError, OSError):
        app.add_exception_handler(kind, _explained)


async def _explained(request: Request, error: Exception) -> Response:
    """Turn an error into a refusal with the status that fits it."""
    if isinstance(error, RequestValidationError):  # FastAPI's own answer repeats the input
        first = error.errors()[0]
        if isinstance(first.get("input"), bytes):
            return refusal(422, "Send the body as JSON, with `Content-Type: application/json`.")
        location = ascii(".".join(map(str, first["loc"])))[:200]
        return refusal(422, f"{location}: {first['msg']}")
    if isinstance(error, OSError):
        return refusal(
            507, f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}."
        )
    return refusal(422 if isinstance(error, InputError) else 409, sentence(str(error)))


def sentence(message: str) -> str:
    """Make a sentence of a library message, which is worded to follow "Error:"."""
    return f"{message[:1].upper()}{message[1:]}."


class _BodyLimit:
    """Middleware that refuses a body that is too large or too slow.

    It counts what arrives, since a request need not state its length, or state it truly.
    """

    def __init__(self, app: ASGIApp, most_bytes: int) -> None:
        self.app = app
        self.most_bytes = most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        deadline = asyncio.get_running_loop().time() + BODY_SECONDS
        stated_size = int(dict(scope["headers"]).get(b"content-length", 0))
        size = 0
        is_complete = False

        async def counting() -> Message:
            nonlocal size, is_complete
            if is_complete:
                return await receive()
            if stated_size <= self.most_bytes:
                try:
                    async with asyncio.timeout_at(deadline):
                        message = await receive()
                except TimeoutError:
                    late = f"The body must arrive within {BODY_SECONDS} seconds."
                    raise HTTPException(408, late, {"Connection": "close"}) from None
                size += len(message.get("body", b""))
                is_complete = not message.get("more_body")
            if max(size, stated_size) > self.most_bytes:
                raise HTTPException(413, f"A request may have {self.most_bytes:,} bytes.")
            return message

        await self.app(scope, counting, send)


def is_local(request: Request) -> bool:
    """Tell whether the request names this machine as its host.

    This stops a site whose name was pointed at the loopback address.
    """
    return bool(_LOCAL.fullmatch(request.headers.get("host", "")))


def bearer(request: Request) -> str:
    """Return the request's bearer token, or "" if it has none."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def same(given: str, secret: str) -> bool:
    """Compare a token with the secret, in a time that does not tell where they differ."""
    return secrets.compare_digest(given.encode(), secret.encode())


def keep_private(app: FastAPI, token: str) -> None:
    """Make the app answer only this machine's browser, on our own page, with the token."""

    def refused(request: Request) -> Response | None:
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if not is_local(request):
            return refusal(403, "This server answers only as 127.0.0.1 or localhost.")
        if origin not in (None, f"http://{host}"):
            return refusal(403, "This server answers only its own page.")
        sent_token = bearer(request)
        if request.method == "GET":
            sent_token = request.query_params.get("token", sent_token)
        if not same(sent_token, token):
            return refusal(403, "The token is wrong or old. Open the address in the terminal.")
        return None

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        response = refused(request) or await go_on(request)
        response.headers.update(_PRIVATE)
        return response
