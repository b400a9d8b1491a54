"""Txn: `choose` evaluates the compares and checks the chosen operations, then `run` runs them."""

import operator
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

from petcd.api import errors
from petcd.api.encoding import framed, framed_parts, varint
from petcd.api.pb.rpc_pb2 import (
    Compare,
    DeleteRangeRequest,
    PutRequest,
    RangeRequest,
    TxnRequest,
)
from petcd.api.span import Span
from petcd.state.mvcc import deletes, ranges
from petcd.state.mvcc.layout import CREATE, LEASE, MOD, RECORD, VERSION, value_in
from petcd.state.mvcc.response_limit import ResponseLimit
from petcd.state.mvcc.store import SLICE_EFFORT, Store
from petcd.state.slices import Sliced

_RESULTS: dict[int, Callable[[Any, Any], bool]] = {
    Compare.EQUAL: operator.eq,
    Compare.GREATER: operator.gt,
    Compare.LESS: operator.lt,
    Compare.NOT_EQUAL: operator.ne,
}
_TARGETS: dict[int, tuple[int, str]] = {
    Compare.VERSION: (VERSION, "version"),
    Compare.CREATE: (CREATE, "create_revision"),
    Compare.MOD: (MOD, "mod_revision"),
    Compare.LEASE: (LEASE, "lease"),
}
_ABSENT = bytes(RECORD.size)
_HEADER, _SUCCEEDED, _RESPONSES = b"\x0a", b"\x10\x01", b"\x1a"
_RANGE, _PUT, _DELETE_RANGE, _TXN = b"\x0a", b"\x12", b"\x1a", b"\x22"
_SHORT_BYTES = 64 << 10
# Finding a range and estimating it take about as long as reading this many keys.
_EFFORT_PER_RANGE = 20
_EFFORT_PER_LOOK_UP = 5
# At an old revision, each key may have to be sought on disk.
_OLD_REVISION_FACTOR = 10


@dataclass(slots=True)
class TxnPath:
    succeeded: bool
    steps: list["RangeRequest | PutRequest | DeleteRangeRequest | TxnPath"]


def choose(store: Store, request: TxnRequest, at: int) -> Generator[None, None, TxnPath]:
    """The operations that will run, given the keys `at` a revision. Raises if any would fail."""
    revisions: list[int] = []
    compacted = store.compacted
    path = yield from _choose(store, request, at, [], revisions)
    # As in etcd, a fault in a put is reported before one in a range.
    for revision in revisions:
        if revision > at:
            raise errors.FutureRev
        if revision < compacted or store.skips.end_of(revision):
            raise errors.Compacted
    return path


def _choose(
    store: Store, request: TxnRequest, at: int, emptied: list[bytes], revisions: list[int]
) -> Generator[None, None, TxnPath]:
    """`emptied` holds the least key, if any, from which an open-ended delete has taken all."""
    path = TxnPath(True, [])
    for compare in request.compare[:]:
        if compare.range_end:
            path.succeeded = yield from _holds_throughout(store, compare, at)
        else:
            path.succeeded = _holds(store, compare, store.record(compare.key, at))
        store.effort += 1
        if store.slice_exhausted():
            yield
        if not path.succeeded:
            break
    for op in (request.success if path.succeeded else request.failure)[:]:
        kind = op.WhichOneof("request")
        if kind == "request_put":
            _check_put(store, put := op.request_put, emptied)
            path.steps.append(put)
        elif kind == "request_range":
            if revision := op.request_range.revision:
                revisions.append(revision)
            path.steps.append(op.request_range)
        elif kind == "request_delete_range":
            if op.request_delete_range.range_end == b"\0":
                emptied[:] = [min([*emptied, op.request_delete_range.key])]
            path.steps.append(op.request_delete_range)
        elif kind == "request_txn":
            path.steps.append((yield from _choose(store, op.request_txn, at, emptied, revisions)))
            store.effort += len(op.request_txn.success) + len(op.request_txn.failure)
            if store.slice_exhausted():
                yield
    return path


def _check_put(store: Store, put: PutRequest, emptied: list[bytes]) -> None:
    # An open-ended delete passes the duplicate check, and may take the key that this put keeps.
    if (put.ignore_value or put.ignore_lease) and (
        put.key not in store.index.records or (emptied and put.key >= emptied[0])
    ):
        raise errors.KeyNotFound
    # As in etcd, the lease is checked last here, while a plain Put checks it first.
    if put.lease and put.lease not in store.leases:
        raise errors.LeaseNotFound


