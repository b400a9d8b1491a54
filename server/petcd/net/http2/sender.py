"""The output of an HTTP/2 connection: frames, the client's windows, and turns among streams.

Bodies wait here, and reach the socket a slice at a time. So a small message never queues behind
more than the socket's buffers and one frame of each other stream.
"""

import struct
from collections import OrderedDict
from collections.abc import Callable

from petcd.net.grpc.framing import OK_TRAILERS, PREFIX, RESPONSE_HEADERS
from petcd.net.grpc.transport import FRAME_BYTES, Headers
from petcd.net.http2 import frames, hpack
from petcd.net.http2.frames import (
    CONTINUATION,
    DATA,
    DEFAULT_WINDOW_BYTES,
    END_HEADERS,
    END_STREAM,
    HEAD,
    HEADERS,
    MAX_31_BITS,
    ErrorCode,
    ProtocolError,
    StreamError,
    frame,
)

_SLICE_BYTES = 256 * 1024
_UNQUEUED_BYTES = 512 * 1024
_CONGESTED_BYTES = 256 * 1024

_OPENING, _CLOSING = hpack.encode(RESPONSE_HEADERS), hpack.encode(OK_TRAILERS)
_OPENING_KIND, _CLOSING_KIND = (len(block) << 8 | HEADERS for block in (_OPENING, _CLOSING))
# The HEADERS frame, the head of the DATA frame, and the message's prefix. Pad bytes are zero.
_pack_opening = struct.Struct(f">IBI{len(_OPENING)}sIxIxI").pack
_PREFIX_BYTES = PREFIX.size
_CLOSING_FLAGS = END_HEADERS | END_STREAM
_pack_closing = struct.Struct(f">IBI{len(_CLOSING)}s").pack
_pack_head = HEAD.pack  # DATA is type 0, so its head starts with `size << 8`.


def _encode(headers: Headers) -> bytes:
    if headers is RESPONSE_HEADERS:
        return _OPENING
    return _CLOSING if headers is OK_TRAILERS else hpack.encode(headers)


class _Body:
    """What waits to be sent on one stream: `parts`, then `tail`, then any `trailers`."""

    __slots__ = ("balance_bytes", "parts", "size_bytes", "tail", "trailers")

    def __init__(self, granted_bytes: int) -> None:
        self.balance_bytes = granted_bytes
        """What WINDOW_UPDATE granted, less what was sent. The initial window comes on top."""
        self.parts: list[memoryview] = []
        self.tail = bytearray()
        """Short writes are gathered here, to share frames. Long ones are not copied."""
        self.size_bytes = 0
        self.trailers: Headers | None = None

    def close_tail(self) -> None:
        if self.tail:
            self.parts.append(memoryview(self.tail))
            self.tail = bytearray()

    def cut(self, max_bytes: int) -> memoryview:
        if not self.parts:
            self.close_tail()
        part = self.parts[0]
        if len(part) > max_bytes:
            part, self.parts[0] = part[:max_bytes], part[max_bytes:]
        else:
            del self.parts[0]
        self.size_bytes -= len(part)
        self.balance_bytes -= len(part)
        return part


