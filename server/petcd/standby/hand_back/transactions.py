"""Turns the changes of one revision into a Txn that makes the same changes in the same order.

It keeps within etcd's default `max-txn-ops`, and passes etcd's check for a key that is written
twice. That check lets a put come before a deletion if they are in different nested Txns, and after
a deletion only if that has the range end "\\0".
"""

from bisect import bisect_left
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.span import Span
from petcd.standby.hand_back.history import Change

MAX_TXN_OPS = 128
# Fewer deletions than this are not worth a count of the keys between them.
_LEAST_RANGE_KEYS = 4
_SLICE_CHANGES = 2000


class Witness(NamedTuple):
    """A compare that holds at one revision. It fails at the earlier ones from `since` on."""

    compare: pb.Compare
    since: int


def _mod_is(key: bytes, revision: int) -> pb.Compare:
    return pb.Compare(key=key, target=pb.Compare.MOD, mod_revision=revision)


def applied(revision: int, changes: Sequence[Change]) -> Witness:
    """Tells that the revision has been applied, so that the next can be sent without waiting."""
    last = changes[-1]
    if last.value is not None:
        return Witness(_mod_is(last.key, revision), 0)
    # A deleted key is also absent before it is created.
    return Witness(_mod_is(last.key, 0), last.replaced)


def not_applied(revision: int, changes: Sequence[Change]) -> pb.Compare:
    """Holds just before the revision. A version that existed is best, as it never comes back."""
    first = next((it for it in changes[:_SLICE_CHANGES] if 0 < it.replaced < revision), changes[0])
    return _mod_is(first.key, first.replaced)


def _delete(key: bytes, range_end: bytes = b"") -> pb.RequestOp:
    return pb.RequestOp(request_delete_range=pb.DeleteRangeRequest(key=key, range_end=range_end))


def operations(
    changes: Sequence[Change], count: Callable[[Span], int]
) -> Generator[None, None, list[pb.RequestOp]]:
    """`count` tells how many keys a span had before the revision."""
    put_at = {it.key: place for place, it in enumerate(changes) if it.value is not None}
    put_keys = sorted(put_at)
    ops: list[pb.RequestOp] = []

    def delete_ascending(keys: list[bytes]) -> Generator[None, None, None]:
        if len(keys) < _LEAST_RANGE_KEYS:
            ops.extend(map(_delete, keys))
            return
        start, end = keys[0], keys[-1] + b"\0"
        has_put = bisect_left(put_keys, start) < bisect_left(put_keys, end)
        if not has_put and count(Span(start, end)) == len(keys):
            ops.append(_delete(start, end))
            return
        yield
        yield from delete_ascending(keys[: len(keys) // 2])
        yield from delete_ascending(keys[len(keys) // 2 :])

    run: list[bytes] = []
    # The last deletion, if an open-ended one is taking it and all keys after it.
    swallowed: bytes | None = None
    for place, (key, value, lease, _) in enumerate(changes):
        if place % _SLICE_CHANGES == _SLICE_CHANGES - 1:
            yield
        if value is None and swallowed and key > swallowed:
            swallowed = key
            continue
        swallowed = None
        is_put_later = put_at.get(key, -1) > place
        if run and (value is not None or is_put_later or key <= run[-1]):
            yield from delete_ascending(run)
            run = []
        if value is not None:
            ops.append(pb.RequestOp(request_put=pb.PutRequest(key=key, value=value, lease=lease)))
        elif is_put_later:
            # Nothing but an open-ended deletion can have come before a put of the same key.
            ops.append(_delete(key, b"\0"))
            swallowed = key
        else:
            run.append(key)
    yield from delete_ascending(run)
    return ops


def nested(ops: list[pb.RequestOp]) -> list[pb.RequestOp]:
    """etcd allows a nested Txn as many operations as its parents have left of `max-txn-ops`."""
    depth = 1
    while len(groups := _groups(ops, width := MAX_TXN_OPS // depth)) > width ** (depth - 1):
        depth += 1
    while len(groups) > 1:
        txns = [pb.RequestOp(request_txn=pb.TxnRequest(success=it)) for it in groups]
        groups = [txns[start : start + width] for start in range(0, len(txns), width)]
    return groups[0]


def _groups(ops: list[pb.RequestOp], width: int) -> list[list[pb.RequestOp]]:
    """No group has both the put and the deletion of a key."""
    groups: list[list[pb.RequestOp]] = [[]]
    puts: set[bytes] = set()
    for op in ops:
        if len(groups[-1]) == width or op.request_delete_range.key in puts:
            groups.append([])
            puts = set()
        groups[-1].append(op)
        if key := op.request_put.key:
            puts.add(key)
    return groups
