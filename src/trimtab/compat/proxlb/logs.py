"""Log lines as ProxLB wrote them, so that filters and alerts go on matching."""

import logging
import socket
from contextlib import AbstractContextManager
from typing import TextIO

from trimtab.app.logs import PRIORITIES, handled_by, is_journal
from trimtab.cli.views.text import line
from trimtab.daemon.cycle import Cycle
from trimtab.model.cause import Cause, parts_of
from trimtab.model.load import compared_loads
from trimtab.model.wording import number_text
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

JOURNAL_SOCKET = "/run/systemd/journal/socket"
JOURNAL_TIMEOUT = 1
INI_LEVELS = {"CRITICAL": "Error", "ERROR": "Error", "WARNING": "Warning", "INFO": "Info", "DEBUG": "Debug"}

log = logging.getLogger("trimtab")


class _IniFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level, stage = record.levelname, record.name.partition(".")[2] or "balancing"
        return line(
            f"<{PRIORITIES[record.levelno]}> ProxLB: {INI_LEVELS[level]}: [{stage}]: {record.getMessage()}"
        ).plain


class _YamlFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return line(f"{self.formatTime(record)} - ProxLB - {record.levelname} - {record.getMessage()}").plain


class _JournalHandler(logging.StreamHandler[TextIO]):
    """The stream leads to the journal as well, but cannot carry ProxLB's identifier."""

    def emit(self, record: logging.LogRecord) -> None:
        priority = PRIORITIES[record.levelno]
        entry = f"SYSLOG_IDENTIFIER=ProxLB\nPRIORITY={priority}\nMESSAGE={self.format(record)}\n"
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
                journal.settimeout(JOURNAL_TIMEOUT)
                journal.sendto(entry.encode(), JOURNAL_SOCKET)
        except OSError:
            super().emit(record)


def logging_to(stream: TextIO, *, is_ini: bool) -> AbstractContextManager[None]:
    handler = _JournalHandler(stream) if not is_ini and is_journal(stream) else logging.StreamHandler(stream)
    return handled_by(handler, _IniFormat() if is_ini else _YamlFormat())


def log_findings(cycle: Cycle) -> None:
    """What ProxLB's users look for in the log, beyond the verdict: loads, and what was left as it is."""
    goal, guests = cycle.plan.goal, cycle.snapshot.workload_by_id
    for resource in goal.balance:
        loads = compared_loads(cycle.snapshot, goal.mode, resource)
        figures = ", ".join(f"{node} {number_text(load)}%" for node, load in loads.items())
        log.info("%s %s before this run: %s", resource, goal.mode, figures or "unknown")
    told = {part for one in Cause.all(cycle.verdict).walk() for part in (one, *one.because)}
    for entry in cycle.report.unresolved or cycle.plan.unresolved:
        if not told.issuperset(parts_of(entry.reason)):
            guest, reason = guests.get(entry.workload or ""), say(entry.reason, CONFIG_KEYS)
            subject = guest.label if guest else entry.rule or entry.node
            level = logging.INFO if entry.purpose == "balance" else logging.WARNING
            log.log(level, "%s", f"{subject}: {reason}" if subject else reason)
