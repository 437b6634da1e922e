"""The commands that change nothing."""

from collections.abc import Mapping, Sequence

import typer

from trimtab.cli import output
from trimtab.cli.inputs import Cluster
from trimtab.cli.supposing import newcomer
from trimtab.cli.views.loads import MOST_NODES
from trimtab.cli.views.moves import history_lines
from trimtab.cli.views.plan import plan_lines
from trimtab.cli.views.status import status_document, status_lines
from trimtab.cli.views.text import line
from trimtab.cli.views.why import account_lines
from trimtab.config.settings import Settings
from trimtab.control import operator
from trimtab.model.documents import to_json
from trimtab.model.errors import TrimtabError
from trimtab.model.wording import counted
from trimtab.planning.explaining.why import account_of
from trimtab.planning.problems import open_problems
from trimtab.planning.ranking import rank_nodes
from trimtab.planning.scope import check_resources, scoped

WHAT_IF_FORMAT = "trimtab-what-if/1"


def snapshot(cluster: Cluster) -> None:
    observed = cluster.observe()
    output.warn(observed.warnings)
    output.show_json(to_json(observed))


def status(cluster: Cluster, as_json: bool) -> None:
    goal = cluster.settings.goal()
    observed = scoped(cluster.observe(), goal)
    check_resources(observed, goal)
    problems = open_problems(observed, goal)
    output.warn(observed.warnings)
    if as_json:
        output.show_json(status_document(observed, goal, problems))
    else:
        output.show(status_lines(observed, goal, problems))


def plan(cluster: Cluster, as_json: bool) -> None:
    proposal = cluster.plan()
    output.warn((*proposal.snapshot.warnings, *proposal.plan.warnings))
    if as_json:
        # Under a format of its own, a plan for a cluster that does not exist is one that `apply` refuses.
        output.show_json(to_json(proposal.plan) | ({"format": WHAT_IF_FORMAT} if cluster.what_if else {}))
    else:
        output.show(plan_lines(proposal, cluster.settings.moves))
    if proposal.plan.undrained:
        raise typer.Exit(1)


def why(cluster: Cluster, workload: str, only: str | None, as_json: bool) -> None:
    proposal = cluster.plan()
    account = account_of(proposal.snapshot, proposal.plan, workload, only)
    output.warn((*proposal.snapshot.warnings, *proposal.plan.warnings))
    if as_json:
        output.show_json(to_json(account) | {"target": account.target})
    else:
        output.show(account_lines(account, proposal.plan, proposal.snapshot))


def best_node(cluster: Cluster, size: Mapping[str, float], tags: Sequence[str], as_json: bool) -> None:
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
    entries = operator.history(settings, limit=limit, workload=workload)
    if as_json:
        output.show_json({"moves": [to_json(entry) for entry in entries]})
    elif entries:
        output.show(history_lines(entries))
    else:
        output.tell([line(f"No moves of {workload} are recorded." if workload else "No moves are recorded.")])
