"""How far a roll has come. It is stored before each step that must not be taken twice."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter, ValidationError

from trimtab.control.errors import JournalError

Nodes = tuple[str, ...]
Stage = Literal[
    "pending",  # nothing was done to the group yet
    "draining",
    "command",  # it was started, and not seen to end
    "failed",  # it ended with an error
    "waiting",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    format: Literal["trimtab-roll-state/1"] = "trimtab-roll-state/1"
    command: str  # only a digest, as its arguments may hold a secret
    began_at: float
    groups: tuple[Nodes, ...]  # those left
    stage: Stage = "pending"  # of the first
    done: Nodes = ()

    @property
    def under_way(self) -> Nodes:
        return self.groups[0] if self.groups and self.stage != "pending" else ()

    def advanced(self) -> Self:
        return replace(self, groups=self.groups[1:], stage="pending", done=self.done + self.groups[0])

    def narrowed(self, nodes: Collection[str], at_once: int | None) -> Self:
        """To these nodes. A group that is under way is not split."""
        first, *later = (tuple(name for name in group if name in nodes) for group in self.groups)
        kept = [first] if first and self.under_way else []
        for group in later if kept else [first, *later]:
            size = at_once or len(group) or 1
            kept += [group[start : start + size] for start in range(0, len(group), size)]
        return replace(self, groups=tuple(kept), stage=self.stage if first else "pending")


RECORD = TypeAdapter(Record)


def digest(command: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(command)).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Store:
    path: Path
    write: Callable[[Path, bytes], None]  # all or nothing

    def load(self) -> Record | None:
        try:
            return RECORD.validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise JournalError(
                f"{self.path} is damaged, or from a newer trimtab. It says how far a roll has come; "
                "remove it only once you know which nodes are done"
            ) from None

    def save(self, record: Record) -> None:
        """A roll that has ended leaves nothing."""
        try:
            if record.groups:
                self.write(self.path, RECORD.dump_json(record))
            else:
                self.path.unlink(missing_ok=True)
        except OSError as error:
            raise JournalError(f"cannot write {self.path}: {error.strerror}") from error
