"""An HTTP/2 client that checks nothing, and so sends whatever headers and frames a test likes."""

import itertools
import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import hpack

from tests.harness.waiting import PATIENCE_S

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY = range(8)
WINDOW_UPDATE, CONTINUATION = 8, 9
END_STREAM, ACK, END_HEADERS, PADDED, WITH_PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
FRAME_BYTES = 16_384

_HEAD = struct.Struct(">IBI")


def frame(kind, flags, stream, payload=b""):
    return _HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


def setting(identifier, value):
    return frame(SETTINGS, 0, 0, struct.pack(">HI", identifier, value))


def header_frames(stream, block, flags=0, part_bytes=FRAME_BYTES):
    parts = [block[at : at + part_bytes] for at in range(0, len(block) or 1, part_bytes)]
    return b"".join(
        frame(
            CONTINUATION if index else HEADERS,
            (0 if index else flags) | (END_HEADERS if index == len(parts) - 1 else 0),
            stream,
            part,
        )
        for index, part in enumerate(parts)
    )


def grpc_headers(path, authority=b"test", scheme=b"http"):
    return [
        *((b":method", b"POST"), (b":scheme", scheme), (b":path", path)),
        *((b":authority", authority), (b"content-type", b"application/grpc"), (b"te", b"trailers")),
    ]


def grpc_body(message):
    return len(message).to_bytes(5) + message


@dataclass
class Answer:
    headers: dict = field(default_factory=dict)
    """With the trailers."""
    body: bytes = b""
    complete: bool = False
    reset: int | None = None


class Http2Client:
    """`tls` is what it presents. `greeting` follows the preface."""

    def __init__(self, url, tls=None, greeting=None):
        address = urlsplit(url)
        self.socket = socket.create_connection((address.hostname, address.port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            context = tls.for_ssl()
            context.set_alpn_protocols(["h2"])
            self.socket = context.wrap_socket(self.socket, server_hostname=address.hostname)
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.answers = defaultdict(Answer)
        self.frames = []
        """All that came, as (kind, flags, stream, payload)."""
        self.goaway = None
        """The error code and the explanation."""
        self.closed = False
        self.streams = itertools.count(1, 2)
        self._input = self.socket.makefile("rb")
        self._block = b""
        self.send(PREFACE, frame(SETTINGS, 0, 0) if greeting is None else greeting)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self.socket.close()

    def send(self, *frames):
        self.socket.sendall(b"".join(frames))

    def start(self, headers, body=None, *, huffman=True, part_bytes=FRAME_BYTES):
        """Sends a whole request, and returns its stream."""
        stream = next(self.streams)
        block = self.encoder.encode(headers, huffman)
        self.send(
            header_frames(stream, block, END_STREAM if body is None else 0, part_bytes),
            b"" if body is None else frame(DATA, END_STREAM, stream, body),
        )
        return stream

    def answer(self, stream):
        """As much of it as comes before the stream or the connection ends."""
        answer = self.answers[stream]
        self.until(lambda: answer.complete or answer.reset is not None)
        return answer

    def ask(self, headers, body=None, **options):
        return self.answer(self.start(headers, body, **options))

    def ping(self):
        """Returns once the server has read all that was sent before."""
        mark = len(self.frames).to_bytes(8)
        self.send(frame(PING, 0, 0, mark))
        self.until(lambda: (PING, ACK, 0, mark) in self.frames)

    def until(self, condition):
        """Or until the server hangs up."""
        while not (self.closed or condition()):
            try:
                length_and_kind, flags, stream = _HEAD.unpack(self._input.read(_HEAD.size))
                payload = self._input.read(length_and_kind >> 8)
            except (struct.error, ConnectionResetError):
                self.closed = True
            else:
                self._take(length_and_kind & 0xFF, flags, stream, payload)

    def _take(self, kind, flags, stream, payload):
        self.frames.append((kind, flags, stream, payload))
        answer = self.answers[stream]
        if kind == DATA:
            answer.body += payload
        elif kind in (HEADERS, CONTINUATION):
            self._block += payload
            if flags & END_HEADERS:
                answer.headers |= dict(self.decoder.decode(self._block, raw=True))
                self._block = b""
        elif kind == RST_STREAM:
            answer.reset = int.from_bytes(payload)
        elif kind == GOAWAY:
            self.goaway = (int.from_bytes(payload[4:8]), payload[8:].decode())
        elif kind == SETTINGS and not flags & ACK:
            self.send(frame(SETTINGS, ACK, 0))
        answer.complete |= kind in (DATA, HEADERS) and bool(flags & END_STREAM)
