"""Writes settings as a file of ours, which loads to the same settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ByteSize, SecretStr

from trimtab.config.settings import SECRETS, VERSION, ProxmoxSettings, Settings

UNITS = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1))


def secret_of(login: ProxmoxSettings) -> tuple[str, str]:
    """Its key and its text."""
    found = ((key, getattr(login, key)) for key in SECRETS)
    return next((key, secret.get_secret_value()) for key, secret in found if secret)


def native_text(settings: Settings, secret_file: str) -> str:
    """Defaults are left out. So is the secret: the text names `secret_file` instead."""
    data = {"version": VERSION, **_plain(settings)}
    if settings.proxmox:
        key, _ = secret_of(settings.proxmox)
        del data["proxmox"][key]
        data["proxmox"][f"{key}_file"] = secret_file
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


def _plain(value: object) -> Any:
    match value:
        case BaseModel():
            fields = type(value).model_fields
            return {key: _plain(inner) for key, inner in value if inner != fields[key].default}
        case Mapping():
            return {key: _plain(inner) for key, inner in value.items()}
        case tuple():
            return [_plain(item) for item in value]
        case ByteSize():
            return next(f"{value // size}{unit}" for unit, size in UNITS if value % size == 0)
        case float() if value.is_integer():
            return int(value)
        case Path() | SecretStr():
            return str(value)
        case None:  # a blank would bring the default back
            return "none"
    return value
