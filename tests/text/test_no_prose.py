"""The core returns causes. The only English in it is in docstrings and in the messages of errors."""

import ast
import re
from pathlib import Path

import pytest

import trimtab

SOURCE = Path(trimtab.__file__).parent
CORE = ("planning", "execution", "cluster", "workflows", "daemon", "autoscaling")
WORDS = re.compile(r"[A-Za-z]{2,},? [a-z]{2,}")
SQL = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|PRAGMA|WHERE|VALUES)\b")
# By file or folder; and then by function, or else all of it.
ALLOWED = {
    # A policy file's errors and warnings point to its lines, as a config's do.
    "autoscaling/policy/": None,
    # Each builds the message of an InputError in steps.
    "autoscaling/inputs.py": {"check_clients"},
    "autoscaling/loop.py": {"_new_runners"},
    "planning/explain/why.py": {"find_workloads", "_ambiguous"},
    "planning/scope.py": {"check_resources", "find_node"},
    # Released values: the answers of `check`, the names of inferred rules, and a lease's holder.
    "planning/failover/check.py": None,
    "planning/layers/join.py": None,
    "cluster/lease.py": {"process_name"},
}


def prose_in(node, allowed=()):
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_error = isinstance(node, ast.ClassDef) and any("Error" in ast.unparse(base) for base in node.bases)
    if is_docstring or is_error or isinstance(node, ast.Raise) or getattr(node, "name", None) in allowed:
        return
    if isinstance(node, ast.Constant | ast.JoinedStr):
        pieces = [one.value for one in ast.walk(node) if isinstance(one, ast.Constant)]
        text = "xx".join(one for one in pieces if isinstance(one, str))
        if WORDS.search(f"xx{text}xx" if isinstance(node, ast.JoinedStr) else text) and not SQL.search(text):
            yield ast.unparse(node)
        return
    for child in ast.iter_child_nodes(node):
        yield from prose_in(child, allowed)


def test_the_core_has_no_prose():
    found = []
    for path in (path for package in CORE for path in (SOURCE / package).rglob("*.py")):
        name = str(path.relative_to(SOURCE))
        allowed = next((functions for place, functions in ALLOWED.items() if name.startswith(place)), ())
        if allowed is not None:
            found += [(name, text) for text in prose_in(ast.parse(path.read_text("utf-8")), allowed)]
    assert found == []


@pytest.mark.parametrize(
    ("source", "is_prose"),
    [
        ('why = "it is down"', True),
        ('why = f"{node} stays"', True),
        ('raise InputError("it is down")', False),
        ('key = f"{cluster}/within/{node}"', False),
    ],
)
def test_what_counts_as_prose(source, is_prose):
    assert bool(list(prose_in(ast.parse(source)))) == is_prose
