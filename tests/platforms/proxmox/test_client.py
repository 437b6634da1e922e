"""Logins, privileges, retries and errors."""

import shlex

import httpx
import pytest

from tests.platforms.proxmox.rig import PASSWORD_LOGIN, PROXLB_PRIVILEGES, TOKEN_LOGIN, Rig
from tests.support.causes import has
from tests.support.simulated import Intercepted, vm
from trimtab.model.errors import InputError, NotPermitted, Refused, Transient, Uncertain
from trimtab.model.kinds.proxmox import Privilege
from trimtab.platforms.proxmox.privileges import token_commands
from trimtab.simulation.cluster import EVERY_PRIVILEGE, ROOT, TOKEN_SECRET
from trimtab.simulation.faults import BrokenHost, ExpiredTickets, HttpError, LostReply

TWO_HOSTS = {"hosts": ["127.0.0.1:8006", "127.0.0.1:8007"]}


def test_a_login_outlives_a_pause_of_three_hours():
    rig = Rig(vm(100, "a"), proxmox=PASSWORD_LOGIN)
    rig.platform.observe()
    rig.clock.sleep(3 * 3600)
    assert rig.carry_out(100, "b").state == "arrived"
    assert not [request for request in rig.sim.requests if request.status == 401]


def test_a_ticket_that_stops_working_is_replaced_once():
    rig = Rig(*(vm(vmid, "a") for vmid in range(100, 120)), proxmox=PASSWORD_LOGIN)
    rig.platform.observe()
    rig.sim.inject(ExpiredTickets())
    assert len(rig.platform.observe().workloads) == 20
    assert len([request for request in rig.sim.requests if request.path == "/access/ticket"]) == 2


@pytest.mark.parametrize(
    "login", [PASSWORD_LOGIN | {"password": "wr0ng"}, TOKEN_LOGIN | {"token_secret": "wr0ng"}]
)
def test_a_wrong_secret_is_tried_once_and_not_shown(login):
    rig = Rig(proxmox=login)
    with pytest.raises(NotPermitted, match=r"the login of root@pam.* was rejected") as caught:
        rig.platform.observe()
    assert "wr0ng" not in str(caught.value)
    assert len(rig.sim.requests) == 1


@pytest.mark.parametrize("secret", ["two\nlines", "gehéim"])
def test_a_token_that_fits_no_header_is_refused_unseen(secret):
    with pytest.raises(InputError, match="token_secret") as caught:
        Rig(proxmox=TOKEN_LOGIN | {"token_secret": secret})
    assert secret not in str(caught.value)


def test_a_secret_that_a_proxy_echoes_is_not_shown():
    def echo(request):
        return httpx.Response(
            400, json={"message": f"\x1b[2J{request.headers['authorization']} {TOKEN_SECRET}"}
        )

    with pytest.raises(Refused) as caught:
        Rig().new_process(Intercepted(echo)).observe()
    assert TOKEN_SECRET not in str(caught.value)
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    "body", [b"<html>", b"", b'{"data": null}', b'{"data": [1]}', b"[" * 100_000], ids=len
)
def test_a_reply_that_is_not_proxmoxs_is_an_error(body):
    with pytest.raises(Transient, match="the reply to GET"):
        Rig().new_process(Intercepted(lambda _: httpx.Response(200, content=body))).observe()


def test_a_reply_that_trickles_for_ever_is_given_up():
    rig = Rig()

    def trickle():
        while True:
            rig.clock.sleep(5)
            yield b" "

    with pytest.raises(Transient, match="does not end"):
        rig.new_process(Intercepted(lambda _: httpx.Response(200, content=trickle()))).observe()


def test_a_second_factor_is_named():
    reply = {"data": {"ticket": "PVE:!tfa!", "CSRFPreventionToken": "x", "NeedTFA": 1}}
    transport = Intercepted(lambda _: httpx.Response(200, json=reply))
    with pytest.raises(NotPermitted, match="second factor"):
        Rig(proxmox=PASSWORD_LOGIN).new_process(transport).observe()


def test_with_every_host_down_each_is_named_and_a_later_try_works():
    rig = Rig(proxmox=PASSWORD_LOGIN | TWO_HOSTS)
    rig.sim.inject(BrokenHost(0, times=3), BrokenHost(1, times=3))
    with pytest.raises(Transient, match=r"127.0.0.1:8006: .*; 127.0.0.1:8007: "):
        rig.platform.observe()
    assert len(rig.platform.observe().nodes) == 3


def test_a_read_is_retried_a_bounded_number_of_times():
    rig = Rig()
    rig.sim.inject(HttpError("/cluster/resources", message="ipcc_send_rec failed", times=5))
    with pytest.raises(Transient, match="ipcc_send_rec failed"):
        rig.platform.observe()
    assert len([request for request in rig.sim.requests if request.status == 500]) == 3
    assert len(rig.platform.observe().nodes) == 3


@pytest.mark.parametrize("status", [None, 596, 502])
def test_a_request_that_may_have_run_is_never_sent_again(status):
    rig = Rig(vm(100, "a"), proxmox=TOKEN_LOGIN | TWO_HOSTS)
    rig.sim.inject(LostReply(status=status))
    with pytest.raises(Uncertain):
        rig.platform.start(rig.move(100, "b"))
    assert len(rig.posts) == 1


