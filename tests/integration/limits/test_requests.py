"""One request past each limit is refused, at the member's real limits, and nobody else notices."""

import socket
import struct
import zlib

import grpc
import pytest

from petcd.api import errors
from petcd.api.encoding import framed as field
from petcd.api.encoding import varint
from petcd.api.errors import Code
from petcd.api.methods import METHODS
from tests.harness.expect import refused
from tests.harness.http2 import Http2Client
from tests.harness.messages import get_op, put_op, txn_op
from tests.harness.waiting import PATIENCE_S
from tests.harness.web import Web, b64
from tests.integration.limits.loads import open_call
from tests.integration.limits.watched import MIB, port_of, undisturbed
from tests.unit.net.frames import framed


@pytest.fixture(scope="module")
def cluster(module_probed):
    return module_probed()


@pytest.fixture
def member(cluster, request):
    with undisturbed(cluster, request.node.name):
        yield cluster[0]


def test_request_size(member, new_raw):
    member.client.put("k", bytes(1500 << 10))
    with refused(errors.RequestTooLarge):
        member.client.put("k", bytes(1600 << 10))
    raw = new_raw(member)
    stream = open_call(raw, "KV.Put")
    raw.send(stream, struct.pack(">BI", 0, 2**32 - 1))
    assert raw.answer(stream).status == (
        8,
        "grpc: received message larger than max (4294967295 vs. 2097152)",
    )
    status, _ = Web(member).post("/v3/kv/put", headers={"Content-Length": str(4 * MIB + 1)})
    assert status == 413


def test_decompressed_size(member, new_raw):
    deflater = zlib.compressobj(9, wbits=16 + zlib.MAX_WBITS)
    first, block = (
        deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    raw = new_raw(member)
    stream = open_call(raw, "KV.Put", {b"grpc-encoding": b"gzip"})
    raw.send(stream, framed(first + block * 1500, flag=1), last=True)
    code, text = raw.answer(stream).status
    assert (code, "after decompression larger than max" in text) == (8, True)


def nested_txn(depth):
    """A put inside this many Txns, encoded by hand: protobuf would refuse to."""
    heads = [field(b"\x12", put_op("deep").SerializeToString())]
    size = len(heads[0])
    for tag in [b"\x22", b"\x12"] * (depth - 1):
        heads.append(tag + varint(size))
        size += len(heads[-1])
    return b"".join(reversed(heads))


def test_txn_nesting(member):
    call = member.client.channel.unary_unary(METHODS["KV.Txn"].path)
    call(nested_txn(49), PATIENCE_S)
    assert member.client.delete("deep").deleted == 1
    for depth in (51, 100_000):
        with pytest.raises(grpc.RpcError, match="error unmarshalling request"):
            call(nested_txn(depth), PATIENCE_S)
    assert member.client.kv("deep") is None


def test_txn_width(member):
    with refused(errors.TooManyOps):
        member.client.txn(success=[get_op("k")] * 129)

    def tree(*widths):
        leaf = get_op("a")
        for width in widths:
            leaf = txn_op(success=[leaf] * width)
        return leaf.request_txn.success

    assert len(member.client.txn(success=tree(26, 26, 26)).responses) == 26
    for widths in ((28, 28, 28), (22, 22, 22, 22)):
        with refused(errors.TooManyOps):
            member.client.txn(success=tree(*widths))


def test_header_size(member):
    for size, status in ((60 << 10, 200), (65 << 10, 431)):
        with Web(member).open("/version", method="GET", headers={"X": "x" * size}) as response:
            assert response.status == status

    address = ("127.0.0.1", port_of(member.client_url))
    with socket.create_connection(address, PATIENCE_S) as endless:
        endless.sendall(b"GET /version HTTP/1.1\r\nX: " + b"x" * (256 << 10))
        assert endless.recv(12) == b"HTTP/1.1 431"

    # HTTP/2 compresses a repeated field to one byte.
    fields = [(b":method", b"GET"), (b":scheme", b"http"), (b":path", b"/version")]
    with Http2Client(member.client_url) as client:
        assert client.ask(fields + [(b"x", b"x" * 991)] * 1023).headers[b":status"] == b"200"
        client.ask(fields + [(b"x", b"x" * 991)] * 1025)
        assert client.closed
    assert "a request has over 1048896 bytes of headers" in member.log()


def test_json_depth(member):
    web, key = Web(member), b64("k")
    for depth, status in ((200, 200), (MIB, 400)):
        body = f'{{"key": "{key}", "unknown": {"[" * depth}{"]" * depth}}}'
        assert (found := web.post("/v3/kv/range", body))[0] == status
    assert found[1]["message"] == "the request is nested too deeply"
    txn = '{"success": [{"request_txn": ' * 10_000 + "{}" + "}]}" * 10_000
    assert web.post("/v3/kv/txn", txn)[1]["message"] == "the request is nested too deeply"
    status, answer = web.post("/v3/kv/txn", '{"success": [' + "{}," * 500_000 + "{}]}")
    assert (status, answer["code"]) == (429, Code.RESOURCE_EXHAUSTED)
