"""The client port as a gRPC server: its methods, its keepalive rules, and awkward clients."""

import socket
import struct
import time
from urllib.parse import urlsplit

import grpc
import pytest

from petcd.api.errors import Code
from petcd.api.methods import METHODS
from petcd.api.pb import health_pb2
from tests.harness.expect import refused
from tests.harness.waiting import PATIENCE_S

# The one list of what is not built.
UNIMPLEMENTED = ["Maintenance.Downgrade"]

HEADERS, SETTINGS, PING, GOAWAY = 1, 4, 6, 7
ACK, END_HEADERS = 1, 4
ENHANCE_YOUR_CALM = 11


class BareConnection:
    """HTTP/2 by hand, since no gRPC library lets its user send a ping or ignore one."""

    def __init__(self, member):
        url = urlsplit(member.client_url)
        self._socket = socket.create_connection((url.hostname, url.port), PATIENCE_S)
        self._reader = self._socket.makefile("rb")
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS)
        self.wait_for(SETTINGS)
        self.send(SETTINGS, ACK)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._reader.close()
        self._socket.close()

    def send(self, kind, flags=0, stream=0, payload=b""):
        header = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        self._socket.sendall(header + payload)

    def wait_for(self, *kinds):
        """Kind and payload of the next such frame, or None once the server has closed."""
        while header := self._reader.read(9):
            payload = self._reader.read(int.from_bytes(header[:3]))
            if header[3] in kinds:
                return header[3], payload
        return None

    def ping(self):
        self.send(PING, payload=b"petcd!!!")
        return self.wait_for(PING, GOAWAY)

    def open_watch_stream(self):
        fields = {
            b":method": b"POST",
            b":scheme": b"http",
            b":path": METHODS["Watch.Watch"].path.encode(),
            b":authority": b"member",
            b"content-type": b"application/grpc",
            b"te": b"trailers",
        }
        literals = (b"\0%c%s%c%s" % (len(k), k, len(v), v) for k, v in fields.items())
        self.send(HEADERS, END_HEADERS, 1, b"".join(literals))


@pytest.fixture(scope="module")
def eager(module_cluster):
    """A member whose keepalive rules play out in seconds."""
    flags = {
        "grpc-keepalive-min-time": "100ms",
        "grpc-keepalive-interval": "1s",
        "grpc-keepalive-timeout": "1s",
    }
    return module_cluster(flags=flags).start()[0]


def code_for(client, path, message):
    call = client.channel.stream_stream(path)(iter([message]), PATIENCE_S)
    with pytest.raises(grpc.RpcError) as caught:
        next(call)
    return Code[caught.value.code().name]


@pytest.mark.unlike_etcd_3_5("has them all")
@pytest.mark.parametrize("name", UNIMPLEMENTED)
def test_a_method_that_is_not_built_says_so(client, name):
    assert code_for(client, METHODS[name].path, b"") is Code.UNIMPLEMENTED


def test_an_unknown_method_is_unimplemented(client):
    assert code_for(client, "/etcdserverpb.KV/Nothing", b"") is Code.UNIMPLEMENTED


def test_the_standard_health_service(client):
    serving = health_pb2.HealthCheckResponse.SERVING
    assert client.call("Health.Check").status == serving
    assert client.stream("Health.Watch").receive().status == serving
    with refused(Code.NOT_FOUND):
        client.call("Health.Check", service="nothing")


def test_a_message_that_does_not_parse_fails_only_its_call(client):
    revision = client.revision()
    codes = {
        name: code_for(client, method.path, b"\x0a\xff")
        for name, method in METHODS.items()
        if method.request.DESCRIPTOR.fields
    }
    served = {name: code for name, code in codes.items() if code is not Code.UNIMPLEMENTED}
    assert served == dict.fromkeys(["KV.Put", *served], Code.INTERNAL)
    assert client.revision() == revision


@pytest.mark.unlike_etcd_3_5("has no decompressor")
def test_a_request_may_be_compressed(server):
    client = server.connect(options=[("grpc.default_compression_algorithm", grpc.Compression.Gzip)])
    client.put("k", "squeeze " * 1000)
    assert client.kv("k").value == b"squeeze " * 1000


def test_one_connection_carries_hundreds_of_streams(client):
    streams = [client.watch("k") for _ in range(300)]
    revision = client.put("k").header.revision
    assert {stream.events(1)[0].kv.mod_revision for stream in streams} == {revision}


@pytest.mark.soak
def test_a_client_that_cancels_many_calls_keeps_its_connection(client):
    survivor = client.watch("k")
    for _ in range(1300):
        client.watch("k").close()
    client.put("k")
    assert survivor.events(1)


@pytest.mark.parametrize("port", ["client_url", "peer_url", "metrics_url"])
@pytest.mark.parametrize("sent", [b"", b"\x16\x03\x01\x02\x00" + b"\xff" * 512])
def test_probes_and_stray_tls_handshakes_do_no_harm(server, port, sent):
    url = urlsplit(getattr(server, port))
    with socket.create_connection((url.hostname, url.port)) as stray:
        stray.sendall(sent)
    assert server.client.put("k")


@pytest.mark.parametrize("stream_open", [False, True])
def test_too_many_pings_end_the_connection(server, stream_open):
    with BareConnection(server) as connection:
        if stream_open:
            connection.open_watch_stream()
        for _ in range(4):
            connection.send(PING, payload=bytes(8))
        _, payload = connection.wait_for(GOAWAY)
    assert payload[4:] == ENHANCE_YOUR_CALM.to_bytes(4) + b"too_many_pings"


def test_an_idle_stream_may_ping_at_the_permitted_pace(eager):
    with BareConnection(eager) as connection:
        connection.open_watch_stream()
        for _ in range(6):
            assert connection.ping() == (PING, b"petcd!!!")
            time.sleep(0.12)  # the pace is what is being tested


def test_a_client_that_answers_no_ping_is_dropped(eager):
    with BareConnection(eager) as connection:
        assert connection.wait_for(PING)
        assert connection.wait_for() is None
