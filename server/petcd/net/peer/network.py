"""This member's side of the peer protocol: its listeners, and its connections with each peer."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence

from google.protobuf.message import DecodeError

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.net.limits.handshake_limit import MAX_PEER_HANDSHAKES, HandshakeLimit
from petcd.net.peer import snapshots
from petcd.net.peer.connection import MAX_FRAME_BYTES, PeerConnection, Traffic
from petcd.net.peer.dial import PeerDialer
from petcd.net.peer.handler import PeerHandler
from petcd.net.peer.keepalive import PING, Echoes, monitor
from petcd.net.peer.outbound import OutboundPeer
from petcd.net.sockets import Acceptor, Binding, listen
from petcd.storage.protocols import SnapshotError, SnapshotReader
from petcd.system.tasks import TaskSet

log = logging.getLogger(__name__)


class PeerNetwork:
    def __init__(
        self, config: Config, binding: Binding, on_fault: Callable[[Exception], None]
    ) -> None:
        self.dialer = PeerDialer(config, binding.tls)
        #: The counters of each current peer, by its ID.
        self.traffic: dict[int, Traffic] = {}
        self._binding = binding
        # Until this is set, incoming connections are closed at once, and the peer dials again.
        self.handler: PeerHandler | None = None
        #: If this is set while `handler` is not, each incoming connection gets it as its answer.
        self.early_refusal: Welcome | None = None
        self._servers: list[Acceptor] = []
        self._outbound: dict[int, OutboundPeer] = {}
        self._inbound: dict[int, PeerConnection] = {}
        self._inbound_priority: dict[int, PeerConnection] = {}
        self._handshakes = HandshakeLimit(MAX_PEER_HANDSHAKES)
        self._tasks = TaskSet(on_fault)

    async def listen(self, url: Url) -> None:
        self._servers.append(await listen(url, self._binding, lambda: PeerConnection(self._accept)))

    async def close(self) -> None:
        self.handler = None
        for server in self._servers:
            server.close()
        self._tasks.cancel()
        await self._tasks.wait()

    # Outbound

    def connect(self, peers: Mapping[int, Sequence[str]]) -> None:
        if self.handler is None:
            return
        for peer, outbound in list(self._outbound.items()):
            if peer in peers:
                # A connection that works is kept, so a mistyped new URL cannot cost the quorum.
                outbound.urls = peers[peer]
            else:
                outbound.task.cancel()
                del self._outbound[peer]
        for peer in self.traffic.keys() - peers.keys():
            del self.traffic[peer]
        for peer in peers.keys() - self._outbound.keys():
            traffic = self.traffic.setdefault(peer, Traffic())
            outbound = self._outbound[peer] = OutboundPeer(
                self.handler, self.dialer, peer, peers[peer], traffic, self._connection_closed
            )
            outbound.task = self._tasks.start(outbound.run())
        # When a removed peer dials again, the handshake tells it why it was dropped.
        for peer in self._inbound.keys() - peers.keys():
            self._inbound.pop(peer).close()

    def send(self, peer: int, packet: bytes) -> None:
        if not ((outbound := self._outbound.get(peer)) and outbound.send(packet)):
            self._count_failure(peer)

    def _count_failure(self, peer: int) -> None:
        if traffic := self.traffic.get(peer):
            traffic.send_failures += 1

    def linked_for_s(self, peer: int) -> float | None:
        """How long the main connection to the peer has been up, or None if it is down."""
        if (outbound := self._outbound.get(peer)) and outbound.connection:
            return time.monotonic() - outbound.since_s
        return None

    def _connection_closed(self, peer: int) -> None:
        if self.handler and peer not in self._inbound and self.linked_for_s(peer) is None:
            self.handler.hung_up(peer)

    def send_snapshot(
        self, peer: int, opening: bytes, reader: SnapshotReader, done: Callable[[bool], None]
    ) -> None:
        async def transfer() -> None:
            adopted = False
            try:
                adopted = await self._send_snapshot(peer, opening, reader)
            except OSError as error:
                self._count_failure(peer)
                fields = {"remote-peer-id": f"{peer:x}", "error": str(error) or "timed out"}
                log.warning("failed to send database snapshot", extra={"fields": fields})
            finally:
                await asyncio.to_thread(reader.close)
            done(adopted)

        self._tasks.start(transfer())

    async def _send_snapshot(self, peer: int, opening: bytes, reader: SnapshotReader) -> bool:
        handler = self.handler
        if handler is None or peer not in self._outbound:
            return False
        urls = self._outbound[peer].urls
        connection, welcome = await self.dialer.dial(urls, handler.hello(peer, Hello.SNAPSHOT))
        connection.traffic = self.traffic.get(peer, connection.traffic)
        try:
            welcomed = handler.welcomed(peer, welcome)
            return welcomed and await snapshots.send(connection, opening, reader)
        finally:
            connection.close()

    # Inbound

    def _accept(self, connection: PeerConnection) -> None:
        if self.handler or self.early_refusal:
            self._handshakes.enter(
                connection, lambda: connection.abort("too many others wait to be let in")
            )
            self._tasks.start(self._serve(self.handler, connection))
        else:
            connection.close()

    async def _serve(self, handler: PeerHandler | None, connection: PeerConnection) -> None:
        try:
            async with asyncio.timeout(self.dialer.read_timeout_s):
                hello = Hello.FromString(await connection.read())
            self._handshakes.leave(connection)
            welcome = handler.admit(hello) if handler else self.early_refusal
            assert welcome
            welcome.accepts_express = True
            connection.write(welcome.SerializeToString())
            if not handler or welcome.verdict != Welcome.ADMITTED or hello.purpose == Hello.INQUIRY:
                return
            connection.limit_bytes = MAX_FRAME_BYTES
            connection.traffic = self.traffic.get(hello.sender, connection.traffic)
            if hello.purpose == Hello.LINK:
                await self._serve_main(handler, hello.sender, connection)
            elif hello.purpose == Hello.EXPRESS:
                await self._serve_priority(handler, hello.sender, connection)
            elif hello.purpose == Hello.SNAPSHOT:
                async with asyncio.timeout(self.dialer.read_timeout_s):
                    opening = await connection.read()
                if snapshot := handler.receive_snapshot(hello.sender, opening):
                    await snapshots.receive(connection, snapshot)
        except (OSError, DecodeError, SnapshotError) as error:
            # A connection that sends nothing is a probe.
            if connection.received_bytes:
                fields = {"error": str(error) or "timed out"}
                log.warning("closed a connection on the peer port", extra={"fields": fields})
        finally:
            self._handshakes.leave(connection)
            connection.close()

    async def _serve_main(
        self, handler: PeerHandler, sender: int, connection: PeerConnection
    ) -> None:
        if older := self._inbound.get(sender):
            older.close()
        self._inbound[sender] = connection
        if outbound := self._outbound.get(sender):
            outbound.redial_now()
        try:
            await self._receive_packets(handler, sender, connection)
        finally:
            if self._inbound.get(sender) is connection:
                del self._inbound[sender]
                if priority_connection := self._inbound_priority.get(sender):
                    priority_connection.close()
                self._connection_closed(sender)

    async def _serve_priority(
        self, handler: PeerHandler, sender: int, connection: PeerConnection
    ) -> None:
        """A priority connection lasts no longer than the same peer's main connection."""
        if sender not in self._inbound:
            return
        if older := self._inbound_priority.get(sender):
            older.close()
        self._inbound_priority[sender] = connection
        try:
            await self._receive_packets(handler, sender, connection)
        finally:
            if self._inbound_priority.get(sender) is connection:
                del self._inbound_priority[sender]

    async def _receive_packets(
        self, handler: PeerHandler, sender: int, connection: PeerConnection
    ) -> None:
        def on_frame(frame: bytes) -> None:
            if frame == PING:
                echoes.on_ping()
                return
            try:
                handler.receive(sender, frame)
            except DecodeError:
                connection.abort("it sent a malformed packet")

        echoes = Echoes(connection)
        connection.stream(on_frame)
        await monitor(
            connection,
            # This is longer than the limit of the side that pings, which so gives up first.
            silence_s=3 * self.dialer.read_timeout_s,
            stall_s=self.dialer.write_timeout_s,
            each_wake=echoes.report_progress,
        )
