"""A scaling rule, parsed once at load."""

import ast
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.scaling import rule_habits
from trimtab.scaling.document import Item, Problem
from trimtab.scaling.python2 import with_print_calls, without_future_imports

MAX_CHARACTERS = 32_000
LEGACY_COUNT = "instances"
FORECAST, USUAL_AHEAD, MOST_AHEAD = "forecast", 300, 43_200  # seconds
UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.Delete: "del; use pop() or a slice",
    ast.Yield: "yield; build a list",
    ast.YieldFrom: "yield; build a list",
}


@dataclass(frozen=True, slots=True)
class Rule:
    code: str  # Python 3
    line: int
    block: bool  # its lines are those below `line`
    output: str  # the variable that it leaves the count in
    reads: frozenset[str]
    writes: frozenset[str]
    checks_none: frozenset[str]
    checks_nan: frozenset[str]
    checks_infinity: frozenset[str]
    takes_as_text: frozenset[str]
    python2: bool
    forecasts: frozenset[tuple[str, float]]  # queries, each with the seconds ahead

    def policy_line(self, own_line: int) -> int:
        return self.line + own_line * self.block

    def tree(self) -> ast.Module:
        return _parsed(self.code)


def parse_rule(item: Item, count_name: str, legacy: bool) -> Rule:
    """A legacy rule may be just the name of a query, or may set `instances`."""
    if len(item.text) > MAX_CHARACTERS:
        raise Problem(item.line, f"the rule is longer than the limit of {MAX_CHARACTERS:,} characters")
    written = textwrap.dedent(item.text.replace("\r\n", "\n").replace("\r", "\n"))
    written = without_future_imports(written)
    code = calling = with_print_calls(written)
    try:
        tree = _parsed(code)
        match tree.body:
            case [ast.Expr(ast.Name() | ast.Constant(int() | float()) as value)] if legacy:
                tree = _parsed(code := f"{LEGACY_COUNT} = {ast.unparse(value)}")
        _refuse_unsupported(tree)
        reads, writes = _names(tree)
        forecasts = frozenset(() if FORECAST in writes else _forecasts(tree))
        return Rule(
            code=code,
            line=item.line,
            block=item.block,
            output=LEGACY_COUNT
            if legacy and LEGACY_COUNT in writes and count_name not in writes
            else count_name,
            reads=reads | {name for name, _ in forecasts},
            writes=writes,
            checks_none=rule_habits.checked_for_none(tree),
            checks_nan=rule_habits.checked_for_nan(tree),
            checks_infinity=rule_habits.checked_for_infinity(tree),
            takes_as_text=rule_habits.used_as_text(tree),
            python2=calling != written,
            forecasts=forecasts,
        )
    except SyntaxError as error:
        line = item.line + (error.lineno or 1) * item.block
        raise Problem(line, f"the rule is not valid Python: {error.msg}") from None
    except (RecursionError, MemoryError, ValueError):
        raise Problem(item.line, "the rule is nested too deeply") from None


def _parsed(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        compile(code, "rule", "exec", dont_inherit=True)  # never run; it finds a stray break or return
        return ast.parse(code)


def _refuse_unsupported(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if what := UNSUPPORTED.get(type(node)):
            place = ("rule", getattr(node, "lineno", 1), 0, "")
            raise SyntaxError(f"the sandbox has no {what}", place)


def _forecasts(tree: ast.Module) -> Iterator[tuple[str, float]]:
    """They are learnt before the rule runs, so its text must name them."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("forecast"), [ast.Constant(str(name))], []):
                yield name, USUAL_AHEAD
            case ast.Call(
                ast.Name("forecast"), [ast.Constant(str(name)), ast.Constant(int() | float() as ahead)], []
            ) if 0 < ahead <= MOST_AHEAD:
                yield name, ahead
            case ast.Call(ast.Name("forecast")):
                usage = f'write forecast("QUERY") or forecast("QUERY", 600), with up to {MOST_AHEAD} seconds'
                raise SyntaxError(usage, ("rule", node.lineno, 0, ""))


def _names(tree: ast.Module) -> tuple[frozenset[str], frozenset[str]]:
    reads, writes = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                reads.add(name)
            case ast.alias(name, alias):
                writes.add(alias or name.partition(".")[0])
            case (
                ast.Name(name)
                | ast.arg(name)
                | ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
            ):
                writes.add(name)
    return frozenset(reads), frozenset(writes)
