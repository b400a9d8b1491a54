"""What a write counts against its user's share: its size, and the work of applying it."""

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.api.pb.rpc_pb2 import LeaseRevokeRequest, PutRequest, TxnRequest
from petcd.api.txn_puts import puts_of
from petcd.node.proposals import CALL_BYTES
from petcd.state.auth import tenant_leases
from petcd.state.machine import StateMachine
from petcd.state.mvcc import txn

# A request whose weight depends on more than its size, or else None.
Parsed = PutRequest | TxnRequest | LeaseRevokeRequest | None
_TYPES: dict[int, type[PutRequest | TxnRequest | LeaseRevokeRequest]] = {
    state_pb2.PUT: PutRequest,
    state_pb2.TXN: TxnRequest,
    state_pb2.LEASE_REVOKE: LeaseRevokeRequest,
}

# A write of this weight fills a user's share, so the user's next one waits for it.
HEAVY_BYTES = 1 << 20
_BYTES_PER_EFFORT = 200
_BYTES_PER_LEASED_KEY = 10
# Every member applies a Txn that writes, and all other writes wait until it has done its reads.
MAX_TENANT_EFFORT = 50_000
_READS_TOO_MUCH = (
    f"petcd: a tenant's Txn that writes may read about {MAX_TENANT_EFFORT} keys, and fewer if "
    "their values are long or old; read them in a request of their own"
)


def parse(operation: int, request: bytes) -> Parsed:
    kind = _TYPES.get(operation)
    return kind.FromString(request) if kind else None


def weigh(machine: StateMachine, request: bytes, parsed: Parsed, user: str) -> int:
    """In bytes. Raises if the user is a tenant, and the write would hold up the others too long."""
    weight_bytes = len(request) + CALL_BYTES
    for lease in tenant_leases.named_by(parsed):
        if found := machine.leases.by_id.get(lease):
            weight_bytes += _BYTES_PER_LEASED_KEY * len(found.keys)
    if isinstance(parsed, TxnRequest):
        is_tenant = user in machine.auth.tenants
        limit = MAX_TENANT_EFFORT if is_tenant else HEAVY_BYTES // _BYTES_PER_EFFORT
        effort = txn.effort(machine.store, parsed, machine.store.revision, limit)
        if is_tenant and effort > limit:
            raise errors.Status(errors.Code.INVALID_ARGUMENT, _READS_TOO_MUCH)
        weight_bytes += _BYTES_PER_EFFORT * effort
        keeps_value = any(put.ignore_value for put in puts_of(parsed))
    else:
        keeps_value = isinstance(parsed, PutRequest) and parsed.ignore_value
    # Such a put stores the value again, and a write that is under way may yet make that long.
    return weight_bytes + HEAVY_BYTES if keeps_value else weight_bytes
