"""What the proxy does with one request, in front of members that fail when the test says so."""

import http.client
import json
import threading
from contextlib import closing

import pytest

from tests.harness.http2 import Http2Client
from tests.harness.v2_proxy import V2Proxy
from tests.harness.waiting import PATIENCE_S, eventually
from tests.harness.web import Web
from tests.integration.v2_proxy.scripted import Exchange, ScriptedCluster

POLL = "/v2/keys/k?wait=true"


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with (
        closing(ScriptedCluster(2)) as cluster,
        V2Proxy(tmp_path_factory.mktemp("proxy"), cluster.members) as proxy,
    ):
        yield cluster, proxy.start().wait_ready()


@pytest.fixture
def cluster(_shared):
    cluster, _ = _shared
    cluster.script, cluster.seen = Exchange.answer, []
    return cluster


@pytest.fixture
def proxy(_shared):
    return _shared[1]


@pytest.fixture
def own_cluster():
    with closing(ScriptedCluster(2)) as cluster:
        yield cluster


def test_a_request_arrives_as_it_was_spelled_without_the_headers_of_its_connection(proxy, cluster):
    target = "/v2/keys/a%2Fb%20c+d//?value=%26;x&x"
    headers = {"Authorization": "Basic eDp5", "Connection": "X-Hop", "X-Hop": "1"}
    with Web(proxy).open(target, b"ttl=5", method="PUT", headers=headers) as response:
        assert (response.status, response.read()) == (200, b"ok")
    [seen] = cluster.seen
    assert (seen.requestline, seen.body) == (f"PUT {target} HTTP/1.1", b"ttl=5")
    assert seen.headers["authorization"] == "Basic eDp5"
    assert seen.headers["x-forwarded-for"] == "127.0.0.1"
    assert "x-hop" not in seen.headers


def test_requests_share_a_connection_to_one_member(proxy, cluster):
    for method in ("PUT", "HEAD", "GET"):
        with Web(proxy).open("/k", method=method) as response:
            assert response.headers["content-length"] == "2"
    assert len(cluster.seen) == 3
    assert len({it.connection for it in cluster.seen}) == 1


@pytest.mark.parametrize("method", ["PUT", "POST", "DELETE"])
def test_a_write_whose_answer_is_lost_is_not_sent_again(proxy, cluster, method):
    cluster.script = Exchange.hang_up
    status, body = proxy.http("/v2/keys/k", method=method)
    assert (status, len(cluster.seen)) == (502, 1)
    assert "may have been applied" in json.loads(body)["message"]


def test_a_read_whose_answer_is_lost_goes_to_the_next_member(proxy, cluster):
    failing = proxy.first_among(cluster.members)
    cluster.script = lambda it: it.hang_up() if it.server is failing else it.answer()
    assert proxy.http("/v2/keys/k") == (200, "ok")
    assert len(cluster.seen) == 2
    assert proxy.first_among(cluster.members) is not failing


def test_after_a_members_error_the_next_try_goes_to_another(proxy, cluster):
    failing = proxy.first_among(cluster.members)
    cluster.script = lambda it: it.answer(status=500 if it.server is failing else 200)
    assert [proxy.http("/v2/keys/k", method="PUT")[0] for _ in range(2)] == [500, 200]


@pytest.mark.soak
def test_a_member_for_which_a_client_has_waited_in_vain_is_tried_last(proxy, cluster):
    frozen = proxy.first_among(cluster.members)
    cluster.script = Exchange.wait_until_left
    with Web(proxy).send("/v2/keys/k", method="GET") as connection:
        eventually(lambda: cluster.seen)
        connection.sock.settimeout(1.1)
        with pytest.raises(TimeoutError):
            connection.getresponse()
    eventually(lambda: proxy.first_among(cluster.members) is not frozen)


def test_a_stream_is_flushed_and_ends_at_the_member_when_its_client_leaves(proxy, cluster):
    has_head = threading.Event()

    def stream(exchange):
        exchange.begin()
        has_head.wait(PATIENCE_S)
        exchange.chunk(b"one\n")
        exchange.wait_until_left()

    cluster.script = stream
    with Web(proxy).open(POLL, method="GET") as response:
        has_head.set()
        assert response.readline() == b"one\n"
    eventually(lambda: getattr(cluster.seen[0], "was_left", False))


def test_a_request_with_no_answer_yet_ends_at_the_member_when_its_client_leaves(proxy, cluster):
    cluster.script = Exchange.wait_until_left
    with Web(proxy).send(POLL, method="GET"):
        eventually(lambda: cluster.seen)
    eventually(lambda: getattr(cluster.seen[0], "was_left", False))
    assert len(cluster.seen) == 1


