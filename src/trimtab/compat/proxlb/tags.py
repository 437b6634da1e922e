"""What a guest's plb_* tags ask for, in the spellings of every ProxLB release."""

import re
from dataclasses import dataclass

TOGETHER = ("plb_affinity", "plb_include_")
APART = ("plb_anti_affinity", "plb_antiaffinity", "plb_exclude_")
IGNORE = ("plb_ignore",)
PIN = "plb_pin_"
KNOWN = (*TOGETHER, *APART, *IGNORE, PIN)


@dataclass(frozen=True, slots=True)
class Tags:
    """Whole tags, in lower case. A group's tag is also the name of its rule in a snapshot."""

    together: tuple[str, ...]
    apart: tuple[str, ...]
    ignore: tuple[str, ...]
    pins: tuple[str, ...]  # any one of their nodes will do
    unknown: tuple[str, ...]  # these begin with plb_ and mean nothing


def parse_tags(text: str) -> Tags:
    tags = sorted({tag for tag in re.split(r"[;,\s]+", text.lower()) if tag.startswith("plb_")})

    def starting(*prefixes: str) -> tuple[str, ...]:
        return tuple(tag for tag in tags if tag.startswith(prefixes))

    unknown = tuple(tag for tag in tags if not tag.startswith(KNOWN))
    return Tags(starting(*TOGETHER), starting(*APART), starting(*IGNORE), starting(PIN), unknown)


def pinned_node(tag: str) -> str:
    """As written; `match_node` finds the node that is meant."""
    return tag.removeprefix(PIN)
