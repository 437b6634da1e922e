"""Judges a saved plan, as `show -json` gives it."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from trimtab.model.errors import Refused
from trimtab.model.wording import listed
from trimtab.platforms.terraform.state import Document

Keys = Mapping[str, Collection[str]]  # by group

HARMLESS = {"no-op", "read", "create"}
INSTANCE_KEY = re.compile(r'\[(\d+|"(\\.|[^"\\])*")\]')


def check_plan(
    plan: Document,
    group: str,
    added: Collection[str],
    dropped: Collection[str],
    loose: Keys,
    may_update: Collection[str],
) -> None:
    """`loose` are keys without a machine, of which an unfinished change may have left parts behind."""
    doomed = {**loose, group: {*loose.get(group, ()), *dropped}}
    parts = {name: _made_per_key(plan, name) for name in doomed}
    harmed, updated, done = [], [], set()
    for change in plan.get("resource_changes") or ():
        actions, key = change["change"]["actions"], change.get("index")
        resource = None if "module_address" in change else f"{change['type']}.{change['name']}"
        if change["mode"] != "managed":
            continue
        if resource and change["name"] == group:
            done.add((key, *actions))
        chosen = any(key in keys and resource in parts[name] for name, keys in doomed.items())
        if actions == ["update"]:  # no type tells a machine, and a provider may reboot one to resize it
            address = INSTANCE_KEY.sub("", change["address"])
            if not any(fnmatchcase(address, pattern) for pattern in may_update):
                updated.append(_with_arguments(change))
        elif not HARMLESS.issuperset(actions) and not (chosen and actions == ["delete"]):
            harmed.append(_in_words(change))
    if harmed:
        raise Refused(
            f"Terraform's plan for {group} would also {listed(harmed)}, so nothing was applied. "
            "Apply or undo that change by hand"
        )
    if updated:
        raise Refused(
            f"Terraform's plan for {group} would also update {listed(updated)}, which may restart machines, "
            "so nothing was applied. Apply or undo that change by hand, or list the resources that are "
            "safe to update in scaling.terraform.may_update"
        )
    expected = {(key, "create") for key in added} | {(key, "delete") for key in dropped}
    if missing := sorted(expected - done):
        key, action = missing[0]
        raise Refused(
            f'Terraform\'s plan would not {action} {group}["{key}"]; '
            f"a resource named {group} should use for_each = toset(var.{group})"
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
