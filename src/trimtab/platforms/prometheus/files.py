"""The exporters and alert rules that policies add to Prometheus' files."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from trimtab.config.files import read_bounded
from trimtab.config.scaling import PrometheusSettings
from trimtab.config.yaml_text import TAG, compose_yaml
from trimtab.model.errors import InputError, PlatformError, Refused
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.prometheus.client import KEY, Prometheus

STATIC_JOB = "micado"
SERVICE_JOB = "kube-services"
MARK = b"# trimtab-prometheus/1: written for scaling policies and undone when they stop. Do not edit."
RELOAD_DUE = ".trimtab-reload-due"
RULE_GROUP = "micado"
MAX_BYTES = 8 * 2**20
Stacks = dict[str, list[str]]  # the sources of each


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


class PrometheusFiles:
    """Installs a policy's scrape targets and alert rules in Prometheus's files."""

    def __init__(self, settings: PrometheusSettings, server: Prometheus) -> None:
        self._config, self._rules_dir = settings.config_file, settings.rules_dir
        self._named_backup = settings.backup_file
        self._server = server
        self._lock = threading.Lock()
        folder = self._rules_dir or (self._config and self._config.parent)
        self._reload_due = folder and folder / RELOAD_DUE

    def install(self, stack: str, sources: Sequence[str], alerts: Sequence[Mapping[str, Any]]) -> list[str]:
        notes = []
        if sources and not self._config:
            notes.append(f"the policy's sources are not added to Prometheus: {KEY}.config_file is not set")
        if alerts and not self._rules_dir:
            notes.append(f"the policy's alerts are not added to Prometheus: {KEY}.rules_dir is not set")
        with self._changing():
            self._set(stack, sources, alerts)
        return notes

    def uninstall(self, stack: str) -> None:
        with self._changing():
            self._write_rules(self._rules_file(stack), None)
            self._write_config({name: each for name, each in self._stacks().items() if name != stack})
            self._reload()

    def restore(self) -> bool:
        with self._changing():
            for file in sorted(self._rules_dir.glob("*.rules")) if self._rules_dir else ():
                self._write_rules(file, None)
            self._write_config({})
            self._drop_spare_backup()
            return self._reload()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            file = error.filename2 or error.filename
            raise Refused(f"cannot change Prometheus' files: {file}: {error.strerror}") from None

    def _set(self, stack: str, sources: Sequence[str], alerts: Sequence[Mapping[str, Any]]) -> None:
        file, before = self._rules_file(stack), self._stacks()
        old_rules = _ours(file)
        if alerts and file and file.exists() and not old_rules:
            raise Refused(f"{file} was not written by trimtab; remove it, or give the policy another stack")
        stacks = {name: each for name, each in (before | {stack: list(sources)}).items() if each}
        try:
            static = self._write_config(stacks)
            self._write_rules(file, _rules(alerts) if alerts else None)
            self._reload()
            self._check_loaded(file if alerts else None, static)
        except (PlatformError, InputError, OSError):
            self._write_rules(file, old_rules)
            self._write_config(before)
            self._reload_after_undoing()
            raise

    def _reload_after_undoing(self) -> None:
        try:
            self._reload()
        except Refused:  # it will never work, and must not hold up policies that need no files
            if self._reload_due:
                self._reload_due.unlink()
        except PlatformError:
            pass  # it stays due

    def _check_loaded(self, rules: Path | None, targets: Sequence[str]) -> None:
        """A reload succeeds just as well if Prometheus reads other files than ours."""
        if rules and rules.name not in self._server.rule_files():
            raise Refused(f"Prometheus did not load {rules}; its rule_files must cover *.rules there")
        if targets and not all(map(self._server.loaded_config().__contains__, targets)):
            raise Refused(f"Prometheus did not load {self._config}; is that its --config.file?")

    def _rules_file(self, stack: str) -> Path | None:
        if not re.fullmatch(r"[^/\0]{1,200}", stack):
            raise InputError("stack: should be usable as the name of a file")
        return self._rules_dir and self._rules_dir / f"{stack}.rules"

    def _write_rules(self, file: Path | None, content: bytes | None) -> None:
        if not file or content == _ours(file):
            return
        self._owe_reload()
        if content:
            write_atomically(file, content)
        else:
            file.unlink()

    def _stacks(self) -> Stacks:
        if not self._config or not (content := _ours(self._config)):
            return {}
        with suppress(ValueError, KeyError, TypeError):
            _, head, body = content.split(b"\n", 2)
            noted = json.loads(head.removeprefix(b"#"))
            if noted["sha256"] == hashlib.sha256(body).hexdigest():
                return dict(noted["stacks"])
        raise Refused(
            f"{self._config} was edited after trimtab wrote it. Delete its first two lines to keep it "
            f"as it is, or copy {self._backup(self._config)} over it"
        )

    def _write_config(self, stacks: Stacks) -> list[str]:
        """Returns the static targets among the sources."""
        if not (config := self._config) or stacks == (before := self._stacks()):
            return []
        backup = self._backup(config)
        original = _read(backup if before else config)
        if not stacks:
            self._owe_reload()
            write_atomically(config, original)
            self._drop_spare_backup()
            return []
        sources = list(dict.fromkeys(source for each in stacks.values() for source in each))
        text, static = with_exporters(original, sources, str(config))
        if not before:
            write_atomically(backup, original, like=config)
        head = json.dumps({"stacks": stacks, "sha256": hashlib.sha256(text.encode()).hexdigest()})
        self._owe_reload()
        write_atomically(config, MARK + f"\n# {head}\n{text}".encode())
        return static

    def _backup(self, config: Path) -> Path:
        return self._named_backup or config.with_name(f"{config.name}.trimtab-original")

    def _drop_spare_backup(self) -> None:
        if self._config and not self._named_backup:
            backup = self._backup(self._config)
            if backup.exists() and _read(backup) == _read(self._config):
                backup.unlink()

    def _owe_reload(self) -> None:
        if self._reload_due:
            self._reload_due.touch()

    def _reload(self) -> bool:
        if not self._reload_due or not self._reload_due.exists():
            return False
        self._server.reload()
        self._reload_due.unlink()
        return True


def _rules(alerts: Sequence[Mapping[str, Any]]) -> bytes:
    groups = [{"name": RULE_GROUP, "rules": [dict(alert) for alert in alerts]}]
    return MARK + b"\n" + yaml.safe_dump({"groups": groups}, sort_keys=False).encode()


def _ours(file: Path | None) -> bytes | None:
    if not file or not file.is_file():
        return None
    content = _read(file)
    return content if content.removeprefix(b"\xef\xbb\xbf").startswith(MARK) else None


def _read(file: Path) -> bytes:
    return read_bounded(file, MAX_BYTES, str(file))
