"""Every cause that the source can make has a sentence, and the facts that the sentence needs."""

import ast
import pkgutil
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

import pytest

import trimtab.model.kinds
from trimtab.model.cause import General, Kind
from trimtab.text import sentences
from trimtab.text.template import OPTIONAL, slots_of
from trimtab.text.voice import FLAG_FOR, WORDS

SOURCE = Path(trimtab.__file__).parent
for module in pkgutil.iter_modules(trimtab.model.kinds.__path__):
    import_module(f"trimtab.model.kinds.{module.name}")
KINDS = {
    f"{family.__name__}.{kind.name}": kind
    for family in Kind.__subclasses__()
    for kind in family
    if kind != General.QUOTED
}


def parts(kind):
    entry = sentences.sentence_for(kind)
    return (entry,) if isinstance(entry, str) else entry


def kinds_named(node):
    """Either branch of `A if x else B` counts."""
    if isinstance(node, ast.IfExp):
        return [*kinds_named(node.body), *kinds_named(node.orelse)]
    return [ast.unparse(node)]


@pytest.fixture(scope="module")
def made():
    """By kind: the place and the facts of each call that makes it."""
    calls = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        text = path.read_text("utf-8")
        for node in ast.walk(ast.parse(text)) if "Cause(" in text else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Cause":
                for name in kinds_named(node.args[0]):
                    calls[name].append((f"{path.name}:{node.lineno}", {one.arg for one in node.keywords}))
    return calls


def test_no_two_kinds_share_a_name():
    assert [name for name, count in Counter(KINDS.values()).items() if count > 1] == []


def test_each_kind_has_a_sentence():
    files = (
        import_module(f"{sentences.__name__}.{one.name}") for one in pkgutil.iter_modules(sentences.__path__)
    )
    assert set(KINDS.values()) == {kind for file in files for kind in file.SENTENCES}
    assert all(map(parts, KINDS.values()))


def test_each_kind_is_made_somewhere_and_named_there(made):
    assert set(made) == {name for name, kind in KINDS.items() if not isinstance(kind, General)}


def test_each_call_gives_the_facts_that_its_sentence_needs(made):
    lacking = [
        (place, name, needed - given)
        for name, calls in made.items()
        for needed in [slots_of(OPTIONAL.sub("", parts(KINDS[name])[0])) - {*WORDS, "remedy"}]
        for place, given in calls
        if needed - given
    ]
    assert lacking == []


def test_sentences_are_short_and_make_one_point():
    sentences = [one for kind in KINDS.values() for part in parts(kind) for one in part.split(". ")]
    assert [one for one in sentences if len(one.split()) > 25 or ";" in one] == []


def test_only_the_voice_names_a_flag_that_has_a_config_key():
    texts = [part for kind in KINDS.values() for part in parts(kind)]
    assert [text for text in texts if any(flag in text for flag in FLAG_FOR.values())] == []
