"""Stand-ins for the names in a bundle, and the tools of an allow-list.

Replies go through twice. The first pass only learns the names, so that the second can keep their order:
a plan breaks ties by it.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_interface
from typing import Any

from trimtab.model.selectors import nodes_matching

REMOVED = "removed"
WORD = re.compile(r"[^\W_]+")
PHRASE = re.compile(r"[^\s'\"`,;()\[\]]+(?:'[st]\b)?")
PRIVILEGE = re.compile(r"(VM|Sys|Datastore|Pool|SDN|Mapping)(\.[A-Z][A-Za-z]+)+")
# They mean the same everywhere, and trimtab goes by them.
UNIVERSAL = frozenset({"kube-system", "kube-node-lease", "default-scheduler", "true", "false"})


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMMON_WORDS = word_set(
    "a aborted access active add address after all allocate allowed already an and another any api "
    "apply are argument as at authentication authorization available backup bad be because been before "
    "being bridge broken budget busy but by call can can't cannot certificate check closed cluster code"
    " command config configuration configured conflict connect connection container content copy could "
    "create ct current data defined delete denied destination device did directory disabled disk "
    "disruption do does domain duration enabled end eof errno error errors evict eviction exist exists "
    "exit expired failed failure file find finished for forbidden found from gateway get group groups "
    "guest ha handshake has have hookscript host http id image implemented in index info installed "
    "internal interrupt interrupted invalid is issuer it job key known lacks larger limit list listed "
    "live local lock locked login long lookup lxc many manager mapping memory method migrate migrated "
    "migrating migration missing more mount must name namespace need network new no node nodes not "
    "object of off offline ok old on one online only open or out parameter parse path peer permission "
    "permitted pod pod's poddisruptionbudget pods pool port problems process property protocol proxy "
    "qemu quorum reach read ready received recorded refused remote replication reply request requested "
    "requests required reset resolution resource resources response route rule rules running schema "
    "scope self self-signed server service shared shutdown signed snapshot socket ssl start started "
    "starting state status stop stopped storage successfully such sync target task temporary than that "
    "the this ticket time timed timeout tls to token too transfer try tunnel type unable unauthorized "
    "unavailable unexpected unknown unreachable use used user valid value verification verify version "
    "violate vm volume warnings was with without would write wrong you"
) | word_set(
    "binary got initialized installed pveceph rados_connect"
)  # they tell a missing Ceph from a sick one


class Disguise:
    """Replaces each word of a name, alike wherever it stands. Unless `hides`, names stay as they are."""

    def __init__(self, *, hides: bool) -> None:
        self._hides, self._is_learning = hides, True
        self._names: dict[str, set[str]] = defaultdict(set)  # by kind
        self._stand_ins: dict[str, str] = {}  # by word, in lower case
        self._salt = os.urandom(16)

    def end_learning(self) -> None:
        width = max(len(str(len(self._stand_ins))), 3)
        # kube-system keeps its name, and so must keep its place.
        for rank, word in enumerate(sorted(self._stand_ins)):
            self._stand_ins[word] = f"{'h' if word < 'kube' else 'n'}{rank:0{width}}"
        self._is_learning = False

    def name(self, value: object, kind: str = "", keep: Container[str] = ()) -> str:
        """Patterns are matched against the names of their `kind`. With `keep`, numbers stay too."""
        text = str(value)
        if self._is_learning:
            self._names[kind].add(text)
            self._stand_ins.update(dict.fromkeys(WORD.findall(text.lower()), ""))
        if self._is_learning or not self._hides or text.isdecimal() or text in UNIVERSAL:
            return text

        def stand_in(match: re.Match[str]) -> str:
            word = match[0]
            if word in keep or (keep and word.isdecimal()):
                return word
            found = self._stand_ins.get(word.lower(), REMOVED)
            return found if word == word.lower() else found.upper()

        return WORD.sub(stand_in, text)

    def learn(self, kind: str, text: str) -> None:
        """Of a name that is disguised in parts."""
        if self._is_learning:
            self._names[kind].add(text)

    def pattern(
        self, written: str, kind: str, convert: Callable[[str], str] | None = None
    ) -> tuple[str, ...]:
        """Patterns that match the stand-ins of just the names that this one matches."""
        convert = convert or self.name
        if not self._hides or not re.search(r"[*?[]", written):
            return (convert(written),)
        literal = self.name(re.sub(r"[][]", "", written))
        if self._is_learning:
            return (literal,)
        names = {name: convert(name) for name in self._names[kind]}
        meant = {names[name] for name in _matching(written, kind, names)}
        matched = set(_matching(literal, kind, names.values()))
        return (literal,) if matched == meant else tuple(sorted(meant)) or (REMOVED,)

    def address(self, written: str) -> str:
        """Of an interface or a network. Two stand-ins share as many leading bits as the real ones do."""
        try:
            interface = ip_interface(written)
        except ValueError:
            return REMOVED
        if not self._hides:
            return written
        bits = f"{int(interface.ip):0{interface.max_prefixlen}b}"
        flips = "".join(
            str(hashlib.sha256(self._salt + bits[:at].encode()).digest()[0] % 2) for at in range(len(bits))
        )
        return f"{type(interface.ip)(int(interface.ip) ^ int(flips, 2))}/{interface.network.prefixlen}"

    def claim(self, text: object) -> str:
        """The text of a lease, which names a machine."""
        with suppress(ValueError):
            shape = as_they_are("format seat until acting") | {"holder": self.name}
            return json.dumps(pick(shape, json.loads(str(text))))
        return ""

    def text(self, value: object) -> str:
        """An error or a log may quote anything, so only common words and known names are left of it."""
        if self._is_learning:
            return ""

        def known(match: re.Match[str]) -> str:
            core, before = match[0].rstrip(".:!?"), match.string[: match.start()]
            words, end = WORD.findall(core.lower()), match[0][len(core) :]
            is_name = all(word in self._stand_ins for word in words)
            if is_name and before.endswith(("'", '"')):
                return self.name(core) + end
            if core.lower() in COMMON_WORDS or PRIVILEGE.fullmatch(core) or re.fullmatch(r"\d{1,4}", core):
                return match[0]
            return self.name(core) + end if is_name else "..."

        return PHRASE.sub(known, " ".join(str(value).split())[:1000])


def _matching(pattern: str, kind: str, names: Collection[str]) -> list[str]:
    """As a rule's selector matches."""
    if kind == "node":
        return nodes_matching(pattern, names)
    fold = str if kind == "pool" else str.lower
    return [name for name in names if fnmatchcase(fold(name), fold(pattern))]


Shape = Mapping[str, "Shape"] | Callable[[Any], Any]


def plain(value: Any) -> Any:
    return value


def pick(shape: Shape, value: Any) -> Any:
    """Only what the shape names. It applies to each item of a list, and a tuple stands for several items."""
    if value is None:
        return None
    if isinstance(value, list):
        picked = (pick(shape, item) for item in value)
        return [item for one in picked for item in (one if isinstance(one, tuple) else (one,))]
    if callable(shape):
        return shape(value)
    if not isinstance(value, dict):
        return {}
    return {key: pick(shape[key], item) for key, item in value.items() if key in shape}


def mapping_of(keys: Callable[[str], str], values: Shape) -> Callable[[Any], Any]:
    return lambda given: {keys(key): pick(values, item) for key, item in dict(given).items()}


def as_they_are(keys: str) -> dict[str, Shape]:
    return dict.fromkeys(keys.split(), plain)
