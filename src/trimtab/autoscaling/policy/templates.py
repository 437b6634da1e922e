"""Fills in `{{NAME}}`, value by value, so that a constant can never change the shape of the policy.

Jinja's sandbox keeps a template from the host, but not from running for ever. So templates have no loops,
calls or assignments, and whatever they read or write is charged to one budget for the whole policy.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import SandboxedEnvironment

from trimtab.autoscaling.policy.document import MAX_TEXT, Item, PolicyProblem, number_in
from trimtab.model.wording import suggestion

MAX_TOKENS = 20_000
LARGEST_NUMBER = 1e30
LONGEST_SEPARATOR = 10
FILTERS = ("abs", "default", "float", "int", "length", "lower", "max", "min", "trim", "upper")
TESTS = ("defined", "undefined", "none")
MARKS = ("{{", "{%", "{#")
# Prometheus' own templates, in the labels and annotations of alerts.
FOREIGN = re.compile(r"\{\{(?=[^{}]*\}\})(?=[^{}]*\$\w|-?\s*(?:\.\w|(?:end|else)\s*-?\}\})|[^{}]*\s\.\w)")
HIDDEN = "\0"  # stands for their {{ meanwhile; no document holds one


class UnknownName(PolicyProblem):
    """Policy Keeper put nothing in its place."""


class _Environment(SandboxedEnvironment):
    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "%", "**"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """On numbers only, which may be written as text, as constants often are."""
        for operand in (left, right):
            if isinstance(operand, jinja2.Undefined):
                str(operand)  # raises the error that names it
        numbers = [number_in(left), number_in(right)]
        if operator == "**" or any(one is None or abs(one) > LARGEST_NUMBER for one in numbers):
            raise jinja2.TemplateError(f"arithmetic is + - * / // % on numbers up to {LARGEST_NUMBER:g}")
        return super().call_binop(context, operator, *numbers)


def _join(values: object, separator: str = "") -> str:
    if not isinstance(values, list) or len(separator) > LONGEST_SEPARATOR:
        raise jinja2.TemplateError(f"join takes a list, and at most {LONGEST_SEPARATOR} characters between")
    return separator.join(map(str, values))


class Templates:
    """Fills a policy's constants into its Jinja templates."""

    def __init__(self, stack: str, constants: Mapping[str, Item]) -> None:
        self._written = constants
        self._values: dict[str, Any] = {} if "stack" in constants else {"stack": stack}
        self._filling: set[str] = set()
        self._tokens = self._characters = 0
        self._jinja = _Environment(
            undefined=jinja2.StrictUndefined, keep_trailing_newline=True, optimized=False
        )
        self._jinja.globals.clear()
        self._jinja.filters = {name: self._jinja.filters[name] for name in FILTERS} | {"join": _join}
        self._jinja.tests = {name: self._jinja.tests[name] for name in TESTS}

    def constant(self, name: str) -> Any:
        if name not in self._values:
            item = self._written[name]
            if name in self._filling:
                raise PolicyProblem(item.line, f"the constant {name} is defined by itself")
            self._filling.add(name)
            self._values[name] = self.filled(item).data()
        return self._values[name]

    def filled(self, item: Item) -> Item:
        if isinstance(item.value, list):
            return replace(item, value=[self.filled(one) for one in item.value])
        if isinstance(item.value, dict):
            entries = {self._text(key, one.line): self.filled(one) for key, one in item.value.items()}
            return replace(item, value=entries)
        if not isinstance(item.value, str):
            return item
        text = self._text(item.value, item.line, item.block)
        return replace(item, value=text, text=text)

    def _text(self, text: str, line: int, block: bool = False) -> str:
        if not any(mark in text for mark in MARKS):
            return text
        try:
            return self._render(FOREIGN.sub(HIDDEN, text), line).replace(HIDDEN, "{{")
        except jinja2.TemplateSyntaxError as error:
            raise PolicyProblem(
                line + error.lineno * block, f"not a valid template: {error.message}"
            ) from None
        except jinja2.UndefinedError as error:
            if not (unknown := re.fullmatch(r"'(\w+)' is undefined", str(error))):
                raise PolicyProblem(line, f"in a template: {error}") from None
            name = unknown[1]
            line += block * (1 + text.count("\n", 0, max(text.find(name, text.find("{")), 0)))
            hint = suggestion(name, [*self._written, "stack"])
            raise UnknownName(line, f"a template names {name}, which is not a constant{hint}") from None
        except (RecursionError, SyntaxError, MemoryError):
            raise PolicyProblem(line, "a template is nested too deeply") from None
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError, AttributeError) as error:
            raise PolicyProblem(line, f"in a template: {error}") from None

    def _render(self, text: str, line: int) -> str:
        for _ in self._jinja.lex(text):
            self._tokens += 1
            if self._tokens > MAX_TOKENS:
                raise PolicyProblem(
                    line, f"more than the limit of {MAX_TOKENS:,} words and signs in templates"
                )
        tree, values = self._jinja.parse(text), {}
        for node in tree.find_all((nodes.Stmt, nodes.Call, nodes.Name)):
            if not isinstance(node, nodes.Output | nodes.If | nodes.Name):
                raise PolicyProblem(
                    line, "a template may hold expressions and if, but no loop, call or assignment"
                )
            if isinstance(node, nodes.Name) and (node.name in self._written or node.name == "stack"):
                values[node.name] = self.constant(node.name)
                self._charge(str(values[node.name]), line)
        return self._charge(self._jinja.from_string(tree).render(values), line)

    def _charge(self, text: str, line: int) -> str:
        self._characters += len(text)
        if self._characters > MAX_TEXT:
            raise PolicyProblem(line, f"templates read and write more than the limit of {MAX_TEXT >> 20} MiB")
        return text
