"""Txn: choose the path, check all of it, and only then run it."""

import math
import operator
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from petcd.api import errors
from petcd.api.encoding import framed, varint
from petcd.api.pb.rpc_pb2 import Compare, DeleteRangeRequest, PutRequest, RangeRequest, TxnRequest
from petcd.mvcc import ranges, writes
from petcd.mvcc.layout import CREATE, LEASE, MOD, RECORD, VERSION
from petcd.mvcc.store import Store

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


@dataclass(slots=True)
class Path:
    succeeded: bool
    steps: list["RangeRequest | PutRequest | DeleteRangeRequest | Path"]


def choose(store: Store, request: TxnRequest) -> Path:
    """The operations that will run. Raises if any of them would fail."""
    revisions: list[int] = []
    path = _choose(store, request, [], revisions)
    # As in etcd, a fault in a put is reported before one in a range.
    for revision in revisions:
        if revision < 0 and revision < store.compacted:
            raise errors.Compacted
        store.readable(revision)
    return path


def _choose(store: Store, request: TxnRequest, emptied: list[bytes], revisions: list[int]) -> Path:
    """`emptied` holds the least key, if any, from which an open-ended delete has taken all."""
    path = Path(all(_holds(store, compare) for compare in request.compare), [])
    for op in request.success if path.succeeded else request.failure:
        kind = op.WhichOneof("request")
        if kind == "request_put":
            _check_put(store, op.request_put, emptied)
            path.steps.append(op.request_put)
        elif kind == "request_range":
            if revision := op.request_range.revision:
                revisions.append(revision)
            path.steps.append(op.request_range)
        elif kind == "request_delete_range":
            if op.request_delete_range.range_end == b"\0":
                emptied[:] = [min([*emptied, op.request_delete_range.key])]
            path.steps.append(op.request_delete_range)
        elif kind == "request_txn":
            path.steps.append(_choose(store, op.request_txn, emptied, revisions))
    return path


def _check_put(store: Store, put: PutRequest, emptied: list[bytes]) -> None:
    # An open-ended delete passes the duplicate check, and may take the key that this put keeps.
    if (put.ignore_value or put.ignore_lease) and (
        put.key not in store.index.records or (emptied and put.key >= emptied[0])
    ):
        raise errors.KeyNotFound
    # Unlike a plain Put, which looks for its lease first.
    if put.lease and put.lease not in store.leases:
        raise errors.LeaseNotFound


def _holds(store: Store, compare: Compare) -> bool:
    live = store.index.records
    records = [live[key] for key in writes.live_keys(store, compare.key, compare.range_end)]
    target = compare.target
    if target == Compare.VALUE and not records:
        return False
    # As in etcd, an unknown result always holds, and an unknown target compares as equal.
    test = _RESULTS.get(compare.result)
    if test is None:
        return True
    if target == Compare.VALUE:
        value = compare.value
        return all(test(ranges.value_in(store.field(record)), value) for record in records)
    if target not in _TARGETS:
        return test(0, 0)
    position, name = _TARGETS[target]
    expected = getattr(compare, name)
    return all(test(RECORD.unpack(record)[position], expected) for record in records or [_ABSENT])


def run(
    store: Store, path: Path, at: int = 0, answer: bool = True, room_bytes: float = math.inf
) -> Generator[None, None, bytes]:
    """An encoded TxnResponse without its header.

    A read-only Txn passes the revision `at` which it chose its path, and may be interrupted.
    It alone may pass `room_bytes`, and fails as soon as its answer has outgrown that.
    Without `answer`, only the writes are done.
    """
    parts = [_SUCCEEDED] if path.succeeded else []
    for step in path.steps:
        if isinstance(step, PutRequest):
            tag, body = _PUT, writes.put(store, step)
        elif isinstance(step, DeleteRangeRequest):
            tag, body = _DELETE_RANGE, writes.delete_range(store, step)
        elif isinstance(step, Path):
            tag, body = _TXN, (yield from run(store, step, at, answer, room_bytes))
        elif answer:
            revision = step.revision if step.revision > 0 else at or store.revision
            tag, body = _RANGE, b"".join((yield from ranges.read(store, step, revision)))
        if answer:
            header = b"" if tag is _TXN else b"\x18" + varint(at or store.revision)
            parts.append(framed(_RESPONSES, framed(tag, framed(_HEADER, header) + body)))
            room_bytes -= len(parts[-1])
            if room_bytes < 0:
                message = "grpc: trying to send message larger than max; read less in one Txn"
                raise errors.Status(errors.Code.RESOURCE_EXHAUSTED, message)
    return b"".join(parts)
