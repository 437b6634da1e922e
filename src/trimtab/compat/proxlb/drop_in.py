"""One start of `trimtab proxlb`, from its config to its exit code."""

import json
import logging
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from trimtab.app.config import MAX_CONFIG_BYTES, adopt, load_config, overridden
from trimtab.app.daemon import serve
from trimtab.app.logs import Notes, config_log
from trimtab.cli import output
from trimtab.cli.commands.best_node import show_best_node
from trimtab.cli.inputs import Subject
from trimtab.cli.views.text import line
from trimtab.cluster.state import state_directory
from trimtab.compat.proxlb.config.ini_file import is_ini
from trimtab.compat.proxlb.logs import log_findings, logging_to
from trimtab.compat.proxlb.output import common, ini_output
from trimtab.compat.proxlb.output.common import Inventory
from trimtab.compat.proxlb.output.yaml_output import YamlOutput
from trimtab.config.files import read_bounded
from trimtab.config.override import Override
from trimtab.config.settings import ConfigFile, Settings
from trimtab.daemon.cycle import Cycle
from trimtab.daemon.reporter import log_reason
from trimtab.daemon.status import Status
from trimtab.execution.errors import Busy, CausedError, JournalError, reason_of
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, NotPermitted, PlatformError, Refused, Transient, TrimtabError
from trimtab.model.kinds.daemon import ProxlbNote
from trimtab.platforms.proxmox.client import ProxmoxClient, Unanswered, Unreachable
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.platforms.proxmox.privileges import require_reading
from trimtab.text.say import say

LASTING_TEMPORARY = Path("/var/tmp")  # unlike /tmp, it outlives a reboot
INI_GENERATIONS = ("proxlb-0.9", "proxlb-1.0")
DEFAULT_PATHS = (Path("/etc/proxlb/proxlb.yaml"), Path("/etc/proxlb/proxlb.conf"))
log = logging.getLogger("trimtab")


def stopgap_directory(settings: Settings) -> Path | None:
    """None if the usual directory will do, or was named by the user, or there is no safe other."""
    usual = state_directory(settings)
    existing = next(path for path in (usual, *usual.absolute().parents) if os.path.exists(path))  # noqa: PTH110 (Path's raises without access)
    if (
        settings.state_dir
        or os.environ.get("STATE_DIRECTORY")
        or (existing.is_dir() and os.access(existing, os.W_OK))
    ):
        return None
    stopgap = LASTING_TEMPORARY / f"trimtab-{os.getuid()}"
    with suppress(OSError):
        stopgap.mkdir(mode=0o700, exist_ok=True)
        found = stopgap.lstat()  # anyone may have put something there first
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return stopgap
    return None


class _LoginFailed(TrimtabError):
    """The password, the token or the certificate was turned down."""


def print_version(given: Path | None) -> None:
    first = "ProxLB version 1.0.6" if _is_ini(_located(given)) else "ProxLB version: 2.3.0"
    output.show([line(first), line(f"This is trimtab {version('trimtab')}, standing in for that release.")])


