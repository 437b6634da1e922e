"""Tells systemd that the daemon is ready, alive or stopping. Does nothing under another supervisor."""

import os
import socket
import time
from contextlib import suppress

BEAT_SECONDS = 0.5


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._next_beat = 0.0

    def tell(self, *lines: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto("\n".join(lines).encode(errors="replace"), socket.MSG_DONTWAIT, self._address)

    def beat(self, status: str) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + BEAT_SECONDS
            self.tell("WATCHDOG=1", f"STATUS={' '.join(status.split())[:500]}")
