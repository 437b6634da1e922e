"""The notation of sentences.

{node}                      a name, a workload, a number, or a list as `a, b and c`
{nodes:or}                  `a, b or c`; `{nodes:all}` is not cut short, and `{nodes:words}` is `a b c`
{nodes:is/are}              the first word for one item or the number 1, else the second
{moves:count {MOVE}}        `3 migrations`
{short_by:amount}           in the unit of the fact `resource`; `{size:bytes}` is always bytes
{load:percent}  {spread:points}  {waited:duration}  {until:time}  {resource:title}
{resource:by-mode}          `assignable memory` if the fact `mode` is `assigned`
{value:figure}              a query's value, to six digits
{process:plain}  {began:date}      a number without commas, and a time with its date
{WORKLOAD} {NODE} {MOVE} {TO_MOVE} {MOVING} {MOVED}      the platform's own words
{KEY:nodes.ignore}  {KEY:{setting}}      a setting, as the user's own file calls it
{remedy}                    the remedies, as imperatives
[, as {absent} is down]     left out unless each fact in it is there and not empty
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from string import Formatter
from typing import Any

from trimtab.model.cause import Named
from trimtab.model.wording import amount_text, counted, duration_text, listed, number_text
from trimtab.text.voice import key_in_file

OPTIONAL = re.compile(r"\[([^][]*)\]")
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")  # strftime's follow the locale


def fill(template: str, facts: Mapping[str, Any]) -> str:
    pieces: list[str] = []
    for condition, literal, name, spec in _parsed(template):
        if not condition or has_all(condition, facts):
            pieces += literal, name and _formatted(name, spec and fill(spec, facts), facts)
    return "".join(pieces)


def has_all(template: str, facts: Mapping[str, Any]) -> bool:
    return all(facts.get(name, "") not in ("", ()) for name in slots_of(template))


@cache
def slots_of(template: str) -> frozenset[str]:
    found = ((name, spec or "") for _, name, spec, _ in Formatter().parse(template) if name)
    return frozenset(
        slot for name, spec in found for slot in (name, *slots_of(spec), *["resource"] * (spec == "amount"))
    ) - {"KEY"}


@cache
def _parsed(template: str) -> tuple[tuple[str, str, str, str], ...]:
    """Each piece as the optional part that it is in, its literal text, its fact and its notation."""
    return tuple(
        (part if index % 2 else "", literal, name or "", spec or "")
        for index, part in enumerate(OPTIONAL.split(template))
        for literal, name, spec, _ in Formatter().parse(part)
    )


def _formatted(name: str, spec: str, facts: Mapping[str, Any]) -> str:
    if name == "KEY":
        return key_in_file(spec)
    fact = facts[name]
    count: int = facts.get(f"{name}_count", len(fact)) if isinstance(fact, tuple) else fact
    if spec.startswith("count "):
        return counted(count, spec.removeprefix("count "))
    if "/" in spec:
        return spec.split("/")[count != 1]
    if spec == "words":
        return " ".join(fact)
    if spec == "all":
        return listed(map(_plain, fact), most=len(fact), count=count)
    if isinstance(fact, tuple):
        return listed(map(_plain, fact), spec or "and", count=count)
    return _in_unit(fact, spec, facts) if spec else _plain(fact)


def _in_unit(fact: Any, unit: str, facts: Mapping[str, Any]) -> str:
    match unit:
        case "amount" | "bytes":
            return amount_text(facts["resource"] if unit == "amount" else "memory", fact)
        case "percent":
            return f"{number_text(fact)}%"
        case "figure":
            return f"{fact:.6g}"
        case "points":
            return f"{fact:.1f}"
        case "duration":
            return duration_text(fact)
        case "time":
            moment = datetime.fromtimestamp(fact, UTC).astimezone()
            return f"{DAYS[moment.weekday()]} {moment:%H:%M %Z}"
        case "date":
            return f"{datetime.fromtimestamp(fact, UTC).astimezone():%Y-%m-%d %H:%M}"
        case "plain":
            return str(fact)
        case "by-mode":
            return f"assignable {fact}" if facts.get("mode") == "assigned" else str(fact)
        case "title":
            return "CPU" if fact == "cpu" else str(fact[:1].upper() + fact[1:])
    raise ValueError(f"a sentence has the unknown notation '{unit}'")


def _plain(fact: Any) -> str:
    if isinstance(fact, Named):
        return fact.label
    return fact if isinstance(fact, str) else number_text(fact, 2)
