"""YAML as plain data whose scalars are all still text.

Only the settings know whether `0123` or `no` is a number, a switch or somebody's password.
"""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import yaml

from trimtab.model.errors import InputError

MAX_DEPTH = 20
MAX_VALUES = 50_000  # with aliases expanded
TAG = "tag:yaml.org,2002:"
ADVICE = "Use plain spaces, not tabs or no-break spaces, and put quotes around special characters"


class _BoundedLoader(yaml.SafeLoader):
    tags: tuple[str, ...] = ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")

    def __init__(self, content: bytes, repeats: list[str] | None) -> None:
        super().__init__(content)
        self._repeats = repeats
        self._depth = 0
        self._values = 0
        self._expanded: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, *(TAG + name for name in self.tags)):
            _refuse(event.start_mark, "a value that starts with ! needs quotes")
        if self._depth == MAX_DEPTH:
            _refuse(event.start_mark, f"nested deeper than the limit of {MAX_DEPTH} levels")
        before = self._values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._values += 1
            self._expanded[node] = self._values - before
            _check_keys(node, self._repeats)
        elif node in self._expanded:
            self._values += self._expanded[node]
        else:
            _refuse(event.start_mark, "an alias refers to the value that holds it")
        if self._values > MAX_VALUES:
            _refuse(event.start_mark, f"more than the limit of {MAX_VALUES:,} values, with aliases expanded")
        return node

    def parse_flow_mapping_empty_value(self) -> NoReturn:
        # {tolerance:5} and {password: a,b} are valid YAML, but not what their author meant.
        _refuse(self.get_mark(), f"an entry inside {{...}} lacks ': '. {ADVICE}")


class _PlainLoader(_BoundedLoader):
    tags = ("str",)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return tag if tag.removeprefix(TAG) in ("map", "seq", "null", "merge") else f"{TAG}str"

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if not _blank(value)}

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        return [item for item in super().construct_sequence(node, deep) if not _blank(item)]


def parse_yaml(content: bytes, source: str, repeats: list[str] | None = None) -> object:
    """Blank values are left out. Errors name the line but never quote it: it may hold a secret.

    A repeated key is an error, unless there is a list to report it in. The last value then counts.
    """
    with _worded_errors(source):
        return _PlainLoader(content, repeats).get_single_data()


def compose_yaml(content: bytes, source: str, repeats: list[str]) -> yaml.Node | None:
    """Within the same limits, but as nodes, which keep their lines and YAML's own types."""
    with _worded_errors(source):
        return _BoundedLoader(content, repeats).get_single_node()


@contextmanager
def _worded_errors(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except yaml.MarkedYAMLError as error:
        # PyYAML puts the offending text in quotes.
        said = ": ".join(filter(None, (error.context, error.problem)))
        problem = re.sub(r"""["'].*["']""", "...", said)
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}: line {line}: not valid YAML ({problem}). {ADVICE}") from None
    except yaml.reader.ReaderError as error:
        cause = f"unreadable character at position {error.position}; save the file as UTF-8 text"
        raise InputError(f"{source}: {cause}") from None


def _check_keys(node: yaml.Node, repeats: list[str] | None) -> None:
    if not isinstance(node, yaml.MappingNode):
        return
    first_lines: dict[str, int] = {}
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            _refuse(key.start_mark, "a key should be a plain name; a value that starts with { needs quotes")
        if key.value in first_lines:
            cause = f"the key '{key.value}' is already set on line {first_lines[key.value]}"
            if repeats is None:
                _refuse(key.start_mark, cause)
            repeats.append(f"line {key.start_mark.line + 1}: {cause}")
        first_lines[key.value] = key.start_mark.line + 1


def _blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _refuse(mark: Any, cause: str) -> NoReturn:
    raise InputError(f"line {mark.line + 1}: {cause}")
