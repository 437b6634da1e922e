"""What `requests.get` in a rule really does."""

from collections.abc import Mapping
from typing import Any

import httpx

from trimtab.config.scaling import RequestSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, Refused, Transient
from trimtab.model.scaling import Page
from trimtab.model.wording import number_text
from trimtab.platforms.connections import port_of
from trimtab.platforms.fetching import Fetcher
from trimtab.platforms.quoting import printable

MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
# With these a rule could address another site behind a listed one, or ask for more than a GET.
RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


class RestrictedGetter:
    def __init__(self, settings: RequestSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._fetcher = Fetcher(clock, limit=settings.max_size)

    def close(self) -> None:
        self._fetcher.close()

    def get(
        self, url: str, params: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
    ) -> Page:
        try:
            address = httpx.URL(url).copy_merge_params(params) if params else httpx.URL(url)
            sent = httpx.Headers(headers)
            if reserved := [name for name in RESERVED_HEADERS if name in sent]:
                raise Refused(f"a rule may not set the header {reserved[0]}")
            return self._follow(address, dict(sent))
        except (httpx.InvalidURL, TypeError, ValueError, AttributeError):
            raise Refused("the address, its parameters or its headers are not valid") from None

    def _follow(self, address: httpx.URL, headers: Mapping[str, str]) -> Page:
        seconds = self._settings.timeout
        deadline = self._clock.monotonic() + seconds
        for _ in range(MAX_REDIRECTS + 1):
            name = self._allowed(address)
            if (left := deadline - self._clock.monotonic()) <= 0:
                raise Transient(f"{name} did not answer within {number_text(seconds)} s")
            page = self._fetcher.fetch(name, "GET", address, left, headers)
            if page.status not in REDIRECTS or "location" not in page.headers:
                return page
            before, address = address, address.join(page.headers["location"])
            if (before.scheme, before.netloc) != (address.scheme, address.netloc):
                headers = {}  # any of them may be a secret
        raise Refused(f"{name} redirects more than {MAX_REDIRECTS} times")

    def _allowed(self, address: httpx.URL) -> str:
        """Judges the very value that is then sent, so that no two parsers can disagree."""
        if address.scheme not in ("http", "https") or not address.raw_host:
            raise Refused("the address should start with http:// or https:// and a host")
        if address.userinfo:
            raise Refused("the address should hold no login; send it as a header")
        host = address.raw_host.decode().lower()
        host = f"[{host}]" if ":" in host else host
        name = f"{host}:{port_of(address)}"
        if host not in self._settings.hosts and name not in self._settings.hosts:
            raise NotPermitted(f"{printable(name)} is not listed in scaling.requests.hosts")
        return name
