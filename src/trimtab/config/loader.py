"""Turns a config file and the flags into settings, with secrets and paths resolved."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pydantic import SecretStr, TypeAdapter

from trimtab.config.config_file import ConfigFile
from trimtab.config.files import read_bounded
from trimtab.config.override import Override
from trimtab.config.proxlb.ini_file import translate_ini
from trimtab.config.proxlb.ini_text import is_ini
from trimtab.config.proxlb.login import CA_VARIABLE
from trimtab.config.proxlb.yaml_file import is_proxlb_yaml, translate_yaml
from trimtab.config.settings import SECRETS, VERSION, ProxmoxSettings, Settings
from trimtab.config.yaml_text import parse_yaml
from trimtab.model.errors import InputError
from trimtab.model.validation import input_error, validated

USUAL_PLACES = (Path("trimtab.yaml"), Path("/etc/trimtab/trimtab.yaml"))
MAX_CONFIG_BYTES = 2**20
MAX_SECRET_BYTES = 2**12


def find_config(given: Path | None) -> Path | None:
    if given:
        return given
    if named := os.environ.get("TRIMTAB_CONFIG"):
        return Path(named)
    return next((place for place in USUAL_PLACES if place.exists()), None)


def load_config(path: Path) -> ConfigFile:
    """A file of ours, or of any ProxLB release."""
    config = _parse(path)
    if proxmox := config.settings.proxmox:
        login = _with_login(
            proxmox, path, "proxmox.ca_file" if config.generation == "trimtab" else CA_VARIABLE
        )
        return replace(config, settings=config.settings.model_copy(update={"proxmox": login}))
    return config


def load_settings(path: Path) -> Settings:
    return load_config(path).settings


def load_without_login(path: Path) -> Settings:
    """For commands that never reach the cluster: no secret or certificate has to be at hand."""
    return _parse(path).settings


def overridden(settings: Settings, overrides: Iterable[Override]) -> Settings:
    """Each value is checked as it would be in a file, and an error names its flag."""
    for override in overrides:
        section_name, _, name = override.key.rpartition(".")
        if not section_name:
            alone = validated(TypeAdapter(Settings), {name: override.value}, override.flag)
            settings = settings.model_copy(update={name: getattr(alone, name)})
            continue
        alone = validated(TypeAdapter(Settings), {section_name: {name: override.value}}, override.flag)
        section, value = getattr(settings, section_name), getattr(getattr(alone, section_name), name)
        if isinstance(override.value, list):
            value = tuple(dict.fromkeys((*getattr(section, name), *value)))
        settings = settings.model_copy(update={section_name: section.model_copy(update={name: value})})
    return settings


def _parse(path: Path) -> ConfigFile:
    source = str(path)
    content = read_bounded(path, MAX_CONFIG_BYTES, source)
    if is_ini(content):
        return translate_ini(content, source)
    repeats: list[str] = []
    data = parse_yaml(content, source, repeats) or {}
    if isinstance(data, dict) and is_proxlb_yaml(data):
        return translate_yaml(data, source, repeats)
    if repeats:
        raise input_error(source, repeats)
    settings = _native(data, source)
    if (kubernetes := settings.kubernetes) and kubernetes.kubeconfig:
        kubernetes = kubernetes.model_copy(update={"kubeconfig": _beside(path, kubernetes.kubeconfig)})
        settings = settings.model_copy(update={"kubernetes": kubernetes})
    state_dir = settings.state_dir and _beside(path, settings.state_dir)
    return ConfigFile(settings.model_copy(update={"state_dir": state_dir}))


def _native(data: object, source: str) -> Settings:
    # Checked first: a newer file's keys would otherwise all be reported as misspelt.
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, str) and re.fullmatch(r"[0-9]{1,9}", version) and int(version) > VERSION:
        raise InputError(
            f"{source}: version: is {version}, and this trimtab reads up to {VERSION}; upgrade it"
        )
    return validated(TypeAdapter(Settings), data, source)


def _beside(config: Path, path: Path) -> Path:
    return config.absolute().parent / os.path.expanduser(path)  # noqa: PTH111 (Path's raises for an unknown user)


def _with_login(proxmox: ProxmoxSettings, config: Path, ca_key: str) -> ProxmoxSettings:
    update: dict[str, object] = {}
    for key in SECRETS:
        update |= {key: _secret(proxmox, key, config), f"{key}_file": None, f"{key}_env": None}
    if proxmox.ca_file:
        update["ca_file"] = ca_file = _beside(config, proxmox.ca_file)
        if not ca_file.is_file():
            raise InputError(f"{config}: {ca_key}: there is no file {ca_file}")
    return proxmox.model_copy(update=update)


def _secret(proxmox: ProxmoxSettings, key: str, config: Path) -> SecretStr | None:
    """Errors name the key only, as people put the secret itself where its file or variable belongs."""
    source = f"{config}: proxmox.{key}"
    if file := getattr(proxmox, f"{key}_file"):
        source += "_file"
        text = _secret_in_file(_beside(config, file), source)
    elif variable := getattr(proxmox, f"{key}_env"):
        source += "_env"
        text = os.environ.get(variable, "")
        if not text:
            raise InputError(f"{source}: the environment variable that it names is empty or not set")
    elif written := getattr(proxmox, key):
        text = written.get_secret_value()
    else:
        return None
    text = text.strip() if key == "token_secret" else re.split(r"[\r\n]", text, maxsplit=1)[0]
    if not text:
        raise InputError(f"{source}: the secret is empty")
    if key == "token_secret" and not re.fullmatch(r"[!-~]+", text):
        raise InputError(f"{source}: should hold the token's value alone, without spaces or further lines")
    return SecretStr(text)


def _secret_in_file(path: Path, source: str) -> str:
    try:
        return read_bounded(path, MAX_SECRET_BYTES, source).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{source}: the file is not UTF-8 text") from None
