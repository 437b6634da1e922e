"""The sentence for each kind of cause, by subject. `text/template.py` explains the notation."""

import pkgutil
from functools import cache
from importlib import import_module

# A statement, or a statement and the next step. The causes behind it are told between the two.
# A statement that ends in a colon only introduces them.
Sentences = dict[str, str | tuple[str, str]]


@cache
def catalogue() -> Sentences:
    modules = (import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__))
    return {kind: entry for module in modules for kind, entry in module.SENTENCES.items()}
