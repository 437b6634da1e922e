"""The `balancing` section of a YAML file: what to level, which guests may move, and how."""

from typing import Annotated

from pydantic import Field

from trimtab.config.proxlb import common
from trimtab.config.proxlb.keys import Keys, Switch, Values
from trimtab.config.values import Names, Seconds
from trimtab.model.snapshot import Amount

Percent = Annotated[Amount, Field(le=100)]
RULES = {"affinity": "together", "anti-affinity": "apart"}


def balance(keys: Keys) -> Values:
    resource, mode = common.method(keys), keys.choice("mode", "used", "assigned", "psi")
    repair_rules = keys.get("enforce_affinity", Switch, False)
    if not repair_rules:
        keys.note(
            "enforce_affinity",
            "is off, so a broken rule is reported and left; ProxLB from 1.1.10 repaired it regardless",
        )
    keys.no_effect("balance_larger_guests_first", "the planner picks the cheapest moves, of whatever size")
    values = {
        "resources": [resource],
        "threshold": _threshold(keys, resource),
        "repair_rules": repair_rules,
        "repair_pins": keys.get("enforce_pinning", Switch, False),
    }
    if mode == "psi":
        keys.no_effect("balanciness", "mode is psi")
        return values | {"pressure": _pressure(keys, resource)}
    for key in ("psi", "psi_thresholds"):
        keys.no_effect(key, "mode is not psi")
    return values | {"mode": mode, "tolerance": keys.get("balanciness", Amount, 10)}


def guests(keys: Keys) -> Values:
    kinds = {kind.casefold() for kind in keys.get("balance_types", Names, ())}
    if not kinds <= {"vm", "ct"}:
        raise keys.error("balance_types", "should list vm, ct or both")
    if not kinds:
        keys.note("balance_types", "lists nothing, so no guest moves, as from ProxLB 1.1.6; add [vm, ct]")
    ignore, pools = keys.get("ignore_guests", Names, ()), keys.section("pools")
    if any("*" in name for name in ignore):
        keys.note("ignore_guests", "* is a wildcard here; ProxLB matched exact names only")
    return {
        "ignore": ignore,
        "pools": {name: _pool(pools.section(name)) for name in pools.names()},
        **common.movable_kinds(kinds),
    }


def moves(keys: Keys) -> Values:
    enabled = keys.get("enable", Switch, False)
    if not enabled:
        keys.note("enable", "is off, so trimtab only plans: nothing moves, not even for a drain")
    jobs = max(keys.get("parallel_jobs", int, 5), 1)
    if not keys.get("parallel", Switch, False):
        keys.no_effect("parallel_jobs", "parallel is off")
        jobs = 1
    if "max_job_validation" in keys:
        keys.note("max_job_validation", "counts seconds beyond a move's estimate; ProxLB counted polls")
    return {
        "enabled": enabled,
        "parallel": jobs,
        "parallel_per_node": jobs,
        "live": keys.get("live", Switch, True),
        "local_disks": keys.get("with_local_disks", Switch, True),
        "conntrack": keys.get("with_conntrack_state", Switch, True),
        "timeout": keys.get("max_job_validation", Seconds, 1800),
    }


def _threshold(keys: Keys, resource: str) -> float | None:
    for other in common.RESOURCES:
        if other != resource:
            keys.no_effect(f"{other}_threshold", f"method is {resource}")
    key = f"{resource}_threshold"
    threshold: float | None = keys.get(key, Percent) or None
    if threshold:
        keys.note(key, "no load is moved until a node reaches it; ProxLB also balanced below it")
    return threshold


def _pressure(keys: Keys, resource: str) -> Values:
    psi = keys.section("psi")
    limits = {whose: _limits(psi.section(whose), resource) for whose in ("nodes", "guests")}
    if any(limits.values()):
        keys.no_effect("psi_thresholds", "psi takes its place")
        return limits
    if shared := _limits(keys.section("psi_thresholds"), resource):
        return {"nodes": shared, "guests": shared}
    raise keys.error("psi", f"mode is psi, which needs limits under nodes.{resource} or guests.{resource}")


def _limits(keys: Keys, resource: str) -> Values:
    for other in common.RESOURCES:
        if other != resource:
            keys.no_effect(other, f"method is {resource}")
    if not (limits := keys.section(resource)):
        return {}
    return {
        resource: {kind: limits.require(f"pressure_{kind}", Amount) for kind in ("full", "some", "spikes")}
    }


def _pool(keys: Keys) -> Values:
    rule = RULES[keys.choice("type", *RULES)] if "type" in keys else None
    pin, strict = keys.get("pin", Names, ()), keys.get("strict", Switch, True)
    if not strict and not pin:
        keys.no_effect("strict", "the pool has no pin")
    elif not strict:
        what = "the pin and the type yield" if rule else "the pin yields"
        keys.note("strict", f"{what} to a drain or an overload; ProxLB admitted the freest node at any time")
    return {"rule": rule, "pin": pin, "strict": strict or not pin}
