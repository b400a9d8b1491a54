"""One plain HTTP request and its answer, whether HTTP/1.1, HTTP/2 or a WebSocket carries them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from petcd.api.errors import EtcdError
from petcd.api.methods import Kind
from petcd.net.call import HttpRequest, HttpResponse, HttpStream
from petcd.net.connection import ClientConnection
from petcd.net.grpc.calls import MAX_MESSAGES_WHILE_CONGESTED, status_for, too_much_unread
from petcd.net.http import messages
from petcd.net.http.json_objects import ObjectReader

_MESSAGES_PER_TURN = 100


class ResponseWriter(Protocol):
    """How one protocol writes an answer: whole, or as a head, parts and an end."""

    @property
    def congested(self) -> bool:
        """If this is true, the writer calls `RequestHandler.on_writable` when it no longer is."""

    def send_whole(self, response: HttpResponse) -> None: ...

    def send_head(self, head: HttpResponse) -> None: ...

    def send_part(self, data: bytes, more: bool) -> None: ...

    def send_end(self) -> None: ...

    def break_off(self) -> None: ...


class RequestHandler:
    """Runs the route of one request, and is its `HttpChannel`. There is never a second answer."""

    def __init__(
        self, connection: ClientConnection, request: HttpRequest, writer: ResponseWriter
    ) -> None:
        self.ended = False
        self.charge_to = connection.charge_to
        self._budget = connection.budget
        self._held_bytes = 0
        self._routes = connection.routes
        self._request = request
        self._writer = writer
        self._route = connection.routes.http_streams.get(request.path)
        if not self._route and request.path not in self._routes.http:
            self._route = self._routes.fallback(request)
        kind = self._route.kind if self._route else Kind.UNARY
        # A long-lived request may never end by itself, so a shutdown does not wait for it. A duplex
        # one is started before its body has come, and then gets the body through `feed`.
        self.long_lived = kind is not Kind.UNARY
        self.duplex = kind is Kind.BIDI_STREAM
        self._reader = ObjectReader(messages.max_body_bytes(connection.limits))
        self._stream: HttpStream | None = None
        self._headers: Mapping[str, str] = {}
        self._begun = False
        self._congested_messages = 0
        self._next_turn: asyncio.Handle | None = None

    # Called by HTTP/1.1, HTTP/2 or the WebSocket.

    @property
    def cancellable(self) -> bool:
        return self._route is not None

    @property
    def buffered_bytes(self) -> int:
        return self._reader.buffered_bytes

    def start(self, body: bytes = b"") -> None:
        self._guard(self._start, replace(self._request, body=body))

    def feed(self, data: bytes, last: bool) -> None:
        self._guard(self._feed, data, last)

    def on_writable(self) -> None:
        self._congested_messages = 0
        if self._stream is not None:
            self._guard(self._stream.on_writable)

    def fail(self, error: EtcdError) -> None:
        if self._stream is not None:
            self._stream.fail(error)
        else:
            self.respond(messages.error_response(error))

    def abandon(self) -> None:
        self.release(self._held_bytes)
        self.ended = True
        stream, self._stream = self._stream, None
        if stream is not None:
            # `on_end` waits a turn, since the service may be looping over its streams.
            asyncio.get_running_loop().call_soon(stream.on_end)

    # Called by the route: see `HttpChannel`.

    @property
    def congested(self) -> bool:
        return not self.ended and self._writer.congested

    def respond(self, response: HttpResponse) -> None:
        if self.ended:
            return
        self.abandon()
        if self._begun:
            self._writer.send_end()
        else:
            self._writer.send_whole(self._completed(response))

    def begin(self, head: HttpResponse) -> None:
        if not self.ended:
            self._begun = True
            self._writer.send_head(self._completed(head))

    def write(self, data: bytes, more: bool = False) -> None:
        if not self.ended:
            self._budget.note_progress()
            self._writer.send_part(data, more)

    def break_off(self) -> None:
        if not self.ended:
            self.abandon()
            self._writer.break_off()

    def hold(self, size_bytes: int, *, applied: bool) -> None:
        # A stream is exempt, since `congested` already bounds it.
        if self._budget.exhausted and not self.long_lived:
            raise too_much_unread(applied=applied)
        if not self.ended:
            self._held_bytes += size_bytes
            self._budget.add(size_bytes)

    def release(self, size_bytes: int) -> None:
        if not self.ended:
            self._held_bytes -= size_bytes
            self._budget.add(-size_bytes)

    def _completed(self, response: HttpResponse) -> HttpResponse:
        return replace(response, headers={**self._headers, **response.headers})

    def _start(self, request: HttpRequest) -> None:
        filtered = self._routes.request_filter(request)
        if isinstance(filtered, HttpResponse):
            self.respond(filtered)
            return
        self._headers = filtered
        if self._route is None:
            messages.find(self._routes.http, request.path)(request, self.respond)
            return
        self._stream = self._route.open(request, self)
        if self.ended:
            self.abandon()

    def _feed(self, data: bytes, last: bool) -> None:
        if self._next_turn is not None:
            self._next_turn.cancel()
        for count, message in enumerate(self._reader.feed(data, last), 1):
            self._congested_messages = self._congested_messages + 1 if self.congested else 0
            if self._congested_messages > MAX_MESSAGES_WHILE_CONGESTED:
                raise too_much_unread()
            if self._stream is None:
                return
            self._stream.on_message(message)
            if count == _MESSAGES_PER_TURN:
                self._next_turn = asyncio.get_running_loop().call_soon(self.feed, b"", last)
                return
        if last and self._stream is not None:
            self._stream.on_half_close()

    def _guard(self, action: Callable[..., None], *arguments: object) -> None:
        if self.ended:
            return
        try:
            action(*arguments)
        except Exception as error:
            self.fail(status_for(error, repr(self._request.path)))
