"""Forwards calls to the member one for one. That is all calls but watches and lease renewals."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from google.protobuf.message import DecodeError

from petcd.api import errors
from petcd.api.methods import METHODS, Method
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.transport.connection import Metadata
from petcd.grpc_proxy.metadata import failing_on_error, metadata_of
from petcd.grpc_proxy.namespace import KeyPrefixer
from petcd.grpc_proxy.upstream.connection import OnSwitch
from petcd.grpc_proxy.upstream.selection import Upstream
from petcd.net.call import Call, UnaryHandler
from petcd.net.grpc.framing import timeout_s
from petcd.state.mvcc.txn import is_read_only
from petcd.system.tasks import TaskSet

Answer = Callable[[bytes, Metadata, float | None], Awaitable[bytes]]
"""Takes a request, its metadata and its timeout, and gives the response."""

MAX_PENDING_BYTES = 256 << 20
_CALL_OVERHEAD_BYTES = 8 << 10
_SWEEP_S = 0.1

_READS = frozenset(
    METHODS[name]
    for name in (
        *("KV.Range", "Lease.LeaseTimeToLive", "Lease.LeaseLeases", "Cluster.MemberList"),
        *("Maintenance.Status", "Election.Leader", "Election.Observe", "Auth.AuthStatus"),
        *("Auth.UserGet", "Auth.UserList", "Auth.RoleGet", "Auth.RoleList", "Auth.Authenticate"),
        *("Health.Check", "Health.Watch", "Standby.Status", "Quotas.List", "Quotas.Usage"),
        "KV.RangeStream",
    )
)
_SLOW_MAINTENANCE = frozenset(
    METHODS[f"Maintenance.{name}"] for name in ("Defragment", "Hash", "HashKV", "Snapshot")
)


def on_switch_of(method: Method, request: bytes) -> OnSwitch:
    if method in _READS or (method.request is pb.TxnRequest and _only_reads(request)):
        return OnSwitch.CANCEL
    return OnSwitch.WAIT if method in _SLOW_MAINTENANCE else OnSwitch.WAIT_BRIEFLY


def _only_reads(encoded: bytes) -> bool:
    try:
        return is_read_only(pb.TxnRequest.FromString(encoded))
    except DecodeError:
        return False


class Forwarder:
    def __init__(self, upstream: Upstream, namespace: KeyPrefixer, tasks: TaskSet) -> None:
        self.upstream = upstream
        self.namespace = namespace
        self.tasks = tasks
        self._pending: dict[asyncio.Task[None], tuple[Call, int]] = {}
        self._pending_bytes = 0

    async def forward(
        self, method: Method, request: bytes, metadata: Metadata, timeout_s: float | None
    ) -> bytes:
        request = self.namespace.request(method, request)
        on_switch = on_switch_of(method, request)
        response = await self.upstream.call(method, request, metadata, timeout_s, on_switch)
        return self.namespace.response(method, response)

    def unary(self, method: Method, answer: Answer) -> UnaryHandler:
        async def serve(call: Call, request: bytes) -> None:
            with failing_on_error(call):
                header = call.metadata(b"grpc-timeout")
                limit_s = timeout_s(header) if header else None
                response = await answer(request, metadata_of(call), limit_s)
                call.proposed = method not in _READS
                call.reply(response)

        def handle(call: Call, request: bytes) -> None:
            size_bytes = len(request) + _CALL_OVERHEAD_BYTES
            if self._pending and self._pending_bytes + size_bytes > MAX_PENDING_BYTES:
                raise errors.RequestTooManyRequests
            task = self.tasks.start(serve(call, request))
            self._pending[task] = (call, size_bytes)
            self._pending_bytes += size_bytes
            task.add_done_callback(self._settled)

        return handle

    def _settled(self, task: asyncio.Task[None]) -> None:
        self._pending_bytes -= self._pending.pop(task)[1]

    async def cancel_abandoned(self) -> None:
        """Polls for unary calls that have ended, as no callback tells. A Lock may never return."""
        while True:
            await asyncio.sleep(_SWEEP_S)
            for task, (call, _) in self._pending.items():
                if call.ended:
                    task.cancel()


class ForwardedStream:
    """A call with one request and a stream of responses, such as Snapshot or Observe."""

    def __init__(self, forwarder: Forwarder, method: Method, call: Call) -> None:
        self._forwarder = forwarder
        self._method = method
        self._call = call
        self._writable = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def on_message(self, message: bytes) -> None:
        self._task = self._task or self._forwarder.tasks.start(self._forward(message))

    def on_half_close(self) -> None:
        if self._task is None:
            raise errors.Status(errors.Code.INTERNAL, "grpc: the call has no request")

    def on_writable(self) -> None:
        self._writable.set()

    def on_end(self) -> None:
        if self._task:
            self._task.cancel()

    async def _forward(self, encoded: bytes) -> None:
        call, method, namespace = self._call, self._method, self._forwarder.namespace
        with failing_on_error(call):
            request = namespace.request(method, encoded)
            connection = await self._forwarder.upstream.connection()
            on_switch = on_switch_of(method, request)
            responses = connection.forward_stream(method, request, metadata_of(call), on_switch)
            async with aclosing(responses):
                async for response in responses:
                    call.send(namespace.response(method, response))
                    while call.congested:
                        self._writable.clear()
                        await self._writable.wait()
            call.finish()
