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
    """Only log what would be done. One-off commands are not affected."""
    ask_first: bool = False
    """Every plan, even a drain, waits for approval on the web page. Needs `listen` and `listen_token`."""
    allow_downtime: bool = False
    """Restart containers and single replicas to empty a node in maintenance."""
    objective: Literal["contention", "balance"] = "contention"
    """`contention` moves load to prevent overload. `balance` levels it to the tolerance."""
    overload: Annotated[float, Field(gt=0, le=100)] = 90
    """The memory or CPU percentage that counts as overload. `balance.trigger` lowers it, and
    `balance.threshold` raises it."""
    use_history: bool = True
    """With `false`, only present use counts."""
    interval: Seconds = 60
    """Seconds between cycles."""
    delay: Pause = 0
    """Seconds before the first poll."""
    sustain: Pause = 300
    """Seconds that imbalance must last."""
    aim: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The share of the tolerance that moves aim for, at most 1."""
    manual_cooldown: Pause = 14400
    """Seconds for which a manual migration is respected."""
    probation: Pause = 3600
    """Seconds that a failed node must be up again before it is filled."""
    rest: Pause = 3600
    """A guest's cooldown after a move."""
    backoff: Pause = 300
    """A guest's cooldown after a failed move. It doubles with each further one."""
    settle: Pause = 30
    """Seconds between the end of a move and the next cycle."""
    moves_per_hour: Annotated[int, Field(ge=0)] | None = 20
    """The rate limit, from which drains are exempt. With 0, only drains move anything."""
    quiet_hours: tuple[Window, ...] = ()
    """Windows in which only drains move anything."""
    master_only: bool = False
    """Act and scale only while this machine's host name is the HA master's."""
    journal_days: Annotated[int, Field(ge=7, le=36500)] = 90
    """Days of moves to keep, at least 7. What `undrain` needs stays."""
    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"
    """{choices}."""
    webhook: Annotated[SecretStr, AfterValidator(_url)] | None = None
    """A URL that gets each alert as JSON."""
    webhook_env: Name | None = None
    webhook_file: Path | None = None
    notify: Annotated[tuple[SecretStr, ...], Field(max_length=MOST_TARGETS), BeforeValidator(_urls)] = ()
    """Up to 20 Apprise URLs for alerts, with white space between. In a file, `#` starts a comment line."""
    notify_env: Name | None = None
    notify_file: Path | None = None
    alert_routine: bool = False
    """Also alert of moves, scaling and power switches that went well."""
    cluster_name: Name | None = None
    """The name in alerts and metrics. Set it in a pod."""
    listen: Annotated[Name, AfterValidator(_address)] | None = None
    """`HOST:PORT` for the web page, the API, `/healthz` and `/metrics`. `:PORT` is every address."""
    listen_token: Token | None = None
    """The token that reads and makes changes. At least 16 characters."""
    listen_token_env: Name | None = None
    listen_token_file: Path | None = None
    read_token: Token | None = None
    """A token that only reads."""
    read_token_env: Name | None = None
    read_token_file: Path | None = None

    @model_validator(mode="after")
    def _one_source_of_each_secret(self) -> Self:
        for key in DAEMON_SECRETS:
            given = [name for name in (key, f"{key}_env", f"{key}_file") if getattr(self, name)]
            if len(given) > 1:
                raise ValueError(f"has {' and '.join(given)}; keep only one of them")
        return self
