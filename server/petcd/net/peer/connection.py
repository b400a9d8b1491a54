"""One connection between peers: PREFACE, then frames that each start with their length."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

PREFACE = b"petcd\r\n\0"

# The limit is low until the handshake is done, since the other side may be anybody.
MAX_HANDSHAKE_FRAME_BYTES = 1 << 20
MAX_FRAME_BYTES = (1 << 31) - 1
# With this much unsent, frames are dropped as if the network had lost them. Raft sends them again.
BACKLOG_BYTES = 64 << 20

_QUEUED_FRAMES = 4
_TLS_RECORD_TYPES = (0x15, 0x16)


@dataclass(slots=True)
class Traffic:
    """What has passed between this member and one peer. Metrics read it at each scrape."""

    sent_bytes: int = 0
    received_bytes: int = 0
    #: Packets dropped because the connection was down or full, and snapshots that failed.
    send_failures: int = 0
    disconnections: int = 0
    #: The round trips of the latest pings, one a second. A scrape takes them out.
    round_trips_s: deque[float] = field(default_factory=lambda: deque(maxlen=1024))


class PeerConnection(asyncio.Protocol):
    """Frames are awaited with `read`, or pushed to a callback after `stream`."""

    _transport: asyncio.Transport

    def __init__(self, on_open: Callable[["PeerConnection"], None] = lambda _: None) -> None:
        self.limit_bytes = MAX_HANDSHAKE_FRAME_BYTES
        self.closed = asyncio.Event()
        self.received_bytes = 0
        # The owner replaces this with the peer's own counters once it knows who the peer is.
        self.traffic = Traffic()
        self.written_bytes = 0
        self._on_open = on_open
        self._buffer = bytearray()
        self._has_preface = False
        self._queue: deque[bytes] = deque()
        self._on_frame: Callable[[bytes], None] = self._enqueue
        self._changed = asyncio.Event()
        self._writable = True
        self.reason = "the peer closed the connection"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(PREFACE)
        self._on_open(self)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc:
            self.reason = str(exc)
        self.closed.set()
        self._changed.set()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._changed.set()

    def data_received(self, data: bytes) -> None:
        self.received_bytes += len(data)
        self.traffic.received_bytes += len(data)
        buffer = self._buffer
        # Most reads are one whole frame, which need not pass through the buffer.
        is_frame = 4 + int.from_bytes(data[:4]) == len(data) <= self.limit_bytes
        if is_frame and self._has_preface and not buffer:
            self._on_frame(data[4:])
            return
        buffer += data
        if not self._has_preface:
            if not PREFACE.startswith(buffer[: len(PREFACE)]):
                self.abort(
                    "it speaks TLS, and this member's URL for the link is not https"
                    if buffer[0] in _TLS_RECORD_TYPES
                    else "it does not speak petcd's peer protocol; Go etcd cannot be a peer"
                )
                return
            if len(buffer) < len(PREFACE):
                return
            self._has_preface = True
            del buffer[: len(PREFACE)]
        while len(buffer) >= 4:
            end = 4 + int.from_bytes(buffer[:4])
            if end > self.limit_bytes:
                self.abort(f"it sent a frame of {end} bytes")
                return
            if len(buffer) < end:
                return
            frame = bytes(memoryview(buffer)[4:end])
            del buffer[:end]
            self._on_frame(frame)

    def _enqueue(self, frame: bytes) -> None:
        self._queue.append(frame)
        self._changed.set()
        if len(self._queue) == _QUEUED_FRAMES and not self._transport.is_closing():
            self._transport.pause_reading()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.closed.is_set():
                raise ConnectionError(self.reason)
            self._changed.clear()
            await self._changed.wait()

    async def read(self) -> bytes:
        await self._until(lambda: self._queue)
        if len(self._queue) == _QUEUED_FRAMES and not self._transport.is_closing():
            self._transport.resume_reading()
        return self._queue.popleft()

    def stream(self, on_frame: Callable[[bytes], None]) -> None:
        self._on_frame = on_frame
        if len(self._queue) >= _QUEUED_FRAMES and not self._transport.is_closing():
            self._transport.resume_reading()
        while self._queue:
            on_frame(self._queue.popleft())

    def write(self, frame: bytes) -> None:
        transport = self._transport
        if transport.is_closing() or transport.get_write_buffer_size() >= BACKLOG_BYTES:
            self.traffic.send_failures += 1
            return
        size = len(frame)
        transport.write(size.to_bytes(4) + frame)
        self.written_bytes += 4 + size
        self.traffic.sent_bytes += 4 + size

    @property
    def backlog_bytes(self) -> int:
        return self._transport.get_write_buffer_size()

    @property
    def flushed_bytes(self) -> int:
        """The bytes that the kernel has taken so far."""
        return self.written_bytes - self.backlog_bytes

    async def drain(self) -> None:
        await self._until(lambda: self._writable and not self._transport.is_closing())

    def close(self) -> None:
        """Flushes first, unless the peer has stopped reading and could hold the connection open."""
        if self._writable:
            self._transport.close()
        else:
            self._transport.abort()

    def abort(self, reason: str) -> None:
        self.reason = reason
        self._transport.abort()
