"""One round of a policy: a pure function of its state and of what was read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from trimtab.autoscaling.policy import advisor, pods, rule_runner, several_entries, several_targets
from trimtab.autoscaling.policy.advisor import advice_on, lacking, sample_of, with_sample
from trimtab.autoscaling.policy.decision import TROUBLE, CountProposal, Decision, Inputs, Outcome
from trimtab.autoscaling.policy.fallback import with_fallback
from trimtab.autoscaling.policy.policy import Group, Policy
from trimtab.autoscaling.policy.rule import ScalingRule
from trimtab.autoscaling.policy.rule_runner import CHANGED_AGO, CHANGED_AT, Helpers, Situation, variables_of
from trimtab.autoscaling.policy.state import GroupState, PolicyState, Settling
from trimtab.model.cause import Cause
from trimtab.model.kinds.healing import Healing
from trimtab.model.kinds.scaling import CountLimit, MissingData
from trimtab.model.scaling import Advice, AdvisorSample, AdvisorSetup

Result = tuple[tuple[Decision, ...], PolicyState]

NEW = GroupState()
LAG_SECONDS = 15  # action_lag counts Policy Keeper's rounds


def decide(policy: Policy, state: PolicyState, inputs: Inputs, helpers: Helpers) -> Result:
    """One decision for each group, node groups first."""
    return _Round(policy, state, inputs, helpers).over(policy.groups)


def decide_nodes(policy: Policy, state: PolicyState, inputs: Inputs, helpers: Helpers) -> Result:
    return _Round(policy, state, inputs, helpers).over(policy.nodes)


def decide_services(policy: Policy, state: PolicyState, inputs: Inputs, helpers: Helpers) -> Result:
    return _Round(policy, state, inputs, helpers).over(policy.services)


class _Round:
    def __init__(self, policy: Policy, state: PolicyState, inputs: Inputs, helpers: Helpers) -> None:
        self._policy, self._inputs, self._helpers = policy, inputs, helpers
        self._groups, self._latches = dict(state.groups), dict(state.latches)
        self._userdata, self._samples = state.userdata, state.samples

    def over(self, groups: Sequence[Group]) -> Result:
        decisions = tuple(map(self._decide, groups))
        return decisions, PolicyState(
            self._policy.identity, self._groups, self._latches, self._userdata, self._samples
        )

    def _decide(self, group: Group) -> Decision:
        now, past = self._inputs.now, self._groups.get(group.key, NEW)
        count = self._inputs.counts.get(group.key)
        if count is None and group.dry_run:
            count = 1 if past.count is None else past.count
        since = now if past.trouble_since is None else past.trouble_since
        if count is None:
            self._groups[group.key] = replace(
                past.unwatched(growth_too=True), count=None, trouble_since=since
            )
            reason = Cause(MissingData.COUNT_UNREAD, self._inputs.unread.get(group.key))
            return Decision(now, group.kind, group.name, "unread", None, None, reason, trouble_since=since)
        members = self._inputs.members_of(self._policy, group.name) if group.kind == "nodes" else None
        settling, leaving = past.settling, past.leaving
        if members is not None:
            settling = _settling(settling, count, len(members), now, self._inputs.join_timeout)
            # With no member to spare, an earlier drop is either done or was given up.
            leaving = tuple(one.name for one in members if one.name in leaving and len(members) > count)
        if group.targets:
            proposal, past = several_targets.propose(self._policy, group, self._inputs, count, past)
        elif group.follows_pods:
            proposal = pods.propose(group, self._inputs.needs.get(group.name), count)
        else:
            changed_at = settling.since if settling and members is not None else None
            alerts = self._latches.get(group.key, ())  # before the first rule has used them
            proposal = self._entries(
                group, Situation(now, count, members, count, changed_at, leaving, alerts)
            )
            if settling and members is not None and group.reads & {CHANGED_AT, CHANGED_AGO}:
                _awaiting(proposal, settling, self._inputs.join_timeout)
        proposal, past = with_fallback(group, proposal, count, past, now)
        outcome = _outcome(proposal, count)
        trouble_since = since if outcome in TROUBLE else None
        self._groups[group.key] = replace(
            past,
            count=proposal.count,
            trouble_since=trouble_since,
            settling=settling,
            leaving=leaving + proposal.drop,
        )
        return Decision(
            time=now,
            kind=group.kind,
            name=group.name,
            outcome=outcome,
            before=count,
            count=proposal.count,
            reason=proposal.reason,
            wanted=proposal.wanted,
            drop=proposal.drop,
            inputs=proposal.inputs,
            notes=proposal.notes,
            printed=proposal.printed,
            trouble_since=trouble_since,
            dry_run=group.dry_run,
        )

    def _entries(self, group: Group, found: Situation) -> CountProposal:
        def run(entry: Group, count: int, dropped: tuple[str, ...]) -> CountProposal:
            if not entry.rule:
                reason = Cause(CountLimit.ONLY_LIMITS, minimum=entry.minimum, maximum=entry.maximum)
                return CountProposal(entry.clamp(count), reason)
            situation = replace(found, count=count, node_count=count, leaving=(*found.leaving, *dropped))
            if entry.kind == "services":
                situation = self._with_hosts(entry, situation)
            return self._rule(entry, entry.rule, situation)

        return several_entries.in_turn(group, found.count, run)

    def _with_hosts(self, service: Group, situation: Situation) -> Situation:
        hosts = [self._inputs.members_of(self._policy, name) for name in service.hosts]
        members = None if None in hosts else [member for host in hosts for member in host or ()]
        node_count = self._groups.get(f"nodes/{service.hosts[-1]}", NEW).count if service.hosts else 0
        return replace(situation, members=members, node_count=node_count)

    def _rule(self, group: Group, rule: ScalingRule, situation: Situation) -> CountProposal:
        setup = self._policy.advisor
        advice = self._advice(setup, situation) if setup and self._policy.advises(group) else None
        given = variables_of(self._policy, group, rule, situation, self._inputs.answers)
        proposal, self._userdata = rule_runner.propose(
            group, rule, situation, given, self._userdata, self._helpers, advice, self._inputs.forecasts
        )
        if proposal.wanted is not None:  # a rule that failed has not used its alerts
            self._latches.pop(group.key, None)
        return proposal

    def _advice(self, setup: AdvisorSetup, situation: Situation) -> Callable[[], Advice]:
        """The built-in advisor takes its sample whether or not the rule gets as far as asking."""
        sample, external = sample_of(self._policy, self._inputs), self._helpers.advice
        steady = situation.now - situation.changed_at if situation.changed_at else 0
        lag = LAG_SECONDS * setup.constants.get("action_lag", 1)
        settled = sample is not None and sample.nodes == situation.count and steady >= lag
        frozen = not settled or steady < setup.constants.get("advice_freeze_interval", 0)
        if settled and not external and sample and not lacking(setup, sample):
            self._samples = with_sample(self._samples, sample)

        def ask(sample: AdvisorSample) -> Advice:
            if external:
                return external()
            return advisor.advise(setup, self._samples, sample, situation.count, frozen)

        return partial(advice_on, setup, sample, situation.count, ask)


def _settling(past: Settling | None, count: int, members: int, now: float, patience: float) -> Settling:
    """Members that have not come within `patience` are no longer waited for.

    A pool that is meant to be empty keeps its time, or a rule that waits on it could never grow it.
    """
    is_same = (
        past and (past.count, past.members) == (count, members) and max(past.since, past.awaited_since) <= now
    )
    if members == count:
        return past if past and is_same else Settling(count, members, int(now))
    began = past.awaited_since if past and is_same and past.awaited_since else int(now)
    if now - began >= patience:
        return Settling(count, members, int(began + patience), began)
    return Settling(count, members, int(now) if past is None or past.members == 0 else 0, began)


def _awaiting(proposal: CountProposal, settling: Settling, patience: float) -> None:
    """Says why a rule that asks for the time since the last change finds that none has passed."""
    until = settling.awaited_since + patience
    if settling.awaited_since and settling.since < int(until) and proposal.count == settling.count:
        why = Cause(Healing.RULE_AWAITS_NODES, members=settling.members, count=settling.count, until=until)
        proposal.reason, proposal.hindrance = Cause.all(proposal.reason, why), proposal.hindrance or "waiting"


def _outcome(proposal: CountProposal, before: int) -> Outcome:
    if proposal.count == before:
        return proposal.hindrance or "steady"
    return "grow" if proposal.count > before else "shrink"
