"""What the INI and the YAML files have in common: their sections, the login and a few settings."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from trimtab.config.settings import ConfigFile, Generation, Settings
from trimtab.config.values import Hosts, Names, Seconds
from trimtab.model.errors import InputError
from trimtab.model.validation import validated
from trimtab.model.wording import listed, suggestion

Values = dict[str, Any]  # part of the settings, as a file of ours would hold it

# Messages name no other key, as a slip of punctuation can turn part of a password into one.
PLAIN_KEY = r"[A-Za-z_-]{1,60}"
SWITCH_WORDS = {"enable": "on", "enabled": "on", "disable": "off", "disabled": "off"}
SECONDS_IN = {"hours": 3600, "minutes": 60}
RESOURCES = ("memory", "cpu", "disk")
# ProxLB's users expect every run to act at once and in full. The interval is their brake.
EVERY_RUN_ACTS = {
    "objective": "balance",
    "sustain": 0,
    "aim": 1,
    "manual_cooldown": 0,
    "probation": 0,
    "rest": 0,
    "moves_per_hour": None,
}
Span = Annotated[float, Field(ge=0, le=10**5, allow_inf_nan=False)]  # hours or minutes
Interval = Annotated[Span, Field(gt=0)]
CA_VARIABLE = "REQUESTS_CA_BUNDLE"
MOST_RETRIES = 20


def _switch(written: object) -> object:
    return SWITCH_WORDS.get(word := written.strip().casefold(), word) if isinstance(written, str) else written


Switch = Annotated[bool, BeforeValidator(_switch)]


@cache
def _adapter(kind: Any) -> TypeAdapter[Values]:
    return TypeAdapter(dict[str, kind])


class Keys:
    """One section of another program's config, read key by key.

    Keys match in any letter case. `prefix` is how messages lead up to a key's name.
    """

    def __init__(
        self,
        data: Values,
        source: str,
        prefix: str = "",
        notes: list[str] | None = None,
        program: str = "ProxLB",
        remarks: list[str] | None = None,
    ) -> None:
        self._program = program
        self.source = source
        self.notes = [] if notes is None else notes
        self.remarks = [] if remarks is None else remarks
        self._data = data
        self._prefix = prefix
        self._asked: set[str] = set()
        self._sections: list[Keys] = []
        self._spelt: dict[str, list[str]] = {}
        for key in data:
            self._spelt.setdefault(str(key).casefold(), []).append(key)

    def __contains__(self, key: str) -> bool:
        return self._find(key) is not None

    def __bool__(self) -> bool:
        return bool(self._data)

    def names(self) -> list[str]:
        """For a section whose keys are the user's own names, as of nodes or pools. Their case counts."""
        self._spelt.clear()
        return [key for key in self._data if key is not None]

    def raw(self, key: str) -> object:
        return self._data.get(self._find(key) or key)

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        return self.checked(key, kind, self.raw(key)) if key in self else default

    def checked(self, key: str, kind: Any, value: object) -> Any:
        """An error names the key as the file has it, and not the setting that it becomes."""
        name = self._prefix + key
        return validated(_adapter(kind), {name: value}, self.source)[name]

    def require(self, key: str, kind: Any) -> Any:
        if key not in self:
            raise self.error(key, "is required")
        return self.get(key, kind)

    def choice(self, key: str, *words: str) -> str:
        """The first word is the default."""
        word: str = self.get(key, str, words[0]).strip().casefold()
        if word not in words:
            raise self.error(key, f"should be {listed(words, 'or', most=len(words))}")
        return word

    def section(self, key: str, prefix: str | None = None) -> "Keys":
        data = self.get(key, dict[Any, Any], {})
        prefix = prefix or f"{self._prefix}{key}."
        self._sections.append(Keys(data, self.source, prefix, self.notes, remarks=self.remarks))
        return self._sections[-1]

    def error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.source}: {self._prefix}{key}: {cause}")

    def note(self, key: str, text: str) -> None:
        self.notes.append(f"{self._prefix}{key}: {text}")

    def no_effect(self, key: str, why: str) -> None:
        if key in self:
            self.note(key, f"has no effect here: {why}")

    def remark(self, key: str, text: str) -> None:
        """Unlike a note, it asks for nothing to be done."""
        self.remarks.append(f"{self._prefix}{key}: {text}")

    def not_needed(self, key: str, why: str) -> None:
        if key in self:
            self.remark(key, f"has no effect here: {why}")

    def unknown_keys(self) -> Iterator[str]:
        """Once all is read: a note for each key that nobody asked for."""
        for key in self._data:
            if key not in self._asked and str(key).casefold() not in self._asked:
                name = key if re.fullmatch(PLAIN_KEY, str(key)) else "(a key that is no plain word)"
                cause = f"{self._program} has no such key either{suggestion(name, self._asked)}"
                yield f"{self._prefix}{name}: has no effect here: {cause}"
        for section in self._sections:
            yield from section.unknown_keys()

    def _find(self, key: str) -> str | None:
        is_new = key not in self._asked
        self._asked.add(key)
        spellings = self._spelt.get(key, [key] if key in self._data else [])
        if len(spellings) > 1:
            raise self.error(key, "is set twice, in different letter case")
        if is_new and spellings and spellings != [key]:
            self.note(spellings[0], f"is read as {key}; {self._program} passed over this spelling")
        return spellings[0] if spellings else None