def test_a_request_that_was_not_forwarded_is_sent_again():
    rig = Rig(vm(100, "a"))
    rig.sim.inject(HttpError("*/migrate", "POST", 595, times=1))
    assert rig.carry_out(100, "b").state == "arrived"
    assert len(rig.sim.migrations) == 1


def test_lost_quorum_is_said_and_may_pass():
    rig = Rig(vm(100, "a"))
    rig.cluster.quorate = False
    for call in (rig.platform.observe, lambda: rig.platform.start(rig.move(100, "b"))):
        with pytest.raises(Transient, match="no quorum"):
            call()


def test_a_host_that_is_cut_off_from_the_others_is_passed_over():
    rig = Rig(proxmox=TOKEN_LOGIN | TWO_HOSTS)

    def handle(request):
        rig.cluster.quorate = request.url.port != 8006
        return rig.sim.transport.handle_request(request)

    rig.new_process(Intercepted(handle)).observe()
    assert {request.host for request in rig.sim.requests if request.path == "/cluster/resources"} == {1}


def test_the_cluster_has_one_id_on_every_host():
    rig = Rig(proxmox=TOKEN_LOGIN | TWO_HOSTS)
    first = rig.platform.cluster_id()
    rig.sim.inject(BrokenHost(0))
    assert rig.platform.cluster_id() == first
    rig.cluster.name = None
    assert rig.platform.cluster_id() != first


@pytest.mark.parametrize("missing", ["VM.Audit", "Sys.Audit", "Datastore.Audit"])
def test_a_missing_privilege_is_named_and_is_no_empty_cluster(missing):
    with pytest.raises(NotPermitted, match=f"lacks {missing} on /"):
        Rig(vm(100, "a"), privileges={"/": EVERY_PRIVILEGE - {missing}}).platform.observe()


def test_seeing_only_some_guests_is_said_and_their_load_still_counts():
    privileges = {"/": EVERY_PRIVILEGE - {"VM.Audit"}, "/vms/100": EVERY_PRIVILEGE}
    rig = Rig(vm(100, "a"), vm(101, "a", gib=8), privileges=privileges)
    assert has(rig.warnings(), Privilege.PRIVILEGE_MISSING, privilege="VM.Audit", paths=["/vms"])
    assert rig.node("a").overhead["memory"] == 8 * 2**30


def test_an_auditor_can_look_and_is_told_what_a_move_needs():
    rig = Rig(vm(100, "a"), privileges={"/": EVERY_PRIVILEGE - {"VM.Migrate"}})
    assert has(rig.warnings(), Privilege.PRIVILEGE_MISSING, privilege="VM.Migrate")
    with pytest.raises(NotPermitted, match=r"VM\.Migrate"):
        rig.carry_out(100, "b")


def test_proxlbs_four_privileges_do_less_and_say_what():
    rig = Rig(vm(100, "a"), privileges={"/": PROXLB_PRIVILEGES})
    assert [warning.because[0]["privilege"] for warning in rig.warnings()] == ["SDN.Audit", "Pool.Audit"]
    assert rig.guest(100).allowed_nodes is None
    assert rig.carry_out(100, "b").state == "arrived"
    with pytest.raises(NotPermitted, match=r"Pool\.Allocate"):
        rig.platform.record_maintenance("a")


def test_the_printed_commands_grant_all_that_is_needed():
    commands = [shlex.split(command) for command in token_commands(ROOT, "demo")]
    roles = {words[3]: set(words[5].split(",")) for words in commands if words[1] == "role"}
    rig = Rig(
        vm(100, "a"), privileges={words[3]: roles[words[-1]] for words in commands if words[1] == "acl"}
    )
    assert rig.warnings() == ()
    rig.platform.record_maintenance("a")
    assert rig.node("a").state == "maintenance"
    assert rig.carry_out(100, "b").state == "arrived"
    assert rig.platform.clear_maintenance("a")


@pytest.mark.parametrize("seed", range(10))
def test_errors_of_single_nodes_neither_end_the_read_nor_hide_load(seed):
    rig = Rig(vm(100, "a", gib=8), vm(101, "b", gib=8), proxmox=TOKEN_LOGIN | {"retries": 0})
    rig.sim.inject(HttpError("/nodes/*", status=(500, 595, 596, 403)[seed % 4], rate=0.3, seed=seed))
    snapshot = rig.platform.observe()
    assert [workload.used["memory"] for workload in snapshot.workloads] == [8 * 2**30] * 2
    assert all(node.overhead["memory"] in (0, None) for node in snapshot.nodes)


@pytest.mark.parametrize("broken", [None, 1])
def test_a_long_read_is_shared_between_the_hosts_that_answer(broken):
    rig = Rig(*(vm(vmid, "a", gib=0.1) for vmid in range(100, 300)), proxmox=TOKEN_LOGIN | TWO_HOSTS)
    if broken:
        rig.sim.inject(BrokenHost(broken))
    assert all(guest.movable for guest in rig.platform.observe().workloads)
    reads = [one for one in rig.sim.requests if "/qemu/" in one.path and one.path.endswith("/pending")]
    assert len(reads) == 200
    assert {one.host for one in reads} == {0, 1} - {broken}
