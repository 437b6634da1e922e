"""Why something happened or did not, as data. `trimtab.text` has the sentence for each kind."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any, Self

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from trimtab.model.wording import label_of

MOST_WORKLOADS = 20  # in one fact: each move of a large rule would otherwise name all the others
MOST_LISTED = 5  # of a list that every workload or node repeats: as many as a sentence shows
# The JSON keys that hold a sentence, each with the key beside it that holds the cause.
CAUSE_KEYS = {
    "reason": "cause",
    "detail": "cause",
    "refusal": "cause",
    "also_held": "also_held_causes",
    "text": "cause",
    "held_back": "held_back_cause",
    "stage": "stage_cause",
    "reasons": "reason_causes",
    "left_out": "left_out_causes",
    "notes": "note_causes",
    "trouble": "trouble_cause",
    "verdict": "verdict_cause",
    "warnings": "warning_causes",
    **{
        key: f"{key}_cause"
        for key in (
            "avoided",
            "awaits",
            "hidden",
            "keep",
            "next_step",
            "no_shutdown",
            "node_bound",
            "protections_unread",
            "unread",
        )
    },
}


class Kind(StrEnum):
    """What a cause is about. Those in `model/kinds/` derive from it. In JSON, NO_ROOM is "no-room"."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[Any]) -> str:
        return name.lower().replace("_", "-")


class General(Kind):
    """The kinds that belong to no one subject."""

    ALL = auto()  # several causes, side by side
    MORE = auto()  # those left out of a long list
    QUOTED = auto()  # in JSON only: words that are not ours, such as a platform's error


@dataclass(frozen=True, slots=True)
class Named:
    """A workload as a cause names it."""

    id: str
    name: str = ""

    @property
    def label(self) -> str:
        return label_of(self.id, self.name)


@dataclass(frozen=True, slots=True)
class Remedy:
    """A setting that would lift a cause: with this value or, without one, a higher one."""

    setting: str  # its key in the config
    value: str | float | bool | None = None


Fact = str | float | bool | Named | Iterable[str] | Iterable[Named] | None


class Cause:
    """A kind with its facts, the causes behind it, and what would lift it. Never changed once made."""

    __slots__ = ("because", "facts", "kind", "remedies", "stored_text")

    def __init__(
        self, kind: Kind, /, *because: "str | Cause | None", remedies: Iterable[Remedy] = (), **facts: Fact
    ) -> None:
        self.kind: str = kind  # one that was read from a file may be another release's
        self.because: tuple[str | Cause, ...] = tuple(filter(None, because))
        self.remedies = tuple(remedies)
        self.facts: dict[str, Any] = {}
        self.stored_text: str | None = None  # the sentence that it was stored with, which then stands
        for name, fact in facts.items():
            if isinstance(fact, float):
                self.facts[name] = float(fact)  # numpy's do not compare as plain ones do
            elif isinstance(fact, str | int | Named):
                self.facts[name] = fact
            elif fact is not None:
                self.facts[name] = items = tuple(fact)
                if len(items) > MOST_WORKLOADS and isinstance(items[0], Named):
                    self.facts |= {name: items[:MOST_WORKLOADS], f"{name}_count": len(items)}

    @classmethod
    def all(cls, *parts: "str | Cause | None", most: int | None = None) -> "Cause":
        """These side by side, each once. Of none, a cause that is false and has no sentence."""
        kept = list(dict.fromkeys(one for part in parts if part for one in parts_of(part)))
        if most is not None and len(kept) > most + 1:
            kept[most:] = [cls(General.MORE, count=len(kept) - most)]
        return kept[0] if len(kept) == 1 and isinstance(kept[0], Cause) else cls(General.ALL, *kept)

    def find(self, kind: Kind) -> "Cause | None":
        """The first of that kind: itself, or one behind it."""
        return next((one for one in self.walk() if one.kind == kind), None)

    def walk(self) -> Iterator["Cause"]:
        yield self
        for one in self.because:
            if isinstance(one, Cause):
                yield from one.walk()

    def as_json(self) -> dict[str, Any]:
        data = {"kind": str(self.kind)} | {name: _fact_json(fact) for name, fact in self.facts.items()}
        if self.because:
            data["because"] = [reason_json(one) for one in self.because]
        if self.remedies:
            data["remedies"] = [
                {"setting": one.setting} | ({} if one.value is None else {"value": one.value})
                for one in self.remedies
            ]
        return data

    @classmethod
    def from_json(cls, data: object, text: object = None) -> Self:
        """Raises ValueError. Its kind is not checked, as its stored sentence needs no catalogue."""
        try:
            facts = dict(data)  # type: ignore[call-overload]
            kind, because, text = facts.pop("kind"), facts.pop("because", ()), facts.pop("reason", text)
            remedies = [Remedy(**one) for one in facts.pop("remedies", ())]
            facts = {name: _fact_from(fact) for name, fact in facts.items()}
            cause = cls(kind, *map(reason_from, because), remedies=remedies, **facts)
            hash(cause)
        except (TypeError, KeyError, ValueError, RecursionError):
            raise ValueError("is not a cause as trimtab writes it") from None
        cause.stored_text = text if isinstance(text, str) else str(kind)
        return cause

    def __getitem__(self, fact: str) -> Any:
        return self.facts[fact]

    def __bool__(self) -> bool:
        return self.kind != General.ALL or bool(self.because)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cause) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"Cause({self.as_json()})"

    def _key(self) -> object:
        return self.kind, frozenset(self.facts.items()), self.because, self.remedies

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            lambda data: data if isinstance(data, cls) else cls.from_json(data), core_schema.any_schema()
        )


