"""Who may ask. Each check raises HTTPException."""

import base64
import hmac
import ipaddress
from contextlib import suppress

from fastapi import HTTPException, Request

from trimtab.web.api import PREFIX


class Access:
    """Checks a request's token and origin."""

    def __init__(self, token: str | None, *, is_open: bool) -> None:
        """With `is_open` there is no token, and any host name is let in."""
        self._token, self._is_open = token, is_open

    def admit(self, request: Request) -> None:
        if self._token is None:
            # A page from elsewhere can point its own name at 127.0.0.1, but cannot change that name.
            if not (self._is_open or is_loopback(request.url.hostname or "")):
                raise HTTPException(403, "without daemon.listen_token, ask for localhost or 127.0.0.1")
        elif not hmac.compare_digest(_offered(request), self._token.encode()):
            is_page = request.url.path == "/" or request.url.path.startswith(PREFIX)
            scheme = "Bearer" if is_page else "Basic"  # the page asks by itself, with no browser's dialog
            challenge = {"WWW-Authenticate": f'{scheme} realm="trimtab"'}
            raise HTTPException(401, "give daemon.listen_token as a bearer token or a password", challenge)

    def admit_post(self, request: Request) -> None:
        """Browsers name the page behind each POST. If any host name is let in, a page can pass for ours."""
        self.admit(request)
        origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
        if origin is None and site is None:
            return
        is_same_host = (origin or "").partition("://")[2] == request.headers.get("host")
        # Where the browser itself says so, a proxy may have rewritten the host.
        is_ours = is_same_host if site is None else site == "same-origin"
        if self._is_open or not is_ours:
            raise HTTPException(403, "web pages of other origins may not post here")

    def admit_change(self, request: Request) -> None:
        """A browser adds a remembered password to any page's request, but never a bearer token."""
        if self._token is None:
            raise HTTPException(403, "this daemon is read-only, as daemon.listen_token is not set")
        self.admit_post(request)
        if not request.headers["authorization"].lower().startswith("bearer "):
            raise HTTPException(403, "a change needs the token as a bearer token, not as a password")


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
