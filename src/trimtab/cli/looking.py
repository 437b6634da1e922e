"""The commands that change nothing."""

from collections.abc import Mapping, Sequence
from itertools import chain

import typer

from trimtab.cli import output
from trimtab.cli.inputs import Subject
from trimtab.cli.views.layers import inner_heading, places_document, places_lines
from trimtab.cli.views.loads import MOST_NODES
from trimtab.cli.views.moves import history_lines
from trimtab.cli.views.plan import plan_lines
from trimtab.cli.views.status import status_document, status_lines
from trimtab.cli.views.text import line
from trimtab.cli.views.why import account_lines
from trimtab.cli.what_if import newcomer
from trimtab.cluster.cluster import history as journal_history
from trimtab.config.settings import Settings
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.wording import counted
from trimtab.planning.best_node import rank_nodes
from trimtab.planning.explain.why import account_of
from trimtab.planning.layers.plan import inner_goal, layer_of
from trimtab.planning.problems import open_problems
from trimtab.planning.scope import check_resources, scoped
from trimtab.text.json import to_json

WHAT_IF_FORMAT = "trimtab-what-if/1"


def snapshot(cluster: Subject) -> None:
    observed = cluster.observe_to_save()
    output.warn(observed.all_warnings)
    output.show_json(to_json(observed))


def status(cluster: Subject, as_json: bool) -> None:
    goal = cluster.settings.goal()
    observed = scoped(cluster.observe(), goal)
    check_resources(observed, goal)
    problems = open_problems(observed, goal)
    output.warn(observed.all_warnings)
    document, lines = status_document(observed, goal, problems), [status_lines(observed, goal, problems)]
    if inner := observed.inner:
        goal = inner_goal(goal, inner, level=cluster.settings.layers.balance_pods)
        problems = open_problems(inner, goal)
        document["inner"] = status_document(inner, goal, problems) | {
            "places": places_document(observed, inner)
        }
        lines += [inner_heading(inner), places_lines(observed, inner), status_lines(inner, goal, problems)]
    elif observed.inner_unread:
        document["inner_unread"] = observed.inner_unread
    if as_json:
        output.show_json(document)
    else:
        output.show(chain(*lines))


def plan(cluster: Subject, as_json: bool, goal: Goal | None = None) -> None:
    proposal = cluster.plan(goal)
    output.warn(proposal.warnings)
    if as_json:
        # Under a format of its own, a plan for a cluster that does not exist is one that `apply` refuses.
        output.show_json(to_json(proposal.plan) | ({"format": WHAT_IF_FORMAT} if cluster.what_if else {}))
    else:
        output.show(plan_lines(proposal, cluster.settings.moves))
    if any(layer.undrained for layer in proposal.plan.layers):
        raise typer.Exit(1)


def why(cluster: Subject, workload: str, only: str | None, as_json: bool) -> None:
    proposal = cluster.plan()
    output.warn(proposal.warnings)
    observed, planned = layer_of(proposal.snapshot, proposal.plan, workload)
    account = account_of(observed, planned, workload, only)
    if as_json:
        output.show_json(to_json(account) | {"target": account.target})
    else:
        output.show(account_lines(account, planned, observed))


def best_node(cluster: Subject, size: Mapping[str, float], tags: Sequence[str], as_json: bool) -> None:
    observed, goal = cluster.observe(), cluster.settings.goal()
    check_resources(observed, goal)
    candidates = rank_nodes(observed, goal, newcomer(observed, size, tags))
    best = next((candidate.node for candidate in candidates if not candidate.refusal), None)
    output.warn(observed.warnings)
    if as_json:
        ranked = [{"node": one.node, "load": one.load, "refusal": one.refusal} for one in candidates]
        output.show_json({"node": best, "candidates": ranked})
    elif best:
        output.show([line(best)])
    if not best:
        causes = [f"{one.node}: {one.refusal}" for one in candidates[:MOST_NODES]] or ["the cluster has none"]
        if hidden := max(len(candidates) - MOST_NODES, 0):
            causes.append(f"and {counted(hidden, 'more node')}, which --json lists")
        raise TrimtabError("\n  ".join(["no node can take the new guest", *causes]))


def history(settings: Settings, limit: int, workload: str | None, as_json: bool) -> None:
    entries = journal_history(settings, limit=limit, workload=workload)
    if as_json:
        output.show_json({"moves": [to_json(entry) for entry in entries]})
    elif entries:
        output.show(history_lines(entries))
    else:
        output.tell([line(f"No moves of {workload} are recorded." if workload else "No moves are recorded.")])
