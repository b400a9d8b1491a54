"""Put and DeleteRange. Results are an encoded response without its header."""

from petcd.api import errors
from petcd.api.encoding import varint
from petcd.api.pb.rpc_pb2 import DeleteRangeRequest, PutRequest
from petcd.mvcc.layout import LEASE, RECORD
from petcd.mvcc.ranges import value_in
from petcd.mvcc.span import Span
from petcd.mvcc.store import Store

_DELETED, _PREV_KVS = b"\x10", b"\x1a"


def check_put(store: Store, request: PutRequest) -> None:
    if request.lease and request.lease not in store.leases:
        raise errors.LeaseNotFound
    if (request.ignore_value or request.ignore_lease) and request.key not in store.index.records:
        raise errors.KeyNotFound


def put(store: Store, request: PutRequest) -> bytes:
    key, value, lease = request.key, request.value, request.lease
    if request.ignore_value:
        value = value_in(store.field(store.index.records[key]))
    if request.ignore_lease:
        lease = RECORD.unpack(store.index.records[key])[LEASE]
    old = store.put(key, value, lease)
    return store.field(old) if old and request.prev_kv else b""


def live_keys(store: Store, key: bytes, range_end: bytes) -> list[bytes]:
    if range_end:
        return store.index.keys(Span.of(key, range_end))
    return [key] if key in store.index.records else []


def delete_range(store: Store, request: DeleteRangeRequest) -> bytes:
    old = [store.delete(key) for key in live_keys(store, request.key, request.range_end)]
    if not old:
        return b""
    parts = [_DELETED, varint(len(old))]
    if request.prev_kv:
        parts += [_PREV_KVS + field[1:] for field in store.fields(old)]
    return b"".join(parts)
