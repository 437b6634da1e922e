"""Bundles: an API's replies and the config's goals, saved without secrets, and replayed as a cluster."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from trimtab.app.platforms import connect
from trimtab.cluster.stack import Stack
from trimtab.config.export import as_written
from trimtab.config.rules import TAKEN_NAMES
from trimtab.config.settings import MoveSettings, Settings
from trimtab.model.diagnosis import Diagnosis
from trimtab.model.documents import MAX_DOCUMENT_BYTES
from trimtab.model.errors import InputError
from trimtab.model.selectors import LABEL, POOL, RANGE, TAG
from trimtab.model.validation import validated
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.login import RecordedLogin
from trimtab.platforms.kubernetes.redaction import KubernetesRedaction
from trimtab.platforms.proxmox.redaction import ProxmoxRedaction
from trimtab.platforms.recording.disguise import (
    REMOVED,
    Disguise,
    Shape,
    as_they_are,
    mapping_of,
    pick,
    plain,
)
from trimtab.platforms.recording.playback import Playback, Reply, StoppedClock
from trimtab.platforms.recording.recorder import Exchange

FORMAT = "trimtab-bundle/1"
Epoch = Annotated[float, Field(ge=0, le=2**33)]


@dataclass(slots=True)
class Recording:
    """What `doctor` has asked and been told, secrets and all."""

    at: int = 0  # when the cluster was read
    proxmox: Mapping[str, Exchange] = field(default_factory=dict)
    kubernetes: Mapping[str, Exchange] = field(default_factory=dict)
    own_pod: str | None = None
    own_guest: str | None = None  # a replay could not find it, as the bundle has no MAC address


def require_writable(path: Path) -> None:
    """Before the cluster is read, which may take a while."""
    if path.exists() and not path.is_file():
        raise InputError(f"--bundle: {path} is not a regular file")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"--bundle: the folder of {path} does not exist or cannot be written")


def write_bundle(path: Path, document: Mapping[str, object]) -> None:
    content = json.dumps(document, separators=(",", ":")).encode()
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"--bundle: it would be larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    if path.exists():
        path.chmod(0o600)  # the new file takes its mode
    write_atomically(path, content, mode=0o600)


def bundle_of(
    recording: Recording, settings: Settings, diagnosis: Diagnosis, *, disguised: bool
) -> dict[str, Any]:
    if recording.own_guest and not settings.guests.own:
        guests = settings.guests.model_copy(update={"own": recording.own_guest})
        settings = settings.model_copy(update={"guests": guests})
    disguise = Disguise(hides=disguised)
    proxmox, kubernetes = ProxmoxRedaction(disguise), KubernetesRedaction(disguise)

    def replies(
        exchanges: Mapping[str, Exchange], redaction: ProxmoxRedaction | KubernetesRedaction
    ) -> dict[str, Reply]:
        found: dict[str, Reply] = {}
        for key, one in exchanges.items():
            try:
                body = redaction.body(key, given) if (given := one.reply.json_object()) else {}
            except (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError):
                body = {"malformed": True}  # nothing in it is known to be harmless
            found[redaction.request(key)] = (
                one.envelope() | {"reason": disguise.text(one.reply.reason)} | body
            )
        return found

    def redacted() -> dict[str, Any]:
        return {
            "replies": replies(recording.proxmox, proxmox),
            "kubernetes_replies": replies(recording.kubernetes, kubernetes),
            "own_pod": recording.own_pod and "/".join(map(disguise.name, recording.own_pod.split("/"))),
            "settings": pick(_settings_shape(disguise, proxmox, kubernetes), as_written(settings)),
        }

    redacted()
    disguise.end_learning()
    parts = redacted()
    versions = (one.get("data") for key, one in parts["replies"].items() if key.endswith("/version"))
    return {
        "format": FORMAT,
        "trimtab": version("trimtab"),
        "recorded_at": recording.at,
        "version": next((one.get("version") for one in versions if isinstance(one, dict)), None),
        "disguised": disguised,
        # Their facts would name files and hosts.
        "checks": [
            {
                "check": one.check,
                "platform": one.platform,
                "status": one.status,
                "kind": getattr(one.reason, "kind", None),
            }
            for one in diagnosis.checks
        ],
        **parts,
    }


def _settings_shape(disguise: Disguise, proxmox: ProxmoxRedaction, kubernetes: KubernetesRedaction) -> Shape:
    """The keys that bear on a plan."""
    name = disguise.name

    def patterns(kind: str) -> Callable[[str], tuple[str, ...]]:
        return partial(disguise.pattern, kind=kind)

    def selector(kind: str, written: str) -> tuple[str, ...]:
        prefix, colon, rest = (part.strip() for part in written.partition(":"))
        prefix = prefix.lower() + colon
        if prefix in (TAG, POOL):
            convert = proxmox.tag if prefix == TAG else proxmox.pool
            return tuple(prefix + one for one in disguise.pattern(rest, prefix.rstrip(":"), convert))
        if prefix == LABEL:
            key, equals, value = (part.strip() for part in rest.partition("="))
            return tuple(prefix + name(key) + equals + one for one in disguise.pattern(value, "label"))
        return (written,) if RANGE.fullmatch(written) else disguise.pattern(written, kind)

    def rule_name(written: str) -> str:
        if written in (*TAKEN_NAMES, "etcd") or re.fullmatch(r"rule-\d+", written):
            return written
        prefix, colon, rest = written.partition(":")
        return (
            prefix + colon + name(rest)
            if prefix in ("pool", "ha", "replicas") and colon
            else proxmox.tag(written)
        )

    def storage_map(given: Mapping[str, list[str]]) -> dict[str, list[str]]:
        groups = (pick(patterns("storage"), [key, *others]) for key, others in given.items())
        merged: dict[str, list[str]] = {}
        for first, *others in groups:
            merged.setdefault(first, []).extend(others)
        return merged

    guests, nodes = partial(selector, "guest"), partial(selector, "node")
    by_label = mapping_of(kubernetes.key, patterns("label"))
    return as_they_are("version balance failover layers") | {
        "proxmox": as_they_are("timeout retries") | {"user": proxmox.login, "token_id": name},
        "kubernetes": {
            **as_they_are("timeout retries control_plane evict warm_up min_pod_age surge surge_under_gitops"),
            **dict.fromkeys(("namespaces", "ignore_namespaces"), patterns("namespace")),
            **dict.fromkeys(("node_labels", "labels", "ignore_labels"), by_label),
            "selector": kubernetes.selector,
            "steering": {"taints": plain},
        },
        "nodes": {
            "maintenance": name,
            "maintenance_windows": as_they_are("days start hours timezone lead_minutes") | {"nodes": name},
            "ignore": nodes,
            "reserve": mapping_of(lambda key: key if key == "default" else name(key), plain),
            "overcommit": plain,
            "labels": mapping_of(name, mapping_of(name, partial(name, kind="label"))),
        },
        "guests": {
            **as_they_are("move_vms move_containers"),
            "ignore": guests,
            "own": lambda written: guests(written)[0],
            "pools": mapping_of(proxmox.pool, as_they_are("rule strict") | {"topology": name, "pin": nodes}),
        },
        "rules": as_they_are("kind strict exclusive")
        | {"name": rule_name, "guests": guests, "nodes": nodes, "topology": name},
        "moves": dict.fromkeys(MoveSettings.model_fields, plain) | {"storage_map": storage_map},
        "search": as_they_are("seconds seed max_moves max_cost") | {"drain": name, "relax": rule_name},
        # Only which hosts can be woken bears on a plan, and this method needs no address or login.
        "power": {"hosts": mapping_of(name, lambda _: {"wake": "wol"}), "wake_timeout": plain},
        "storage": as_they_are("balance tolerance parallel") | {"ignore": patterns("storage")},
    }


class _Envelope(BaseModel):
    model_config = ConfigDict(extra="allow")

    status: Annotated[int, Field(ge=100, le=599)]
    reason: str = ""
    date: Epoch | None = None
    seconds: Epoch = 0
    failure: (
        Literal[
            "invalid", "unreachable", "no_handshake", "distrusted", "timed_out", "broke_off", "unacceptable"
        ]
        | None
    ) = None


class Bundle(BaseModel):
    """A bundle as it is read. A bare recording of Proxmox VE has only the time and the replies."""

    format: Literal["trimtab-bundle/1"] = "trimtab-bundle/1"
    recorded_at: Epoch
    replies: dict[str, _Envelope]
    kubernetes_replies: dict[str, _Envelope] = {}
    own_pod: str | None = None
    settings: dict[str, Any] = {"proxmox": {"user": "trimtab@pve", "token_id": "trimtab"}}

    def settings_with(self, config: Settings | None, source: str) -> Settings:
        """Its own goals, or the config's. Whatever either says, no file, host or journal is reached."""
        own = {
            key: value
            for key, value in self.settings.items()
            if key not in ("daemon", "scaling", "state_dir")
        }
        if isinstance(login := own.get("proxmox"), dict):
            secret = "token_secret" if "token_id" in login else "password"
            kept = pick(as_they_are("user token_id timeout retries"), login)
            own["proxmox"] = kept | {"hosts": ["recording.invalid"], secret: REMOVED, "verify_tls": False}
        recorded = validated(TypeAdapter(Settings), own, f"{source}: settings")
        if not (recorded.proxmox or recorded.kubernetes):
            raise InputError(f"{source}: settings: names no cluster")
        kubernetes = recorded.kubernetes and ((config and config.kubernetes) or recorded.kubernetes)
        update = {"proxmox": recorded.proxmox, "kubernetes": kubernetes, "state_dir": Path(os.devnull)}
        return (config or recorded).model_copy(update=update)

    def open_stack(self, settings: Settings, storage: bool) -> Stack:
        clock = StoppedClock(self.recorded_at, time)

        def playback(replies: Mapping[str, _Envelope]) -> Playback:
            return Playback({key: dict(reply) for key, reply in replies.items()}, clock)

        pods = playback(self.kubernetes_replies)
        login = RecordedLogin(clock, self.own_pod)
        client = (
            KubernetesClient(settings.kubernetes, clock, login, lambda network: pods)
            if settings.kubernetes
            else None
        )
        return Stack.open(
            connect(settings, storage, clock=clock, proxmox=playback(self.replies), kubernetes=client),
            settings,
            clock,
        )


def parse_bundle(document: object, source: str) -> Bundle:
    if isinstance(document, dict) and document.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"{source}: format: is {document['format']!r:.40}, and this trimtab reads '{FORMAT}'"
        )
    return validated(TypeAdapter(Bundle), document, source)
