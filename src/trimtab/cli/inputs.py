"""From what a command was given to settings, plans and a cluster to look at."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trimtab.cli.options import MOVING
from trimtab.config.files import read_bounded
from trimtab.config.loader import USUAL_PLACES, find_config, load_settings, load_without_login, overridden
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.control.operator import Operator
from trimtab.control.platform import Platform
from trimtab.control.report import Proposal
from trimtab.model.documents import MAX_DOCUMENT_BYTES, parse_plan, parse_snapshot
from trimtab.model.errors import InputError
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed


@dataclass(frozen=True, slots=True)
class Cluster:
    """A saved cluster or, without one, the live cluster that the settings name."""

    settings: Settings
    saved: Snapshot | None = None

    def observe(self) -> Snapshot:
        return self.saved or self._operator().observe()

    def plan(self) -> Proposal:
        if not self.saved:
            return self._operator().plan()
        from trimtab.planning.planner import make_plan

        seconds, started = self.settings.search.seconds, time.monotonic()
        time_left = (lambda: started + seconds - time.monotonic()) if seconds else None
        return Proposal(snapshot=self.saved, plan=make_plan(self.saved, self.settings.goal(), time_left))

    def _operator(self) -> Operator:
        return Operator(connect(self.settings), self.settings, time)


def cluster(config: Path | None, snapshot: Path | None, overrides: Sequence[Override]) -> Cluster:
    if not snapshot:
        return Cluster(settings(config, overrides))
    if config:
        raise InputError("give either -c or --snapshot: a saved cluster is planned with flags alone")
    return Cluster(overridden(Settings(), overrides), parse_snapshot(*_document(snapshot)))


def settings(config: Path | None, overrides: Sequence[Override]) -> Settings:
    """Settings that name a cluster."""
    path = find_config(config)
    if not path:
        places = listed(map(str, USUAL_PLACES))
        raise InputError(
            f"no config file: looked for -c, $TRIMTAB_CONFIG, {places}; `trimtab init` writes one"
        )
    loaded = load_settings(path)
    if not loaded.proxmox:
        raise InputError(f"{path}: proxmox: is required, as it says which cluster to reach")
    return overridden(loaded, overrides)


def journal_settings(config: Path | None) -> Settings:
    path = find_config(config)
    return load_without_login(path) if path else Settings()


def saved_plan(path: Path, overrides: Sequence[Override]) -> Plan:
    allowed = {flag.flag for flag in MOVING}
    if clashing := [override.flag for override in overrides if override.flag not in allowed]:
        raise InputError(f"--plan makes exactly the saved moves, so it cannot go with {listed(clashing)}")
    return parse_plan(*_document(path))


def connect(settings: Settings) -> Platform:
    from trimtab.platforms.proxmox.platform import ProxmoxPlatform

    return ProxmoxPlatform(settings, time)


def _document(path: Path) -> tuple[bytes, str]:
    if str(path) == "-":
        return sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1), "standard input"
    return read_bounded(path, MAX_DOCUMENT_BYTES, str(path)), str(path)
