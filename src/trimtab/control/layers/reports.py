"""One report from the parts of a run across layers."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from trimtab.control.report import Outcome, Report, move_text
from trimtab.model.snapshot import Workload
from trimtab.model.wording import listed


def merged(hosts: Report, platform: str, inner: Report) -> Report:
    return Report(
        verdict=f"{hosts.verdict}; {platform}: {inner.verdict}",
        ok=hosts.ok and inner.ok,
        moves=hosts.moves + inner.moves,
        not_started=hosts.not_started + inner.not_started,
        unresolved=hosts.unresolved + inner.unresolved,
        causes=(*(hosts.causes or ()), *(inner.causes or ())) or None,
        warnings=tuple(dict.fromkeys(hosts.warnings + inner.warnings)),
    )


def excusing(hosts: Report, down: Collection[str]) -> Report:
    """A guest that the drain has shut down may stay on its host."""
    left = tuple(one for one in hosts.unresolved if not (one.purpose == "drain" and one.workload in down))
    if len(left) == len(hosts.unresolved):
        return hosts
    harmed = any(one.harmed_on_arrival for one in hosts.moves)
    unfinished = hosts.not_started or hosts.running or any(one.purpose == "drain" for one in left)
    return replace(hosts, ok=not (harmed or unfinished or hosts.causes), unresolved=left)


def with_shutdowns_told(report: Report, outcomes: Sequence[Outcome], down: Sequence[Workload]) -> Report:
    clauses = [
        f"{move_text(one.move)} {'is not confirmed' if one.state == 'running' else one.trouble}"
        for one in outcomes
        if one.state != "arrived"
    ]
    ok = report.ok and not clauses
    if down:
        clauses.append(f"shut down until undrain: {listed(guest.label for guest in down)}")
    return replace(
        report, verdict="; ".join([report.verdict, *clauses]), ok=ok, moves=(*report.moves, *outcomes)
    )
