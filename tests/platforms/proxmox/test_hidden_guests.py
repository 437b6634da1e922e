"""Whether the login may be missing a guest. Guest 101 on a is the one at stake."""

import shlex

import pytest

from tests.platforms.proxmox.rig import PROXLB_PRIVILEGES, Rig
from tests.support.causes import has, quoted
from tests.support.simulated import vm
from trimtab.model.kinds.proxmox import Privilege
from trimtab.platforms.proxmox.privileges import token_commands
from trimtab.simulation.cluster import EVERY_PRIVILEGE, ROOT, TOKEN_ID, NotPropagated, User
from trimtab.simulation.faults import HttpError
from trimtab.simulation.ha_config import HaResource

ALL, NO_ACCESS = {"/": EVERY_PRIVILEGE}, frozenset()
HIDING = {
    "NoAccess on the guest": ({"/vms/101": NO_ACCESS}, None, "/vms/101"),
    "a lesser role on the guest": ({"/vms/101": {"VM.Migrate"}}, None, "/vms/101"),
    "NoAccess on its pool": ({"/pool/x/y": NO_ACCESS}, "x/y", "/pool/x/y"),
    "NoAccess on its pool alone": ({"/pool/x": NotPropagated()}, "x", "/pool/x"),
    "NoAccess on a parent of its pool": ({"/pool/x": NO_ACCESS}, "x/y", "/pool/x"),
    "NoAccess on all pools": ({"/pool": NO_ACCESS}, "x", "/pool"),
    "a grant that does not propagate": (
        {"/": PROXLB_PRIVILEGES - {"VM.Audit"}, "/vms": NotPropagated(EVERY_PRIVILEGE)},
        None,
        "/vms",
    ),
    "an ACL that cannot be listed": ({"/access": NO_ACCESS, "/vms/101": NO_ACCESS}, None, "/access"),
}


@pytest.mark.slow
@pytest.mark.parametrize("holder", ["user", "token", "user of a separated token"])
@pytest.mark.parametrize("case", HIDING)
def test_every_way_to_hide_a_guest_is_noticed_and_its_path_named(case, holder):
    acl, pool, path = HIDING[case]
    rig = Rig(vm(101, "a", pool=pool), privileges=ALL if holder == "token" else ALL | acl)
    token = rig.cluster.users[ROOT].tokens[TOKEN_ID]
    token.privileges = {"user": None, "token": ALL | acl}.get(holder, ALL)
    snapshot = rig.platform.observe()
    assert snapshot.workloads == ()
    assert any(path in one.facts.get("paths", ()) for one in snapshot.hidden.walk())
    assert has(snapshot.warnings, Privilege.GUESTS_UNSEEN)


def recommended():
    commands = [shlex.split(command) for command in token_commands(ROOT, TOKEN_ID)]
    roles = {words[3]: set(words[5].split(",")) for words in commands if words[1] == "role"}
    return {words[3]: roles[words[-1]] for words in commands if words[1] == "acl"}


@pytest.mark.parametrize(
    "privileges",
    [
        ALL,
        recommended(),
        {"/": PROXLB_PRIVILEGES},
        ALL | {"/pool/x": {"Pool.Audit"}, "/vms/100": {"VM.Audit"}, "/storage/local": NO_ACCESS},
        ALL | {"/vms/101": {"VM.Migrate"}},  # its pool passes on what was granted on /
        ALL | {"/pool": NotPropagated()},
    ],
)
def test_a_login_that_sees_every_guest_raises_no_alarm_whatever_others_are_denied(privileges):
    other = User("eve@pve", privileges=dict.fromkeys(("/vms/100", "/vms/999", "/pool/x"), NO_ACCESS))
    rig = Rig(vm(100, "a"), vm(101, "a", pool="x"), other, ha={100: HaResource()}, privileges=privileges)
    snapshot = rig.platform.observe()
    assert (len(snapshot.workloads), snapshot.hidden) == (2, None)


def test_ha_gives_away_which_guest_it_is_and_where():
    rig = Rig(vm(101, "b", pool="x"), ha={101: HaResource()}, privileges=ALL | {"/pool/x": NO_ACCESS})
    assert has(rig.platform.observe().hidden, Privilege.HA_GUEST_UNSEEN, vmid="101", node="b")


def test_an_unread_acl_is_no_all_clear():
    rig = Rig(vm(100, "a"))
    rig.sim.inject(HttpError("/access/acl", message="got timeout", times=3))
    assert "got timeout" in quoted(rig.platform.observe().hidden)
    assert rig.platform.observe().hidden is None


def test_a_change_of_the_acl_shows_at_the_next_read():
    rig = Rig(vm(100, "a"), vm(101, "a"))
    assert rig.platform.observe().hidden is None
    rig.cluster.users[ROOT].privileges["/vms/101"] = NO_ACCESS
    assert rig.platform.observe().hidden["paths"] == ("/vms/101",)
    assert rig.platform.observe(["100"]).hidden["paths"] == ("/vms/101",)
    del rig.cluster.users[ROOT].privileges["/vms/101"]
    assert rig.platform.observe().hidden is None


@pytest.mark.parametrize("sees_pools", [False, True])
def test_a_hard_rule_about_a_pool_that_is_not_seen_frees_no_guest(sees_pools):
    rig = Rig(
        vm(100, "a", pool="dc"),
        vm(101, "a"),
        privileges={"/": PROXLB_PRIVILEGES | ({"Pool.Audit"} if sees_pools else set())},
        rules=[{"name": "controllers", "kind": "ignore", "guests": ["pool:dc"]}],
    )
    assert [one.movable for one in rig.platform.observe().workloads] == [False, sees_pools]
