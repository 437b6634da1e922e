from tests.support.causes import kinds
from tests.support.clusters import cluster, guests
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Motive
from trimtab.planning.explain.moves import waves_of
from trimtab.planning.ordering import Schedule, Step


def test_a_guest_that_steps_aside_and_returns_does_not_make_way_for_itself():
    schedule = Schedule([[Step({"a0": "b"}, detour=True)], [Step({"a0": "a"})]])
    waves = waves_of(cluster("a b", *guests(a=[10])), Goal(), schedule, {})
    assert [(move.purpose, kinds(move.reason)) for wave in waves for move in wave] == [
        ("make-room", [Motive.DETOUR, Motive.ROUND_TRIP]),
        ("make-room", [Motive.ROUND_TRIP]),
    ]
