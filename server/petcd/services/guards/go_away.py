"""Sends the clients of a member that cannot serve to another member.

A gRPC client keeps its connection for as long as that works, so behind one address it would stay
with a member that is cut off. GOAWAY makes it dial again, but moves none of the calls that are
under way, and it may reach this member once more. So each later call that needs a quorum brings
another GOAWAY, while the calls that etcd serves without a quorum are served as ever.

Calls are ended early only for etcd's Go client, which repeats them elsewhere without its user
noticing. Any other client gets for each call what etcd would give it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from petcd.api import errors
from petcd.api.errors import Code
from petcd.api.methods import METHODS
from petcd.api.pb.rpc_pb2 import MemberListRequest, RangeRequest, TxnRequest
from petcd.config.settings import Config
from petcd.net.call import Call, Routes, Stream, StreamHandler, UnaryHandler
from petcd.net.grpc.calls import send_away
from petcd.net.listener import Listener
from petcd.node.protocols import Runtime
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.services.guards.availability import Availability, Unfit
from petcd.services.guards.interceptor import requires_leader
from petcd.state.mvcc.txn import is_read_only, is_serializable

# How long the Go client's watch may stay on a member that cannot serve before it is resumed.
_STAY_S = 2.0

_RESUMED_STREAMS = ("Watch.Watch", "Lease.LeaseKeepAlive")

_SERVED_WITHOUT_QUORUM = {
    *("Maintenance.Status", "Maintenance.Hash", "Maintenance.HashKV", "Maintenance.Defragment"),
    *("Maintenance.MoveLeader", "Maintenance.Downgrade", "Lease.LeaseLeases", "Health.Check"),
    "Standby.Status",
}


def _needs_quorum(name: str, request: bytes) -> bool:
    if name == "KV.Range":
        return not RangeRequest.FromString(request).serializable
    if name == "KV.Txn":
        txn = TxnRequest.FromString(request)
        return not (is_read_only(txn) and is_serializable(txn))
    if name == "Cluster.MemberList":
        return MemberListRequest.FromString(request).linearizable
    return name not in _SERVED_WITHOUT_QUORUM


def is_from_go_client(call: Call) -> bool:
    return call.metadata(b"client-api-version") is not None


def repeatable(name: str, error: errors.EtcdError) -> errors.EtcdError:
    """The error on which the Go client repeats a call. `error` must have the code Unavailable."""
    is_repeated_anyway = name in ("KV.Range", "Maintenance.Status", *_RESUMED_STREAMS)
    return error if is_repeated_anyway else errors.Status(Code.UNAVAILABLE, errors.NOT_PASSED_ON)


@dataclass(eq=False, repr=False)
class GoAway:
    """Create it before the `Interceptor`, which would otherwise end streams before GOAWAY."""

    _config: Config
    _replica: Replica
    _read_index: ReadIndex
    _runtime: Runtime

    def __post_init__(self) -> None:
        self._availability = Availability(
            self._config, self._replica, self._read_index, self._runtime, self._change
        )
        # Each listener has usual and diverting routes, so that a healthy member pays nothing.
        self._listeners: list[tuple[Listener, Routes, Routes]] = []
        # The streams that may be ended early, each with the time at which it was opened.
        self._streams: list[tuple[Call, float]] = []
        self._replica.on_tick.append(self._tick)

    def serve(self, routes: Routes, listeners: Iterable[Listener]) -> None:
        streams, unary = dict(routes.streams), dict(routes.unary)
        for name, method in METHODS.items():
            path = method.path.encode()
            if path in streams and name in _RESUMED_STREAMS:
                streams[path] = self._stream(streams[path])
            elif path in streams and name == "KV.RangeStream":
                streams[path] = self._range_stream(streams[path])
            elif path in unary:
                unary[path] = self._unary(name, unary[path])
        usual = replace(routes, streams=streams)
        self._listeners += [(it, usual, replace(usual, unary=unary)) for it in listeners]
        self._change()

    def _change(self) -> None:
        reason = self._availability.reason
        for listener, usual, diverting in self._listeners:
            listener.serve(diverting if reason else usual)
            listener.set_sending_away(reason is not None)
        if reason:
            self._end_streams(opened_by_s=math.inf)
            if reason is Unfit.NO_LEADER:
                self._read_index.expire()

    def _tick(self) -> None:
        self._streams = [stream for stream in self._streams if not stream[0].ended]
        if self._availability.reason:
            self._end_streams(opened_by_s=self._runtime.now_s() - _STAY_S)

    def _end_streams(self, opened_by_s: float) -> None:
        for call, opened_s in self._streams:
            if call.ended or opened_s > opened_by_s:
                continue
            send_away(call)
            if is_from_go_client(call):
                # After NoLeader that client would not resume, and kube-apiserver would list anew.
                call.fail(self._unavailable())
            else:
                call.fail(self._unavailable() if self._replica.raft.leader else errors.NoLeader())

    def _unavailable(self) -> errors.EtcdError:
        cause = self._availability.reason
        return errors.Status(Code.UNAVAILABLE, f"etcdserver: this member cannot serve: {cause}")

    def _unary(self, name: str, handler: UnaryHandler) -> UnaryHandler:
        def divert(call: Call, request: bytes) -> None:
            reason = self._availability.reason
            if reason and _needs_quorum(name, request):
                send_away(call)
                # A corrupt member has a quorum, and is needed to disarm the alarm.
                would_wait = reason is not Unfit.CORRUPT and not self._is_refused(call)
                if would_wait and is_from_go_client(call):
                    raise repeatable(name, self._unavailable())
            handler(call, request)

        return divert

    def _stream(self, handler: StreamHandler) -> StreamHandler:
        def track(call: Call) -> Stream:
            if self._availability.reason and requires_leader(call):
                send_away(call)
            stream = handler(call)
            if requires_leader(call) or is_from_go_client(call):
                self._streams.append((call, self._runtime.now_s()))
            return stream

        return track

    def _range_stream(self, handler: StreamHandler) -> StreamHandler:
        """The call is not ended early, since the Go client would not repeat it."""

        def divert(call: Call) -> Stream:
            if self._availability.reason:
                send_away(call)
            return handler(call)

        return divert

    def _is_refused(self, call: Call) -> bool:
        """Whether the `Interceptor` will answer it with NoLeader."""
        return requires_leader(call) and not self._replica.raft.leader
