"""What is valid in a policy, but probably not what its author meant."""

import ast
import builtins
from collections.abc import Iterator

from trimtab.model.wording import listed, suggestion
from trimtab.scaling.policy import ADVICE, MAX_SAMPLES, Group, Policy
from trimtab.scaling.rule import FORECAST, Rule
from trimtab.scaling.sandbox import PRELOADED
from trimtab.scaling.variables import PROVIDED, TO_DROP, USERDATA

MOST_HINTS = 20  # each compares a name with every known one


def warnings_of(policy: Policy) -> list[str]:
    """Each starts with its line. The notes from loading come first."""
    found = list(policy.notes)
    declared = {*policy.constants, *policy.queries, *policy.alert_names}
    for group in policy.groups:
        found.extend(f"line {group.line}: {group.name} {cause}" for cause in _of_group(policy, group))
        if group.rule:
            found.extend(_of_code(group, group.rule, declared, hints=len(found) < MOST_HINTS))
    for name, query in policy.queries.items():
        if name in policy.constants or name in policy.alert_names:
            found.append(
                f"line {query.line}: rules cannot see the query {name}: a constant or alert hides it"
            )
    return found


def _of_group(policy: Policy, group: Group) -> Iterator[str]:
    rule, target = group.rule, group.target
    if (rule or target) and group.minimum == group.maximum:
        yield f"can never change: its minimum and maximum are both {group.minimum}"
    elif group.minimum == 0:
        if target and target.value and not any(one.min_instances for one in target.schedules):
            yield "may never grow from 0, where an average has no value; use per_instance with a total"
        asked = [name for name in policy.queries_of(group) if name in policy.asked]
        measured = [name for name in asked if not policy.queries[name].label]
        if rule and measured and rule.checks_none.isdisjoint(measured):
            yield f"cannot grow from 0 if only its own instances report {listed(measured)}; test for None"
    if rule and not rule.writes & {rule.output, USERDATA} and TO_DROP not in rule.reads | rule.writes:
        yield f"has a rule that never sets {rule.output}"
    if policy.advises(group) and (setup := policy.advisor):
        if not (setup.inputs and setup.targets):
            yield f"calls {ADVICE}, which needs at least one input query and one target query"
        if setup.constants.get("training_samples_required", 0) > MAX_SAMPLES:
            yield f"asks for more than the {MAX_SAMPLES:,} samples that the built-in advisor waits for"


def _of_code(group: Group, rule: Rule, declared: set[str], hints: bool) -> Iterator[str]:
    own = {*PROVIDED[group.kind], *PRELOADED, FORECAST, *([ADVICE] if group.kind == "nodes" else [])}
    unknown = set(rule.reads - rule.writes - declared - own - vars(builtins).keys())
    for node in ast.walk(rule.tree()):
        match node:
            case ast.Name(name) if name in unknown:
                unknown.remove(name)
                hint = suggestion(name[:60], declared | own) if hints and len(unknown) < MOST_HINTS else ""
                yield f"line {rule.policy_line(node.lineno)}: {name:.60} is not defined{hint}"
            case ast.BinOp(op=ast.Div()) if rule.python2 and not _has_float(node, declared):
                cause = "/ does not round down as in Python 2; write // if it should"
                yield f"line {rule.policy_line(node.lineno)}: {cause}"


def _has_float(division: ast.BinOp, declared: set[str]) -> bool:
    """Judged by its plain operands only. Queries are floats."""
    return any(
        (isinstance(side, ast.Constant) and isinstance(side.value, float))
        or (isinstance(side, ast.Name) and side.id in declared)
        for side in (division.left, division.right)
    )
