import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection

import httpx
import pytest

from tests.simulation.asking import over_https
from tests.support.simulated import TOKEN_HEADER, cluster_of, served, vm
from trimtab.simulation.faults import LostReply


@pytest.fixture
def server():
    with served(cluster_of("a b", vm(100, "a")), hosts=2) as running:
        yield running


def trusting(server):
    return ssl.create_default_context(cadata=server.certificate.pem)


def test_the_certificate_passes_only_where_it_is_trusted(server):
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.get(f"https://{server.hosts[0]}", trust_env=False)
    reply = httpx.get(
        f"https://{server.hosts[1]}/api2/json/version", verify=trusting(server), trust_env=False
    )
    assert (reply.status_code, reply.reason_phrase) == (401, "No ticket")


def test_a_connection_ends_after_a_hundred_requests_or_an_error(server):
    with over_https(server.hosts[0]) as client:
        replies = [client.get(path) for path in ["/version"] * 101 + ["/nothing"]]
    assert [number for number, one in enumerate(replies, 1) if one.headers["Connection"] == "close"] == [
        100,
        102,
    ]


def test_an_idle_connection_is_closed():
    with served(cluster_of("a"), idle_seconds=0.5) as server:
        connection = HTTPSConnection(server.hosts[0], context=trusting(server), timeout=30)
        connection.request("GET", "/api2/json/version", headers=TOKEN_HEADER)
        assert connection.getresponse().read()
        assert connection.sock.recv(1) == b""
        connection.close()


def test_three_requests_are_worked_on_at_once(server, monkeypatch):
    arrived, go_on, handle = threading.Semaphore(0), threading.Event(), server.simulator.handle

    def held(request):
        arrived.release()
        go_on.wait(30)
        return handle(request)

    monkeypatch.setattr(server.simulator, "handle", held)
    with over_https(server.hosts[0]) as client, ThreadPoolExecutor(5) as pool:
        replies = pool.map(client.get, ["/version"] * 5)
        found = [arrived.acquire(timeout=seconds) for seconds in (30, 30, 30, 0.3)]
        go_on.set()
        assert [reply.status_code for reply in replies] == [200] * 5
    assert found == [True, True, True, False]


def test_a_lost_reply_cuts_the_connection(server):
    server.simulator.inject(LostReply())
    with over_https(server.hosts[0]) as client, pytest.raises(httpx.RemoteProtocolError):
        client.post("/nodes/a/qemu/100/migrate", data={"target": "b", "online": 1})
    assert len(server.simulator.migrations) == 1


def test_a_huge_body_is_refused_unread_and_plain_http_does_no_harm(server):
    with socket.create_connection(("127.0.0.1", server.ports[0])) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
    connection = HTTPSConnection(server.hosts[0], context=trusting(server), timeout=30)
    connection.request("POST", "/api2/json/pools", headers={"Content-Length": str(2**30)})
    assert connection.getresponse().status == 501
    connection.close()
