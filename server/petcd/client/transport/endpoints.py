"""Calls a cluster through whichever endpoint works, signed in, and repeats only what is safe."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self, TypeVar
from weakref import WeakSet

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.errors import EtcdError
from petcd.api.failures import FailureKind, classify
from petcd.api.pb import quota_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.errors import OutcomeUnknown, Unavailable, closed
from petcd.client.transport.active_connection import ActiveConnection, CallKind, CallPolicy
from petcd.client.transport.channel import ChannelOptions, keepalive, target_of
from petcd.client.transport.connection import Connection
from petcd.client.transport.dial_errors import explain
from petcd.client.transport.tls import Tls
from petcd.system.tasks import TaskSet

DEFAULT_TIMEOUT_S = 10.0

# How long an endpoint has to answer before the next is dialled beside it.
_HEAD_START_S = 0.3
# While no member has a leader, every retry of every call would otherwise cost a handshake.
_BETWEEN_DIALS_S = 0.1
_KEEPALIVE = keepalive(time_s=10, timeout_s=20)
_READS = (
    pb.RangeRequest,
    pb.StatusRequest,
    pb.HashRequest,
    pb.HashKVRequest,
    pb.MemberListRequest,
    pb.LeaseTimeToLiveRequest,
    pb.LeaseLeasesRequest,
    pb.AuthStatusRequest,
    pb.AuthUserGetRequest,
    pb.AuthUserListRequest,
    pb.AuthRoleGetRequest,
    pb.AuthRoleListRequest,
    quota_pb2.QuotaListRequest,
    quota_pb2.UsageRequest,
)

_T = TypeVar("_T")
_Response = TypeVar("_Response", bound=Message)


@dataclass
class _Login:
    user: str
    password: str = field(repr=False)
    #: It is None until we have signed in, and empty while auth is off.
    token: str | None = field(default=None, repr=False)
    signing_in: asyncio.Lock = field(default_factory=asyncio.Lock)


class Endpoints:
    """Keeps to one connection until its member fails a call. It needs no loop until it is used."""

    def __init__(
        self,
        urls: Sequence[str],
        *,
        tls: Tls | None = None,
        login: tuple[str, str] | None = None,
        token: str = "",
        timeout_s: float = DEFAULT_TIMEOUT_S,
        channel_options: ChannelOptions = (),
    ) -> None:
        """`token` is for a caller that has no `login`, and is never renewed."""
        if not urls:
            raise ValueError("no endpoint is given")
        for url in urls:
            target_of(url)
        if not 0 < timeout_s < math.inf:
            raise ValueError(f"timeout_s is {timeout_s}; it must be above 0, and finite")
        self.urls = tuple(dict.fromkeys(urls))
        self.timeout_s = timeout_s
        self.closed = False
        self._tls = tls
        self._options = tuple((dict(_KEEPALIVE) | dict(channel_options)).items())
        self._login = _Login(*login) if login else None
        self._fixed_token = token
        self._signer = self
        self._active: ActiveConnection | None = None
        # This includes retired connections, for as long as calls hold them.
        self._all_active: WeakSet[ActiveConnection] = WeakSet()
        self._dialling: asyncio.Task[None] | None = None
        self._next_dial_at = 0.0
        self._last_errors: dict[str, str] = {}
        #: These end with the client at the latest.
        self.tasks = TaskSet()

    def only(self, url: str) -> "Endpoints":
        """Returns `Endpoints` for one member, with the same credentials. The caller closes it."""
        one = Endpoints(
            [url],
            tls=self._tls,
            token=self._fixed_token,
            timeout_s=self.timeout_s,
            channel_options=self._options,
        )
        # A learner, or a member without a leader, could not issue a token itself.
        one._login, one._signer, one.closed = self._login, self._signer, self.closed
        return one

    async def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        # A task that is cancelled before its first step would skip its clean-up.
        await asyncio.sleep(0)
        self.tasks.cancel()
        for active in list(self._all_active):
            await active.close()
        await self.tasks.wait()
        self._active = None  # grpcio keeps a thread until its last channel is freed.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(
        self,
        request: Message,
        response: type[_Response],
        *,
        timeout_s: float | None = None,
        idempotent: bool = False,
    ) -> _Response:
        """`timeout_s` covers all attempts; with `math.inf`, only finding a member is limited.

        `idempotent` says that a write does no harm if it is applied twice, or late.
        """
        timeout_s = self.timeout_s if timeout_s is None else timeout_s
        deadline = time.monotonic() + timeout_s
        # A write that a follower forwarded to a dying leader is never answered, so an idempotent
        # one leaves time for further attempts.
        attempt_s = timeout_s / 3 if idempotent else math.inf
        require_leader = _needs_leader(request)

        def attempt(active: ActiveConnection) -> Awaitable[_Response]:
            left_s = min(attempt_s, deadline - time.monotonic())
            return active.connection.call(
                request, response, timeout_s=left_s, require_leader=require_leader
            )

        return await self.retry(
            attempt,
            CallKind.REPEATABLE if idempotent or _only_reads(request) else CallKind.WRITE,
            timeout_s=None if timeout_s == math.inf else timeout_s,
            require_leader=require_leader,
            sign_in=not isinstance(request, pb.AuthenticateRequest | pb.StatusRequest),
        )

    async def retry(
        self,
        attempt: Callable[[ActiveConnection], Awaitable[_T]],
        work: CallKind,
        *,
        require_leader: bool,
        timeout_s: float | None = None,
        sign_in: bool = True,
    ) -> _T:
        """Calls `attempt` until it succeeds or fails for good. It must limit its own time."""
        timeout_s = timeout_s or self.timeout_s
        probe_after_s = min(timeout_s, self.timeout_s) / 5
        recheck_s = timeout_s if work is CallKind.WATCH else probe_after_s
        policy = CallPolicy(work, require_leader, probe_after_s, recheck_s)
        # No attempt starts just before the deadline, where a write would needlessly end in doubt.
        last_start = time.monotonic() + timeout_s - probe_after_s
        login, waits_s = self._login, backoff_s()
        while True:
            if login and sign_in and login.token is None:
                await self._signer._sign_in(login, last_start)
            active = await self._connected(last_start)
            token = login.token if login else None
            active.connection.token = token or self._fixed_token
            try:
                return await active.run(attempt, policy)
            except EtcdError as raised:
                error, failure = classify(raised)
            url = active.connection.endpoint
            if login and not token and isinstance(error, errors.PermissionDenied):
                # We sent no token, so the certificate's user was refused.
                failure = FailureKind.STALE_TOKEN
            if failure is FailureKind.FINAL:
                raise error
            if failure is FailureKind.STALE_TOKEN:
                if not login:
                    raise error
                sign_in = True
                if login.token == token:
                    login.token = None
            elif failure is not FailureKind.BUSY and not isinstance(error, errors.LeaderChanged):
                active.retire(error.message)
            if failure is FailureKind.INCONCLUSIVE and work is CallKind.WRITE:
                raise OutcomeUnknown(f"the write may or may not take effect: {url}: {error}")
            self._last_errors[url] = error.message
            pause_s = next(waits_s)
            if time.monotonic() + pause_s > last_start:
                raise self._unavailable()
            await asyncio.sleep(pause_s)

    async def _sign_in(self, login: _Login, deadline: float) -> None:
        request = pb.AuthenticateRequest(name=login.user, password=login.password)
        try:
            async with asyncio.timeout(deadline - time.monotonic()), login.signing_in:
                if login.token is None:
                    answer = await self.call(request, pb.AuthenticateResponse, idempotent=True)
                    login.token = answer.token
        except errors.AuthNotEnabled:
            login.token = ""
        except TimeoutError:
            raise self._unavailable() from None

    def _unavailable(self) -> EtcdError:
        causes = (f"{url}: {self._last_errors.get(url, 'no answer')}" for url in self.urls)
        return Unavailable(f"no member served the call in time: {'; '.join(causes)}")

    async def _connected(self, deadline: float) -> ActiveConnection:
        """Only a connection that is up gets calls, so a dead member leaves no write in doubt."""
        while not self.closed:
            if (active := self._active) and not active.retired:
                if active.connection.is_up:
                    return active
                active.retire("the connection was lost")
            if (left_s := deadline - time.monotonic()) <= 0:
                raise self._unavailable()
            if self._dialling is None or self._dialling.done():
                self._dialling = self.tasks.start(self._dial())
            await asyncio.wait([dialling := self._dialling], timeout=left_s)
            if dialling.done() and not dialling.cancelled():
                dialling.result()
        raise closed()

    async def _dial(self) -> None:
        """Races the endpoints with staggered starts, beginning after the one last used."""
        await asyncio.sleep(self._next_dial_at - time.monotonic())
        self._next_dial_at = time.monotonic() + _BETWEEN_DIALS_S
        first = self.urls.index(self._active.connection.endpoint) + 1 if self._active else 0
        won = asyncio.Event()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.timeout_s), asyncio.TaskGroup() as group:
                racers = []
                for url in self.urls[first:] + self.urls[:first]:
                    heard = asyncio.Event()
                    racers.append(group.create_task(self._try_endpoint(url, heard, won)))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_HEAD_START_S):
                            await heard.wait()
                    if won.is_set():
                        break
                await won.wait()
                for racer in racers:
                    racer.cancel()

    async def _try_endpoint(self, url: str, heard: asyncio.Event, won: asyncio.Event) -> None:
        connection = Connection(
            url, timeout_s=self.timeout_s, tls=self._tls, channel_options=self._options
        )
        connection.token = (self._login and self._login.token) or self._fixed_token
        try:
            waits_s = backoff_s()
            while (version := await self._version(connection)) is None:
                heard.set()
                await asyncio.sleep(next(waits_s))
            if not (won.is_set() or self.closed):
                self._active = ActiveConnection(connection, version, self.tasks)
                self._all_active.add(self._active)
                self._last_errors.pop(url, None)
            won.set()
            heard.set()
        finally:
            if not (self._active and self._active.connection is connection):
                await connection.close()

    async def _version(self, connection: Connection) -> str | None:
        """Returns the member's version, "" if it refuses to tell, or None if it does not answer."""
        try:
            return (await connection.status()).version
        except EtcdError as error:
            if classify(error)[1] is not FailureKind.INCONCLUSIVE:
                return ""
            self._last_errors[connection.endpoint] = explain(connection.endpoint, error.message)
            return None


def backoff_s() -> Iterator[float]:
    """Yields growing waits between attempts, with jitter so that clients fall out of step."""
    longest_s = 0.01
    while True:
        yield random.uniform(longest_s / 2, longest_s)
        longest_s = min(2 * longest_s, 0.3)


def _only_reads(request: Message) -> bool:
    if isinstance(request, pb.TxnRequest):
        return all(
            op.HasField("request_range")
            or (op.HasField("request_txn") and _only_reads(op.request_txn))
            for op in (*request.success, *request.failure)
        )
    if isinstance(request, pb.AlarmRequest):
        return request.action == pb.AlarmRequest.GET
    return isinstance(request, _READS)


def _needs_leader(request: Message) -> bool:
    if isinstance(request, pb.RangeRequest):
        return not request.serializable
    if isinstance(request, pb.MemberListRequest):
        return request.linearizable
    return not isinstance(
        request, pb.StatusRequest | pb.DefragmentRequest | pb.HashRequest | pb.HashKVRequest
    )
