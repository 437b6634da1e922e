"""Alerts on their way to a webhook, to mail and to chat, all on loopback."""

import json
import queue
import sys
import threading
from contextlib import ExitStack, closing

import pytest
from markdown_it import MarkdownIt
from urllib3.exceptions import InsecureRequestWarning

from tests.platforms.kubernetes.bed.waiting import wait_until
from tests.support.command import trimtab_in_process
from tests.support.simulated import vm
from tests.support.smtp import smtp_server
from tests.support.stub_server import stub_server
from tests.support.unattended import World
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError
from trimtab.simulation.faults import NodeLoss
from trimtab.simulation.server import Certificate
from trimtab.web import alerts
from trimtab.web.notify import NO_WIDTH, Notifier

NAME = "<b>x</b> *y* [z](http://example.org) @channel <!here> &amp;"
ARRIVED = {"event": "ended", "state": "arrived"}


def event(text, **more):
    return {"event": "problem", "text": text, "cluster": "prod", **more}


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setattr(alerts, "PAUSES", (0,))
    monkeypatch.setattr(alerts, "FURTHER_PAUSES", (0,))
    with ExitStack() as stack:
        yield stack


def receiver(stack, status=lambda: 200):
    def answer(request):
        server.posted.put(json.loads(request.body))
        return status(), "hush-hush"

    server = stack.enter_context(stub_server(answer))
    server.posted = queue.Queue()
    server.next = lambda: server.posted.get(timeout=30)
    return server


def sending(stack, **daemon):
    sender = stack.enter_context(closing(alerts.Alerts()))
    sender.use(Settings(daemon=daemon))
    return sender


def test_a_webhook_is_tried_again_drops_its_excess_and_keeps_its_url_secret(stack, caplog, monkeypatch):
    caplog.set_level("DEBUG", "trimtab")
    monkeypatch.setattr(alerts, "MOST_WAITING", 2)
    replies = queue.Queue()
    hook = receiver(stack, lambda: replies.get(timeout=30))
    sender = sending(stack, webhook=f"{hook.url}/hush-hush")
    sender.send(event(0))
    assert hook.next() == event(0)
    for number in range(1, 10):  # while the receiver has yet to answer
        sender.send(event(number))
    for status in (500, 200, 200, 200):
        replies.put(status)
    assert [hook.next()["text"] for _ in range(3)] == [0, 1, 2]
    assert caplog.text.count("are being dropped") == 1
    assert "hush-hush" not in caplog.text


@pytest.mark.parametrize(("severity", "texts"), [("critical", [0, 0, 0, 1]), ("warning", [0, 0, 1, 1])])
def test_a_critical_alert_is_tried_for_longer(stack, severity, texts):
    statuses = iter((500, 500, 200 if severity == "critical" else 500, 200))
    hook = receiver(stack, lambda: next(statuses))
    sender = sending(stack, webhook=hook.url)
    sender.send(event(0, phase="begins", problem={"severity": severity}))
    sender.send(event(1))
    assert [hook.next()["text"] for _ in texts] == texts


def test_what_went_as_planned_is_sent_only_if_asked_for_and_the_cluster_can_be_renamed(stack):
    hook = receiver(stack)
    routine = [
        ARRIVED,
        {"event": "decision", "decision": {"result": "done"}},
        {"event": "power", "motive": "load"},
    ]
    trouble = [
        ARRIVED | {"state": "failed"},
        ARRIVED | {"problem": {}},
        {"event": "power", "motive": "failed"},
    ]
    sender = sending(stack, webhook=hook.url)
    for one in (*routine, *trouble):
        sender.send(event("", **one))
    assert [hook.next() for _ in trouble] == [event("", **one) for one in trouble]
    sender.use(Settings(daemon={"webhook": hook.url, "alert_routine": True, "cluster_name": "lab"}))
    sender.send(event("", **ARRIVED))
    assert hook.next() == event("", **ARRIVED, cluster="lab")


def test_notify_without_apprise_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(InputError, match=r"daemon.notify needs apprise.*\[alerts\]"):
        alerts.targets_of(Settings(daemon={"notify": "json://127.0.0.1"}))


@pytest.mark.slow
def test_a_daemon_mails_of_a_dead_node_and_of_its_return_and_not_of_its_moves(stack, tmp_path):
    server = stack.enter_context(smtp_server())
    world = stack.enter_context(World(tmp_path, "a b c", vm(100, "a"), vm(101, "b"), vm(102, "c")))
    one = world.start(nodes={"maintenance": "a"}, balance={"resources": []})
    one.run(60)
    world.sim.inject(NodeLoss("c", seconds=200))
    one.run(400)
    assert any(alerts.is_routine(alert) for alert in one.alerts)
    sender = sending(stack, notify=server.url)
    for alert in one.alerts:
        sender.send(alert)
    trouble = [alert for alert in one.alerts if "problem" in alert]
    assert [alert["phase"] for alert in trouble if alert["problem"]["key"] == "node-down/c"] == [
        "begins",
        "ends",
    ]
    for alert in trouble:
        mail = server.mails.get(timeout=30)
        assert mail["Subject"].startswith(f"[{world.cluster.name}] {alert['text'][:20]}")
        assert alert["text"] in mail.get_content()


