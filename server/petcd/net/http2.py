"""One HTTP/2 connection, on libnghttp2. No other module knows that library.

Answers wait in the engine, which lets streams take turns, and reach the socket a slice at a time.
So a small message never queues behind more than the socket's buffers.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import ngh2
from ngh2 import DataReceived, NGH2Error, RequestReceived, StreamClosed

from petcd.api import errors
from petcd.net import rpc, web
from petcd.net.call import LONG_MESSAGE_BYTES
from petcd.net.deadlines import Deadlines
from petcd.net.exchange import FRAME_BYTES, Exchange, Headers, header
from petcd.net.keepalive import Pinger, PingPolicy
from petcd.net.link import Link
from petcd.net.meter import Meter
from petcd.net.rpc import StreamingRpc, UnaryRpc
from petcd.net.web_exchange import WebExchange

_KIB = 1024
_MIB = 1024 * _KIB

BACKLOG_BYTES = 64 * _MIB
"""With this much unread, requests wait. Reading must go on: window updates come the same way."""
OVERFLOW_BYTES = 1024 * _MIB
"""With this much unread, big answers to requests that had already started are refused."""
MAX_HELD_BYTES = 512 * _MIB
"""The most that unfinished and waiting requests may take."""

_CONGESTED_BYTES = 256 * _KIB
_SLICE_BYTES = 256 * _KIB
_STALLED_INPUT_BYTES = 256 * _KIB
_PARKED_OVERHEAD_BYTES = 2 * _KIB
_UNPARKED_PER_TURN = 64
_STREAM_WINDOW_BYTES = 4 * _MIB
_CONNECTION_WINDOW_BYTES = 16 * _MIB
_SWEEP_S = 0.1

# A reset costs less than the call that it cancels, and frames in flight towards a refused call
# count as glitches. Both rates (burst, per second) are above what calls can reach.
_CONFIGURATION = ngh2.Configuration(
    stream_reset_rate_limit=(1_000_000, 1_000_000),
    glitch_rate_limit=(1_000_000, 1_000_000),
    max_inbound_header_list_size=web.MAX_HEAD_BYTES,
)
_PLAIN_GRPC = (b"content-type", b"application/grpc")
_TAKING_TURNS = ngh2.Priority(incremental=True)

_log = logging.getLogger(__name__)


class Http2Session:
    def __init__(self, link: Link) -> None:
        limits = link.limits
        self.max_message_bytes = limits.max_message_bytes
        self.common_name = link.common_name
        self.backlogged = False
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._exchanges: dict[int, Exchange] = {}
        self._streaming: set[int] = set()
        self._unfinished: set[int] = set()
        self._awaiting_room: dict[int, Callable[[], None]] = {}
        self._parked: deque[tuple[Callable[[], None], int]] = deque()
        self._account = link.account
        self._held_bytes = self._reported_bytes = 0
        self._stalled_input_bytes = 0
        self._writable = True
        self._flush_due = False
        self._closed = False
        self._deadlines = Deadlines(self._exchanges)
        self._sweeper: asyncio.TimerHandle | None = None
        self._pings = PingPolicy(limits.keepalive_min_time_s)
        self._pinger = Pinger(limits, self._ping, link.abort)
        self._engine = ngh2.Connection(ngh2.Role.SERVER, _CONFIGURATION)
        self._engine.initiate_connection(
            {
                ngh2.Setting.MAX_CONCURRENT_STREAMS: limits.max_concurrent_streams,
                ngh2.Setting.INITIAL_WINDOW_SIZE: _STREAM_WINDOW_BYTES,
                ngh2.Setting.MAX_HEADER_LIST_SIZE: web.MAX_HEAD_BYTES,
                ngh2.Setting.NO_RFC7540_PRIORITIES: 1,
            }
        )
        self._engine.set_local_window_size(_CONNECTION_WINDOW_BYTES)

    # What the link tells: see `Session`.

    @property
    def busy(self) -> bool:
        return any(stream_id not in self._streaming for stream_id in self._exchanges)

    def receive(self, data: bytes) -> None:
        self._pinger.heard_s = self._loop.time()
        try:
            self._engine.receive_data(data)
        except (NGH2Error, ValueError) as error:
            _log.warning("closing a client connection that broke the rules of HTTP/2: %s", error)
            self._close()
            return
        self._flush_due = True  # What handlers answer at once leaves in this turn of the loop.
        self._handle_events()
        self._flush()
        if self._exchanges and self._sweeper is None:
            self._sweep_later()
        if not self._writable:
            self._stalled_input_bytes += len(data)
            self._link.set_reading(self._stalled_input_bytes < _STALLED_INPUT_BYTES)

    def on_eof(self) -> None:
        self._close()

    def set_writable(self, writable: bool) -> None:
        self._writable = writable
        if writable:
            self._stalled_input_bytes = 0
            self._link.set_reading(True)
            self._flush_soon()

    def wind_down(self) -> None:
        with suppress(NGH2Error):
            self._engine.send_goaway()
        self._flush()

    def stop(self) -> None:
        for exchange in list(self._exchanges.values()):
            exchange.fail(errors.Stopped())

    def on_lost(self) -> None:
        self._closed = True
        self._account.close()
        self._pinger.cancel()
        if self._sweeper is not None:
            self._sweeper.cancel()
        for exchange in self._exchanges.values():
            exchange.abandon()
        self._exchanges.clear()
        self._awaiting_room.clear()
        self._parked.clear()
        with suppress(NGH2Error):
            self._engine.terminate_connection()  # Frees unread answers now, not at a collection.

    # What exchanges ask: see `Carrier`. The engine raises if it has read a reset of the stream
    # whose event we have not reached yet.

    def has_room(self, size_bytes: int, *, streamed: bool) -> bool:
        queued = self._engine.queued_body_size()
        self._report_unread(queued)
        return queued <= OVERFLOW_BYTES and not (
            size_bytes >= LONG_MESSAGE_BYTES and not streamed and self._account.exhausted
        )

    def respond(self, stream_id: int, headers: Headers, body: bytes, trailers: Headers) -> None:
        engine = self._engine
        try:
            engine.send_response(stream_id, headers)
            engine.send_data(stream_id, body)
            engine.send_trailers(stream_id, trailers)
        except NGH2Error:
            return
        if not self._flush_due:
            # With no other answer to share a write with, it need not wait for the turn to end.
            if len(self._exchanges) == 1 and self._writable:
                self._link.write(engine.data_to_send())
                self._pings.answered = True
            self._flush_soon()

    def begin(self, stream_id: int, headers: Headers) -> None:
        with suppress(NGH2Error):
            self._engine.set_stream_priority(stream_id, _TAKING_TURNS, ignore_client_signal=True)
            self._engine.send_response(stream_id, headers)

    def write(self, stream_id: int, data: bytes) -> None:
        try:
            self._engine.send_data(stream_id, data)
        except NGH2Error:
            return
        if not self._flush_due:
            self._flush_soon()

    def end(self, stream_id: int, trailers: Headers) -> None:
        with suppress(NGH2Error):
            if trailers:
                self._engine.send_trailers(stream_id, trailers)
            else:
                self._engine.end_stream(stream_id)
        self.backlogged = self.backlogged or self._too_much_unread()
        self._note_end(stream_id)

    def end_bodiless(self, stream_id: int, headers: Headers) -> None:
        with suppress(NGH2Error):
            self._engine.send_response(stream_id, headers, end_stream=True)
        self._note_end(stream_id)

    def congested(self, stream_id: int) -> bool:
        # A stream with nothing queued may always send, or big answers would starve it.
        queued = self._engine.queued_body_size(stream_id)
        return queued > 0 and (
            queued > _CONGESTED_BYTES
            or not self._writable
            or self._engine.queued_body_size() > BACKLOG_BYTES
        )

    def when_writable(self, stream_id: int, callback: Callable[[], None]) -> None:
        self._awaiting_room[stream_id] = callback

    def hold(self, size_bytes: int) -> None:
        if self._held_bytes + size_bytes > MAX_HELD_BYTES:
            raise errors.Status(
                errors.Code.RESOURCE_EXHAUSTED, "grpc: too many requests wait on this connection"
            )
        if size_bytes > FRAME_BYTES and not self._account.admits(self._held_bytes + size_bytes):
            raise errors.RequestTooManyRequests
        self._held_bytes += size_bytes
        self._account.add(size_bytes)
        self._account.note_unfinished(self._held_bytes)

    def release(self, size_bytes: int) -> None:
        self._held_bytes -= size_bytes
        self._account.add(-size_bytes)
        self._account.note_unfinished(self._held_bytes)

    def park(self, start: Callable[[], None], size_bytes: int) -> None:
        size_bytes += _PARKED_OVERHEAD_BYTES
        self.hold(size_bytes)
        self._parked.append((start, size_bytes))

    # Input.

    def _handle_events(self) -> None:
        # Every call passes through here three times, so the unary case is spelled out in place.
        exchanges = self._exchanges
        routes = self._link.routes
        unary, meters = routes.unary, routes.meters
        now_s = monotonic()  # The loop's own clock counts whole milliseconds.
        for event in self._engine.events():
            if type(event) is RequestReceived:
                stream_id, headers = event.stream_id, event.headers
                for name, path in headers:  # noqa: B007
                    if name == b":path":
                        break
                else:
                    path = b""
                handler = unary.get(path)
                if handler is not None and _PLAIN_GRPC in headers:
                    call = exchanges[stream_id] = UnaryRpc(
                        self, stream_id, headers, now_s, meters[path]
                    )
                    call.handler = handler
                else:
                    self._open(stream_id, path, headers, now_s)
                if event.end_stream:
                    exchanges[stream_id].receive(b"", True)
            elif type(event) is DataReceived:
                exchanges[event.stream_id].receive(event.data, event.end_stream)
            elif type(event) is StreamClosed:
                exchange = exchanges.pop(event.stream_id, None)
                if exchange is not None and not exchange.ended:
                    exchange.abandon()
                if self._streaming:
                    self._streaming.discard(event.stream_id)
            else:
                self._handle_rare_event(event)
                if self._closed:
                    return

    def _open(self, stream_id: int, path: bytes, headers: Headers, now_s: float) -> None:
        routes = self._link.routes
        if not (header(headers, b"content-type") or b"").startswith(b"application/grpc"):
            exchange = WebExchange(self, self._link, stream_id, headers, now_s)
            self._exchanges[stream_id] = exchange
            if exchange.conversation.lasting:
                self._streaming.add(stream_id)
            if exchange.conversation.duplex:
                exchange.conversation.start()
        elif path in routes.streams:
            stream = StreamingRpc(self, stream_id, headers, now_s, routes.meters[path])
            self._exchanges[stream_id] = stream
            self._streaming.add(stream_id)
            stream.start(routes.streams[path])
        else:
            known = path in routes.unary
            meter = routes.meters[path] if known else Meter()
            call = self._exchanges[stream_id] = UnaryRpc(self, stream_id, headers, now_s, meter)
            if known:
                call.handler = routes.unary[path]
            else:
                call.fail(rpc.unimplemented(path, routes))

    def _handle_rare_event(self, event: ngh2.Event) -> None:
        if isinstance(event, ngh2.TrailersReceived):
            self._exchanges[event.stream_id].receive(b"", True)
        elif isinstance(event, ngh2.ConnectionClosed):
            self._close()
        elif isinstance(event, ngh2.PingReceived) and not self._pings.tolerates(
            self._pinger.heard_s, bool(self._exchanges)
        ):
            _log.warning("closing a client connection that pings more often than is allowed")
            with suppress(NGH2Error):
                self._engine.send_goaway(
                    ngh2.ErrorCode.ENHANCE_YOUR_CALM, debug_data=b"too_many_pings"
                )
                self._link.write(self._engine.data_to_send(_SLICE_BYTES))
            self._close()

    # Output.

    def _flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        if self._closed:
            return
        engine = self._engine
        queued = engine.queued_body_size()
        # Without a limit, the engine copies each body once less.
        if self._writable and (
            output := engine.data_to_send(None if queued < _SLICE_BYTES else _SLICE_BYTES)
        ):
            self._link.write(output)
            if queued > (queued := engine.queued_body_size()):
                self._pings.answered = True
            if len(output) >= _SLICE_BYTES:
                self._flush_soon()
        if queued or self._reported_bytes:
            self._report_unread(queued)
        self._handle_events()
        if self.backlogged or queued > BACKLOG_BYTES:
            self._unpark()
        if self._awaiting_room:
            self._wake_streams()

    def _report_unread(self, queued_bytes: int) -> None:
        self._account.add(queued_bytes - self._reported_bytes)
        self._reported_bytes = queued_bytes

    def _too_much_unread(self) -> bool:
        """Streams do not count: one that its reader has put aside must not stop other calls."""
        queued_bytes = self._engine.queued_body_size
        excess = queued_bytes() - BACKLOG_BYTES
        return excess > 0 and excess > sum(map(queued_bytes, self._streaming))

    def _unpark(self) -> None:
        for _ in range(_UNPARKED_PER_TURN):
            self.backlogged = self._too_much_unread()
            if self.backlogged or not self._parked:
                return
            start, size_bytes = self._parked.popleft()
            self.release(size_bytes)
            start()
        self.backlogged = True
        self._flush_soon()

    def _wake_streams(self) -> None:
        for stream_id in list(self._awaiting_room):
            if not self.congested(stream_id):
                self._awaiting_room.pop(stream_id)()

    def _ping(self) -> None:
        with suppress(NGH2Error):
            self._engine.ping()
        self._flush_soon()

    def _close(self) -> None:
        self.on_lost()
        self._link.close()

    # Housekeeping, only while there is some to do.

    def _note_end(self, stream_id: int) -> None:
        self._pings.answered = True
        self._flush_soon()
        if not self._exchanges[stream_id].half_closed:
            self._unfinished.add(stream_id)
            self._sweep_later()

    def _sweep_later(self) -> None:
        if self._sweeper is None:
            self._sweeper = self._loop.call_later(_SWEEP_S, self._sweep)

    def _sweep(self) -> None:
        self._sweeper = None
        self._unfinished.intersection_update(self._exchanges)
        with suppress(NGH2Error):
            self._reset_unfinished()
        self._deadlines.sweep(monotonic())
        if self._deadlines.pending or self._unfinished:
            self._sweep_later()

    def _reset_unfinished(self) -> None:
        """Free answered streams whose request goes on. Too early a reset would drop the answer."""
        engine = self._engine
        if not self._unfinished or engine.want_write or engine.remote_window_size <= 0:
            return
        for stream_id in self._unfinished:
            if engine.stream_remote_window_size(stream_id) > 0:
                engine.reset_stream(stream_id, ngh2.ErrorCode.NO_ERROR)
                self._flush_soon()
