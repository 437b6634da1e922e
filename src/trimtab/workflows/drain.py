"""Drain: empty nodes and keep them in maintenance. Undrain: end that, and bring back what left."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from trimtab.cluster import maintenance
from trimtab.cluster.cluster import require_awake
from trimtab.cluster.stack import Stack, is_inside_only
from trimtab.execution.ha_maintenance import HasHaMaintenance
from trimtab.execution.platform import Replaces
from trimtab.execution.report import Proposal, Report, Undrained
from trimtab.execution.steady import await_steady
from trimtab.execution.summary import drained_nodes
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.drain import DrainSummary
from trimtab.model.kinds.ha import HaMaintenance
from trimtab.model.kinds.roll import RollProgress
from trimtab.model.kinds.run import Maintenance, Prompt, RunSummary
from trimtab.model.plan import Plan
from trimtab.planning import ha
from trimtab.planning.ceph import CEPH
from trimtab.planning.removal import Removal, causes_against, watch_seconds
from trimtab.planning.rules.mobility import state_of
from trimtab.workflows.session import DECLINED, WorkflowSession, platform_of


def drain(session: WorkflowSession, goal: Goal) -> Report:
    return session.run(partial(_drain, session, goal))


def undrain(session: WorkflowSession, node: str, *, bring_back: bool) -> Report:
    """It follows an earlier run's moves only if guests may return. An evicted pod may wait for this node."""
    adopt = not isinstance(session.stack.outer.platform, Replaces)
    return session.run(partial(_undrain, session, node, bring_back), adopt=adopt)


def rehearse(stack: Stack, plan: Plan, *, on_server: bool) -> Report:
    """Whether the drain could begin. `on_server` also asks the platform what it would say to each move."""
    if refusal := stack.why_not_begin(plan):
        return refusal
    pods = plan.inner if stack.inner else plan
    waits = maintenance.rehearse(stack.innermost.context, pods) if pods and on_server else []
    staying = any(
        one.workload not in (plan.shutdowns or ()) for layer in plan.layers for one in layer.blockers
    )
    verdict = Cause(RunSummary.NOTHING_CHANGED if staying else DrainSummary.DRY_RUN_PASSED)
    return Report(verdict=verdict, ok=not staying, warnings=tuple(waits))


def _drain(session: WorkflowSession, goal: Goal) -> Report:
    proposal = session.stack.plan(goal)
    for name in goal.drain:  # its maintenance would end with its sleep
        require_awake(proposal.snapshot, name)
    return confirm_and_drain(session, proposal)


def confirm_and_drain(session: WorkflowSession, proposal: Proposal, *, replan: bool = True) -> Report:
    plan, first_look = session.show(proposal), session.clock.monotonic()
    if plan.inner and proposal.snapshot.inner and is_inside_only(plan):
        proposal = Proposal(snapshot=proposal.snapshot.inner, plan=plan.inner)
    nodes = drained_nodes(proposal.snapshot, proposal.plan.goal)
    down = [
        one.named for one in proposal.snapshot.workloads if one.running and one.id in (plan.shutdowns or ())
    ]
    if refusal := session.stack.why_not_begin(plan):
        return refusal if refusal.causes else refusal.adding(*_states(proposal, nodes))
    moves = plan.all_moves
    question = Cause(
        Prompt.ASK_TO_DRAIN, nodes=nodes, moves=len(moves), workloads=down, platform=platform_of(moves)
    )
    if not session.frontend.confirm(question):
        return DECLINED
    with session.frontend.working(len(moves) + len(down)):
        report = session.stack.drain(plan, replan=replan)
        if report.ok:
            report = _with_ceph_watched(session.stack, proposal, first_look, report)
    if not report.ok and (drains := session.stack.drained(nodes)):
        cordons = proposal.snapshot.platform == "kubernetes"
        session.frontend.warn(
            Cause(
                Maintenance.CORDONED_UNTIL_UNDRAIN if cordons else Maintenance.DRAINED_UNTIL_UNDRAIN,
                node=node,
            )
            for node in drains
        )
    return report


def _with_ceph_watched(stack: Stack, proposal: Proposal, first_look: float, report: Report) -> Report:
    """A quick drain may end before Ceph has noticed a daemon that was dead when it began."""
    context, goal = stack.outer.context, proposal.plan.goal
    removal = Removal.of_drain(proposal.snapshot, goal)
    left = first_look + watch_seconds(proposal.snapshot, removal) - context.clock.monotonic()
    if left <= 0 or CEPH in goal.relax:
        return report
    causes: list[Cause] = []

    def look() -> list[Cause]:
        causes[:] = causes_against(stack.outer.observe_alone(), goal, {}) or ()
        return causes

    context.notice(Cause(RollProgress.WATCHING_CEPH, nodes=removal.nodes, seconds=left))
    if trouble := await_steady(context, look, settle=left, seconds=0):
        return replace(report.adding(trouble, ok=False), causes=tuple(causes) or None)
    return report


def _states(proposal: Proposal, names: list[str]) -> Iterator[Cause]:
    nodes = [proposal.snapshot.node_by_name[name] for name in names]
    yield from (state_of(node) for node in nodes if node.state != "online")
    if online := [node.name for node in nodes if node.state == "online"]:
        yield Cause(Maintenance.STILL_OPEN, nodes=online)


def _undrain(session: WorkflowSession, written: str, bring_back: bool) -> Report:
    node, in_service = session.stack.find_drained(written)
    if not in_service:
        session.frontend.warn(_restarts_by_ha(session.stack, node))
    if not in_service and not session.frontend.confirm(Cause(Prompt.ASK_TO_UNDRAIN, node=node)):
        return DECLINED
    with session.frontend.working():
        ended = session.stack.undrain(node)
    return offer_return(session, ended if bring_back else replace(ended, return_plan=None))


def offer_return(session: WorkflowSession, ended: Undrained) -> Report:
    is_well = not ended.still_in_maintenance and all(one.state == "arrived" for one in ended.moves)
    only_ended = Report(verdict=ended.verdict, ok=is_well, moves=ended.moves)
    if not ended.return_plan:
        return only_ended
    session.frontend.show_step(ended.verdict)
    plan = session.show(session.stack.review(ended.return_plan))
    if not plan.moves or not session.frontend.confirm(
        Cause(Prompt.ASK_TO_RETURN, count=len(plan.destinations))
    ):
        return replace(only_ended, unresolved=plan.unresolved)
    with session.frontend.working(len(plan.moves)):
        report = session.stack.apply(plan)
    return replace(report, ok=report.ok and is_well, moves=ended.moves + report.moves)


def _restarts_by_ha(stack: Stack, node: str) -> Iterator[Cause]:
    if not isinstance(stack.outer.platform, HasHaMaintenance):
        return
    snapshot = stack.outer.observe_alone()
    found = snapshot.node_by_name.get(node)
    if found and found.ha_maintenance == "trimtab":
        drawn = [one.named for one in ha.drawn_to(snapshot, node) if one.downtime]
        if drawn:
            yield Cause(HaMaintenance.HA_RETURN_RESTARTS, workloads=drawn, node=node)
