"""The YAML files of ProxLB 1.1 to 2.3."""

from collections.abc import Iterable

from trimtab.config.config_file import ConfigFile, Generation
from trimtab.config.proxlb import common, yaml_balancing, yaml_nodes
from trimtab.config.proxlb.keys import Keys, Switch, Values
from trimtab.config.proxlb.login import yaml_login
from trimtab.config.values import Count, Seconds
from trimtab.model.snapshot import Amount

SECTIONS = ("proxmox_api", "proxmox_cluster", "balancing")
ONE_PLANNER = "trimtab has one planner, which makes every plan"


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
        "balance": yaml_balancing.balance(balancing),
        "nodes": yaml_nodes.nodes(cluster, balancing),
        "guests": yaml_balancing.guests(balancing),
        "moves": yaml_balancing.moves(balancing),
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
        balancing.note("max_node_inflow", "limits the arrivals at once on a node, with or without the solver")
    if is_active:
        solver.note("mode", f"{ONE_PLANNER}; it keeps to cpu_overcommit, max_node_inflow and timeout_seconds")
        values["nodes"]["overcommit"]["cpu"] = balancing.get("cpu_overcommit", Amount, 2.0)
        values["search"] = {"seconds": solver.get("timeout_seconds", Seconds, 30)}
    else:
        if enabled:
            solver.no_effect("enable", f"{ONE_PLANNER}, so there is none to shadow")
        for keys, key in ((balancing, "cpu_overcommit"), (solver, "timeout_seconds")):
            keys.no_effect(key, "it counts only while the solver is active")
    solver.no_effect("log_dir", "moves are recorded in the journal, which `trimtab history` lists")
    solver.no_effect("fallback_to_greedy", ONE_PLANNER)
    solver.no_effect("active_step_retries", "a failed move always leads to a new plan without it")
    if not solver.get("use_reservations", Switch, True):
        solver.no_effect("use_reservations", "a reserve is always a hard limit")
