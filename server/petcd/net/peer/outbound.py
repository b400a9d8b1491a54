"""The long-lived connections on which this member sends to one peer.

The main connection (`Hello.LINK`) can carry everything. While it has a backlog, heartbeats and
other short messages take a priority connection (`Hello.EXPRESS`), if the peer accepts one.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.net.peer import priority
from petcd.net.peer.connection import PeerConnection, Traffic
from petcd.net.peer.dial import PeerDialer
from petcd.net.peer.handler import PeerHandler
from petcd.net.peer.keepalive import Pings, monitor

# The main connection may have a backlog if more than this was written since the last echoed ping.
_BACKLOG_FROM_BYTES = 64 << 10

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 0.5

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class OutboundPeer:
    _handler: PeerHandler
    _dialer: PeerDialer
    _peer: int
    urls: Sequence[str]
    _traffic: Traffic
    _on_down: Callable[[int], None]
    task: asyncio.Task[None] = field(init=False)
    """The owner starts `run` as this task."""

    def __post_init__(self) -> None:
        self.connection: PeerConnection | None = None
        # The priority connection, and the main one's pings, which show that one's backlog.
        self._priority: tuple[PeerConnection, Pings] | None = None
        self.since_s = 0.0
        self._redial = asyncio.Event()

    def redial_now(self) -> None:
        """Skips the back-off, because the peer has just dialled us and so is up."""
        self._redial.set()

    def send(self, packet: bytes) -> bool:
        """Returns False if the main connection is down."""
        if not (connection := self.connection):
            return False
        if self._priority:
            priority_connection, pings = self._priority
            if connection.written_bytes + len(packet) - pings.arrived_bytes > _BACKLOG_FROM_BYTES:
                urgent, packet = priority.split(packet)
                if urgent:
                    priority_connection.write(urgent)
        if packet:
            connection.write(packet)
        return True

    async def run(self) -> None:
        retry_s, logged_error = _FIRST_RETRY_S, ""
        while True:
            self._redial.clear()
            try:
                if await self._connect_once():
                    retry_s, logged_error = _FIRST_RETRY_S, ""
                    self._on_down(self._peer)
            except ConnectionError as error:
                if logged_error != str(error):
                    logged_error = str(error)
                    self._log(logging.WARNING, "failed to reach the peer", error=logged_error)
            with suppress(TimeoutError):
                async with asyncio.timeout(retry_s):
                    await self._redial.wait()
            retry_s = min(2 * retry_s, _LAST_RETRY_S)

    async def _connect_once(self) -> bool:
        connection, welcome = await self._dial(Hello.LINK)
        priority_task = None
        try:
            if not self._handler.welcomed(self._peer, welcome):
                return False
            pings = Pings(connection)
            self.connection, self.since_s = connection, time.monotonic()
            self._log(logging.INFO, "peer became active")
            if welcome.accepts_express:
                priority_task = asyncio.ensure_future(self._keep_priority_connection(pings))
            await self._watch(connection, pings)
            self._log(logging.WARNING, "peer became inactive", error=connection.reason)
            self._traffic.disconnections += 1
            return True
        finally:
            self.connection = None
            connection.close()
            # The task ends by itself only with an error, which `result` raises.
            if priority_task and not priority_task.cancel():
                priority_task.result()

    async def _keep_priority_connection(self, main_pings: Pings) -> None:
        while True:
            with suppress(ConnectionError):
                connection, welcome = await self._dial(Hello.EXPRESS)
                try:
                    if self._handler.welcomed(self._peer, welcome):
                        self._priority = (connection, main_pings)
                        await self._watch(connection, Pings(connection))
                finally:
                    self._priority = None
                    connection.close()
            await asyncio.sleep(_LAST_RETRY_S)

    async def _dial(self, purpose: Hello.Purpose.ValueType) -> tuple[PeerConnection, Welcome]:
        return await self._dialer.dial(self.urls, self._handler.hello(self._peer, purpose))

    async def _watch(self, connection: PeerConnection, pings: Pings) -> None:
        connection.traffic = self._traffic
        connection.stream(pings.on_echo)
        await monitor(
            connection,
            silence_s=self._dialer.read_timeout_s,
            stall_s=self._dialer.write_timeout_s,
            each_wake=pings.send,
        )

    def _log(self, level: int, message: str, **fields: str) -> None:
        log.log(level, message, extra={"fields": {"remote-peer-id": f"{self._peer:x}", **fields}})
