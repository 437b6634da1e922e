"""Writes settings as a file of ours that loads to the same settings, and the JSON Schema of such files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ByteSize, SecretStr

from trimtab.config.migration import VERSION
from trimtab.config.settings import SECRETS, ProxmoxSettings, Settings

UNITS = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1))
Schema = dict[str, Any]
DIALECT = "https://json-schema.org/draft/2020-12/schema"
TEXT = {"type": ["string", "number"]}  # a VMID needs no quotes


def secret_of(login: ProxmoxSettings) -> tuple[str, str]:
    """Its key and its text."""
    found = ((key, getattr(login, key)) for key in SECRETS)
    return next((key, secret.get_secret_value()) for key, secret in found if secret)


def native_text(settings: Settings, secret_file: str) -> str:
    """Defaults are left out. So is the secret: the text names `secret_file` instead."""
    data = {"version": VERSION, **as_written(settings)}
    if settings.proxmox:
        key, _ = secret_of(settings.proxmox)
        del data["proxmox"][key]
        data["proxmox"][f"{key}_file"] = secret_file
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


def as_written(value: object) -> Any:
    """As a config file would have it, without the defaults."""
    match value:
        case BaseModel():
            fields = type(value).model_fields
            return {key: as_written(inner) for key, inner in value if inner != fields[key].default}
        case Mapping():
            return {key: as_written(inner) for key, inner in value.items()}
        case tuple():
            return [as_written(item) for item in value]
        case ByteSize():
            return next(f"{value // size}{unit}" for unit, size in UNITS if value % size == 0)
        case float() if value.is_integer():
            return int(value)
        case Path() | SecretStr():
            return str(value)
        case None:  # a blank would bring the default back
            return "none"
    return value


def json_schema() -> Schema:
    schema = Settings.model_json_schema()
    schema["$defs"]["ProxmoxSettings"]["required"].remove("user")  # a full token_id holds it
    for section in (schema, *schema["$defs"].values()):
        for key, value in section.get("properties", {}).items():
            options = [each for option in value.get("anyOf", [value]) for each in _written_as(option)]
            if value.get("default") is not None and {"type": "null"} in options:
                options.append({"const": "none"})
            if key not in section.get("required", ()) and {"type": "null"} not in options:
                options.append({"type": "null"})  # a blank is an absent key
            default = {"default": value["default"]} if "default" in value else {}
            section["properties"][key] = {"anyOf": options, **default}
    return {"$schema": DIALECT, **schema, "title": "trimtab config"}


def _written_as(option: Schema) -> list[Schema]:
    option = {key: value for key, value in option.items() if key not in ("default", "title", "le", "format")}
    if option.get("type") == "string" and not option.keys() & {"enum", "const"}:
        return [option | TEXT]
    if option.get("items", {}).get("type") == "string":
        return [option | {"items": TEXT}, TEXT]
    return [option]
