"""`trimtab check`: which failures the cluster could absorb, and which rules are broken."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rich.text import Text

from trimtab.cli import output
from trimtab.cli.inputs import Cluster
from trimtab.cli.views.layers import loss_lines, loss_verdict
from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.model.documents import to_json
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
from trimtab.planning.failover.checking import check_failover
from trimtab.planning.failover.outage import Failure
from trimtab.planning.failover.survey import Lack
from trimtab.planning.layers.losses import losses
from trimtab.planning.problems import open_problems
from trimtab.planning.scope import scoped

Lacks = Mapping[Failure, Lack]


def check(cluster: Cluster, as_json: bool) -> None:
    goal = cluster.settings.goal()
    observed, at_once = scoped(cluster.observe(), Goal(drain=goal.drain)), max(goal.failover, 1)
    found = check_failover(observed, at_once)
    broken = [each for each in open_problems(observed, replace(goal, balance=())) if each.purpose == "repair"]
    warnings = [*observed.warnings, *found.warnings]
    verdict = _verdict(observed, at_once, found.lacks, broken)
    lost = losses(observed, observed.inner) if observed.inner else None
    verdict += f"; {loss_verdict(lost, observed.inner)}" if lost and observed.inner else ""
    output.warn(warnings)
    if not as_json:
        tables = [*_table(observed, found.lacks), *(loss_lines(lost) if lost else ())]
        output.show([*tables, *unresolved_lines("Broken", broken, observed), heading(verdict)])
        return _require_whole(observed)
    output.show_json(
        {
            "failover": found.absorbed,
            "verdict": verdict,
            "at_once": at_once,
            "all_sets_tried": found.all_sets_tried,
            "reasons": found.reasons,
            "broken_rules": [{"rule": each.rule, "reason": each.reason} for each in broken if each.rule],
            "broken_pins": [
                {"workload": each.workload, "reason": each.reason} for each in broken if each.workload
            ],
            "warnings": warnings,
        }
        | ({"losses": {host: to_json(loss) for host, loss in lost.items()}} if lost else {})
    )
    return _require_whole(observed)


def _require_whole(snapshot: Snapshot) -> None:
    if snapshot.inner_unread:
        raise PlatformError(f"what the loss of a host would take out is not known: {snapshot.inner_unread}")


def _table(snapshot: Snapshot, lacks: Lacks) -> Iterator[Text]:
    def row(nodes: tuple[str, ...]) -> list[Part]:
        if not (lack := lacks.get(nodes)):
            return [listed(nodes), ("yes", "green"), ""]
        return [listed(nodes), ("no", "red") if lack.proven else ("not sure", "yellow"), lack.reason]

    failures = [*((node.name,) for node in snapshot.nodes), *(nodes for nodes in lacks if len(nodes) > 1)]
    yield heading("Could the workloads of a failed node restart elsewhere?")
    yield from columns([row(nodes) for nodes in failures])
    yield line()


def _verdict(snapshot: Snapshot, at_once: int, lacks: Lacks, broken: Sequence[Unresolved]) -> str:
    alone = sum(len(nodes) == 1 for nodes in lacks)
    clauses = [
        f"failover headroom for {len(snapshot.nodes) - alone:,} of {counted(len(snapshot.nodes), 'node')}"
    ]
    if at_once > 1:
        sets = counted(len(lacks) - alone, "further set") if len(lacks) > alone else "no further set"
        clauses.append(f"{sets} of up to {at_once:,} nodes found without it")
    clauses.append(f"{counted(len(broken), 'restriction')} unmet" if broken else "no rule is broken")
    return "; ".join(clauses)
