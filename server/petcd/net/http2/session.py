"""One HTTP/2 connection: reads its frames, keeps its streams, and decides when `sender` writes."""

import asyncio
from collections import deque
from collections.abc import Callable
from struct import Struct
from time import monotonic

from petcd.api import errors
from petcd.net.call import LONG_MESSAGE_BYTES
from petcd.net.connection import ClientConnection, Session
from petcd.net.grpc import calls
from petcd.net.grpc.calls import StreamingRpc, UnaryRpc
from petcd.net.grpc.deadlines import DeadlineSweep
from petcd.net.grpc.framing import CONTENT_TYPE
from petcd.net.grpc.keepalive import Pinger, PingPolicy
from petcd.net.grpc.transport import FRAME_BYTES, Headers, Http2Stream, RequestHeaders
from petcd.net.http2 import frames
from petcd.net.http2.error_log import ErrorLog
from petcd.net.http2.frames import (
    DATA,
    END_HEADERS,
    END_STREAM,
    HEADERS,
    MAX_31_BITS,
    ErrorCode,
    ProtocolError,
    StreamError,
    frame,
)
from petcd.net.http2.headers import MAX_LIST_BYTES, HeaderBlock, HeaderReader, RequestRefused
from petcd.net.http2.plain_http import PlainHttpStream
from petcd.net.http2.sender import FrameSender
from petcd.net.meter import Meter

BACKLOG_BYTES = 64 << 20
"""With this much unread by the client, new requests wait. We go on reading for WINDOW_UPDATEs."""
OVERFLOW_BYTES = 1024 << 20
"""With this much unread, long answers to requests that have already started are refused."""

PROXY_USER_AGENT = "petcd-grpc-proxy"
"""The gRPC proxy is never sent away. It looks for a better member itself, and may find none."""

_STALLED_INPUT_BYTES = 256 << 10
_DEFERRED_OVERHEAD_BYTES = 2 << 10
_DEFERRED_PER_TURN = 64
# After our first GOAWAY, requests that the client had already sent get this long to arrive.
_SEND_AWAY_GRACE_S = 1.0

# Input is consumed as it comes, so these windows only bound what is in flight.
_STREAM_WINDOW_BYTES = 4 << 20
_CONNECTION_WINDOW_BYTES = 16 << 20
_MAX_STREAMS_OWED_WINDOW = 1024

_MAX_SETTINGS = 100
_MAX_ACKS_PER_READ = 1000

# A frame's head, as the two parts of its size, its type and flags in one number, and its stream.
_unpack_head = Struct(">BHHI").unpack_from
_FINAL_DATA, _WHOLE_HEADERS = DATA << 8 | END_STREAM, HEADERS << 8 | END_HEADERS
_ODD_AND_RESERVED = 1 << 31 | 1
_error_log = ErrorLog()


