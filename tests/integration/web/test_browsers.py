"""Web pages are kept out unless `cors` lists them, and other clients notice nothing."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
import websocket

from petcd.embed import Server
from tests.harness.waiting import eventually
from tests.harness.web import Web, b64
from tests.integration.web.test_access import ALLOW_ORIGIN, head
from tests.integration.web.test_streams import WATCH, WebSocket
from tests.unit.net.frames import RawClient

KEY = {"key": b64("k")}
FIREFOX = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"}
POWERSHELL = {"User-Agent": "Mozilla/5.0 (Windows NT 10.0; en-US) WindowsPowerShell/5.1.19041"}
PAGE = {"Origin": "https://page.example", "Content-Type": "text/plain"}
REBOUND = "page.example:2379"


def delete(web, headers):
    with web.open("/v3/kv/deleterange", KEY, headers=headers) as response:
        return response.status, response.read()


def watches(member, **options):
    with closing(WebSocket(member, "/v3/watch", **options)) as stream:
        stream.send(json.dumps(WATCH))
        return json.loads(stream.receive())["result"]["created"]


@pytest.mark.parametrize(
    "headers",
    [
        PAGE,
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Origin": f"http://{REBOUND}", "Host": REBOUND},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
    ],
)
def test_page_cannot_delete_a_key(web, client, headers):
    client.put("k", "v")
    status, text = delete(web, headers)
    assert (status, b"cors" in text, client.get("k").count) == (403, True, 1)


def test_page_is_refused_over_http2(server):
    with closing(RawClient(int(server.client_url.rpartition(":")[2]))) as raw:
        headers = {b":path": b"/v3/watch", b"content-type": b"text/plain", b"origin": b"null"}
        stream = raw.open("", headers)
        raw.send(stream, json.dumps(WATCH).encode())
        raw.until(lambda: raw.answers[stream].body)
        assert b"list it in cors" in raw.answers[stream].body


@pytest.mark.parametrize(
    "options",
    [
        {"origin": "https://page.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "http://localhost", "header": FIREFOX},
        {"origin": f"http://{REBOUND}", "host": REBOUND, "header": FIREFOX},
    ],
)
def test_page_cannot_open_a_websocket(server, options):
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        watches(server, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"suppress_origin": True},
        {"origin": "http://localhost/"},
        {"origin": "http://etcd.example:2379", "host": "etcd.example:2379"},
        {"origin": "https://etcd.example", "host": "etcd.example:2379"},
    ],
)
def test_websocket_library_may_send_an_origin_of_its_own(server, options):
    assert watches(server, **options)


@pytest.mark.parametrize("headers", [{}, POWERSHELL, {"Sec-Fetch-Mode": "cors"}])
def test_other_clients_may_send_any_host(web, headers):
    assert delete(web, headers | {"Host": "etcd.default.svc:2379"})[0] == 200


@pytest.mark.parametrize("port", ["client_url", "metrics_url"])
def test_page_cannot_read_metrics_but_a_person_can(server, port):
    web = Web(server, url=getattr(server, port))
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    for headers, status in [
        (PAGE, 403),
        (FIREFOX | {"Host": REBOUND}, 421),
        (FIREFOX | link | {"Sec-Fetch-Mode": "no-cors"}, 403),
        (FIREFOX | link, 200),
        (FIREFOX | {"Host": "localhost:2379"}, 200),
        (FIREFOX | {"Host": "[::1]:2379"}, 200),
    ]:
        response = head(web, "/metrics", **headers)
        assert (response.status, ALLOW_ORIGIN in response.headers) == (status, False), headers


def test_embedded_server_refuses_pages():
    with Server() as server:
        server.client.put("k", "v")
        web = Web(SimpleNamespace(client_url=server.endpoint, tls=None))
        assert (delete(web, PAGE)[0], server.client.count("k")) == (403, 1)


def test_member_that_is_starting_refuses_pages(new_cluster):
    member = new_cluster(2, flags={"initial-cluster-state": "existing"})[0].start()
    web = Web(member, url=member.metrics_url)
    assert eventually(lambda: head(web, "/livez"), despite=OSError).status == 200
    assert head(web, "/livez", **PAGE).status == 403
    assert head(web, "/metrics").status == 404  # So it has not started.


def test_listed_origins_are_let_in(new_cluster):
    member = new_cluster(flags={"cors": f"https://Page.example/,http://{REBOUND}"}).start()[0]
    web = Web(member)
    assert delete(web, FIREFOX | PAGE)[0] == 200
    assert head(web, method="OPTIONS", **PAGE).headers[ALLOW_ORIGIN] == PAGE["Origin"]
    assert watches(member, origin=PAGE["Origin"], header=FIREFOX)
    assert head(web, Host=REBOUND, **FIREFOX).status == 200
    assert delete(web, {"Origin": "https://page.example.org"})[0] == 403


def test_star_lets_any_page_in_as_etcd_does(new_cluster):
    web = Web(new_cluster(flags={"cors": "*"}).start()[0])
    for path, method, status in [
        ("/version", "GET", 200),
        ("/x", "GET", 404),
        ("/x", "OPTIONS", 200),
        ("/v3/lease/leases", "POST", 200),
    ]:
        response = head(web, path, method, Host=REBOUND, **FIREFOX, **PAGE)
        assert (response.status, response.headers[ALLOW_ORIGIN]) == (status, "*")
    with web.open("/v3/lease/keepalive", {"ID": 1}) as response:
        assert response.headers[ALLOW_ORIGIN] == "*"
