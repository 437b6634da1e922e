"""`trimtab policy-keeper`: scaling alone, behind Policy Keeper's command line."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from trimtab.app import autoscaler, logs, process
from trimtab.app.config import load_config
from trimtab.app.process import Notifier
from trimtab.config.secrets import with_daemon_secrets
from trimtab.config.settings import Settings
from trimtab.daemon.summary import error_text
from trimtab.model.errors import InputError, TrimtabError
from trimtab.web.server import ADDRESS, listening
from trimtab.web.webhook import Webhook


def main(config: Path, policy: Path | None, *, serves: bool, host: str, port: int, as_json: bool) -> int:
    notes = logs.Notes()

    def load() -> Settings:
        file = load_config(config)
        ignored = ["--policy has no effect with --srv, as in Policy Keeper"] if policy and serves else []
        notes.say((*file.notes, *ignored))
        settings, scaling = with_daemon_secrets(file.settings), file.settings.scaling
        if policy and not serves:
            scaling = scaling.model_copy(update={"policies": (*scaling.policies, policy)})
        if not (serves or scaling.policies):
            raise InputError("give --policy FILE to run a policy, or --srv to wait for one")
        return settings.model_copy(update={"scaling": scaling})

    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if not ADDRESS.fullmatch(address):
        raise InputError("--host: should be a host name or an IP address")
    return process.logged(lambda: _serve(load, address, resumes=serves), as_json=as_json)


def _serve(load: Callable[[], Settings], address: str, *, resumes: bool) -> int:
    """It listens without --srv too, or a policy's alerts could never arrive."""
    settings, notifier, hangups = load(), Notifier(), list[int]()
    with closing(Webhook()) as webhook, ExitStack() as stack:
        process.use_for_reports(settings, webhook)
        desk = stack.enter_context(autoscaler.hosting(settings, webhook.send, beside_daemon=False))
        scaler, reporter = desk.scaler, desk.scaler.site.reporter

        def beat() -> None:
            notifier.beat(reporter.status.verdict)
            if hangups:
                hangups.clear()
                try:
                    process.use_for_reports(new := load(), webhook)
                    autoscaler.reload(scaler, new)
                except TrimtabError as error:
                    reporter.refuse_reload(error_text(error))

        process.handle_signals(scaler.stop, lambda: hangups.append(signal.SIGHUP), stack)
        if resumes:
            desk.resume()
        token = process.listen_token(settings)
        url = stack.enter_context(listening(address, token, lambda: reporter.status, time, desk, "--host"))
        reporter.tell(logging.INFO, "listening", f"listening on {url}", url=url)
        notifier.tell("READY=1")
        stack.callback(notifier.tell, "STOPPING=1")
        scaler.run(beat)
    return 0
