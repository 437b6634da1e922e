import json
import signal
import socket
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.autoscaling.world import logged
from tests.platforms.kubernetes.bed.waiting import wait_until
from tests.support.causes import has
from tests.support.command import command_line, trimtab_in_process
from tests.support.occopus import occopus_stand_in
from trimtab.compat.policy_keeper.api import SOURCE, PolicyApi
from trimtab.execution.errors import JournalError
from trimtab.model.errors import InputError, Refused, Transient
from trimtab.model.kinds.scaling import (
    RoundWarning,
    RuleVerdict,
    ScalerState,
)
from trimtab.model.scaling import ListedNode, Member
from trimtab.web import server
from trimtab.web.server import listening

OK, TOKEN = {"response": "OK"}, "a-token-of-some-length"
POLICY = policy_text(
    [group(rule="m_userdata = (m_userdata or 0) + 1\nm_container_count = A + hot + m_userdata")]
)
FIRING = {"alerts": [{"status": "firing", "labels": {"alertname": "hot"}}]}
ROUTES = ("policy/set", "policy/start", "policy/stop", "policy/eval", "alerts/fire", "alerts/reset")
FLOOD = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.fixture
def served(world):
    with ExitStack() as stack:

        def served(token=None, command="policy-keeper", read_token=None, **settings):
            w = world(**settings)
            w.policy_api = PolicyApi(w.restart(), command)
            status = w.scaler.runtime.reporter.status
            url = stack.enter_context(
                listening("127.0.0.1:0", token, lambda: status, w.clock, w.policy_api, read_token=read_token)
            )
            client = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)
            return w, stack.enter_context(client)

        yield served


def test_the_log_calls_a_policy_without_a_stack_the_posted_one(served, caplog):
    caplog.set_level("INFO")
    _, http = served()
    http.post("policy/start", content=POLICY), http.post("policy/stop")
    for kind in (ScalerState.POLICY_STARTED, ScalerState.POLICY_STOPPED):
        assert has(logged(caplog), kind, policy=SOURCE)


def test_a_policy_is_set_tried_started_alerted_and_stopped_and_the_next_inherits_nothing(served):
    w, http = served()
    assert http.post("policy/stop").json() == http.post("policy/set", content=POLICY).json() == OK
    tried = http.post("policy/eval", content="data: {queries: {A: '4'}, alerts: [{alert: hot}]}").json()
    assert (tried["services"], tried["decisions"][0]["before"], w.outside.counts) == (
        {"web": 6},
        3,
        {"web": 3},
    )
    assert has(tried["decisions"][0]["cause"], RuleVerdict.RULE_ASKS, wanted=6)
    assert http.post("policy/start").json() == OK
    assert w.outside.installed == {"pk"}
    assert http.post("alerts/fire", json=FIRING).content == b""
    assert w.round(A=4)["web"].decision.count == 6
    http.post("alerts/fire", json=FIRING)
    assert http.post("alerts/reset").json() == OK
    assert w.round()["web"].decision.count == 6
    assert 'trimtab_scaling_instances{kind="services",name="web",policy="pk"} 6.0' in http.get("metrics").text
    http.post("alerts/fire", json=FIRING)
    assert http.post("policy/stop").json() == OK
    assert (w.round(), w.outside.installed, w.outside.counts) == ({}, set(), {"web": 6})
    http.post("policy/start", content=POLICY)
    assert w.round()["web"].decision.count == 5


def test_a_trial_sees_the_real_addresses_and_tells_a_service_from_its_namesake(served):
    w, http = served()
    w.outside.counts["web"] = 7
    w.outside.listed = lambda: [
        ListedNode(member=Member(name, f"192.0.2.{n}")) for n, name in enumerate("abc")
    ]
    nodes = [group("web", "m_nodes_todrop = ['192.0.2.1']")]
    http.post("policy/set", content=policy_text([group("web")], nodes))
    tried = http.post("policy/eval", content="data: {}").json()
    assert [(one["before"], one["drop"]) for one in tried["decisions"]] == [(3, ["b"]), (7, [])]
    assert w.outside.destroyed == []


def test_a_new_node_group_starts_from_what_exists_and_not_from_the_last_target(served):
    w, http = served()
    http.post("policy/start", content=policy_text(nodes=[group("worker", "m_node_count = 5")]))
    assert w.round()["worker"].result == "done"
    http.post("policy/stop")
    w.outside.machines = {"a": w.outside.machines["a"]}  # the old application is undeployed
    http.post("policy/start", content=policy_text(nodes=[group("worker")]))
    assert (w.round()["worker"].decision.count, list(w.outside.machines)) == (1, ["a"])


