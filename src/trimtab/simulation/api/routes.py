"""How an endpoint is declared and called. Its parameters are checked as strictly as Proxmox checks them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from trimtab.simulation.access import Caller
from trimtab.simulation.cluster import Cluster, Guest, Node
from trimtab.simulation.messages import ApiError, LoggedRequest, Request, Row, bad_parameters
from trimtab.simulation.obstacles import missing_config
from trimtab.simulation.state import State

# Turns what was sent into its value, or raises ValueError with Proxmox's words.
Check = Callable[[object], Any]

UNKNOWN = "property is not defined in schema and the schema does not allow additional properties"
SYS_AUDIT = ("Sys.Audit", "/")
NODE_AUDIT = ("Sys.Audit", "/nodes/{node}")
VM_AUDIT = ("VM.Audit", "/vms/{vmid}")


def text(value: object) -> str:
    if isinstance(value, dict | list) or value is None:
        raise ValueError("type check ('string') failed")
    return str(value)


def boolean(value: object) -> bool:
    if value not in (0, 1, "0", "1"):
        raise ValueError(f"type check ('boolean') failed - got '{value}'")
    return value in (1, "1")


def integer(value: object) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", str(value)):
        raise ValueError(f"type check ('integer') failed - got '{value}'")
    return int(str(value))


def count(value: object) -> int:
    if (number := integer(value)) < 0:
        raise ValueError("value must have a minimum value of 0")
    return number


def quantity(value: object) -> float:
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]+)?", str(value)):
        raise ValueError(f"type check ('number') failed - got '{value}'")
    return float(str(value))


def vmid(value: object) -> int:
    if not 100 <= (number := integer(value)) <= 999_999_999:
        raise ValueError("invalid format - value does not look like a valid VM ID")
    return number


def one_of(*choices: str) -> Check:
    def check(value: object) -> object:
        if value not in choices:
            raise ValueError(
                f"value '{value}' does not have a value in the enumeration '{', '.join(choices)}'"
            )
        return value

    return check


def sent_in(request: Request) -> Row:
    found: Row = dict(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
    if not request.body:
        return found
    if request.method not in ("POST", "PUT"):
        raise ApiError(f"Unexpected content for method '{request.method}'", 501)
    if not request.headers.get("content-type", "").startswith("application/json"):
        return found | dict(parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True))
    try:
        body = json.loads(request.body)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ApiError("malformed JSON string")
    return found | body


def checked(sent: Row, required: Mapping[str, Check], optional: Mapping[str, Check]) -> Row:
    errors = {name: "property is missing and it is not optional" for name in required if name not in sent}
    values = {}
    for name, value in sent.items():
        if (check := required.get(name) or optional.get(name)) is None:
            errors[name] = UNKNOWN
            continue
        try:
            values[name] = check(value)
        except ValueError as error:
            errors[name] = str(error)
    if errors:
        raise bad_parameters(errors)
    return values


@dataclass(frozen=True)
class Call:
    """One request, as an endpoint gets it."""

    state: State
    caller: Caller
    node: Node  # the one that answers: the host that was asked, or the node it forwarded to
    values: Row
    entry: LoggedRequest

    @property
    def cluster(self) -> Cluster:
        return self.state.cluster

    def guest(self, kind: str) -> Guest:
        vmid = self.values["vmid"]
        guest = self.cluster.guests.get(vmid)
        if guest is None or (guest.node, guest.kind) != (self.node.name, kind):
            raise ApiError(missing_config(self.node.name, kind, vmid))
        return guest


@dataclass(frozen=True)
class Route:
    """An endpoint, with the privileges and parameters that it takes."""

    method: str
    path: str
    answer: Callable[[Call], Any]
    needs: tuple[str, str] | None = None  # a privilege and the path on which it is checked
    required: Mapping[str, Check] = field(default_factory=dict)
    optional: Mapping[str, Check] = field(default_factory=dict)
    optional_on_9: Mapping[str, Check] = field(default_factory=dict)
    since: int = 8  # major version

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.path) + "/?")

    @property
    def is_forwarded(self) -> bool:
        return self.path.startswith("/nodes/{node}") and not self.path.endswith(("/rrddata", "/wakeonlan"))
