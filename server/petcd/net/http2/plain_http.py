"""A plain HTTP request on an HTTP/2 stream."""

import math

from petcd.api.errors import EtcdError
from petcd.net.call import HttpResponse
from petcd.net.connection import ClientConnection
from petcd.net.grpc.transport import Headers, Http2Transport, RequestHeaders
from petcd.net.http import messages
from petcd.net.http.request_handler import RequestHandler
from petcd.net.http2.frames import StreamError


class PlainHttpStream:
    def __init__(
        self,
        transport: Http2Transport,
        connection: ClientConnection,
        stream_id: int,
        headers: RequestHeaders,
        arrived_s: float,
    ) -> None:
        self.headers = headers
        self.arrived_s = arrived_s
        self.ended = self.half_closed = False
        self._transport = transport
        self._id = stream_id
        plain = {name: value for name, value in headers.items() if not name.startswith(b":")}
        if authority := headers.get(b":authority"):
            plain[b"host"] = authority
        request = messages.parse_request(
            connection, headers[b":method"], headers[b":path"], plain.items()
        )
        self._method = request.method
        self.handler = RequestHandler(connection, request, self)
        self._max_body_bytes = messages.max_body_bytes(connection.limits)
        self._body = bytearray()
        self._budget = connection.budget
        self._announced_bytes = _announced_bytes(headers)

    # Called by the session: see `Http2Stream`.

    def receive(self, data: bytes, last: bool) -> None:
        self.half_closed = last
        self._announced_bytes -= len(data)
        if self._announced_bytes < 0:
            raise StreamError("a body is longer than its content-length says")
        try:
            if self.handler.duplex:
                self.handler.feed(data, last)
                self._budget.hold_request(self, 0 if self.ended else self.handler.buffered_bytes)
            elif not self.ended:
                self._collect(data, last)
        except EtcdError as error:
            self.fail(error)

    def fail(self, error: EtcdError) -> None:
        self.handler.fail(error)

    def abandon(self) -> None:
        self.ended = True
        self.handler.abandon()
        self._take_body()

    def _collect(self, data: bytes, last: bool) -> None:
        if len(self._body) + len(data) > self._max_body_bytes:
            self.handler.respond(messages.TOO_LARGE)
            return
        self._budget.hold_request(self, len(self._body) + len(data))
        self._body += data
        if last and self._transport.backlogged:
            self._transport.defer(self._start, 0)
        elif last:
            self._start()

    def _take_body(self) -> bytes:
        body = bytes(self._body)
        self._body.clear()
        self._budget.release_request(self)
        return body

    def _start(self) -> None:
        self.handler.start(self._take_body())

    # Called by the request's handler: see `ResponseWriter`.

    @property
    def congested(self) -> bool:
        if not self._transport.congested(self._id):
            return False
        self._transport.when_writable(self._id, self.handler.on_writable)
        return True

    def send_whole(self, response: HttpResponse) -> None:
        fields, body = messages.render(response, self._method)
        self._begin(response, fields)
        self._transport.write(self._id, body)
        self.send_end()

    def send_head(self, head: HttpResponse) -> None:
        self._begin(head, messages.render_head(head))

    def send_part(self, data: bytes, more: bool) -> None:
        self._transport.write(self._id, data)

    def send_end(self) -> None:
        self.abandon()
        self._transport.end(self._id, ())

    def break_off(self) -> None:
        self._transport.break_off(self._id)

    def _begin(self, response: HttpResponse, fields: Headers) -> None:
        self._transport.begin(self._id, [(b":status", b"%d" % response.status), *fields])


def _announced_bytes(headers: RequestHeaders) -> float:
    """As in Go, a content-length that is not a number allows no body."""
    length = headers.get(b"content-length")
    if length is None:
        return math.inf
    return float(length) if length.isdigit() else 0
