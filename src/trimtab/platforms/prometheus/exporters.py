"""Adds exporters to the text of a Prometheus config."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from trimtab.config.yaml_text import TAG, compose_yaml
from trimtab.model.errors import InputError

STATIC_JOB = "micado"
SERVICE_JOB = "kube-services"


class _Written(str):
    """A scalar that is written back as it was found: `0123` may be a password, and `on` a label."""

    tag: str
    style: str | None


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Written, lambda dumper, text: yaml.ScalarNode(text.tag, str(text), style=text.style))


def with_exporters(original: bytes, sources: Sequence[str], name: str) -> tuple[str, list[str]]:
    """The new text, and which of the sources became static targets."""
    root = compose_yaml(original, name, [])
    config = (_plain(root) if root else None) or {}
    try:
        jobs = _list_at(config, "scrape_configs")
        keep = _service_filter(jobs)
        static = [source for source in sources if not keep or re.search(r"[.\[]", source)]
        if keep and (services := [source for source in sources if source not in static]):
            keep["regex"] = "|".join([keep.get("regex") or "(.*)", *services])
        if static:
            targets = _static_targets(jobs)
            targets += [source for source in static if source not in targets]
    except (AttributeError, TypeError):
        raise InputError(f"{name}: is not a Prometheus config, whose scrape_configs list jobs") from None
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True), static


def _service_filter(jobs: list[Any]) -> dict[str, Any] | None:
    for job in jobs:
        for step in (job.get("relabel_configs") or ()) if job.get("job_name") == SERVICE_JOB else ():
            if step.get("action") == "keep" and step.get("source_labels") == ["endpoint"]:
                return step  # type: ignore[no-any-return]
    return None


def _static_targets(jobs: list[Any]) -> list[Any]:
    job = next((job for job in jobs if job.get("job_name") == STATIC_JOB), None)
    if job is None:
        jobs.append(job := {"job_name": STATIC_JOB})
    if not (groups := _list_at(job, "static_configs")):
        groups.append({})
    return _list_at(groups[0], "targets")


def _list_at(mapping: Any, key: str) -> list[Any]:
    mapping[key] = found = mapping.get(key) or []
    if not isinstance(found, list):
        raise TypeError(key)
    return found


def _plain(node: yaml.Node) -> Any:
    """Aliases become copies, so that adding to one job adds to no other."""
    if isinstance(node, yaml.MappingNode):
        yaml.constructor.SafeConstructor().flatten_mapping(node)
        return {_plain(key): _plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_plain(each) for each in node.value]
    if node.tag == f"{TAG}null":
        return None
    text = _Written(node.value)
    text.tag, text.style = node.tag, getattr(node, "style", None)
    return text
