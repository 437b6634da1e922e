"""On the real Prometheus and Alertmanager."""

import math
import stat

import pytest

from tests.platforms.kubernetes.bed import wait_until
from tests.support.prometheus import CONFIG, exporter, running_alertmanager, running_prometheus
from trimtab.model.errors import Refused, Transient
from trimtab.model.scaling import Answer, Series
from trimtab.platforms.prometheus import files as module

pytestmark = pytest.mark.scaling

BUSY = {"alert": "busy", "expr": "vector(1) > 0", "annotations": {"text": "at {{ $value }}"}}
IDLE = {"alert": "idle", "expr": "vector(0) > 0"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_prometheus(tmp_path_factory.mktemp("prometheus")) as server:
        yield server


@pytest.fixture
def prometheus(server):
    for file in [*server.rules.iterdir(), *server.config.parent.glob("*.trimtab-original")]:
        file.unlink()
    server.config.write_text(CONFIG)
    server.http.post("/-/reload").raise_for_status()
    return server


@pytest.fixture
def files(prometheus, build):
    """Each call stands for a new process."""
    return lambda **changes: build(prometheus=prometheus.settings | changes).monitoring


@pytest.fixture
def source(stack):
    return stack.enter_context(exporter(load=1))


def assert_untouched(prometheus):
    assert prometheus.config.read_text() == CONFIG
    assert list(prometheus.rules.iterdir()) == list(prometheus.config.parent.glob("*trimtab*")) == []
    assert prometheus.alert_rules() == []
    assert "micado" not in prometheus.loaded_config()


def test_every_kind_of_result(prometheus, build):
    labelled = 'label_replace(vector({}), "pod", "{}", "", "")'
    answers = build(prometheus=prometheus.settings).metrics.ask(
        {
            "plus": "vector(1)+vector(2)",
            "scalar": "6*7",
            "empty": 'nothing{name=~"a.+&b#c"}',
            "two": f"{labelled.format(30, 'é')} or {labelled.format('NaN', 'b')}",
            "infinite": "vector(1)/0",
            "typo": "sum(",
            "range": "up[1m]",
        }
    )
    assert [answers[name] for name in ("plus", "scalar", "empty")] == [Answer.of(3), Answer.of(42), Answer()]
    good, bad = answers["two"].series
    assert good == Series(30, {"pod": "é"})
    assert math.isnan(bad.value) and bad.labels == {"pod": "b"} and not bad.usable
    assert answers["infinite"] == Answer.of(math.inf)
    assert "HTTP 400" in answers["typo"].error and "unclosed left parenthesis" in answers["typo"].error
    assert "is a matrix" in answers["range"].error


def test_tls_a_client_certificate_and_a_password(tmp_path, build):
    with running_prometheus(tmp_path, secured=True) as server:

        def ask(**changes):
            return build(prometheus=server.settings | changes).metrics.ask({"q": "1"})["q"]

        assert ask() == ask(ca_file=None, verify_tls=False) == Answer.of(1)
        assert "HTTP 401" in ask(password="wrong").error
        assert "certificate of Prometheus is not trusted" in ask(ca_file=None).error
        assert ask(cert_file=None).error
        build(prometheus=server.settings).monitoring.install("shop", [], [IDLE])
        assert server.alert_rules() == ["idle"]


def test_a_metric_is_scraped_and_its_alert_reaches_the_webhook(tmp_path, stack, serve, build, source):
    hook = serve(lambda _: (200, ""))
    alertmanager = stack.enter_context(running_alertmanager(tmp_path, f"{hook.url}/alerts/fire"))
    server = stack.enter_context(running_prometheus(tmp_path, alertmanager=alertmanager))
    components = build(prometheus=server.settings)

    def notices():
        parsed = [each for request in hook.requests for each in components.parse_alerts(request.body)]
        return {(each.name, each.firing, each.labels["job"]) for each in parsed}

    source.values["load"] = 9
    assert components.monitoring.install("shop", [source.host], [{"alert": "busy", "expr": "load > 5"}]) == []
    assert wait_until(notices, "the alert") == {("busy", True, "micado")}
    assert components.metrics.ask({"load": "sum(load)"}) == {"load": Answer.of(9)}
    source.values["load"] = 1
    wait_until(lambda: ("busy", False, "micado") in notices(), "its end")


def test_stacks_come_and_go_without_touching_each_other(prometheus, files, source, serve):
    monitoring, other = files(), serve(lambda _: (200, ""))
    prometheus.config.chmod(0o640)
    monitoring.install("shop", [source.host], [BUSY])
    monitoring.install("blog", [other.host], [IDLE])
    assert prometheus.alert_rules() == ["busy", "idle"]
    written = [prometheus.config, *prometheus.config.parent.glob("*.trimtab-original")]
    assert [stat.S_IMODE(file.stat().st_mode) for file in written] == [0o640, 0o640]
    monitoring.uninstall("shop")
    assert prometheus.alert_rules() == ["idle"]
    assert other.host in prometheus.loaded_config() and source.host not in prometheus.loaded_config()
    monitoring.uninstall("blog")
    assert_untouched(prometheus)


def test_crashes_do_not_poison_the_backup(prometheus, files, source):
    for stack in ("first", "second", "first"):
        files().install(stack, [source.host], [BUSY])
    assert files().restore()
    assert_untouched(prometheus)
    assert not files().restore()


def test_a_kill_after_any_write_is_undone(prometheus, files, source, monkeypatch):
    write = module.write_atomically
    for last in (1, 2, 3, 4):  # the backup, the config, the rules, and the config again on stopping
        written = []

        def dying(*arguments, written=written, last=last, **options):
            written.append(write(*arguments, **options))
            if len(written) == last:
                raise SystemExit

        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(module, "write_atomically", dying)
            files().install("shop", [source.host], [BUSY])
            files().uninstall("shop")
        files().restore()
        assert_untouched(prometheus)


def test_a_rejected_rule_leaves_what_was_there(prometheus, files, source):
    monitoring = files()
    monitoring.install("shop", [], [BUSY])
    with pytest.raises(Refused, match="Prometheus rejected its files"):
        monitoring.install("shop", [source.host], [{"alert": "bad", "expr": "sum("}])
    assert prometheus.config.read_text() == CONFIG
    assert prometheus.http.post("/-/reload").is_success
    assert prometheus.alert_rules() == ["busy"]


def test_files_that_prometheus_does_not_read_are_noticed(prometheus, files, source, tmp_path):
    (tmp_path / "other.yml").write_text(CONFIG)
    with pytest.raises(Refused, match="its rule_files must cover"):
        files(rules_dir=tmp_path).install("shop", [], [BUSY])
    with pytest.raises(Refused, match=r"is that its --config\.file"):
        files(config_file=tmp_path / "other.yml").install("shop", [source.host], [])
    assert [file.name for file in tmp_path.iterdir()] == ["other.yml"]


def test_a_missed_reload_is_made_up_for(prometheus, files, serve):
    files().install("shop", [], [BUSY])
    with pytest.raises(Transient, match="HTTP 503"):
        files(url=serve(lambda _: (503, "")).url).uninstall("shop")
    assert prometheus.alert_rules() == ["busy"]
    assert files().restore()
    assert_untouched(prometheus)


def test_the_work_of_people_is_never_overwritten(prometheus, files, source):
    (own := prometheus.rules / "shop.rules").write_text("groups: []\n")
    with pytest.raises(Refused, match="was not written by trimtab"):
        files().install("shop", [], [BUSY])
    files().install("blog", [source.host], [])
    prometheus.config.write_text(edited := prometheus.config.read_text() + "# a note\n")
    with pytest.raises(Refused, match="Delete its first two lines"):
        files().restore()
    prometheus.config.write_text(kept := edited.split("\n", 2)[2])
    files().restore()
    assert (prometheus.config.read_text(), own.read_text()) == (kept, "groups: []\n")


def test_a_config_saved_on_windows_comes_back_byte_for_byte(prometheus, files, source):
    prometheus.config.write_bytes(saved := CONFIG.replace("\n", "\r\n").encode("utf-8-sig"))
    files().install("shop", [source.host], [])
    assert source.host in prometheus.loaded_config()
    files().restore()
    assert prometheus.config.read_bytes() == saved


def test_a_prometheus_that_cannot_reload_says_so(tmp_path, build):
    with running_prometheus(tmp_path, lifecycle=False) as server:
        with pytest.raises(Refused, match=r"--web\.enable-lifecycle"):
            build(prometheus=server.settings).monitoring.install("shop", [], [BUSY])
        assert list(server.rules.iterdir()) == []
