"""The routes of the live review page."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import Field

from jnovelty.server import guards, hosting
from jnovelty.server.review.desk import AbstractDesk, FinishedError, Sync
from jnovelty.server.review.work import Strict

MOST_BYTES = 2**23  # enough to name a million rows at once


class _Preview(Strict):
    adapt: bool = False
    relabel: dict[str, str] = Field(default_factory=dict)  # a class, by the id of an offered row


class _Finish(Strict):
    plan: str


def app(desk: AbstractDesk, token: str) -> FastAPI:
    """Build the app of one review, which answers only requests with this token."""
    api = FastAPI(openapi_url=None)
    guards.guard(api, MOST_BYTES)
    guards.keep_private(api, token)

    @api.exception_handler(FinishedError)
    def finished(request: Request, error: FinishedError) -> JSONResponse:
        return JSONResponse({"detail": guards.sentence(str(error)), "saved": error.saved}, 409)

    @api.get("/")
    def page() -> HTMLResponse:
        return HTMLResponse(desk.page())

    @api.post("/api/sync")
    def sync(body: Sync) -> JSONResponse:
        return JSONResponse(desk.sync(body))

    @api.post("/api/preview")
    def preview(body: _Preview) -> JSONResponse:
        plan = desk.preview(body.adapt, body.relabel)
        return JSONResponse({"id": plan.id, "refusal": plan.refusal} | plan.shown)

    @api.post("/api/finish")
    def finish(body: _Finish) -> JSONResponse:
        return JSONResponse({"saved": desk.finish(body.plan)})

    return api


@contextmanager
def serving(desk: AbstractDesk, listener: socket.socket) -> Iterator[str]:
    """Serve the review during a `with` block. Give its address, which holds a new token."""
    token = secrets.token_urlsafe(24)
    with hosting.running(app(desk, token), listener) as address:
        yield f"{address}/?token={token}"
