import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN, Rig
from trimtab.execution.platform import WakesNodes
from trimtab.model.errors import NotPermitted, Refused, Transient
from trimtab.simulation.cluster import AUDITOR, Node
from trimtab.simulation.faults import HungNode, LostQuorum
from trimtab.simulation.node_power import BOOT_SECONDS, DELAY, STOP_SECONDS

MAC = "02:00:00:00:00:0c"
TWO_HOSTS = TOKEN_LOGIN | {"hosts": ["127.0.0.1:8006", "127.0.0.1:8007"]}


def rig_with(*parts, **options):
    return Rig(
        *parts, power={"defaults": {"wake": "wol"}, "hosts": {"a": {}, "c": {}, "gone": {}}}, **options
    )


def switch_off(rig, node):
    rig.platform.shut_down(node)
    rig.clock.sleep(DELAY + STOP_SECONDS + 1)


def comes_up(rig, node):
    rig.platform.wake(node)
    rig.clock.sleep(BOOT_SECONDS + 1)
    return rig.cluster.nodes[node].online


def test_only_listed_hosts_have_a_way_to_wake():
    rig = rig_with()
    assert isinstance(rig.platform, WakesNodes)
    assert [rig.platform.wake_method(node) for node in "bc"] == [None, "wol"]
    assert rig.platform.has_power("c") is None
    with pytest.raises(Refused, match=r"power\.hosts does not list it"):
        rig.platform.wake("b")
    assert not rig.sim.requests


@pytest.mark.parametrize("listens", [True, False])
def test_sent_is_not_woken(listens):
    rig = rig_with(Node("c", hears_wakeonlan=listens))
    switch_off(rig, "c")
    assert comes_up(rig, "c") == listens


def test_a_packet_during_the_shutdown_is_lost_and_the_next_one_wakes():
    rig = rig_with()
    rig.platform.shut_down("c")
    rig.clock.sleep(DELAY + 1)
    assert [comes_up(rig, "c"), comes_up(rig, "c")] == [False, True]


def test_a_node_is_woken_without_quorum():
    rig = rig_with()
    switch_off(rig, "c")
    rig.sim.inject(LostQuorum())
    assert comes_up(rig, "c")


def test_a_node_whose_requests_hung_as_it_went_down_is_still_sent_the_packet():
    rig = rig_with()
    rig.sim.inject(HungNode("c", seconds=20))
    with pytest.raises(Transient):
        rig.platform.boot("c")
    rig.cluster.nodes["c"].online = False
    assert comes_up(rig, "c")


def test_the_identity_follows_the_mac_and_not_its_spelling():
    def identity(written):
        return rig_with(Node("c", wakeonlan=written)).platform.probe("c").identity

    assert identity(MAC) == identity(MAC.upper()) == identity(f"bind-interface=vmbr1,mac={MAC}")
    assert identity(MAC) != identity("02:00:00:00:00:0d")
    assert MAC not in identity(MAC)


def test_a_probe_only_reads():
    rig = rig_with()
    assert rig.platform.probe("c").is_on
    assert {one.method for one in rig.sim.requests} == {"GET"}


def test_a_node_that_is_off_is_not_asked_for_its_mac():
    rig = rig_with(Node("c", online=False))
    with pytest.raises(Transient, match="only while it is up"):
        rig.platform.probe("c")
    assert not [one for one in rig.sim.requests if one.path.startswith("/nodes/c")]


@pytest.mark.parametrize(
    ("parts", "options", "node", "error", "words"),
    [
        ([Node("c", wakeonlan="")], {}, "c", Refused, "MAC address"),
        ([], {"privileges": {"/": AUDITOR}}, "c", NotPermitted, "Sys.PowerMgmt"),
        ([], {}, "a", Refused, "cannot wake itself"),
        ([], {}, "gone", Refused, "no node gone"),
    ],
)
def test_a_probe_fails_where_the_wake_would(parts, options, node, error, words):
    platform = rig_with(*parts, **options).platform
    for call in (platform.probe, platform.wake):
        with pytest.raises(error, match=words):
            call(node)


def test_another_listed_host_sends_for_the_one_that_we_talk_to():
    rig = rig_with(proxmox=TWO_HOSTS)
    rig.platform.wake("a")
    assert [(one.host, one.status) for one in rig.sim.requests if one.method == "POST"] == [(1, 200)]


def test_the_simulator_lets_no_node_wake_itself_or_read_one_that_is_off():
    client = rig_with(Node("c", online=False)).sim.client()
    assert "cannot wake my self" in client.post("/nodes/a/wakeonlan").reason_phrase
    assert client.get("/nodes/c/config").status_code == 595
