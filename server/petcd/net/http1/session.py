"""One HTTP/1.1 connection. Requests are answered one at a time, which keeps a pipeline in order."""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus

from petcd.api import errors
from petcd.net.call import HttpResponse
from petcd.net.connection import ClientConnection, Session
from petcd.net.grpc.transport import Headers
from petcd.net.http import messages
from petcd.net.http.request_handler import RequestHandler
from petcd.net.http1.parser import BadRequest, ParsedRequest, RequestParser

IDLE_S = 600.0
_REQUESTS_PER_TURN = 64


@dataclass
class _Current:
    parsed: ParsedRequest
    handler: RequestHandler
    fed_whole: bool


class Http1Session(Session):
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._parser = RequestParser(connection)
        self._queue = self._parser.queue
        self._current: _Current | None = None
        self._refusal: HttpResponse | None = None
        self._upgraded = False
        self._websocket_input = b""
        self._accepting = True
        self._advancing = False
        self._sent_away = False
        self._held_bytes = 0
        self.congested = False
        self._active_s = self._loop.time()
        self._timer = self._loop.call_later(IDLE_S, self._close_if_idle)

    # Called by the connection and its transport: see `Session`.

    @property
    def busy(self) -> bool:
        return not self._current.handler.long_lived if self._current else bool(self._queue)

    def data_received(self, data: bytes) -> None:
        self._active_s = self._loop.time()
        if self._accepting:
            self._parse(data)
        self._advance()
        self._report_unfinished()

    def eof_received(self) -> bool:
        if self._current and self._current.handler.cancellable:
            # An EOF is the only sign of a client that has given up on a watch or a lock.
            self.hang_up()
        else:
            self.drain()
        return not self._connection.closing

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self._loop.call_soon(self._on_writable)

    def send_away(self) -> None:
        # Closing now could cross a request on its way, so we close after the next answer.
        self._sent_away = True

    def drain(self) -> None:
        self._accepting = False
        self._advance()

    def stop(self) -> None:
        self._queue.clear()
        if self._current:
            self._current.handler.fail(errors.Stopped())
        self.hang_up()

    def abandon(self) -> None:
        self._accepting = False
        self._refusal = None
        self._timer.cancel()
        self._queue.clear()
        if self._current:
            self._current.handler.abandon()
        self._current = None

    # Called by the current request's handler: see `ResponseWriter`.

    def send_whole(self, response: HttpResponse) -> None:
        fields, body = messages.render(response, self._parsed.request.method)
        self._write(response.status, fields, body, self._keeps_alive)
        self._conclude()

    def send_head(self, head: HttpResponse) -> None:
        fields = messages.render_head(head)
        if self._parsed.reads_chunks:
            fields.append((b"transfer-encoding", b"chunked"))
        self._write(head.status, fields, b"", self._parsed.keep_alive)

    def send_part(self, data: bytes, more: bool) -> None:
        if data:
            chunked = self._parsed.reads_chunks
            self._connection.write(b"%x\r\n%b\r\n" % (len(data), data) if chunked else data)

    def send_end(self) -> None:
        if self._parsed.reads_chunks:
            self._connection.write(b"0\r\n\r\n")
        self._conclude()

    def break_off(self) -> None:
        self.hang_up()

    @property
    def _parsed(self) -> ParsedRequest:
        assert self._current is not None
        return self._current.parsed

    @property
    def _keeps_alive(self) -> bool:
        welcome = self._accepting and not self._sent_away
        more = welcome or bool(self._queue) or self._refusal is not None
        return self._parsed.keep_alive and self._parsed.complete and more

    def _conclude(self) -> None:
        if not self._keeps_alive:
            self.hang_up()
        self._current = None
        self._active_s = self._loop.time()
        if not self._advancing:
            # If the next request started now, it would run inside the service that is answering.
            self._loop.call_soon(self._advance)

    # Parsing requests, and starting each in turn.

    def _parse(self, data: bytes) -> None:
        try:
            rest = self._parser.feed(data)
            if rest is None:
                return
            self._websocket_input = rest
        except BadRequest as refused:
            self._refusal = refused.response
        self._accepting = False

    def _report_unfinished(self) -> None:
        unfinished = self._parser.unfinished
        held_bytes = len(unfinished.body) if unfinished else 0
        self._connection.budget.add(held_bytes - self._held_bytes)
        self._held_bytes = held_bytes

    def _on_writable(self) -> None:
        if self._current:
            self._current.handler.on_writable()
        self._advance()

    def _advance(self) -> None:
        if self._advancing or self._upgraded:
            return
        self._advancing = True
        for _ in range(_REQUESTS_PER_TURN):
            self._feed()
            if self._current or not self._queue or self.congested:
                break
            self._start(self._queue.popleft())
        else:
            self._loop.call_soon(self._advance)
        self._advancing = False
        if self._upgraded:
            return
        self._connection.set_reading(not self._queue)
        if not self._current and not self._queue:
            self._on_idle()

    def _start(self, parsed: ParsedRequest) -> None:
        request, routes = parsed.request, self._connection.routes
        if (
            parsed.wants_websocket
            and request.path in routes.http_streams
            and not isinstance(routes.request_filter(request), HttpResponse)
        ):
            self._upgrade(parsed)
            return
        handler = RequestHandler(self._connection, request, self)
        self._current = _Current(parsed, handler, fed_whole=not handler.duplex)
        self._send_continue(parsed)
        handler.start(b"" if handler.duplex else parsed.take_body())

    def _feed(self) -> None:
        current = self._current
        if current is None or current.fed_whole:
            return
        parsed = current.parsed
        current.fed_whole = parsed.complete
        current.handler.feed(parsed.take_body(), parsed.complete)
        if self._refusal is not None and not parsed.complete:
            cause = "the request body is too large, or its chunks are malformed"
            current.handler.fail(errors.Status(errors.Code.INVALID_ARGUMENT, cause))

    def _upgrade(self, parsed: ParsedRequest) -> None:
        # Few members ever see a WebSocket, and its library is slow to load.
        from petcd.net.http1.websocket import HandshakeError, WebSocketSession

        try:
            websocket = WebSocketSession(self._connection, parsed.request)
        except HandshakeError as error:
            cause = f"not a valid WebSocket handshake: {error}\n"
            self._refusal = HttpResponse(HTTPStatus.BAD_REQUEST, cause.encode())
            return
        self._upgraded = True
        self._timer.cancel()
        self._connection.hand_over(websocket)
        self._connection.set_reading(True)
        websocket.data_received(self._websocket_input)

    def _on_idle(self) -> None:
        if self._refusal is not None:
            fields, body = messages.render(self._refusal, "GET")
            self._write(self._refusal.status, fields, body, keep_alive=False)
        if not self._accepting:
            self.hang_up()
        elif self._parser.unfinished:
            self._send_continue(self._parser.unfinished)

    def _send_continue(self, parsed: ParsedRequest) -> None:
        if parsed.continue_owed and not parsed.complete:
            parsed.continue_owed = False
            self._connection.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _write(self, status: int, fields: Headers, body: bytes, keep_alive: bool) -> None:
        if not keep_alive:
            fields = [*fields, (b"connection", b"close")]
        first = f"HTTP/1.1 {status:d} {messages.PHRASES.get(status, '')}".encode()
        lines = [first, *(name.title() + b": " + value for name, value in fields), b"", body]
        self._connection.write(b"\r\n".join(lines))

    def _close_if_idle(self) -> None:
        left_s = IDLE_S if self._current else self._active_s + IDLE_S - self._loop.time()
        if left_s > 0:
            self._timer = self._loop.call_later(left_s, self._close_if_idle)
        else:
            self._connection.close()
