"""Who may use HTTP, from where, and on which listener."""

import json
from contextlib import closing

import pytest
import websocket

from petcd.api.errors import Code, EtcdError
from tests.harness.client import Client
from tests.harness.pki import Authority
from tests.harness.ports import Port
from tests.harness.web import Web, b64
from tests.integration.web.test_streams import WebSocket

READ = {"key": b64("k")}
ALLOW_ORIGIN = "Access-Control-Allow-Origin"


def enable_auth(member):
    """Returns root's token."""
    web, root = Web(member), {"name": "root", "password": "secret"}
    web.post("/v3/auth/user/add", root)
    web.post("/v3/auth/user/grant", {"user": "root", "role": "root"})
    assert web.post("/v3/auth/enable")[0] == 200
    return web.post("/v3/auth/authenticate", root)[1]["token"]


def head(web, path="/version", method="GET", **headers):
    with web.open(path, method=method, headers=headers) as response:
        return response


def test_token_signs_in_wherever_etcd_takes_it(new_cluster):
    member = new_cluster().start()[0]
    token, web = enable_auth(member), Web(member)
    for headers, status in [
        ({}, 400),
        ({"Authorization": "wrong.1"}, 401),
        ({"Authorization": token}, 200),
        ({"Authorization": f"Bearer {token}"}, 200),
        ({"Grpc-Metadata-Token": token}, 200),
    ]:
        assert web.post("/v3/kv/range", READ, headers=headers)[0] == status, headers
    for options, code in [
        ({}, 3),
        ({"subprotocols": ["Bearer", token]}, None),
        ({"cookie": f"a=b; token={token}"}, None),
    ]:
        with closing(WebSocket(member, "/v3/kv/range", **options)) as stream:
            stream.send(json.dumps(READ))
            assert json.loads(stream.receive()).get("code") == code, options


def test_common_name_is_refused_once_auth_is_on(new_cluster, tmp_path):
    pki = Authority(tmp_path)
    member = new_cluster(pki=pki, flags={"host-whitelist": "only.example"}).start()[0]
    root = pki.issue("root")
    assert Web(member, tls=root).post("/v3/kv/range", READ)[0] == 200
    token = enable_auth(member)
    assert member.connect(tls=root).get("k").count == 0
    for path in ("/v3/kv/range", "/v3beta/kv/range"):
        with Web(member, tls=root, token=token).open(path, READ) as response:
            assert (response.status, response.read()[:10]) == (400, b"CommonName")
    assert head(Web(member, tls=root), "/metrics").status == 200
    assert Web(member, token=token).post("/v3/kv/range", READ)[0] == 200


@pytest.fixture(scope="module")
def strict(module_cluster):
    flags = {"cors": "https://a.example", "host-whitelist": "127.0.0.1,etcd.example,::1"}
    return module_cluster(flags=flags).start()[0]


def test_only_listed_origins_are_allowed(strict):
    web = Web(strict)
    assert head(web, Origin="https://a.example").headers[ALLOW_ORIGIN] == "https://a.example"
    assert ALLOW_ORIGIN not in head(web, Origin="https://b.example").headers
    assert ALLOW_ORIGIN not in head(web, Origin="*").headers


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("etcd.example", 200),
        ("etcd.example:1", 200),
        ("[::1]:1", 200),
        ("a.example", 421),
        ("", 421),
    ],
)
def test_plain_http_needs_a_listed_host(strict, host, status):
    assert head(Web(strict), Host=host).status == status
    assert head(Web(strict, url=strict.metrics_url), "/health", Host=host).status == 200


def test_websocket_needs_a_listed_host(strict):
    with pytest.raises(websocket.WebSocketBadStatusException, match="421"):
        WebSocket(strict, "/v3/watch", host="a.example")


def test_metrics_port_serves_no_keys(server):
    assert server.http("/v3/kv/range", method="POST", url=server.metrics_url)[0] == 404


def test_gateway_can_be_turned_off(new_cluster):
    member = new_cluster(flags={"enable-grpc-gateway": "false"}).start()[0]
    assert member.http("/v3/kv/range", method="POST")[0] == 404
    assert member.http("/version")[0] == 200


def test_http_moves_to_its_own_listener(new_cluster):
    port = Port()
    member = new_cluster(flags={"listen-client-http-urls": port.url}).start()[0]
    port.release()
    assert Web(member, url=port.url).post("/v3/kv/put", READ)[0] == 200
    assert member.client.get("k").count == 1
    assert [member.http(path)[0] for path in ("/version", "/v3/kv/put")] == [404, 404]
    with Client(port.url) as client, pytest.raises(EtcdError) as refusal:
        client.get("k")
    assert refusal.value.code is Code.UNIMPLEMENTED
