"""Checks parsed data against a type, with errors that name the file, the key and the cause."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, SchemaValidator

from trimtab.model.errors import InputError
from trimtab.model.wording import suggestion

T = TypeVar("T")
Schema = dict[str, Any]

MOST_PROBLEMS = 10
# Every error takes memory, and the library aborts the process when that runs out.
MOST_VALUES_IN_FULL = 50_000  # in larger data, each list is checked only as far as its first bad entry
MOST_KEYS = 200_000
COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
PLAIN_CAUSES = {
    "missing": "is required",
    "tuple_type": "should be a list",
    "dict_type": "should be a mapping of keys to values",
    "model_type": "should be a mapping of keys to values",
    "dataclass_type": "should be a mapping of keys to values",
}


class InvalidData(InputError):
    """Data that does not fit its type, with the first problem and the keys that lead to it."""

    def __init__(self, message: str, location: Sequence[int | str], problem: str) -> None:
        super().__init__(message)
        self.location, self.problem = location, problem


def validated(adapter: TypeAdapter[T], data: object, source: str) -> T:
    """Values are never quoted in the error: they may be secrets."""
    is_large = _size(data, source) > MOST_VALUES_IN_FULL
    validator = SchemaValidator(_fail_fast(adapter.core_schema)) if is_large else adapter
    try:
        checked: T = validator.validate_python(data)
    except ValidationError as error:
        schema = adapter.json_schema()
        details = error.errors(include_url=False, include_input=False)
        found = [(detail["loc"], _problem(detail, schema)) for detail in details[:MOST_PROBLEMS]]
        problems = [f"{key_path(location) or 'the file'}: {problem}" for location, problem in found]
        raise InvalidData(_message(source, problems, len(details)), *found[0]) from None
    return checked


def input_error(source: str, problems: Sequence[str]) -> InputError:
    return InputError(_message(source, problems, len(problems)))


def key_path(location: Sequence[int | str]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(
        "."
    )


def _message(source: str, problems: Sequence[str], count: int) -> str:
    lines = [f"{source}: {problem}" for problem in problems[:MOST_PROBLEMS]]
    if hidden := max(count, len(problems)) - len(lines):
        lines.append(f"{source}: and {hidden:,} more")
    return "\n".join(lines)


def _size(data: object, source: str) -> int:
    """How many values it holds."""
    size, level = 0, [data]
    while level:
        mappings = [each for each in level if isinstance(each, dict)]
        if max(map(len, mappings), default=0) > MOST_KEYS:
            raise InputError(f"{source}: a mapping has more than the limit of {MOST_KEYS:,} keys")
        lists = [each for each in level if isinstance(each, list)]
        level = [*chain.from_iterable(map(dict.values, mappings)), *chain.from_iterable(lists)]
        size += len(level)
    return size


def _fail_fast(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_fail_fast(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: value if key == "default" else _fail_fast(value) for key, value in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in COLLECTIONS else copy


def _problem(detail: ErrorDetails, schema: Schema) -> str:
    location = detail["loc"]
    if detail["type"] in UNKNOWN_KEY:
        return "unknown key" + suggestion(str(location[-1]), _keys_at(schema, location[:-1], schema))
    said = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return PLAIN_CAUSES.get(detail["type"], said)


def _keys_at(schema: Schema, location: Sequence[int | str], root: Schema) -> Iterator[str]:
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    for option in schema.get("anyOf", ()):
        yield from _keys_at(option, location, root)
    keys = schema.get("properties", {})
    if not location:
        yield from keys
        return
    inner = keys.get(location[0]) or schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict):
        yield from _keys_at(inner, location[1:], root)
