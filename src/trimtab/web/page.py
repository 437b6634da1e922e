"""Serves the page's files. They hold nothing of the cluster: the page asks the API for that."""

from collections.abc import Callable
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
# Trusted types make the browser refuse to parse any string as markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def with_headers(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await app(scope, receive, sending)

    return answer


def page_routes(admit: Callable[[Request], None]) -> APIRouter:
    router = APIRouter()
    contents = {file.name: file.read_bytes() for file in (files("trimtab.web") / "static").iterdir()}

    @router.get("/")
    async def home(request: Request) -> Response:
        try:
            admit(request)
        except HTTPException as refusal:
            if refusal.status_code != 401:
                raise
            return HTMLResponse(contents["index.html"], 401, refusal.headers)  # it then asks for the token
        return HTMLResponse(contents["index.html"])

    @router.get("/static/{name}")
    async def static(name: str) -> Response:
        kind = TYPES.get(name.rpartition(".")[2])
        if not (kind and name in contents):
            raise HTTPException(404, "there is no such file")
        return Response(contents[name], media_type=kind)

    return router
