"""From the flags that describe what does not exist, a node or a guest, to the planner's values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from trimtab.config.values import Size
from trimtab.model.errors import InputError
from trimtab.model.snapshot import Amount, Snapshot
from trimtab.model.validation import validated
from trimtab.planning.what_if import NewNode, with_failures, with_nodes


class GuestSizes(BaseModel):
    """The sizes that the flags give for a new guest."""

    model_config = ConfigDict(extra="forbid")

    memory: Annotated[Size, Field(gt=0)] | None = None
    cpu: Annotated[Amount, Field(gt=0)] | None = None
    disk: Annotated[Size, Field(gt=0)] | None = None

    def amounts(self) -> dict[str, float]:
        return {name: float(amount) for name in GuestSizes.model_fields if (amount := getattr(self, name))}


class NodeSizes(GuestSizes):
    """The sizes that `--add-node` gives, or the node to copy them from."""

    like: Annotated[str, Field(min_length=1)] | None = None


@dataclass(frozen=True, slots=True)
class WhatIf:
    """The nodes that are assumed to fail or to be added."""

    fail: Sequence[str] = ()
    add: Sequence[NewNode] = ()

    def __bool__(self) -> bool:
        return bool(self.fail or self.add)

    def applied(self, snapshot: Snapshot) -> Snapshot:
        return with_failures(with_nodes(snapshot, self.add), self.fail)


def what_if(fail: Sequence[str] | None, add_node: Sequence[str] | None) -> WhatIf:
    return WhatIf(fail or (), [_new_node(written) for written in add_node or ()])


def guest_size(given: Mapping[str, str | None]) -> dict[str, float]:
    """`given` has each flag's text, by resource."""
    size: dict[str, float] = {}
    for name, text in given.items():
        size |= validated(TypeAdapter(GuestSizes), {name: text}, f"--{name}").amounts()
    return size


def _new_node(written: str) -> NewNode:
    name, colon, rest = (part.strip() for part in written.partition(":"))
    pairs = [tuple(part.strip() for part in item.partition("=")) for item in rest.split(",")] if colon else []
    fields = {key: value for key, equals, value in pairs if equals}
    if not name or "=" in name or "," in name or len(fields) < len(pairs):
        raise InputError(
            f"--add-node: '{written}' should be NAME, NAME:like=OTHER or NAME:memory=256GiB,cpu=64, "
            "with each key once"
        )
    sizes = validated(TypeAdapter(NodeSizes), fields, f"--add-node {name}")
    return NewNode(name=name, like=sizes.like, capacity=sizes.amounts())
