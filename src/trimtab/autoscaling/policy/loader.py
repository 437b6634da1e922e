"""Turns a policy's text into a Policy with its warnings, or into an error with the line and the cause."""

import ast
import builtins
import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from trimtab.autoscaling.policy.document import Item, PolicyProblem, number_in, parse_document
from trimtab.autoscaling.policy.group_loader import (
    ORCHESTRATORS,
    GroupLoader,
    Origin,
    safe_name,
    unknown_keys,
)
from trimtab.autoscaling.policy.policy import ADVICE, DEFAULT_STACK, MAX_SAMPLES, Group, Policy, Query
from trimtab.autoscaling.policy.rule import FORECAST, ScalingRule
from trimtab.autoscaling.policy.rule_runner import PROVIDED, TO_DROP, USERDATA
from trimtab.autoscaling.policy.sandbox import PRELOADED
from trimtab.autoscaling.policy.templates import Templates, UnknownName
from trimtab.config.optimizer import OptimizerPrefixes
from trimtab.model.errors import InputError
from trimtab.model.scaling import AdvisorSetup, Metric
from trimtab.model.wording import listed, suggestion

MOST_HINTS = 20  # each compares a name with every known one
SECTIONS = ("stack", "data", "scaling")
DATA_KEYS = ("sources", "constants", "queries", "alerts")
DRY_RUN = ("prometheus", "k8s", "occopus", "terraform", "proxmox", "optimizer")
DRY_RUN_NAMES = {**{name: name for name in DRY_RUN}, **ORCHESTRATORS, "kubernetes": "k8s"}
PREFIXES = OptimizerPrefixes()
MOST_UNFILLED = 20  # each is compared with every constant, for a hint
ADVISOR_NUMBERS = (
    "training_samples_required",
    "max_upscale_delta",
    "max_downscale_delta",
    "advice_freeze_interval",
    "action_lag",
)


def warnings_of(policy: Policy) -> list[str]:
    """Each starts with its line. The notes from loading come first."""
    found = list(policy.notes)
    declared = {*policy.constants, *policy.queries, *policy.alert_names}
    for group in policy.groups:
        for entry in group.entries:
            found.extend(f"line {entry.line}: {entry.name} {cause}" for cause in _of_group(policy, entry))
        for rule in group.rules:
            found.extend(_of_code(group, rule, declared, hints=len(found) < MOST_HINTS))
    for name, query in policy.queries.items():
        if name in policy.constants or name in policy.alert_names:
            found.append(
                f"line {query.line}: rules cannot see the query {name}: a constant or alert hides it"
            )
    return found


def _of_group(policy: Policy, group: Group) -> Iterator[str]:
    rule, targets = group.rule, group.targets
    if (rule or targets) and group.minimum == group.maximum:
        yield f"can never change: its minimum and maximum are both {group.minimum}"
    elif group.minimum == 0:
        starters = [one.per_instance or any(each.min_instances for each in one.schedules) for one in targets]
        if group.keeps_average and not any(starters):
            yield "may never grow from 0, where an average has no value; use per_instance with a total"
        asked = [name for name in policy.queries_of(group) if name in policy.asked]
        measured = [name for name in asked if not policy.queries[name].label]
        if rule and measured and rule.checks_none.isdisjoint(measured):
            yield f"cannot grow from 0 if only its own instances report {listed(measured)}; test for None"
    if group.follows_pods and group not in policy.following_pods:
        yield "does not follow Pending pods while m_dryrun covers it; try it with daemon.observe_only"
    if any(one.missing == "idle" and not one.alive for one in targets):
        yield "cannot tell an empty result from a lost exporter, so it holds; add alive to its target"
    if rule and rule.was_dormant:
        yield "has a rule with Python 2's print, so Policy Keeper on Python 3 never ran it; here it runs"
    if rule and not rule.writes & {rule.output, USERDATA} and TO_DROP not in rule.reads | rule.writes:
        yield f"has a rule that never sets {rule.output}"
    if policy.advises(group) and (setup := policy.advisor):
        if not (setup.inputs and setup.targets):
            yield f"calls {ADVICE}, which needs at least one input query and one target query"
        if setup.constants.get("training_samples_required", 0) > MAX_SAMPLES:
            yield f"asks for more than the {MAX_SAMPLES:,} samples that the built-in advisor waits for"


