"""Replays balancing over a CSV file or the cluster's own history."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trimtab.app.config import overridden
from trimtab.app.platforms import connect
from trimtab.cli import inputs, output
from trimtab.cli.commands.replay.common import Output, ReplaySource, progress
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.execution.platform import HasPast
from trimtab.model.clock import DAY
from trimtab.model.errors import InputError
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import amount_text, duration_text, listed
from trimtab.planning.power_saving.need import RESOURCES
from trimtab.planning.scope import check_resources
from trimtab.replay.balancing import Deeds, replay_balancing, without_gaps
from trimtab.replay.hindsight import Hindsight, hindsight
from trimtab.replay.hosts import all_awake
from trimtab.replay.report import compare_balancing
from trimtab.replay.scores import scored
from trimtab.replay.sources import Usage, usage_in, usage_of

TRIABLE = ("balance", "daemon", "failover", "moves", "power.saving", "search")
POWER_ON = "power.saving.enabled=true"


def variant(settings: Settings, changes: str) -> Settings:
    pairs = [change.partition("=") for change in changes.split()]
    if not pairs or not all(_section(key) and value for key, _, value in pairs):
        raise InputError(
            f"--try: should be KEY=VALUE, such as daemon.objective=balance, under {listed(TRIABLE, 'or')}"
        )
    if whole := [key for key, _, _ in pairs if key != "failover" and key.rpartition(".")[0] != _section(key)]:
        raise InputError(f"--try: {whole[0]} is not a single setting")
    return overridden(settings, [Override("--try", key, value) for key, _, value in pairs])


def _section(key: str) -> str | None:
    return next((one for one in TRIABLE if f"{key}.".startswith(f"{one}.")), None)


def show_balancing(cluster: inputs.Subject, past: ReplaySource, tries: Sequence[str], result: Output) -> None:
    variants = {"as configured": cluster.settings} | {one: variant(cluster.settings, one) for one in tries}
    snapshot = all_awake(cluster.observe())
    for settings in variants.values():
        check_resources(snapshot, settings.goal())
    usage, warnings = _usage(cluster, snapshot, past)
    resources = list(dict.fromkeys(name for one in variants.values() for name in one.balance.resources))
    saving = {label: one for label, one in variants.items() if one.power.saving.enabled}
    judged = list(dict.fromkeys([*resources, *(RESOURCES if saving else ())]))
    warnings += [*_unrecorded(snapshot, usage, judged), *_in_other_units(snapshot, usage, judged)]
    if any(one.goal().pressure for one in variants.values()):
        warnings.append("pressure is not replayed: it stays as in the snapshot, whatever moves")
    output.warn(warnings)
    snapshot = replace(snapshot, workloads=tuple(replace(one, moving_to=None) for one in snapshot.workloads))
    start = usage.after_warm_up(past.warm_up)
    made = {"doing nothing": Deeds()}
    for label, settings in variants.items():
        with progress(label) as advance:
            made[label] = replay_balancing(snapshot, usage, settings, start, advance)
    runs = {
        label: (*scored(snapshot, usage, resources, one, start), one.migrations)
        for label, one in made.items()
    }
    notes = [*warnings, f"The samples are {duration_text(usage.step)} apart; shorter peaks do not show."]
    scores = {label: run[0] for label, run in runs.items()}
    bounds = {label: hindsight(snapshot, usage, one, start) for label, one in saving.items()}
    always_on = scores["doing nothing"].host_hours
    findings = [_saved(label, always_on, scores[label].host_hours, one) for label, one in bounds.items()]
    notes += ["Every wake of a host succeeds."] if saving else []
    result.deliver(compare_balancing(runs, start, usage.end, notes, findings), scores, warnings, bounds)


def _saved(label: str, always_on: float, used: float, bound: Hindsight) -> str:
    return (
        f"{label}: saves {always_on - used:,.0f} host-hours. Hindsight could save "
        f"{always_on - bound.host_hours:,.0f}, or {always_on - bound.host_hours_without_limits:,.0f} "
        "without quorum, N+1 and the hosts that must stay on."
    )


def _usage(cluster: inputs.Subject, snapshot: Snapshot, past: ReplaySource) -> tuple[Usage, list[str]]:
    if table := past.table:
        usage, warnings = usage_in(table, snapshot)
    elif not (cluster.saved or cluster.bundle) and isinstance(platform := connect(cluster.settings), HasPast):
        usage, warnings = usage_of(platform, snapshot, time.time() - past.days * DAY), []
        if usage.end - usage.start < (past.days - 1) * DAY:
            warnings.append(f"the cluster's history goes back only {duration_text(usage.end - usage.start)}")
    else:
        raise InputError("--usage is needed: only a live Proxmox VE cluster keeps a history of its own")
    if not (usage := without_gaps(usage)).series:
        raise InputError(f"{past.file or 'the history'}: has no figure at all")
    return usage, warnings


def _in_other_units(snapshot: Snapshot, usage: Usage, resources: Sequence[str]) -> Iterator[str]:
    """Memory in GiB would pass for an idle cluster, and CPU in percent for a hopeless one."""
    for name in resources:
        means = [float(values.mean()) for (_, resource), values in usage.series.items() if resource == name]
        whole = sum(node.capacity.get(name, 0) for node in snapshot.nodes)
        if any(means) and not whole / 1000 < sum(means) < whole * 2:
            yield (
                f"the recorded {name} averages {amount_text(name, sum(means))} in all, and the nodes have "
                f"{amount_text(name, whole)}; memory should be in bytes, and CPU in cores"
            )


def _unrecorded(snapshot: Snapshot, usage: Usage, resources: Sequence[str]) -> Iterator[str]:
    for name in resources:
        if lacking := [
            one.label for one in snapshot.workloads if one.running and (one.id, name) not in usage.series
        ]:
            yield f"without a record of {name}, the snapshot's figure holds for {listed(lacking, most=3)}"
