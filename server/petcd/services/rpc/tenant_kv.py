"""The KV service as a tenant gets it: what is checked or answered before `KVService` is called."""

from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.pb.rpc_pb2 import PutRequest, RangeRequest, TxnRequest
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
        request = PutRequest.FromString(encoded)
        tenant_leases.require_own(rights, self._replica.machine.leases.keys_if_any, request)
        self._kv.put(call, encoded, request)

    def txn(self, rights: Rights, call: Call, encoded: bytes) -> None:
        request, machine = TxnRequest.FromString(encoded), self._replica.machine
        if compact_rev_key.is_race(rights, request):
            self._read_index.submit(
                self._answer, call, lambda store: compact_rev_key.lose_race(store, request)
            )
            return
        cost_bytes = check_txn(request, self._config.max_txn_ops)
        if not txn.is_read_only(request):
            # What a read costs is estimated, and writes that are under way can raise it. So nesting
            # may not bring more reads than a flat Txn has room for.
            if len(list(txn.reads(request))) > 3 * self._config.max_txn_ops:
                raise errors.TooManyOps
            tenant_leases.require_own(rights, machine.leases.keys_if_any, request)
            # A refusal by `write_weights.weigh` must not tell how many keys others have.
            checks.require_txn(rights, request, lambda _: ())
        self._kv.run_txn(call, request, encoded, cost_bytes)

    def _answer(self, call: Call, read: Callable[[Store], Message]) -> None:
        response = read(self._replica.machine.store)
        call.reply(self._replica.header() + response.SerializeToString())
