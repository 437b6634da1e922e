"""What a long-running process needs: a log, signals, secrets, and word to systemd."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from trimtab.app import logs
from trimtab.app.reload import ReloadAnswers
from trimtab.app.spool import spool_output
from trimtab.config.secrets import with_daemon_secrets
from trimtab.config.settings import Settings
from trimtab.daemon.reporter import Reporter, log_reason
from trimtab.execution.errors import reason_of
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, TrimtabError
from trimtab.model.kinds.daemon import DaemonState
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS
from trimtab.web.alerts import Alerts, targets_of

BEAT_SECONDS = 0.5


class ServiceProcess(ExitStack):
    """What surrounds a service's loop in its process. Leaving it closes all that was added."""

    def __init__(self) -> None:
        super().__init__()
        self.alerts = self.enter_context(closing(Alerts()))
        self._reloads = self.enter_context(closing(ReloadAnswers()))
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._systemd = "\0" + address[1:] if address.startswith("@") else address
        self._next_beat = 0.0

    def load(self, load_settings: Callable[[], Settings]) -> Settings:
        """With the daemon's secrets, at the start and for each reload."""
        self._reloads.begin()
        settings = with_daemon_secrets(load_settings())
        targets_of(settings)  # a bad one must refuse the settings while they can still be refused
        return settings

    def answer_reload(self, refusal: Reason | None = None) -> None:
        """Tells `trimtab reload`, if one waits."""
        self._reloads.answer(say(refusal, CONFIG_KEYS) if refusal else None)

    def use(self, settings: Settings) -> None:
        """For the log and the alerts."""
        logging.getLogger("trimtab").setLevel(settings.daemon.log_level.upper())
        self.alerts.use(settings)

    def handle_signals(self, stop: Stop, reload: Callable[[], None]) -> None:
        def handle(number: int, _: object) -> None:
            (reload if number == signal.SIGHUP else stop.request)()

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            self.callback(signal.signal, number, signal.signal(number, handle))

    def listen(self, address: str, settings: Settings, reporter: Reporter, **routes: Any) -> str:
        """Returns the page's URL."""
        from trimtab.web.server import listening

        secrets = settings.daemon.listen_token, settings.daemon.read_token
        token, read_token = (secret.get_secret_value() if secret else None for secret in secrets)
        url = self.enter_context(
            listening(address, token, lambda: reporter.status, time, read_token=read_token, **routes)
        )
        reporter.tell(logging.INFO, "listening", Cause(DaemonState.LISTENING, url=url), url=url)
        return url

    def ready(self) -> None:
        self._notify("READY=1")
        self.callback(self._notify, "STOPPING=1")

    def beat(self, status: str) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + BEAT_SECONDS
            self._notify("WATCHDOG=1", f"STATUS={' '.join(status.split())[:500]}")

    def _notify(self, *lines: str) -> None:
        if self._systemd:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto("\n".join(lines).encode(errors="replace"), socket.MSG_DONTWAIT, self._systemd)


def logged(work: Callable[[], int], *, as_json: bool) -> int:
    """Notes on the config, and the error that ends it, are log lines like any other."""
    spool_output()
    with logs.to_standard_error(as_json=as_json):
        try:
            return work()
        except TrimtabError as error:
            if not as_json:
                raise
            log_reason(logs.config_log, logging.ERROR, reason_of(error))
            return 2 if isinstance(error, InputError) else 1
