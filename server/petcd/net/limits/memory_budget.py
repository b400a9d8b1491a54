"""Bounds the memory that all the clients of a port hold: unread answers and unfinished requests."""

import asyncio
import logging
from collections.abc import Callable

from petcd.api import errors

MAX_BYTES = 2 << 30
"""Above this, long unary answers are refused, and large connections that stall are closed."""
RESERVE_BYTES = 256 << 20
"""Once MAX_BYTES is used up, requests may still take this, so slow readers cannot block writes."""
SHARE_BYTES = 16 << 20
"""A connection may take at most this much of RESERVE_BYTES."""
MAX_HELD_BYTES = 512 << 20
"""The most that one connection's unfinished and deferred requests may take."""
USER_SHARE = 0.5
"""Where users share the cluster, each one's connections are held to this part of MAX_BYTES."""
STALLED_AFTER_S = 5.0
"""A connection has stalled if it has not released `_PROGRESS_BYTES` for this long."""

# Closing a connection that holds less, such as one backed-up watch, would gain next to nothing.
_LARGE_BYTES = 4 << 20
# A request of up to one frame is held even when the reserve is used up.
_SHORT_REQUEST_BYTES = 16 << 10
_PROGRESS_BYTES = 256 << 10
_SWEEP_S = 0.25

_log = logging.getLogger(__name__)


class MemoryBudget:
    """One port's total. While that exceeds MAX_BYTES, it closes the largest stalled connections."""

    def __init__(self) -> None:
        self.total_bytes = 0
        self.reserved_bytes = 0
        self.holders: set[ConnectionBudget] = set()
        self._sweeping = False

    def watch(self) -> None:
        if not self._sweeping:
            self._sweeping = True
            asyncio.get_running_loop().call_soon(self._sweep)

    def _sweep(self) -> None:
        loop = asyncio.get_running_loop()
        large = (it for it in self.holders if it.held_bytes >= _LARGE_BYTES)
        stalled = [it for it in large if loop.time() - it.progress_at_s >= STALLED_AFTER_S]
        stalled.sort(key=lambda budget: budget.held_bytes)
        while stalled and self.total_bytes > MAX_BYTES:
            budget = stalled.pop()
            fields = {"held-bytes": budget.held_bytes, "total-bytes": self.total_bytes}
            _log.warning("closing a stalled client connection", extra={"fields": fields})
            budget.close()
            budget.hang_up()
        self._sweeping = self.total_bytes > MAX_BYTES
        if self._sweeping:
            loop.call_later(_SWEEP_S, self._sweep)


class ConnectionBudget:
    """One connection's part of its port's `MemoryBudget`."""

    def __init__(self, memory: MemoryBudget, hang_up: Callable[[], None]) -> None:
        self.hang_up = hang_up
        self.user = ""
        """Whom the connection is charged to, if users share the cluster."""
        self.held_bytes = 0
        self.request_bytes = 0
        """The part of `held_bytes` that is requests, which may use the reserve."""
        self.progress_at_s = 0.0
        self._requests: dict[object, int] = {}
        self._memory = memory
        self._peak_bytes = self._reserved_bytes = 0
        self._closed = False

    @property
    def exhausted(self) -> bool:
        """Whether the port as a whole is above MAX_BYTES, or this user is above its share."""
        memory, share_bytes = self._memory, USER_SHARE * MAX_BYTES
        if self.user and share_bytes < memory.total_bytes <= MAX_BYTES:
            return sum(it.held_bytes for it in memory.holders if it.user == self.user) > share_bytes
        return memory.total_bytes > MAX_BYTES

    def hold_request(self, owner: object, size_bytes: int) -> None:
        """Counts this in place of what `owner` held before. Without room, raises an EtcdError."""
        self.release_request(owner)
        if not size_bytes:
            return
        total_bytes = self.request_bytes + size_bytes
        if total_bytes > MAX_HELD_BYTES:
            cause = "grpc: too many requests wait on this connection"
            raise errors.Status(errors.Code.RESOURCE_EXHAUSTED, cause)
        others_bytes = self._memory.reserved_bytes - self._reserved_bytes
        room_bytes = min(SHARE_BYTES, RESERVE_BYTES - others_bytes)
        if size_bytes > _SHORT_REQUEST_BYTES and self.exhausted and total_bytes > room_bytes:
            raise errors.RequestTooManyRequests
        self._requests[owner] = size_bytes
        self._add_request(size_bytes)

    def release_request(self, owner: object) -> None:
        if owner in self._requests:
            self._add_request(-self._requests.pop(owner))

    def _add_request(self, size_bytes: int) -> None:
        self.request_bytes += size_bytes
        self.add(size_bytes)
        if not self._closed:
            self._reserve(self.request_bytes if self.request_bytes <= SHARE_BYTES else 0)

    def _reserve(self, size_bytes: int) -> None:
        self._memory.reserved_bytes += size_bytes - self._reserved_bytes
        self._reserved_bytes = size_bytes

    def add(self, size_bytes: int) -> None:
        """A negative size releases memory."""
        if self._closed or not size_bytes:
            return
        memory = self._memory
        was_clear = not self.held_bytes
        self.held_bytes += size_bytes
        memory.total_bytes += size_bytes
        self._peak_bytes = max(self._peak_bytes, self.held_bytes)
        if was_clear or self._peak_bytes - self.held_bytes >= _PROGRESS_BYTES:
            self.note_progress()
        if self.held_bytes:
            memory.holders.add(self)
        else:
            memory.holders.discard(self)
        if memory.total_bytes > MAX_BYTES:
            memory.watch()

    def note_progress(self) -> None:
        self._peak_bytes = self.held_bytes
        self.progress_at_s = asyncio.get_running_loop().time()

    def close(self) -> None:
        self.add(-self.held_bytes)
        self._reserve(0)
        self._closed = True
