from tests.support.clusters import GIB, apart, cluster, guest, guests, node, together
from trimtab.model.goal import Goal
from trimtab.planning.ranking import Newcomer, rank_nodes


def ranked(snapshot, rules=(), **size):
    return rank_nodes(snapshot, Goal(), Newcomer(size=size, rules=rules))


def refusals(*arguments, **options):
    return {each.node: each.refusal for each in ranked(*arguments, **options)}


def test_nodes_are_ranked_by_the_load_after_arrival():
    snapshot = cluster("", node("small", gib=20), node("large", gib=200), *guests(large=[40]))
    assert [each.node for each in ranked(snapshot)] == ["small", "large"]
    assert [(each.node, each.load) for each in ranked(snapshot, memory=10 * GIB)] == [
        ("large", 25),
        ("small", 50),
    ]


def test_a_node_that_is_too_small_refuses_with_or_without_a_limit():
    parts = [node("b", limits={}), node("c", cores=4), node("d", overhead={"memory": None})]
    snapshot = cluster("a", *parts, *guests(a=[94], b=[94]))
    assert refusals(snapshot, memory=20 * GIB, cpu=8) == {
        "a": "it needs 14 GiB more memory on a",
        "b": "it needs 14 GiB more memory on b",
        "c": "c has only 4 cores",
        "d": "the load on d is unknown",
    }
    assert refusals(snapshot, disk=GIB)["c"] == "c has no disk"


def test_the_rules_that_it_joins_bind_it_and_a_guest_on_its_way_counts():
    parts = [
        guest("web", "a", 1, moving_to="b"),
        guest("db", "c", 1),
        apart("web", name="w"),
        together("db", name="d"),
    ]
    snapshot = cluster("a b c d", *parts)
    assert [name for name, said in refusals(snapshot, ("w", "new")).items() if not said] == ["d", "c"]
    assert [name for name, said in refusals(snapshot, ("d",)).items() if not said] == ["c"]
    assert refusals(snapshot, ("d",))["d"] == "rule d keeps it with the members on c"
