"""Which nodes the gate lets go, by the votes that corosync has."""

import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN, Rig
from tests.support.causes import has, quoted
from tests.support.simulated import cluster_of
from trimtab.model.kinds.proxmox import Corosync
from trimtab.planning.removal import Removal, why_not_remove
from trimtab.simulation.cluster import QDevice
from trimtab.simulation.faults import HttpError

THREE_HOSTS = TOKEN_LOGIN | {"hosts": ["127.0.0.1:8006", "127.0.0.1:8007", "127.0.0.1:8008"]}


def rig_of(nodes, qdevice=None, votes=(), dead="", **options):
    rig = Rig(**options)
    rig.cluster.nodes, rig.cluster.qdevice = cluster_of(" ".join(nodes)).nodes, qdevice
    for name, count in zip(nodes, votes, strict=False):
        rig.cluster.nodes[name].votes = count
    for name in dead:
        rig.cluster.nodes[name].online = False
    rig.sim.next_sample()
    return rig


def may_go(rig):
    snapshot = rig.platform.observe()
    up = (name for name, node in rig.cluster.nodes.items() if node.online)
    return "".join(name for name in up if not why_not_remove(snapshot, Removal(nodes=(name,), asked=True)))


@pytest.mark.parametrize(
    ("nodes", "fields", "expected"),
    [
        ("ab", {}, ""),
        ("ab", {"qdevice": QDevice()}, "ab"),
        ("ab", {"qdevice": QDevice(connected=False)}, ""),
        ("ab", {"qdevice": QDevice(stopped_on={"a"})}, ""),
        ("ab", {"qdevice": QDevice(), "dead": "b"}, ""),
        ("ab", {"votes": (2, 1)}, "b"),
        ("abc", {"votes": (3, 1, 1)}, "bc"),
        ("abc", {"votes": (1, 1, 0)}, "c"),
        ("abc", {"qdevice": QDevice("lms"), "dead": "c"}, "ab"),
        ("abc", {"qdevice": QDevice("lms", connected=False)}, ""),
        ("abcd", {"qdevice": QDevice(), "dead": "d"}, "abc"),
        ("abcd", {"qdevice": QDevice(connected=False), "dead": "d"}, ""),
        # A fifty-fifty device sides with no less than half of the nodes, so a could not stay up alone.
        ("abcd", {"qdevice": QDevice(), "votes": (3, 1, 1, 1), "dead": "cd"}, ""),
    ],
)
def test_real_votes_decide(nodes, fields, expected):
    assert may_go(rig_of(nodes, **fields)) == expected


def test_a_node_without_statistics_still_votes():
    rig = rig_of("abc", dead="c")
    rig.cluster.nodes["b"].stalled = True
    rig.sim.advance()
    rig.clock.sleep(600)
    assert may_go(rig) == ""


def test_a_node_on_its_own_has_no_quorum_to_lose():
    rig = rig_of("a")
    rig.cluster.name = None
    assert may_go(rig) == "a"


@pytest.mark.parametrize(("nodes", "algorithm"), [("ab", "ffsplit"), ("abc", "lms")])
@pytest.mark.parametrize("stopped", "ab")
def test_a_device_is_not_counted_on_if_any_listed_host_lacks_its_daemon(nodes, algorithm, stopped):
    rig = rig_of(nodes, QDevice(algorithm, stopped_on={stopped}), proxmox=THREE_HOSTS)
    assert may_go(rig) == ""
    assert has(rig.warnings(), Corosync.QDEVICE_DAEMON_MISSING)
    rig.cluster.qdevice.stopped_on.clear()
    assert may_go(rig) == nodes


def test_a_device_that_falls_silent_is_remembered_until_the_config_changes():
    rig = rig_of("abc", QDevice("lms"))
    assert may_go(rig) == "abc"
    rig.cluster.qdevice.stopped_on.add("a")
    assert may_go(rig) == ""
    rig.cluster.qdevice = None
    assert (may_go(rig), rig.warnings()) == ("abc", ())


@pytest.mark.parametrize("path", ["/cluster/config/nodes", "/cluster/config/qdevice"])
def test_no_node_may_go_while_the_votes_are_unread(path):
    rig = rig_of("abc")
    rig.sim.inject(HttpError(path, message="got timeout", times=6))
    assert "got timeout" in quoted(rig.warnings())
    assert may_go(rig) == ""
    assert may_go(rig) == "abc"


def test_a_cluster_that_is_quorate_without_a_node_has_no_dead_device_that_needs_them_all():
    rig = rig_of("abcdefg", dead="g")
    rig.sim.inject(HttpError("/cluster/config/qdevice"))
    assert may_go(rig) == "abcdef"


def test_quorum_by_means_that_the_api_does_not_show_is_pointed_out():
    assert has(rig_of("ab", dead="b").warnings(), Corosync.QUORATE_BY_OTHER_MEANS, votes=1, total=2)


def test_a_cluster_without_a_device_is_asked_for_one_once():
    rig = rig_of("abc", proxmox=THREE_HOSTS)
    rig.platform.observe()
    before = len(rig.sim.requests)
    rig.platform.observe()
    assert [one.path for one in rig.sim.requests[before:] if "/cluster/config/" in one.path] == [
        "/cluster/config/qdevice"
    ]
    assert {one.host for one in rig.sim.requests[before:]} == {0}
