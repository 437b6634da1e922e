"""The routes, and who may ask for them."""

import base64
import hmac
import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from trimtab.control.daemon.status import Status
from trimtab.model.clock import Clock
from trimtab.web.metrics import exposition
from trimtab.web.page import page
from trimtab.web.scaling_metrics import scaling_exposition

if TYPE_CHECKING:
    from trimtab.control.scaling.desk import Desk

PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def application(
    status: Callable[[], Status],
    token: str | None,
    clock: Clock,
    desk: "Desk | None" = None,
    *,
    is_open: bool = False,
) -> FastAPI:
    """`desk.scaler.overview()` gives the latest decisions. With `is_open`, no token lets in any host name."""
    app = FastAPI(openapi_url=None)

    def admit(request: Request) -> None:
        if token is None:
            # A page from elsewhere can point its own name at 127.0.0.1, but cannot change that name.
            if not (is_open or is_loopback(request.url.hostname or "")):
                raise HTTPException(403, "without daemon.listen_token, ask for localhost or 127.0.0.1")
        elif not hmac.compare_digest(_offered(request), token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="trimtab"'}
            raise HTTPException(401, "give daemon.listen_token as a bearer token or a password", challenge)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    def healthz() -> Response:
        health = status().health(clock.time())
        return JSONResponse({"status": health}, 200 if health == "ok" else 503)

    @app.get("/metrics", dependencies=[Depends(admit)])
    def metrics() -> Response:
        text = exposition(status(), clock.time())
        text += scaling_exposition(desk.scaler.overview(), clock.time()) if desk else b""
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", dependencies=[Depends(admit)])
    def home() -> Response:
        return HTMLResponse(page(status(), clock.time()), headers=PAGE_HEADERS)

    if desk:
        from trimtab.web.policies import policy_routes

        app.include_router(policy_routes(desk, admit, is_open=is_open))
    return app


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _offered(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode() if scheme.lower() == "bearer" else b""
