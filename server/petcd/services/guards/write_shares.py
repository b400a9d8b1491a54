"""Keeps one user's writes from filling the way to the log, where users share the cluster.

Writes are committed and applied in order, so each waits for all that are under way. A user may
have `WINDOW_BYTES` under way from this member, and its other writes wait here. The store changes
while a write waits, so one that has waited is weighed and checked again as it leaves.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.net.call import Call
from petcd.node.proposals import CALL_BYTES, Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.services.guards import write_weights
from petcd.services.guards.access import Access
from petcd.services.guards.prefix_limits import PrefixLimits
from petcd.services.guards.write_weights import Parsed
from petcd.state.auth.checks import Caller
from petcd.state.mvcc.accounts import Account
from petcd.state.waiter import Waiter

WINDOW_BYTES = write_weights.HEAVY_BYTES
MAX_WAITING_BYTES = 64 << 20


def sign(operation: state_pb2.Operation.ValueType, request: bytes, caller: Caller) -> bytes:
    """The request of an AS_USER operation."""
    return state_pb2.Signed(
        operation=operation, request=request, user=caller.user, auth_revision=caller.revision
    ).SerializeToString()


@dataclass(slots=True)
class _Share:
    under_way_bytes: int = 0
    waiting_bytes: int = 0
    waiting: deque["Admitted"] = field(default_factory=deque)


@dataclass(slots=True)
class Admitted:
    """A write that has passed `Admission`. It is the waiter of its own proposal."""

    shares: "WriteShares"
    operation: state_pb2.Operation.ValueType
    request: bytes
    # It is None unless the caller's rights are checked as the write is applied.
    caller: Caller | None
    call: Call
    waiter: Waiter
    # The user whose share it takes, or "" if users do not share the cluster.
    user: str
    weight_bytes: int
    has_waited: bool = False
    deadline_s: float = 0.0
    # What `PrefixLimits.reserve` has counted for it.
    reserved: Mapping[Account, int] | None = None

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
    _prefix_limits: PrefixLimits
    _timeout_s: float

    def __post_init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._replica.on_tick.append(self._expire)

    def submit(self, write: Admitted, to_reserve: Parsed = None) -> None:
        """`to_reserve` is its request, if `PrefixLimits.admit` wants room reserved for it."""
        share = None
        if write.user:
            share = self._shares.get(write.user) or self._shares.setdefault(write.user, _Share())
        if share is None or share.under_way_bytes < WINDOW_BYTES:
            self._start(share, write, to_reserve)
        elif share.waiting_bytes > MAX_WAITING_BYTES:
            write.waiter.fail(errors.RequestTooManyRequests())
        else:
            write.has_waited, write.deadline_s = True, self._runtime.now_s() + self._timeout_s
            share.waiting.append(write)
            share.waiting_bytes += len(write.request) + CALL_BYTES

    def _start(self, share: _Share | None, write: Admitted, to_reserve: Parsed = None) -> None:
        try:
            if write.has_waited:
                to_reserve = self._weigh_again(write)
            if to_reserve is not None:
                write.reserved = self._prefix_limits.reserve(to_reserve, write.caller)
        except errors.EtcdError as error:
            # It keeps its place in the window for a turn, or one turn could check all that wait.
            self._runtime.soon(partial(write.fail, error))
        else:
            self._propose(write)
        if share:
            share.under_way_bytes += write.weight_bytes

    def _weigh_again(self, write: Admitted) -> Parsed:
        """Returns its request, if there are quotas. A parsed one is too large to keep waiting."""
        machine, caller = self._replica.machine, write.caller
        has_quotas = bool(machine.store.accounts.all)
        reads = write.user and write.operation == state_pb2.TXN
        if not (has_quotas or reads):
            return None
        parsed = write_weights.parse(write.operation, write.request)
        if reads and caller:
            # This weight stands if the write is refused for what it reads.
            write.weight_bytes = WINDOW_BYTES
            write.weight_bytes = write_weights.weigh(machine, write.request, parsed, caller.user)
        return parsed if has_quotas else None

    def _propose(self, write: Admitted) -> None:
        write.call.proposed = True
        if write.caller is None:
            self._proposals.submit(write.operation, write.request, write)
        else:
            signed = sign(write.operation, write.request, write.caller)
            self._proposals.submit(state_pb2.AS_USER, signed, write)

    def ended(self, write: Admitted) -> None:
        if write.reserved:
            self._prefix_limits.release(write.reserved)
        if not write.user:
            return
        share = self._shares[write.user]
        share.under_way_bytes -= write.weight_bytes
        while share.waiting and share.under_way_bytes < WINDOW_BYTES:
            following = self._take(share)
            if not following.call.ended:
                self._start(share, following)
        if not share.under_way_bytes:
            del self._shares[write.user]

    def _take(self, share: _Share) -> Admitted:
        write = share.waiting.popleft()
        share.waiting_bytes -= len(write.request) + CALL_BYTES
        return write

    def sign_again(self, write: Admitted) -> bool:
        """Proposes a tenant's write again, after a change of users or roles has overtaken it.

        Otherwise adding one tenant would fail the writes of all others. It has had no effect, and
        will be checked against the new rights. A JWT is of one auth revision, so it stays refused.
        """
        caller, auth = write.caller, self._replica.machine.auth
        if write.call.ended or caller is None or caller.user not in auth.tenants:
            return False
        if auth.password_since.get(caller.user, 0) > caller.revision:
            return False
        if self._access.jwt and self._access.has_token(write.call):
            return False
        write.caller = Caller(caller.user, auth.revision)
        self._propose(write)
        return True

    def _expire(self) -> None:
        now_s = self._runtime.now_s()
        for share in list(self._shares.values()):
            while share.waiting and share.waiting[0].deadline_s <= now_s:
                self._take(share).waiter.fail(errors.Timeout())
