"""Runs the operator's command, with no shell. It is never killed: it may be halfway through an upgrade."""

import fcntl
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from trimtab.control.context import Context, pause_after
from trimtab.model.errors import InputError

STANDARD_ERROR = 2


class Command:
    """The process inherits a lock, by which a later trimtab can tell that it still runs."""

    def __init__(self, arguments: Sequence[str], lock: Path) -> None:
        self._arguments, self._lock = arguments, lock

    def require_program(self) -> None:
        if not shutil.which(self._arguments[0]):
            raise InputError(
                "the command's first word is no program that can be run. No shell reads it, so give the "
                "program and each argument as words of their own; to name nodes, use --node"
            )

    def is_running(self) -> bool:
        with self._lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def start(self, nodes: Sequence[str]) -> subprocess.Popen[bytes]:
        """In a session of its own, so that Ctrl-C and a closed terminal do not reach it."""
        self._lock.unlink(missing_ok=True)  # what an earlier one left in the background may hold that file
        with self._lock.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return subprocess.Popen(
                [*self._arguments, *nodes],
                stdin=subprocess.DEVNULL,
                stdout=STANDARD_ERROR,
                pass_fds=[file.fileno()],
                start_new_session=True,
            )


def exit_code(context: Context, process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """None if it is left running: after that time, or at a second request to stop."""
    began, told = context.clock.monotonic(), False
    while process.poll() is None and not context.stop.insisted:
        if (waited := context.clock.monotonic() - began) >= seconds:
            break
        if context.stop.requested and not told:
            context.notice("waiting for the command to end; a second Ctrl-C leaves it running")
            told = True
        context.sleep_until(began + waited + pause_after(waited))
    return process.poll()
