"""The rule that a guest's tag stands for: ours, ProxLB's, or one that only comes close to either."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import cast

from trimtab.compat.proxlb import tags as proxlb
from trimtab.model.selectors import TAG
from trimtab.model.user_rule import RuleKind, UserRule

OURS, SOFT = "trimtab_", "trimtab_soft_"
OWN_WORDS = {
    "affinity": ("affinity",),
    "anti-affinity": ("anti_affinity", "anti-affinity", "antiaffinity"),
    "node-affinity": ("pin_", "node_affinity_", "node-affinity_"),
    "drain-only": ("drain_only", "drain-only"),
    "ignore": ("ignore",),
}
PREFIXES = {
    **{prefix: kind for kind, prefixes in proxlb.PREFIXES.items() for prefix in prefixes},
    **{start + word: kind for start in (OURS, SOFT) for kind, words in OWN_WORDS.items() for word in words},
}
# What follows the program's name, without separators, and the word that was probably meant.
LOOKALIKES = {
    "ignore": "ignore",
    "drainonly": "drain_only",
    "drain": "drain_only",
    "antiaffinity": "anti_affinity",
    "exclude": "anti_affinity",
    "affinity": "affinity",
    "include": "affinity",
    "nodeaffinity": "pin",
    "pinned": "pin",
    "pin": "pin",
}
PROGRAMS = {"trimtab": "trimtab", "proxlb": "plb", "plb": "plb"}
SEPARATORS = re.compile(r"[-_.+]+")
ALIKE = 0.8


@lru_cache(maxsize=4096)
def rule_of_tag(tag: str) -> UserRule | None:
    """`tag` is in lower case. One that resembles a rule holds its guests, as a guess could move them."""
    guests = (TAG + tag,)
    if meaning := _meaning(tag):
        kind, rest = meaning
        nodes, strict = (rest,) if kind == "node-affinity" else (), not tag.startswith(SOFT)
        return UserRule(name=tag, kind=kind, source="tag", guests=guests, nodes=nodes, strict=strict)
    meant = _resembled(tag)
    if not (meant or tag.startswith(OURS)):
        return None
    may_drain = not meant or meant.startswith(f"{OURS}drain_only")
    kind = "drain-only" if may_drain else "ignore"
    return UserRule(name=tag, kind=kind, source="tag", guests=guests, resembles=meant)


def is_unknown(tag: str) -> bool:
    """Whether it is addressed to a balancer, or nearly so, and has no meaning."""
    rule = rule_of_tag(tag)
    return rule.resembles is not None if rule else tag.startswith("plb_")


def group_of(tag: str) -> tuple[RuleKind, str] | None:
    """What two spellings of one affinity or anti-affinity group have in common."""
    meaning = _meaning(tag)
    if meaning and meaning[0] in ("affinity", "anti-affinity"):
        return meaning[0], SEPARATORS.sub("", meaning[1])
    return None


def _meaning(tag: str) -> tuple[RuleKind, str] | None:
    found = (
        (cast(RuleKind, kind), tag[len(start) :]) for start, kind in PREFIXES.items() if tag.startswith(start)
    )
    return next(found, None)


def _resembled(tag: str) -> str:
    """The tag that was probably meant, or nothing."""
    best, meant = 0.0, ""
    for program, words in _after_program(SEPARATORS.split(tag)):
        start, words = (SOFT, words[1:]) if words[0] == "soft" else (f"{program}_", words)
        for count in range(1, min(len(words), 3) + 1):
            for lookalike, word in LOOKALIKES.items():
                if (score := _likeness("".join(words[:count]), lookalike)) > best:
                    rest = words[count:] or ["NODE"] * (word == "pin")
                    best, meant = score, "_".join([(OURS if word == "drain_only" else start) + word, *rest])
    return meant


def _after_program(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each way in which the tag begins with a balancer's name, with the words that follow it."""
    for written, program in PROGRAMS.items():
        if words[0].startswith(written) and words[0] != written:
            yield program, [words[0].removeprefix(written), *words[1:]]
        for count in (1, 2):
            if words[count:] and _likeness("".join(words[:count]), written):
                yield program, words[count:]


def _likeness(written: str, word: str) -> float:
    """0 unless it is a slip of the pen. With one letter changed, a short word is another word."""
    if sorted(written) == sorted(word):
        return 1 if written == word else 0.95
    ratio = SequenceMatcher(None, written, word).ratio() if len(word) > 5 else 0
    return ratio if ratio >= ALIKE else 0
