"""Output for the commands that change the cluster, which must go on whatever becomes of their reader."""

import io
import os
import select
import sys
import threading
from collections import deque
from contextlib import suppress

MOST_WAITING = 8 * 2**20  # bytes; what comes on top of them is dropped
PIECE = 4096
KEEPING_ORDER = 1  # seconds that a write is waited for, as the two streams often lead to one place
# At the end, the seconds for which a reader may take nothing. Standard output holds the result.
PATIENCE = {"stderr": 2, "stdout": 20}


class Spool(io.TextIOBase):
    """A stream that a thread writes out, so that one that is full or gone neither blocks nor raises."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        stream.flush()
        self.stream, self._descriptor, self._is_terminal = stream, stream.fileno(), stream.isatty()
        self._pieces: deque[bytes] = deque()
        self._waiting = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self.stream.encoding

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return self._is_terminal

    def write(self, text: str) -> int:
        data = text.encode(self.encoding, "backslashreplace")
        with self._changed:
            is_behind = self._waiting > 0
            if self._waiting < MOST_WAITING:
                self._pieces += (data[start : start + PIECE] for start in range(0, len(data), PIECE))
                self._waiting += len(data)
                self._changed.notify_all()
            if not is_behind:
                self._changed.wait_for(lambda: not self._waiting, KEEPING_ORDER)
        return len(text)

    def drain(self, patience: float) -> None:
        with self._changed:
            while self._waiting and self._changed.wait(patience):
                pass

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pieces)
                piece = self._pieces.popleft()
            with suppress(OSError):
                self._send(piece)
            with self._changed:
                self._waiting -= len(piece)
                self._changed.notify_all()

    def _send(self, piece: bytes) -> None:
        """Not through the stream, whose lock a blocked write would still hold when Python exits."""
        while piece:
            try:
                piece = piece[os.write(self._descriptor, piece) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])


def spool_output() -> None:
    """Until `end_spooling`."""
    for name in PATIENCE:
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            setattr(sys, name, Spool(stream))


def end_spooling() -> None:
    for name, patience in PATIENCE.items():
        if isinstance(spool := getattr(sys, name), Spool):
            with suppress(KeyboardInterrupt):
                spool.drain(patience)
            setattr(sys, name, spool.stream)
