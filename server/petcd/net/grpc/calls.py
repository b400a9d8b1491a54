"""gRPC calls: each turns one HTTP/2 stream into the callbacks of `petcd.net.call`."""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from time import monotonic

from google.protobuf.message import DecodeError

from petcd.api import errors
from petcd.api.encoding import MAX_RESPONSE_BYTES
from petcd.api.errors import Code, EtcdError, Status
from petcd.net.call import Call, Routes, Stream, StreamHandler, UnaryHandler
from petcd.net.grpc.framing import (
    OK_TRAILERS,
    PREFIX,
    RESPONSE_HEADERS,
    MessageReader,
    error_trailers,
)
from petcd.net.grpc.transport import FRAME_BYTES, Headers, Http2Transport, RequestHeaders
from petcd.net.meter import Meter

MAX_MESSAGES_WHILE_CONGESTED = 100_000
"""A stream fails if its client sends this many messages without reading the answers."""

_log = logging.getLogger(__name__)
_pack_prefix = PREFIX.pack
_unpack_prefix = PREFIX.unpack_from


def unimplemented(path: bytes, routes: Routes) -> EtcdError:
    if routes.grpc_refusal:
        return Status(Code.UNIMPLEMENTED, routes.grpc_refusal)
    service, slash, method = path.decode("latin-1").removeprefix("/").rpartition("/")
    if not slash:
        return Status(Code.UNIMPLEMENTED, f'malformed method name: "/{method}"')
    prefix = f"/{service}/".encode("latin-1")
    if any(known.startswith(prefix) for known in (*routes.unary, *routes.streams)):
        return Status(Code.UNIMPLEMENTED, f"unknown method {method} for service {service}")
    return Status(Code.UNIMPLEMENTED, f"unknown service {service}")


class _Rpc:
    """The `Call` that a service sees, and the `Http2Stream` that the session sees."""

    __slots__ = (
        "_begun",
        "_id",
        "_meter",
        "_reader",
        "_request",
        "_transport",
        "arrived_s",
        "ended",
        "half_closed",
        "headers",
        "proposed",
    )

    _streamed = False

    def __init__(
        self,
        transport: Http2Transport,
        stream_id: int,
        headers: RequestHeaders,
        arrived_s: float,
        meter: Meter,
    ) -> None:
        self._transport = transport
        self._id = stream_id
        self._meter = meter
        meter.started += 1
        self.headers = headers
        self.arrived_s = arrived_s
        self._reader: MessageReader | None = None
        self._request: bytes | None = None
        self.ended = self.half_closed = self.proposed = self._begun = False

    @property
    def common_name(self) -> str | None:
        return self._transport.common_name

    def metadata(self, name: bytes) -> bytes | None:
        return self.headers.get(name)

    def charge_to(self, user: str) -> None:
        self._transport.charge_to(user)

    def require_room(self, size_bytes: int) -> None:
        transport = self._transport
        if not transport.has_room(transport.budget.held_bytes + size_bytes, streamed=False):
            raise too_much_unread()

    def send(self, message: bytes) -> None:
        if self.ended:
            return
        transport = self._transport
        size = len(message)
        if size > FRAME_BYTES:
            self.send_parts([message])
            return
        self._meter.sent += 1
        self._meter.sent_bytes += size
        if not self._begun:
            self._begun = True
            transport.begin(self._id, RESPONSE_HEADERS)
        transport.write(self._id, _pack_prefix(0, size) + message)

    def send_parts(self, parts: list[bytes]) -> None:
        if self.ended:
            return
        size = sum(map(len, parts))
        if refusal := self._refusal(size):
            self.fail(refusal)
            return
        self._meter.sent += 1
        self._meter.sent_bytes += size
        if not self._begun:
            self._begun = True
            self._transport.begin(self._id, RESPONSE_HEADERS)
        for part in (_pack_prefix(0, size), *parts):
            self._transport.write(self._id, part)

    def finish(self) -> None:
        self._end(Code.OK, OK_TRAILERS)

    def fail(self, error: EtcdError) -> None:
        self._end(error.code, error_trailers(error))

    def abandon(self, code: Code = Code.CANCELLED) -> None:
        if not self.ended:
            self.ended = True
            self._meter.end(self, code, monotonic() - self.arrived_s)
        if self._reader is not None:
            self._drop_input()

    def _message_reader(self) -> MessageReader:
        if self._reader is None:
            encoding = self.metadata(b"grpc-encoding")
            self._reader = MessageReader(self._transport.max_message_bytes, encoding)
        return self._reader

    def _hold_input(self, reader: MessageReader, last: bool) -> None:
        """Counts what is undelivered. Raises if there is no room, or the request is cut short."""
        if last and reader.buffered_bytes:
            raise Status(Code.INTERNAL, "grpc: the request ends inside a message")
        self._transport.budget.hold_request(self, reader.buffered_bytes + len(self._request or b""))

    def _drop_input(self) -> None:
        self._transport.budget.release_request(self)
        self._reader = self._request = None

    def _refusal(self, size: int) -> EtcdError | None:
        if size > MAX_RESPONSE_BYTES:
            return errors.response_too_long(size, MAX_RESPONSE_BYTES)
        if self._transport.has_room(size, streamed=self._streamed):
            return None
        return too_much_unread(applied=self.proposed)

    def _end(self, code: Code, trailers: Headers) -> None:
        if self.ended:
            return
        self.abandon(code)
        self._transport.end(self._id, trailers if self._begun else (*RESPONSE_HEADERS, *trailers))

    def _guard(self, action: Callable[..., None], *arguments: object) -> None:
        if not self.ended:
            try:
                action(*arguments)
            except Exception as error:
                self._crash(error)

    def _crash(self, error: Exception) -> None:
        self.fail(status_for(error, (self.metadata(b":path") or b"").decode("latin-1")))


