"""From what a command was given to settings, plans and a cluster to look at."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter

from trimtab.app.config import load_without_login
from trimtab.app.saved_cluster import under_settings
from trimtab.app.settings import cluster_flags, cluster_settings, with_flags
from trimtab.cli import output
from trimtab.cli.options import MOVING, REACHING, SURGE
from trimtab.cli.what_if import WhatIf, what_if
from trimtab.config.files import read_bounded
from trimtab.config.kubernetes import LabelSelector
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.execution.planning import request_of
from trimtab.execution.report import Proposal
from trimtab.model.documents import MAX_DOCUMENT_BYTES, parse_json, parse_plan, parse_snapshot
from trimtab.model.errors import InputError
from trimtab.model.goal import DrainRequest, Goal
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.problem import Problem
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.validation import validated
from trimtab.model.wording import listed
from trimtab.planning.stages.replacement import with_vetting_recorded
from trimtab.planning.what_if import after_restarts

if TYPE_CHECKING:
    from trimtab.app.bundle import Bundle
    from trimtab.cluster.stack import Stack


@dataclass(frozen=True, slots=True)
class Focus:
    """The part of a cluster that is shown. All of it is still judged."""

    namespace: str | None = None
    nodes: frozenset[str] | None = None

    def has_node(self, name: str) -> bool:
        return self.nodes is None or name in self.nodes

    def has_workload(self, workload: Workload) -> bool:
        is_in_namespace = self.namespace is None or workload.id.startswith(f"{self.namespace}/")
        return is_in_namespace and self.has_node(workload.node)

    def problems(self, snapshot: Snapshot, found: Sequence[Unresolved]) -> list[Unresolved]:
        """Those of no workload or node concern all."""
        known, members = snapshot.workload_by_id, {rule.name: rule.members for rule in snapshot.rules}

        def is_shown(problem: Unresolved) -> bool:
            if keys := [problem.workload] if problem.workload else members.get(problem.rule or "", ()):
                return any(key not in known or self.has_workload(known[key]) for key in keys)
            return not problem.node or self.has_node(problem.node)

        return list(filter(is_shown, found))

    def shows(self, snapshot: Snapshot, problem: Problem) -> bool:
        """What is wrong with a node concerns every namespace."""
        if problem.workloads and problem.kind not in ("node-down", "overload"):
            found = (snapshot.workload_by_id.get(one.id) for one in problem.workloads)
            return any(one is None or self.has_workload(one) for one in found)
        return not problem.nodes or any(map(self.has_node, problem.nodes))


@dataclass(frozen=True, slots=True)
class Subject:
    """A saved cluster or, without one, the live cluster that the settings name."""

    settings: Settings
    saved: Snapshot | None = None
    what_if: WhatIf = field(default_factory=WhatIf)
    storage: bool = False
    bundle: "Bundle | None" = None  # whose replies stand in for the live cluster

    @property
    def is_live(self) -> bool:
        return not (self.saved or self.bundle)

    def for_pods(self, namespace: str | None, selector: str | None) -> "Subject":
        if not self.is_live and (namespace, selector) != (None, None):
            raise InputError("-n and -l cannot go with --snapshot: a saved cluster is not read again")
        return replace(self, settings=for_pods(self.settings, namespace, selector))

    def selected(self, kind: Literal["nodes", "pods"], selector: str) -> list[str]:
        if not self.is_live:
            raise InputError("-l is for a live Kubernetes cluster only")
        return selected(self.settings, kind, selector)

    def focus(self, namespace: str | None, selector: str | None) -> Focus:
        """The nodes of `-l` and the pods of `-n`."""
        platform = self.saved.platform if self.saved else "proxmox" if self.settings.proxmox else "kubernetes"
        if platform != "kubernetes" and (namespace, selector) != (None, None):
            raise InputError("-n and -l need Kubernetes alone, as with --context")
        return Focus(namespace, None if selector is None else frozenset(self.selected("nodes", selector)))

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
        """To read only."""
        from trimtab.app.platforms import connect  # a saved cluster needs none of this
        from trimtab.cluster.stack import Stack

        if self.bundle:
            return self.bundle.open_stack(self.settings, self.storage)
        stack = Stack.open(connect(self.settings, self.storage), self.settings, time)
        for layer in filter(None, (stack.outer, stack.inner)):
            layer.journal.skip_if_damaged()
        return stack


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
    if live_only := [override.flag for override in overrides if override.key.startswith("kubernetes.")]:
        raise InputError(f"{live_only[0]} is for a live Kubernetes cluster only")
    given = load_without_login(config) if config else None
    content, source = _document(snapshot)
    if bundle := _bundle_in(content, source):
        flagged = with_flags(bundle.settings_with(given, source), overrides, storage)
        return Subject(flagged, what_if=supposed, storage=storage, bundle=bundle)
    flagged = with_flags(given or Settings(), overrides, storage)
    return Subject(flagged, under_settings(parse_snapshot(content, source), flagged, config), supposed)


def drain_request(
    overrides: Sequence[Override], force: bool, delete_emptydir_data: bool
) -> DrainRequest | None:
    """A drain that stands in the config is nobody's request now."""
    is_asked = force or delete_emptydir_data or any(one.key == "search.drain" for one in overrides)
    return DrainRequest(force=force, delete_emptydir_data=delete_emptydir_data) if is_asked else None


def goal(
    settings: Settings,
    consolidate: bool,
    fill: int | None,
    *,
    barred: bool,
    request: DrainRequest | None = None,
) -> Goal:
    """Consolidation is no setting, so that a daemon never empties nodes unasked."""
    asked = settings.goal()
    if fill is not None and (barred or not (consolidate or asked.drain)):
        raise InputError("--fill needs --consolidate or --drain, and cannot go with --storage or --plan")
    if consolidate and barred:
        raise InputError("--consolidate cannot go with --storage or --plan")
    if request not in (None, DrainRequest()) and (barred or consolidate or not asked.drain):
        raise InputError(
            "--force and --delete-emptydir-data need --drain, "
            "and cannot go with --consolidate, --storage or --plan"
        )
    return (
        replace(asked, consolidate=True, fill=fill)
        if consolidate
        else replace(asked, ceiling=fill, asked=request)
    )


def settings(config: Path | None, overrides: Sequence[Override], storage: bool = False) -> Settings:
    return cluster_settings(config, overrides, output.warn, storage)


def for_pods(settings: Settings, namespace: str | None, selector: str | None) -> Settings:
    """Under `-n` and `-l`, which narrow what the config allows and never widen it."""
    if namespace is None and selector is None:
        return settings
    if not (own := settings.kubernetes) or settings.proxmox:
        raise InputError("-n and -l choose pods, so they need Kubernetes alone, as with --context")
    if namespace and own.namespaces and not any(fnmatchcase(namespace, one) for one in own.namespaces):
        raise InputError(f"-n: kubernetes.namespaces does not list {namespace}")
    update: dict[str, object] = {"namespaces": (namespace,)} if namespace else {}
    if selector is not None:
        validated(TypeAdapter(LabelSelector), selector, "-l")
        update["selector"] = ",".join(filter(None, (own.selector, selector)))
    return settings.model_copy(update={"kubernetes": own.model_copy(update=update)})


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
