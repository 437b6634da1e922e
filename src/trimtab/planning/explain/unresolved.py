"""Says why each thing that a plan leaves undone stays so, and what would lift it.

`proven` claims that no plan does it without leaving some drain, limit, rule or pin worse than this plan
leaves it, and that no waiting changes that.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from trimtab.model.cause import Cause, Reason, Remedy, without_remedies
from trimtab.model.goal import Goal
from trimtab.model.kinds.drain import DrainNeeds
from trimtab.model.kinds.planning import Held, Left
from trimtab.model.load import compared_loads
from trimtab.model.plan import CutShort, Unresolved
from trimtab.model.snapshot import Ceilings, Node, Pin, Rule, Snapshot
from trimtab.planning.ceilings import (
    Tier,
    with_ceilings_as_limits,
    within_optional_ceilings,
)
from trimtab.planning.explain.constraints import ClusterArrays, Constraints, Departure, Proof, Relief, Request
from trimtab.planning.explain.counting_proofs import CountingProver
from trimtab.planning.explain.exact_proofs import ExactProver
from trimtab.planning.explain.imbalance import Extremes
from trimtab.planning.explain.obstacles import ObstacleFinder, Obstacles
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.explain.temporary import Restrictions, why_closed
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import Shortage, has_ceilings, is_uncommitted, percent_of
from trimtab.planning.rules.constraint import relaxation
from trimtab.planning.rules.kinds import is_provable
from trimtab.planning.unmet_goals import Finding, findings

Explanation = tuple[bool, Sequence[Reason | None]]  # whether it is proven, and its causes

MOST_HINTS = 3


def leftovers(after: Snapshot, goal: Goal, *, never_balanced: bool, cut_short: CutShort) -> list[Unresolved]:
    """`after` is the scoped snapshot with the plan carried out."""
    placement = Placement(after)
    found = lasting = list(findings(placement, goal))
    if not found:
        return []
    if (later := after.once_arrived()) is not after:
        placement = Placement(later)
        lasting = list(findings(placement, goal))
    imbalances = sum(isinstance(finding.subject, str) for finding in lasting)
    restrictions = Restrictions(placement, goal)
    never_balanced = never_balanced and not restrictions  # the search was bound by them

    def explainer_of(placed: Placement) -> _WithCeilings:
        return _WithCeilings(
            placed,
            lambda one: _Explainer(ClusterArrays(one), goal, cut_short, never_balanced, imbalances),
            goal,
        )

    explainer = _WithRestrictions(placement, restrictions, explainer_of, goal, cut_short)
    by_key = {_key(finding): finding for finding in lasting}
    entries = []
    for finding in found:
        stays = by_key.get(_key(finding))
        proven, clauses = explainer.cause(stays) if stays else (False, [Cause(Left.AWAITS_MOVE)])
        # A node that would only be spared is not really in maintenance.
        problem = "" if goal.only_saves and finding.entry.node in goal.drain else finding.entry.reason
        entries.append(replace(finding.entry, reason=Cause.all(problem, *clauses), proven=proven))
    return entries


def _key(finding: Finding) -> object:
    entry, subject = finding.entry, finding.subject
    if isinstance(subject, Shortage):
        return entry.node, subject.mode, subject.resource
    return (entry.workload, entry.node) if entry.workload else id(subject)


class _WithRestrictions:
    """Calls impossible only what stays so once the temporary restrictions are gone, and else names those."""

    def __init__(
        self,
        placement: Placement,
        restrictions: Restrictions,
        explainer: Callable[[Placement], "_WithCeilings"],
        goal: Goal,
        cut_short: CutShort,
    ) -> None:
        self._placement, self._restrictions, self._goal = placement, restrictions, goal
        self._stop = why_cut_short(goal, cut_short)
        self._now = explainer(placement)
        self._later = cache(lambda: explainer(Placement(restrictions.lifted())))
        self._anywhere = cache(lambda: restrictions.on(restrictions.held))

    def cause(self, finding: Finding) -> Explanation:
        if untried := _why_untried(finding, self._goal):
            return False, [untried]
        proven, clauses = self._now.cause(finding)
        if not self._restrictions:
            return proven, clauses
        if proven and (lasting := self._later().cause(finding))[0]:
            # Whoever mends the lasting cause would run into these next.
            return True, [*lasting[1], self._held_back(finding, is_decisive=False)]
        if not (held := self._held_back(finding, proven)):
            return False, clauses
        # Waiting may be enough, so no setting is advised against what else is in the way.
        return False, [held, without_remedies(self._later().obstacles(finding).cause or ""), self._stop]

    def _held_back(self, finding: Finding, is_decisive: bool) -> Cause:
        """The restrictions nearest to the problem. If they are known to decide it, it finds some."""
        restrictions, key = self._restrictions, finding.entry.workload
        closed = None if isinstance(finding.subject, str) else why_closed(restrictions.closed)
        own = restrictions.on_itself(key) if key else restrictions.on(self._concerned(finding))
        if (near := Cause.all(own, closed)) or not is_decisive:
            return near
        partners = (one for rule in self._placement.rules_of(key) for one in rule.workloads) if key else ()
        return restrictions.on(partners) or self._anywhere() or why_closed(restrictions.closed)

    def _concerned(self, finding: Finding) -> Sequence[str]:
        """A rule's members, or the workloads on the node that is too full."""
        subject, node = finding.subject, finding.entry.node or ""
        if isinstance(subject, Rule):
            return subject.members
        if isinstance(subject, str):
            loads = compared_loads(self._placement.snapshot, self._goal.mode, subject)
            node = max(loads, key=loads.__getitem__)
        return [one.id for one in self._placement.residents(node)]


