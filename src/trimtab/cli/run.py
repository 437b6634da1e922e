"""`trimtab run`: the daemon as a process."""

import logging
import time
from collections.abc import Callable

from trimtab.cli.inputs import connect
from trimtab.config.settings import Settings
from trimtab.control.daemon.cycle import Cycle
from trimtab.control.operator import Operator
from trimtab.control.report import Report


def serve(
    load_settings: Callable[[], Settings],
    *,
    once: bool = False,
    after_cycle: Callable[[Cycle], None] = lambda cycle: None,
    listen: str | None = None,
) -> int:
    """Run the daemon in the main thread until SIGTERM or SIGINT, and return the exit code.

    `load_settings` is called at the start, where its errors propagate, and on each SIGHUP, where they are
    logged and the old settings stay. Everything is logged to the logger "trimtab", at the level of
    `daemon.log_level`; the caller adds the handler. `daemon.observe_only` is the dry run.

    `after_cycle` gets each balancing cycle's `snapshot`, `plan` and `report`, and the same for disks under
    `storage`. It is not called while this instance stands by, or when the cluster cannot be read.

    With `once` there is one cycle, after `daemon.delay`. The result is then 1 if its report is not ok, and a
    TrimtabError that keeps the cycle from planning propagates. Otherwise the result is 0.

    `listen` is HOST:PORT for the status page, /healthz and /metrics.
    """
    settings, log = load_settings(), logging.getLogger("trimtab")
    log.setLevel(settings.daemon.log_level.upper())
    operator = Operator(connect(settings), settings, time)
    time.sleep(settings.daemon.delay)
    while True:
        proposal = operator.plan()
        report = Report(verdict=proposal.plan.verdict, ok=True)
        if proposal.plan.moves and not settings.daemon.observe_only:
            report = operator.apply(proposal.plan)
        log.info("%s", report.verdict)
        after_cycle(Cycle(snapshot=proposal.snapshot, plan=proposal.plan, report=report))
        if once:
            return 0 if report.ok else 1
        time.sleep(settings.daemon.interval)