class FrameSender:
    def __init__(
        self, on_output: Callable[[], None], on_sent: Callable[[int], None], backlog_bytes: int
    ) -> None:
        """`write` calls `on_output` to ask for a `take`. `on_sent` gets each finished stream."""
        self.ready: list[bytes | memoryview] = []
        """Complete frames, which the next `take` returns."""
        self.sent_bytes = 0
        """The bytes of all bodies that have been put in frames."""
        self.queued_bytes = 0
        """The bytes of all bodies that wait for their turn or for a window."""
        self.writable = True
        self._on_output = on_output
        self._on_sent = on_sent
        self._backlog_bytes = backlog_bytes
        self._bodies: dict[int, _Body] = {}
        self._turns: OrderedDict[int, _Body] = OrderedDict()
        self._allowed_bytes = self._initial_window_bytes = DEFAULT_WINDOW_BYTES
        # What WINDOW_UPDATE granted to streams whose answer has not begun.
        self._early_grants: dict[int, int] = {}
        self._windows_changed = False
        # Queueing is most of the cost of a short message. So while no stream waits for its turn,
        # short messages go straight into `ready`, until `sent_bytes` reaches this value.
        self._unqueued_until = DEFAULT_WINDOW_BYTES
        self._last_unqueued_id = 0
        self._table_update = b""

    # The client's settings and windows.

    def apply_setting(self, name: int, value: int) -> None:
        if name == frames.INITIAL_WINDOW_SIZE:
            if value > MAX_31_BITS:
                cause = f"a window of {value} bytes is too large"
                raise ProtocolError(cause, ErrorCode.FLOW_CONTROL_ERROR)
            self._initial_window_bytes = value
            self._windows_changed = True
        elif name == frames.HEADER_TABLE_SIZE and value < hpack.TABLE_BYTES:
            # We use no dynamic table, but a client that shrinks it waits for our confirmation.
            self._table_update = hpack.EMPTY_TABLE
        elif (name == frames.ENABLE_PUSH and value > 1) or (
            name == frames.MAX_FRAME_SIZE and not FRAME_BYTES <= value < 1 << 24
        ):
            raise ProtocolError(f"the setting {name} may not be {value}")

    def widen_connection(self, size_bytes: int) -> None:
        self._allowed_bytes += size_bytes
        if self._allowed_bytes - self.sent_bytes > MAX_31_BITS:
            raise ProtocolError("the connection's window overflows", ErrorCode.FLOW_CONTROL_ERROR)

    def widen_stream(self, stream_id: int, size_bytes: int) -> None:
        if body := self._bodies.get(stream_id):
            balance = body.balance_bytes = body.balance_bytes + size_bytes
            if body.size_bytes:
                self._turns[stream_id] = body
        else:
            balance = self._early_grants.get(stream_id, 0) + size_bytes
            self._early_grants[stream_id] = balance
        if self._initial_window_bytes + balance > MAX_31_BITS:
            raise StreamError("a stream's window overflows", ErrorCode.FLOW_CONTROL_ERROR)

    # Answers.

    def respond(self, stream_id: int, message: bytes) -> None:
        """Sends a unary answer of about one frame: if possible, as three prepacked frames."""
        length = len(message)
        size = _PREFIX_BYTES + length
        if (
            (total := self.sent_bytes + size) <= self._unqueued_until
            and size <= self._initial_window_bytes
            and size <= FRAME_BYTES
            and self.writable
            and not self._table_update
        ):
            self.sent_bytes = total
            self.ready += (
                _pack_opening(
                    _OPENING_KIND, END_HEADERS, stream_id, _OPENING, size << 8, stream_id, length
                ),
                message,
                _pack_closing(_CLOSING_KIND, _CLOSING_FLAGS, stream_id, _CLOSING),
            )
            if self._early_grants:
                self._early_grants.pop(stream_id, None)
            self._on_sent(stream_id)
        else:
            self.begin(stream_id, RESPONSE_HEADERS)
            self.write(stream_id, PREFIX.pack(0, length) + message)
            self.end(stream_id, OK_TRAILERS)

    def begin(self, stream_id: int, headers: Headers) -> None:
        self.send_headers(stream_id, headers)
        self._bodies[stream_id] = _Body(self._early_grants.pop(stream_id, 0))

    def write(self, stream_id: int, data: bytes) -> None:
        body = self._bodies.get(stream_id)
        if body is None or not data:
            return
        size = len(data)
        if not body.size_bytes:
            if not self.ready:  # If `ready` has frames, a `take` is already due.
                self._on_output()
            if (
                # A run of messages on one stream is queued, so that they share frames.
                stream_id != self._last_unqueued_id
                and (total := self.sent_bytes + size) <= self._unqueued_until
                and size <= self._initial_window_bytes + body.balance_bytes
                and size <= FRAME_BYTES
                and self.writable
            ):
                self.sent_bytes, self._last_unqueued_id = total, stream_id
                body.balance_bytes -= size
                self.ready += (_pack_head(size << 8, 0, stream_id), data)
                return
            self._turns[stream_id] = body
        if size < FRAME_BYTES:
            body.tail += data
        else:
            body.close_tail()
            body.parts.append(memoryview(data))
        body.size_bytes += size
        self.queued_bytes += size

    def end(self, stream_id: int, trailers: Headers) -> None:
        body = self._bodies.get(stream_id)
        if body is not None and body.size_bytes:
            body.trailers = trailers
        else:
            self._finish(stream_id, trailers)

    def send_headers(self, stream_id: int, headers: Headers, flags: int = 0) -> None:
        block, self._table_update = self._table_update + _encode(headers), b""
        kind = HEADERS
        while len(block) > FRAME_BYTES:
            self.ready.append(frame(kind, flags, stream_id, block[:FRAME_BYTES]))
            kind, flags, block = CONTINUATION, 0, block[FRAME_BYTES:]
        self.ready.append(frame(kind, flags | END_HEADERS, stream_id, block))

    def send_window_update(self, stream_id: int, size_bytes: int) -> None:
        if size_bytes:
            self.ready.append(frame(frames.WINDOW_UPDATE, 0, stream_id, size_bytes.to_bytes(4)))

    def drop(self, stream_id: int) -> None:
        self._early_grants.pop(stream_id, None)
        self._turns.pop(stream_id, None)
        if body := self._bodies.pop(stream_id, None):
            self.queued_bytes -= body.size_bytes

    def queued_bytes_of(self, stream_id: int) -> int:
        body = self._bodies.get(stream_id)
        return body.size_bytes if body else 0

    def congested(self, stream_id: int) -> bool:
        # A stream with nothing queued may always send, or long answers on others would starve it.
        body = self._bodies.get(stream_id)
        return (
            body is not None
            and body.size_bytes > 0
            and (
                body.size_bytes > _CONGESTED_BYTES
                or not self.writable
                or self.queued_bytes > self._backlog_bytes
            )
        )

    # Output.

    @property
    def has_next_slice(self) -> bool:
        return bool(self._turns) and self.sent_bytes < self._allowed_bytes and self.writable

    def take(self) -> bytes:
        """Returns `ready` and, if the socket is writable, up to `_SLICE_BYTES` of the bodies."""
        if self.queued_bytes and self.writable:
            self._take_turns()
        until = 0 if self._turns else self.sent_bytes + _UNQUEUED_BYTES
        self._unqueued_until = until if until < self._allowed_bytes else self._allowed_bytes
        self._last_unqueued_id = 0
        output = b"".join(self.ready)
        self.ready.clear()
        return output

    def _take_turns(self) -> None:
        turns = self._turns
        if self._windows_changed:
            self._windows_changed = False
            turns.update(each for each in self._bodies.items() if each[1].size_bytes)
        room = min(_SLICE_BYTES, self._allowed_bytes - self.sent_bytes)
        while turns and room:
            stream_id, body = turns.popitem(last=False)
            window = self._initial_window_bytes + body.balance_bytes
            if window <= 0:
                continue  # `widen_stream` or `apply_setting` gives it its next turn.
            part = body.cut(min(window, room, FRAME_BYTES if turns else room))
            size = len(part)
            for start in range(0, size, FRAME_BYTES):
                payload = part[start : start + FRAME_BYTES]
                self.ready += (_pack_head(len(payload) << 8, 0, stream_id), payload)
            room -= size
            self.sent_bytes += size
            self.queued_bytes -= size
            if body.size_bytes:
                turns[stream_id] = body
            elif body.trailers is not None:
                self._finish(stream_id, body.trailers)

    def _finish(self, stream_id: int, trailers: Headers) -> None:
        if trailers:
            self.send_headers(stream_id, trailers, END_STREAM)
        else:
            self.ready.append(frame(DATA, END_STREAM, stream_id))
        self.drop(stream_id)
        self._on_sent(stream_id)
