"""`trimtab test-alert`: one alert to each target of the config."""

import time

import typer

from trimtab.app.config import load_without_login
from trimtab.app.settings import config_path
from trimtab.cli import output
from trimtab.cli.options import Config, Json
from trimtab.cli.views.text import line
from trimtab.config.secrets import with_daemon_secrets
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.kinds.alerts import Alerting
from trimtab.text.say import say
from trimtab.web.alerts import send_test


def test_alert(config: Config = None, as_json: Json = False) -> None:
    path = config_path(config)
    settings = with_daemon_secrets(load_without_login(path), ("webhook", "notify"))
    if not (failures := send_test(settings, time.time())):
        raise InputError(f"{path}: names nobody to alert; set daemon.notify or daemon.webhook")
    if as_json:
        output.show_json({"targets": [{"name": name, "error": error} for name, error in failures.items()]})
    else:
        output.show(
            line(say(Cause(Alerting.ALERT_NOT_SENT if error else Alerting.ALERT_SENT, error, target=name)))
            for name, error in failures.items()
        )
    if any(failures.values()):
        raise typer.Exit(1)
