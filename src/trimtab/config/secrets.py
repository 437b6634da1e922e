"""A secret that is written out, in a file or in an environment variable."""

import os
import re
from collections.abc import Iterable

from pydantic import SecretStr, TypeAdapter

from trimtab.config.daemon import DAEMON_SECRETS, DaemonSettings
from trimtab.config.files import read_text
from trimtab.config.settings import Settings
from trimtab.config.values import Section
from trimtab.model.errors import InputError
from trimtab.model.validation import validated

MAX_SECRET_BYTES = 2**12


def read_secret(section: Section, key: str, source: str) -> SecretStr | None:
    """Errors name the key only, as people put the secret itself where its file or variable belongs."""
    if file := getattr(section, f"{key}_file"):
        source += "_file"
        text = read_text(file, MAX_SECRET_BYTES, source)
    elif variable := getattr(section, f"{key}_env"):
        source += "_env"
        text = _secret_in_variable(variable, source)
    elif written := getattr(section, key):
        text = written.get_secret_value()
    else:
        return None
    is_token = key.startswith("token")
    text = text.strip() if is_token else re.split(r"[\r\n]", text, maxsplit=1)[0]
    if not text:
        raise InputError(f"{source}: the secret is empty")
    if is_token and not re.fullmatch(r"[!-~]+", text):
        raise InputError(f"{source}: should hold the token's value alone, without spaces or further lines")
    return SecretStr(text)


def with_daemon_secrets(settings: Settings, keys: Iterable[str] = DAEMON_SECRETS) -> Settings:
    """Only a daemon reads these, so that other commands need not have its variables."""
    update = {}
    for key in keys:
        if variable := getattr(settings.daemon, f"{key}_env"):
            source = f"daemon.{key}_env"
            text = _secret_in_variable(variable, source)
        elif file := getattr(settings.daemon, f"{key}_file"):
            source = f"daemon.{key}_file"
            text = read_text(file, MAX_SECRET_BYTES, source)
        else:
            continue
        update[key] = getattr(validated(TypeAdapter(DaemonSettings), {key: text.strip()}, source), key)
        if not update[key]:
            raise InputError(f"{source}: the secret is empty")
    daemon = settings.daemon.model_copy(update=update)
    if daemon.read_token and daemon.read_token == daemon.listen_token:
        raise InputError("daemon.read_token: is the same as daemon.listen_token, so it could make changes")
    return settings.model_copy(update={"daemon": daemon})


def _secret_in_variable(variable: str, source: str) -> str:
    if not (text := os.environ.get(variable)):
        raise InputError(f"{source}: the environment variable that it names is empty or not set")
    return text
