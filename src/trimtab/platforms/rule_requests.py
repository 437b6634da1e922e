"""What `requests.get` in a rule really does."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlencode, urljoin

from urllib3.util import Url

from trimtab.config.scaling import RequestSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, Refused, Transient
from trimtab.model.scaling import Page
from trimtab.model.wording import number_text
from trimtab.platforms.escape import printable
from trimtab.platforms.http.client import parsed_url
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.http.fetcher import Fetcher
from trimtab.platforms.http.transport import port_of

MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
# With these a rule could address another site behind a listed one, or ask for more than a GET.
RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


class RestrictedGetter:
    """Gets pages for rules, from the listed hosts only."""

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
            address = _with_params(parsed_url(url), params) if params else parsed_url(url)
            sent = {name.title(): value for name, value in dict(headers or {}).items()}
            if reserved := [name for name in RESERVED_HEADERS if name.title() in sent]:
                raise Refused(f"a rule may not set the header {reserved[0]}")
            return self._follow(address, sent | {"Accept-Encoding": "identity"})
        except (HttpFailure, TypeError, ValueError, AttributeError):
            raise Refused("the address, its parameters or its headers are not valid") from None

    def _follow(self, address: Url, headers: Mapping[str, str]) -> Page:
        seconds = self._settings.timeout
        deadline = self._clock.monotonic() + seconds
        for _ in range(MAX_REDIRECTS + 1):
            name = self._allowed(address)
            if (left := deadline - self._clock.monotonic()) <= 0:
                raise Transient(f"{name} did not answer within {number_text(seconds)} s")
            page = self._fetcher.fetch(name, "GET", address, left, headers)
            if page.status not in REDIRECTS or "location" not in page.headers:
                return page
            before, address = address, parsed_url(urljoin(address.url, page.headers["location"]))
            if (before.scheme, before.netloc) != (address.scheme, address.netloc):
                headers = {}  # any of them may be a secret
        raise Refused(f"{name} redirects more than {MAX_REDIRECTS} times")

    def _allowed(self, address: Url) -> str:
        """Judges the very value that is then sent, so that no two parsers can disagree."""
        if address.scheme not in ("http", "https") or not address.host:
            raise Refused("the address should start with http:// or https:// and a host")
        if address.auth:
            raise Refused("the address should hold no login; send it as a header")
        host = address.host
        name = f"{host}:{port_of(address)}"
        if host not in self._settings.hosts and name not in self._settings.hosts:
            raise NotPermitted(f"{printable(name)} is not listed in scaling.requests.hosts")
        return name


def _with_params(address: Url, params: Any) -> Url:
    """They replace those of the same name in the address."""
    pairs = params.items() if isinstance(params, Mapping) else params
    if not isinstance(params, str):
        listed = ((name, value if isinstance(value, list | tuple) else [value]) for name, value in pairs)
        params = urlencode([(name, _param_text(each)) for name, values in listed for each in values])
    merged = parse_qs(address.query, keep_blank_values=True) | parse_qs(params, keep_blank_values=True)
    return address._replace(query=urlencode(merged, doseq=True))


def _param_text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
