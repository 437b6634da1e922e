"""What the INI and the YAML files have in common."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field, TypeAdapter

from trimtab.config.config_file import ConfigFile, Generation
from trimtab.config.proxlb.keys import Keys, Values
from trimtab.config.settings import Settings
from trimtab.config.values import Names
from trimtab.model.validation import validated

SECONDS_IN = {"hours": 3600, "minutes": 60}
RESOURCES = ("memory", "cpu", "disk")
# ProxLB's users expect every run to act at once and in full. The interval is their brake.
EVERY_RUN_ACTS = {"sustain": 0, "aim": 1, "calm": 0, "forecast": 0, "rest": 0, "moves_per_hour": None}

Span = Annotated[float, Field(ge=0, le=10**5, allow_inf_nan=False)]  # hours or minutes
Interval = Annotated[Span, Field(gt=0)]


def finished(file: Keys, values: Values, generation: Generation, *, once: bool) -> ConfigFile:
    settings = validated(TypeAdapter(Settings), values, file.source)
    return ConfigFile(settings, generation, once, (*file.notes, *file.unknown_keys()))


def method(keys: Keys) -> str:
    resource = keys.choice("method", *RESOURCES)
    if resource == "disk":
        keys.note("method", "levels the local storages of guests' disks; ProxLB read the root filesystem")
    return resource


def movable_kinds(kinds: Collection[str], when: str = "always") -> Values:
    return {
        "move_vms": when if "vm" in kinds else "never",
        "move_containers": when if "ct" in kinds else "never",
    }


def node_lists(keys: Keys) -> Values:
    maintenance, ignore = keys.get("maintenance_nodes", Names, ()), keys.get("ignore_nodes", Names, ())
    if maintenance:
        keys.note(
            "maintenance_nodes",
            "unlike in ProxLB, stopped guests leave too, and a guest with no safe target stays",
        )
    if any("*" in name or "." in name for name in ignore):
        keys.note("ignore_nodes", "* and domain names match here; ProxLB matched exact short names only")
    return {"maintenance": maintenance, "ignore": ignore}


def log_level(keys: Keys, key: str, default: str) -> str:
    level = keys.choice(
        key, *dict.fromkeys((default, "debug", "info", "warning", "warn", "error", "critical"))
    )
    if level == "critical":
        keys.note(key, "errors, such as a failed move, are logged at this level too")
    return {"warn": "warning", "critical": "error"}.get(level, level)
