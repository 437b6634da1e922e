"""The YAML files of ProxLB 1.1 to 2.3."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from trimtab.compat.proxlb.config import common
from trimtab.compat.proxlb.config.common import Keys, Switch, Values, yaml_login
from trimtab.config.settings import ConfigFile, Generation
from trimtab.config.values import Count, Names, Seconds
from trimtab.config.windows import DAYS
from trimtab.model.errors import InputError
from trimtab.model.snapshot import Amount

Percent = Annotated[Amount, Field(le=100)]
ANY_OVERCOMMIT = 100
GIB = 2**30
DEFAULTS = ("defaults", "default")
ENTRY = re.compile(rf"({'|'.join(DAYS)})\s*,\s*([01]?[0-9]|2[0-3]):([0-5]?[0-9])")
MINUTES_A_DAY = 24 * 60
HOURS_A_WEEK = 7 * 24
SECTIONS = ("proxmox_api", "proxmox_cluster", "balancing")
ONE_PLANNER = "trimtab has one planner, which makes every plan"


def balance(keys: Keys) -> Values:
    resource, mode = common.method(keys), keys.choice("mode", "used", "assigned", "psi")
    if not keys.get("enforce_affinity", Switch, True):
        keys.remark("enforce_affinity", "a violated rule is repaired all the same, as from ProxLB 1.1.10")
    repair_pins = keys.get("enforce_pinning", Switch, False)
    keys.not_needed("balance_larger_guests_first", "the planner picks the cheapest moves, of whatever size")
    values = {
        "resources": [resource],
        "trigger": _threshold(keys, resource),  # its docs call it a gate, but it only ever set more off
        "repair_pins": repair_pins,
        "repair_pins_on_imbalance": not repair_pins,
    }
    if mode == "psi":
        keys.not_needed("balanciness", "mode is psi")
        return values | {"pressure": _pressure(keys, resource)}
    for key in ("psi", "psi_thresholds"):
        keys.not_needed(key, "mode is not psi")
    return values | {"mode": mode, "tolerance": keys.get("balanciness", Amount, 10)}


def guests(keys: Keys, generation: Generation) -> Values:
    kinds = {kind.casefold() for kind in keys.get("balance_types", Names, ())}
    if not kinds <= {"vm", "ct"}:
        raise keys.error("balance_types", "should list vm, ct or both")
    if not kinds and generation == "proxlb-1.1":  # that release did not read the key
        kinds = {"vm", "ct"}
    if not kinds:
        keys.note("balance_types", "lists nothing, so no guest moves, as from ProxLB 1.1.6; add [vm, ct]")
    ignore, pools = keys.get("ignore_guests", Names, ()), keys.section("pools")
    if any("*" in name for name in ignore):
        keys.remark("ignore_guests", "* is a wildcard here; ProxLB matched exact names only")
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
        keys.not_needed("parallel_jobs", "parallel is off")
        jobs = 1
    if "max_job_validation" in keys:
        keys.remark("max_job_validation", "counts seconds beyond a move's estimate; ProxLB counted polls")
    return {
        "enabled": enabled,
        "parallel": jobs,
        "parallel_per_node": jobs,
        "live": keys.get("live", Switch, True),
        "local_disks": keys.get("with_local_disks", Switch, True),
        # Where the file is silent, our own limit stands.
        **({"large_disk": None} if keys.get("with_local_disks", Switch) else {}),
        "conntrack": keys.get("with_conntrack_state", Switch, True),
        "timeout": keys.get("max_job_validation", Seconds, 1800),
    }


def _threshold(keys: Keys, resource: str) -> float | None:
    for other in common.RESOURCES:
        if other != resource:
            keys.not_needed(f"{other}_threshold", f"method is {resource}")
    threshold: float | None = keys.get(f"{resource}_threshold", Percent) or None
    return threshold


def _pressure(keys: Keys, resource: str) -> Values:
    psi = keys.section("psi")
    limits = {whose: _limits(psi.section(whose), resource) for whose in ("nodes", "guests")}
    if any(limits.values()):
        keys.not_needed("psi_thresholds", "psi takes its place")
        return limits
    if shared := _limits(keys.section("psi_thresholds"), resource):
        return {"nodes": shared, "guests": shared}
    raise keys.error("psi", f"mode is psi, which needs limits under nodes.{resource} or guests.{resource}")


def _limits(keys: Keys, resource: str) -> Values:
    for other in common.RESOURCES:
        if other != resource:
            keys.not_needed(other, f"method is {resource}")
    if not (limits := keys.section(resource)):
        return {}
    return {
        resource: {kind: limits.require(f"pressure_{kind}", Amount) for kind in ("full", "some", "spikes")}
    }


def _pool(keys: Keys) -> Values:
    rule = keys.choice("type", "affinity", "anti-affinity") if "type" in keys else None
    pin, strict = keys.get("pin", Names, ()), keys.get("strict", Switch, True)
    if not strict and not pin:
        keys.not_needed("strict", "the pool has no pin")
    elif not strict:
        what = "the pin and the type yield" if rule else "the pin yields"
        keys.remark(
            "strict", f"{what} to a drain or an overload; ProxLB admitted the freest node at any time"
        )
    return {"rule": rule, "pin": pin, "strict": strict or not pin}


def nodes(cluster: Keys, balancing: Keys) -> Values:
    overcommit = {}
    if cluster.get("overprovisioning", Switch):
        overcommit["memory"] = ANY_OVERCOMMIT
    elif "overprovisioning" in cluster:
        overcommit["memory"] = 1
        cluster.note(
            "overprovisioning",
            "no move takes a node's assigned memory above its RAM; ProxLB never acted on this key",
        )
    return {
        **common.node_lists(cluster),
        "maintenance_windows": list(_windows(cluster.section("maintenance_nodes_schedule"))),
        "reserve": _reserves(balancing),
        "overcommit": overcommit,
    }


def _reserves(balancing: Keys) -> Values:
    keys, reserves = balancing.section("node_resource_reserve"), {}
    for name in keys.names():
        try:
            reserve = keys.section(name)
            for unused in ("cpu", "disk"):
                reserve.not_needed(unused, "ProxLB reserved memory only")
            gib = reserve.get("memory", common.Span)
        except InputError:
            keys.note(name, "has no effect here: it should hold memory, as a number of GiB from 0 up")
            continue
        if gib:
            key = "default" if name.casefold() in DEFAULTS else name
            reserves[key] = {"memory": round(gib * GIB)}
    if reserves:
        balancing.remark(
            "node_resource_reserve", "no move eats into it; ProxLB left it out of its check for room"
        )
    return reserves


def _windows(keys: Keys) -> Iterator[Values]:
    hours, lead = keys.get("duration", common.Span, 0), keys.get("pre-migration", common.Span, 0)
    if not hours and not lead:
        keys.no_effect("schedules", "duration and pre-migration are both 0")
        return
    schedules = keys.section("schedules")
    for node in schedules.names():
        written = schedules.raw(node)
        for number, entry in enumerate(written if isinstance(written, list) else [written], 1):
            if match := ENTRY.fullmatch(str(entry).strip().casefold()):
                start = DAYS.index(match[1]) * MINUTES_A_DAY + int(match[2]) * 60 + int(match[3])
                yield {"nodes": [node], **_window(start, hours, lead)}
            else:
                schedules.note(node, f"entry {number} has no effect here: it should be like 'Monday, 8:00'")


def _window(start: int, hours: float, lead: float) -> Values:
    """`start` is in minutes since Monday began. Without a duration, the lead is all there is."""
    if not hours:
        start, hours, lead = start - round(lead), lead / 60, 0
    day, minutes = divmod(start, MINUTES_A_DAY)
    return {
        "days": [DAYS[day % len(DAYS)]],
        "start": f"{minutes // 60:02}:{minutes % 60:02}",
        "hours": min(hours, HOURS_A_WEEK),
        "lead_minutes": min(lead, HOURS_A_WEEK * 60),
    }


def is_proxlb_yaml(data: Values) -> bool:
    keys = {str(key).casefold() for key in data}
    return "proxmox_api" in keys or ("proxmox" not in keys and not keys.isdisjoint(SECTIONS))


def translate_yaml(data: Values, source: str, repeats: Iterable[str]) -> ConfigFile:
    file = Keys(data, source, notes=[f"{repeat}; the later value counts, as in ProxLB" for repeat in repeats])
    file.require("proxmox_api", object)
    api, cluster, balancing, service, solver = map(file.section, (*SECTIONS, "service", "solver"))
    generation = _generation(cluster, balancing, service, solver)
    values: Values = {
        "proxmox": yaml_login(api),
        "balance": balance(balancing),
        "nodes": nodes(cluster, balancing),
        "guests": guests(balancing, generation),
        "moves": moves(balancing),
        "daemon": _daemon(service, generation),
    }
    _add_solver(values, solver, balancing)
    once = not service.get("daemon", Switch, not _has_bare_schedule(service))
    return common.finished(file, values, generation, once=once)


def _generation(cluster: Keys, balancing: Keys, service: Keys, solver: Keys) -> Generation:
    """No file states its release, so this goes by the keys that only one of them has."""
    later = (
        bool(solver),
        "maintenance_nodes_schedule" in cluster,
        "enable_ha" in service,
        *(key in balancing for key in ("ignore_guests", "cpu_overcommit", "max_node_inflow")),
    )
    if any(later):
        return "proxlb-2"
    return "proxlb-1.1" if _has_bare_schedule(service) else "proxlb-yaml"


def _has_bare_schedule(service: Keys) -> bool:
    """Only 1.1.0 wrote it so, and that release ran once by default."""
    return isinstance(service.raw("schedule"), str)


def _daemon(service: Keys, generation: Generation) -> Values:
    if _has_bare_schedule(service):
        interval = service.get("schedule", common.Interval) * common.SECONDS_IN["hours"]
    else:
        interval = _seconds(service.section("schedule"), "interval", common.Interval, 12, generation)
    delay = service.section("delay")
    wait = _seconds(delay, "time", common.Span, 1, generation)
    return {
        **common.EVERY_RUN_ACTS,
        "interval": interval,
        "delay": wait if delay.get("enable", Switch, False) else 0,
        "master_only": service.get("enable_ha", Switch, False),
        "log_level": common.log_level(service, "log_level", "info"),
    }


def _seconds(keys: Keys, key: str, kind: object, default: int, generation: Generation) -> float:
    unit = keys.choice("format", *common.SECONDS_IN)
    if key not in keys and unit == "minutes" and generation != "proxlb-2":
        keys.note(key, f"is not set, and taken as {default * 60} minutes as in 1.1; 2.x took {default}")
        default *= 60
    return float(keys.get(key, kind, default) * common.SECONDS_IN[unit])


def _add_solver(values: Values, solver: Keys, balancing: Keys) -> None:
    """Its limits bound ProxLB's moves only while it was active."""
    enabled, mode = solver.get("enable", Switch, False), solver.choice("mode", "shadow", "active")
    is_active = enabled and mode == "active"
    values["moves"]["arrivals_per_node"] = balancing.get("max_node_inflow", Count, 1 if is_active else None)
    if "max_node_inflow" in balancing:
        balancing.remark(
            "max_node_inflow", "limits the arrivals at once on a node, with or without the solver"
        )
    if is_active:
        solver.remark(
            "mode", f"{ONE_PLANNER}; it keeps to cpu_overcommit, max_node_inflow and timeout_seconds"
        )
        values["nodes"]["overcommit"]["cpu"] = balancing.get("cpu_overcommit", Amount, 2.0)
        values["balance"] |= {"repair_pins": True, "repair_pins_on_imbalance": False}
        values["search"] = {"seconds": solver.get("timeout_seconds", Seconds, 30)}
    else:
        if enabled:
            solver.not_needed("enable", f"{ONE_PLANNER}, so there is none to shadow")
        for keys, key in ((balancing, "cpu_overcommit"), (solver, "timeout_seconds")):
            keys.not_needed(key, "it counts only while the solver is active")
    solver.not_needed("log_dir", "moves are recorded in the journal, which `trimtab history` lists")
    solver.not_needed("fallback_to_greedy", ONE_PLANNER)
    solver.not_needed("active_step_retries", "a failed move always leads to a new plan without it")
    if not solver.get("use_reservations", Switch, True):
        solver.not_needed("use_reservations", "a reserve is always a hard limit")
