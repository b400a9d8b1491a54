"""KV.RangeStream: the answer of a Range, in chunks that are read only as the client takes them.

Between two chunks a stream keeps its revision and its next key, and pins nothing. So a slow client
cannot hold compaction back, and a compaction past that revision ends the stream, as in etcd.
"""

from dataclasses import dataclass
from functools import partial

from petcd.api import errors
from petcd.api.encoding import framed_parts
from petcd.api.errors import Code
from petcd.api.pb.rpc_pb2 import RangeRequest
from petcd.net.call import Call, Stream
from petcd.node import scheduler
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue, Scheduler
from petcd.node.stats import Stats
from petcd.services.guards.access import Access, StreamCaller
from petcd.services.guards.interceptor import REFUSALS
from petcd.services.guards.relay import Relay
from petcd.services.rpc.kv import check_range
from petcd.state.auth import checks
from petcd.state.mvcc import ranges
from petcd.state.standby import seeding_error

_RANGE_RESPONSE_TAG = b"\x0a"


class ChunkQueues:
    """Streams take turns chunk by chunk: in one queue, or in one for each user with a share."""

    def __init__(self, whole: Scheduler) -> None:
        self._whole = whole
        self._by_user: dict[str, JobQueue] = {}

    def of(self, user: str) -> JobQueue:
        if user not in self._by_user:
            share = self._whole.share_of(user) if user else self._whole
            self._by_user[user] = JobQueue(share, at_once=scheduler.MAX_READS)
        return self._by_user[user]


@dataclass(eq=False, repr=False)
class RangeStream(Stream):
    _replica: Replica
    _read_index: ReadIndex
    _queues: ChunkQueues
    _stats: Stats
    _access: Access
    _relay: Relay
    _call: Call

    def __post_init__(self) -> None:
        self._stream_caller = StreamCaller(self._replica, self._access, self._call)
        # The user is looked up once, or a stream would leave its share when its token expires.
        user = self._access.sharing_user(self._call)
        self._queue = self._queues.of(user)
        self._slice_divisor = scheduler.SHARE_SLICE_DIVISOR if user else 1
        self._request = RangeRequest()
        self._cursor: ranges.Cursor | None = None
        self._header = b""
        self._congested = False

    def on_message(self, message: bytes) -> None:
        if self._request.key:
            raise errors.Status(Code.INTERNAL, "grpc: more than one request in the call")
        request = self._request = RangeRequest.FromString(message)
        _check(request)
        if request.serializable:
            try:
                self._admit()
                return
            except REFUSALS:
                # As for a Range, another member may just have granted the right.
                if not self._replica.raft.leader:
                    raise
        self._read_index.submit(lambda *_: self._admit(), self._call, None)

    def on_half_close(self) -> None:
        if not self._request.key:
            raise errors.Status(Code.INTERNAL, "grpc: the call has no request")

    def _admit(self, caught_up: bool = False) -> None:
        if self._call.ended:
            return
        if self._replica.machine.standby.relays and not caught_up:
            admit = partial(self._admit, caught_up=True)
            self._relay.read(self._call, admit, serializable=self._request.serializable)
            return
        self._require_right()
        if len(self._queue.steps) >= scheduler.MAX_READS:
            raise errors.RequestTooManyRequests
        self._access.rechecks[self._recheck] = None
        self._stats.ranges += 1
        self._queue.submit(self._step)

    def _require_right(self) -> None:
        request = self._request
        checks.require(self._stream_caller.rights().read, request.key, request.range_end)

    def _recheck(self, _: int) -> None:
        try:
            self._require_right()
        except errors.EtcdError as error:
            self._call.fail(error)

    def _step(self) -> bool:
        call = self._call
        try:
            if not call.ended:
                self._send_chunk()
        except errors.EtcdError as error:
            call.fail(error)
        self._congested = call.congested
        return not (call.ended or self._congested)

    def _send_chunk(self) -> None:
        # A snapshot may have replaced the store. The new one has the same history.
        machine = self._replica.machine
        if machine.standby.is_seeding:
            raise seeding_error()
        if self._cursor is None:
            self._cursor = ranges.Cursor(machine.store, self._request, self._slice_divisor)
            self._header = self._replica.header()
        chunk = self._cursor.next_chunk(machine.store)
        # kube-apiserver stops at its limit, and takes a further message to mean further keys. So
        # the header and the totals come with the last key, and never by themselves after it.
        is_last = not self._cursor.keys_left
        parts = [self._header, chunk, self._cursor.totals] if is_last else [chunk]
        self._call.require_room(len(chunk))
        self._call.send_parts(framed_parts(_RANGE_RESPONSE_TAG, parts))
        if is_last:
            self._call.finish()

    def on_writable(self) -> None:
        if self._congested:
            self._congested = False
            self._queue.submit(self._step)

    def on_end(self) -> None:
        self._access.rechecks.pop(self._recheck, None)


def _check(request: RangeRequest) -> None:
    check_range(request)
    # A Range sorts by its target even if no order is given.
    if request.sort_order == RangeRequest.DESCEND or request.sort_target != RangeRequest.KEY:
        raise errors.Status(Code.UNIMPLEMENTED, "RangeStream does not support custom sort orders")
    if ranges.is_filtered(request):
        raise errors.Status(Code.UNIMPLEMENTED, "RangeStream does not support revision filters")
