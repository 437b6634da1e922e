"""Who may ask. Each check raises HTTPException."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import HTTPException, Request

from trimtab.web.api import PREFIX

NO_TOKEN = (
    "a change needs a token, and this daemon has none. Make one with `openssl rand -hex 16`, "
    "set it as daemon.listen_token, and restart the daemon"
)


@dataclass(frozen=True, slots=True)
class Access:
    """Checks a request's token and origin."""

    token: str | None = field(repr=False)
    read_token: str | None = field(repr=False)
    takes_anyones_policy: bool  # as Policy Keeper did; only where there is no token
    is_open: bool  # and then under any host name

    def admit(self, request: Request) -> None:
        """To read."""
        if not (self.token or self.read_token):
            self._require_own_name(request)
        elif not (_offers(request, self.token) or _offers(request, self.read_token)):
            raise _challenge(request, "daemon.read_token" if self.read_token else "daemon.listen_token")

    def admit_policy(self, request: Request) -> None:
        if self.takes_anyones_policy:
            self._require_own_name(request)
        elif not self.token:
            raise HTTPException(403, f"{NO_TOKEN}. For clients that send none, set scaling.without_token")
        else:
            self._require_token(request)
        self._require_own_origin(request)

    def admit_change(self, request: Request) -> None:
        """A browser adds a remembered password to any page's request, but never a bearer token."""
        if not self.token:
            raise HTTPException(403, NO_TOKEN)
        self._require_token(request)
        self._require_own_origin(request)
        if not request.headers["authorization"].lower().startswith("bearer "):
            raise HTTPException(403, "a change needs the token as a bearer token, not as a password")

    def may_change(self, request: Request) -> bool:
        return _offers(request, self.token)

    def _require_token(self, request: Request) -> None:
        if _offers(request, self.read_token):
            raise HTTPException(403, "that token only reads. A change needs daemon.listen_token")
        if not _offers(request, self.token):
            raise _challenge(request, "daemon.listen_token")

    def _require_own_name(self, request: Request) -> None:
        """A page from elsewhere can point its own name at 127.0.0.1, but cannot change that name."""
        if not (self.is_open or is_loopback(request.url.hostname or "")):
            raise HTTPException(403, "without daemon.listen_token, ask for localhost or 127.0.0.1")

    def _require_own_origin(self, request: Request) -> None:
        """Browsers name the page behind each POST. If any host name is let in, a page can pass for ours."""
        origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
        if origin is None and site is None:
            return
        is_same_host = (origin or "").partition("://")[2] == request.headers.get("host")
        # Where the browser itself says so, a proxy may have rewritten the host.
        is_ours = is_same_host if site is None else site == "same-origin"
        if self.is_open or not is_ours:
            raise HTTPException(403, "web pages of other origins may not post here")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _challenge(request: Request, key: str) -> HTTPException:
    is_page = request.url.path == "/" or request.url.path.startswith(PREFIX)
    scheme = "Bearer" if is_page else "Basic"  # the page asks by itself, with no browser's dialog
    detail = f"give {key}, from the daemon's config, as a bearer token or a password"
    return HTTPException(401, detail, {"WWW-Authenticate": f'{scheme} realm="trimtab"'})


def _offers(request: Request, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(_offered(request), token.encode())


def _offered(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode() if scheme.lower() == "bearer" else b""
