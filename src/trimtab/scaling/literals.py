"""Values leave the sandbox as text, so that writing them out counts against the rule's own limits."""

import ast
import math
from typing import Any

MAX_CHARACTERS = 65_536
MAX_DEPTH = 20
NAMED = {"nan": math.nan, "inf": math.inf}


def literal_value(text: str) -> Any:
    """The value whose repr this is. Raises ValueError with a cause that follows the value's name."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"is longer than the limit of {MAX_CHARACTERS:,} characters, written out")
    try:
        return _value(ast.parse(text, mode="eval").body, 0)
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        levels = f"at most {MAX_DEPTH} levels of lists, tuples, sets and dicts"
        raise ValueError(f"should be None, a number or text, or {levels} of those") from None


def _value(node: ast.expr | None, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    match node:
        case ast.Constant(value) if value is not ...:  # which is how a list that holds itself is written
            return value
        case ast.Name(name) if name in NAMED:
            return NAMED[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, depth)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            kind = {"List": list, "Tuple": tuple, "Set": set}[type(node).__name__]
            return kind(_value(item, depth + 1) for item in items)
        case ast.Call(ast.Name("set"), []):
            return set()
        case ast.Dict(keys, values):
            return {_value(k, depth + 1): _value(v, depth + 1) for k, v in zip(keys, values, strict=True)}
    raise TypeError
