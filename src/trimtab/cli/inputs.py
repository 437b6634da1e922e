"""From what a command was given to settings, plans and a cluster to look at."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trimtab.app.config import load_without_login
from trimtab.app.saved_cluster import under_settings
from trimtab.app.settings import cluster_flags, cluster_settings, with_flags
from trimtab.cli import output
from trimtab.cli.options import MOVING, REACHING, SURGE
from trimtab.cli.what_if import WhatIf, what_if
from trimtab.config.files import read_bounded
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.execution.planning import request_of
from trimtab.execution.report import Proposal
from trimtab.model.documents import MAX_DOCUMENT_BYTES, parse_json, parse_plan, parse_snapshot
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.stages.replacement import with_vetting_recorded
from trimtab.planning.what_if import after_restarts

if TYPE_CHECKING:
    from trimtab.app.bundle import Bundle
    from trimtab.cluster.stack import Stack


@dataclass(frozen=True, slots=True)
class Subject:
    """A saved cluster or, without one, the live cluster that the settings name."""

    settings: Settings
    saved: Snapshot | None = None
    what_if: WhatIf = field(default_factory=WhatIf)
    storage: bool = False
    bundle: "Bundle | None" = None  # whose replies stand in for the live cluster

    def observe(self) -> Snapshot:
        """The workloads of a node that is assumed to fail have restarted already."""
        return after_restarts(self._supposed()) if self.what_if else self._supposed()

    def observe_to_save(self) -> Snapshot:
        """Only a live platform can tell which moves it could steer, so it is asked for those of the plan."""
        if self.saved or self.storage or not self.settings.kubernetes:
            return self.observe()
        stack = self.open_stack()
        snapshot = stack.observe()
        with suppress(InputError):  # a goal that does not fit the cluster must not keep it from being saved
            return with_vetting_recorded(snapshot, stack.plan_on(snapshot, self.settings.goal()))
        return snapshot

    def plan(self, goal: Goal | None = None) -> Proposal:
        if not self.saved and not self.what_if:
            return self.open_stack().plan(goal)
        from trimtab.planning import planner  # loads numpy, which only planning needs

        snapshot = self._supposed()
        request = replace(request_of(self.settings, goal or self.settings.goal(), time), retry_held=True)
        return Proposal(snapshot=snapshot, plan=planner.plan(snapshot, request))

    def _supposed(self) -> Snapshot:
        snapshot = self.saved or self.open_stack().observe()
        return self.what_if.applied(replace(snapshot, inner=None)) if self.what_if else snapshot

    def open_stack(self) -> "Stack":
        from trimtab.app.platforms import connect  # a saved cluster needs none of this
        from trimtab.cluster.stack import Stack

        if self.bundle:
            return self.bundle.open_stack(self.settings, self.storage)
        return Stack.open(connect(self.settings, self.storage), self.settings, time)


def cluster(
    config: Path | None,
    snapshot: Path | None,
    overrides: Sequence[Override],
    fail: Sequence[str] | None = None,
    add_node: Sequence[str] | None = None,
    storage: bool = False,
) -> Subject:
    supposed = what_if(fail, add_node)
    if not snapshot:
        return Subject(settings(config, overrides, storage), what_if=supposed, storage=storage)
    if flags := cluster_flags(overrides):
        raise InputError(f"give either {flags[0]} or --snapshot: a saved cluster is not read again")
    if any(override.key == SURGE.key for override in overrides):
        raise InputError("--surge is for a live Kubernetes cluster only")
    given = load_without_login(config) if config else None
    content, source = _document(snapshot)
    if bundle := _bundle_in(content, source):
        flagged = with_flags(bundle.settings_with(given, source), overrides, storage)
        return Subject(flagged, what_if=supposed, storage=storage, bundle=bundle)
    flagged = with_flags(given or Settings(), overrides, storage)
    return Subject(flagged, under_settings(parse_snapshot(content, source), flagged, config), supposed)


def goal(settings: Settings, consolidate: bool, fill: int | None, *, barred: bool) -> Goal:
    """Consolidation is no setting, so that a daemon never empties nodes unasked."""
    asked = settings.goal()
    if fill is not None and (barred or not (consolidate or asked.drain)):
        raise InputError("--fill needs --consolidate or --drain, and cannot go with --storage or --plan")
    if consolidate and barred:
        raise InputError("--consolidate cannot go with --storage or --plan")
    return replace(asked, consolidate=True, fill=fill) if consolidate else replace(asked, ceiling=fill)


def settings(config: Path | None, overrides: Sequence[Override], storage: bool = False) -> Settings:
    return cluster_settings(config, overrides, output.warn, storage)


def nodes(settings: Settings, names: Sequence[str] | None, selector: str | None) -> list[str]:
    """Those that are named, or else those that `-l` selects."""
    if (selector is None) == (not names):
        raise InputError("give either the names of nodes or -l SELECTOR")
    return list(names or ()) if selector is None else selected(settings, "nodes", selector)


def selected(settings: Settings, kind: Literal["nodes", "pods"], selector: str) -> list[str]:
    """The ids of at least one. The API server reads the selector, so it means what it does to kubectl."""
    from trimtab.platforms.kubernetes.client import KubernetesClient, Rejected
    from trimtab.platforms.kubernetes.reading.parser import id_of

    if not settings.kubernetes:
        raise InputError("-l is for a live Kubernetes cluster only")
    if not selector.strip():
        raise InputError("-l: is empty")  # an unset variable must not select everything
    with closing(KubernetesClient(settings.kubernetes, time)) as client:
        try:
            found = client.items(f"/api/v1/{kind}", id_of, {"labelSelector": selector})
        except Rejected as error:
            raise InputError(f"-l: {error}") from None
    if not found:
        raise InputError(f"-l: no {kind} match {selector}")
    return found


def saved_plan(path: Path, overrides: Sequence[Override]) -> Plan:
    allowed = {flag.flag for flag in (*REACHING, *MOVING, SURGE)}
    if clashing := [override.flag for override in overrides if override.flag not in allowed]:
        raise InputError(f"--plan makes exactly the saved moves, so it cannot go with {listed(clashing)}")
    return parse_plan(*_document(path))


def _bundle_in(content: bytes, source: str) -> "Bundle | None":
    """A large snapshot is not parsed twice."""
    document = parse_json(content, MAX_DOCUMENT_BYTES, source) if b'"recorded_at"' in content else None
    if not (isinstance(document, dict) and "recorded_at" in document):
        return None
    from trimtab.app.bundle import parse_bundle

    return parse_bundle(document, source)


def _document(path: Path) -> tuple[bytes, str]:
    if str(path) == "-":
        return sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1), "standard input"
    return read_bounded(path, MAX_DOCUMENT_BYTES, str(path)), str(path)