def test_policy_keepers_two_refusals_come_under_http_200(served):
    _, http = served()
    replies = [http.post(f"policy/{verb}") for verb in ("set", "start", "eval")]
    http.post("policy/start", content=POLICY)
    replies += [http.post(f"policy/{verb}", content=POLICY) for verb in ("set", "start", "eval")]
    assert [(reply.status_code, reply.json()["status_code"]) for reply in replies] == [(200, 400)] * 6


def test_a_failed_start_says_why_and_blocks_no_other_and_an_outage_only_delays(served, caplog):
    w, http = served()
    broken = http.post("policy/start", content=POLICY.replace("A + hot", "A +* hot"))
    assert (broken.status_code, "line " in broken.json()["message"]) == (400, True)
    lacking = http.post("policy/start", content=policy_text(nodes=[group(orchestrator="terraform")]))
    assert "scaling.terraform" in lacking.json()["message"]
    w.outside.faults["install"] = Refused("Prometheus rejects the rule")
    assert http.post("policy/start", content=POLICY).status_code == 400
    assert "Prometheus rejects the rule" in caplog.text
    w.outside.faults["install"] = Transient("Prometheus is down")
    assert http.post("policy/start", content=POLICY).json() == OK
    w.outside.faults.clear()
    w.round(A=1)
    assert (w.outside.installed, w.outside.counts) == ({"pk"}, {"web": 2})


def test_a_posted_policy_is_resumed_after_a_kill_and_gives_way_to_a_new_one(served):
    w, http = served(command="run", scaling={"without_token": True})
    http.post("policy/start", content=POLICY)
    w.round(A=4)
    (policy_api := PolicyApi(w.restart())).resume()
    assert w.round()["web"].decision.count == 6
    policy_api.start(policy_text([group(high=2)]).encode())
    assert w.round()["web"].decision.count == 2
    policy_api.stop()
    PolicyApi(w.restart()).resume()
    assert w.round() == {}


def test_a_posted_policy_may_not_take_what_the_configs_scales(served):
    _, http = served(web="pass")
    reply = http.post("policy/start", content="stack: other\n" + POLICY)
    assert "policy.yaml has the service web already" in reply.json()["message"]


def test_the_api_gives_the_scalers_trouble_with_its_cause(served, monkeypatch):
    def full(*_):
        raise JournalError("the disk is full")

    w, http = served(web="pass")
    monkeypatch.setattr(w.scaler.runtime.records, "add", full)
    w.scaler.tick()
    reply = http.get("api/v1/scaling").json()
    assert "the disk is full" in reply["trouble"]
    assert has(reply["trouble_cause"], RoundWarning.IN_POLICY, file="policy.yaml")


def test_every_route_asks_for_the_token(served):
    _, http = served(TOKEN)
    assert {http.post(route).status_code for route in ROUTES} == {401}
    assert http.post("policy/stop", headers={"Authorization": f"Bearer {TOKEN}"}).json() == OK


def test_beside_the_daemon_loopback_needs_a_token_too_and_the_log_says_so_once(served, caplog):
    _, http = served(command="run")
    for reply in (http.post(route, content=POLICY) for route in 2 * ROUTES):
        assert (reply.status_code, "daemon.listen_token" in reply.json()["message"]) == (403, True)
    assert has(logged(caplog), ScalerState.POST_REFUSED, path="/alerts/fire")
    assert caplog.text.count("/alerts/fire") == 1
    _, http = served(command="run", scaling={"without_token": True})
    assert http.post("alerts/fire", json=FIRING).status_code == 200


@pytest.mark.parametrize("token", ["another-token-of-some-length", None])
def test_the_read_token_posts_nothing_and_opens_no_address_to_posts(served, monkeypatch, token):
    monkeypatch.setattr(server, "is_loopback", lambda host: False)
    _, http = served(token, read_token=TOKEN)
    assert {http.post(route, auth=("", TOKEN)).status_code for route in ROUTES} == {403}


def test_pages_of_other_origins_cannot_post(served):
    _, http = served()
    for name, value in (("Origin", "null"), ("Origin", "http://127.0.0.1:1"), ("Host", "other.example")):
        assert {http.post(route, headers={name: value}).status_code for route in ROUTES} == {403}
    proxied = {"Origin": "https://trimtab.example", "Sec-Fetch-Site": "same-origin"}
    for headers in ({"Origin": str(http.base_url).rstrip("/")}, proxied):
        assert http.post("policy/stop", headers=headers).json() == OK


