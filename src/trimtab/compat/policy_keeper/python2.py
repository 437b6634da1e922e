"""Turns a rule in Python 2 into Python 3. Every line keeps its number."""

import io
import re
import tokenize
from collections.abc import Iterator
from tokenize import TokenInfo

LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)
DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def without_future_imports(code: str) -> str:
    """They change nothing in Python 3, and could not follow the sandbox's own first line."""
    return re.sub(r"(?m)^from __future__ import \w[\w, ]*", "pass", code)


def with_print_calls(code: str) -> str:
    try:
        statements = list(_print_statements(code))
    except (tokenize.TokenError, SyntaxError):
        return code  # the parser says it better
    lines = code.split("\n")
    for first, *rest in reversed(statements):
        last = rest[-1] if rest else first
        closing = " end=' ')" if last.string == "," else ")"
        for (row, column), text in ((last.end, closing), (first.end, "(")):
            lines[row - 1] = lines[row - 1][:column] + text + lines[row - 1][column:]
    return "\n".join(lines)


def _print_statements(code: str) -> Iterator[list[TokenInfo]]:
    statement: list[TokenInfo] = []
    outermost: list[str] = []  # its tokens outside brackets, and those brackets
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type in LAYOUT:
            continue
        if token.type in (tokenize.NEWLINE, tokenize.ENDMARKER) or (not depth and token.string in (";", ":")):
            is_call = outermost[1:] == ["(", ")"]
            if outermost[:1] == ["print"] and not is_call and outermost[1:2] != ["="]:
                yield statement
            statement, outermost = [], []
            continue
        before, depth = depth, depth + DEPTHS.get(token.string, 0)
        statement.append(token)
        if not before or not depth:
            outermost.append(token.string)
