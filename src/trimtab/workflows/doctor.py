"""The checks of `doctor` that are the same on every platform: state, config, other instances and drains."""

import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from trimtab.cluster.cluster import Cluster, history
from trimtab.cluster.lease import Lease
from trimtab.cluster.state import known_machine_id, state_directory
from trimtab.cluster.state_key import StateKey
from trimtab.config.files import user_name
from trimtab.config.settings import Settings
from trimtab.execution.errors import JournalError
from trimtab.execution.ownership import SERVICE_DIRECTORY, service_user
from trimtab.execution.planning import request_of
from trimtab.execution.platform import HasInner, Replaces
from trimtab.model.cause import Cause, Reason, is_kind, on_platform, parts_of
from trimtab.model.diagnosis import DrainBlocker, DrainOutlook, Observation
from trimtab.model.errors import InputError
from trimtab.model.goal import DrainRequest
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.doctor import Rival, Setup
from trimtab.model.kinds.ha import HaPlan
from trimtab.model.kinds.kubernetes import KubernetesWarning
from trimtab.model.kinds.planning import Wrong
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.proxmox import Privilege, ProxmoxWarning
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.rules import RuleWarning
from trimtab.model.kinds.run import Maintenance
from trimtab.model.problem import condition_of
from trimtab.model.snapshot import Snapshot
from trimtab.planning import planner
from trimtab.planning.ha import homebound
from trimtab.planning.removal import Removal, why_never
from trimtab.planning.rules.drain_terms import with_terms
from trimtab.planning.scope import apply_goal, check_resources

LEAST_FREE_BYTES = 16 * 2**20
DRAIN_SECONDS = 15  # for all nodes together, unless search.seconds is set
ABOUT_THE_CONFIG = frozenset(
    {
        *Unmatched,
        Maintenance.WINDOW_UNMATCHED,
        KubernetesWarning.SETTINGS_UNUSED,
        ProxmoxWarning.IGNORED_NOT_DRAINED,
        ProxmoxWarning.RESERVE_TOO_LARGE,
        *RuleWarning,
    }
)
TOLD_BY_OTHER_CHECKS = frozenset(Privilege)


def check_state(settings: Settings) -> Iterator[Observation]:
    """Creates nothing."""
    directory, me = state_directory(settings).absolute(), os.geteuid()
    # Path.exists raises where a parent is closed.
    nearest = next(path for path in (directory, *directory.parents) if os.path.exists(path))  # noqa: PTH110
    path = str(directory)
    if not nearest.is_dir():
        yield Observation("failed", Cause(Setup.STATE_NOT_A_DIRECTORY, path=str(nearest)))
        return
    shared = nearest if nearest == directory else None
    if not settings.state_dir and os.path.isdir(SERVICE_DIRECTORY):  # noqa: PTH112
        shared = SERVICE_DIRECTORY
    if shared and (uid := shared.stat().st_uid) not in (0, me) and not service_user(directory):
        cause = Cause(Setup.STATE_OF_OTHER_USER, path=str(shared), owner=user_name(uid))
        yield Observation(
            "warning", cause, (shlex.join(("sudo", "-u", user_name(uid), "trimtab", "doctor")),)
        )
    files = list(directory.glob("*")) if nearest == directory else []
    if not (os.access(nearest, os.W_OK | os.X_OK) and all(os.access(file, os.W_OK) for file in files)):
        mend = (
            ("chown", "-R", user_name(me))
            if nearest == directory
            else ("install", "-d", "-m", "700", "-o", user_name(me))
        )
        is_ours = nearest == directory and all(one.stat().st_uid == me for one in (directory, *files))
        command = ("chmod", "-R", "u+rwX", path) if is_ours else ("sudo", *mend, path)
        yield Observation("failed", Cause(Setup.STATE_UNWRITABLE, path=path), (shlex.join(command),))
        return
    if (free := shutil.disk_usage(nearest).free) < LEAST_FREE_BYTES:
        cause = Cause(Setup.STATE_NEARLY_FULL, path=path, size=free)
        yield Observation("warning" if free else "failed", cause, (shlex.join(("df", "-h", str(nearest))),))
    # A pod's emptyDir is open to all, and only that pod sees it.
    if (
        nearest == directory
        and directory.stat().st_mode & 0o002
        and "KUBERNETES_SERVICE_HOST" not in os.environ
    ):
        yield Observation(
            "warning", Cause(Setup.STATE_OPEN_TO_ALL, path=path), (shlex.join(("chmod", "700", path)),)
        )
    try:
        history(settings, limit=1)
    except JournalError as error:
        yield Observation("failed", Cause(Setup.JOURNAL_UNREADABLE, str(error)))
    yield Observation(
        "ok", Cause(Setup.STATE_WRITABLE if nearest == directory else Setup.STATE_CAN_BE_MADE, path=path)
    )


def check_config(snapshot: Snapshot, settings: Settings) -> Iterator[Observation]:
    yield from (
        Observation("warning", one) for one in dict.fromkeys(snapshot.warnings) if _is_about_the_config(one)
    )
    yield from _check_ha_command(snapshot, settings)
    try:
        check_resources(apply_goal(snapshot, settings.goal()), settings.goal())
    except InputError as error:
        yield Observation("failed", Cause(Setup.GOAL_IMPOSSIBLE, str(error)))


