"""A policy's YAML as a tree that knows its lines."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from trimtab.config.yaml_text import TAG, compose_yaml
from trimtab.model.errors import InputError

MAX_BYTES = 2**20
MAX_TEXT = 4 * 2**20  # characters, once aliases or templates are expanded
LONGEST_NUMBER = 100
NUMERAL = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


class PolicyProblem(Exception):
    """Something wrong on a line. Whoever knows the file's name makes an InputError of it."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@dataclass(frozen=True, slots=True)
class Item:
    """A value in a policy's YAML, with the line that it is on."""

    line: int
    value: Any = None  # a scalar as YAML types it, a list of items, or a dict of items by their keys' text
    text: str = ""  # a scalar as it is written
    key: object = None  # its key as YAML types it
    block: bool = False  # its text keeps its lines, which start below `line`

    @property
    def blank(self) -> bool:
        return self.value in (None, [], {}) or (isinstance(self.value, str) and not self.value.strip())

    def data(self) -> Any:
        if isinstance(self.value, dict):
            return {item.key: item.data() for item in self.value.values()}
        return [item.data() for item in self.value] if isinstance(self.value, list) else self.value

    def as_written(self) -> Any:
        """Scalars stay text, as in a config, since YAML takes 18:00 for the number 1080."""
        if isinstance(self.value, dict):
            return {key: item.as_written() for key, item in self.value.items() if item.value is not None}
        return [item.as_written() for item in self.value] if isinstance(self.value, list) else self.text

    def mapping(self, what: str) -> dict[str, "Item"]:
        if not (self.blank or isinstance(self.value, dict)):
            raise PolicyProblem(self.line, f"{what}: should be a mapping of keys to values")
        return {} if self.blank else dict(self.value)

    def items(self) -> list["Item"]:
        """One value counts as a list of one."""
        entries = self.value if isinstance(self.value, list) else [self]
        return [item for item in entries if not item.blank]

    def words(self, what: str) -> str:
        if isinstance(self.value, list | dict):
            raise PolicyProblem(self.line, f"{what}: should be text; put quotes around it")
        return "" if self.blank else self.text.strip()

    def whole(self, what: str, most: int) -> int:
        number = number_in(self.value)
        if number is None or isinstance(number, bool) or not 0 <= number <= most or number % 1:
            raise PolicyProblem(self.line, f"{what:.60}: should be a whole number from 0 to {most:,}")
        return int(number)

    def get(self, key: str) -> "Item":
        found: Item | None = self.value.get(key) if isinstance(self.value, dict) else None
        return found or Item(self.line)


def number_in(value: object) -> int | float | None:
    """A number, also where it is written as text. '007' is taken for a name."""
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and len(value) <= LONGEST_NUMBER and NUMERAL.fullmatch(text := value.strip()):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return None


def parse_document(content: bytes, source: str, notes: list[str]) -> Item:
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB")
    node = compose_yaml(content, source, notes)
    return _Builder().item(node, node.start_mark.line + 1) if node else Item(1)


class _Builder:
    def __init__(self) -> None:
        self._constructor = yaml.constructor.SafeConstructor()
        self._characters = 0

    def item(self, node: yaml.Node, line: int, key: object = None) -> Item:
        if isinstance(node, yaml.SequenceNode):
            return Item(line, [self.item(one, one.start_mark.line + 1) for one in node.value], key=key)
        if isinstance(node, yaml.MappingNode):
            try:
                self._constructor.flatten_mapping(node)
            except yaml.YAMLError:
                raise PolicyProblem(line, "<< should name a mapping, or a list of mappings") from None
            entries = {
                name.value: self.item(value, name.start_mark.line + 1, self._scalar(name))
                for name, value in node.value
            }
            return Item(line, entries, key=key)
        block = getattr(node, "style", None) == "|"
        return Item(node.start_mark.line + 1, self._scalar(node), node.value, key, block)

    def _scalar(self, node: yaml.Node) -> object:
        line, kind = node.start_mark.line + 1, node.tag.removeprefix(TAG)
        self._characters += len(node.value)
        if self._characters > MAX_TEXT:
            raise PolicyProblem(
                line, f"more than the limit of {MAX_TEXT >> 20} MiB of text, with aliases expanded"
            )
        if re.search("[\ud800-\udfff\0]", node.value):
            raise PolicyProblem(line, "an escape that stands for no character")
        if kind not in ("int", "float", "bool", "null") or len(node.value) > LONGEST_NUMBER:
            return node.value
        try:
            return self._constructor.construct_object(yaml.ScalarNode(node.tag, node.value.strip()))
        except (ValueError, LookupError):
            raise PolicyProblem(line, f"the value is not a valid !!{kind}") from None
