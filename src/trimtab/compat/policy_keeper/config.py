"""Translates Policy Keeper's config file into settings. docs/guides/from-policy-keeper.md lists every key."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter

from trimtab.compat.proxlb.config.common import Keys, Values
from trimtab.config.kubernetes import AssumedKubernetes
from trimtab.config.optimizer import OptimizerPrefixes
from trimtab.config.scaling import Url
from trimtab.config.settings import ConfigFile, Settings
from trimtab.config.values import Name, Seconds
from trimtab.model.validation import validated

OWN_KEY = re.compile(r"(prometheus|occopus|terraform|optimizer|k8s|swarm|docker_node)_[a-z_]+")
LOGIN_IN_URL = re.compile(r"(https?://)([^:/]*):([^/]*)@(.*)")
PROMETHEUS_PATHS = {
    "prometheus_config_target": "config_file",
    "prometheus_config_template": "backup_file",
    "prometheus_rules_directory": "rules_dir",
}
LEVELS = {"notset": "debug", "warn": "warning", "fatal": "critical"}
LEVELS |= {"0": "debug", "10": "debug", "20": "info", "30": "warning", "40": "error", "50": "critical"}


def is_policy_keeper(data: Values) -> bool:
    """A stray key in a file of ours must stay an error."""
    return "proxmox" not in data and any(OWN_KEY.fullmatch(str(key)) for key in data)


def translate_policy_keeper(data: Values, source: str, repeats: Iterable[str]) -> ConfigFile:
    """Sections of ours may stand beside its keys, and win over them."""
    notes = [f"{repeat}; the later value counts" for repeat in repeats]
    file = Keys(data, source, notes=notes, program="Policy Keeper")
    file.no_effect("k8s_endpoint", "the kubeconfig names the cluster, as it did for Policy Keeper")
    for unused in ("swarm_endpoint", "occopus_worker_name"):
        file.no_effect(unused, "Policy Keeper no longer used it either")
    scaling = {
        "prometheus": _prometheus(file),
        "terraform": _terraform(file),
        "occopus": _occopus(file),
        "optimizer": _optimizer(file),
        "unreachable_timeout": _unreachable_timeout(file),
    }
    ours = {key: file.raw(key) for key in Settings.model_fields if key in file}
    values = _merged({"scaling": scaling, "daemon": {"log_level": _log_level(file)}}, ours)
    settings = validated(TypeAdapter(Settings), values, source)
    if not settings.names_a_cluster:
        usual = {"kubeconfig": _usual_kubeconfig()}
        section = usual if settings.kubernetes else AssumedKubernetes.model_validate(usual)
        settings = validated(TypeAdapter(Settings), _merged(values, {"kubernetes": section}), source)
    return ConfigFile(settings, "policy-keeper", notes=(*file.notes, *file.unknown_keys()))


def _prometheus(file: Keys) -> Values | None:
    url, values = file.get("prometheus_endpoint", Name), {}
    if url is None:
        for key in PROMETHEUS_PATHS:
            file.no_effect(key, "there is no prometheus_endpoint")
        return None
    if login := LOGIN_IN_URL.fullmatch(url):
        url, values = login[1] + login[4], {"user": unquote(login[2]), "password": unquote(login[3])}
    # Policy Keeper took relative paths from where it was started.
    paths = {new: file.get(old, Path).absolute() for old, new in PROMETHEUS_PATHS.items() if old in file}
    return values | paths | {"url": file.checked("prometheus_endpoint", Url, url)}


def _terraform(file: Keys) -> Values | None:
    if "terraform_path" not in file:
        file.no_effect("terraform_container_name", "there is no terraform_path")
        return None
    return {
        "directory": file.get("terraform_path", Path),
        "pod": file.get("terraform_container_name", Name, "terraform"),
    }


def _occopus(file: Keys) -> Values | None:
    keys = ("occopus_endpoint", "occopus_infra_name")
    if all(key in file for key in keys):
        return {"url": file.get(keys[0], Url), "infrastructure": file.get(keys[1], Name)}
    for key, other in (keys, keys[::-1]):
        file.no_effect(key, f"there is no {other}")
    return None


def _optimizer(file: Keys) -> Values:
    prefixes = {
        name: file.get(f"optimizer_vars_prefix_{name}", Name) for name in OptimizerPrefixes.model_fields
    }
    return {"url": file.get("optimizer_endpoint", Url), "prefixes": prefixes}


def _unreachable_timeout(file: Keys) -> float | None:
    key = "docker_node_unreachable_timeout"
    if key in file:
        file.note(key, "covers only the nodes of a policy's groups; Policy Keeper removed any worker")
    seconds: float | None = file.get(key, Seconds)
    return seconds


def _log_level(file: Keys) -> str | None:
    if not (config := file.get("logging", dict[Any, Any])):
        return None
    file.note("logging", "only its level counts; handlers and formats have no effect here: logs go to stderr")
    written = _at(config, "loggers", "pk", "level") or _at(config, "root", "level") or "warning"
    level = LEVELS.get(word := str(written).strip().casefold(), word)
    if level not in LEVELS.values():
        raise file.error("logging", "its level should be DEBUG, INFO, WARNING, ERROR or CRITICAL")
    return level


def _usual_kubeconfig() -> Path:
    first = os.environ.get("KUBECONFIG", "").split(os.pathsep)[0] or "~/.kube/config"
    return Path(first) if first.startswith("~") else Path(first).absolute()


def _at(data: object, *keys: str) -> object:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _merged(below: Values, above: Values) -> Values:
    """What is None is left out, so that the default applies."""
    merged = {}
    for key, value in (below | above).items():
        if isinstance(value, dict):
            inner = below.get(key)
            merged[key] = _merged(inner if isinstance(inner, dict) else {}, above.get(key, {}))
        elif value is not None:
            merged[key] = value
    return merged
