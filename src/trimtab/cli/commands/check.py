"""`trimtab check`: which failures the cluster could absorb, and which rules are violated."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rich.text import Text

from trimtab.cli import inputs, output
from trimtab.cli.options import (
    FAILOVER,
    REACHING,
    AddNode,
    AllNamespaces,
    Config,
    Fail,
    Json,
    Namespace,
    NodeSelector,
    SnapshotFile,
    with_setting_flags,
)
from trimtab.cli.views.layers import loss_lines
from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.config.override import Override
from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.failover import Failover
from trimtab.model.wording import listed
from trimtab.planning.failover.check import Answer, FailoverReport
from trimtab.planning.packing.problem import Failure
from trimtab.workflows.check import ClusterCheck, check_cluster

COLOURS: Mapping[Answer, str] = {
    "yes": "green",
    "by hand": "yellow",
    "not sure": "yellow",
    "no": "red",
    "down": "red",
    "asleep": "dim",
}


@with_setting_flags(*REACHING, FAILOVER)
def check(
    overrides: list[Override],
    config: Config = None,
    snapshot: SnapshotFile = None,
    fail: Fail = None,
    add_node: AddNode = None,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    selector: NodeSelector = None,
    as_json: Json = False,
) -> None:
    cluster = inputs.cluster(config, snapshot, overrides, fail, add_node)
    found = check_cluster(cluster.observe(), cluster.settings.goal())
    found = _within(found, cluster.focus(namespace, selector))
    output.warn(found.warnings)
    if as_json:
        output.show_json(found.document())
    else:
        tables = [*_table(found.failover), *(loss_lines(found.losses) if found.losses else ())]
        violated = unresolved_lines("Violated", found.violations, found.snapshot)
        output.show([*tables, *violated, heading(found.verdict)])
    if unread := found.snapshot.inner_unread:
        raise PlatformError(
            f"what the loss of a host would take out is not known, as Kubernetes cannot be read: {unread}"
        )


def _within(found: ClusterCheck, focus: inputs.Focus) -> ClusterCheck:
    whole = found.failover
    failover = replace(
        whole,
        answers={node: answer for node, answer in whole.answers.items() if focus.has_node(node)},
        lacks={nodes: lack for nodes, lack in whole.lacks.items() if any(map(focus.has_node, nodes))},
        not_restarted={node: left for node, left in whole.not_restarted.items() if focus.has_node(node)},
    )
    return replace(found, failover=failover, violations=focus.problems(found.snapshot, found.violations))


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