def _of_code(group: Group, rule: ScalingRule, declared: set[str], hints: bool) -> Iterator[str]:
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


def load_policy(
    content: bytes,
    source: str = "policy",
    prefixes: OptimizerPrefixes = PREFIXES,
    origin: Origin = "new",
) -> Policy:
    notes: list[str] = []
    try:
        return _policy(parse_document(content, source, notes), notes, prefixes, origin)
    except PolicyProblem as problem:
        raise InputError(f"{source}: {problem}") from None


def _policy(root: Item, notes: list[str], prefixes: OptimizerPrefixes, origin: Origin) -> Policy:
    if not isinstance(root.value, dict) or not root.value.keys() & SECTIONS:
        raise PolicyProblem(root.line, f"not a policy, which has the keys {listed(SECTIONS)}")
    notes.extend(unknown_keys(root, "the policy", SECTIONS))
    notes.extend(unknown_keys(root.get("data"), "data", DATA_KEYS))
    notes.extend(unknown_keys(root.get("scaling"), "scaling", ("nodes", "services")))
    stack = None if root.get("stack").blank else safe_name(root.get("stack"), "stack")
    written = root.get("data").get("constants")
    templates = Templates(stack or "undefined_stack_name", written.mapping("constants"))
    constants = {name: templates.constant(name) for name in written.mapping("constants")}
    data = {"sources": templates.filled(root.get("data").get("sources"))}
    data["queries"], unfilled = _filled_queries(root.get("data").get("queries"), templates)
    data["alerts"] = templates.filled(root.get("data").get("alerts"))
    scaling = templates.filled(root.get("scaling"))
    dry_run = _dry_run(constants.get("m_dryrun"), written.get("m_dryrun").line, notes, origin)
    queries = {
        name: _query(name, item, "prometheus" in dry_run)
        for name, item in data["queries"].mapping("queries").items()
    }
    loader = GroupLoader(dry_run, notes, origin)
    nodes = loader.nodes(scaling.get("nodes"))
    services = loader.services(scaling.get("services"), nodes)
    for group in (*nodes, *services):
        _check_target_query(group, queries)
    said = [stack, constants, [item.data() for item in (*data.values(), scaling)]]
    notes.extend(f"{problem}. Nothing uses that query" for problem in unfilled.values())
    policy = Policy(
        identity=hashlib.sha256(ascii(_ordered(said)).encode()).hexdigest()[:16],
        stack=stack or DEFAULT_STACK,
        sources=_sources(data["sources"], notes),
        constants=constants,
        queries=queries,
        alerts=tuple(map(_alert, data["alerts"].items())),
        nodes=nodes,
        services=services,
        dry_run=dry_run,
        advisor=_advisor(nodes, constants, queries, written, prefixes),
        advisor_prefixes=(prefixes.input, prefixes.target + prefixes.target_query),
        notes=tuple(notes),
    )
    for name in (name for group in policy.groups for name in policy.queries_of(group) if name in unfilled):
        raise unfilled[name]
    return policy


def _filled_queries(written: Item, templates: Templates) -> tuple[Item, dict[str, UnknownName]]:
    """Old policies carry queries that nothing uses, and whose constants are gone."""
    entries, unfilled = {}, {}
    for name, item in written.mapping("queries").items():
        try:
            entries.update(templates.filled(replace(written, value={name: item})).value)
        except UnknownName as problem:
            entries[name], unfilled[name] = item, problem
            if len(unfilled) > MOST_UNFILLED:
                raise
    return replace(written, value=entries or written.value), unfilled


def _ordered(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _ordered(data[key]) for key in sorted(data, key=str)}
    if isinstance(data, list):
        return [_ordered(item) for item in data]
    return data.rstrip() if isinstance(data, str) else data


