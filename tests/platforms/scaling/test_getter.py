import gzip
import time

import pytest

from trimtab.model.errors import NotPermitted, Refused, Transient


def redirect(location):
    return lambda _: (302, "", {"Location": location})


@pytest.fixture
def getter(build):
    return lambda *servers, **more: build(requests={"hosts": [each.host for each in servers], **more}).getter


def test_a_listed_host_is_fetched_whatever_its_status(serve, getter, monkeypatch):
    proxy = serve(lambda _: None)
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    headers = {"Content-Type": "text/plain; charset=utf-8", "Set-Cookie": "a=b"}
    server = serve(lambda _: (404, "café".encode(), headers))
    get = getter(server).get
    page = get(f"{server.url}/q?a=1", {"b": "x+y&z"}, {"X-Key": "k"})
    assert (page.status, page.text, page.headers["set-cookie"]) == (404, "café", "a=b")
    get(server.url)
    first, second = server.requests
    assert (first.path, first.headers["x-key"]) == ("/q?a=1&b=x%2By%26z", "k")
    assert "cookie" not in second.headers and proxy.requests == []


def test_a_page_is_read_in_the_charset_that_it_declares(serve, getter):
    server = serve(
        lambda _: (200, "café".encode("latin-1"), {"Content-Type": "text/plain; charset=ISO-8859-1"})
    )
    assert getter(server).get(server.url).text == "café"


def test_a_page_that_is_not_utf8_is_not_misread(serve, getter):
    server = serve(lambda request: (int(request.path[1:]), "café".encode("latin-1")))
    with pytest.raises(Refused, match="not UTF-8"):
        getter(server).get(f"{server.url}/200")
    assert getter(server).get(f"{server.url}/503").status == 503


@pytest.mark.parametrize(
    ("params", "query"),
    [({"a": [2, 3], "b": True, "c": None}, "a=2&a=3&b=true&c="), ("b=2", "a=1&b=2"), ([("b", 2)], "a=1&b=2")],
)
def test_parameters_join_those_of_the_address(serve, getter, params, query):
    server = serve(lambda _: (200, ""))
    getter(server).get(f"{server.url}/ä b?a=1#part", params)
    assert server.requests[0].path == f"/%C3%A4%20b?{query}"


def test_a_host_without_a_port_stands_for_any(serve, build):
    assert build(requests={"hosts": "127.0.0.1"}).getter.get(serve(lambda _: (200, "hi")).url).text == "hi"


def test_an_unlisted_host_gets_no_request(serve, getter):
    unlisted = serve(lambda _: (200, ""))
    listed = serve(redirect(unlisted.url))
    for hosts, url in (((), unlisted.url), ((listed,), unlisted.url), ((listed,), listed.url)):
        with pytest.raises(NotPermitted, match=f"{unlisted.host} is not listed in scaling.requests.hosts"):
            getter(*hosts).get(url)
    with pytest.raises(Refused, match="no login"):
        getter(listed).get(f"http://{listed.host}@{unlisted.host}/")
    assert unlisted.requests == []


def test_headers_follow_a_redirect_only_within_one_origin(serve, getter):
    other = serve(lambda _: (200, "there"))
    first = serve(lambda request: redirect("/next" if request.path == "/" else other.url)(request))
    assert getter(first, other).get(first.url, headers={"X-Key": "k"}).text == "there"
    assert [each.headers.get("x-key") for each in first.requests + other.requests] == ["k", "k", None]


def test_bad_requests_are_refused(serve, getter):
    server = serve(lambda _: (200, ""))
    get = getter(server).get
    for url in (f"ftp://{server.host}/", server.host, "", None, f"{server.url}/\n", f"{server.url}x"):
        with pytest.raises(Refused):
            get(url)
    for headers in ({"HOST": "other"}, {"X": "a\r\nY: b"}, {"X": 1}, 7, {"Host ": "other"}):
        with pytest.raises(Refused):
            get(server.url, headers=headers)
    assert server.requests == []


def test_limits_of_size_time_and_redirects(serve, getter):
    def trickle():
        for _ in range(2000):
            time.sleep(0.01)
            yield b"x"

    cases = [
        (redirect("/"), {}, Refused, "redirects more than 5 times"),
        (lambda _: (200, "x" * 1025), {"max_size": "1KiB"}, Refused, "limit of 1 KiB"),
        (lambda _: (200, gzip.compress(b"x"), {"Content-Encoding": "gzip"}), {}, Refused, "compressed"),
        (lambda _: (200, trickle()), {"timeout": 0.2}, Transient, "did not answer within"),
    ]
    for answer, limits, kind, said in cases:
        server = serve(answer)
        with pytest.raises(kind, match=said):
            getter(server, **limits).get(server.url)
