"""The sentence for each kind of cause, by subject. `text/template.py` explains the notation."""

from functools import cache
from importlib import import_module

from trimtab.model.cause import General

# A statement, or a statement and the next step. The causes behind it are told between the two.
# A statement that ends in a colon only introduces them.
Sentences = dict[str, str | tuple[str, str]]


@cache
def sentence_for(kind: str) -> str | tuple[str, str]:
    """From the namesake of the kind's file, which is loaded only now."""
    subject = "general" if isinstance(kind, General) else type(kind).__module__.rpartition(".")[2]
    sentences: Sentences = import_module(f"{__name__}.{subject}").SENTENCES
    return sentences[kind]
