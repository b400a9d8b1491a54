"""What a tenant sees of `compact_rev_key`, the one key that kube-apiserver uses outside its prefix.

API servers race for that key with a Txn. The winner compacts the store, and the others read from
the key how far it did. A tenant must not compact, so it always loses, and reads the revision to
which the store really is compacted. Nothing is stored, and the real key stays hidden.
"""

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import Compare, RangeResponse, ResponseOp, TxnRequest, TxnResponse
from petcd.state.auth.rights import Rights
from petcd.state.mvcc.store import Store

KEY = b"compact_rev_key"


def stands_in(rights: Rights, key: bytes, range_end: bytes) -> bool:
    """A tenant whose roles let it read the real key gets that."""
    return key == KEY and not range_end and bool(rights.tenant) and not rights.read.covers(key, b"")


def is_race(rights: Rights, request: TxnRequest) -> bool:
    """Whether this is kube-apiserver's Txn: if the version is as expected then put, else get."""
    if not len(request.compare) == len(request.success) == len(request.failure) == 1:
        return False
    compare, get = request.compare[0], request.failure[0].request_range
    return (
        stands_in(rights, compare.key, compare.range_end)
        and (compare.target, compare.result) == (Compare.VERSION, Compare.EQUAL)
        and (request.success[0].request_put.key, get.key, get.range_end) == (KEY, KEY, b"")
    )


def read(store: Store, version: int = 1) -> RangeResponse:
    compacted = max(store.compacted, 0)
    kv = KeyValue(
        key=KEY,
        value=b"%d" % compacted,
        version=version,
        create_revision=1,
        mod_revision=max(compacted, 1),
    )
    return RangeResponse(kvs=[kv], count=1)


def lose_race(store: Store, request: TxnRequest) -> TxnResponse:
    found = read(store, version=2 if request.compare[0].version == 1 else 1)
    found.header.revision = store.revision
    return TxnResponse(responses=[ResponseOp(response_range=found)])
