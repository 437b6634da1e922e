"""What `run` and `policy-keeper` both need as a process: a log, signals and secrets."""

import logging
import signal
from collections.abc import Callable
from contextlib import ExitStack

from trimtab.cli import logs
from trimtab.cli.spooling import spool_output
from trimtab.config.settings import Settings
from trimtab.control.daemon.wording import error_text
from trimtab.control.stop import Stop
from trimtab.model.errors import InputError, TrimtabError
from trimtab.web.webhook import Webhook


def logged(work: Callable[[], int], *, as_json: bool) -> int:
    """Notes on the config, and the error that ends it, are log lines like any other."""
    spool_output()
    with logs.to_standard_error(as_json=as_json):
        try:
            return work()
        except TrimtabError as error:
            if not as_json:
                raise
            logs.config_log.error("%s", error_text(error))
            return 2 if isinstance(error, InputError) else 1


def use_for_reports(settings: Settings, webhook: Webhook) -> None:
    logging.getLogger("trimtab").setLevel(settings.daemon.log_level.upper())
    webhook.url = settings.daemon.webhook.get_secret_value() if settings.daemon.webhook else None


def handle_signals(stop: Stop, reload: Callable[[], None], stack: ExitStack) -> None:
    def handle(number: int, _: object) -> None:
        if number == signal.SIGHUP:
            reload()
        else:
            stop.request()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        stack.callback(signal.signal, number, signal.signal(number, handle))


def listen_token(settings: Settings) -> str | None:
    secret = settings.daemon.listen_token
    return secret.get_secret_value() if secret else None
