import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.causes import made
from tests.support.unattended import crowd
from trimtab.daemon.requests import RequestQueue
from trimtab.model.errors import InputError, TrimtabError
from trimtab.web.server import listening

TOKEN = "a-token-of-some-length"
READ_TOKEN = "a-token-that-only-reads"


def get(url, **options):
    return httpx.get(url, trust_env=False, verify=False, **options)


def test_status_health_and_metrics_follow_the_daemon(world):
    w = world("a b", *crowd(count=2))
    one = w.start(daemon={"objective": "balance"})
    one.run(30)
    with listening("127.0.0.1:0", None, lambda: one.status, w.clock) as url:
        assert made(get(url + "api/v1/status").json()["verdict_cause"]) == 1
        families = text_string_to_metric_families(get(url + "metrics").text)
        samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
        assert all(name.startswith("trimtab_") for name, *_ in samples)
        assert samples["trimtab_moves_total", "balance", "arrived"] == 1
        assert samples["trimtab_node_load_percent", "b", "memory"] == 10
        assert get(url, headers={"Host": "elsewhere.example"}).status_code == 403
        assert get(url + "healthz").json() == {"status": "ok"}
        w.clock.sleep(700)
        assert get(url + "healthz").status_code == 503
        with pytest.raises(TrimtabError, match="cannot listen"), listening(url[7:-1], None, None, w.clock):
            pass


def test_a_token_guards_all_but_health(world):
    w = world("a b")
    one = w.start()
    with listening("127.0.0.1:0", TOKEN, lambda: one.status, w.clock) as url:
        assert [get(url + route).status_code for route in ("", "metrics", "healthz")] == [401, 401, 200]
        assert get(url, auth=("", "wrong")).status_code == 401
        assert get(url, auth=("anybody", TOKEN)).status_code == 200
        assert get(url + "metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize("token", [TOKEN, None])
def test_the_read_token_reads_and_changes_nothing(world, token):
    w = world("a b")
    one, requests = w.start(), RequestQueue(w.clock)
    with listening(
        "127.0.0.1:0", token, lambda: one.status, w.clock, requests=requests, read_token=READ_TOKEN
    ) as url:
        reader = {"headers": {"Authorization": f"Bearer {READ_TOKEN}"}}
        assert {get(url + route, **reader).status_code for route in ("", "metrics", "api/v1/status")} == {200}
        assert get(url + "metrics").status_code == 401
        offered = get(url + "api/v1/status", **reader).json()
        assert (offered["may_change"], offered["has_token"]) == (False, bool(token))
        refusal = httpx.post(url + "api/v1/pause", trust_env=False, verify=False, **reader)
        assert (refusal.status_code, "daemon.listen_token" in refusal.text) == (403, True)
        assert not requests.waiting()


@pytest.mark.parametrize(
    ("address", "cause"),
    [("0.0.0.0:0", "listen_token"), ("9480", "HOST:PORT"), ("127.0.0.1:70000", "HOST:PORT")],
)
def test_an_open_or_malformed_address_is_refused_before_anything_listens(address, cause):
    with pytest.raises(InputError, match=cause), listening(address, None, None, None):
        pass
