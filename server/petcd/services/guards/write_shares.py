"""Keeps one user's writes from filling the way to the log, where users share the cluster.

Writes are committed and applied in order, so each waits for all that are under way. A user may
have `WINDOW_BYTES` under way from this member, and its other writes wait here.
"""

from collections import deque
from dataclasses import dataclass, field

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.api.pb.rpc_pb2 import TxnRequest
from petcd.api.pb.state_pb2 import Signed
from petcd.net.call import Call
from petcd.node.proposals import CALL_BYTES, Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.services.guards.access import Access
from petcd.state.auth import tenant_leases
from petcd.state.mvcc import txn
from petcd.state.waiter import Waiter

WINDOW_BYTES = 1 << 20
MAX_WAITING_BYTES = 64 << 20
# A write also counts for the keys that applying it reads, and for those of its leases.
_BYTES_PER_EFFORT = 200
_BYTES_PER_LEASED_KEY = 10


@dataclass(slots=True)
class _Share:
    under_way_bytes: int = 0
    waiting_bytes: int = 0
    waiting: deque["_Write"] = field(default_factory=deque)


@dataclass(slots=True)
class _Write:
    """It is the waiter of its own proposal."""

    shares: "WriteShares"
    user: str
    request: bytes
    call: Call
    waiter: Waiter
    weight_bytes: int
    deadline_s: float = 0.0

    def reply(self, message: bytes) -> None:
        self.waiter.reply(message)
        self.shares.ended(self)

    def fail(self, error: errors.EtcdError) -> None:
        if not (isinstance(error, errors.AuthOldRevision) and self.shares.sign_again(self)):
            self.waiter.fail(error)
            self.shares.ended(self)


@dataclass(eq=False, repr=False)
class WriteShares:
    _replica: Replica
    _proposals: Proposals
    _runtime: Runtime
    _access: Access
    _timeout_s: float

    def __post_init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._replica.on_tick.append(self._expire)

    def submit(self, operation: int, request: bytes, call: Call, waiter: Waiter) -> None:
        if operation != state_pb2.AS_USER or not self._replica.machine.auth.is_shared:
            call.proposed = True
            self._proposals.submit(operation, request, waiter)
            return
        signed = Signed.FromString(request)
        write = _Write(self, signed.user, request, call, waiter, self._weight_bytes(signed))
        share = self._shares.get(write.user) or self._shares.setdefault(write.user, _Share())
        if share.under_way_bytes < WINDOW_BYTES:
            self._propose(share, write)
        elif share.waiting_bytes > MAX_WAITING_BYTES:
            waiter.fail(errors.RequestTooManyRequests())
        else:
            write.deadline_s = self._runtime.now_s() + self._timeout_s
            share.waiting.append(write)
            share.waiting_bytes += len(request) + CALL_BYTES

    def _weight_bytes(self, signed: Signed) -> int:
        machine, request = self._replica.machine, signed.request
        weight_bytes = len(request) + CALL_BYTES
        for lease in tenant_leases.named_by(signed.operation, request):
            if found := machine.leases.by_id.get(lease):
                weight_bytes += _BYTES_PER_LEASED_KEY * len(found.keys)
        if signed.operation == state_pb2.TXN:
            parsed, limit = TxnRequest.FromString(request), WINDOW_BYTES // _BYTES_PER_EFFORT
            weight_bytes += _BYTES_PER_EFFORT * txn.range_effort(machine.store, parsed, limit)
        return weight_bytes

    def _propose(self, share: _Share, write: _Write) -> None:
        share.under_way_bytes += write.weight_bytes
        write.call.proposed = True
        self._proposals.submit(state_pb2.AS_USER, write.request, write)

    def ended(self, write: _Write) -> None:
        share = self._shares[write.user]
        share.under_way_bytes -= write.weight_bytes
        while share.waiting and share.under_way_bytes < WINDOW_BYTES:
            following = self._take(share)
            if not following.call.ended:
                self._propose(share, following)
        if not share.under_way_bytes:
            del self._shares[write.user]

    def _take(self, share: _Share) -> _Write:
        write = share.waiting.popleft()
        share.waiting_bytes -= len(write.request) + CALL_BYTES
        return write

    def sign_again(self, write: _Write) -> bool:
        """Proposes a tenant's write again, after a change of users or roles has overtaken it.

        Otherwise adding one tenant would fail the writes of all others. It has had no effect, and
        will be checked against the new rights. A JWT is of one auth revision, so it stays refused.
        """
        signed, auth = Signed.FromString(write.request), self._replica.machine.auth
        if write.call.ended or write.user not in auth.tenants:
            return False
        if auth.password_since.get(write.user, 0) > signed.auth_revision:
            return False
        if self._access.jwt and self._access.has_token(write.call):
            return False
        signed.auth_revision = auth.revision
        write.request = signed.SerializeToString()
        self._proposals.submit(state_pb2.AS_USER, write.request, write)
        return True

    def _expire(self) -> None:
        now_s = self._runtime.now_s()
        for share in list(self._shares.values()):
            while share.waiting and share.waiting[0].deadline_s <= now_s:
                self._take(share).waiter.fail(errors.Timeout())
