"""Which failures a cluster could absorb as it stands, for `check` and the page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.failover.failures import failures_of
from trimtab.planning.failover.outage import Failure
from trimtab.planning.failover.survey import Lack, node_bound, smallest, survey
from trimtab.planning.problems import assumed_restarts


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    absorbed: dict[str, bool]  # by node, if it fails alone
    lacks: Mapping[Failure, Lack]
    all_sets_tried: bool
    warnings: list[str]

    @property
    def reasons(self) -> list[dict[str, object]]:
        """As JSON."""
        return [{"nodes": key, "reason": one.reason, "proven": one.proven} for key, one in self.lacks.items()]


def check_failover(snapshot: Snapshot, at_once: int) -> Findings:
    failures = failures_of(snapshot, at_once)
    lacks = smallest({**node_bound(snapshot), **survey(snapshot, failures.tried).lacks})
    return Findings(
        absorbed={node.name: (node.name,) not in lacks for node in snapshot.nodes},
        lacks=lacks,
        all_sets_tried=failures.selection is None,
        warnings=[*filter(None, [failures.selection]), *_assumptions(snapshot)],
    )


def _assumptions(snapshot: Snapshot) -> Iterator[str]:
    """What makes a yes weaker than it looks."""
    if names := [
        node.name for node in snapshot.nodes if node.state == "online" and not any(node.limits.values())
    ]:
        yield f"no limits are set on {listed(names)}, so any load counts as fitting there"
    yield from assumed_restarts(snapshot.workloads)
