import json

import pytest

from trimtab.model.cause import Cause, Named, Remedy
from trimtab.model.documents import parse_plan
from trimtab.model.errors import InputError
from trimtab.model.kinds.removal import Gate
from trimtab.model.plan import Plan
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.text.template import fill
from trimtab.text.voice import CONFIG_KEYS, FLAGS

RELAX = [Remedy("search.relax", "quorum")]
QUORUM = Cause(Gate.QUORUM, nodes=["a"], absent=[], total=2, needed=2, left=1, remedies=RELAX)


def test_a_cause_ends_with_the_next_step():
    assert say(QUORUM) == (
        "Without a the cluster would lose quorum: it needs 2 of 2 votes and would have 1. "
        "To accept that, pass --relax quorum."
    )


@pytest.mark.parametrize(
    ("remedy", "by_flag", "by_key"),
    [
        (Remedy("search.relax", "db"), "pass --relax db", "add db to search.relax"),
        (Remedy("balance.tolerance", 13), "pass --tolerance 13", "set balance.tolerance: 13"),
        (Remedy("search.max_cost"), "raise --max-cost", "raise search.max_cost"),
        (Remedy("guests.shut_down", True), "pass --shut-down", "set guests.shut_down: true"),
        (Remedy("moves.ceiling", 1500), "set moves.ceiling: 1500", "set moves.ceiling: 1500"),
    ],
)
def test_advice_names_a_flag_on_the_command_line_and_a_key_elsewhere(remedy, by_flag, by_key):
    assert (FLAGS.advice(remedy), CONFIG_KEYS.advice(remedy)) == (by_flag, by_key)


def test_storages_have_a_tolerance_of_their_own():
    voice = CONFIG_KEYS.on("proxmox-storage")
    assert voice.advice(Remedy("balance.tolerance", 13)) == "set storage.tolerance: 13"


@pytest.mark.parametrize(
    ("template", "facts", "text"),
    [
        ("{n} {n:is/are}", {"n": ("a", "b")}, "a and b are"),
        ("{n:or} {n:is/are}", {"n": ("a",)}, "a is"),
        ("{n:count {MOVE}}", {"n": 1200, **FLAGS.on("kubernetes").words}, "1,200 evictions"),
        ("{n:amount}", {"n": 2.0**33, "resource": "memory"}, "8 GiB"),
        ("{n:percent}[ of {m}]", {"n": 12.34}, "12.3%"),
        ("{n}[ of {m}]", {"n": "{m} [x]", "m": 0}, "{m} [x] of 0"),
    ],
)
def test_the_notation(template, facts, text):
    assert fill(template, facts) == text


def test_a_long_list_keeps_its_count():
    cause = Cause(Gate.WORKLOADS, nodes=["a"], workloads=(Named(str(key)) for key in range(1000)))
    assert say(cause) == "a still has 0, 1, 2, 3 and 996 more."
    assert len(cause["workloads"]) == 20


def test_the_words_of_others_are_quoted_as_they_are():
    unread = Cause(Gate.VOTES_UNREAD, "pass --relax {x}.", nodes=["a"])
    assert say(unread, CONFIG_KEYS).endswith("could not be read: pass --relax {x}.")


def test_a_stored_cause_keeps_its_sentence_even_if_its_kind_is_unknown():
    saved = to_json(Plan(waves=(), causes=(QUORUM,)), CONFIG_KEYS)
    assert parse_plan(json.dumps(saved).encode()).causes == (QUORUM,)
    saved["causes"][0]["kind"] = "of-another-release"
    assert to_json(parse_plan(json.dumps(saved).encode())) == saved


@pytest.mark.parametrize("cause", [{}, {"kind": "x", "remedies": [1]}, {"kind": "x", "n": {"a": 1}}, 5])
def test_a_malformed_cause_is_an_input_error(cause):
    with pytest.raises(InputError, match=r"causes\[0\]"):
        parse_plan(json.dumps({"waves": [], "causes": [cause]}).encode())


@pytest.mark.parametrize("name", ["stage", "notes", "reason", "causes"])
@pytest.mark.parametrize("value", [{"value": 1}, {}])
def test_a_users_data_gains_no_causes_from_the_names_of_its_keys(name, value):
    document = {"inputs": {name: value}}
    assert to_json(document) == document
