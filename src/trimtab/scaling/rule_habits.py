"""What a rule's code shows about its inputs: which it expects to be absent, and which it takes for text."""

import ast
from collections.abc import Iterable, Iterator

CATCH_NONE = ("TypeError", "Exception", "BaseException")
TAKE_TEXT = ("len", "startswith", "endswith", "split", "replace", "strptime")


def checked_for_none(tree: ast.AST) -> frozenset[str]:
    """A bare `if X` does not count: its author may have thought only of zero."""
    conditions = {
        part
        for node in ast.walk(tree)
        if isinstance(node, ast.If | ast.IfExp | ast.While)
        for part in _conditions(node.test)
    }
    return _with_origins(tree, (name for node in ast.walk(tree) for name in _none_checks(node, conditions)))


def checked_for_nan(tree: ast.AST) -> frozenset[str]:
    names = list(_arguments(tree, ("isnan", "isfinite")))
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.Name(left), [ast.Eq() | ast.NotEq()], [ast.Name(right)]) if left == right:
                names.append(left)
    return _with_origins(tree, names)


def checked_for_infinity(tree: ast.AST) -> frozenset[str]:
    return _with_origins(tree, _arguments(tree, ("isinf", "isfinite")))


def used_as_text(tree: ast.AST) -> frozenset[str]:
    names = set(_arguments(tree, TAKE_TEXT))
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name(name)) | ast.Subscript(ast.Name(name)):
                names.add(name)
            case ast.BinOp(left, ast.Add(), right) | ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                if _is_text(left) or _is_text(right):
                    names.update(_named(left), _named(right))
    return frozenset(names)


def _none_checks(node: ast.AST, conditions: set[ast.expr]) -> Iterator[str]:
    match node:
        case ast.Compare(left, [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()]):
            sides = [part for side in (left, *node.comparators) for part in _elements(side)]
            if any(isinstance(side, ast.Constant) and side.value is None for side in sides):
                yield from (name for side in sides for name in _named(side))
        case ast.BoolOp(ast.Or(), [*tried, _]) if node not in conditions:
            yield from (name for one in tried for name in _named(one))
        case ast.IfExp(ast.Name(name), ast.Name(same)) if name == same:
            yield name
        case ast.If(ast.UnaryOp(ast.Not(), ast.Name(name)), [ast.Assign([ast.Name(same)]), *_]):
            yield from {name} & {same}
        case ast.Call(ast.Name("isinstance"), [ast.Name(name), _]):
            yield name
        case ast.Try(body, handlers) if any(map(_catches_none, handlers)):
            yield from (one.id for line in body for one in ast.walk(line) if isinstance(one, ast.Name))


def _catches_none(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or any(name in CATCH_NONE for name in _named(handler.type))


def _conditions(test: ast.expr) -> Iterator[ast.expr]:
    yield test
    if isinstance(test, ast.UnaryOp):
        yield from _conditions(test.operand)
    for part in test.values if isinstance(test, ast.BoolOp) else ():
        yield from _conditions(part)


def _with_origins(tree: ast.AST, checked: Iterable[str]) -> frozenset[str]:
    """To check `x` after `x = LOAD`, or in `for x in (A, B)`, is to check those."""
    direct = frozenset(checked)
    names = set(direct)
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(name)], origin) if name in direct:
                names.update(_named(origin))
            case ast.For(ast.Name(name), origin) | ast.comprehension(ast.Name(name), origin):
                if name in direct and isinstance(origin, ast.Tuple | ast.List):
                    names.update(_named(origin))
    return frozenset(names)


def _arguments(tree: ast.AST, functions: tuple[str, ...]) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [ast.Name(first), *_]):
                if name in functions:
                    yield first


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.Constant(str()) | ast.JoinedStr() | ast.Call(ast.Name("str")):
            return True
        case ast.BinOp(left, ast.Add(), right):
            return _is_text(right) or _is_text(left)
    return False


def _elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _named(node: ast.expr) -> list[str]:
    return [one.id for one in _elements(node) if isinstance(one, ast.Name)]
