"""The settings of running unattended."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from trimtab.config.values import Name, Pause, Seconds, Section, require_url
from trimtab.config.windows import Window

SHORTEST_TOKEN = 16
DAEMON_SECRETS = ("webhook", "notify", "listen_token", "read_token")
ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9.-]{0,253})):([0-9]{1,5})")
MOST_TARGETS = 20


def _url(secret: SecretStr) -> SecretStr:
    require_url(secret.get_secret_value())
    return secret


def _token(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", secret.get_secret_value()):
        raise ValueError(f"should be at least {SHORTEST_TOKEN} ASCII characters, without spaces")
    return secret


def _address(written: str) -> str:
    if not (match := ADDRESS.fullmatch(written)) or int(match[3]) > 65535:
        raise ValueError("should be HOST:PORT, [IPV6]:PORT or :PORT, such as 127.0.0.1:9480")
    return written


def _urls(value: object) -> object:
    """Not split at commas, which a URL has between its recipients."""
    if not isinstance(value, str):
        return value
    return [url for line in value.splitlines() if not line.lstrip().startswith("#") for url in line.split()]


Token = Annotated[SecretStr, AfterValidator(_token)]


class DaemonSettings(Section):
    """The `daemon` section."""

    observe_only: bool = False
    ask_first: bool = False  # each plan waits for approval on the page
    allow_downtime: bool = False  # restart containers and lone replicas to empty a node in maintenance
    objective: Literal["contention", "balance"] = "contention"  # "balance" levels to the tolerance
    overload: Annotated[float, Field(gt=0, le=100)] = 90  # percent of memory or CPU
    use_history: bool = True  # to expect overload from past use
    interval: Seconds = 60  # between looks at balance
    delay: Pause = 0  # before the first cycle
    sustain: Pause = 300  # how long imbalance must last
    aim: Annotated[float, Field(gt=0, le=1)] = 0.9  # the share of the tolerance that moves aim for
    manual_cooldown: Pause = 14400  # for a guest that a person has migrated, and the node that it left
    probation: Pause = 3600  # for a node that is back from a failure
    rest: Pause = 3600  # for a guest after its move
    backoff: Pause = 300  # for a guest after a failure; doubles with each further one
    settle: Pause = 30  # for statistics after moves
    moves_per_hour: Annotated[int, Field(ge=0)] | None = 20  # drains are neither counted nor held up
    quiet_hours: tuple[Window, ...] = ()
    master_only: bool = False
    journal_days: Annotated[int, Field(ge=7, le=36500)] = 90
    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"
    webhook: Annotated[SecretStr, AfterValidator(_url)] | None = None
    webhook_env: Name | None = None
    webhook_file: Path | None = None
    notify: Annotated[tuple[SecretStr, ...], Field(max_length=MOST_TARGETS), BeforeValidator(_urls)] = ()
    notify_env: Name | None = None
    notify_file: Path | None = None
    alert_routine: bool = False  # also alert of moves, scaling and switches that went well
    cluster_name: Name | None = None  # in alerts
    listen: Annotated[Name, AfterValidator(_address)] | None = None
    listen_token: Token | None = None
    listen_token_env: Name | None = None
    listen_token_file: Path | None = None
    read_token: Token | None = None
    read_token_env: Name | None = None
    read_token_file: Path | None = None

    @model_validator(mode="after")
    def _one_source_of_each_secret(self) -> Self:
        for key in DAEMON_SECRETS:
            given = [name for name in (key, f"{key}_env", f"{key}_file") if getattr(self, name)]
            if len(given) > 1:
                raise ValueError(f"has {' and '.join(given)}; keep only one of them")
        return self
