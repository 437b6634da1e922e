"""What `show -json` gives: the machines in Terraform's state, and whether a saved plan may be applied."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from trimtab.model.errors import Refused
from trimtab.model.scaling import Instance
from trimtab.model.wording import listed

Document = Mapping[str, Any]

# What the providers for AWS, Azure, OpenStack, Google, Hetzner and Proxmox VE call a machine's addresses.
NAMING = (
    *("private_ip", "public_ip", "private_dns", "private_ip_address", "public_ip_address", "computer_name"),
    *("access_ip_v4", "access_ip_v6", "ipv4_address", "default_ipv4_address", "hostname", "name"),
    *("ipv4_addresses", "id"),  # a node's provider id ends in the latter
)
OUTPUTS = ("private_ips", "public_ips", "names")
Keys = Mapping[str, Collection[str]]  # by group
HARMLESS = {"no-op", "read"}
HOST_ARGUMENTS = ("node_name", "target_node")  # of the providers bpg/proxmox and Telmate/proxmox
INSTANCE_KEY = re.compile(r'\[(\d+|"(\\.|[^"\\])*")\]')


def machines_in(state: Document, group: str) -> tuple[Instance, ...]:
    """Several resources may bear the group's name, such as a machine and its network card."""
    aliases: dict[str, list[str]] = {}
    broken = set()
    for instance in _instances(state, group):
        if not isinstance(key := instance.get("index_key"), str):
            raise Refused(f"the resources named {group} should use for_each = toset(var.{group})")
        attributes = instance.get("attributes") or {}
        aliases.setdefault(key, []).extend(attributes.get(name) for name in NAMING)  # type: ignore[misc]
        if isinstance(smbios := attributes.get("smbios"), list):
            aliases[key].extend(one.get("uuid") for one in smbios)
        if instance.get("status") == "tainted":
            broken.add(key)
    keys = sorted(aliases)  # as text, which is the order of a `for` expression
    for key, values in _from_output(state, group, keys):
        aliases[key].append(values)
    return tuple(
        Instance(key, tuple(dict.fromkeys(_texts(aliases[key]))), key in broken)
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
    others = (each for resource in state.get("resources") or () for each in resource["instances"])
    # An address may be only in a resource of another name, such as a network card.
    owners = _keys_by_text(each for each in others if each.get("index_key") in keys)
    owners |= _keys_by_text(_instances(state, group))
    return all(
        key in owners.get(text, {key})
        for key, value in zip(keys, values, strict=True)
        for text in _texts(value)
    )


def _keys_by_text(instances: Iterable[Document]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for instance in instances:
        for text in _texts(instance.get("attributes")):
            found.setdefault(text, set()).add(instance["index_key"])
    return found


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str) and value:
        yield value


@dataclass(slots=True)
class Judgement:
    """What a plan does for a change of size, and what else it would do."""

    needed: list[str] = field(default_factory=list)  # addresses
    harmed: list[str] = field(default_factory=list)
    created: dict[str, bool] = field(default_factory=dict)  # by address: whether it is a group's machine
    updated: list[str] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)  # by address: the argument that names its host

    def accept(self, addresses: Collection[str]) -> None:
        """To create these is part of the change."""
        self.needed += (one for one in self.created if one in addresses)
        self.created = {one: is_machine for one, is_machine in self.created.items() if one not in addresses}

    @property
    def side_effects(self) -> str:
        """With what to do about them. Empty if the plan may be applied."""
        moves = [f"put {address} back on its first host" for address in self.moved]
        others = [
            *self.harmed,
            *(f"update {one}" for one in self.updated),
            *(f"create {one}" for one in self.created),
        ]
        if not (effects := [*moves, *others]):
            return ""
        steps = []
        if self.moved:
            ignored = ", ".join(sorted(set(self.moved.values())))
            steps.append(f"Add `lifecycle {{ ignore_changes = [{ignored}] }}` to machines that may migrate")
        if others:
            steps.append("Apply or undo other changes by hand")
        if self.updated:
            steps.append("List the resources that are safe to update in scaling.terraform.may_update")
        return ". ".join([listed(effects), *steps])


