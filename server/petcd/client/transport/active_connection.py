"""The connection that a client is using, and the probe that tells if its member has failed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from petcd.api import errors
from petcd.api.errors import Code, EtcdError
from petcd.api.failures import FailureKind, classify
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.transport.connection import Connection
from petcd.system.tasks import TaskSet

_T = TypeVar("_T")


class CallKind(Enum):
    """Says what happens to a call under way when a probe finds that its member has failed."""

    WRITE = auto()  # It waits until its deadline, since it cannot be sent again.
    TRANSFER = auto()  # It goes on, since a snapshot may itself delay the probe.
    REPEATABLE = auto()  # It is interrupted, and sent to another member.
    WATCH = auto()  # It is interrupted also when any other call finds the failure.


@dataclass(frozen=True)
class CallPolicy:
    kind: CallKind
    require_leader: bool
    #: How long a call waits before its member is probed, and how long the probe may take.
    probe_after_s: float
    #: The time between later probes.
    recheck_s: float


class ActiveConnection:
    """Once it is retired it gets no new calls, and it closes when the last has ended."""

    def __init__(self, connection: Connection, version: str, tasks: TaskSet) -> None:
        self.connection = connection
        #: The member's version, or empty if it refused to tell.
        self.version = version
        self.retired = False
        self._tasks = tasks
        self._calls: dict[asyncio.Timeout, CallKind] = {}
        self._retired_because = ""
        self._probe: asyncio.Task[None] | None = None
        self._probed_at = 0.0
        self._probe_error: EtcdError | None = None
        self._unused = asyncio.Event()

    async def run(
        self, call: Callable[["ActiveConnection"], Awaitable[_T]], policy: CallPolicy
    ) -> _T:
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._calls[scope] = policy.kind
                monitoring = asyncio.create_task(self._monitor(scope, policy))
                try:
                    return await call(self)
                finally:
                    monitoring.cancel()
                    del self._calls[scope]
                    self._close_if_unused()
        except TimeoutError:
            if not scope.expired():
                raise
            raise errors.Status(Code.UNAVAILABLE, self._retired_because) from None

    def retire(self, cause: str) -> None:
        self.retired, self._retired_because = True, cause
        for scope, kind in self._calls.items():
            if kind is CallKind.WATCH:
                _interrupt(scope)
        self._close_if_unused()

    async def close(self) -> None:
        """Interrupts the calls first, since grpcio would end them with CancelledError."""
        self.retire("the client is closed")
        for scope in self._calls:
            _interrupt(scope)
        await self._unused.wait()

    def _close_if_unused(self) -> None:
        if self.retired and not self._calls and not self._unused.is_set():
            self._unused.set()
            self._tasks.start(self.connection.close())

    async def _monitor(self, scope: asyncio.Timeout, policy: CallPolicy) -> None:
        """Probes the member while a call waits, to tell a slow call from a failed member."""
        wait_s, cause = policy.probe_after_s, ""
        while not cause:
            await asyncio.sleep(wait_s)
            wait_s, cause = policy.recheck_s, await self._check(policy)
        self.retire(cause)
        if policy.kind is CallKind.REPEATABLE:
            _interrupt(scope)

    async def _check(self, policy: CallPolicy) -> str:
        """Returns what is wrong with the member, if anything. Waiting calls share one probe."""
        outdated = time.monotonic() - self._probed_at > policy.recheck_s / 2
        if self._probe is None or (self._probe.done() and outdated):
            self._probe = self._tasks.start(self._ask_for_status())
        answered, _ = await asyncio.wait([self._probe], timeout=policy.probe_after_s)
        if not answered:
            return "the member has stopped answering"
        if isinstance(self._probe_error, errors.NoLeader) and not policy.require_leader:
            return ""
        return self._probe_error.message if self._probe_error else ""

    async def _ask_for_status(self) -> None:
        try:
            await self.connection.call(pb.StatusRequest(), pb.StatusResponse, require_leader=True)
            self._probe_error = None
        except EtcdError as error:
            useless = classify(error)[1] in (FailureKind.WRONG_MEMBER, FailureKind.INCONCLUSIVE)
            self._probe_error = error if useless else None
        self._probed_at = time.monotonic()


def _interrupt(scope: asyncio.Timeout) -> None:
    if not scope.expired():
        scope.reschedule(0)
