"""A read-only Txn gives up on an answer that could not be sent."""

from petcd.api.errors import Code
from petcd.api.pb.rpc_pb2 import TxnRequest
from petcd.mvcc import txn
from petcd.mvcc.slices import finish
from petcd.node.machine import Machine
from petcd.storage.rocks import Rocks
from tests.harness.expect import refused
from tests.harness.messages import get_op


def test_it_stops_at_the_first_range_that_does_not_fit(tmp_path):
    rocks = Rocks.state(tmp_path / "state", lambda _: None, create=True)
    try:
        store = finish(Machine.load(rocks)).store
        store.put(b"k", bytes(1000), 0)
        store.end_request()
        path = txn.choose(store, TxnRequest(success=[get_op("k")] * 3))
        assert len(finish(txn.run(store, path, store.revision, room_bytes=3200))) > 3000
        with refused(Code.RESOURCE_EXHAUSTED):
            finish(txn.run(store, path, store.revision, room_bytes=2000))
    finally:
        rocks.close()