def judge_plan(
    plan: Document,
    group: str,
    added: Collection[str],
    dropped: Collection[str],
    unfinished: Keys,
    may_update: Collection[str],
) -> Judgement:
    """`unfinished` are keys of which an earlier change may have left parts behind, or left parts out."""
    changing = {**unfinished, group: {*unfinished.get(group, ()), *added, *dropped}}
    parts = {name: _made_per_key(plan, name) for name in changing}
    found, done = Judgement(), set()
    vanished = [  # somebody has destroyed them, so the plan only takes them out of the state
        one
        for one in plan.get("resource_drift") or ()
        if one["change"]["actions"] == ["delete"] and one["name"] == group and one.get("index") in dropped
    ]
    for change in (*vanished, *(plan.get("resource_changes") or ())):
        actions, key, address = change["change"]["actions"], change.get("index"), change["address"]
        resource = None if "module_address" in change else f"{change['type']}.{change['name']}"
        if change["mode"] != "managed":
            continue
        if resource and change["name"] == group:
            done.add((key, *actions))
        owners = [name for name, keys in changing.items() if key in keys and resource in parts[name]]
        is_gone = any(not _is_listed(plan, name, key) for name in owners)
        if change["change"].get("importing"):
            found.harmed.append(f"import {address}")
        elif HARMLESS.issuperset(actions):
            continue
        elif owners and actions == ["delete" if is_gone else "create"]:
            found.needed.append(address)
        elif actions == ["create"]:
            found.created[address] = bool(resource) and _is_listed(plan, change["name"], key)
        elif argument := _host_argument(change):  # it would undo a migration, whatever may be updated
            found.moved[address] = argument
        elif actions != ["update"]:
            found.harmed.append(_in_words(change))
        elif any(fnmatchcase(INSTANCE_KEY.sub("", address), pattern) for pattern in may_update):
            found.needed.append(address)
        else:  # no type tells a machine, and a provider may reboot one to resize it
            found.updated.append(_with_arguments(change))
    expected = {(key, "create") for key in added} | {(key, "delete") for key in dropped}
    if missing := sorted(expected - done):
        key, action = missing[0]
        raise Refused(
            f'Terraform\'s plan would not {action} {group}["{key}"]; '
            f"a resource named {group} should use for_each = toset(var.{group})"
        )
    return found


def created_by(plan: Document) -> set[str]:
    return {
        one["address"] for one in plan.get("resource_changes") or () if "create" in one["change"]["actions"]
    }


def _is_listed(plan: Document, group: str, key: object) -> bool:
    keys = (plan.get("variables") or {}).get(group, {}).get("value")
    return isinstance(keys, list) and key in keys


def _host_argument(change: Document) -> str | None:
    before, after = change["change"].get("before") or {}, change["change"].get("after") or {}
    return next(
        (one for one in HOST_ARGUMENTS if before.get(one) and after.get(one, before[one]) != before[one]),
        None,
    )


def _made_per_key(plan: Document, group: str) -> set[str]:
    """Resources whose `for_each` comes from this group alone. Other groups use the same keys."""
    sources = {}
    for resource in plan["configuration"]["root_module"].get("resources") or ():
        references = (resource.get("for_each_expression") or {}).get("references") or ()
        sources[resource["address"]] = {".".join(each.split(".")[:2]) for each in references}
    found = {f"var.{group}"} | {address for address in sources if address.partition(".")[2] == group}
    while more := {address for address, used in sources.items() if used and used <= found} - found:
        found |= more
    return found


def _in_words(change: Document) -> str:
    actions = change["change"]["actions"]
    verb = "replace" if "create" in actions else "destroy" if "delete" in actions else actions[0]
    cause = " (a failed apply left it tainted)" * (change.get("action_reason") == "replace_because_tainted")
    return f"{verb} {change['address']}{cause}"


def _with_arguments(change: Document) -> str:
    """Only their names, as a value may be a secret."""
    before, after = change["change"]["before"], change["change"]["after"]
    names = [name for name in after if after[name] != before.get(name)]
    return f"{change['address']} ({listed(names, most=3)})" if names else str(change["address"])
