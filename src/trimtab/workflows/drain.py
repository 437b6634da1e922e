"""Drain: empty nodes and keep them in maintenance. Undrain: end that, and bring back what left."""

from dataclasses import replace
from functools import partial

from trimtab.cluster.stack import is_inside_only
from trimtab.execution.report import Proposal, Report
from trimtab.execution.summary import drained_nodes
from trimtab.model.goal import Goal
from trimtab.model.wording import counted, listed
from trimtab.workflows.session import DECLINED, WorkflowSession


def drain(session: WorkflowSession, goal: Goal) -> Report:
    return session.run(partial(_drain, session, goal))


def undrain(session: WorkflowSession, node: str, *, bring_back: bool) -> Report:
    return session.run(partial(_undrain, session, node, bring_back))


def _drain(session: WorkflowSession, goal: Goal) -> Report:
    proposal = session.stack.plan(goal)
    plan = session.show(proposal)
    if plan.inner and proposal.snapshot.inner and is_inside_only(plan):
        proposal = Proposal(snapshot=proposal.snapshot.inner, plan=plan.inner)
    nodes = drained_nodes(proposal.snapshot, proposal.plan.goal)
    down = [
        one.label for one in proposal.snapshot.workloads if one.running and one.id in (plan.shutdowns or ())
    ]
    moves = counted(len(plan.all_moves), "move") + (
        f", then shut down {listed(down, most=99)}" if down else ""
    )
    if refusal := session.stack.why_not_begin(plan):
        states = "" if refusal.causes else f", and {_states(proposal, nodes)}"
        return replace(refusal, verdict=refusal.verdict + states)
    if not session.frontend.confirm(f"Put {listed(nodes)} in maintenance and make {moves}"):
        return DECLINED
    with session.frontend.working(len(plan.all_moves) + len(down)):
        report = session.stack.drain(plan)
    if not report.ok and (drains := session.stack.drained(nodes)):
        state = "is still cordoned," if proposal.snapshot.platform == "kubernetes" else "stays in maintenance"
        session.frontend.warn(f"{node} {state} until `trimtab undrain {node}`" for node in drains)
    return report


def _states(proposal: Proposal, nodes: list[str]) -> str:
    words = {"online": "is not cordoned", "cordoned": "is still cordoned", "offline": "is offline"}
    states = {name: proposal.snapshot.node_by_name[name].state for name in nodes}
    return listed(f"{name} {words.get(state, 'stays in maintenance')}" for name, state in states.items())


def _undrain(session: WorkflowSession, written: str, bring_back: bool) -> Report:
    node, in_service = session.stack.find_drained(written)
    if not in_service and not session.frontend.confirm(f"End the maintenance of {node}"):
        return DECLINED
    with session.frontend.working():
        ended = session.stack.undrain(node)
    only_ended = Report(verdict=ended.verdict, ok=not ended.still_in_maintenance)
    if not (bring_back and ended.return_plan):
        return only_ended
    session.frontend.show_step(ended.verdict)
    plan = session.show(session.stack.review(ended.return_plan))
    if not plan.moves or not session.frontend.confirm(
        f"Bring {counted(len(plan.destinations), 'guest')} back"
    ):
        return replace(only_ended, unresolved=plan.unresolved)
    with session.frontend.working(len(plan.moves)):
        return session.stack.apply(plan)
