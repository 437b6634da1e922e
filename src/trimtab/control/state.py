"""Where state lives, and the lock that leaves one actor per cluster on a machine."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from trimtab.config.settings import Settings
from trimtab.control.errors import Busy, JournalError


def state_directory(settings: Settings) -> Path:
    if settings.state_dir is not None:
        return settings.state_dir
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])  # a unit may name several
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "trimtab"


@contextmanager
def sole_actor(directory: Path, cluster: str) -> Iterator[None]:
    """The kernel drops the lock when its holder dies, so a kill leaves nothing to clean up."""
    path = directory / f"{hashlib.sha256(cluster.encode()).hexdigest()[:16]}.lock"
    with ExitStack() as stack:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = stack.enter_context(path.open("a+b", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            file.write(str(os.getpid()).encode())
        except BlockingIOError:
            raise Busy(
                f"another trimtab (process {path.read_text() or 'unknown'}) is acting on this cluster; "
                "wait for it to end, or stop it"
            ) from None
        except OSError as error:
            raise JournalError(
                f"cannot keep state in {directory}: {error.strerror}. Nothing moves without a journal; "
                "set state_dir to a directory that can be written"
            ) from error
        yield