@pytest.mark.slow
def test_a_name_stays_text_in_the_subject_and_the_html_of_a_mail(stack):
    server = stack.enter_context(smtp_server())
    sending(stack, notify=f"{server.url}&format=html").send(
        event(f"{NAME}\r\nBcc: other@example.org is down")
    )
    mail = server.mails.get(timeout=30)
    assert mail["Subject"] == f"[prod] {NAME} Bcc: other@example.org is down"
    assert mail["Bcc"] is None
    html = mail.get_body(["html"]).get_content()
    assert "&lt;b&gt;x" in html
    assert "<b>" not in html


@pytest.mark.slow
@pytest.mark.parametrize("url", ["mmost://HOST/token", "rocket://web/token@HOST/#ops"])
def test_a_name_stays_text_in_a_chats_markdown(stack, url):
    chat = receiver(stack)
    sending(stack, notify=url.replace("HOST", chat.host)).send(event(NAME))
    text = chat.next()["text"]
    parts = MarkdownIt().parseInline(text.splitlines()[-1])[0].children
    assert {part.type for part in parts} == {"text"}
    assert "".join(part.content for part in parts).replace(NO_WIDTH, "") == NAME
    assert "prod" in text
    assert "@channel" not in text


@pytest.mark.slow
@pytest.mark.parametrize(("query", "sent"), [("", "web_1 -> b"), ("?format=markdown", r"web\_1 -\> b")])
def test_plain_json_gets_markdowns_escapes_only_if_its_url_asks(stack, query, sent):
    program = receiver(stack)
    sending(stack, notify=f"json://{program.host}/{query}").send(event("web_1 -> b"))
    assert sent in program.next()["message"]


@pytest.mark.slow
def test_a_target_that_hangs_or_fails_costs_the_others_nothing_and_no_url_is_logged(stack, caplog):
    caplog.set_level("DEBUG", "trimtab")
    released = threading.Event()
    hung, failing = receiver(stack, lambda: released.wait(60) and 200), receiver(stack, lambda: 500)
    mail = stack.enter_context(smtp_server())
    urls = [f"json://{hung.host}/hush-hush?rto=60", f"json://me:hush-hush@{failing.host}/hush-hush", mail.url]
    sender = sending(stack, notify=urls)
    stack.callback(released.set)
    for text in "ab":
        sender.send(event(text))
    assert [mail.mails.get(timeout=30)["Subject"] for _ in "ab"] == ["[prod] a", "[prod] b"]
    assert [failing.next()["message"] for _ in range(4)] == list("aabb")
    assert (hung.next()["message"], hung.posted.empty()) == ("a", True)
    wait_until(lambda: "daemon.notify[1] (JSON)" in caplog.text and "500" in caplog.text)
    assert "hush-hush" not in caplog.text


@pytest.mark.slow
def test_a_url_that_turns_verification_off_gets_no_warning_from_python(stack, recwarn):
    server = stack.enter_context(stub_server(lambda request: (200, ""), Certificate().server_context()))
    assert Notifier(f"jsons://{server.host}/?verify=no", "notify").deliver("lab", "text", "info") is None
    assert not [one for one in recwarn if one.category is InsecureRequestWarning]


def test_a_test_alert_says_of_each_target_how_it_went_and_shows_no_secret(stack, tmp_path):
    good, bad = stack.enter_context(smtp_server()), stack.enter_context(smtp_server())
    bad.login, hook = b"535 hush-hush is wrong", receiver(stack)
    (urls := tmp_path / "urls").write_text(f"# the team\n{good.url}\n{bad.url}\n")
    daemon = {"notify_file": "urls", "webhook_env": "HOOK", "cluster_name": "lab", "read_token_env": "UNSET"}
    (config := tmp_path / "trimtab.yaml").write_text(json.dumps({"daemon": daemon}))
    result = trimtab_in_process("test-alert", "-c", config, "--json", expect=1, env={"HOOK": hook.url})
    errors = [one["error"] for one in json.loads(result.stdout)["targets"]]
    assert errors == [None, None, "the server answered 535"]
    assert good.mails.get(timeout=30)["Subject"].startswith("[lab] ")
    assert (hook.next() | {"text": ""}).items() >= event("", event="test", cluster="lab").items()
    for written in ("nothing://hush-hush", "mailto://me:hush-hush@", "hush-hush"):
        urls.write_text(written)
        refused = trimtab_in_process("test-alert", "-c", config, expect=2, env={"HOOK": hook.url})
        assert "daemon.notify[0]: is no URL" in refused.stderr
        assert "hush-hush" not in result.stdout + result.stderr + refused.stderr
