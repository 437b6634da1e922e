"""Requests and replies, whatever carries them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

BASE_PATH = "/api2/json"
WORKERS = 3
FORWARD_TIMEOUT = 30  # pveproxy's, whatever the speed

Row = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """An HTTP request to one host of the simulator."""

    method: str
    target: str  # path and query, as sent
    headers: Mapping[str, str] = field(default_factory=dict)  # asked for by lower-case names
    body: bytes = b""
    host: int = 0


@dataclass(frozen=True)
class Reply:
    """The simulator's HTTP reply."""

    status: int
    reason: str
    body: bytes
    delay: float = 0  # for the transport to wait before sending
    time: float = 0  # for its Date header


@dataclass
class LoggedRequest:
    """A request that the simulator has answered."""

    time: float
    host: int
    method: str
    path: str  # below /api2/json
    parameters: Row = field(default_factory=dict)  # as sent, less the password and those in the path
    route: str = ""  # "/nodes/{node}/status"
    login: str = ""
    status: int = 0
    reason: str = ""
    delay: float = 0  # for which the host waited on other nodes


class ApiError(Exception):
    """An endpoint's refusal, which becomes a reply."""

    def __init__(
        self, message: str, status: int = 500, errors: Mapping[str, str] | None = None, delay: float = 0
    ) -> None:
        super().__init__(message)
        self.status = status
        self.errors = errors
        self.delay = delay

    def reply(self, delay: float = 0) -> Reply:
        body: Row = {"data": None, "message": f"{self}\n"}
        if self.errors:
            body["errors"] = self.errors
        first_line = str(self).partition("\n")[0]
        reason = "".join(letter if " " <= letter <= "~" else "?" for letter in first_line)
        return Reply(self.status, reason, json.dumps(body).encode(), delay)


def bad_parameters(errors: Mapping[str, str]) -> ApiError:
    return ApiError("Parameter verification failed.", 400, errors)


def plain_number(number: float) -> float:
    """Perl writes 4, never 4.0."""
    return int(number) if number == int(number) else number


def present(row: Row) -> Row:
    """Proxmox leaves out what is unset rather than send null."""
    return {key: value for key, value in row.items() if value is not None}
