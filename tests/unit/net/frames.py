"""An HTTP/2 client that frames, reads and grants window only as its test says."""

import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, field

import ngh2

from tests.harness.waiting import PATIENCE_S

WIDE_OPEN = 2**31 - 1


def framed(message, flag=0):
    return struct.pack(">BI", flag, len(message)) + message


@dataclass
class Answer:
    headers: dict = field(default_factory=dict)
    trailers: dict = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    reset: int | None = None

    @property
    def status(self):
        fields = self.headers | self.trailers
        if b"grpc-status" in fields:
            return int(fields[b"grpc-status"]), fields.get(b"grpc-message", b"").decode()
        return None


class RawClient:
    def __init__(self, port, window_bytes=WIDE_OPEN):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        self.answers = defaultdict(Answer)
        self.events = []
        self.engine = ngh2.Connection(
            ngh2.Role.CLIENT, ngh2.Configuration(peer_max_concurrent_streams=2**31)
        )
        self.engine.initiate_connection({ngh2.Setting.INITIAL_WINDOW_SIZE: window_bytes})
        self.engine.set_local_window_size(WIDE_OPEN)
        self.flush()

    def close(self):
        self.socket.close()

    def flush(self):
        if data := self.engine.data_to_send():
            self.socket.sendall(data)

    def open(self, method, headers=()):
        fields = {
            b":method": b"POST",
            b":scheme": b"http",
            b":authority": b"test",
            b":path": b"/t.T/" + method.encode(),
            b"content-type": b"application/grpc",
            **dict(headers),
        }
        return self.engine.send_request(list(fields.items()))

    def send(self, stream, *frames, last=False):
        for index, data in enumerate(frames, 1):
            self.engine.send_data(stream, data, end_stream=last and index == len(frames))
            self.flush()

    def call(self, method, *frames, headers=()):
        stream = self.open(method, headers)
        self.send(stream, *frames, last=True)
        return stream

    def read(self):
        """Once. False at the end of the connection."""
        data = self.socket.recv(1 << 18)
        if data and not self.seen(ngh2.ConnectionClosed):
            self.engine.receive_data(data)
        for event in self.engine.events():
            match event:
                case ngh2.ResponseReceived(stream, headers):
                    self.answers[stream].headers = dict(headers)
                case ngh2.TrailersReceived(stream, headers):
                    self.answers[stream].trailers = dict(headers)
                case ngh2.DataReceived(stream, part):
                    self.answers[stream].body += part
                case ngh2.StreamReset(stream, code):
                    self.answers[stream].reset = code
                case _:
                    self.events.append(event)
        return bool(data)

    def until(self, condition):
        while not condition():
            self.flush()
            assert self.read(), f"the server hung up after {self.events[-3:]}"

    def until_hung_up(self):
        while self.read():
            pass

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def answer(self, stream):
        self.until(lambda: self.answers[stream].status)
        return self.answers[stream]

    def ping(self):
        """Returns once the server has read all that was sent before."""
        before = len(self.seen(ngh2.PingAcknowledged))
        self.engine.ping()
        self.until(lambda: len(self.seen(ngh2.PingAcknowledged)) > before)

    def open_window(self):
        self.engine.update_settings({ngh2.Setting.INITIAL_WINDOW_SIZE: WIDE_OPEN})
        self.flush()
