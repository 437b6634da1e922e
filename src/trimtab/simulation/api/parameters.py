"""Reads and checks parameters as strictly as Proxmox does."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

from trimtab.simulation.messages import ApiError, Request, Row, bad_parameters

# Turns what was sent into its value, or raises ValueError with Proxmox's words.
Check = Callable[[object], Any]

UNKNOWN = "property is not defined in schema and the schema does not allow additional properties"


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