def finished(file: Keys, values: Values, generation: Generation, *, once: bool) -> ConfigFile:
    settings = validated(TypeAdapter(Settings), values, file.source)
    return ConfigFile(settings, generation, once, (*file.notes, *file.unknown_keys()), tuple(file.remarks))


def method(keys: Keys) -> str:
    resource = keys.choice("method", *RESOURCES)
    if resource == "disk":
        keys.remark("method", "levels the local storages of guests' disks; ProxLB read the root filesystem")
    return resource


def movable_kinds(kinds: Collection[str], when: str = "always") -> Values:
    return {
        "move_vms": when if "vm" in kinds else "never",
        "move_containers": when if "ct" in kinds else "never",
    }


def node_lists(keys: Keys) -> Values:
    maintenance, ignore = keys.get("maintenance_nodes", Names, ()), keys.get("ignore_nodes", Names, ())
    if maintenance:
        keys.remark(
            "maintenance_nodes",
            "unlike in ProxLB, stopped guests leave too, and a guest with no safe target stays",
        )
    if any("*" in name or "." in name for name in ignore):
        keys.remark("ignore_nodes", "* and domain names match here; ProxLB matched exact short names only")
    return {"maintenance": maintenance, "ignore": ignore}


def log_level(keys: Keys, key: str, default: str) -> str:
    level = keys.choice(
        key, *dict.fromkeys((default, "debug", "info", "warning", "warn", "error", "critical"))
    )
    if level == "critical":
        keys.remark(key, "errors, such as a failed move, are logged at this level too")
    return {"warn": "warning", "critical": "error"}.get(level, level)


def ini_login(keys: Keys) -> Values:
    hosts = map(_bracketed, keys.require("api_host", Names))
    values = {"user": keys.require("api_user", str), "password": keys.require("api_pass", str)}
    return values | _connection(keys, "api_host", hosts, "verify_ssl")


def yaml_login(keys: Keys) -> Values:
    hosts = map(_with_port_split_off, keys.require("hosts", Names))
    values = {"user": keys.require("user", str), **_secret(keys)}
    if (tries := keys.get("retries", Annotated[int, Field(ge=0)])) is not None:
        values["retries"] = min(max(tries - 1, 0), MOST_RETRIES)
        if tries - 1 > MOST_RETRIES:
            keys.remark("retries", f"is capped at {MOST_RETRIES + 1}; the daemon never stops trying")
    keys.not_needed("wait_time", "the pause between tries grows by itself, and the daemon never stops trying")
    return values | _connection(keys, "hosts", hosts, "ssl_verification")


def _secret(keys: Keys) -> Values:
    if "token_secret" not in keys:
        if "pass" not in keys:
            raise keys.error("pass", "is required, unless token_id and token_secret are given")
        keys.not_needed("token_id", "there is no token_secret, so the password is used")
        return {"password": keys.get("pass", str)}
    if "pass" in keys:
        raise keys.error("pass", "cannot go with token_secret; keep only one way to log in")
    if {"@", "!"} & set(keys.require("token_id", str)):
        raise keys.error("token_id", "should be the token's own name, without USER@REALM!")
    return {"token_id": keys.get("token_id", str), "token_secret": keys.get("token_secret", str)}


def _connection(keys: Keys, hosts_key: str, hosts: Iterable[str], verify_key: str) -> Values:
    verify, bundle = keys.get(verify_key, Switch, True), os.environ.get(CA_VARIABLE)
    return {
        "hosts": keys.checked(hosts_key, Hosts, list(hosts)),
        "timeout": keys.get("timeout", Seconds, 10),
        "verify_tls": verify,
        "ca_file": Path(bundle).absolute() if verify and bundle else None,
    }


def _bracketed(host: str) -> str:
    with suppress(ValueError):
        return f"[{IPv6Address(host)}]"
    return host


def _with_port_split_off(host: str) -> str:
    """In YAML, the last group of a bare IPv6 address is the port if it is a number."""
    address, _, port = host.rpartition(":")
    if port.isdecimal() and _bracketed(address) != address:
        return f"{_bracketed(address)}:{port}"
    return _bracketed(host)
