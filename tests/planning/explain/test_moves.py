from tests.support.clusters import cluster, guests
from trimtab.model.goal import Goal
from trimtab.planning.explain.moves import described
from trimtab.planning.ordering import Schedule, Step


def test_a_guest_that_steps_aside_and_returns_does_not_make_way_for_itself():
    schedule = Schedule([[Step({"a0": "b"}, detour=True)], [Step({"a0": "a"})]])
    waves = described(cluster("a b", *guests(a=[10])), Goal(), schedule, {})
    assert [(move.purpose, move.reason) for wave in waves for move in wave] == [
        ("make-room", "it waits on b until its way is clear; it ends on a, where it began"),
        ("make-room", "it ends on a, where it began"),
    ]
