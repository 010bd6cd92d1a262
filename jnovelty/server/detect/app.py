"""The routes of `serve`."""

import asyncio
import time
import traceback
from typing import Any, NamedTuple

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import jnovelty
from jnovelty.core.errors import JnoveltyError
from jnovelty.progress import log
from jnovelty.server import guards
from jnovelty.server.detect.batcher import StoppedError
from jnovelty.server.detect.metrics import Metrics
from jnovelty.server.detect.schema import Answer, Question, Refusal
from jnovelty.server.detect.service import Service

KEY = "JNOVELTY_API_KEY"
_GUARDED = ("/detect", "/info")
_REFUSALS = {
    401: "The key is missing or wrong.",
    413: "The body is too large.",
    422: "The request is malformed, or has too many texts or tokens.",
    429: "The queue is full. Wait for the seconds in `Retry-After`.",
    503: "The worker has stopped.",
}


class Access(NamedTuple):
    key: str | None
    anyone: bool  # with no key, any host name will do


def app(service: Service, access: Access) -> FastAPI:
    api = FastAPIOffline(title="jnovelty", version=jnovelty.__version__, redoc_url=None)
    guards.guard(api, service.limits.body_bytes)
    api.add_middleware(_Door, access=access, metrics=service.metrics)
    # The door checks the key before any body is read. This gives the page its Authorize button.
    keyed = [Depends(HTTPBearer(auto_error=False))] if access.key else []
    refusals: Any = {
        code: {"model": Refusal, "description": why} for code, why in _REFUSALS.items()
    }

    @api.post("/detect", response_model=Answer, responses=refusals, dependencies=keyed)
    async def detect(question: Question, request: Request) -> Response:
        """Classify texts, and flag those of no known class."""
        answer = asyncio.ensure_future(service.answer(question))
        # With the body read, only a disconnect can come. No more work is done for such a client.
        gone = asyncio.ensure_future(request.receive())
        gone.add_done_callback(lambda _: answer.cancel())
        try:
            return JSONResponse(await answer)
        except asyncio.CancelledError:
            return guards.refusal(499, "The request was dropped.")
        except StoppedError:
            return guards.refusal(503, _REFUSALS[503])
        except (JnoveltyError, HTTPException):
            raise
        except Exception as error:  # its message might quote a text
            place = " < ".join(f.name for f in traceback.extract_tb(error.__traceback__)[::-1])
            log.error("A request failed with %s in %s", type(error).__name__, place)
            return guards.refusal(500, "The server failed on this request.")
        finally:
            gone.cancel()

    @api.get("/health", responses={503: {"description": _REFUSALS[503]}})
    async def health() -> JSONResponse:
        """`stale` is true while the folder has a version that cannot be loaded."""
        working, versions = service.batcher.is_working, service.versions
        state = {"version": versions.current.version, "stale": bool(versions.problem)}
        return JSONResponse(
            {"status": "ok" if working else "stopped"} | state, 200 if working else 503
        )

    @api.get("/info", dependencies=keyed)
    async def info() -> JSONResponse:
        """What `jnovelty info --json` gives for the served version, and the server's limits."""
        return JSONResponse(service.versions.current.info | {"limits": service.limits._asdict()})

    @api.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return api


class _Door:
    """Who may come in, and how it went for them."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self.app, self.access, self.metrics = app, access, metrics

    def _refusal(self, request: Request) -> Response | None:
        key, anyone = self.access
        if key and not guards.same(guards.bearer(request), key):
            asking = {"WWW-Authenticate": "Bearer"}
            return guards.refusal(401, "Send the key as `Authorization: Bearer KEY`.", asking)
        if not (key or anyone or guards.is_local(request)):
            advice = f"For another name, as behind a proxy, set {KEY} or add --no-key."
            return guards.refusal(403, f"This server answers only as localhost. {advice}")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"] == "/detect":
                self.metrics.requests.labels(message["status"]).inc()
                if message["status"] == 200:
                    self.metrics.seconds.observe(time.perf_counter() - start)
            await send(message)

        # As the router does, which takes a path with a final line break for the route too.
        refusal = self._refusal(Request(scope)) if scope["path"].startswith(_GUARDED) else None
        await (refusal or self.app)(scope, receive, counting)