def test_only_the_opt_out_opens_another_address_and_then_no_page_may_post(served, monkeypatch):
    monkeypatch.setattr(server, "is_loopback", lambda host: False)
    with pytest.raises(InputError, match=r"listen_token, or .* scaling\.without_token"):
        served()
    _, http = served(scaling={"without_token": True})
    named = {"Host": "keeper.example"}
    assert http.post("policy/stop", headers=named).json() == OK
    for page in ({"Origin": "http://keeper.example"}, {"Sec-Fetch-Site": "same-origin"}):
        assert http.post("policy/stop", headers=named | page).status_code == 403


def test_bad_bodies_and_those_past_the_limits_are_refused(served):
    _, http = served()
    for route, body, status, said in [
        ("policy/start", b"#" * (2**20 + 1), 413, "1 MiB"),
        ("alerts/fire", iter([b" " * 2**20] * 5), 413, "4 MiB"),
        ("policy/set", "[" * 100_000, 400, "20 levels"),
        ("policy/eval", "data: {alerts: [hot]}", 400, "{alert: NAME}"),
        ("policy/eval", FLOOD, 400, "50,000 values"),
        ("alerts/fire", "[" * 100_000, 400, "nested too deeply"),
        ("policy/start", b"\xff\xfe\x00", 400, "the posted policy"),
    ]:
        reply = http.post(route, content=body)
        assert (reply.status_code, said in reply.json()["message"]) == (status, True), reply.text


def test_a_body_that_breaks_off_is_no_bug(served, caplog):
    _, http = served()
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /policy/set HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\ndata")
    wait_until(lambda: has(logged(caplog), ScalerState.POST_REFUSED, path="/policy/set"))
    assert "the body broke off" in caplog.text


def test_the_command_needs_something_to_do(tmp_path):
    (config := tmp_path / "config.yaml").write_text("{}")
    assert "--policy FILE" in trimtab_in_process("policy-keeper", "--cfg", config, expect=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--srv"], ["--policy", "policy.yaml"]])
def test_the_command_with_policy_keepers_config_and_a_dry_run_of_kubernetes(tmp_path, monkeypatch, flags):
    def post(route, **body):
        return httpx.post(url + route, trust_env=False, timeout=60, **body)

    def growing_at_once(request):
        """Otherwise a second request to grow could be on its way when the first is served."""
        reply = occopus.answer(request)
        if "/scaleto/" in request.path:
            occopus.work()
        return reply

    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    # An alert counts once. Unless the rule remembers it, the next round calls the shrinking off.
    rule = "m_userdata = m_userdata or hot\nm_node_count = 2 if m_userdata else 4"
    dry = {"m_dryrun": ["k8s", "prometheus"]}
    (tmp_path / "policy.yaml").write_text(text := policy_text(nodes=[group("worker", rule)], constants=dry))
    with occopus_stand_in() as occopus, (log := tmp_path / "log").open("w") as output:
        occopus.server.answer = growing_at_once
        config = {"occopus_endpoint": occopus.server.url, "occopus_infra_name": "shop"}
        (tmp_path / "config.yaml").write_text(json.dumps(config | {"scaling": {"interval": 0.2}}))
        command = command_line("policy-keeper", "--port", "0", *flags)
        process = subprocess.Popen(command, cwd=tmp_path, stderr=output)
        try:
            url = wait_until(lambda: log.read_text().partition("Listening on ")[2], seconds=60).split()[0]
            assert flags != ["--srv"] or post("policy/start", content=text).json() == OK
            wait_until(lambda: len(occopus.instances) == 4, seconds=60)
            post("alerts/fire", json=FIRING)
            wait_until(lambda: occopus.queue, seconds=60)
            assert occopus.queue[0] == ("scaledown", "id-4")
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()
            process.wait()


def test_pausing_a_group_needs_the_token_and_a_name_that_runs(served):
    w, http = served(TOKEN, web="m_container_count = A")
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    w.round(A=3)
    assert http.post("api/v1/scaling/web/pause").status_code == 401
    assert http.post("api/v1/scaling/wbe/pause", headers=bearer).status_code == 400
    assert http.post("api/v1/scaling/web/pause", headers=bearer).json()["state"] == "done"
    assert w.round(A=4)["web"].result == "held"
    assert http.get("api/v1/scaling", headers=bearer).json()["latest"][0]["paused"] is True
    http.post("api/v1/scaling/pk/services/web/resume", headers=bearer)
    assert w.round()["web"].result == "done"
