"""Requests over HTTP/2 with unusual headers, made from a seed."""

import base64
import random
from dataclasses import dataclass

from tests.harness.http2 import FRAME_BYTES, grpc_body, grpc_headers

TOKEN = b"<token>"
"""Stands for a valid token, which each server makes for itself."""
KEY, VALUE = b"key", b"the value"

_NAME_BYTES = b"abcxyz019!#$%&'*+-.^_`|~"
_VALUE_BYTES = b"\t" + bytes(range(0x20, 0x7F)) + bytes(range(0x80, 0x100))
_CONTROL_BYTES = bytes(set(range(0x20)) - {9}) + b"\x7f"


@dataclass(frozen=True)
class Change:
    """These values take the place of a header's. With none, it is left out."""

    name: bytes
    values: tuple
    must_be_refused: bool = False
    """If not, petcd may serve the request even where etcd does not."""


@dataclass(frozen=True)
class Request:
    headers: list
    body: bytes | None
    is_grpc: bool
    proof: bytes
    """What the body of a good answer holds."""
    changes: list
    huffman: bool
    part_bytes: int

    @property
    def must_be_refused(self):
        return any(change.must_be_refused for change in self.changes)

    @property
    def described(self):
        changes = (f"{change.name} {change.values!r:.200}" for change in self.changes)
        return f"{'gRPC' if self.is_grpc else 'HTTP'} with {', '.join(changes)}"


def requests(seed, count):
    chance = random.Random(seed)
    return [_request(chance) for _ in range(count)]


def _request(chance):
    is_grpc = chance.random() < 0.75
    if is_grpc:
        path, body, proof = b"/etcdserverpb.KV/Range", grpc_body(b"\x0a\x03" + KEY), VALUE
        if chance.random() < 0.2:
            path, body = b"/etcdserverpb.Lease/LeaseKeepAlive", grpc_body(b"\x08\x63")
            proof = b"\x10\x63"
        headers = [*grpc_headers(path, scheme=b"https"), (b"token", TOKEN)]
        usable, forbidden = _of_calls(chance, path)
    else:
        path, body = b"/v3/kv/range", b'{"key":"%s"}' % base64.b64encode(KEY)
        proof = base64.b64encode(VALUE)
        headers = [*grpc_headers(path, b"localhost", b"https")[:4], (b"authorization", TOKEN)]
        usable, forbidden = _of_web_requests(body)
    more_usable, more_forbidden = _of_any_request(chance, path, body)
    changes = {}
    for _ in range(chance.choice([0, 1, 1, 2, 2, 3, 5])):
        bad = chance.random() < 0.12
        name, choices = chance.choice(forbidden + more_forbidden if bad else usable + more_usable)
        values = chance.choice(choices)
        changes[name] = Change(name, values if isinstance(values, tuple) else (values,), bad)
    for change in changes.values():
        headers = [field for field in headers if field[0] != change.name]
        headers += [(change.name, value) for value in change.values]
    # Pseudo-headers come first. Values of one name stay in their order.
    ranks = {name: chance.random() for name, _ in headers}
    if chance.random() < 0.5:
        headers.sort(key=lambda field: ranks[field[0]])
    headers.sort(key=lambda field: not field[0].startswith(b":"))
    short = sum(len(value) for _, value in headers) < 500
    part_bytes = chance.choice([FRAME_BYTES, FRAME_BYTES, 7]) if short else FRAME_BYTES
    huffman = short and chance.random() < 0.7
    return Request(headers, body, is_grpc, proof, list(changes.values()), huffman, part_bytes)


def _text(chance, alphabet=_VALUE_BYTES, longest=20):
    return bytes(chance.choices(alphabet, k=chance.randint(1, longest)))


def _of_any_request(chance, path, body):
    """Lists of a name and its choices of values: those that may work, and those that must not."""
    length = b"%d" % len(body)
    hosts = [b"", b"localhost", b"[::1]:2379", b"http://host:2379", b"user@host", b"/run/etcd.sock"]
    hosts += [b"#initially=[http://127.0.0.1:2379]", b" host ", _text(chance)]
    usable = [
        (b":authority", [(), *hosts]),
        (b":authority", hosts),
        (b"host", [(b"a", b"b"), *hosts]),
        (b":scheme", [(), b"", b"http", b"unix", b"HTTP", _text(chance)]),
        (b":path", [path[1:], path + b"?a b", b"https://h" + path, path.replace(b"e", b"%65")]),
        (b"te", [(), b"", b"trailers", b"Trailers", b"gzip, trailers", (b"trailers",) * 2]),
        (
            b"content-length",
            [length, b"0" + length, b"999", (length, b"1"), b"0", b"-1", b"", b"x"],
        ),
        (b"user-agent", [b"", b" a ", b"\ta\t", (b"a", b"b"), _text(chance)]),
        (b"x" + _text(chance, _NAME_BYTES), [b"", b" ", _text(chance), _text(chance, longest=300)]),
        (b"x-long", [b"v" * chance.choice([4_000, 17_000, 70_000, 900_000])]),
        (b"x-many", [(b"v",) * chance.choice([40, 2_000])]),
        (b"expect", [b"100-continue", b"other"]),
        (b"cookie", [(b"a=1", b"b=2")]),
        (b"priority", [b"u=1", b"???"]),
        (b"trailer", [b"x-sum"]),
    ]
    forbidden = [
        (b"connection", [b"", b"close", b"keep-alive"]),
        (b":authority", [(b"a", b"a"), b"a\r\nb"]),
        (b":path", [(), b"", (path, path), path + b"x", path + b" ", b" " + path, path + b"\n"]),
        (b":method", [(), b"", b"GET", b"post", b"CONNECT", (b"POST", b"POST")]),
        (chance.choice([b":status", b":protocol", b":other", b":"]), [b"200"]),
        (chance.choice([b"", b"Upper", b"a b", b"a:b", b"a\n", b"caf\xc3\xa9", b"(a)"]), [b"v"]),
        (b"x-control", [_text(chance) + _text(chance, _CONTROL_BYTES, 1) + _text(chance)]),
    ]
    return usable, forbidden


