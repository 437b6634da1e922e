"""What `doctor` has found. docs/formats.md describes each field."""

from dataclasses import dataclass
from typing import Literal

from trimtab.model.cause import Reason

Check = Literal[
    "login",
    "tls",
    "privileges",
    "clocks",
    "versions",
    "secrets",
    "state",
    "config",
    "cluster",
    "balancers",
    "drain",
]
CheckStatus = Literal["ok", "warning", "unchecked", "failed"]


@dataclass(frozen=True, slots=True)
class Observation:
    """One thing that a check has seen, with the shell commands that mend it."""

    status: CheckStatus
    reason: Reason
    commands: tuple[str, ...] = ()
