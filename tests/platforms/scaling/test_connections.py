import socket
import threading
import time
from contextlib import closing

import pytest

from trimtab.model.errors import Transient, Uncertain
from trimtab.platforms.http.fetcher import Fetcher

WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"
EMPTY = b"HTTP/1.1 204 No Content\r\n\r\n"


@pytest.fixture
def scripted(stack):
    def scripted(*connections):
        """Each connection gets its replies in turn and is then closed, which releases the semaphore."""
        door, closed = stack.enter_context(socket.create_server(("127.0.0.1", 0))), threading.Semaphore(0)

        def serve():
            for replies in connections:
                with door.accept()[0] as connection:
                    for reply in replies:
                        connection.recv(4096)
                        connection.sendall(reply)
                closed.release()

        threading.Thread(target=serve, daemon=True).start()
        fetcher, url = (
            stack.enter_context(closing(Fetcher(time))),
            f"http://127.0.0.1:{door.getsockname()[1]}",
        )
        return lambda method="GET": fetcher.fetch("it", method, url, 10).text, closed

    return scripted


def test_a_connection_is_used_again_until_the_server_closes_it(scripted):
    fetch, closed = scripted([WHOLE, CHUNKED, EMPTY, WHOLE], [WHOLE])
    assert [fetch() for _ in range(4)] == ["ok", "ok", "", "ok"]
    assert closed.acquire(timeout=10)
    assert fetch("POST") == "ok"


def test_a_reply_whose_head_never_ends_does_not_hold_up_the_round(stack, build):
    door, over = stack.enter_context(socket.create_server(("127.0.0.1", 0))), threading.Event()
    stack.callback(over.set)

    def trickle():
        with door.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            while not over.wait(0.01):
                connection.sendall(b"x")

    threading.Thread(target=trickle, daemon=True).start()
    metrics = build(prometheus={"url": f"http://127.0.0.1:{door.getsockname()[1]}", "timeout": 0.2}).metrics
    assert "did not answer within" in metrics.ask({"q": "up"})["q"].error


@pytest.mark.parametrize("reply", [WHOLE[:-1], CHUNKED[:-5], b"", b"hello\r\n"])
@pytest.mark.parametrize(("method", "kind"), [("GET", Transient), ("POST", Uncertain)])
def test_half_a_reply_is_none(scripted, reply, method, kind):
    with pytest.raises(kind, match="broke off"):
        scripted([reply])[0](method)