class UnaryRpc(_Rpc):
    __slots__ = ("handler",)

    handler: UnaryHandler
    """`Http2Session` sets this, since a constructor here would add a Python call to each RPC."""

    @property
    def congested(self) -> bool:
        return not self.ended and self._transport.congested(self._id)

    def reply(self, message: bytes) -> None:
        size = len(message)
        if self.ended or self._begun or size > FRAME_BYTES:
            self.send(message)
            self.finish()
        else:
            self.ended = True
            self._transport.respond(self._id, message)
            meter = self._meter
            meter.sent_bytes += size
            took_s = monotonic() - self.arrived_s
            if took_s < meter.notable_s:
                # This is `Meter.end`, inlined to save two calls.
                timings = meter.successes
                timings.counts[bisect_left(timings.bounds_s, took_s)] += 1
                timings.total_s += took_s
            else:
                meter.end(self, Code.OK, took_s)

    def receive(self, data: bytes, last: bool) -> None:
        self.half_closed = last
        if self.ended:
            return
        try:
            # Nearly every request is one uncompressed message in one frame. That goes straight to
            # the handler, without a `MessageReader`.
            size = len(data) - 5
            transport = self._transport
            if (
                last
                and self._reader is None
                and 0 <= size <= transport.max_message_bytes
                and _unpack_prefix(data) == (0, size)
                and not transport.backlogged
            ):
                self._meter.received_bytes += size
                self.handler(self, data[5:])
            else:
                self._assemble(data, last)
        except Exception as error:
            self._crash(error)

    def _assemble(self, data: bytes, last: bool) -> None:
        reader = self._message_reader()
        for message in reader.feed(data):
            if self._request is not None:
                raise Status(Code.INTERNAL, "grpc: more than one request in a unary call")
            self._request = message
            self._meter.received_bytes += len(message)
        self._hold_input(reader, last)
        if not last:
            return
        request = self._request
        if request is None:
            raise Status(Code.INTERNAL, "grpc: no request in a unary call")
        self._drop_input()
        if self._transport.backlogged:
            self._transport.defer(partial(self._guard, self.handler, self, request), len(request))
        else:
            self.handler(self, request)


class StreamingRpc(_Rpc):
    __slots__ = ("_congested_messages", "_stream")

    _streamed = True

    def start(self, handler: StreamHandler) -> None:
        """Opens the service's side. It must be called before any other method."""
        self._stream: Stream | None = None
        self._congested_messages = 0
        try:
            self._stream = handler(self)
        except Exception as error:
            self._crash(error)
        if self.ended:
            self.abandon()

    @property
    def congested(self) -> bool:
        if self.ended or not self._transport.congested(self._id):
            return False
        self._transport.when_writable(self._id, self._on_writable)
        return True

    def reply(self, message: bytes) -> None:
        self.send(message)
        self.finish()

    def abandon(self, code: Code = Code.CANCELLED) -> None:
        super().abandon(code)
        stream, self._stream = self._stream, None
        if stream is not None:
            # `on_end` waits a turn, since the service may be looping over its streams.
            asyncio.get_running_loop().call_soon(stream.on_end)

    def receive(self, data: bytes, last: bool) -> None:
        self.half_closed = last
        self._guard(self._assemble, data, last)

    def _assemble(self, data: bytes, last: bool) -> None:
        reader = self._message_reader()
        for message in reader.feed(data):
            self._deliver(message)
            if self.ended:
                return
        self._hold_input(reader, last)
        if last and self._stream is not None:
            self._stream.on_half_close()

    def _deliver(self, message: bytes) -> None:
        self._meter.received += 1
        self._meter.received_bytes += len(message)
        self._congested_messages = (
            self._congested_messages + 1 if self._transport.congested(self._id) else 0
        )
        if self._congested_messages > MAX_MESSAGES_WHILE_CONGESTED:
            raise too_much_unread()
        if self._stream is not None:
            self._stream.on_message(message)

    def _on_writable(self) -> None:
        self._congested_messages = 0
        if self._stream is not None:
            self._guard(self._stream.on_writable)


def send_away(call: Call) -> None:
    """Have the client of a gRPC call make its later calls on a new connection."""
    assert isinstance(call, _Rpc), call
    call._transport.send_away()


def status_for(error: Exception, path: str) -> EtcdError:
    """What the client is told when the handler of `path` raises. A crash is logged."""
    if isinstance(error, EtcdError):
        return error
    if isinstance(error, DecodeError):
        return errors.malformed_request(error)
    _log.error("the handler of %s failed", path, exc_info=error)
    return Status(Code.INTERNAL, "internal error; the server's log has the cause")


def too_much_unread(*, applied: bool = False) -> EtcdError:
    message = "grpc: too many responses have been left unread"
    if applied:
        message += "; the request was applied, but its answer is dropped"
    return Status(Code.RESOURCE_EXHAUSTED, message)
