import pytest

from tests.simulation.asking import Api, data
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import AUDITOR, BackupJob, Node, Token, User
from trimtab.simulation.ha_config import HaGroup


def logged_in(api, name="root@pam", password="demo"):
    login = data(api.client({}).post("/access/ticket", data={"username": name, "password": password}))
    return api.client({"Cookie": f"PVEAuthCookie={login['ticket']}"}), login


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"live": 1}, "not defined in schema"),
        ({"online": "true"}, "type check ('boolean') failed"),
        ({"bwlimit": -1}, "minimum value"),
        ({"target": "a"}, "target is local node"),
        ({"force": 1}, "Only root"),
    ],
)
def test_a_bad_parameter_is_named_and_nothing_starts(options, cause):
    api = Api(vm(100, "a"))
    reply = api.post_move(100, **options)
    assert (reply.status_code, reply.reason_phrase) == (400, "Parameter verification failed.")
    assert cause in reply.json()["errors"][next(iter(options))]
    assert api.migrations == []


def test_parameters_may_come_as_json():
    api = Api(vm(100, "a"))
    assert api.http.post("/nodes/a/qemu/100/migrate", json=["b"]).status_code == 500
    assert data(api.http.post("/nodes/a/qemu/100/migrate", json={"target": "b", "online": True}))


@pytest.mark.parametrize(
    ("path", "on_8", "on_9"),
    [
        ("/cluster/ha/rules", 501, 200),
        ("/cluster/ha/groups", 200, 500),
        ("/nodes/a/lxc/200/migrate", 501, 200),
        ("/nodes/a/rrddata", 400, 400),
        ("/nodes/b/lxc/200/config", 500, 500),
        ("/nothing", 501, 501),
    ],
)
def test_what_each_version_answers(path, on_8, on_9):
    found = [Api(ct(200, "a"), version=version).http.get(path).status_code for version in ("8.4", "9.2")]
    assert found == [on_8, on_9]


def test_in_a_mixed_cluster_the_guests_node_checks_the_parameters_and_groups_remain():
    api = Api(Node("b", version="8.4"), vm(100, "a"), vm(101, "b"), HaGroup("g", {"a": 2, "b": 0}))
    conntrack = {"with-conntrack-state": 1}
    assert [api.post_move(vmid, "c", **conntrack).status_code for vmid in (100, 101)] == [200, 400]
    assert api.get("/cluster/ha/groups")[0]["nodes"] == "a:2,b"


def test_a_dead_node_cannot_be_asked_but_has_history():
    api = Api(Node("c", online=False))
    assert api.http.get("/nodes/c/status").status_code == 595
    assert api.get("/nodes/c/rrddata", timeframe="hour")


def test_a_wrong_password_is_refused_after_three_seconds_and_never_logged():
    api = Api()
    reply = api.client({}).post("/access/ticket", data={"username": "root@pam", "password": "wrong"})
    assert (reply.status_code, api.clock.monotonic()) == (401, 3)
    assert "wrong" not in repr(api.requests)


def test_a_ticket_needs_its_csrf_token_to_write():
    client, login = logged_in(Api())
    assert client.post("/pools", data={"poolid": "p"}).status_code == 401
    client.headers["CSRFPreventionToken"] = login["CSRFPreventionToken"]
    assert client.post("/pools", data={"poolid": "p"}).status_code == 200


def test_a_ticket_lasts_two_hours_and_can_be_renewed():
    api = Api()
    first, login = logged_in(api)
    api.clock.sleep(7000)
    second, _ = logged_in(api, password=login["ticket"])
    api.clock.sleep(300)
    assert [client.get("/version").status_code for client in (first, second)] == [401, 200]


def test_without_privileges_lists_are_quietly_short_and_other_calls_are_refused():
    user = User("eve@pve", privileges={"/vms/100": {"VM.Audit"}})
    client, _ = logged_in(Api(vm(100, "a"), vm(101, "a"), user), "eve@pve")
    assert [row["vmid"] for row in data(client.get("/cluster/resources?type=vm"))] == [100]
    assert not any("maxmem" in row for row in data(client.get("/nodes")))
    assert client.get("/cluster/status").reason_phrase == "Permission check failed (/, Sys.Audit)"


def test_a_separated_token_has_only_what_its_user_has_too():
    tokens = {"t": Token("secret", {"/": {"VM.Audit", "VM.Migrate"}})}
    api = Api(User("eve@pve", privileges={"/": AUDITOR}, tokens=tokens))
    client = api.client({"Authorization": "PVEAPIToken=eve@pve!t=secret"})
    assert data(client.get("/access/permissions"))["/"] == {"VM.Audit": 1}


def test_only_one_of_two_creates_a_pool_and_a_pool_in_use_stays():
    api = Api(vm(100, "a", pool="x/y"))
    replies = [api.http.post("/pools", data={"poolid": "lease", "comment": name}) for name in ("one", "two")]
    assert "already exists" in replies[1].reason_phrase
    assert api.get("/pools/lease")["comment"] == "one"
    assert "not empty" in api.http.delete("/pools?poolid=x/y").reason_phrase
    assert api.http.get("/pools/x/y").status_code == 501
    assert api.get("/pools", poolid="x/y")[0]["members"][0]["vmid"] == 100


def test_config_shows_pending_values_unless_asked_and_some_numbers_are_strings():
    api = Api(
        vm(100, "a", gib=2, pending={"memory": "4096"}), ct(200, "a", vcpus=0.5, pressure={"iosome": 1.5})
    )
    assert api.get("/nodes/a/qemu/100/config")["memory"] == "4096"
    assert api.get("/nodes/a/qemu/100/config", current=1)["memory"] == "2048"
    [container] = api.get("/nodes/a/lxc")
    assert (container["cpus"], container["pressureiosome"]) == ("0.5", "1.50")


def test_a_backup_job_covers_all_guests_or_a_list():
    jobs = Api(BackupJob("nightly"), BackupJob("some", vmids=[100, 101])).get("/cluster/backup")
    assert [(job.get("all"), job.get("vmid")) for job in jobs] == [(1, None), (None, "100,101")]
