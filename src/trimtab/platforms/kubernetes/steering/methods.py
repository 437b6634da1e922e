"""Chooses the lightest means by which a replacement is predicted to land on its target. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.kubernetes import Unsteerable
from trimtab.platforms.kubernetes.steering.admission import PREFERENCE
from trimtab.platforms.kubernetes.steering.scheduler_scores import FeasibleNode, SoftSpread, scores

CLEAR_LEAD = 5  # points; a smaller lead is within the error of the prediction
ALL_ARE_SCORED = 100  # of more feasible nodes than this, the scheduler scores only a sample
SHORTLIST = 20
TOO_MANY = Cause(Unsteerable.TOO_MANY_NODES, limit=ALL_ARE_SCORED)
TOLERATES_ALL = Cause(Unsteerable.TOLERATES_ALL_TAINTS)


@dataclass(frozen=True, slots=True, kw_only=True)
class SchedulerInput:
    """The nodes that compete for one replacement."""

    outlooks: Sequence[Sequence[FeasibleNode]]  # once the old pod is gone, and perhaps while it lingers
    spreads: Sequence[SoftSpread] = ()
    heeds_taints: bool = True  # it does not tolerate ours
    # Hard spread counts only the nodes of a shortlist. Within one domain of these labels that does no harm.
    shortlist_within: Sequence[str] = ()
    bears_a_shortlist: bool = True  # with minDomains, too few domains could keep it Pending

    @property
    def feasible(self) -> list[str]:
        return [node.name for node in self.outlooks[0] if node.feasible]

    def with_room_on(self, name: str) -> "SchedulerInput":
        outlooks = [
            [one._replace(feasible=True) if one.name == name else one for one in each]
            for each in self.outlooks
        ]
        return replace(self, outlooks=outlooks)


@dataclass(frozen=True, slots=True, kw_only=True)
class SteeringMethod:
    """How a replacement pod is led to its target, and how sure that is."""

    taints: bool
    webhook: bool
    trust: bool = True  # in a prediction alone


@dataclass(frozen=True, slots=True, kw_only=True)
class SteeringPlan:
    """The empty one leaves it to the scheduler."""

    tainted: tuple[str, ...] = ()
    preferred: bool = False  # the webhook adds a preference for the target
    shortlist: tuple[str, ...] = ()  # and allows only these nodes

    def __str__(self) -> str:
        means = ["the webhook"] * self.preferred + ["soft taints"] * bool(self.tainted)
        return f"steered by {' and '.join(means)}" if means else "left to the scheduler"


def choose(contest: SchedulerInput, target: str, means: SteeringMethod) -> SteeringPlan | None:
    if target not in contest.feasible:
        return None
    return next(
        (tactic for tactic in _ladder(contest, target, means) if _wins(contest, target, tactic)), None
    )


def why_none(contest: SchedulerInput, target: str, means: SteeringMethod) -> Cause:
    if target not in contest.feasible:
        return Cause(Unsteerable.TARGET_INFEASIBLE, target=target)
    if len(contest.feasible) > ALL_ARE_SCORED and not means.webhook:
        return TOO_MANY
    if len(contest.feasible) > ALL_ARE_SCORED and not contest.bears_a_shortlist:
        return Cause(Unsteerable.MIN_DOMAINS, limit=ALL_ARE_SCORED)
    if means.webhook:
        why = Cause(Unsteerable.WEBHOOK_TOO_WEAK)
    elif not contest.heeds_taints:
        why = TOLERATES_ALL
    else:
        why = Cause(Unsteerable.TAINTS_TOO_WEAK if means.taints else Unsteerable.TAINTS_NOT_ALLOWED)
    rival = min(leaders(contest) - {target}, default=None)
    return Cause(Unsteerable.SCHEDULER_PREFERS_OTHER, why, node=rival, target=target)


def leaders(contest: SchedulerInput) -> set[str]:
    """Where it may land if nothing steers it."""
    names = set()
    for candidates in contest.outlooks:
        ranked = scores(candidates, contest.spreads)
        best = max(ranked.values(), default=0)
        names |= {name for name, score in ranked.items() if best - score < CLEAR_LEAD}
    return names


def _ladder(contest: SchedulerInput, target: str, means: SteeringMethod) -> Iterator[SteeringPlan]:
    rivals = tuple(name for name in contest.feasible if name != target)
    may_taint = means.taints and contest.heeds_taints
    if means.webhook:
        yield SteeringPlan(preferred=True)
        if shortlist := _shortlist(contest, target):
            yield SteeringPlan(preferred=True, shortlist=shortlist)
    elif means.trust or not may_taint:
        yield SteeringPlan()
    if may_taint:
        yield SteeringPlan(preferred=means.webhook, tainted=rivals)


def _shortlist(contest: SchedulerInput, target: str) -> tuple[str, ...]:
    """Never the target alone: should that fill up, the pod would stay Pending."""
    if not contest.bears_a_shortlist:
        return ()
    domains = {
        one.name: [one.labels.get(key) for key in contest.shortlist_within] for one in contest.outlooks[0]
    }
    beaten = _beaten(_leads(contest, target, SteeringPlan(preferred=True)))
    names = [name for name in beaten if domains[name] == domains[target]][: SHORTLIST - 1]
    while names:  # scores are relative, so they change with the field
        tactic = SteeringPlan(preferred=True, shortlist=(target, *names))
        beaten = _beaten(_leads(contest, target, tactic))
        if len(beaten) == len(names):
            return tactic.shortlist
        names = beaten
    return ()


def _wins(contest: SchedulerInput, target: str, tactic: SteeringPlan) -> bool:
    if len(tactic.shortlist or contest.feasible) > ALL_ARE_SCORED:
        return False
    return all(lead >= CLEAR_LEAD for lead in _leads(contest, target, tactic).values())


def _beaten(leads: Mapping[str, float]) -> list[str]:
    """The best first, as they are the fallbacks."""
    return sorted((name for name, lead in leads.items() if lead >= CLEAR_LEAD), key=leads.__getitem__)


def _leads(contest: SchedulerInput, target: str, tactic: SteeringPlan) -> dict[str, float]:
    """The least by which the target is ahead of each rival."""
    tainted, leads = set(tactic.tainted), defaultdict(list)
    for outlook in contest.outlooks:
        candidates = [
            _steered(node, node.name in tainted, tactic.preferred and node.name == target)
            for node in outlook
            if not tactic.shortlist or node.name in tactic.shortlist
        ]
        ranked = scores(candidates, contest.spreads)
        for name, score in ranked.items():
            leads[name].append(ranked[target] - score)
    return {name: min(each) for name, each in leads.items() if name != target}


def _steered(node: FeasibleNode, tainted: bool, preferred: bool) -> FeasibleNode:
    if not (tainted or preferred):
        return node
    taints, liked = node.soft_taints + tainted, node.node_affinity + PREFERENCE * preferred
    return node._replace(soft_taints=taints, node_affinity=liked)
