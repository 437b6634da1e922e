"""The machines in Terraform's state."""

from collections.abc import Iterator, Mapping
from typing import Any

from trimtab.model.errors import Refused
from trimtab.model.scaling import Machine

Document = Mapping[str, Any]

# What the providers for AWS, Azure, OpenStack, Google, Hetzner and Proxmox VE call a machine's addresses.
NAMING = (
    *("private_ip", "public_ip", "private_dns", "private_ip_address", "public_ip_address", "computer_name"),
    *("access_ip_v4", "access_ip_v6", "ipv4_address", "default_ipv4_address", "hostname", "name"),
)
OUTPUTS = ("private_ips", "public_ips", "names")


def machines_in(state: Document, group: str) -> tuple[Machine, ...]:
    """Several resources may bear the group's name, such as a machine and its network card."""
    aliases: dict[str, list[str]] = {}
    broken = set()
    for instance in _instances(state, group):
        if not isinstance(key := instance.get("index_key"), str):
            raise Refused(f"the resources named {group} should use for_each = toset(var.{group})")
        attributes = instance.get("attributes") or {}
        aliases.setdefault(key, []).extend(attributes.get(name) for name in NAMING)  # type: ignore[misc]
        if instance.get("status") == "tainted":
            broken.add(key)
    keys = sorted(aliases)  # as text, which is the order of a `for` expression
    for key, values in _from_output(state, group, keys):
        aliases[key].append(values)
    return tuple(
        Machine(key, tuple(dict.fromkeys(_texts(aliases[key]))), key in broken)
        for key in sorted(keys, key=in_number_order)
    )


def in_number_order(key: str) -> tuple[int, str]:
    return len(key), key


def _instances(state: Document, group: str) -> Iterator[Document]:
    for resource in state.get("resources") or ():
        if resource["mode"] == "managed" and resource["name"] == group and "module" not in resource:
            yield from (each for each in resource["instances"] if "deposed" not in each)


def _from_output(state: Document, group: str, keys: list[str]) -> Iterator[tuple[str, Any]]:
    output = ((state.get("outputs") or {}).get(group) or {}).get("value")
    for name in OUTPUTS if isinstance(output, dict) else ():
        values = output.get(name)  # type: ignore[union-attr]
        if isinstance(values, dict):
            yield from ((key, values[key]) for key in keys if key in values)
        elif isinstance(values, list) and _lines_up(values, state, group, keys):
            yield from zip(keys, values, strict=True)


def _lines_up(values: list[Any], state: Document, group: str, keys: list[str]) -> bool:
    """A list can be stale after a failed apply, or in another order. A shifted address would destroy the
    wrong machine, so no value may be known to belong to another key than that of its position."""
    if len(values) != len(keys):
        return False
    owners: dict[str, set[str]] = {}
    for instance in _instances(state, group):
        for text in _texts(instance.get("attributes")):
            owners.setdefault(text, set()).add(instance["index_key"])
    return all(
        key in owners.get(text, {key})
        for key, value in zip(keys, values, strict=True)
        for text in _texts(value)
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str) and value:
        yield value
