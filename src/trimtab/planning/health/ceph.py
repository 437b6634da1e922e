"""A Ceph that has not recovered, or that a forgotten flag keeps from healing."""

from collections.abc import Iterator

from trimtab.model.cause import Cause, is_kind
from trimtab.model.ceph import Ceph
from trimtab.model.kinds.ceph import CephOutlook, CephTrouble
from trimtab.model.kinds.problems import NextStep, Trouble
from trimtab.model.problem import Problem, Severity, problem
from trimtab.planning.health.scene import Scene
from trimtab.planning.removal import ceph_troubles

OF_A_RESTART = (CephTrouble.CEPH_DAEMONS_DOWN, CephTrouble.CEPH_NOT_CLEAN)


def ceph_problems(scene: Scene) -> Iterator[Problem]:
    if (ceph := scene.snapshot.ceph) is None:
        return
    serviced = {node.name for node in scene.snapshot.nodes if node.may_go_down} | {*(scene.rolling or ())}
    if found := ceph_troubles(scene.snapshot):
        down = {one.node for one in ceph.daemons if not (one.up or one.out or one.standby)}
        is_serviced = down <= serviced and (bool(down) or scene.rolling is not None)
        is_expected = is_serviced and all(is_kind(one, *OF_A_RESTART) for one in found)
        severity: Severity = "critical" if _is_grave(ceph) else "info" if is_expected else "warning"
        reason = Cause(CephOutlook.CEPH_UNWELL, Cause.all(*found, most=4))
        yield problem(
            "ceph", "", severity, reason, Cause(NextStep.SEE_CEPH), nodes=sorted(filter(None, down))
        )
    if ceph.noout and not serviced and scene.rolling is None:
        yield problem("noout", "", "warning", Cause(Trouble.NOOUT_LEFT), Cause(NextStep.CLEAR_NOOUT))
    elif ceph.noout or ceph.unread:
        yield from scene.unchanged("noout")


def _is_grave(ceph: Ceph) -> bool:
    """It reports an error, or some data cannot be reached."""
    return any(not one.muted and (one.is_error or one.code == "PG_AVAILABILITY") for one in ceph.checks)