def _why_untried(finding: Finding, goal: Goal) -> Cause | None:
    subject = finding.subject
    if goal.only_drains and not isinstance(subject, Node):
        return Cause(Held.NOT_NEEDED_FOR_DRAIN)
    if isinstance(subject, Rule) and not goal.repair_rules:
        return Cause(Left.REPAIR_OFF, setting="balance.repair_rules")
    if isinstance(subject, Pin) and not goal.repair_pins:
        return Cause(Left.REPAIR_OFF, setting="balance.repair_pins")
    return None


class _WithCeilings:
    """Explains with the ceilings as limits, and names them where they are what stands in the way."""

    def __init__(
        self, placement: Placement, explainer: Callable[[Placement], "_Explainer"], goal: Goal
    ) -> None:
        self._snapshot, self._goal = placement.snapshot, goal
        self._plain = cache(lambda: explainer(placement))
        self._under = cache(lambda tier: explainer(Placement(self._bounded(tier))))

    def cause(self, finding: Finding) -> Explanation:
        is_drain = isinstance(finding.subject, Node)
        if not has_ceilings(self._snapshot):
            return self._plain().cause(finding)
        bounded = self._under("drain" if is_drain else "optional")
        proven, clauses = bounded.cause(finding)
        plain = self._plain()
        if bounded.obstacles(finding) == plain.obstacles(finding):
            return proven, clauses
        if is_drain and proven and (without := plain.cause(finding))[0]:  # no ceiling is to blame
            return without
        return proven, [
            *clauses,
            self._of_drain() if is_drain and not self._goal.only_saves else self._of_others(),
        ]

    def obstacles(self, finding: Finding) -> Obstacles:
        if not has_ceilings(self._snapshot):
            return self._plain().obstacles(finding)
        return self._under("drain" if isinstance(finding.subject, Node) else "optional").obstacles(finding)

    def _bounded(self, tier: Tier) -> Snapshot:
        if tier == "optional":
            return within_optional_ceilings(self._snapshot)
        return with_ceilings_as_limits(self._snapshot, tier)

    def _of_drain(self) -> Cause:
        ceiling = self._percent(lambda ceilings: ceilings.drain)
        if not self._goal.drain:  # only a drain that is asked for has a flag for it
            return Cause(Left.MAINTENANCE_CEILING, ceiling=ceiling)
        return Cause(Left.DRAIN_CEILING, ceiling=ceiling, remedies=[Remedy("moves.drain_ceiling")])

    def _of_others(self) -> Cause:
        ceiling = Cause(Left.OPTIONAL_CEILING, ceiling=self._percent(lambda ceilings: ceilings.optional))
        return Cause.all(ceiling, Cause(Left.NO_OVERCOMMIT) if is_uncommitted(self._snapshot) else None)

    def _percent(self, tier: Callable[[Ceilings], Mapping[str, float]]) -> float | None:
        bounds = ((node, tier(node.ceilings)) for node in self._snapshot.nodes if node.ceilings)
        shares = (percent_of(node, "memory", most["memory"]) for node, most in bounds if "memory" in most)
        return next(shares, None)


