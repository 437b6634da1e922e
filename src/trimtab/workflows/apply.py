"""Apply: plan, or check a saved plan; confirm; make the moves."""

from functools import partial

from trimtab.cluster.cluster import refused_by_gate
from trimtab.cluster.emptied_nodes import EmptiedNodes
from trimtab.execution.report import Report
from trimtab.execution.summary import drained_nodes
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.ha import HaMaintenance
from trimtab.model.kinds.run import Maintenance, Prompt, RunSummary
from trimtab.model.plan import Plan
from trimtab.workflows.drain import confirm_and_drain
from trimtab.workflows.session import DECLINED, WorkflowSession, platform_of


def apply(session: WorkflowSession, saved: Plan | None = None, goal: Goal | None = None) -> Report:
    return session.run(partial(_apply, session, saved, goal))


def _apply(session: WorkflowSession, saved: Plan | None, goal: Goal | None) -> Report:
    with session.frontend.working():
        outdated = (
            None if saved or session.stack.settings.search.drain else session.stack.await_measurements()
        )
    if outdated or session.stop.requested:
        return Report(
            verdict=Cause.all(outdated or session.stop.reason, Cause(RunSummary.NOTHING_CHANGED)), ok=False
        )
    proposal = session.stack.review(saved) if saved else session.stack.plan(goal)
    if any(move.outlook for move in (saved or proposal.plan).all_moves):  # these count on the cordon
        return confirm_and_drain(session, proposal, replan=not saved)
    plan = session.show(proposal)
    if refusal := refused_by_gate(plan):
        return refusal
    moves = plan.all_moves
    question = Cause(Prompt.ASK_TO_MOVE, moves=len(moves), platform=platform_of(moves))
    if moves and not session.frontend.confirm(question):
        return DECLINED
    # Nobody was asked about an empty plan, so it must not grow into another.
    carry_out = partial(session.stack.apply, plan, replan=bool(moves) and not saved, converge=True)
    to_empty = {*drained_nodes(proposal.snapshot, plan.goal), *((saved or plan).switch_off or ())}
    to_empty &= {move.source for move in plan.moves}
    hosts = session.stack.outer
    with session.frontend.working(len(moves)):
        if to_empty and (emptied := EmptiedNodes(hosts.context)).is_kept:
            with hosts.leased():
                report = emptied.during(sorted(to_empty), carry_out)
        else:
            report = carry_out()
    if report.ok and moves and plan.ha_maintenance:
        report = report.adding(*(Cause(HaMaintenance.HA_UNTIL_UNDRAIN, node=n) for n in plan.ha_maintenance))
    if report.ok and (spared := (saved or plan).switch_off):
        return report.adding(Cause(Maintenance.DRAIN_BEFORE_SWITCH_OFF, nodes=spared))
    return report