def test_a_long_poll_whose_member_dies_ends_empty_so_that_its_client_asks_again(proxy, cluster):
    cluster.script = lambda it: (it.begin(), it.hang_up())
    assert proxy.http(POLL) == (200, "")


def test_a_listing_that_breaks_off_after_its_head_is_not_taken_for_a_long_poll(proxy, cluster):
    cluster.script = lambda it: (it.begin(), it.hang_up())
    with pytest.raises(http.client.IncompleteRead):
        proxy.http("/v2/keys?recursive=true&wait=false")


def test_an_answer_that_breaks_off_does_not_look_complete(proxy, cluster):
    cluster.script = lambda it: (it.begin(), it.chunk(b'{"node":'), it.hang_up())
    with pytest.raises(http.client.IncompleteRead):
        proxy.http("/v2/keys?recursive=true")


def test_a_client_that_does_not_read_holds_its_member_back(proxy, cluster):
    piece, sent, was_held = bytes(2**20), [], threading.Event()

    def flood(exchange):
        exchange.begin()
        exchange.connection.settimeout(0.3)
        try:
            for _ in range(256):
                exchange.chunk(piece)
                sent.append(len(piece))
        finally:
            exchange.hang_up()
            was_held.set()

    cluster.script = flood
    with Web(proxy).open("/v2/keys", method="GET") as response:
        assert was_held.wait(PATIENCE_S)
        assert len(sent) < 64
        assert len(response.read(sum(sent))) == sum(sent)


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/v2/keys/k", {"headers": {"Origin": "http://page.example"}}, 403),
        ("/v2/keys/k", {"headers": {"Content-Length": str(2**30)}}, 413),
        ("/debug/pprof/", {}, 404),
    ],
)
def test_what_a_member_would_keep_out_is_not_relayed(proxy, cluster, path, options, status):
    with Web(proxy).open(path, method="PUT", **options) as response:
        assert (response.status, cluster.seen) == (status, [])


def test_metrics_are_the_proxys_own(proxy, cluster):
    assert proxy.http("/v2/keys")[0] == 200
    assert Web(proxy).metric("etcd_proxy_handled_total", method="GET", code="200") >= 1
    assert len(cluster.seen) == 1


def test_a_readonly_proxy_relays_only_get(own_cluster, new_proxy):
    proxy = new_proxy(own_cluster.members, flags={"proxy": "readonly"}).start().wait_ready()
    statuses = [proxy.http("/v2/keys/k", method=it)[0] for it in ("PUT", "POST", "DELETE", "GET")]
    assert statuses == [501, 501, 501, 200]
    assert len(own_cluster.seen) == 1


def test_a_write_passes_members_that_cannot_have_applied_it(own_cluster, new_proxy):
    """One refuses connections, and one has advertised the proxy's own URL."""
    proxy, (up, down) = new_proxy(own_cluster.members), own_cluster.members
    own_cluster.listing.append({"peerURLs": [], "clientURLs": [proxy.client_url]})
    down.close()
    proxy.start().wait_ready()
    own_cluster.script = lambda it: it.answer(status=500)
    for _ in range(2):  # The first puts the sound member last.
        assert proxy.http("/v2/keys/k", method="POST")[0] == 500
    assert [it.server for it in own_cluster.seen] == [up, up]


def test_the_read_timeout_ends_a_wait_for_a_silent_member(own_cluster, new_proxy):
    proxy = new_proxy(own_cluster.members, flags={"proxy-read-timeout": 50}).start().wait_ready()
    own_cluster.script = Exchange.wait_until_left
    status, body = proxy.http("/v2/keys/k")
    assert (status, body.count("the answer has timed out")) == (502, 2)


def http2_get(path, method=b"GET"):
    return [(b":method", method), (b":scheme", b"http"), (b":path", path)]


def test_http2_cannot_change_the_shape_of_the_members_request_line(proxy, cluster):
    with Http2Client(proxy.client_url) as client:
        refused = client.ask(http2_get(b"/k", method=b"GET /other"))
        assert (refused.headers[b":status"], cluster.seen) == (b"400", [])
        assert client.ask(http2_get(b"/k \xff")).body == b"ok"
    assert cluster.seen[0].path == "/k%20%FF"


def test_over_http2_an_answer_that_breaks_off_resets_only_its_stream(proxy, cluster):
    with Http2Client(proxy.client_url) as client:
        cluster.script = lambda it: (it.begin(), it.chunk(b"{"), it.hang_up())
        assert client.ask(http2_get(b"/k")).reset == 2
        cluster.script = Exchange.answer
        assert client.ask(http2_get(b"/k")).body == b"ok"
