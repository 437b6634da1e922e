"""A transport that lets only reads pass, and keeps their replies."""

import io
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

from urllib3 import BaseHTTPResponse, HTTPResponse
from urllib3.util import Url

from trimtab.model.clock import Clock
from trimtab.platforms.http.client import HttpClient, HttpReply
from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.platforms.http.transport import Transport
from trimtab.platforms.recording.playback import request_key

MAX_REPLY_BYTES = 512 * 2**20
NO_REPLY = 595  # as pveproxy says it
# These are sent as POST, and change nothing.
QUESTIONS = ("/access/ticket", "/selfsubjectreviews", "/selfsubjectaccessreviews", "/eviction?dryRun=All")


@dataclass(frozen=True, slots=True)
class Exchange:
    """What came of one request, secrets and all."""

    reply: HttpReply
    seconds: float
    failure: RequestStage | None = None

    @property
    def succeeded(self) -> bool:
        return self.reply.status < 300

    def envelope(self) -> dict[str, Any]:
        """All but the reason and the body, which hold words from outside."""
        fields: dict[str, Any] = {"status": self.reply.status}
        with suppress(ValueError, OverflowError):
            fields["date"] = int(parsedate_to_datetime(self.reply.headers.get("Date", "")).timestamp())
        if not self.succeeded and self.seconds >= 1:
            fields["seconds"] = round(self.seconds, 1)
        return fields | ({"failure": self.failure.name.lower()} if self.failure else {})


class Recorder:
    """Keeps one exchange for each request, if `keeps`. Safe from several threads."""

    def __init__(self, clock: Clock, *, keeps: bool) -> None:
        self._clock, self._keeps = clock, keeps
        self._lock = threading.Lock()
        self.exchanges: dict[str, Exchange] = {}

    def around(self, transport: Transport) -> Transport:
        return partial(self._send, HttpClient(transport, self._clock, MAX_REPLY_BYTES, gzip=True))

    def _send(
        self,
        http: HttpClient,
        method: str,
        url: Url,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: float,
    ) -> BaseHTTPResponse:
        if method != "GET" and not (method == "POST" and url.request_uri.endswith(QUESTIONS)):
            raise HttpFailure(RequestStage.INVALID, "this command changes nothing")
        key, began = request_key(method, url, body), self._clock.monotonic()
        try:
            reply = http.send(method, url, headers, body, timeout=timeout, total=6 * timeout)
        except HttpFailure as failure:
            silence = HttpReply(NO_REPLY, str(failure), {}, b"")
            self._keep(key, url, Exchange(silence, self._clock.monotonic() - began, failure.stage))
            raise
        self._keep(key, url, Exchange(reply, self._clock.monotonic() - began))
        heeded = {name: reply.headers[name] for name in ("Date", "Retry-After") if name in reply.headers}
        return HTTPResponse(
            io.BytesIO(reply.content), heeded, reply.status, reason=reply.reason, preload_content=False
        )

    def _keep(self, key: str, url: Url, new: Exchange) -> None:
        """The first success, as a plan is made on the first read. Of two histories, the longer."""

        def worth(one: Exchange) -> tuple[float, ...]:
            if one.succeeded:
                return 2, len(one.reply.content) * ("since=" in (url.query or ""))
            return not one.failure, one.seconds

        with self._lock:
            if self._keeps and (key not in self.exchanges or worth(new) > worth(self.exchanges[key])):
                self.exchanges[key] = new
