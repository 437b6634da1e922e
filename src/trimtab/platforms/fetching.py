"""HTTP for scaling's components: bounded in time and size, with no proxy, cookie, redirect or log line."""

import json
import ssl
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import httpx

from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.model.scaling import Page
from trimtab.model.wording import amount_text, number_text

T = TypeVar("T")

MAX_REPLY_BYTES = 16 * 2**20
MAX_MESSAGE = 400


class Fetcher:
    """`name` is what errors call the server. They never quote the address, which may hold a secret."""

    def __init__(self, clock: Clock, tls: ssl.SSLContext | None = None, limit: int = MAX_REPLY_BYTES) -> None:
        self._transport = httpx.HTTPTransport(
            verify=tls or _usual_tls(), limits=httpx.Limits(max_connections=None)
        )
        self._clock = clock
        self._limit = limit

    def close(self) -> None:
        self._transport.close()

    def fetch(
        self,
        name: str,
        method: str,
        url: str | httpx.URL,
        seconds: float,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Page:
        # Uncompressed, so that the limit of size is also one of memory.
        sent = httpx.Headers({"User-Agent": "trimtab"})
        sent.update({**(headers or {}), "Accept-Encoding": "identity"})
        timeouts = {"timeout": httpx.Timeout(seconds).as_dict()}
        unanswered = Transient if method == "GET" else Uncertain
        try:
            request = httpx.Request(method, url, headers=sent, content=body, extensions=timeouts)
            return within(seconds, lambda: self._exchange(name, request, seconds))
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            raise Refused(f"the request to {name} is too long or not valid HTTP") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refused(f"the certificate of {name} is not trusted: {printable(error)}") from None
            raise Transient(f"cannot reach {name}: {printable(error)}") from None
        except (httpx.TimeoutException, TimeoutError):
            raise unanswered(f"{name} did not answer within {number_text(seconds)} s") from None
        except (httpx.HTTPError, OSError) as error:
            raise unanswered(f"{name} broke off: {printable(error)}") from None

    def _exchange(self, name: str, request: httpx.Request, seconds: float) -> Page:
        deadline, content = self._clock.monotonic() + seconds, bytearray()
        response = self._transport.handle_request(request)
        try:
            if response.headers.get("Content-Encoding", "identity") != "identity":
                raise Refused(f"{name} sent a compressed reply, which was not asked for")
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > self._limit:
                    limit = amount_text("disk", self._limit)
                    raise Refused(f"the reply of {name} is larger than the limit of {limit}")
                if self._clock.monotonic() > deadline:
                    raise TimeoutError
        finally:
            response.close()
        text = content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
        return Page(response.status_code, text, dict(response.headers))


@cache
def _usual_tls() -> ssl.SSLContext:
    """Shared, as loading the system's certificates is slow."""
    return ssl.create_default_context()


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


def printable(said: object, most: int = MAX_MESSAGE) -> str:
    return "".join(filter(str.isprintable, " ".join(str(said)[: 4 * most].split())[:most]))
