"""The forms of the daemon's log."""

import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from typing import TextIO

from trimtab.daemon.reporter import log_reason

PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}

# What is said of the config is said whatever level the config asks for.
config_log = logging.getLogger("trimtab.config")
config_log.setLevel(logging.WARNING)


class Notes:
    """Logs the notes on a config that is read again and again, each only when it is new."""

    def __init__(self) -> None:
        self._said: tuple[str, ...] = ()

    def say(self, notes: Iterable[str]) -> None:
        said, self._said = self._said, tuple(notes)
        for note in self._said:
            if note not in said:
                log_reason(config_log, logging.WARNING, note)


class JsonLines(logging.Formatter):
    """The log as one JSON object a line."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "text": record.getMessage()}
        return json.dumps({"format": "trimtab-log/1", **line, **getattr(record, "fields", {"event": "log"})})


class TextLines(logging.Formatter):
    """The log as lines with a time and a level."""

    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{time} {record.levelname.lower()}: {record.getMessage()}"


class JournalLines(logging.Formatter):
    """The log for journald, which adds the time, and reads the level from the prefix."""

    def format(self, record: logging.LogRecord) -> str:
        return f"<{PRIORITIES[record.levelno]}>{record.getMessage()}"


def to_standard_error(*, as_json: bool) -> AbstractContextManager[None]:
    form = JsonLines() if as_json else JournalLines() if is_journal(sys.stderr) else TextLines()
    return handled_by(logging.StreamHandler(), form)


@contextmanager
def handled_by(handler: logging.Handler, form: logging.Formatter) -> Iterator[None]:
    handler.setFormatter(form)
    log = logging.getLogger("trimtab")
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def is_journal(stream: TextIO) -> bool:
    """systemd names the stream by device and inode, as the variable outlives a redirection."""
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
    return False
