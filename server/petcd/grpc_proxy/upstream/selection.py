"""Chooses the one member that serves all calls, and another when it fails.

A member is taken once it has answered a linearizable read. It then has everything that any
client has seen, so no watch starts in the past and no serializable read goes back.
"""

import asyncio
import logging
import random
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from time import monotonic

from petcd.api import errors
from petcd.api.methods import METHODS, Method
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.transport.connection import Metadata
from petcd.client.watch import reports_progress_in_order
from petcd.config import ConfigError
from petcd.grpc_proxy.upstream.connection import MemberLost, OnSwitch, UpstreamConnection
from petcd.grpc_proxy.upstream.dialer import UpstreamDialer
from petcd.system.tasks import TaskSet

NEEDS_LEADER: Metadata = (("hasleader", "true"),)

_CHECK_EVERY_S = 1.0
_PROBE_TIMEOUT_S = 2.0
_SEARCH_AGAIN_S = 0.2
# For this long, which is longer than an election, only a member with a leader is taken. After that
# any will do, since serializable reads and watches are better than nothing.
_INSIST_ON_LEADER_S = 3.0
_WAIT_FOR_MEMBER_S = 7.0
_DISCOVER_AGAIN_S = 5.0
_READ_ATTEMPTS = 3

_PROBE = pb.RangeRequest(key=b"health", count_only=True).SerializeToString()
# A member refuses a read with these only after it has caught up, so they pass the probe.
_CAUGHT_UP = (errors.UserEmpty, errors.PermissionDenied)

log = logging.getLogger(__name__)


class NotSent(errors.Status):
    """Its message tells etcd's client that even a write may be sent again."""

    def __init__(self) -> None:
        super().__init__(errors.Code.UNAVAILABLE, errors.NOT_PASSED_ON)


class _State(Enum):
    CURRENT = auto()  # It has served a linearizable read.
    REACHABLE = auto()  # It answers, but may be behind.
    USELESS = auto()  # It is down, a learner, or too old a release.


