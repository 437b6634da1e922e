"""What a long-running process needs: a log, signals, secrets, and word to systemd."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from trimtab.app import logs
from trimtab.app.spool import spool_output
from trimtab.config.settings import Settings
from trimtab.daemon.summary import error_text
from trimtab.execution.stop import Stop
from trimtab.model.errors import InputError, TrimtabError
from trimtab.web.webhook import Webhook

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
