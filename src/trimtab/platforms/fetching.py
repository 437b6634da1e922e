"""HTTP for scaling's components: bounded in time and size, with no proxy, cookie, redirect or log line."""

import http.client
import json
import re
import ssl
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, TypeVar

import httpx

from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.model.scaling import Page
from trimtab.model.wording import amount_text, number_text
from trimtab.platforms.connections import Connections
from trimtab.platforms.quoting import printable

T = TypeVar("T")

MAX_REPLY_BYTES = 16 * 2**20
CHUNK_BYTES = 2**16
HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[\t -~]*", re.ASCII)  # a name, and its value


class Fetcher:
    """`name` is what errors call the server. They never quote the address, which may hold a secret."""

    def __init__(self, clock: Clock, tls: ssl.SSLContext | None = None, limit: int = MAX_REPLY_BYTES) -> None:
        self._connections = Connections(clock, tls)
        self._clock = clock
        self._limit = limit

    def close(self) -> None:
        self._connections.close()

    def fetch(
        self,
        name: str,
        method: str,
        url: str | httpx.URL,
        seconds: float,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        *,
        is_watched: bool = False,
    ) -> Page:
        """`is_watched` says that somebody gives up on this thread in time, which saves starting another."""
        given = {key.title(): value for key, value in (headers or {}).items()}
        # Uncompressed, so that the limit of size is also one of memory.
        sent = {"User-Agent": "trimtab", **given, "Accept-Encoding": "identity"}
        unanswered = Transient if method == "GET" else Uncertain

        def exchange() -> Page:
            deadline = self._clock.monotonic() + seconds
            with self._connections.to(name, address, seconds) as connection:
                connection.request(method, address.raw_path.decode(), body, sent)
                with connection.getresponse() as response:
                    return self._page(name, response, deadline)

        try:
            address = _parsed(url) if isinstance(url, str) else url
            if not all(HEADER.fullmatch(key + "\n" + value) for key, value in sent.items()):
                raise httpx.InvalidURL("a header")
            return exchange() if is_watched else within(seconds, exchange)
        except (httpx.InvalidURL, http.client.InvalidURL, UnicodeError):
            raise Refused(f"the request to {name} is too long or not valid HTTP") from None
        except TimeoutError:
            raise unanswered(f"{name} did not answer within {number_text(seconds)} s") from None
        except (http.client.HTTPException, OSError) as error:
            raise unanswered(f"{name} broke off: {printable(error)}") from None

    def _page(self, name: str, response: http.client.HTTPResponse, deadline: float) -> Page:
        if response.getheader("Content-Encoding", "identity") != "identity":
            raise Refused(f"{name} sent a compressed reply, which was not asked for")
        content = bytearray()
        while chunk := response.read1(CHUNK_BYTES):
            content += chunk
            if len(content) > self._limit:
                limit = amount_text("disk", self._limit)
                raise Refused(f"the reply of {name} is larger than the limit of {limit}")
            if self._clock.monotonic() > deadline:
                raise TimeoutError
        if response.length:
            raise http.client.HTTPException("the reply is shorter than it announced")
        try:
            text = content.decode(response.headers.get_content_charset("utf-8"), "replace")
        except (LookupError, ValueError):
            raise Refused(f"the reply of {name} is in an unknown character set") from None
        headers = {key.lower(): response.getheader(key, "") for key in response.headers}
        return Page(response.status, text.removeprefix("\ufeff"), headers)


@lru_cache(maxsize=2000)
def _parsed(url: str) -> httpx.URL:
    """Each round asks for the same ones."""
    return httpx.URL(url)


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raises TimeoutError. A socket's timeout covers neither the lookup of a name nor a trickle of bytes."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)


def json_in(page: Page) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(page.text)
    except (ValueError, RecursionError):
        return None


def refusal(name: str, page: Page, said: object = None, *, harmless: bool = True) -> PlatformError:
    text = f"{name} answered HTTP {page.status}: {printable(said or page.text)}".removesuffix(": ")
    if page.status in (401, 403):
        return NotPermitted(text)
    if page.status >= 500:
        return Transient(text) if harmless else Uncertain(text)
    return Transient(text) if page.status == 429 else Refused(text)