class Upstream:
    def __init__(self, dialer: UpstreamDialer, tasks: TaskSet, *, only_current: bool) -> None:
        """With `only_current`, it never settles for a member that may be behind."""
        self.switches = 0
        self._dialer = dialer
        self._tasks = tasks
        self._only_current = only_current
        self._connection: UpstreamConnection | None = None
        self._needed = asyncio.Event()
        self._found = asyncio.Event()
        self._logged_errors: dict[str, str] = {}
        self._too_old: set[tuple[str, str]] = set()

    @property
    def endpoint(self) -> str | None:
        return self._connection.endpoint if self._connection and self._connection.usable else None

    @property
    def newest(self) -> pb.ResponseHeader:
        """The newest header from the member, which has at least that revision."""
        return self._connection.newest if self._connection else pb.ResponseHeader()

    async def connection(self) -> UpstreamConnection:
        """Returns a usable connection, to be used before the next `await`. Raises NotSent."""
        if self._connection and self._connection.usable:
            return self._connection
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_MEMBER_S):
                while not (self._connection and self._connection.usable):
                    self._found.clear()
                    self._needed.set()
                    await self._found.wait()
                return self._connection
        raise NotSent

    async def call(
        self,
        method: Method,
        request: bytes,
        metadata: Metadata = (),
        timeout_s: float | None = None,
        on_switch: OnSwitch = OnSwitch.CANCEL,
    ) -> bytes:
        """Calls the member. Only a call with `OnSwitch.CANCEL` is sent again after MemberLost."""
        due_s = None if timeout_s is None else monotonic() + timeout_s
        attempts = _READ_ATTEMPTS if on_switch is OnSwitch.CANCEL else 1
        while True:
            connection = await self.connection()
            left_s = None if due_s is None else due_s - monotonic()
            try:
                return await connection.forward(method, request, metadata, left_s, on_switch)
            except MemberLost:
                attempts -= 1
                if not attempts:
                    raise

    async def read_error(self) -> str | None:
        """Why a linearizable read fails now, if it does."""
        if not ((connection := self._connection) and connection.usable):
            return NotSent().message
        return (await self._probe(connection))[1]

    async def maintain(self) -> None:
        try:
            while True:
                connection = self._connection
                if not (connection and connection.usable):
                    self._needed.clear()
                    await self._replace()
                elif connection.endpoint not in self._dialer.endpoints or await self.read_error():
                    await self._improve_on(connection)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_CHECK_EVERY_S):
                        await self._needed.wait()
                self._needed.clear()
        finally:
            if self._connection:
                await self._connection.leave()

    async def follow_members(self, interval_s: float) -> None:
        """Keep the endpoints equal to the voters' client URLs."""
        while True:
            try:
                answer = await self.call(METHODS["Cluster.MemberList"], b"", (), _PROBE_TIMEOUT_S)
            except errors.EtcdError as error:
                log.warning("cannot sync the endpoints", extra={"fields": {"error": str(error)}})
            else:
                members = pb.MemberListResponse.FromString(answer).members
                urls = [url for it in members if not it.isLearner for url in it.clientURLs]
                self._dialer.set_endpoints(urls)
            await asyncio.sleep(interval_s)

    async def _replace(self) -> None:
        if self._connection:
            self._tasks.start(self._connection.leave())
        began_s = discovered_s = monotonic()
        while True:
            settle = not self._only_current and monotonic() - began_s > _INSIST_ON_LEADER_S
            if connection := await self._search(self._dialer.endpoints, settle=settle):
                self._take(connection)
                return
            if monotonic() - discovered_s > _DISCOVER_AGAIN_S:
                try:
                    await self._dialer.discover()
                except ConfigError as error:
                    log.warning("keeping the endpoints", extra={"fields": {"error": str(error)}})
                discovered_s = monotonic()
            await asyncio.sleep(_SEARCH_AGAIN_S)

    async def _improve_on(self, connection: UpstreamConnection) -> None:
        endpoints = self._dialer.endpoints
        # The same endpoint is tried too: behind a load balancer, it may lead to a better member.
        other = await self._search(endpoints, settle=False)
        if other is None:
            return
        # If our member works again, the cause was an election, and there is no need to switch.
        if connection.endpoint in endpoints and not await self.read_error():
            self._tasks.start(other.leave())
        else:
            self._tasks.start(connection.leave())
            self._take(other)

    def _take(self, connection: UpstreamConnection) -> None:
        self.switches += self._connection is not None
        self._connection = connection
        self._found.set()
        log.info("using a member", extra={"fields": {"endpoint": connection.endpoint}})

    async def _search(self, endpoints: Iterable[str], *, settle: bool) -> UpstreamConnection | None:
        """Returns the first member that is current or else, with `settle`, any reachable one."""
        connections: list[UpstreamConnection] = []
        # The order is random, so that several proxies spread over the members.
        order = sorted(endpoints, key=lambda _: random.random())
        tries = [self._tasks.start(self._try_endpoint(endpoint, connections)) for endpoint in order]
        chosen = None
        try:
            for finished in asyncio.as_completed(tries):
                state, connection = await finished
                if state is _State.CURRENT or (state is _State.REACHABLE and settle):
                    chosen = connection
                if state is _State.CURRENT:
                    break
        finally:
            for each in tries:
                each.cancel()
            for connection in connections:
                if connection is not chosen:
                    self._tasks.start(connection.leave())
        return chosen

    async def _try_endpoint(
        self, endpoint: str, connections: list[UpstreamConnection]
    ) -> tuple[_State, UpstreamConnection | None]:
        try:
            connection = await self._dialer.dial(endpoint)
        except (OSError, ValueError) as error:
            self._log_once(endpoint, str(error))
            return _State.USELESS, None
        connections.append(connection)
        (state, _), is_supported = await asyncio.gather(
            self._probe(connection), self._is_supported(connection)
        )
        return state if is_supported else _State.USELESS, connection

    async def _is_supported(self, connection: UpstreamConnection) -> bool:
        """Whether the member reports progress in order, which merging broadcasts relies on."""
        try:
            answer = await connection.forward(
                METHODS["Maintenance.Status"], b"", (), _PROBE_TIMEOUT_S
            )
        except errors.EtcdError as error:
            # Only recent releases keep their version from a caller who has not signed in.
            return isinstance(error, _CAUGHT_UP)
        version = pb.StatusResponse.FromString(answer).version
        if reports_progress_in_order(version):
            return True
        # `_log_once` alone would log this at each try, since a successful probe resets it.
        if (connection.endpoint, version) not in self._too_old:
            self._too_old.add((connection.endpoint, version))
            self._log_once(
                connection.endpoint,
                f"etcd {version} reports progress too early, so watchers would miss events; "
                "upgrade it to 3.5.13 or later",
            )
        return False

    async def _probe(self, connection: UpstreamConnection) -> tuple[_State, str | None]:
        try:
            with suppress(*_CAUGHT_UP):
                await connection.forward(
                    METHODS["KV.Range"], _PROBE, NEEDS_LEADER, _PROBE_TIMEOUT_S
                )
        except errors.EtcdError as error:
            self._log_once(connection.endpoint, connection.fault or error.message)
            useless = not connection.usable or isinstance(error, errors.NotSupportedForLearner)
            return _State.USELESS if useless else _State.REACHABLE, error.message
        self._logged_errors.pop(connection.endpoint, None)
        return _State.CURRENT, None

    def _log_once(self, endpoint: str, read_error: str) -> None:
        if read_error != self._logged_errors.get(endpoint):
            fields = {"endpoint": endpoint, "error": read_error}
            log.warning("a member does not serve", extra={"fields": fields})
        self._logged_errors[endpoint] = read_error
