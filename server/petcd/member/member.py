"""The life of one member: bind, recover or bootstrap, serve, hand over, close."""

import asyncio
import logging
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from types import MappingProxyType

from petcd import ETCD_VERSION, __version__
from petcd.api.pb import rpc_pb2
from petcd.api.pb.peer_pb2 import Packet
from petcd.api.pb.raft_pb2 import Message
from petcd.api.span import Span
from petcd.config import report
from petcd.config.checks import discovery
from petcd.config.settings import Config
from petcd.config.urls import Url, one_for_each_port
from petcd.formats import v2_nodes
from petcd.formats.tickets import QuotaCompaction
from petcd.member.bindings import client_binding, client_limits, peer_binding
from petcd.member.bootstrap import bootstrap
from petcd.member.force_check import check_force
from petcd.member.identity import Identity
from petcd.member.mlock import lock_in_ram
from petcd.member.restore.from_etcd_dir import convert_if_needed
from petcd.member.runtime import LoopRuntime
from petcd.member.source_inspector import SourceInspector
from petcd.net.call import HttpHandler, Routes
from petcd.net.listener import Listener
from petcd.net.peer.network import PeerNetwork
from petcd.node.errors import MemberError
from petcd.node.node import Node
from petcd.node.peers.snapshots import IncomingSnapshot
from petcd.raft.log import Position
from petcd.revisions.dialer import SourceDialer
from petcd.services.guards.go_away import GoAway
from petcd.services.http.cors import OriginPolicy
from petcd.services.http.health import Health
from petcd.services.listener_routes import listener_routes
from petcd.services.routes import client_routes, standby_member
from petcd.services.telemetry import tracing
from petcd.state.machine import NewerClusterError
from petcd.storage.directory import (
    MEMBER,
    PROXY,
    Directory,
    DirectoryError,
    DirectoryLock,
    has_member,
    holds_etcd,
    holds_proxy,
)
from petcd.storage.protocols import StorageError
from petcd.system.tasks import until

# This is twice the time that a peer waits between two attempts to dial.
CLAIM_WAIT_S = 1.0

log = logging.getLogger(__name__)


