"""The commands that change nothing."""

import typer

from trimtab.cli import output
from trimtab.cli.inputs import Cluster
from trimtab.cli.views.moves import history_lines
from trimtab.cli.views.plan import plan_lines
from trimtab.cli.views.status import status_document, status_lines
from trimtab.cli.views.text import line
from trimtab.config.settings import Settings
from trimtab.control import operator
from trimtab.model.documents import to_json
from trimtab.model.errors import TrimtabError
from trimtab.model.wording import listed
from trimtab.planning.problems import open_problems
from trimtab.planning.ranking import rank_nodes
from trimtab.planning.scope import check_resources, scoped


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
        output.show_json(to_json(proposal.plan))
    else:
        output.show(plan_lines(proposal, cluster.settings.moves))
    if proposal.plan.undrained:
        raise typer.Exit(1)


def best_node(cluster: Cluster, as_json: bool) -> None:
    observed, goal = cluster.observe(), cluster.settings.goal()
    check_resources(observed, goal)
    candidates = rank_nodes(observed, goal)
    best = next((candidate.node for candidate in candidates if not candidate.refusal), None)
    output.warn(observed.warnings)
    if as_json:
        ranked = [{"node": one.node, "load": one.load, "refusal": one.refusal} for one in candidates]
        output.show_json({"node": best, "candidates": ranked})
    elif best:
        output.show([line(best)])
    if not best:
        causes = listed(one.refusal for one in candidates if one.refusal) or "the cluster has none"
        raise TrimtabError(f"no node can take a new guest: {causes}")


def history(settings: Settings, limit: int, workload: str | None, as_json: bool) -> None:
    entries = operator.history(settings, limit=limit, workload=workload)
    if as_json:
        output.show_json({"moves": [to_json(entry) for entry in entries]})
    elif entries:
        output.show(history_lines(entries))
    else:
        output.tell([line(f"No moves of {workload} are recorded." if workload else "No moves are recorded.")])
