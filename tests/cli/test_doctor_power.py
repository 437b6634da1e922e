"""`doctor` on hosts that may be switched off, and that their controllers' secrets stay put."""

import json
from contextlib import ExitStack

import pytest

from tests.support.causes import has
from tests.support.doctor import commands, found, results, saved_snapshot, statuses
from tests.support.programs import reserved_address
from tests.support.stub_server import stub_server
from trimtab.model.kinds.doctor import Access, SecretFile, Tls, Waking
from trimtab.platforms.http.transport import basic_login
from trimtab.simulation.cluster import EVERY_PRIVILEGE, ROOT, Node, Pool
from trimtab.simulation.server import Certificate

pytestmark = pytest.mark.slow
WOL = {"wake": "wol"}
MAC = "02:00:00:00:00:0c"
PASSWORD = "s3cret-of-the-bmc"
CERTIFICATE = Certificate()


@pytest.fixture
def controller():
    """Makes a host's keys. Without a power state, the controller rejects the login and echoes it."""

    def make(state):
        def answer(request):
            if state is None:
                return 403, {"error": {"message": f"{request.headers['authorization']} {PASSWORD}"}}
            link, action = {"@odata.id": "/1"}, {"#ComputerSystem.Reset": {"target": "/reset"}}
            return 200, {"Systems": link, "Members": [link], "PowerState": state, "Actions": action}

        servers.append(server := stack.enter_context(stub_server(answer, CERTIFICATE.server_context())))
        login = {"user": "me", "password": PASSWORD, "fingerprints": CERTIFICATE.fingerprint}
        return {"wake": "redfish", "address": server.host, **login}

    servers = []
    with ExitStack() as stack:
        yield make
    assert all(one.method == "GET" for server in servers for one in server.requests)


def test_each_means_of_waking_is_asked_and_nothing_is_woken(serve, controller):
    site = serve(Node("c", online=False), Node("d", online=False), Node("e"))
    hosts = {"b": WOL, "c": controller("Off"), "d": WOL, "e": controller("Unknown")}
    site.configure(power={"hosts": hosts})
    report = site.json("doctor")
    assert found(report, "power") == [Waking.MAC_UNREAD, Waking.POWER_STATE_UNTOLD, *[Waking.WAKE_READY] * 2]
    assert site.changes == []


def test_all_that_would_leave_a_host_off_fails(serve, controller):
    site = serve(Node("b", wakeonlan=MAC), Node("c", wakeonlan=MAC), Node("d"), Node("e"))
    unverified, unknown = {"fingerprints": None, "verify_tls": False}, {"fingerprints": None}
    hosts = {
        "b": WOL,
        "c": WOL,
        "d": controller("Off") | unverified,
        "e": controller("On") | unknown,
        "z": WOL,
    }
    site.configure(power={"hosts": hosts})
    causes = [one["cause"] for one in results(site.json("doctor", expect=1), "power")]
    assert has(causes, Waking.WAKE_SHARED, nodes=["b", "c"])
    assert has(causes, Waking.OTHER_HOSTS_CONTROLLER, node="d")
    assert has(causes, Tls.CERTIFICATE_UNVERIFIED)
    assert has(causes, Waking.CONTROLLER_FINGERPRINT, fingerprint=CERTIFICATE.fingerprint)
    assert has(causes, Waking.POWER_HOST_UNKNOWN, node="z")


def test_the_privilege_is_needed_on_the_listed_hosts_and_else_only_offered(serve):
    site = serve()
    without = EVERY_PRIVILEGE - {"Sys.PowerMgmt"}
    site.simulator.cluster.users[ROOT].privileges = {"/": without, "/nodes/c": EVERY_PRIVILEGE}
    report = site.json("doctor")
    assert (found(report, "power"), statuses(report, "power")) == ([Waking.REBOOTS_NOT_GRANTED], {"ok"})
    site.configure(power={"hosts": {"c": WOL}})
    assert statuses(site.json("doctor"), "privileges") == {"ok"}
    site.configure(power={"hosts": {"b": WOL, "c": WOL}})
    report = site.json("doctor", expect=1)
    assert has(
        [one["cause"] for one in results(report, "privileges")], Access.GRANTS_MISSING, path="/nodes/b"
    )
    assert "Sys.PowerMgmt" in commands(report, "privileges")[0]


def test_no_report_bundle_or_snapshot_holds_a_controllers_login_or_a_mac(serve, controller, tmp_path):
    site, bundle, host = serve(Node("c", wakeonlan=MAC)), tmp_path / "bundle.json", controller(None)
    site.configure(power={"defaults": {"password": PASSWORD}, "hosts": {"b": host, "c": WOL}})
    site.config.chmod(0o644)
    runs = [
        site.run("doctor", "--json", "--bundle", bundle, expect=1),
        site.run("snapshot"),
        site.run("config", "check"),
    ]
    report = json.loads(runs[0].stdout)
    assert Waking.WAKE_UNUSABLE in found(report, "power")
    assert found(report, "secrets") == [SecretFile.SECRET_READABLE]
    everything = bundle.read_text() + "".join(run.stdout + run.stderr for run in runs)
    assert [one for one in (PASSWORD, basic_login("me", PASSWORD).split()[1], MAC) if one in everything] == []
    assert host["address"] not in bundle.read_text()
    wakeable = [
        one["name"] for one in saved_snapshot(bundle)["nodes"] if one.get("power", {}).get("wakeable")
    ]
    assert wakeable == ["b", "c"]


@pytest.mark.parametrize(("stage", "status"), [("asleep", set()), ("not-woken", {"unchecked"})])
def test_what_only_its_sleep_hides_of_a_host_is_no_trouble(serve, stage, status):
    site = serve(Node("localhost", online=False))
    record = json.dumps({"stage": stage, "by": "person", "proof": "x"})
    site.simulator.cluster.add(Pool("trimtab/power-localhost", comment=record))
    with reserved_address() as closed:
        site.address["hosts"] = [*site.address["hosts"], closed.replace("127.0.0.1", "localhost")]
        site.configure(power={"hosts": {"localhost": WOL}})
        report = site.json("doctor")
    assert statuses(report, "power") - {"ok"} == statuses(report, "tls") - {"ok"} == status