class LocalMember:
    def __init__(
        self,
        config: Config,
        *,
        expected: Identity | None = None,
        http_routes: Mapping[str, HttpHandler] = MappingProxyType({}),
        on_serving: Callable[[], None] = lambda: None,
        claim_wait_s: float = CLAIM_WAIT_S,
    ) -> None:
        """A member with no data refuses IDs other than `expected`.

        `http_routes` are served on the metrics listeners too. A new cluster of one waits for
        `claim_wait_s`, in case it is a wiped member whose peers are about to dial it.
        """
        self.serving = False
        self._config = config
        self._expected = expected
        self._http_routes = http_routes
        self._on_serving = on_serving
        self._claim_wait_s = claim_wait_s
        self._node: Node | None = None
        self._client_listeners: list[Listener] = []
        self._http_listeners: list[Listener] = []
        self._metrics_listeners: list[Listener] = []

    @property
    def has_quorum(self) -> bool:
        """Whether it serves as a voter that knows a leader, with no CORRUPT alarm raised."""
        node = self._node
        if not (self.serving and node and node.raft.leader) or node.replica.is_learner:
            return False
        return rpc_pb2.CORRUPT not in node.machine.membership.alarm_types

    @property
    def log_end(self) -> Position | None:
        return self._node.raft.log.end if self._node else None

    @property
    def quota_compaction(self) -> QuotaCompaction | None:
        compactor = self._node.compactor.for_quota if self._node else None
        return compactor.last if compactor else None

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set. Raises MemberError, or ConfigError while bootstrapping."""
        try:
            await self._run(stop)
        except (StorageError, DirectoryError, NewerClusterError) as error:
            raise MemberError(str(error)) from error
        except OSError as error:
            raise MemberError(str(error).removeprefix(f"[Errno {error.errno}] ")) from error
        log.info("closed etcd server", extra={"fields": {"name": self._config.name}})

    async def _run(self, stop: asyncio.Event) -> None:
        config = self._config
        _check_is_member(config)
        tracing.require(config)
        self._log_settings(initialized=holds_etcd(config.data_dir) or has_member(config.data_dir))
        if config.memory_mlock:
            lock_in_ram()
        async with AsyncExitStack() as resources:
            resources.callback(DirectoryLock(config.data_dir).close)
            disks = await resources.enter_async_context(AsyncExitStack())
            runtime = LoopRuntime()
            resources.push_async_callback(runtime.close)
            network = PeerNetwork(config, peer_binding(config), runtime.stop)
            resources.push_async_callback(network.close)
            dialer = SourceDialer(config)
            resources.push_async_callback(dialer.close)
            resources.push_async_callback(self._shut_down, runtime)
            await self._bind(network)

            async def start() -> None:
                try:
                    await self._start(disks, network, dialer, runtime)
                except Exception as error:
                    runtime.stop(error)
                await runtime.stopped.wait()

            waits = [
                asyncio.ensure_future(it) for it in (start(), stop.wait(), runtime.stopped.wait())
            ]
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for wait in waits:
                    wait.cancel()
                await asyncio.wait(waits)
        if runtime.cause:
            raise runtime.cause

    def _log_settings(self, *, initialized: bool) -> None:
        fields = {
            "etcd-version": ETCD_VERSION,
            "petcd-version": __version__,
            "python-version": platform.python_version(),
            "max-cpu-available": os.cpu_count(),
            "member-initialized": initialized,
            **report.startup_fields(self._config),
        }
        log.info(report.STARTUP_MESSAGE, extra={"fields": fields})

    async def _bind(self, network: PeerNetwork) -> None:
        """Runs before any slow work, so that a TCP probe passes while the member recovers."""
        config = self._config
        limits, binding = client_limits(config), client_binding(config)

        async def bind(urls: Iterable[Url], listeners: list[Listener]) -> None:
            for url in urls:
                listeners.append(await Listener.bind(url, limits, binding))

        await bind(one_for_each_port(config.listen_client_urls), self._client_listeners)
        await bind(one_for_each_port(config.listen_client_http_urls), self._http_listeners)
        await bind(config.listen_metrics_urls, self._metrics_listeners)
        for url in config.listen_peer_urls:
            await network.listen(url)
        http = {**Health.while_starting(), **self._http_routes}
        for listener in self._metrics_listeners:
            listener.serve(
                Routes(http=http, request_filter=OriginPolicy.of_member(config).filter_request)
            )

    async def _start(
        self,
        disks: AsyncExitStack,
        network: PeerNetwork,
        dialer: SourceDialer,
        runtime: LoopRuntime,
    ) -> None:
        config = self._config
        disks.enter_context(await convert_if_needed(config))
        if not has_member(config.data_dir):
            await bootstrap(config, network.dialer, self._expected)
        elif discovery.is_wanted(config):
            log.info("skipping discovery, since this member has data")
        if config.force_new_cluster:
            await check_force(config, network)
        disk = Directory(config.data_dir / MEMBER, runtime.fault, wal_dir=config.wal_dir)
        disks.callback(disk.close)
        recovery = Node.recover(config, disk, network, runtime)
        try:
            while True:
                next(recovery)
                await asyncio.sleep(0)
        except StopIteration as recovered:
            node = self._node = recovered.value
        go_away = GoAway(config, node.replica, node.read_index, runtime)
        inspector = SourceInspector(config)
        disks.push_async_callback(inspector.close)
        standby = standby_member(node, dialer, config.data_dir, inspector)
        routes = listener_routes(node, standby, client_routes(node, standby), network.traffic)
        disks.push_async_callback(asyncio.to_thread, routes.close)
        runtime.on_stop.append(node.halt)
        network.handler = _PeerHandler(node, runtime)
        node.start(self._claim_wait_s)
        for listener in self._metrics_listeners:
            listener.serve(
                replace(routes.metrics, http={**routes.metrics.http, **self._http_routes})
            )
        _warn_of_missing_v2_keys(node)
        await until(lambda: node.may_serve and standby.may_serve)
        _warn_of_default_peer_url(node)
        go_away.serve(routes.client, self._client_listeners)
        go_away.serve(routes.http, self._http_listeners)
        self.serving = True
        cluster_id = node.replica.local.cluster_id
        fields = {"local-member-id": f"{node.id:x}", "cluster-id": f"{cluster_id:x}"}
        log.info("ready to serve client requests", extra={"fields": fields})
        self._on_serving()

    async def _shut_down(self, runtime: LoopRuntime) -> None:
        self.serving = False
        await self._transfer_leadership(runtime)
        grace = (0.0,) if runtime.stopped.is_set() else ()
        listeners = self._client_listeners + self._http_listeners + self._metrics_listeners
        await asyncio.gather(*(listener.close(*grace) for listener in listeners))
        # A peer that is stopping too may have passed leadership here meanwhile.
        await self._transfer_leadership(runtime)
        if self._node and not runtime.stopped.is_set():
            # The log alone may not show that the last entries were committed.
            self._node.machine.save()

    async def _transfer_leadership(self, runtime: LoopRuntime) -> None:
        node = self._node
        if node is None or runtime.stopped.is_set() or not node.hand_over():
            return
        log.info("leadership transfer starting")
        await until(lambda: node.raft.leader not in (0, node.id), self._config.election_timeout_s)


def _check_is_member(config: Config) -> None:
    if config.is_proxy:
        raise MemberError(f"proxy is {config.proxy}, and only a plain `petcd` runs as a proxy")
    if holds_proxy(config.data_dir):
        raise MemberError(
            f"data-dir {config.data_dir} is that of a v2 proxy. Set --proxy=on, or to start a "
            f"member there, delete {config.data_dir / PROXY}"
        )


def _warn_of_missing_v2_keys(node: Node) -> None:
    """A saved snapshot of Go etcd has no trace of its v2 keys, so the restore could not tell."""
    store, was_restored = node.machine.store, node.machine.membership.history.id
    wanted = node.config.enable_v2 and was_restored
    if wanted and not store.count(Span.under(v2_nodes.PREFIX), store.revision):
        log.warning(
            "the data that this cluster began with has no keys of the v2 API. A snapshot of Go "
            "etcd never has them; `petcd ctl v2 copy` copies them from an etcd that runs"
        )


def _warn_of_default_peer_url(node: Node) -> None:
    """A restore without the member's flags records the default, which no later flag replaces."""
    default = [str(it) for it in Config().initial_advertise_peer_urls]
    wanted = [str(it) for it in node.config.initial_advertise_peer_urls]
    own = node.machine.membership.members.get(node.id)
    if own and list(own.peer_urls) == default != wanted:
        log.warning(
            f"this member's data gives {default[0]} as its peer URL, so members that are added "
            "would dial that and not --initial-advertise-peer-urls. To change it, run "
            f"`petcd ctl member update {node.id:x} --peer-urls {','.join(wanted)}`"
        )


class _PeerHandler:
    """Hands what the peer network receives to the node."""

    def __init__(self, node: Node, runtime: LoopRuntime) -> None:
        self._node = node
        self._guard = runtime.guard
        self.hello = node.peers.hello
        self.admit = node.peers.admit
        self.welcomed = node.peers.welcomed

    def receive(self, sender: int, packet: bytes) -> None:
        self._guard(self._node.receive, sender, Packet.FromString(packet))

    def hung_up(self, peer: int) -> None:
        self._guard(self._node.hung_up, peer)

    def receive_snapshot(self, sender: int, opening: bytes) -> IncomingSnapshot | None:
        return self._node.snapshots.receive(sender, Message.FromString(opening))