class Http2Session(Session):
    def __init__(self, connection: ClientConnection) -> None:
        limits = connection.limits
        self.max_message_bytes = limits.max_message_bytes
        self.common_name = connection.common_name
        self.budget = connection.budget
        self.backlogged = False
        self._connection = connection
        self._transport = connection.transport
        self._loop = asyncio.get_running_loop()
        self._streams: dict[int, Http2Stream] = {}
        self._long_lived: set[int] = set()
        # The streams whose header block took several frames, and so counts against `budget`.
        self._long_headers: set[int] = set()
        self._awaiting_room: dict[int, Callable[[], None]] = {}
        self._deferred: deque[Callable[[], None]] = deque()
        self._reported_bytes = 0
        self._stalled_input_bytes = 0
        self._flush_due = self._slice_due = self._reading = False
        self._closed = False
        self._closing_when_idle = False
        self._user_agent = b""
        # Set once the client has been told that no later stream will be served.
        self._last_served_id: int | None = None
        self._received_s = 0.0
        self._max_streams = limits.max_concurrent_streams
        self._deadlines = DeadlineSweep(self._streams)
        self._last_goaway: asyncio.TimerHandle | None = None
        self._pings = PingPolicy(limits.keepalive_min_time_s)
        self._pinger = Pinger(limits, self._ping, connection.abort)
        self._sender = FrameSender(self._flush_soon, self._on_sent, BACKLOG_BYTES)
        # These two methods of `Http2Transport` are bound directly, to save calls per watch event.
        self.write, self.congested = self._sender.write, self._sender.congested

        # The input.
        self._headers = HeaderReader()
        self._unread = b""
        # The type of frame that must come next, if any.
        self._expected: int | None = frames.SETTINGS
        self._block = HeaderBlock(0, ends_stream=False)
        self._last_stream_id = self._acks = 0
        # What has been read, and not yet given back to the client's windows.
        self._owed_bytes = 0
        self._owed_by_stream: dict[int, int] = {}
        self._send_settings()

    # Called by the connection and its transport: see `Session`.

    @property
    def busy(self) -> bool:
        return bool(self._sender.ready) or not self._long_lived.issuperset(self._streams)

    def pause_writing(self) -> None:
        self._sender.writable = False

    def resume_writing(self) -> None:
        self._sender.writable = True
        self._stalled_input_bytes = 0
        self._connection.set_reading(True)
        self._flush_soon()

    def send_away(self) -> None:
        """The first GOAWAY refuses no stream, and the second one closes (RFC 9113, section 6.8)."""
        if self._user_agent.startswith(PROXY_USER_AGENT.encode()):
            return
        if self._last_goaway is None and self._last_served_id is None and not self._closed:
            self._sender.ready.append(frames.goaway(MAX_31_BITS, ErrorCode.NO_ERROR))
            self._flush_soon()
            self._last_goaway = self._loop.call_later(_SEND_AWAY_GRACE_S, self.drain)

    def drain(self) -> None:
        self._send_goaway(ErrorCode.NO_ERROR)
        self._flush()

    def stop(self) -> None:
        for stream in list(self._streams.values()):
            stream.fail(errors.Stopped())

    def abandon(self) -> None:
        self._closed = True
        self.budget.close()
        self._pinger.cancel()
        for timer in (self._deadlines.timer, self._last_goaway):
            if timer is not None:
                timer.cancel()
        for stream_id in [*self._streams, *self._long_headers]:
            self._forget(stream_id)
        self._awaiting_room.clear()
        while self._deferred:
            self.budget.release_request(self._deferred.pop())
        self._sender.ready.clear()

    # Frames.

    def data_received(self, data: bytes) -> None:
        self._pinger.heard_s = self._loop.time()
        self._received_s = monotonic()  # The loop's own clock counts only whole milliseconds.
        self._flush_due = self._reading = True  # Handlers need not schedule the flush below.
        try:
            self._read_frames(data)
        except ProtocolError as error:
            self._report("closed a client connection for an HTTP/2 protocol error", error)
            self._send_goaway(error.code, str(error))
            self._write_out()
            self.hang_up()
            return
        self._reading = False
        self._flush()
        if self._streams and self._deadlines.timer is None:
            self._deadlines.schedule()
        if not self._sender.writable:
            self._stalled_input_bytes += len(data)
            self._connection.set_reading(self._stalled_input_bytes < _STALLED_INPUT_BYTES)

    def _read_frames(self, data: bytes) -> None:
        """The input starts after the preface. Raises a ProtocolError."""
        if self._unread:
            data = self._unread + data
        at = self._acks = owed_bytes = 0
        end = len(data)
        last_head_at = end - 9
        streams, known, read = self._streams, self._headers.known, self._headers.read
        while at <= last_head_at:
            size_top, size, shape, stream_id = _unpack_head(data, at)
            if size_top or size > FRAME_BYTES:
                cause = f"a frame has {size_top << 16 | size} bytes, and may have {FRAME_BYTES}"
                raise ProtocolError(cause, ErrorCode.FRAME_SIZE_ERROR)
            start = at + 9
            if (at := start + size) > end:
                at = start - 9
                break
            try:
                # A unary call is a HEADERS frame and a final DATA frame. Their usual forms are
                # handled in place, to save calls. `_take_frame` can handle any frame.
                if (
                    shape == _FINAL_DATA
                    and (stream := streams.get(stream_id)) is not None
                    and not stream.half_closed
                    and self._expected is None
                ):
                    owed_bytes += size
                    stream.receive(data[start:at], True)
                elif (
                    shape == _WHOLE_HEADERS
                    and stream_id & _ODD_AND_RESERVED == 1
                    and stream_id > self._last_stream_id
                    and self._expected is None
                ):
                    self._last_stream_id, block = stream_id, data[start:at]
                    self._open_stream(stream_id, (known and known.get(block)) or read(block))
                elif (stream_id := stream_id & MAX_31_BITS) and not (shape or self._expected):
                    self._take_data(stream_id, data[start:at], size, False)
                else:
                    self._take_frame(shape >> 8, shape & 0xFF, stream_id, data[start:at])
            except StreamError as error:
                self._report("reset a stream for an HTTP/2 protocol error", error)
                self._reset(stream_id, error.code)
            except RequestRefused as refusal:
                self._report("refused an HTTP/2 request for its headers", refusal)
                self._sender.send_headers(stream_id, refusal.answer, END_STREAM)
                self._reset(stream_id, ErrorCode.NO_ERROR)
        self._unread = data[at:]
        self._owed_bytes += owed_bytes
        if (
            self._owed_bytes >= _STREAM_WINDOW_BYTES // 2
            or len(self._owed_by_stream) > _MAX_STREAMS_OWED_WINDOW
        ):
            self._reopen_windows()

    def _take_frame(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        self._check_frame(kind, stream_id, len(payload))
        if kind == frames.WINDOW_UPDATE:
            self._take_window_update(stream_id, int.from_bytes(payload) & MAX_31_BITS)
        elif kind == DATA:
            data = frames.content(payload, flags & frames.PADDED)
            self._take_data(stream_id, data, len(payload), bool(flags & END_STREAM))
        elif kind == HEADERS:
            self._block = HeaderBlock(stream_id, bool(flags & END_STREAM))
            self._take_part(frames.content(payload, flags), flags)
        elif kind == frames.CONTINUATION:
            self._take_part(payload, flags)
        elif kind == frames.RST_STREAM:
            self._forget(stream_id)
        elif kind == frames.SETTINGS:
            self._take_settings(payload, flags)
        elif kind == frames.PING and not flags & frames.ACK:
            self._acknowledge(frames.PING, payload)
            self._check_ping()
        elif kind == frames.GOAWAY:
            self._closing_when_idle = True

    def _check_frame(self, kind: int, stream_id: int, size: int) -> None:
        if self._expected == frames.SETTINGS and kind != frames.SETTINGS:
            raise ProtocolError("the first frame is not SETTINGS")
        if self._expected == frames.CONTINUATION:
            if kind != frames.CONTINUATION or stream_id != self._block.stream_id:
                raise ProtocolError("another frame interrupts a header block")
        elif kind == frames.CONTINUATION:
            raise ProtocolError("a CONTINUATION frame follows no header block")
        if kind == frames.PUSH_PROMISE:
            raise ProtocolError("a client may not push")
        if kind in (frames.ON_THE_CONNECTION if stream_id else frames.ON_A_STREAM):
            raise ProtocolError(f"a frame of type {kind} may not be on stream {stream_id}")
        if size != frames.PAYLOAD_BYTES.get(kind, size) or (kind == frames.GOAWAY and size < 8):
            cause = f"a frame of type {kind} may not have {size} bytes"
            raise ProtocolError(cause, ErrorCode.FRAME_SIZE_ERROR)

    def _report(self, message: str, cause: Exception) -> None:
        _error_log.report(message, self._connection.remote_address, cause)

    # Requests.

    def _take_part(self, part: bytes, flags: int) -> None:
        block = self._block
        block.add(part)
        if block.frame_count > 1:
            self._hold_long_headers(block.stream_id, len(block.data))
        if flags & END_HEADERS:
            whole, self._expected = bytes(block.data), None
            block.data.clear()
            self._take_block(block.stream_id, whole, block.ends_stream)
        else:
            self._expected = frames.CONTINUATION

    def _hold_long_headers(self, stream_id: int, size_bytes: int) -> None:
        try:
            self.budget.hold_request(stream_id, size_bytes)
        except errors.EtcdError as error:
            cause = "there is no room for the long headers of a request"
            raise ProtocolError(cause, ErrorCode.ENHANCE_YOUR_CALM) from error
        self._long_headers.add(stream_id)

    def _take_block(self, stream_id: int, block: bytes, last: bool) -> None:
        if stream_id > self._last_stream_id and stream_id & 1:
            self._last_stream_id = stream_id
            self._open_stream(stream_id, self._headers.read(block))
        else:
            # Headers on a stream that is not new can only be trailers, which nothing uses.
            names = self._headers.names_in(block)
            if not (last and stream_id & 1) or any(name.startswith(b":") for name in names):
                if stream_id in self._streams:
                    raise StreamError("trailers must end a request, and have no pseudo-header")
                cause = f"a request is on stream {stream_id}, which is not a new, odd one"
                raise ProtocolError(cause)
            if stream_id not in self._streams:
                self._forget(stream_id)  # This releases what `_hold_long_headers` counted.
        if last:
            self._take_data(stream_id, b"", 0, True)

    def _open_stream(self, stream_id: int, headers: RequestHeaders) -> None:
        streams = self._streams
        if stream_id == 1:
            self._user_agent = headers.get(b"user-agent", b"")
        if self._last_served_id is not None:
            self._reset(stream_id, ErrorCode.REFUSED_STREAM)
            return
        if len(streams) >= self._max_streams:
            cause = f"over {self._max_streams} streams are open; see max-concurrent-streams"
            raise StreamError(cause, ErrorCode.REFUSED_STREAM)
        routes, path = self._connection.routes, headers[b":path"]
        if headers.get(b"content-type") != CONTENT_TYPE:
            self._open_plain_request(stream_id, headers)
        elif (handler := routes.unary.get(path)) is not None:
            call = streams[stream_id] = UnaryRpc(
                self, stream_id, headers, self._received_s, routes.meters[path]
            )
            call.handler = handler
        elif path in routes.streams:
            stream = StreamingRpc(self, stream_id, headers, self._received_s, routes.meters[path])
            streams[stream_id] = stream
            self._long_lived.add(stream_id)
            stream.start(routes.streams[path])
        else:
            streams[stream_id] = UnaryRpc(self, stream_id, headers, self._received_s, Meter())
            streams[stream_id].fail(calls.unimplemented(path, routes))

    def _open_plain_request(self, stream_id: int, headers: RequestHeaders) -> None:
        stream = PlainHttpStream(self, self._connection, stream_id, headers, self._received_s)
        self._streams[stream_id] = stream
        if headers.get(b"expect", b"").lower() == b"100-continue":
            self._sender.send_headers(stream_id, [(b":status", b"100")])
        if stream.handler.long_lived:
            self._long_lived.add(stream_id)
        if stream.handler.duplex:
            stream.handler.start()

    def _take_data(self, stream_id: int, data: bytes, frame_bytes: int, last: bool) -> None:
        self._owed_bytes += frame_bytes
        stream = self._streams.get(stream_id)
        if stream is None:
            if stream_id > self._last_stream_id:
                raise ProtocolError(f"data is on stream {stream_id}, which was never opened")
        elif stream.half_closed:
            raise StreamError("a request goes on after its end", ErrorCode.STREAM_CLOSED)
        else:
            if not last:
                owed = self._owed_by_stream
                owed[stream_id] = owed.get(stream_id, 0) + frame_bytes
            stream.receive(data, last)

    # Settings, flow control and pings.

    def _send_settings(self) -> None:
        settings = (
            frames.SETTING.pack(frames.MAX_CONCURRENT_STREAMS, self._max_streams)
            + frames.SETTING.pack(frames.INITIAL_WINDOW_SIZE, _STREAM_WINDOW_BYTES)
            + frames.SETTING.pack(frames.MAX_HEADER_LIST_SIZE, MAX_LIST_BYTES)
        )
        self._sender.ready.append(frame(frames.SETTINGS, 0, 0, settings))
        self._sender.send_window_update(0, _CONNECTION_WINDOW_BYTES - frames.DEFAULT_WINDOW_BYTES)

    def _reopen_windows(self) -> None:
        self._sender.send_window_update(0, self._owed_bytes)
        for stream_id, size_bytes in self._owed_by_stream.items():
            if (stream := self._streams.get(stream_id)) and not stream.half_closed:
                self._sender.send_window_update(stream_id, size_bytes)
        self._owed_bytes = 0
        self._owed_by_stream.clear()

    def _take_window_update(self, stream_id: int, size_bytes: int) -> None:
        if not size_bytes:
            error = StreamError if stream_id in self._streams else ProtocolError
            raise error("a WINDOW_UPDATE frame grants nothing")
        if not stream_id:
            self._sender.widen_connection(size_bytes)
        elif stream_id in self._streams:
            self._sender.widen_stream(stream_id, size_bytes)

    def _take_settings(self, payload: bytes, flags: int) -> None:
        count, odd_bytes = divmod(len(payload), frames.SETTING.size)
        if odd_bytes or count > (0 if flags & frames.ACK else _MAX_SETTINGS):
            cause = f"a SETTINGS frame may not have {len(payload)} bytes"
            raise ProtocolError(cause, ErrorCode.FRAME_SIZE_ERROR)
        self._expected = None
        for name, value in frames.SETTING.iter_unpack(payload):
            self._sender.apply_setting(name, value)
        if not flags & frames.ACK:
            self._acknowledge(frames.SETTINGS)

    def _acknowledge(self, kind: int, payload: bytes = b"") -> None:
        self._acks += 1
        if self._acks > _MAX_ACKS_PER_READ:
            cause = f"over {_MAX_ACKS_PER_READ} frames wait to be acknowledged"
            raise ProtocolError(cause, ErrorCode.ENHANCE_YOUR_CALM)
        self._sender.ready.append(frame(kind, frames.ACK, 0, payload))

    def _check_ping(self) -> None:
        if not self._pings.tolerates(
            self._pinger.heard_s, bool(self._streams), self._sender.sent_bytes
        ):
            # gRPC's clients know these words, and ping less often when they read them.
            raise ProtocolError("too_many_pings", ErrorCode.ENHANCE_YOUR_CALM)

    def _ping(self) -> None:
        self._sender.ready.append(frame(frames.PING, 0, 0, bytes(8)))
        self._flush_soon()

    # Called by the streams: see `Http2Transport`.

    def charge_to(self, user: str) -> None:
        self._connection.charge_to(user)

    def has_room(self, size_bytes: int, *, streamed: bool) -> bool:
        queued = self._sender.queued_bytes
        self._report_unread(queued)
        return queued <= OVERFLOW_BYTES and not (
            size_bytes >= LONG_MESSAGE_BYTES and not streamed and self.budget.exhausted
        )

    def respond(self, stream_id: int, message: bytes) -> None:
        self._sender.respond(stream_id, message)
        if self._streams:
            if not self._flush_due:
                self._flush_soon()
        elif not self._reading:
            # No other answer could share this write, so it need not wait for the turn's end. The
            # client then makes its next calls while other connections are being answered.
            self._write_out()
            if self._closing_when_idle or self.backlogged:
                self._flush_soon()

    def begin(self, stream_id: int, headers: Headers) -> None:
        if stream_id in self._streams:
            self._sender.begin(stream_id, headers)
            self._flush_soon()

    def end(self, stream_id: int, trailers: Headers) -> None:
        if stream_id in self._streams:
            self._sender.end(stream_id, trailers)
            self.backlogged = self.backlogged or self._too_much_unread()
            self._pings.answered = True
            self._flush_soon()

    def break_off(self, stream_id: int) -> None:
        if stream_id in self._streams:
            self._reset(stream_id, ErrorCode.INTERNAL_ERROR)
            self._flush_soon()

    def when_writable(self, stream_id: int, callback: Callable[[], None]) -> None:
        self._awaiting_room[stream_id] = callback

    def defer(self, start: Callable[[], None], size_bytes: int) -> None:
        self.budget.hold_request(start, size_bytes + _DEFERRED_OVERHEAD_BYTES)
        self._deferred.append(start)

    # Output.

    def _on_sent(self, stream_id: int) -> None:
        if not self._streams.pop(stream_id).half_closed:
            # The client need not send the rest of a request that has been answered.
            self._reset(stream_id, ErrorCode.NO_ERROR)
        elif self._long_headers or stream_id in self._long_lived:
            self._forget(stream_id)

    def _reset(self, stream_id: int, code: ErrorCode) -> None:
        self._sender.ready.append(frame(frames.RST_STREAM, 0, stream_id, code.to_bytes(4)))
        self._forget(stream_id)

    def _forget(self, stream_id: int) -> None:
        self._sender.drop(stream_id)
        self._long_lived.discard(stream_id)
        self._long_headers.discard(stream_id)
        self.budget.release_request(stream_id)
        stream = self._streams.pop(stream_id, None)
        if stream is not None and not stream.ended:
            stream.abandon()

    def _send_goaway(self, code: ErrorCode, cause: str = "") -> None:
        if self._last_served_id is None:
            self._last_served_id = self._last_stream_id
        self._closing_when_idle = True
        self._sender.ready.append(frames.goaway(self._last_served_id, code, cause))

    def _flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        if self._closed:
            return
        sender = self._sender
        if sender.ready or sender.queued_bytes:
            self._write_out()
        queued = sender.queued_bytes
        if queued or self._reported_bytes:
            self._report_unread(queued)
            if sender.has_next_slice:
                self._send_next_slice_soon()
        if self._closing_when_idle and not self._streams:
            self.hang_up()
            return
        if self.backlogged or queued > BACKLOG_BYTES:
            self._start_deferred()
        if self._awaiting_room:
            self._wake_streams()

    def _send_next_slice_soon(self) -> None:
        """Long answers go out in their user's time, or each connection would get a slice a turn."""
        if not self.budget.user:
            self._flush_soon()
        elif not self._slice_due:
            self._slice_due = True
            self._connection.paced.defer(self._send_next_slice)

    def _send_next_slice(self) -> None:
        self._slice_due = False
        self._flush()

    def _write_out(self) -> None:
        if (output := self._sender.take()) and not (self._closed or self._transport.is_closing()):
            self._transport.write(output)

    def _report_unread(self, queued_bytes: int) -> None:
        self.budget.add(queued_bytes - self._reported_bytes)
        self._reported_bytes = queued_bytes

    def _too_much_unread(self) -> bool:
        """Leaves out long-lived streams, so that one unread watch does not stop other calls."""
        excess = self._sender.queued_bytes - BACKLOG_BYTES
        return excess > 0 and excess > sum(map(self._sender.queued_bytes_of, self._long_lived))

    def _start_deferred(self) -> None:
        for _ in range(_DEFERRED_PER_TURN):
            self.backlogged = self._too_much_unread()
            if self.backlogged or not self._deferred:
                return
            start = self._deferred.popleft()
            self.budget.release_request(start)
            start()
        self.backlogged = True
        self._flush_soon()

    def _wake_streams(self) -> None:
        for stream_id in list(self._awaiting_room):
            if not self.congested(stream_id):
                self._awaiting_room.pop(stream_id)()
