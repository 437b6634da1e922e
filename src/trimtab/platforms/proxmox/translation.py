"""From a Reading and the settings to a Snapshot. Nothing here or below does I/O."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.proxmox import Privilege, ProxmoxWarning
from trimtab.model.selectors import GuestIndex, is_by_pool
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.user_rules.apply import with_config_and_tags
from trimtab.platforms.proxmox.nodes import Nodes
from trimtab.platforms.proxmox.pressure_reader import FIRST_RELEASE
from trimtab.platforms.proxmox.privileges import holds, lacks
from trimtab.platforms.proxmox.reading import ProxmoxReading
from trimtab.platforms.proxmox.workloads import Workloads, is_own

NAME = "proxmox"


def snapshot_of(reading: ProxmoxReading, settings: Settings) -> Snapshot:
    translator = Workloads(reading, settings)
    workloads = {vmid: translator.of(guest) for vmid, guest in reading.guests.items()}
    nodes, of_nodes = Nodes(reading, settings, workloads).translated()
    quorum = reading.voting.quorum
    snapshot = Snapshot(
        platform=NAME,
        nodes=nodes,
        workloads=_held_for_unseen_pools(tuple(workloads.values()), reading, settings),
        rules=tuple(reading.ha.affinities()),
        user_rules=tuple(reading.ha.node_rules(reading.nodes)),
        quorums=(quorum,) if quorum else (),
        hidden=reading.hidden,
        ha=reading.ha.described(
            reading.online,
            min((host.release for host in reading.hosts.values()), default=(0, 0)),
        ),
        warnings=(*reading.warnings, *of_nodes, *translator.warnings(), *_gaps(reading, settings)),
    )
    return with_config_and_tags(snapshot, settings.user_rules(), settings.search.relax)


def _held_for_unseen_pools(
    workloads: tuple[Workload, ...], reading: ProxmoxReading, settings: Settings
) -> tuple[Workload, ...]:
    """Proxmox leaves out a guest's pool in silence, so a hard rule may mean any guest that shows none."""
    if holds(reading.granted, "Pool.Audit", "/pool") or holds(reading.granted, "Pool.Audit", "/"):
        return workloads
    index = GuestIndex(workloads)
    hard = (rule for rule in settings.user_rules() if rule.source == "config" and rule.strict)
    for rule in hard:
        if any(is_by_pool(one) and not index.select(one) for one in rule.guests):
            why = Cause(
                Privilege.POOL_RULE_UNSEEN, lacks(reading.login, "Pool.Audit", "/"), setting=rule.setting
            )
            held = partial(replace, movable=False, drain_only=False, reason=why)
            return tuple(held(one) if one.movable and not one.pool else one for one in workloads)
    return workloads


def _gaps(reading: ProxmoxReading, settings: Settings) -> Iterator[Cause]:
    if reading.hidden:
        yield Cause(Privilege.GUESTS_UNSEEN, reading.hidden)
    yield from reading.voting.warnings
    if settings.guests.own and not any(is_own(reading, settings, one) for one in reading.guests.values()):
        yield Cause(Unmatched.UNMATCHED_GUEST, setting="guests.own", name=settings.guests.own)
    for name, mapping in reading.mappings.items():
        if mapping.trouble:
            yield Cause(ProxmoxWarning.MDEVS_UNREAD, mapping.trouble, mapping=name)
    if unread := sorted(reading.unread):
        yield Cause(
            ProxmoxWarning.CONFIGS_UNREAD, reading.unread[unread[0]], workloads=map(reading.named, unread)
        )
    without_history = [name for name in reading.hosts if name not in reading.cpu.overheads]
    if without_history and "cpu" in settings.balance.resources:
        yield Cause(ProxmoxWarning.SINGLE_CPU_SAMPLE, nodes=without_history)
    if settings.balance.pressure:
        if old := [name for name, host in reading.hosts.items() if host.release < FIRST_RELEASE]:
            yield Cause(ProxmoxWarning.PRESSURE_NOT_RECORDED, nodes=old)
        for name, trouble in reading.stalls.troubles.items():
            yield Cause(ProxmoxWarning.PRESSURE_UNREAD, trouble, node=name)
    if not settings.moves.live:
        yield Cause(ProxmoxWarning.RUNNING_VMS_STAY)
    if settings.moves.bandwidth and reading.ha.resources:
        yield Cause(ProxmoxWarning.BANDWIDTH_NOT_FOR_HA, count=len(reading.ha.resources))
