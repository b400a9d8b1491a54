"""A gRPC client without threads. grpcio spends more on a call than either server does."""

import socket
from collections import deque
from urllib.parse import unquote, urlsplit

import ngh2

from petcd.api.errors import from_status
from petcd.api.methods import METHODS
from tests.harness.waiting import PATIENCE_S

_PREFIX_BYTES = 5
_WITH_HEADERS = (ngh2.ResponseReceived, ngh2.TrailersReceived)


class Wire:
    def __init__(self, url):
        address = urlsplit(url)
        self._socket = socket.create_connection((address.hostname, address.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._authority = address.netloc.encode()
        self.engine = ngh2.Connection(ngh2.Role.CLIENT)
        self.engine.initiate_connection()
        self.calls = {}

    def close(self):
        self._socket.close()

    def open(self, name, token):
        method = METHODS[name]
        headers = [
            *((b":method", b"POST"), (b":scheme", b"http"), (b":authority", self._authority)),
            *((b":path", method.path.encode()), (b"content-type", b"application/grpc")),
            (b"te", b"trailers"),
            *([(b"token", token.encode())] if token else ()),
        ]
        stream_id = self.engine.send_request(headers)
        self.calls[stream_id] = Call(self, stream_id, method.response)
        return self.calls[stream_id]

    def ask(self, name, token, request):
        """A whole call, with one message each way."""
        call = self.open(name, token)
        call.send(request, last=True)
        response = call.receive()
        assert response is not None
        assert call.receive() is None
        return response

    def exchange(self, timeout_s):
        """Sends what is queued, and takes in what arrives next."""
        if outgoing := self.engine.data_to_send():
            self._socket.sendall(outgoing)
        self._socket.settimeout(timeout_s)
        incoming = self._socket.recv(1 << 16)
        self._socket.settimeout(PATIENCE_S)
        if not incoming:
            raise ConnectionError("the server hung up")
        self.engine.receive_data(incoming)
        for event in self.engine.events():
            if call := self.calls.get(getattr(event, "stream_id", None)):
                call.take(event)


class Call:
    def __init__(self, wire, stream_id, response_class):
        self._wire = wire
        self._id = stream_id
        self._parse = response_class.FromString
        self._partial = b""
        self._responses = deque()
        self._trailers = None

    def send(self, request, *, last=False):
        body = request.SerializeToString()
        framed = len(body).to_bytes(_PREFIX_BYTES) + body
        self._wire.engine.send_data(self._id, framed, end_stream=last)

    def receive(self, timeout_s=PATIENCE_S):
        """The next response, or None after the last. Raises EtcdError or TimeoutError."""
        while not self._responses and self._trailers is None:
            self._wire.exchange(timeout_s)
        if self._responses:
            return self._responses.popleft()
        if code := int(self._trailers[b"grpc-status"]):
            raise from_status(code, unquote(self._trailers.get(b"grpc-message", b"")))
        return None

    def cancel(self):
        if self._wire.calls.pop(self._id, None):
            self._wire.engine.reset_stream(self._id)

    def take(self, event):
        if isinstance(event, ngh2.DataReceived):
            data = self._partial + event.data
            while len(data) >= (end := _PREFIX_BYTES + int.from_bytes(data[:_PREFIX_BYTES])):
                self._responses.append(self._parse(data[_PREFIX_BYTES:end]))
                data = data[end:]
            self._partial = data
        elif isinstance(event, _WITH_HEADERS) and b"grpc-status" in dict(event.headers):
            self._trailers = dict(event.headers)
            del self._wire.calls[self._id]
        elif isinstance(event, ngh2.StreamReset):
            raise ConnectionError(f"the server reset a call with HTTP/2 code {event.error_code}")
