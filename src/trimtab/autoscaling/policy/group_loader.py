"""Reads the entries under `scaling`, in today's shape and the legacy one."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal, TypeVar

from pydantic import TypeAdapter

from trimtab.autoscaling.policy import sandbox
from trimtab.autoscaling.policy.document import Item, PolicyProblem
from trimtab.autoscaling.policy.node_shape import labels_of, size_of, taints_of
from trimtab.autoscaling.policy.policy import (
    COUNT_NAMES,
    Fallback,
    Group,
    Kind,
    OrchestratorName,
    Shrinking,
    Target,
)
from trimtab.autoscaling.policy.rule import parse_rule
from trimtab.model.validation import InvalidData, key_path, validated
from trimtab.model.wording import suggestion

UNNAMED = "worker"  # the one node group of a legacy policy
MAX_GROUPS = 1000
MAX_INSTANCES = 100_000
MAX_TARGETS = 20
KIND = re.compile(r"[A-Za-z][A-Za-z0-9]{0,62}(\.[a-z0-9][a-z0-9.-]{0,252})?")
NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
COMMON_KEYS = ("name", "min_instances", "max_instances", "scaling_rule", "target", "fallback", "min", "max")
POD_KEYS = ("labels", "taints", "down")  # of a group that follows Pending pods
KEYS = {
    "nodes": (*COMMON_KEYS, "orchestrator", "size", *POD_KEYS),
    "services": (*COMMON_KEYS, "hosts", "namespace", "kind"),
}
SUBMITTER_KEYS = ("stage", "priority", "orchestrator", "hosts")
ORCHESTRATORS: dict[str, OrchestratorName] = {
    "proxmox": "proxmox",
    "terraform": "terraform",
    "opentofu": "terraform",
    "tofu": "terraform",
    "occopus": "occopus",
}
TARGET, SHRINKING, FALLBACK = TypeAdapter(Target), TypeAdapter(Shrinking), TypeAdapter(Fallback)

T = TypeVar("T")

# The drop-in takes what Policy Keeper took. A policy that was running is not refused after an upgrade.
Origin = Literal["new", "drop-in", "resumed"]


def unknown_keys(item: Item, what: str, known: Collection[str]) -> Iterator[str]:
    for key, value in item.mapping(what).items():
        if key not in known and key not in SUBMITTER_KEYS:
            yield f"line {value.line}: the key '{key:.60}' is ignored{suggestion(key[:60], known)}"


def safe_name(item: Item, what: str) -> str:
    """Names end up in paths and addresses."""
    if not NAME.fullmatch(name := item.words(what)):
        cause = "should be letters, digits, _, . and -" if name else "is required"
        raise PolicyProblem(item.line, f"{what}: {cause}")
    return name


class GroupLoader:
    """Reads the node groups and services of a policy."""

    def __init__(self, dry_run: frozenset[str], notes: list[str], origin: Origin) -> None:
        self._dry_run, self._notes, self._origin = dry_run, notes, origin

    def nodes(self, listed: Item) -> tuple[Group, ...]:
        groups = []
        for item in _entries(listed):
            is_legacy = item is listed and item.get("name").blank
            group = self._group("nodes", item, UNNAMED if is_legacy else safe_name(item.get("name"), "name"))
            group = self._shaped(group, item)
            group = replace(group, orchestrator=self._orchestrator(item.get("orchestrator")))
            groups.append(replace(group, dry_run=group.orchestrator in self._dry_run))
        return _joined(groups)

    def services(self, listed: Item, nodes: tuple[Group, ...]) -> tuple[Group, ...]:
        groups, known = [], [group.name for group in nodes]
        for item in _entries(listed):
            group = self._group("services", item, safe_name(item.get("name"), "name"))
            hosts = {host.words("hosts") for host in item.get("hosts").items()}
            for host in sorted(hosts.difference(known)):
                self._note(item.get("hosts"), f"hosts: the policy has no node group '{host:.60}'")
            namespace = item.get("namespace")
            groups.append(
                replace(
                    group,
                    hosts=tuple(name for name in known if name in hosts or not hosts),
                    namespace=None if namespace.blank else safe_name(namespace, "namespace"),
                    workload_kind=_workload_kind(item.get("kind")),
                    dry_run="k8s" in self._dry_run,
                )
            )
        return _joined(groups)

    def _group(self, kind: Kind, item: Item, name: str) -> Group:
        self._notes.extend(unknown_keys(item, kind, KEYS[kind]))
        minimum, maximum = _limit(item, "min"), _limit(item, "max")
        if kind == "services" and (minimum is None or maximum is None):
            raise PolicyProblem(item.line, f"the service {name} needs both min_instances and max_instances")
        minimum = 1 if minimum is None else minimum
        if maximum is not None and maximum < minimum:
            self._note(item, f"max_instances of {name} is below min_instances, and is raised to {minimum}")
        code, target = item.get("scaling_rule"), item.get("target")
        has_targets = isinstance(target.value, dict | list) and target.value != []
        if maximum is None:
            if has_targets and self._origin != "resumed":
                raise PolicyProblem(item.line, f"{name} has a target, so it needs max_instances")
            self._note(item, f"{name} has no max_instances, so any nodes beyond {minimum} are removed")
        group = Group(kind, name, item.line, minimum, max(minimum, maximum or 0))
        # Policy Keeper's rules keep their meaning, and no machine is bought unasked.
        usual = Fallback() if has_targets and kind == "services" else None
        group = replace(group, fallback=_fallback(item.get("fallback"), group) or usual)
        if not code.blank and not target.blank:
            raise PolicyProblem(target.line, f"{name} has both a scaling_rule and a target; keep one")
        if has_targets:
            return replace(group, targets=_targets(target, group))
        written, key = (target, "target") if code.blank else (code, "scaling_rule")
        if written.blank or not written.words(key):
            return group
        if not sandbox.is_installed():
            raise PolicyProblem(
                written.line,
                f"the rule of {name} needs pydantic-monty, which is not installed. Install trimtab with its "
                "extra: pip install --constraint constraints.txt '.[scaling-rules]'",
            )
        return replace(group, rule=parse_rule(written, COUNT_NAMES[kind], legacy=key == "target"))

    def _shaped(self, group: Group, item: Item) -> Group:
        if not item.get("size").blank:
            group = replace(group, size=size_of(item.get("size")))
            if _limit(item, "max") is None:
                raise PolicyProblem(item.line, f"{group.name} has a size, so it needs max_instances")
        if not group.follows_pods:
            for key in (key for key in POD_KEYS if not item.get(key).blank):
                self._note(item.get(key), f"{key} is ignored: it needs a size, and no rule or target")
            return group
        down = group.down if item.get("down").blank else _section(SHRINKING, item.get("down"), "down")
        return replace(
            group, labels=labels_of(item.get("labels")), taints=taints_of(item.get("taints")), down=down
        )

    def _orchestrator(self, item: Item) -> OrchestratorName:
        written = item.words("orchestrator").casefold() or "occopus"
        if written not in ORCHESTRATORS:
            hint = suggestion(written[:60], ORCHESTRATORS)
            if self._origin == "new":
                raise PolicyProblem(
                    item.line, f"orchestrator: should be proxmox, terraform, tofu or occopus{hint}"
                )
            self._note(item, f"an unknown orchestrator means Occopus{hint}")
        return ORCHESTRATORS.get(written, "occopus")

    def _note(self, item: Item, text: str) -> None:
        self._notes.append(f"line {item.line}: {text}")


def _entries(listed: Item) -> list[Item]:
    entries = listed.items()
    if len(entries) > MAX_GROUPS:
        raise PolicyProblem(listed.line, f"more than the limit of {MAX_GROUPS:,} entries")
    for item in entries:
        item.mapping(f"each entry of {listed.key}")
    return entries


def _limit(entry: Item, short: str) -> int | None:
    key = short if entry.get(f"{short}_instances").blank else f"{short}_instances"
    return None if entry.get(key).blank else entry.get(key).whole(key, MAX_INSTANCES)


def _section(adapter: TypeAdapter[T], item: Item, key: str) -> T:
    try:
        return validated(adapter, item.as_written(), key)
    except InvalidData as error:
        for step in error.location:
            item = item.value[int(step)] if isinstance(item.value, list) else item.get(str(step))
        raise PolicyProblem(item.line, f"{key_path((key, *error.location))}: {error.problem}") from None


def _workload_kind(item: Item) -> str | None:
    if (kind := item.words("kind")) and not KIND.fullmatch(kind):
        raise PolicyProblem(item.line, "kind: should be written as Rollout, or as Rollout.argoproj.io")
    return kind or None


def _fallback(item: Item, group: Group) -> Fallback | None:
    if item.blank:
        return None
    if isinstance(item.value, dict):
        fallback = _section(FALLBACK, item, "fallback")
    else:
        fallback = Fallback(count=item.whole("fallback", MAX_INSTANCES))
    if fallback.count > group.maximum:
        raise PolicyProblem(item.line, f"fallback.count: should be at most max_instances, {group.maximum}")
    return fallback


def _targets(item: Item, group: Group) -> tuple[Target, ...]:
    if isinstance(item.value, dict):
        return (_target(item, group, "target"),)
    if len(item.value) > MAX_TARGETS:
        raise PolicyProblem(item.line, f"target: more than the limit of {MAX_TARGETS} entries")
    return tuple(_target(one, group, f"target[{at}]") for at, one in enumerate(item.value))


def _target(item: Item, group: Group, where: str) -> Target:
    target = _section(TARGET, item, where)
    for schedule, written in zip(target.schedules, item.get("schedules").items(), strict=True):
        for key in ("min_instances", "max_instances"):
            if (limit := getattr(schedule, key)) is not None and group.clamp(limit) != limit:
                cause = f"should be within the limits of {group.name}, {group.minimum} to {group.maximum}"
                raise PolicyProblem(written.get(key).line, f"{key} of a schedule: {cause}")
    return target


def _joined(entries: list[Group]) -> tuple[Group, ...]:
    """One group for each name. MiCADO writes an entry for each policy of an application, so names repeat."""
    groups: dict[str, list[Group]] = {}
    for entry in entries:
        same = groups.setdefault(entry.workload if entry.kind == "services" else entry.name, [])
        if same and (obstacle := _why_not_both(same[0], entry)):
            cause = f"{entry.name} is already scaled by the entry on line {same[0].line}; {obstacle}"
            raise PolicyProblem(entry.line, cause)
        same.append(entry)
    return tuple(
        replace(last, earlier=tuple(earlier), fallback=_last_fallback([*earlier, last]))
        for *earlier, last in groups.values()
    )


def _last_fallback(entries: list[Group]) -> Fallback | None:
    return next((entry.fallback for entry in reversed(entries) if entry.fallback), None)


def _why_not_both(first: Group, second: Group) -> str | None:
    if first.targets or second.targets:
        return "write several targets as a list in one entry"
    if first.size or second.size:
        return "a group with a size has one entry"
    if len({(one.name, one.orchestrator, one.namespace, one.workload_kind) for one in (first, second)}) > 1:
        return "two entries must agree on name, orchestrator, namespace and kind"
    return None
