"""`trimtab check`: which failures the cluster could absorb, and which rules are broken."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rich.text import Text

from trimtab.cli import output
from trimtab.cli.inputs import Subject
from trimtab.cli.views.layers import loss_lines, loss_verdict
from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
from trimtab.planning.failover.check import Answer, FailoverReport, check_failover
from trimtab.planning.layers.losses import losses
from trimtab.planning.packing.problem import Failure
from trimtab.planning.problems import open_problems
from trimtab.planning.scope import scoped
from trimtab.text.json import to_json

COLOURS: Mapping[Answer, str] = {
    "yes": "green",
    "by hand": "yellow",
    "not sure": "yellow",
    "no": "red",
    "down": "red",
}


def check(cluster: Subject, as_json: bool) -> None:
    goal = cluster.settings.goal()
    observed, at_once = scoped(cluster.observe(), Goal(drain=goal.drain)), max(goal.failover, 1)
    found = check_failover(observed, at_once)
    broken = [each for each in open_problems(observed, replace(goal, balance=())) if each.purpose == "repair"]
    warnings = [*observed.warnings, *found.warnings]
    verdict = _verdict(found, broken)
    lost = losses(observed, observed.inner) if observed.inner else None
    verdict += f"; {loss_verdict(lost, observed.inner)}" if lost and observed.inner else ""
    output.warn(warnings)
    if not as_json:
        tables = [*_table(found), *(loss_lines(lost) if lost else ())]
        output.show([*tables, *unresolved_lines("Broken", broken, observed), heading(verdict)])
        return _require_whole(observed)
    output.show_json(
        found.as_json()
        | {
            "verdict": verdict,
            "all_sets_tried": found.all_sets_tried,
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


def _table(found: FailoverReport) -> Iterator[Text]:
    def row(nodes: Failure, answer: Answer) -> list[Part]:
        lack, left = found.lacks.get(nodes), found.not_restarted.get(nodes[0]) if len(nodes) == 1 else None
        by_hand = Cause(Failover.NOT_RESTARTED, workloads=(each.named for each in left)) if left else None
        return [listed(nodes), (answer, COLOURS[answer]), Cause.all(lack.reason if lack else None, by_hand)]

    rows = [row((name,), answer) for name, answer in found.answers.items()]
    sets = ((nodes, lack) for nodes, lack in found.lacks.items() if len(nodes) > 1)
    yield heading("Could the workloads of a failed node restart elsewhere?")
    yield from columns(rows + [row(nodes, "no" if lack.proven else "not sure") for nodes, lack in sets])
    yield line()


def _verdict(found: FailoverReport, broken: Sequence[Unresolved]) -> str:
    safe, nodes = sum(found.absorbed.values()), counted(len(found.answers), "node")
    clauses = [f"failover headroom for {safe:,} of {nodes}"]
    if found.at_once > 1:
        further = sum(len(failure) > 1 for failure in found.lacks)
        sets = counted(further, "further set") if further else "no further set"
        clauses.append(f"{sets} of up to {found.at_once:,} nodes found without it")
    if down := [name for name, answer in found.answers.items() if answer == "down"]:
        clauses.append(f"{listed(down)} {'is' if len(down) == 1 else 'are'} down")
    if by_hand := sum(map(len, found.not_restarted.values())):
        clauses.append(f"nothing would restart {counted(by_hand, 'workload')}")
    clauses.append(f"{counted(len(broken), 'restriction')} unmet" if broken else "no rule is broken")
    return "; ".join(clauses)
