"""Where state lives, and the lock files that the processes of one machine share."""

import fcntl
import hashlib
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Literal, NamedTuple

from trimtab.config.settings import Settings
from trimtab.execution.errors import JournalError
from trimtab.execution.ownership import SERVICE_DIRECTORY, as_owner, service_user

INSTANCE_CONFIGS = Path("/etc/trimtab/clusters")  # trimtab@NAME.service reads NAME/trimtab.yaml here

LockName = Literal["command", "daemon", "scaling", "turn"]  # these are in the files' names


def state_directory(settings: Settings) -> Path:
    if settings.state_dir is not None:
        return settings.state_dir
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])  # a unit may name several
    if from_xdg := os.environ.get("XDG_STATE_HOME"):
        return Path(from_xdg) / "trimtab"
    with suppress(OSError):  # a command must see the daemon's locks and journal, and the daemon its drains
        if SERVICE_DIRECTORY.stat().st_uid == os.geteuid() or service_user(SERVICE_DIRECTORY):
            return SERVICE_DIRECTORY
    return Path.home() / ".local/state/trimtab"


def instance_directory(config: Path) -> Path | None:
    """That of trimtab@NAME.service for its config, so that a command shares the journal of that daemon."""
    folder = Path(os.path.abspath(config)).parent  # noqa: PTH100 (a linked config is still the instance's)
    return SERVICE_DIRECTORY / "clusters" / folder.name if folder.parent == INSTANCE_CONFIGS else None


def cluster_file(directory: Path, cluster: str, name: str) -> Path:
    return directory / f"{hashlib.sha256(cluster.encode()).hexdigest()[:16]}-{name}"


def machine_id(directory: Path) -> str:
    """The same for all processes that share these locks, so that one may take over a dead one's lease."""
    path = directory / "seat"
    with keeping_state(directory):
        if not (path.exists() and path.stat().st_size):
            path.write_text(uuid.uuid4().hex)
        return _id_from(path)


def known_machine_id(directory: Path) -> str | None:
    """Creates nothing."""
    with suppress(OSError):
        return _id_from(directory / "seat")
    return None


def _id_from(path: Path) -> str:
    """The host's name tells the clones of a machine apart."""
    return hashlib.sha256(path.read_bytes() + socket.gethostname().encode()).hexdigest()[:16]


class Holder(NamedTuple):
    """What a lock file says of whoever has it, if that could be written."""

    process: int | None = None
    role: str = ""


class Lock:
    """A lock file. The kernel drops it when its holder dies, so a kill leaves nothing to clean up."""

    def __init__(self, directory: Path, cluster: str, name: LockName) -> None:
        self._path = cluster_file(directory, cluster, f"{name}.lock")
        self._file: FileIO | None = None

    def take(self, role: str = "") -> bool:
        """False if another process holds it."""
        with keeping_state(self._path.parent):
            # `is_held` takes it for an instant, and that must not pass for a holder.
            while self._file is None:
                self._file = _locked(self._path, fcntl.LOCK_EX)
                if self._file:
                    with suppress(OSError):  # it only serves messages
                        self._file.truncate(0)
                        self._file.write(f"{os.getpid()}:{role}".encode())
                elif self.is_held():
                    return False
        return True

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def is_held(self) -> bool:
        return _is_held(self._path)

    @property
    def holder(self) -> Holder:
        with keeping_state(self._path.parent):
            process, _, role = self._path.read_text().partition(":")
        return Holder(int(process), role) if process.isdecimal() else Holder()


def is_locked_for_any(directory: Path, name: LockName) -> bool:
    """Whichever cluster's lock it is. Creates nothing."""
    return any(map(_is_held, directory.glob(f"*-{name}.lock")))


def _is_held(path: Path) -> bool:
    with keeping_state(path.parent):
        probe = _locked(path, fcntl.LOCK_SH)
    if probe:
        probe.close()
    return probe is None


def _locked(path: Path, kind: int) -> FileIO | None:
    file = path.open("a+b", buffering=0)
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def keeping_state(directory: Path) -> Iterator[None]:
    try:
        with as_owner(directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
    except OSError as error:
        raise JournalError(
            f"cannot keep state in {directory}: {error.strerror}. Nothing moves without a journal; "
            "set state_dir to a directory that can be written"
        ) from error
