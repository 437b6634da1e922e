"""Checks parsed data against a type, with errors that name the file, the key and the cause."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from trimtab.model.errors import InputError
from trimtab.model.wording import suggestion

T = TypeVar("T")
Schema = dict[str, Any]

MOST_PROBLEMS = 10
UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
PLAIN_CAUSES = {
    "missing": "is required",
    "tuple_type": "should be a list",
    "dict_type": "should be a mapping of keys to values",
    "model_type": "should be a mapping of keys to values",
    "dataclass_type": "should be a mapping of keys to values",
}


def validated(adapter: TypeAdapter[T], data: object, source: str) -> T:
    """Values are never quoted in the error: they may be secrets."""
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        schema = adapter.json_schema()
        details = error.errors(include_url=False, include_input=False)
        problems = [_describe(detail, schema) for detail in details[:MOST_PROBLEMS]]
        raise input_error(source, problems, len(details)) from None


def input_error(source: str, problems: Sequence[str], count: int = 0) -> InputError:
    lines = [f"{source}: {problem}" for problem in problems[:MOST_PROBLEMS]]
    if hidden := max(count, len(problems)) - len(lines):
        lines.append(f"{source}: and {hidden:,} more")
    return InputError("\n".join(lines))


def _describe(detail: ErrorDetails, schema: Schema) -> str:
    location = detail["loc"]
    if detail["type"] in UNKNOWN_KEY:
        cause = "unknown key" + suggestion(str(location[-1]), _keys_at(schema, location[:-1], schema))
    else:
        said = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
        cause = PLAIN_CAUSES.get(detail["type"], said)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return f"{key.removeprefix('.') or 'the file'}: {cause}"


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
