"""The routes, and who may ask for them."""

import base64
import hmac
import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from trimtab.control.daemon.orders import Orders
from trimtab.control.daemon.status import Status
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, TrimtabError
from trimtab.web import api
from trimtab.web.metrics import exposition
from trimtab.web.page import page_routes, with_headers
from trimtab.web.scaling_metrics import scaling_exposition

if TYPE_CHECKING:
    from trimtab.control.scaling.desk import Desk


def application(
    status: Callable[[], Status],
    token: str | None,
    clock: Clock,
    desk: "Desk | None" = None,
    *,
    is_open: bool = False,
    orders: Orders | None = None,
) -> FastAPI:
    """`desk.scaler.overview()` gives the latest decisions. With `is_open`, no token lets in any host name."""
    app = FastAPI(
        openapi_url=None, exception_handlers={TrimtabError: _refusal, RequestValidationError: _refusal}
    )
    app.add_middleware(with_headers)
    app.add_middleware(GZipMiddleware, compresslevel=1)

    def admit(request: Request) -> None:
        if token is None:
            # A page from elsewhere can point its own name at 127.0.0.1, but cannot change that name.
            if not (is_open or is_loopback(request.url.hostname or "")):
                raise HTTPException(403, "without daemon.listen_token, ask for localhost or 127.0.0.1")
        elif not hmac.compare_digest(_offered(request), token.encode()):
            is_page = request.url.path == "/" or request.url.path.startswith(api.PREFIX)
            scheme = "Bearer" if is_page else "Basic"  # the page asks by itself, with no browser's dialog
            challenge = {"WWW-Authenticate": f'{scheme} realm="trimtab"'}
            raise HTTPException(401, "give daemon.listen_token as a bearer token or a password", challenge)

    def admit_order(request: Request) -> None:
        if token is None:
            raise HTTPException(403, "this daemon is read-only, as daemon.listen_token is not set")
        admit(request)
        _refuse_other_pages(request)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    def healthz() -> Response:
        health = status().health(clock.time())
        return JSONResponse({"status": health}, 200 if health == "ok" else 503)

    @app.get("/metrics", dependencies=[Depends(admit)])
    def metrics() -> Response:
        text = exposition(status(), clock.time())
        text += scaling_exposition(desk.scaler.overview(), clock.time()) if desk else b""
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    can = {"may_change": bool(token and orders), "balancing": bool(orders), "scaling": bool(desk)}
    app.include_router(page_routes(admit))
    app.include_router(api.status_routes(status, clock, orders, can), dependencies=[Depends(admit)])
    app.include_router(api.cluster_routes(status, clock), dependencies=[Depends(admit)])
    if orders:
        app.include_router(api.order_routes(status, orders), dependencies=[Depends(admit_order)])
    if desk:
        from trimtab.web.policies import policy_routes

        app.include_router(api.scaling_routes(desk, clock), dependencies=[Depends(admit)])
        app.include_router(policy_routes(desk, admit, is_open=is_open))
    return app


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _refuse_other_pages(request: Request) -> None:
    """A browser adds a remembered password to any page's request, but never a bearer token."""
    headers = request.headers
    if not headers["authorization"].lower().startswith("bearer "):
        raise HTTPException(403, "a change needs the token as a bearer token, not as a password")
    is_ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    # Where the browser itself says so, a proxy may have rewritten the host.
    if headers.get("sec-fetch-site", "same-origin" if is_ours else "") != "same-origin":
        raise HTTPException(403, "web pages of other origins may not post here")


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 400)
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, InputError) else 503)


def _offered(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode() if scheme.lower() == "bearer" else b""
