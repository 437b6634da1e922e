"""One sentence on an unfinished roll, for those who watch it."""

from dataclasses import asdict

from trimtab.model.cause import Cause
from trimtab.model.kinds.roll_status import RollIs
from trimtab.workflows.roll.progress import RollStatus


def roll_document(roll: RollStatus) -> dict[str, object]:
    return {**asdict(roll), "verdict": summary_of(roll)}


def summary_of(roll: RollStatus) -> Cause:
    nodes, machine = roll.under_way, roll.holder.partition(",")[0]
    if roll.state == "stopped":
        return Cause(RollIs.ROLL_HAS_STOPPED, roll.trouble, nodes=nodes, holder=machine)
    if roll.state == "killed":
        return Cause(RollIs.ROLL_WAS_KILLED, nodes=nodes, holder=machine)
    match roll.activity:
        case "draining":
            return Cause(RollIs.ROLL_DRAINS, nodes=nodes)
        case "command":
            return Cause(RollIs.ROLL_RUNS_COMMAND, nodes=nodes)
        case "restarting":
            return Cause(RollIs.ROLL_AWAITS_RESTART, nodes=nodes)
        case "recovering":
            return Cause(RollIs.ROLL_AWAITS_RECOVERY, nodes=nodes)
        case "balancing":
            return Cause(RollIs.ROLL_BALANCES)
