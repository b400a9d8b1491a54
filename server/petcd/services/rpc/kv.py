"""The KV service, and the checks of a request's form. A write is logged as the client sent it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from petcd.api import enums, errors
from petcd.api.encoding import MAX_RESPONSE_BYTES
from petcd.api.key_ranges import KeyRanges
from petcd.api.pb import state_pb2
from petcd.api.pb.rpc_pb2 import (
    CompactionRequest,
    Compare,
    DeleteRangeRequest,
    PutRequest,
    RangeRequest,
    RequestOp,
    TxnRequest,
)
from petcd.config.settings import Config
from petcd.net.call import Call
from petcd.node.chores.compactor import Compactor
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.node.stats import Stats
from petcd.services.guards.access import Access
from petcd.services.guards.admission import Admission
from petcd.services.guards.relay import Relay
from petcd.services.rpc.long_reads import LongReads
from petcd.state import slices
from petcd.state.auth import checks
from petcd.state.mvcc import ranges, txn
from petcd.state.mvcc.response_limit import ResponseLimit
from petcd.state.waiter import Callbacks

# This counts nested operations too. etcd bounds only each level, which lets through some 300,000.
MAX_TOTAL_OPS = 20_000
# What a put counts against the quota besides its key and value.
_PUT_COST_BYTES = 256

_Branches = tuple[list[RequestOp], list[RequestOp]]


@dataclass(eq=False, repr=False)
class KVService:
    _config: Config
    _replica: Replica
    _read_index: ReadIndex
    _long_reads: LongReads
    _compactor: Compactor
    _stats: Stats
    _access: Access
    _admission: Admission
    _relay: Relay

    def range(self, call: Call, encoded: bytes) -> None:
        request = RangeRequest.FromString(encoded)
        check_range(request)
        if request.serializable:
            self._serve_range(call, request)
        elif self._replica.id not in self._replica.raft.group.voters and self._replica.is_learner:
            raise errors.NotSupportedForLearner
        else:
            self._read_index.submit(self._serve_range, call, request)

    def _serve_range(self, call: Call, request: RangeRequest, caught_up: bool = False) -> None:
        machine = self._replica.machine
        if machine.standby.relays and not caught_up:
            serve = partial(self._serve_range, call, request, caught_up=True)
            self._relay.read(call, serve, serializable=request.serializable)
            return
        if machine.auth.enabled:
            checks.require(self._access.rights(call).read, request.key, request.range_end)
        self._stats.ranges += 1
        store = machine.store
        revision = store.readable(request.revision)
        if request.range_end:
            read = ranges.read(store, request, revision)
            effort = partial(ranges.effort, store, request, revision)
            self._long_reads.serve(call, read, effort, revision)
        else:
            call.reply(
                self._replica.headers.at(store.revision) + ranges.read_key(store, request, revision)
            )

    def put(self, call: Call, encoded: bytes, request: PutRequest | None = None) -> None:
        """A caller that has parsed the `request` saves doing so again."""
        if request is None:
            request = PutRequest.FromString(encoded)
        key = request.key
        # Any other Put is well formed.
        if not key or request.ignore_value or request.ignore_lease:
            _check_put(request)
            key = b""
        cost_bytes = _PUT_COST_BYTES + len(encoded)
        self._admission.propose(state_pb2.PUT, encoded, call, cost_bytes, None, None, request, key)

    def delete_range(self, call: Call, encoded: bytes) -> None:
        _check_delete(DeleteRangeRequest.FromString(encoded))
        self._admission.propose(state_pb2.DELETE_RANGE, encoded, call)

    def txn(self, call: Call, encoded: bytes) -> None:
        request = TxnRequest.FromString(encoded)
        self.run_txn(call, request, encoded, check_txn(request, self._config.max_txn_ops))

    def run_txn(self, call: Call, request: TxnRequest, encoded: bytes, cost_bytes: int) -> None:
        """`cost_bytes` is what `check_txn` has returned for the request."""
        if cost_bytes or not txn.is_read_only(request):
            self._admission.propose(state_pb2.TXN, encoded, call, cost_bytes, parsed=request)
        elif txn.is_serializable(request):
            self._serve_txn(call, request)
        else:
            self._read_index.submit(self._serve_txn, call, request)

    def _serve_txn(self, call: Call, request: TxnRequest, caught_up: bool = False) -> None:
        machine = self._replica.machine
        if machine.standby.relays and not caught_up:
            serve = partial(self._serve_txn, call, request, caught_up=True)
            self._relay.read(call, serve, serializable=txn.is_serializable(request))
            return
        checks.require_txn(self._access.rights(call), request, machine.leases.keys_if_any)
        machine.store.counts.txns += 1
        store, revision = machine.store, machine.store.revision

        def read() -> slices.Sliced:
            limit = ResponseLimit(MAX_RESPONSE_BYTES)
            path = yield from txn.choose(store, request, revision)
            parts = yield from txn.run(store, path, limit, revision)
            limit.check("read less in one Txn")
            return [(yield from slices.join(parts))]

        effort = partial(txn.effort, store, request, revision)
        self._long_reads.serve(call, read(), effort, txn.oldest_revision(request, revision))

    def compact(self, call: Call, encoded: bytes) -> None:
        request = CompactionRequest.FromString(encoded)

        def await_sweep(response: bytes) -> None:
            self._compactor.when_swept(request.revision, lambda: call.reply(response))

        waiter = Callbacks(await_sweep, call.fail) if request.physical else None
        self._admission.propose(state_pb2.COMPACT, encoded, call, waiter=waiter)


def check_range(request: RangeRequest) -> None:
    if not request.key:
        raise errors.EmptyKey
    if not (0 <= request.sort_order <= 2 and 0 <= request.sort_target <= 4):
        raise errors.InvalidSortOption


def _check_put(request: PutRequest) -> None:
    if not request.key:
        raise errors.EmptyKey
    if request.ignore_value and request.value:
        raise errors.ValueProvided
    if request.ignore_lease and request.lease:
        raise errors.LeaseProvided


def _check_delete(request: DeleteRangeRequest) -> None:
    if not request.key:
        raise errors.EmptyKey


def check_txn(request: TxnRequest, max_ops: int) -> int:
    """Returns what the larger branch may add to the store. It is zero only if neither can put."""
    # A list is quicker to iterate than protobuf's container, which ends with an exception.
    branches = request.success[:], request.failure[:]
    _, cost_bytes = _check_ops(
        request.compare[:], branches, max_ops, max(MAX_TOTAL_OPS, 3 * max_ops)
    )
    for branch in branches:
        if len(branch) > 1 or (branch and branch[0].HasField("request_txn")):
            _writes_of(branch)
    return cost_bytes


def _check_ops(
    compares: list[Compare], branches: _Branches, max_ops: int, room: int
) -> tuple[int, int]:
    """Returns what is left of `room`, the operations and compares still allowed, and the cost."""
    lengths = len(compares), len(branches[0]), len(branches[1])
    longest = max(lengths)
    room -= sum(lengths)
    if longest > max_ops or room < 0:
        raise errors.TooManyOps
    for compare in compares:
        if not compare.key:
            raise errors.EmptyKey
        # Comparing the numbers first saves a valid compare the slower look at its descriptor.
        if not (0 <= compare.result <= 3 and 0 <= compare.target <= 4):
            enums.require_known(compare, "result", "target")
    most_bytes = 0
    for branch in branches:
        cost_bytes = 0
        for op in branch:
            kind = op.WhichOneof("request")
            if kind == "request_put":
                _check_put(put := op.request_put)
                cost_bytes += _PUT_COST_BYTES + len(put.key) + len(put.value)
            elif kind == "request_range":
                check_range(op.request_range)
            elif kind == "request_delete_range":
                _check_delete(op.request_delete_range)
            elif kind == "request_txn":
                nested = op.request_txn
                room, nested_bytes = _check_ops(
                    nested.compare[:],
                    (nested.success[:], nested.failure[:]),
                    max_ops - longest,
                    room,
                )
                cost_bytes += nested_bytes
            else:
                raise errors.KeyNotFound
        if cost_bytes > most_bytes:
            most_bytes = cost_bytes
    return room, most_bytes


def _writes_of(branch: Sequence[RequestOp]) -> tuple[set[bytes], KeyRanges]:
    """The keys that a branch may put and the ranges that it may delete, none of them twice."""
    puts: set[bytes] = set()
    deletes = KeyRanges()
    for op in branch:
        if (delete := op.request_delete_range).key:
            # etcd reads an open end as the key "\0" here, and clients rely on what gets through.
            deletes.add(delete.key, delete.range_end or delete.key + b"\0")

    def claim(keys: set[bytes]) -> None:
        if keys & puts or (deletes and any(map(deletes.holds, keys))):
            raise errors.DuplicateKey

    for op in branch:
        if op.HasField("request_txn"):
            then_puts, then_deletes = _writes_of(op.request_txn.success)
            else_puts, else_deletes = _writes_of(op.request_txn.failure)
            claim(then_puts | else_puts)
            puts |= then_puts | else_puts
            deletes = deletes.merged(then_deletes).merged(else_deletes)
    for op in branch:
        if op.HasField("request_put"):
            claim({op.request_put.key})
            puts.add(op.request_put.key)
    return puts, deletes