def _holds_throughout(store: Store, compare: Compare, at: int) -> Generator[None, None, bool]:
    span, any_key = Span.of(compare.key, compare.range_end), False
    start = None if span.is_empty else span.start
    while start is not None:
        page, start = store.page(Span(start, span.end), at, ranges.slice_keys(store))
        for _, record in page:
            any_key = True
            if not _holds(store, compare, record):
                return False
            if store.slice_exhausted():
                yield
        if store.slice_exhausted():
            yield
    return any_key or _holds(store, compare, None)


def _holds(store: Store, compare: Compare, record: bytes | None) -> bool:
    target = compare.target
    if target == Compare.VALUE and not record:
        return False
    # As in etcd, an unknown result always holds, and an unknown target compares as equal.
    test = _RESULTS.get(compare.result)
    if test is None:
        return True
    if target == Compare.VALUE and record:
        return test(value_in(store.field(record)), compare.value)
    if target not in _TARGETS:
        return test(0, 0)
    position, name = _TARGETS[target]
    return test(RECORD.unpack(record or _ABSENT)[position], getattr(compare, name))


def effort(store: Store, request: TxnRequest, at: int, limit: int = SLICE_EFFORT) -> int:
    """About how much work a Txn's reads are, if both branches ran.

    Up to `limit`, it goes by the size of each key that is read. Beyond that it extrapolates.
    """
    wanted, total = list(reads(request)), 0
    for done, read in enumerate(wanted, 1):
        is_old = max(store.compacted, 1) <= read.revision < at
        revision, factor = (read.revision, _OLD_REVISION_FACTOR) if is_old else (at, 1)
        total += _EFFORT_PER_RANGE if read.range_end else _EFFORT_PER_LOOK_UP
        total += factor * ranges.effort(store, read, revision, (limit - total) // factor)
        if total > limit:
            return total * len(wanted) // done
    return total


def reads(request: TxnRequest) -> Iterator[RangeRequest]:
    """What either branch may read, except for what the index says about a single key."""
    for compare in request.compare[:]:
        has_value = compare.target == Compare.VALUE
        if has_value or compare.range_end:
            yield RangeRequest(
                key=compare.key, range_end=compare.range_end, keys_only=not has_value
            )
    for op in (*request.success[:], *request.failure[:]):
        kind = op.WhichOneof("request")
        if kind == "request_range":
            yield op.request_range
        elif kind == "request_txn":
            yield from reads(op.request_txn)
        elif kind == "request_put" and ((put := op.request_put).ignore_value or put.prev_kv):
            yield RangeRequest(key=put.key)


def oldest_revision(request: TxnRequest, at: int) -> int:
    """The oldest revision that a read-only Txn needs."""
    named = (op.request_range.revision for op in (*request.success[:], *request.failure[:]))
    return min([at, *(it for it in named if it > 0)])


def run(store: Store, path: TxnPath, limit: ResponseLimit, at: int = 0) -> Sliced:
    """The parts of an encoded TxnResponse without its header, if the answer is still wanted.

    A read-only Txn passes the revision `at` which it chose its path.
    """
    parts = [_SUCCEEDED] if path.succeeded else []
    for step in path.steps:
        if isinstance(step, PutRequest):
            tag, body = _PUT, [store.apply_put(step)]
            limit.grow(len(body[0]))
        elif isinstance(step, DeleteRangeRequest):
            tag, body = _DELETE_RANGE, (yield from deletes.delete_range(store, step, limit))
        elif isinstance(step, TxnPath):
            tag, body = _TXN, (yield from run(store, step, limit, at))
        elif limit.wanted:
            tag, body = _RANGE, (yield from _read(store, step, limit, at or store.head))
        if limit.wanted:
            header = framed(_HEADER, b"" if tag is _TXN else b"\x18" + varint(at or store.head))
            if sum(map(len, body)) < _SHORT_BYTES:
                parts.append(framed(_RESPONSES, framed(tag, b"".join([header, *body]))))
            else:
                parts += framed_parts(_RESPONSES, framed_parts(tag, [header, *body]))
        store.effort += 1
        if store.slice_exhausted():
            yield
    return parts


def _read(store: Store, request: RangeRequest, limit: ResponseLimit, current: int) -> Sliced:
    revision = request.revision if request.revision > 0 else current
    try:
        parts = yield from ranges.read(store, request, revision, limit.room_bytes)
    except errors.EtcdError:
        limit.grow(limit.room_bytes + 1)
        return []
    limit.grow(sum(map(len, parts)))
    return parts


def is_read_only(request: TxnRequest) -> bool:
    return all(op.HasField("request_range") for op in (*request.success, *request.failure))


def is_serializable(request: TxnRequest) -> bool:
    return all(op.request_range.serializable for op in (*request.success, *request.failure))
