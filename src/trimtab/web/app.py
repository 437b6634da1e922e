"""Puts the routes together, each behind its check of access."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from trimtab.daemon.requests import RequestQueue
from trimtab.daemon.status import Status
from trimtab.execution.errors import reason_of
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, TrimtabError
from trimtab.text.json import to_json
from trimtab.text.voice import CONFIG_KEYS
from trimtab.web import api
from trimtab.web.access import Access
from trimtab.web.metrics import exposition, scaling_exposition
from trimtab.web.page import page_routes, with_headers

if TYPE_CHECKING:
    from trimtab.compat.policy_keeper.api import PolicyApi


def application(
    status: Callable[[], Status],
    token: str | None,
    clock: Clock,
    policy_api: "PolicyApi | None" = None,
    *,
    is_open: bool = False,
    requests: RequestQueue | None = None,
) -> FastAPI:
    """With `is_open`, no token lets in any host name."""
    app = FastAPI(
        openapi_url=None, exception_handlers={TrimtabError: _refusal, RequestValidationError: _refusal}
    )
    app.add_middleware(with_headers)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    access = Access(token, is_open=is_open)
    admitted = [Depends(access.admit)]

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    def healthz() -> Response:
        health = status().health(clock.time())
        return JSONResponse({"status": health}, 200 if health == "ok" else 503)

    @app.get("/metrics", dependencies=admitted)
    def metrics() -> Response:
        text = exposition(status(), clock.time())
        text += scaling_exposition(policy_api.scaler.overview(), clock.time()) if policy_api else b""
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    can = {"may_change": bool(token and requests), "balancing": bool(requests), "scaling": bool(policy_api)}
    app.include_router(page_routes(access.admit))
    app.include_router(api.status_routes(status, clock, requests, can), dependencies=admitted)
    app.include_router(api.cluster_routes(status, clock), dependencies=admitted)
    if requests:
        app.include_router(api.request_routes(status, requests), dependencies=[Depends(access.admit_change)])
    if policy_api:
        from trimtab.compat.policy_keeper.routes import policy_routes

        app.include_router(api.scaling_routes(policy_api, clock), dependencies=admitted)
        app.include_router(policy_routes(policy_api, access.admit_post))
    return app


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 400)
    refusal = to_json({"detail": reason_of(error)}, CONFIG_KEYS)
    return JSONResponse(refusal, 400 if isinstance(error, InputError) else 503)
