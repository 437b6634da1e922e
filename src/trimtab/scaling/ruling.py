"""Runs one group's rule, and judges what it leaves behind."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from trimtab.model.scaling import Advice
from trimtab.model.wording import listed
from trimtab.scaling.advising import reply_of
from trimtab.scaling.decision import Proposal
from trimtab.scaling.document import number_in
from trimtab.scaling.fetching import Get
from trimtab.scaling.literals import literal_value
from trimtab.scaling.policy import ADVICE, Group
from trimtab.scaling.rule import FORECAST, USUAL_AHEAD, Rule
from trimtab.scaling.sandbox import Sandbox
from trimtab.scaling.variables import TO_DROP, USERDATA, Situation, Variables

MOST = 10**9


@dataclass(frozen=True, slots=True)
class Helpers:
    """All that a round may call."""

    sandbox: Sandbox
    get: Get | None = None  # behind requests.get
    advice: Callable[[], Advice] | None = None  # an external optimizer's; otherwise the built-in advisor's


def propose(
    group: Group,
    rule: Rule,
    situation: Situation,
    given: Variables,
    userdata: str,
    helpers: Helpers,
    advice: Callable[[], Advice] | None,
    forecasts: Mapping[tuple[str, float], float],
) -> tuple[Proposal, str]:
    """Also returns m_userdata, which stays as it was unless the rule's verdict stands."""
    outputs = [rule.output, TO_DROP] if group.kind == "nodes" else [rule.output]
    if USERDATA in rule.reads | rule.writes:
        given.values.setdefault(USERDATA, literal_value(userdata))
        outputs.append(USERDATA)

    def advised() -> dict[str, Any]:
        if advice and ADVICE not in given.recorded:
            given.recorded[ADVICE] = reply_of(advice())
        return dict(given.recorded[ADVICE])

    def forecast(name: str, ahead: float = USUAL_AHEAD) -> object:
        found = forecasts.get((name, ahead))
        given.recorded[f"{FORECAST}({name}, {ahead:g})"] = found
        return given.values.get(name) if found is None else found

    functions: dict[str, Callable[..., object]] = {ADVICE: advised} if advice else {}
    if rule.forecasts:
        functions[FORECAST] = forecast
    run = helpers.sandbox.run(rule, given.values, outputs, situation.now, functions, helpers.get)
    # Below its minimum a group may have no instance to measure, and so could never leave this state.
    held = max(situation.count, group.minimum)
    gaps = "; ".join(given.gaps)
    try:
        if run.error:
            raise ValueError(run.error)
        proposal = _proposed(group, rule, situation, _values(run.outputs), given.notes)
    except ValueError as error:
        cause = f"{gaps}, and the rule failed" if gaps else "the rule failed"
        proposal = Proposal(held, f"{cause}: {error}", "missing" if gaps else "failed")
    else:
        if gaps and proposal.count < situation.count:
            reason = f"{gaps}, so nothing is removed, though {proposal.reason}"
            proposal = Proposal(held, reason, "missing", proposal.wanted)
        else:
            userdata = run.outputs.get(USERDATA, userdata)
            if gaps:
                proposal.hindrance, proposal.reason = "missing", f"{proposal.reason}; {gaps}"
    if proposal.wanted is None and proposal.count == held > situation.count:
        proposal.reason += f"; the minimum is {held}"
    proposal.inputs, proposal.notes, proposal.printed = given.recorded, tuple(given.notes), run.printed
    return proposal, userdata


def _values(outputs: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for name, text in outputs.items():
        try:
            values[name] = literal_value(text)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    return values


def _proposed(
    group: Group, rule: Rule, situation: Situation, values: Mapping[str, Any], notes: list[str]
) -> Proposal:
    if entries := values.get(TO_DROP):
        return _dropping(group, situation, entries, notes)
    number = number_in(values[rule.output])
    if number is None or (isinstance(number, float) and not math.isfinite(number)):
        raise ValueError(f"{rule.output} should be a finite number, and is {values[rule.output]!r:.40}")
    wanted = max(-MOST, min(int(number), MOST))
    count = group.clamp(wanted)
    reason = f"the rule {'keeps' if wanted == situation.count else 'asks for'} {wanted}"
    if count != wanted:
        reason += f"; the {'minimum' if count > wanted else 'maximum'} is {count}"
    return Proposal(count, reason, wanted=wanted)


def _dropping(group: Group, situation: Situation, entries: object, notes: list[str]) -> Proposal:
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, str) for entry in entries):
        raise ValueError(f"{TO_DROP} should be a list of nodes' names or addresses")
    owners: dict[str, set[str]] = {}
    for member in situation.members or ():
        for alias in filter(None, (member.name, member.address, *member.aliases)):
            owners.setdefault(alias, set()).add(member.name)
    if unknown := [f"'{entry:.60}'" for entry in entries if len(owners.get(entry, ())) != 1]:
        notes.append(f"{TO_DROP}: ignored {listed(unknown)}: not exactly one known node of {group.name}")
    named = dict.fromkeys(min(owners[entry]) for entry in entries if len(owners.get(entry, ())) == 1)
    chosen = [name for name in named if name not in situation.leaving]
    drop = tuple(chosen[: max(situation.count - group.minimum, 0)])
    reason = f"the rule drops {listed(drop) or 'no node that can go'}"
    if len(drop) < len(chosen) or situation.count < group.minimum:
        reason += f"; the minimum is {group.minimum}"
    count = max(situation.count - len(drop), group.minimum)
    return Proposal(count, reason, wanted=situation.count - len(chosen), drop=drop)
