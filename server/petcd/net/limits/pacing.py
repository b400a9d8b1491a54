"""Limits the time that a port's input takes of the event loop, so that heartbeats stay on time.

The loop reads every ready socket before it runs a timer. So once input has taken `_TURN_S`, further
requests and TLS handshakes wait for the next turn, and TCP holds their senders back.

Where users share the cluster, each connection is charged to the user of its latest call. From the
first such call on, a user's connections together get `_SHARE_S` of each turn. Nothing is left idle
by that: the turns get shorter, and a request of another user waits for a few of them.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from time import monotonic
from typing import Any, cast

_TURN_S = 0.02
# Input is handed on in pieces. One that is full of the smallest requests takes about `_TURN_S`.
_PIECE_BYTES = 32 << 10
_SHARE_S = 0.001
_SHARE_PIECE_BYTES = 2 << 10
PACED = "paced_transport"
"""The name under which `get_extra_info` gives the `PacedTransport`, through TLS too."""
_PASSED_ON = (
    *("write", "writelines", "write_eof", "close", "abort", "is_closing"),
    *("get_write_buffer_size", "set_write_buffer_limits"),
)


class _Share:
    """The time of one user's connections, and what they have waiting."""

    def __init__(self) -> None:
        # The time spent since the last pause. Resetting it at every turn would cost a callback.
        self.spent_s = 0.0
        self.paused = False
        self.waiting: deque[Callable[[], None]] = deque()


class InputPacer:
    """One port's time on the loop. Connections that are charged to no user have the share of ""."""

    def __init__(self) -> None:
        self.shares: defaultdict[str, _Share] = defaultdict(_Share)
        self.share_s = _TURN_S
        self.piece_bytes = _PIECE_BYTES
        # The time spent by all shares since the last pause.
        self.spent_s = 0.0
        # The paused shares, in the order in which they will run.
        self._rotation: dict[_Share, None] = {}
        self._turn_due = False

    def share_of(self, user: str) -> _Share:
        self.share_s, self.piece_bytes = _SHARE_S, _SHARE_PIECE_BYTES
        return self.shares[user]

    def pause(self, share: _Share) -> None:
        share.paused = True
        self._rotation[share] = None
        if not self._turn_due:
            self._turn_due = True
            asyncio.get_running_loop().call_soon(self._next)

    def _next(self) -> None:
        began_s = monotonic()
        try:
            for share in list(self._rotation):
                if monotonic() - began_s >= _TURN_S:
                    break
                self._run(share)
        finally:
            self.spent_s, self._turn_due = 0.0, False
            if self._rotation:
                self.pause(next(iter(self._rotation)))

    def _run(self, share: _Share) -> None:
        until_s = monotonic() + self.share_s
        while share.waiting:
            share.waiting.popleft()()
            if monotonic() >= until_s:
                break
        del self._rotation[share]
        share.spent_s, share.paused = 0.0, False
        if share.waiting:
            self.pause(share)


class PacedTransport(asyncio.Protocol):
    """Sits between a socket and a protocol, and holds input back while its share is paused."""

    _socket: asyncio.Transport

    def __init__(self, protocol: asyncio.Protocol, pacer: InputPacer) -> None:
        self._protocol = protocol
        self._pacer = pacer
        self._share = pacer.shares[""]
        self._pieces: deque[bytes] = deque()
        self._wanted = self._reading = True

    # Called by the socket.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        # The socket's other methods are bound directly, so that a write costs no extra call.
        for name in _PASSED_ON:
            setattr(self, name, getattr(transport, name))
        self._protocol.connection_made(cast(asyncio.Transport, self))

    def data_received(self, data: bytes) -> None:
        pacer, share, in_line = self._pacer, self._share, bool(self._pieces)
        size = pacer.piece_bytes
        if len(data) <= size and not (in_line or share.paused or pacer.spent_s > _TURN_S):
            began_s = monotonic()
            self._protocol.data_received(data)
            spent_s = monotonic() - began_s
            share.spent_s += spent_s
            pacer.spent_s += spent_s
            if share.spent_s > pacer.share_s or pacer.spent_s > _TURN_S:
                pacer.pause(share)
            return
        self._pieces += (data[at : at + size] for at in range(0, len(data), size))
        if in_line:
            self._set_reading(False)
        else:
            self.defer(self._take_turn)

    def eof_received(self) -> bool | None:
        while self._pieces:
            self._protocol.data_received(self._pieces.popleft())
        return self._protocol.eof_received()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._pieces.clear()
        self._protocol.connection_lost(exc)
        # The protocol refers back to us. Breaking the cycle frees its buffers at once.
        self._protocol = asyncio.Protocol()

    def _take_turn(self) -> None:
        if not self._pieces:
            return
        try:
            self._protocol.data_received(self._pieces.popleft())
        except Exception:
            self._socket.abort()  # The loop does the same when a protocol raises.
            raise
        if self._pieces:
            self.defer(self._take_turn)
        else:
            self._set_reading(self._wanted)

    # Called by the protocol.

    def charge_to(self, user: str) -> None:
        self._share = self._pacer.share_of(user)

    def defer(self, work: Callable[[], None]) -> None:
        """Does the work in a later turn, in the time of this connection's user."""
        self._share.waiting.append(work)
        self._pacer.pause(self._share)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self if name == PACED else self._socket.get_extra_info(name, default)

    def set_protocol(self, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol

    def pause_reading(self) -> None:
        self._wanted = False
        self._set_reading(False)

    def resume_reading(self) -> None:
        self._wanted = True
        self._set_reading(not self._pieces)

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading and not self._socket.is_closing():
            self._reading = reading
            if reading:
                self._socket.resume_reading()
            else:
                self._socket.pause_reading()
