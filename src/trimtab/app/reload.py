"""A reload whose outcome is waited for. SIGHUP asks, so the kernel decides who may; a socket only answers."""

import json
import os
import signal
import socket
import struct
import sys
from contextlib import suppress

from trimtab.model.errors import InputError, TrimtabError

PATIENCE = 80  # seconds; systemd gives up after 90
MOST_WAITING = 16
MOST_BYTES = 2**16
CREDENTIALS = struct.Struct("iII")  # process, user, group


class ReloadAnswers:
    """The daemon's end. Without Linux's abstract sockets it does nothing, and SIGHUP works all the same."""

    def __init__(self) -> None:
        self._askers: list[socket.socket] = []
        self._door = socket.socket(socket.AF_UNIX)
        self._door.setblocking(False)
        with suppress(OSError):
            self._door.bind(_address(os.getpid()))
            self._door.listen(MOST_WAITING)

    def begin(self) -> None:
        """Before the file is read, so that nobody gets the answer for an older one."""
        with suppress(OSError):
            for _ in range(MOST_WAITING):
                asker, _ = self._door.accept()
                if _peer(asker)[1] in (0, os.geteuid()):
                    self._askers.append(asker)
                else:
                    asker.close()

    def answer(self, refusal: str | None) -> None:
        askers, self._askers = self._askers, []
        for asker in askers:
            with asker, suppress(OSError):
                asker.send(json.dumps({"refusal": refusal}).encode(), socket.MSG_DONTWAIT)

    def close(self) -> None:
        for one in (self._door, *self._askers):
            one.close()


def reload(pid: int) -> None:
    """Returns once that daemon runs with its new settings."""
    if sys.platform != "linux":
        raise InputError("this needs Linux; send the daemon SIGHUP, and read its log")
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(PATIENCE)
        if daemon.connect_ex(_address(pid)) or _peer(daemon)[0] != pid:  # SIGHUP would end another program
            raise TrimtabError(
                f"process {pid} is no trimtab daemon, or one of an older release, which needs a restart"
            )
        try:
            os.kill(pid, signal.SIGHUP)
            with daemon.makefile("rb") as reply:
                refusal = json.loads(reply.read(MOST_BYTES))["refusal"]
        except PermissionError:
            raise TrimtabError(f"process {pid} is another user's; run this as that user or as root") from None
        except TimeoutError:
            raise TrimtabError(
                f"the daemon has not answered in {PATIENCE} s; its log will say whether it took the settings"
            ) from None
        except (OSError, ValueError):
            raise TrimtabError("the daemon gave no answer; see its log") from None
    if refusal:
        raise InputError(refusal)


def _address(pid: int) -> str:
    return f"\0trimtab/reload/{pid}"


def _peer(connection: socket.socket) -> tuple[int, ...]:
    return CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
