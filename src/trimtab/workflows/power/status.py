"""`power status`: each host's record, beside what its controller says now. It needs no quorum."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.execution.errors import reason_of
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, PlatformError
from trimtab.model.kinds.power import PowerRefusal, PowerStep
from trimtab.model.power import PowerRecord
from trimtab.model.snapshot import NodeState, PowerStage, Snapshot, Switcher
from trimtab.planning.power import power_problems
from trimtab.workflows.power.commands import require_hosts
from trimtab.workflows.power.steps import HostPower

MOST_PROBES_AT_ONCE = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class HostStatus:
    """One host."""

    node: str
    state: NodeState | None  # None if the cluster cannot be read
    stage: PowerStage
    since: float | None
    by: Switcher | None
    wake: str | None  # its method
    proved: bool
    has_power: bool | None
    reason: Reason | None  # why it is out of service, or could not be switched off
    trouble: Reason | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PowerStatus:
    """All hosts that have a way to wake, or a record."""

    verdict: Reason
    hosts: tuple[HostStatus, ...]
    warnings: tuple[Reason, ...]


def power_status(stack: Stack) -> PowerStatus:
    require_hosts(stack.settings)
    power = HostPower(stack)
    records = power.platform.power_records()
    warnings: tuple[Reason, ...] = ()
    try:
        snapshot = stack.outer.observe_alone()
    except PlatformError as error:
        snapshot, warnings = Snapshot(nodes=()), (reason_of(error),)
    names = sorted(
        {*stack.settings.power.hosts, *(name for name in records if records[name].stage != "awake")}
    )
    with ThreadPoolExecutor(MOST_PROBES_AT_ONCE) as pool:
        kept = [records.get(name, PowerRecord()) for name in names]
        hosts = tuple(pool.map(partial(_host, power, snapshot), names, kept))
    count = Cause(
        PowerStep.HOSTS_ASLEEP,
        asleep=sum(host.state == "sleeping" or (not host.state and host.stage == "asleep") for host in hosts),
        total=len(hosts),
        proved=sum(host.proved for host in hosts),
    )
    return PowerStatus(verdict=count, hosts=hosts, warnings=warnings)


def _host(power: HostPower, snapshot: Snapshot, name: str, record: PowerRecord) -> HostStatus:
    node, method = snapshot.node_by_name.get(name), power.platform.wake_method(name)
    troubles = [one.reason for one in power_problems(snapshot) if one.node == name]
    proved, has_power, why = record.proof is not None, None, None
    try:
        if method and node and node.power and node.power.up:
            probe = power.platform.probe(name)
            has_power, proved = probe.is_on, probe.identity == record.proof
            if has_power is False:
                troubles.append(Cause(PowerRefusal.OTHER_MACHINE, node=name))
            elif not proved:
                why = Cause(PowerRefusal.WAY_CHANGED if record.proof else PowerRefusal.NOT_PROVED, node=name)
        elif method:
            has_power = power.platform.has_power(name)
    except (PlatformError, InputError) as error:
        troubles.append(Cause(PowerRefusal.PROBE_FAILED, reason_of(error), node=name))
    return HostStatus(
        node=name,
        state=node.state if node else None,
        stage=record.stage,
        since=record.since,
        by=record.by,
        wake=method,
        proved=proved,
        has_power=has_power,
        reason=(node and (node.reason or node.keep)) or why,
        trouble=Cause.all(*troubles) or None,
    )
