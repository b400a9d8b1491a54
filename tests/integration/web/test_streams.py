"""The gateway's streams, over HTTP/1.1, HTTP/2 and WebSockets."""

import hashlib
import json
import socket
from base64 import b64decode
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import websocket

from tests.harness.waiting import PATIENCE_S, eventually
from tests.harness.web import Web, b64
from tests.unit.net.frames import RawClient

WATCH = {"create_request": {"key": b64("k")}}
WATCHERS = "etcd_debugging_mvcc_watcher_total"


def dial(member):
    url = urlsplit(member.client_url)
    return socket.create_connection((url.hostname, url.port), PATIENCE_S)


class Http1:
    def __init__(self, member, path):
        self._sending = Web(member).send(path, headers={"Transfer-Encoding": "chunked"})
        self._connection = self._sending.__enter__()
        self._response = None

    def send(self, text):
        self._connection.send(b"%x\r\n%b\r\n" % (len(text), text.encode()))

    def receive(self):
        self._response = self._response or self._connection.getresponse()
        return self._response.readline()

    def close(self):
        self._sending.__exit__(None, None, None)


class Http2:
    def __init__(self, member, path):
        self._raw = RawClient(urlsplit(member.client_url).port)
        self._id = self._raw.open("", {b":path": path.encode(), b"content-type": b"text/plain"})
        self.close = self._raw.close

    def send(self, text):
        self._raw.send(self._id, text.encode())

    def receive(self):
        body = self._raw.answers[self._id].body
        self._raw.until(lambda: b"\n" in body)
        line = body[: body.index(b"\n") + 1]
        del body[: len(line)]
        return line


class WebSocket:
    def __init__(self, member, path, **options):
        url = member.client_url.replace("http", "ws") + path
        self.raw = websocket.create_connection(
            url, PATIENCE_S, socket=dial(member), skip_utf8_validation=True, **options
        )
        self.send, self.receive, self.close = self.raw.send, self.raw.recv, self.raw.shutdown


@pytest.fixture(params=[Http1, Http2, WebSocket])
def open_stream(request):
    with ExitStack() as stack:
        yield lambda *where: stack.enter_context(closing(request.param(*where)))


@pytest.fixture
def watching(open_stream, server, web):
    eventually(lambda: web.metric(WATCHERS) == 0)
    stream = open_stream(server, "/v3/watch")
    stream.send(json.dumps(WATCH))
    assert result(stream)["created"]
    return stream


def result(stream):
    return json.loads(stream.receive())["result"]


def test_messages_flow_both_ways(watching, client):
    client.put("k", "v")
    assert result(watching)["events"][0]["kv"]["value"] == b64("v")
    watching.send('{"cancel_')
    watching.send('request": {}}')
    assert result(watching)["canceled"]


def test_hanging_up_ends_the_watch(watching, web):
    assert web.metric(WATCHERS) == 1
    watching.close()
    eventually(lambda: web.metric(WATCHERS) == 0)


def test_bad_message_ends_the_stream_with_its_cause(watching):
    watching.send('{"create_request": {"key": "?"}}')
    assert "base64" in json.loads(watching.receive())["error"]["message"]


def test_slow_reader_is_waited_for_and_misses_nothing(watching, client, web):
    sent = "etcd_network_client_grpc_sent_bytes_total"
    before, value = web.metric(sent), bytes(500_000)
    revisions = [client.put("k", value).header.revision for _ in range(80)]
    assert web.metric(sent) - before < 40 * len(value)
    seen = []
    while len(seen) < len(revisions):
        seen += [int(event["kv"]["mod_revision"]) for event in result(watching)["events"]]
    assert seen == revisions
    client.compact(client.delete("k").header.revision, physical=True)


def test_stopping_member_tells_its_streams(open_stream, new_cluster):
    member = new_cluster().start()[0]
    stream = open_stream(member, "/v3/watch")
    stream.send(json.dumps(WATCH))
    assert result(stream)["created"]
    assert member.stop() == 0
    error = json.loads(stream.receive())["error"]
    assert error == dict.fromkeys(("error", "message"), "etcdserver: server stopped") | {
        "code": 14,
        "grpc_code": 14,
        "http_code": 503,
        "http_status": "Service Unavailable",
    }


def test_events_outlast_the_request_body(web, client):
    with web.open("/v3/watch", WATCH) as response:
        assert json.loads(response.readline())["result"]["created"]
        client.put("k")
        client.delete("k")
        put, delete = (json.loads(response.readline())["result"]["events"][0] for _ in range(2))
    assert ("type" not in put, delete["type"]) == (True, "DELETE")


def test_renewals_end_with_the_body_and_leave_the_connection_usable(web, client):
    body = json.dumps({"ID": client.grant(600).ID})
    with web.send("/v3/lease/keepalive", body * 500) as connection:
        assert [json.loads(it)["result"]["TTL"] for it in connection.getresponse()] == ["600"] * 500
        connection.request("POST", "/v3/lease/keepalive", body)
        assert json.load(connection.getresponse())["result"]["TTL"] == "600"


def test_http_1_0_gets_a_stream_without_chunks(server):
    with dial(server) as raw, raw.makefile("rb") as reader:
        raw.sendall(b'POST /v3/lease/keepalive HTTP/1.0\r\nContent-Length: 8\r\n\r\n{"ID":1}')
        assert json.loads(reader.read().partition(b"\r\n\r\n")[2])["result"]["ID"] == "1"


def test_malformed_chunk_ends_the_stream(server):
    with dial(server) as raw, raw.makefile("rb") as reader:
        raw.sendall(b"POST /v3/watch HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nno\r\n")
        assert reader.read().startswith(b"HTTP/1.1 400 ")


def test_snapshot_matches_its_digest(new_cluster):
    member = new_cluster().start()[0]
    member.client.put("k", bytes(1_000_000))
    with Web(member).open("/v3/maintenance/snapshot") as response:
        *blobs, digest = (b64decode(json.loads(line)["result"]["blob"]) for line in response)
    assert len(blobs) > 30
    assert hashlib.sha256(b"".join(blobs)).digest() == digest


def test_unary_call_over_http_2(server, client):
    with closing(RawClient(urlsplit(server.client_url).port)) as raw:
        headers = {b":path": b"/v3/kv/put", b"content-type": b"application/json"}
        answer = raw.answers[raw.call("", b'{"key": "aw==",', b'"value": "dg=="}', headers=headers)]
        raw.until(lambda: answer.body)
    assert (answer.headers[b":status"], client.kv("k").value) == (b"200", b"v")


def test_unary_call_over_a_websocket_is_one_message_then_a_close(server, client):
    client.put("k", bytes(1_000_000))
    with closing(WebSocket(server, "/v3/kv/range")) as stream:
        stream.raw.ping("there?")
        assert stream.raw.recv_data(control_frame=True) == (websocket.ABNF.OPCODE_PONG, b"there?")
        stream.send(json.dumps({"key": b64("k")}))
        assert json.loads(stream.receive())["kvs"][0]["value"] == b64(bytes(1_000_000))
        assert stream.raw.recv_data() == (websocket.ABNF.OPCODE_CLOSE, (1000).to_bytes(2))


def test_bad_handshake_is_refused_with_its_cause(web):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    with web.open("/v3/watch", method="GET", headers=upgrade) as response:
        assert (response.status, b"Sec-WebSocket-Version" in response.read()) == (400, True)