def _of_calls(chance, path):
    grpc = b"application/grpc"
    encoded = base64.b64encode(_text(chance))
    hours = b"%dH" % chance.randrange(1, 10 ** chance.randint(1, 8))
    usable = [
        (b"content-type", [grpc + end for end in (b"+proto", b"+x", b"+", b";", b"; a=b")]),
        (b"content-type", [(grpc, b"a/b"), (b"a/b", grpc), (grpc, grpc)]),
        (b"grpc-timeout", [hours, b"+59S", b"00000059S", b"59999999u", b"99999m", b"9M", b""]),
        (b"grpc-timeout", [hours, (b"1M", b"x"), (b"0S", b"1M"), (b"1M", b"0S"), (b"1M", b"2M")]),
        (b"grpc-encoding", [b"", b"identity", b"gzip", b"zstd", (b"zstd", b"identity")]),
        (b"grpc-accept-encoding", [b"", b"gzip", b"identity, deflate", _text(chance)]),
        (b"x-bin", [b"", encoded, encoded.rstrip(b"="), encoded + b"=", b"YQ,YQ", b"-_-_"]),
        (chance.choice([b"grpc-status", b"grpc-message", b"grpc-message-type"]), [_text(chance)]),
        (b"hasleader", [b"true", b"false", b"", b" true", (b"true", b"false")]),
        # Bytes that are not UTF-8 end etcd 3.5.16, in the labels of a metric.
        (b"client-api-version", [b"3.5", b"", b" 3.5 ", "三".encode(), (b"3.4", b"3.5")]),
        (b"traceparent", [b"00-" + b"1" * 32 + b"-" + b"2" * 16 + b"-01", b" x ", _text(chance)]),
        (b"tracestate", [b"a=1", _text(chance), b"a=" + b"1" * 20_000]),
        (b"token", [(TOKEN, b"wrong"), (TOKEN, b""), (TOKEN, TOKEN)]),
        (b"keep-alive", [b"timeout=5"]),
        (b"proxy-connection", [b"keep-alive"]),
        (b"transfer-encoding", [b"chunked"]),
        (b"upgrade", [b"h2c"]),
    ]
    forbidden = [
        (b"content-type", [(), b"", grpc + b"-web", grpc + b" ", b" " + grpc, grpc.upper()]),
        (b"grpc-timeout", [b"S", b"5", b"5s", b" 5S", b"5S ", b"1_0S", b"123456789u", b"1.5S"]),
        (b"grpc-timeout", [b"+12345678S", (b"x", b"1M")]),
    ]
    if path.endswith(b"Range"):  # A keep-alive needs no token, and can outrun its deadline.
        forbidden += [
            (b"token", [(), (b"wrong", TOKEN), b" " + TOKEN]),
            (b"grpc-timeout", [b"0S", b"-5S"]),
        ]
    return usable, forbidden


def _of_web_requests(body):
    usable = [
        (b"content-type", [b"", b"application/json", b"text/plain", (b"a/b", b"c/d")]),
        (b"grpc-timeout", [b"", b"1M", b"+59S", (b"1M", b"x")]),
        (b"authorization", [(TOKEN, b"wrong"), (TOKEN, TOKEN)]),
        (b"x-bin", [b"YQ", b"!"]),
    ]
    forbidden = [
        (b"content-length", [b"%d" % (len(body) - 1), b"0", b"x", b"", b"-1"]),
        (b"te", [b"gzip", b"chunked"]),
        (b"authorization", [(), (b"wrong", TOKEN)]),
        *((name, [b"x"]) for name in (b"keep-alive", b"proxy-connection", b"upgrade")),
        (b"transfer-encoding", [b"chunked"]),
    ]
    return usable, forbidden