def _reason_schema(source: object, handler: object) -> core_schema.CoreSchema:
    return core_schema.no_info_wrap_validator_function(
        lambda value, as_text: value if isinstance(value, Cause) else as_text(value),
        core_schema.str_schema(),
        serialization=core_schema.simple_ser_schema("any"),
    )


# A cause or, as text, words that are not ours: a platform's error, or a reason in someone's file.
Reason = Annotated[str | Cause, GetPydanticSchema(_reason_schema)]


def parts_of(reason: Reason) -> tuple[Reason, ...]:
    """What `Cause.all` has put side by side."""
    is_list = isinstance(reason, Cause) and reason.kind == General.ALL and reason.stored_text is None
    return reason.because if isinstance(reason, Cause) and is_list else (reason,)


def on_platform(reason: Reason, platform: str) -> Reason:
    """The same reason, to be told in that platform's words."""
    if not (platform and isinstance(reason, Cause) and reason.stored_text is None):
        return reason
    if reason.kind == General.ALL:
        return Cause.all(*(on_platform(part, platform) for part in reason.because))
    told = copy(reason)
    told.facts = reason.facts | {"platform": platform}
    return told


def without_remedies(reason: Reason) -> Reason:
    """For where they could not help. A stored sentence has the advice in it, and so is made anew."""
    if not isinstance(reason, Cause) or not any(one.remedies for one in reason.walk()):
        return reason
    return _bare(reason) if all(one.kind in _kinds() for one in reason.walk()) else reason


def _bare(cause: Cause) -> Cause:
    bare = copy(cause)
    bare.kind, bare.remedies, bare.stored_text = _kinds()[cause.kind], (), None
    bare.because = tuple(_bare(one) if isinstance(one, Cause) else one for one in cause.because)
    return bare


@cache
def _kinds() -> Mapping[str, Kind]:
    package = import_module("trimtab.model.kinds")
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
    return {kind.value: kind for family in Kind.__subclasses__() for kind in family}


def is_kind(reason: Reason | None, *kinds: Kind) -> bool:
    return isinstance(reason, Cause) and reason.kind in kinds


def reason_json(reason: Reason) -> dict[str, Any]:
    return reason.as_json() if isinstance(reason, Cause) else {"kind": General.QUOTED.value, "text": reason}


def reason_from(data: Any, text: object = None) -> Reason:
    """From what `reason_json` gave, and the sentence that was stored beside it. Raises ValueError."""
    if isinstance(data, Mapping) and data.get("kind") == General.QUOTED:
        return str(data.get("text") if text is None else text)
    return Cause.from_json(data, text)


def _fact_json(fact: Any) -> Any:
    if isinstance(fact, Named):
        return {"id": fact.id, "name": fact.name}
    return [_fact_json(item) for item in fact] if isinstance(fact, tuple) else fact


def _fact_from(data: Any) -> Any:
    if isinstance(data, dict):
        return Named(**data)
    return tuple(map(_fact_from, data)) if isinstance(data, list) else data
