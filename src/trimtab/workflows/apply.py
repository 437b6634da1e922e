"""Apply: plan, or check a saved plan; confirm; make the moves."""

from dataclasses import replace
from functools import partial

from trimtab.cluster.cluster import refused_by_gate
from trimtab.execution.report import Report
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.wording import counted
from trimtab.workflows.session import DECLINED, WorkflowSession


def apply(session: WorkflowSession, saved: Plan | None = None, goal: Goal | None = None) -> Report:
    return session.run(partial(_apply, session, saved, goal))


def _apply(session: WorkflowSession, saved: Plan | None, goal: Goal | None) -> Report:
    with session.frontend.working():
        outdated = (
            None if saved or session.stack.settings.search.drain else session.stack.await_measurements()
        )
    if outdated or session.stop.requested:
        return Report(verdict=f"{outdated or session.stop.reason}; nothing was changed", ok=False)
    plan = session.show(session.stack.review(saved) if saved else session.stack.plan(goal))
    if refusal := refused_by_gate(plan):
        return refusal
    moves = plan.all_moves
    if moves and not session.frontend.confirm(f"Make {counted(len(moves), 'move')}"):
        return DECLINED
    with session.frontend.working(len(moves)):
        # Nobody was asked about an empty plan, so it must not grow into another.
        report = session.stack.apply(plan, replan=bool(moves) and not saved, converge=True)
    if report.ok and (spared := (saved or plan).switch_off):
        advice = f"run `trimtab drain {' '.join(spared)}`, so that nothing returns"
        return replace(report, verdict=f"{report.verdict}; before you switch off, {advice}")
    return report
