"""One accepted socket of a client port, from its first bytes to its closing.

The first bytes decide between HTTP/1.1 and HTTP/2. That protocol's `Session` then takes the
connection's place on the transport, and so gets all further input directly.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from petcd.config.urls import Url
from petcd.net.call import Routes
from petcd.net.limits import handshake_limit
from petcd.net.limits.memory_budget import ConnectionBudget, MemoryBudget
from petcd.net.limits.pacing import PACED, PacedTransport
from petcd.net.limits.settings import Limits

_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_MAX_HELD_BYTES = 64 * 1024
_WRITE_BUFFER_BYTES = 512 * 1024
_LINGER_S = 0.25
_CLOSE_TIMEOUT_S = 60.0
# A gRPC client that is sent away dials again at once, and uses a connection only after our first
# frame. This delay makes it prefer its other endpoints, and bounds the rate of its handshakes.
_SENT_AWAY_DELAY_S = 0.5


class Session(asyncio.Protocol):
    """Speaks HTTP/1.1, HTTP/2 or the WebSocket protocol on one connection."""

    _connection: "ClientConnection"

    @property
    def busy(self) -> bool:
        """Whether a request is under way that will end by itself, unlike a watch."""
        return False

    def send_away(self) -> None:
        """Have the client make its later requests on a new connection, without failing any."""

    def drain(self) -> None:
        """Take no new requests."""

    def stop(self) -> None:
        """End every request with an error, then close the connection."""

    def abandon(self) -> None:
        """Drop every request and timer, since nothing more can be sent."""

    def hang_up(self) -> None:
        self.abandon()
        self._connection.close()

    def eof_received(self) -> bool:
        self.hang_up()
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)


@dataclass(eq=False, repr=False)
class ClientConnection(asyncio.Protocol):
    """It holds the input until the listener has routes, and discards what comes while it closes."""

    limits: Limits
    _handshakes: handshake_limit.HandshakeLimit
    _memory: MemoryBudget
    _on_open: Callable[["ClientConnection"], None]
    _on_gone: Callable[["ClientConnection"], None]
    _http1: Callable[["ClientConnection"], Session]
    _http2: Callable[["ClientConnection"], Session]
    routes: Routes = field(init=False)
    transport: asyncio.Transport = field(init=False)
    _timer: asyncio.TimerHandle = field(init=False)

    def __post_init__(self) -> None:
        self.budget = ConnectionBudget(self._memory, self.abort)
        self.is_tls = False
        self.common_name: str | None = None
        """The CN of the client's verified certificate, if there is one."""
        self._loop = asyncio.get_running_loop()
        self._session: Session | None = None
        self._held = b""
        self._served = False
        # Set if `send_away` came before there was a session to tell.
        self._sent_away = False
        self._delayed = False
        self._reading = True
        self.closing = False

    # Called by the listener.

    def serve(self, routes: Routes) -> None:
        self.routes = routes
        self._served = True
        if self._session is None and not self.closing:
            self._begin()

    @property
    def busy(self) -> bool:
        return self._session is not None and self._session.busy

    def send_away(self) -> None:
        if self._session is None:
            self._sent_away = True
        else:
            self._session.send_away()

    def drain(self) -> None:
        if self._session is None:
            self.abort()
        else:
            self._session.drain()

    def stop(self) -> None:
        if self._session is not None:
            self._session.stop()

    # Called by the session.

    def hand_over(self, session: Session) -> None:
        self._session = session
        if not self.closing:
            self.transport.set_protocol(session)

    def charge_to(self, user: str) -> None:
        if user != self.budget.user and not self.closing:
            self.budget.user = user
            self.paced.charge_to(user)

    @property
    def paced(self) -> PacedTransport:
        return cast(PacedTransport, self.transport.get_extra_info(PACED))

    @property
    def remote_address(self) -> str:
        return describe_address(self.transport.get_extra_info("peername"))

    @cached_property
    def remote_host(self) -> str:
        address = self.transport.get_extra_info("peername")
        return address[0].removeprefix("::ffff:") if isinstance(address, tuple) else ""

    def write(self, data: bytes) -> None:
        if not (self.closing or self.transport.is_closing()):
            self.transport.write(data)

    def set_reading(self, reading: bool) -> None:
        if reading == self._reading or self.closing or self.transport.is_closing():
            return
        self._reading = reading
        if reading:
            self.transport.resume_reading()
        else:
            self.transport.pause_reading()

    def close(self) -> None:
        """Hang up after what was written. The session receives nothing more."""
        if self.closing or self.transport.is_closing():
            return
        # Closing with input unread sends a TCP reset, which can overtake the last answer.
        self.set_reading(True)
        self._take_back()
        self.transport.write_eof()
        self._set_timer(_LINGER_S, self._stop_lingering)

    def abort(self) -> None:
        self._take_back()
        self.transport.abort()

    def _take_back(self) -> None:
        if not self.closing:
            self.closing = True
            self.transport.set_protocol(self)

    # Called by the transport, while no session has it.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(_WRITE_BUFFER_BYTES)
        self._timer = self._loop.call_later(handshake_limit.CLIENT_HANDSHAKE_TIMEOUT_S, self.abort)
        if self._handshakes.has_file_for(transport):
            self._handshakes.enter(self, self.abort)
            self._on_open(self)
        else:
            self.abort()

    def data_received(self, data: bytes) -> None:
        if not self.closing:
            self._held += data
            self._begin()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closing = True
        self._timer.cancel()
        self._handshakes.leave(self)
        self.budget.close()
        session, self._session = self._session, None
        if session is not None:
            session.abandon()
        self._on_gone(self)

    def _begin(self) -> None:
        held = self._held
        if len(held) < len(_HTTP2_PREFACE) and _HTTP2_PREFACE.startswith(held):
            return
        is_http2 = held.startswith(_HTTP2_PREFACE)
        if is_http2 and self._sent_away:
            self._sent_away, self._delayed = False, True
            self._set_timer(_SENT_AWAY_DELAY_S, self._end_delay)
        elif not self._delayed:
            self._timer.cancel()
        self._handshakes.leave(self)
        may_begin = self._served and not self._delayed
        # Reading goes on while the input is held, or we would not notice a client that leaves.
        self.set_reading(may_begin or len(held) < _MAX_HELD_BYTES)
        if may_begin:
            self._held = b""
            self.is_tls = self.transport.get_extra_info("is_tls", False)
            self.common_name = self.transport.get_extra_info("common_name")
            session = self._http2(self) if is_http2 else self._http1(self)
            self.hand_over(session)
            if self._sent_away:
                session.send_away()
            session.data_received(held.removeprefix(_HTTP2_PREFACE))

    def _end_delay(self) -> None:
        self._delayed = False
        if not self.closing:
            self._begin()

    def _stop_lingering(self) -> None:
        self.transport.close()
        self._set_timer(_CLOSE_TIMEOUT_S, self.abort)

    def _set_timer(self, delay_s: float, action: Callable[[], None]) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(delay_s, action)


def describe_address(address: Any) -> str:
    """Formats a transport's `peername` for the log."""
    if not isinstance(address, tuple):
        return "a Unix socket"
    return Url("http", address[0].removeprefix("::ffff:"), address[1]).address