def _dry_run(written: object, line: int, notes: list[str], origin: Origin) -> frozenset[str]:
    """What it fails to name is changed for real. Policy Keeper ignores the names that it does not know."""
    entries = filter(None, written if isinstance(written, list) else [written])
    names = [name for entry in entries for name in str(entry).casefold().replace(",", " ").split()]
    for name in [name[:60] for name in names if name not in DRY_RUN_NAMES][:10]:
        if origin == "new" and (hint := suggestion(name, DRY_RUN_NAMES)):
            raise PolicyProblem(line, f"m_dryrun: '{name}' is unknown{hint}")
        notes.append(f"line {line}: m_dryrun: '{name}' is ignored; it takes {listed(DRY_RUN, most=6)}")
    return frozenset(DRY_RUN_NAMES[name] for name in names if name in DRY_RUN_NAMES)


def _sources(written: Item, notes: list[str]) -> tuple[str, ...]:
    sources = []
    for item in written.items():
        if re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):\d{1,5}", source := item.words("sources")):
            sources.append(source)
        else:
            notes.append(f"line {item.line}: a source that is not HOST:PORT is skipped")
    return tuple(dict.fromkeys(sources))


def _query(name: str, item: Item, dry_run: bool) -> Query:
    number = number_in(item.value)
    fixed = None if number is None else float(number)
    if dry_run:
        return Query(item.text, item.line, fixed=item.data() if fixed is None else fixed)
    parts = [part.words(name) for part in (item.value if isinstance(item.value, list) else [item])]
    if not all(parts) or len(parts) != (2 if isinstance(item.value, list) else 1):
        raise PolicyProblem(item.line, f"{name}: should be PromQL, or [PromQL, label]")
    return Query(parts[0], item.line, parts[1] if parts[1:] else None, fixed)


def _alert(item: Item) -> Mapping[str, Any]:
    rule = {key: value.data() for key, value in item.mapping("each alert").items()}
    for key in ("record" if "record" in rule else "alert", "expr"):
        rule[key] = item.get(key).words(key)
        if not rule[key]:
            raise PolicyProblem(item.line, f"the alert needs the key '{key}'")
    return rule


def _check_target_query(group: Group, queries: Mapping[str, Query]) -> None:
    for key, name in (pair for one in group.targets for pair in (("query", one.query), ("alive", one.alive))):
        if name is not None and name not in queries:
            cause = f"should be a name under data.queries{suggestion(name[:60], queries)}"
            raise PolicyProblem(group.line, f"target.{key} of {group.name}: {cause}")
        if name is not None and queries[name].label:
            raise PolicyProblem(group.line, f"target.{key} of {group.name}: {name} is a list, not a number")
    for name, _ in sorted(group.forecasts):
        if name not in queries or queries[name].label:
            cause = f"should name a number under data.queries{suggestion(name[:60], queries)}"
            raise PolicyProblem(group.line, f"forecast('{name:.60}') of {group.name}: {cause}")


def _advisor(
    nodes: tuple[Group, ...],
    constants: Mapping[str, Any],
    queries: Mapping[str, Query],
    written: Item,
    prefixes: OptimizerPrefixes,
) -> AdvisorSetup | None:
    advised = [group for group in nodes if ADVICE in group.reads]
    if not advised:
        return None
    if len(advised) > 1:
        raise PolicyProblem(
            advised[1].line, f"only one node group may call {ADVICE}, and {advised[0].name} does"
        )
    settings = _under(prefixes.init, constants)
    for key in settings.keys() & ADVISOR_NUMBERS:
        settings[key] = number_in(settings[key])
        if settings[key] is None or not 0 <= settings[key] < math.inf:
            name = prefixes.init + key
            raise PolicyProblem(written.get(name).line, f"{name}: should be a number, 0 or more")
    literals = {name: query.fixed for name, query in queries.items()} | dict(constants)
    targets = []
    for name, query in _under(prefixes.target + prefixes.target_query, queries).items():
        keys = [prefixes.target + side + name for side in (prefixes.target_minth, prefixes.target_maxth)]
        lowest, highest = (number_in(literals.get(key)) for key in keys)
        if lowest is None or highest is None or not lowest <= highest:
            raise PolicyProblem(
                query.line, f"{listed(keys)} should be plain numbers, the first not the greater"
            )
        targets.append(Metric(name, lowest, highest))
    inputs = tuple(_under(prefixes.input, queries))
    return AdvisorSetup(settings, advised[0].minimum, advised[0].maximum, inputs, tuple(targets))


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
