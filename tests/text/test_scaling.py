"""Whole lines, as the scaler logs them."""

import pytest

from trimtab.model.cause import Cause
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.scaling import (
    Decided,
    MissingData,
    NodeOutage,
    Resize,
    RoundWarning,
    RuleFault,
    RuleVerdict,
    ScalerState,
    Shrink,
    ShrinkObstacle,
    TargetNeed,
)
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

NEEDS = Cause(TargetNeed.TARGET_NEEDS, query="LOAD", value=0.00421, wanted=2)
ASKS, EMPTY = Cause(RuleVerdict.RULE_ASKS, wanted=2), Cause(MissingData.QUERY_EMPTY, query="LOAD")
WEB, SHRINK = {"group": "services/web", "count": 3}, {"group": "nodes/worker", "before": 3, "count": 2}
DATA = Cause(Gate.DATA, nodes=["b"], volumes=["pv-db"])


@pytest.mark.parametrize(
    ("cause", "line"),
    [
        (
            Cause(Decided.COUNT_STAYS, NEEDS, Cause(TargetNeed.NEED_TOO_RECENT, seconds=30), **WEB),
            "services/web stays at 3. LOAD is 0.00421, which needs 2. The need has not yet lasted 30 s.",
        ),
        (
            Cause(TargetNeed.TARGET_NEEDS, query="LOAD", value=0.0, forecast=1234.5678, wanted=9),
            "LOAD is 0 and is expected to reach 1234.57, which needs 9.",
        ),
        (
            Cause.all(Cause(MissingData.NOTHING_REMOVED, EMPTY), ASKS),
            "Nothing is removed while data is missing. LOAD has no data. The rule asks for 2.",
        ),
        (
            Cause(RuleFault.RULE_RAISED, "NameError: name 'x' is not defined", line=14),
            "The rule failed on line 14: NameError: name 'x' is not defined.",
        ),
        (
            Cause(Decided.GROUP_HELD, Cause(Decided.COUNT_STAYS, EMPTY, **WEB), seconds=600),
            "Held for 10 min: services/web stays at 3. LOAD has no data.",
        ),
        (
            Cause(Decided.SCALED, ASKS, Cause(Shrink.NODES_REMOVED, nodes=["c"]), DATA, **SHRINK),
            "Scaled nodes/worker from 3 to 2. The rule asks for 2. Removed c. "
            "b holds the only copy of pv-db.",
        ),
        (
            Cause(Decided.CANNOT_SCALE, ASKS, Cause(Resize.RESIZE_FAILED, "HTTP 403"), **SHRINK),
            "Cannot scale nodes/worker from 3 to 2. The rule asks for 2. The change failed: HTTP 403.",
        ),
        (
            Cause(ShrinkObstacle.REMOVAL_NEEDS_APPROVAL, nodes=["b"], moves=4, platform="kubernetes"),
            "Removing b takes 4 evictions, and daemon.ask_first is set. "
            "To let it go, drain it and then undrain it.",
        ),
        (
            Cause(ShrinkObstacle.NODELESS_KEPT, Cause(ShrinkObstacle.NODE_DELETED), machine="3"),
            "The machine 3 has no node, and stays. Its Node was deleted, and not by trimtab, so its marks "
            "are unknown. Bring its node back, or destroy the machine by hand.",
        ),
        (
            Cause(NodeOutage.NODE_OBJECT_KEPT, Cause(NodeOutage.GROUP_OUTAGE, down=2, total=5), node="a"),
            "a is unreachable, and keeps its Node object. 2 of the group's 5 nodes are down. "
            "Check the network and the control plane.",
        ),
        (
            Cause(
                RoundWarning.IN_POLICY, Cause(MissingData.SEVERAL_SERIES, query="A", count=2), file="p.yaml"
            ),
            "p.yaml: A has 2 series. Aggregate it to one.",
        ),
        (
            Cause(ScalerState.SCALER_FAILS, Cause(RoundWarning.IN_POLICY, "the disk is full", file="p.yaml")),
            "Not scaling. p.yaml: the disk is full.",
        ),
    ],
)
def test_a_line_of_the_scaler(cause, line):
    assert say(cause, CONFIG_KEYS) == line