def _check_ha_command(snapshot: Snapshot, settings: Settings) -> Iterator[Observation]:
    """It is not run, as a check changes nothing."""
    command = settings.proxmox and settings.proxmox.ha_command
    if command and "{node}" not in command[0] and not shutil.which(command[0]):
        yield Observation("failed", Cause(HaPlan.HA_PROGRAM_MISSING, program=command[0]))
    unserved = snapshot.ha.nodes if snapshot.ha and not snapshot.ha.has_command else ()
    if settings.moves.enabled and (nodes := [name for name in unserved if homebound(snapshot, [name])]):
        yield Observation("warning", Cause(HaPlan.HA_COMMAND_LACKING, nodes=nodes))


def check_read(snapshot: Snapshot) -> Iterator[Observation]:
    yield Observation(
        "ok", Cause(Setup.CLUSTER_READ, nodes=len(snapshot.nodes), count=len(snapshot.workloads))
    )
    if down := [node.name for node in snapshot.nodes if condition_of(node) == "down"]:
        yield Observation("warning", Cause(Setup.NODES_OFFLINE, nodes=down))
    for one in dict.fromkeys(snapshot.warnings):
        if not (_is_about_the_config(one) or (isinstance(one, Cause) and one.kind in TOLD_BY_OTHER_CHECKS)):
            yield Observation("warning", one)


def _is_about_the_config(warning: Reason) -> bool:
    return isinstance(warning, Cause) and (warning.kind in ABOUT_THE_CONFIG or "setting" in warning.facts)


def other_instances(cluster: Cluster) -> Iterator[Observation]:
    key = StateKey(cluster.platform, state_directory(cluster.settings))
    ours = (known_machine_id(key.directory) or "unknown") + key.suffix()
    if claim := Lease(cluster.platform, "daemon", cluster.context.clock, lambda: ours).rival():
        cause = Cause(Rival.OTHER_TRIMTAB, holder=claim.holder)
        yield Observation("warning", cause, (shlex.join(("systemctl", "disable", "--now", "trimtab")),))


def drain_outlooks(cluster: Cluster, snapshot: Snapshot) -> list[DrainOutlook]:
    """Plans each node's drain while time lasts. The rest get only the gate, and what can never move."""
    settings, clock = cluster.settings, cluster.context.clock
    deadline = clock.monotonic() + (settings.search.seconds or DRAIN_SECONDS)
    pods = cluster.platform.inner if isinstance(cluster.platform, HasInner) else cluster.platform
    request = replace(
        request_of(settings, settings.goal(), clock),
        time_left=lambda: deadline - clock.monotonic(),
        retry_held=True,
        vet=pods.holds_against if isinstance(pods, Replaces) else None,
    )
    residents, emptied = defaultdict(list), replace(snapshot, workloads=())
    for workload in snapshot.workloads:
        residents[workload.node].append(workload)
    outlooks = []
    for node in (node.name for node in snapshot.nodes if not node.is_off):
        asked, plan = request.with_goal(drain=(node,), asked=DrainRequest()), None
        if residents[node] and clock.monotonic() < deadline:
            plan = planner.plan(snapshot, asked)
        if plan and all(layer.cut_short != "deadline" for layer in plan.layers):
            # The plan also empties the nodes that are in maintenance already.
            blockers = [
                _blocker(snapshot, one.workload or node, one.reason)
                for one in plan.undrained
                if one.node in (node, None)
            ]
            if plan.inner and snapshot.inner:
                blockers += (
                    _blocker(snapshot.inner, one.workload or node, one.reason) for one in plan.inner.undrained
                )
            causes, planned = [cause for layer in plan.layers for cause in layer.causes or ()], True
        else:
            on_terms = (with_terms(one, DrainRequest()) for one in residents[node])
            blockers = [_blocker(snapshot, one.id, one.reason) for one in on_terms if not one.movable]
            causes, planned = why_never(emptied, Removal.of_drain(emptied, asked.goal)), not residents[node]
        outlooks.append(
            DrainOutlook(
                node=node,
                platform=snapshot.platform,
                planned=planned,
                blockers=tuple(blockers),
                # Why guests may be hidden is said once, under privileges.
                causes=tuple(
                    Cause(Gate.HIDDEN, nodes=[node]) if one.kind == Gate.HIDDEN else one for one in causes
                ),
            )
        )
    return outlooks


def _blocker(snapshot: Snapshot, key: str, reason: Reason) -> DrainBlocker:
    """The heading says already that it would have to leave."""
    workload = snapshot.workload_by_id.get(key)
    reason = Cause.all(
        *(part for part in parts_of(reason) if not is_kind(part, Wrong.ON_DRAINED_NODE, Assumed.HAS_TO_LEAVE))
    )
    return DrainBlocker(
        workload=key, name=workload.name if workload else "", reason=on_platform(reason, snapshot.platform)
    )


def check_drains(outlooks: list[DrainOutlook]) -> Iterator[Observation]:
    if blocked := [one.node for one in outlooks if one.is_blocked]:
        yield Observation("warning", Cause(Setup.DRAINS_BLOCKED, nodes=blocked))
    if unplanned := [one.node for one in outlooks if not one.planned]:
        command = shlex.join(("trimtab", "plan", "--drain", unplanned[0]))
        yield Observation("unchecked", Cause(Setup.DRAINS_UNPLANNED, nodes=unplanned), (command,))
    if not (blocked or unplanned):
        yield Observation("ok", Cause(Setup.ALL_CAN_DRAIN, count=len(outlooks)))
