"""Copies bytes between two connections, each way no faster than the receiver takes them."""

import asyncio
from collections.abc import Callable
from typing import cast

from petcd.net.tcp_keepalive import keep_alive


class RelayedConnection(asyncio.Protocol):
    """One end of a relay. Until `join`, it keeps its first input and reads no more."""

    def __init__(
        self,
        on_open: Callable[["RelayedConnection"], None],
        on_close: Callable[["RelayedConnection"], None],
    ) -> None:
        self._on_open, self._on_close = on_open, on_close
        self._other: RelayedConnection | None = None
        self._held: list[bytes] = []
        self._got_eof = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        keep_alive(transport.get_extra_info("socket"))
        self._on_open(self)

    def join(self, other: "RelayedConnection") -> None:
        if self.transport.is_closing() or other.transport.is_closing():
            self.transport.close()
            other.transport.close()
            return
        self._other, other._other = other, self
        for end in (self, other):
            end._resume()
            held, end._held = end._held, []
            for data in held:
                end.data_received(data)
            if end._got_eof:
                end.eof_received()

    def data_received(self, data: bytes) -> None:
        if self._other is None:
            self._held.append(data)
            self.transport.pause_reading()
        elif not self._other.transport.is_closing():
            self._other.transport.write(data)

    def eof_received(self) -> bool:
        """The other direction stays open: an answer may follow the end of a request."""
        self._got_eof = True
        if (other := self._other) and not other.transport.is_closing():
            if other._got_eof:
                other.transport.close()
            else:
                other.transport.write_eof()
        return True

    def pause_writing(self) -> None:
        if self._other and not self._other.transport.is_closing():
            self._other.transport.pause_reading()

    def resume_writing(self) -> None:
        if self._other:
            self._other._resume()

    def _resume(self) -> None:
        if not (self._got_eof or self.transport.is_closing()):
            self.transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        if other := self._other:
            self._other = None  # This frees the pair without the cycle collector.
            other.transport.close()
        self._on_close(self)
