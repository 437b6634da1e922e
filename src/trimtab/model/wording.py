"""Amounts, durations and lists as messages write them."""

from collections.abc import Iterable
from difflib import get_close_matches

BYTE_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def amount_text(resource: str, amount: float) -> str:
    if resource in ("memory", "disk", "ephemeral-storage") or resource.startswith("storage:"):
        unit, size = next((pair for pair in BYTE_UNITS if amount >= pair[1]), ("bytes", 1))
        return f"{number_text(amount / size)} {unit}"
    text = number_text(amount, digits=2)
    return f"{text} {'core' if text == '1' else 'cores'}" if resource == "cpu" else text


def number_text(number: float, digits: int = 1) -> str:
    return f"{number:,.{digits}f}".rstrip("0").rstrip(".")


def duration_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    parts = {"h": minutes // 60, "min": minutes % 60} if minutes >= 60 else {"min": minutes, "s": rest}
    return " ".join(f"{count} {unit}" for unit, count in parts.items() if count) or "0 s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], joiner: str = "and", most: int = 5, count: int = 0) -> str:
    """`a, b and c`, cut short where the list is long. `count` is its length, if these are not all."""
    items = list(names)
    if (count := max(count, len(items))) > most:
        items[most - 1 :] = [f"{count - most + 1:,} more"]
    return f"{', '.join(items[:-1])} {joiner} {items[-1]}" if len(items) > 1 else "".join(items)


def label_of(key: str, name: str) -> str:
    """How messages name a workload: names are not unique, so the id is always there."""
    adds_nothing = name in ("", key) or key.endswith(f"/{name}")
    return key if adds_nothing else f"{name} ({key})"


def owner_names(owner: str | None) -> tuple[str, ...]:
    """`shop/Deployment/web` also goes by `shop/web` and `web`."""
    if not owner:
        return ()
    parts = owner.split("/")
    return owner, f"{parts[0]}/{parts[-1]}", parts[-1]


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    return next((by_folded[close] for close in get_close_matches(word.casefold(), by_folded, n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A hint to append to a message, or nothing if no known word is close."""
    return f"; did you mean '{close}'?" if (close := closest(word, known)) else ""


def escaped(words: str) -> str:
    """So that a name cannot steer a terminal, or begin a line of its own in a log."""
    if words.isprintable():
        return words
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in words)
