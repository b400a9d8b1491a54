"""The KV service as a tenant gets it: what is checked or answered before `KVService` is called."""

from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.api.pb.rpc_pb2 import RangeRequest, TxnRequest
from petcd.config.settings import Config
from petcd.net.call import Call
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.services.rpc import compact_rev_key
from petcd.services.rpc.kv import KVService, check_txn
from petcd.state.auth import checks, tenant_leases
from petcd.state.auth.rights import Rights
from petcd.state.mvcc import txn
from petcd.state.mvcc.store import Store

# Every member applies a Txn that writes, and all other writes wait until it has read its ranges.
MAX_RANGE_EFFORT = 50_000
_READS_TOO_MUCH = (
    f"petcd: a tenant's Txn that writes may read about {MAX_RANGE_EFFORT} keys in ranges, and "
    "fewer if their values are long; read them in a request of their own"
)


@dataclass(eq=False, repr=False)
class TenantKVService:
    _config: Config
    _replica: Replica
    _read_index: ReadIndex
    _kv: KVService

    def range(self, rights: Rights, call: Call, encoded: bytes) -> None:
        request = RangeRequest.FromString(encoded)
        if compact_rev_key.stands_in(rights, request.key, request.range_end):
            self._read_index.submit(self._answer, call, compact_rev_key.read)
        else:
            self._kv.range(call, encoded)

    def put(self, rights: Rights, call: Call, encoded: bytes) -> None:
        lease_keys = self._replica.machine.leases.keys_if_any
        tenant_leases.require_own(rights, lease_keys, state_pb2.PUT, encoded)
        self._kv.put(call, encoded)

    def txn(self, rights: Rights, call: Call, encoded: bytes) -> None:
        request, machine = TxnRequest.FromString(encoded), self._replica.machine
        if compact_rev_key.is_race(rights, request):
            self._read_index.submit(
                self._answer, call, lambda store: compact_rev_key.lose_race(store, request)
            )
            return
        check_txn(request, self._config.max_txn_ops)
        if not txn.is_read_only(request):
            lease_keys = machine.leases.keys_if_any
            tenant_leases.require_own(rights, lease_keys, state_pb2.TXN, encoded)
            # The refusal below must not tell how many keys others have.
            checks.require_txn(rights, request, lambda _: ())
            if txn.range_effort(machine.store, request, MAX_RANGE_EFFORT) > MAX_RANGE_EFFORT:
                raise errors.Status(errors.Code.INVALID_ARGUMENT, _READS_TOO_MUCH)
        self._kv.run_txn(call, request, encoded)

    def _answer(self, call: Call, read: Callable[[Store], Message]) -> None:
        response = read(self._replica.machine.store)
        call.reply(self._replica.header() + response.SerializeToString())
