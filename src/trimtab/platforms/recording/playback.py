"""A transport that answers from saved replies, and contacts nothing."""

import io
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from urllib3 import BaseHTTPResponse, HTTPResponse
from urllib3.util import Url

Reply = Mapping[str, Any]  # `status` and `reason`, beside the keys of the body

PROXMOX_PREFIX = "/api2/json"
TIME_PARAMETERS = frozenset({"since", "until", "start-time", "starttime"})
NOT_RECORDED: Reply = {"status": 501, "reason": "Not recorded", "data": None}
NO_WRITES: Reply = {"status": 501, "reason": "A recording takes no writes", "data": None}


def request_key(method: str, url: Url) -> str:
    """Leaves out the host and the times, which differ from one run to the next."""
    query = sorted(pair for pair in parse_qsl(url.query or "", True) if pair[0] not in TIME_PARAMETERS)
    path = unquote(url.path or "").removeprefix(PROXMOX_PREFIX).rstrip("/")
    return f"{method} {path}?{urlencode(query)}" if query else f"{method} {path}"


class Playback:
    """Answers each request with its recorded reply. Set the clock to the time of the recording."""

    def __init__(self, replies: Mapping[str, Reply]) -> None:
        self._replies = replies
        self.missed: list[str] = []  # the requests that the recording lacks

    def __call__(
        self, method: str, url: Url, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> BaseHTTPResponse:
        key = request_key(method, url)
        reply = self._replies.get(key)
        if reply is None:
            self.missed.append(key)
            reply = NOT_RECORDED if method == "GET" else NO_WRITES
        content = json.dumps(
            {name: value for name, value in reply.items() if name not in ("status", "reason")}
        )
        return HTTPResponse(
            io.BytesIO(content.encode()),
            status=reply["status"],
            reason=reply["reason"],
            preload_content=False,
        )
