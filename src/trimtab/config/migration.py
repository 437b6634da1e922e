"""Reads the settings of version 1 as those of today. Only three keys under `daemon` differ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from trimtab.model.clock import HOUR

VERSION = 2


@dataclass(frozen=True, slots=True)
class Successor:
    """The key that has replaced one of version 1, and its value for the old one's."""

    key: str
    value_for: Callable[[float], object]


SUCCESSORS = {
    # Whoever had the cluster levelled again within the hour wanted it level at all times.
    "calm": Successor("objective", lambda seconds: "balance" if seconds <= HOUR else "contention"),
    "hot": Successor("overload", float),
    "forecast": Successor("use_history", bool),
}


def current_key(key: str) -> str:
    """Of one that is written as section.name."""
    section, _, name = key.partition(".")
    return f"daemon.{SUCCESSORS[name].key}" if section == "daemon" and name in SUCCESSORS else key


def migrated(data: object) -> object:
    """A file without a version may be of either. Raises ValueError."""
    if not isinstance(data, Mapping):
        return data
    version, daemon = str(data.get("version")), data.get("daemon")
    if isinstance(daemon, Mapping):
        data = {**data, "daemon": _migrated_daemon(daemon, is_current=version == str(VERSION))}
    return {**data, "version": VERSION} if version == "1" else data


def _migrated_daemon(written: Mapping[str, object], *, is_current: bool) -> dict[str, object]:
    section = dict(written)
    for old, new in SUCCESSORS.items():
        if (value := section.pop(old, None)) is None:
            continue
        if is_current or new.key in section:
            raise ValueError(f"daemon.{old} is replaced by daemon.{new.key}; keep only that")
        try:
            number = TypeAdapter(Annotated[float, Field(ge=0, allow_inf_nan=False)]).validate_python(value)
        except ValidationError:
            raise ValueError(f"daemon.{old} should be a number, and at least 0") from None
        section[new.key] = new.value_for(number)
    return section