class _Explainer:
    def __init__(
        self, cluster: ClusterArrays, goal: Goal, cut_short: CutShort, never_balanced: bool, imbalances: int
    ) -> None:
        self._cluster, self._goal, self._cut_short = cluster, goal, cut_short
        self._never_balanced, self._imbalances = never_balanced, imbalances
        self._stop, self._search = why_cut_short(goal, cut_short), ExactProver()
        self._counting = cache(
            lambda soft, relaxed: CountingProver(Constraints(cluster, soft=soft, relaxed=relaxed))
        )
        self._survey = cache(lambda soft: ObstacleFinder(self._counting(soft, None).constraints))

    def cause(self, finding: Finding) -> Explanation:
        subject = finding.subject
        if isinstance(subject, str):
            return self._of_spread(subject)
        request, soft = self._request(finding), isinstance(subject, Rule | Pin) and not subject.strict
        proof = self._proof(request, soft, None)
        if not proof:
            obstacles = self._survey(soft).of(request).cause
            return False, [obstacles, self._stop] if self._stop else [Cause(Left.NO_SAFE_WAY), obstacles]
        if isinstance(proof.reason, Cause) and any(map(proof.reason.find, DrainNeeds)):
            return True, [proof.reason]  # a flag solves it
        room = replace(self._survey(soft).of(request), barriers=()).cause if proof.lacks_room else None
        hint = None if soft else self._hint(subject, request, proof)
        return True, [Cause(Left.IMPOSSIBLE, proof.reason), room, hint]

    def obstacles(self, finding: Finding) -> Obstacles:
        """Those of a direct move that would help."""
        if isinstance(finding.subject, str):
            return Extremes(self._counting(True, None).constraints, self._goal, finding.subject).obstacles()
        return self._survey(False).of(self._request(finding))

    def _request(self, finding: Finding) -> Request:
        entry, subject = finding.entry, finding.subject
        if isinstance(subject, Rule):
            return subject
        if isinstance(subject, Shortage):
            return Relief(self._cluster.number[entry.node or ""], (subject.mode, subject.resource))
        workload = self._cluster.snapshot.workload_by_id[entry.workload or ""]
        return Departure(workload, subject if isinstance(subject, Pin) and not subject.strict else None)

    def _proof(self, request: Request, soft: bool, relaxed: str | None) -> Proof | None:
        if isinstance(request, Rule) and not is_provable(request):
            return None
        counting = self._counting(soft, relaxed)
        proof = counting.proof(request)
        return (
            proof
            if proof or self._cut_short == "deadline"
            else self._search.proof(counting.constraints, request)
        )

    def _hint(self, subject: object, request: Request, proof: Proof) -> Cause | None:
        """Names only what would not leave another proof standing."""
        constraints = (one if isinstance(one, Rule) else one.pin for one in proof.constraints[:20])
        remedies = list(dict.fromkeys(remedy for one in constraints if one for remedy in relaxation(one)))
        own = relaxation(subject) if isinstance(subject, Rule | Pin) else []
        helping = [
            one
            for one in remedies[:MOST_HINTS]
            if one not in own and not self._proof(request, False, str(one.value))
        ]
        if helping:
            return Cause(Left.RELAXING_HELPS, remedies=helping)
        return Cause(Left.COULD_BE_SOFT, remedies=own) if own else None

    def _of_spread(self, resource: str) -> Explanation:
        goal, extremes = self._goal, Extremes(self._counting(True, None).constraints, self._goal, resource)
        holder = extremes.holder()
        step = self._stop or extremes.next_step(holder)
        if extremes.is_out_of_reach() or (self._never_balanced and len(goal.balance) == 1):
            return True, [Cause(Left.IMPOSSIBLE, holder), step]
        if self._never_balanced and self._imbalances == 1:  # the search's proof is of all resources at once
            others = [name for name in goal.balance if name != resource]
            return True, [Cause(Left.IMPOSSIBLE_WITH_OTHERS, holder, resources=others), step]
        if self._cut_short:
            return False, [self._stop]
        return False, [Cause(Left.NO_MOVE_WORTH_IT, holder), step]
