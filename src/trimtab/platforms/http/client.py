"""One request and its whole reply, bounded in time and size, with no cookie, redirect or log line."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from http.client import InvalidURL
from typing import Any, TypeVar

from urllib3 import BaseHTTPResponse, HTTPHeaderDict
from urllib3.util import Url, parse_url

from trimtab.model.clock import Clock
from trimtab.model.wording import amount_text
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.proxy import proxy_for
from trimtab.platforms.http.transport import (
    NETWORK_ERRORS,
    Network,
    Transport,
    basic_login,
    close_transport,
    failure_of,
    login_in,
)

T = TypeVar("T")

CHUNK_BYTES = 2**16
HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[\t -~\x80-\xff]*", re.ASCII)  # a name, and its value
NOT_HTTP = "the request is too long or not valid HTTP"
MAX_URL = 2**16


@dataclass(frozen=True, slots=True)
class HttpReply:
    """A whole reply, whatever its status."""

    status: int
    reason: str
    headers: Mapping[str, str]  # their names are found in any letter case
    content: bytes

    def json_object(self) -> dict[str, Any] | None:
        try:
            parsed = json.loads(self.content)
        except (ValueError, RecursionError):
            return None
        return parsed if isinstance(parsed, dict) else None


class HttpClient:
    """Sends each request once, and returns its reply or raises HttpFailure. Safe from several threads."""

    def __init__(self, transport: Transport, clock: Clock, most_bytes: int, *, gzip: bool = False) -> None:
        self._transport, self._clock, self._most_bytes, self._gzip = transport, clock, most_bytes, gzip
        self._headers = {"User-Agent": "trimtab", "Accept-Encoding": "gzip" if gzip else "identity"}

    def close(self) -> None:
        close_transport(self._transport)

    def send(
        self,
        method: str,
        url: str | Url,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        timeout: float,
        total: float,
    ) -> HttpReply:
        """`timeout` is for connecting and for each read. `total` ends a body that trickles."""
        deadline = self._clock.monotonic() + total
        sent = (
            HTTPHeaderDict(self._headers) | headers
            if isinstance(headers, HTTPHeaderDict)
            else {**self._headers, **headers}
        )
        # The library's own error would quote the header, secret and all.
        if not all(HEADER.fullmatch(name + "\n" + value) for name, value in headers.items()):
            raise HttpFailure(RequestStage.INVALID, NOT_HTTP)
        try:
            response = self._transport(
                method, parsed_url(url) if isinstance(url, str) else url, sent, body, timeout
            )
            try:
                content = self._content(response, deadline)
            except BaseException:
                response.close()
                raise
            finally:
                response.release_conn()
        except InvalidURL:
            raise HttpFailure(RequestStage.INVALID, NOT_HTTP) from None
        except NETWORK_ERRORS as error:
            raise failure_of(error) from None
        return HttpReply(response.status, response.reason or "", response.headers, content)

    def _content(self, response: BaseHTTPResponse, deadline: float) -> bytes:
        if not self._gzip and response.headers.get("Content-Encoding", "identity") != "identity":
            raise HttpFailure(RequestStage.UNACCEPTABLE, "the reply is compressed, which was not asked for")
        chunks, size = [], 0
        while chunk := response.read1(CHUNK_BYTES, decode_content=self._gzip):
            chunks.append(chunk)
            if (size := size + len(chunk)) > self._most_bytes:
                limit = amount_text("disk", self._most_bytes)
                raise HttpFailure(RequestStage.UNACCEPTABLE, f"the reply is larger than the limit of {limit}")
            if self._clock.monotonic() > deadline:
                raise HttpFailure(RequestStage.TIMED_OUT, "the reply does not end")
            if not self._gzip and response.length_remaining == 0 and response.closed:
                break
        return b"".join(chunks)


@lru_cache(maxsize=2000)  # each round asks for the same ones
def parsed_url(url: str) -> Url:
    try:
        address = parse_url(url)
    except ValueError:
        raise HttpFailure(RequestStage.INVALID, NOT_HTTP) from None
    if len(url) > MAX_URL or not url.isprintable() or address.port == 0:
        raise HttpFailure(RequestStage.INVALID, NOT_HTTP)
    return address


def post_json(url: str, document: object, seconds: float) -> int:
    """For a service on the internet: through the environment's proxy. Only the reply's status is read."""
    address = parsed_url(url)
    headers = {"User-Agent": "trimtab", "Content-Type": "application/json"}
    if address.auth:
        headers["Authorization"] = basic_login(*login_in(address))

    def exchange() -> int:
        body = json.dumps(document).encode()
        with (
            closing(Network(None, proxy=proxy_for(url))) as network,
            closing(network("POST", address._replace(auth=None), headers, body, seconds)) as response,
        ):
            return response.status

    try:
        return within(seconds, exchange)
    except NETWORK_ERRORS as error:
        raise failure_of(error) from None


def within(seconds: float, work: Callable[[], T]) -> T:
    """A socket's timeout covers neither the lookup of a name nor a head that trickles."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise HttpFailure(RequestStage.TIMED_OUT, "timed out") from None