class DropIn:
    """Runs the daemon with ProxLB's config, log, output and exit codes."""

    def __init__(
        self, given: Path | None, maintenance: Sequence[str], *, dry_run: bool, as_json: bool
    ) -> None:
        self._path = _located(given)
        self._is_ini = _is_ini(self._path)
        self._as_json = as_json
        names = [name for flag in maintenance for name in flag.split(",") if name.strip()]
        self._flagged = names
        self._is_first_run = True
        self._overrides = [Override("-m", "nodes.maintenance", names)]
        if dry_run:
            self._overrides.append(Override("-d", "daemon.observe_only", "true"))
        self._config, self._notes = ConfigFile(Settings()), Notes()

    def main(self, *, best_node: bool) -> int:
        with logging_to(sys.stderr if best_node or self._as_json else sys.stdout, is_ini=self._is_ini):
            try:
                settings = self._load()
                self._check_login(will_move=settings.acts_unattended and not best_node)
                if best_node:
                    show_best_node(Subject(settings), size={}, tags=(), as_json=False)
                else:  # ProxLB exits with 0 even after a failed move
                    _check_master(settings)
                    loaded = [settings]
                    serve(
                        lambda: loaded.pop() if loaded else self._load(),
                        once=self._config.once,
                        after_cycle=self._print,
                        on_status=self._mind_standby,
                    )
            except TrimtabError as error:
                for part in _explained(error):
                    log_reason(log, logging.CRITICAL, part)
                return self._exit_code(error)
        return 0

    def _load(self) -> Settings:
        config = load_config(self._path)
        if not config.settings.proxmox:
            raise InputError(f"{self._path}: proxmox_api: is required")
        if stopgap := stopgap_directory(config.settings):
            note = say(Cause(ProxlbNote.STOPGAP_JOURNAL, directory=str(stopgap)))
            settings = config.settings.model_copy(update={"state_dir": stopgap})
            config = replace(config, settings=settings, notes=(*config.notes, note))
        self._notes.say(config.notes)
        self._config = replace(config, settings=overridden(config.settings, self._overrides))
        return adopt(self._config)

    def _check_login(self, *, will_move: bool) -> None:
        """A wrong login stops the service at its start. A host that is down is left to the loop."""
        with self._client() as client, suppress(Transient):
            try:
                granted = client.row("/access/permissions", retry=False)
            except Refused as error:
                raise _LoginFailed(str(error)) from None
            require_reading(client.login, granted)
            if will_move and not any("VM.Migrate" in privileges for privileges in granted.values()):
                raise NotPermitted(f"{client.login.name} lacks VM.Migrate, so no guest can be moved")

    def _exit_code(self, error: TrimtabError) -> int:
        if self._is_ini:
            return 2 if isinstance(error, InputError | Unreachable | _LoginFailed) else 1
        return 2 if isinstance(error, _LoginFailed | Unanswered) else 1

    def _mind_standby(self, status: Status) -> None:
        """Standing by is logged as information, and whoever gave -m may be about to reboot that node."""
        if self._flagged and status.role == "standby":
            cause = Cause(ProxlbNote.FLAG_WITHOUT_EFFECT, status.verdict, nodes=self._flagged)
            log_reason(config_log, logging.WARNING, cause)
            self._flagged = []

    def _print(self, cycle: Cycle) -> None:
        if self._is_first_run and not log.isEnabledFor(logging.WARNING):
            for warning in cycle.snapshot.warnings:  # of names that match nothing, and missing privileges
                log_reason(config_log, logging.WARNING, warning)
        self._is_first_run = False
        log_findings(cycle)
        dry_run = cycle.observed_only
        targets = common.targets(cycle, dry_run=dry_run)
        if self._config.generation not in INI_GENERATIONS:
            if self._as_json:
                nodes = [
                    node.name for node in cycle.snapshot.nodes if node.name not in cycle.snapshot.unmeasured
                ]
                found = self._look_up(common.of_cluster, nodes)
                _show_json(YamlOutput(cycle.snapshot, targets, found, self._config).document(), indent=4)
        elif self._as_json or dry_run:
            run = ini_output.IniOutput(
                cycle, dry_run=dry_run, with_storage=self._config.generation == "proxlb-1.0"
            )
            moved = run.document(self._look_up(common.of_guests, run.moved))
            if self._as_json:
                _show_json(moved, indent=None)
            else:
                output.show(map(line, run.table(moved)))

    def _look_up(self, read: Callable[[ProxmoxClient, list[str]], Inventory], names: list[str]) -> Inventory:
        try:
            with self._client() as client:
                return read(client, names)
        except PlatformError as error:
            log_reason(log, logging.ERROR, Cause(ProxlbNote.INVENTORY_MISSING, reason_of(error)))
            return Inventory()

    def _client(self) -> closing[ProxmoxClient]:
        assert self._config.settings.proxmox
        return closing(ProxmoxClient(self._config.settings.proxmox, time, None))


def _located(given: Path | None) -> Path:
    return given or next((path for path in DEFAULT_PATHS if path.exists()), DEFAULT_PATHS[0])


def _is_ini(path: Path) -> bool:
    """Even a file that cannot be loaded has a generation, which decides the log form and the exit code."""
    try:
        return is_ini(read_bounded(path, MAX_CONFIG_BYTES, str(path)))
    except InputError:
        return path.suffix == ".conf"


def _check_master(settings: Settings) -> None:
    """Standing by is logged as information, which an INI file's usual level hides."""
    if settings.daemon.master_only:
        with ProxmoxPlatform(settings, time) as platform, suppress(PlatformError):
            if platform.master_node() is None:
                log_reason(config_log, logging.WARNING, Cause(ProxlbNote.NOBODY_IS_MASTER))


def _explained(error: TrimtabError) -> Iterator[Reason]:
    yield from [error.cause] if isinstance(error, CausedError) else str(error).split("\n")
    if isinstance(error, Busy):
        yield Cause(ProxlbNote.RUN_MOVED_NOTHING)
    if isinstance(error, JournalError):
        yield Cause(ProxlbNote.NEEDS_STATE_DIRECTORY)


def _show_json(document: object, indent: int | None) -> None:
    output.show(map(line, json.dumps(document, indent=indent).split("\n")))
