"""Requests to scaling's components: replies as text, and errors that call the server by its name."""

import json
import ssl
from collections.abc import Mapping
from email.message import Message
from functools import lru_cache
from typing import Any

from urllib3.util import Url

from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.model.scaling import Page
from trimtab.model.wording import number_text
from trimtab.platforms.escape import printable
from trimtab.platforms.http.client import HttpClient, HttpReply, within
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.transport import Network

MAX_REPLY_BYTES = 16 * 2**20


class Fetcher:
    """Gets pages within a hard deadline. Errors never quote the address, which may hold a secret."""

    def __init__(self, clock: Clock, tls: ssl.SSLContext | None = None, limit: int = MAX_REPLY_BYTES) -> None:
        self._http = HttpClient(Network(clock, tls), clock, limit)

    def close(self) -> None:
        self._http.close()

    def fetch(
        self,
        name: str,
        method: str,
        url: str | Url,
        seconds: float,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        *,
        is_watched: bool = False,
    ) -> Page:
        """`is_watched` says that somebody gives up on this thread in time, which saves starting another."""

        def exchange() -> HttpReply:
            return self._http.send(method, url, headers or {}, body, timeout=seconds, total=seconds)

        try:
            reply = exchange() if is_watched else within(seconds, exchange)
        except HttpFailure as failure:
            raise failure.kind(harmless=method == "GET")(failure_text(failure, name, seconds)) from None
        charset = _charset(reply.headers.get("Content-Type", ""))
        try:
            # An error page is only quoted, and its status must not be lost.
            text = reply.content.decode(charset, "strict" if reply.status < 300 else "replace")
        except (ValueError, LookupError):
            raise (Refused if method == "GET" else Uncertain)(
                f"the reply of {name} (HTTP {reply.status}) is not {printable(charset).upper()} text"
            ) from None
        text = text.removeprefix("\N{BYTE ORDER MARK}")
        return Page(reply.status, text, {key.lower(): reply.headers[key] for key in reply.headers})


@lru_cache
def _charset(content_type: str) -> str:
    head = Message()
    head["Content-Type"] = content_type
    return head.get_content_charset("utf-8")


def failure_text(failure: HttpFailure, name: str, seconds: float) -> str:
    match failure.stage:
        case RequestStage.UNREACHABLE | RequestStage.NO_HANDSHAKE:
            return f"cannot reach {name}: {failure}"
        case RequestStage.DISTRUSTED:
            return f"the certificate of {name} is not trusted: {failure}"
        case RequestStage.TIMED_OUT:
            return f"{name} did not answer within {number_text(seconds)} s"
        case RequestStage.BROKE_OFF:
            return f"{name} broke off: {failure}"
    return f"{name}: {failure}"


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
