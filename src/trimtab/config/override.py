"""One setting given on the command line. It imports nothing, so that --help is quick."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Override:
    """Text replaces the setting. A list, from a flag that can be repeated, adds to it."""

    flag: str
    key: str  # section.name
    value: str | list[str]
