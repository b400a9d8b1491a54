"""Decides whether a write may be proposed: its size, the load, its caller and the space left."""

import logging
from dataclasses import dataclass
from functools import partial

from petcd.api import errors
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.config.settings import Config
from petcd.net.call import Call
from petcd.node import proposals
from petcd.node.chores.quota_compactor import START_SHARE, QuotaCompactor
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.services.guards import write_weights
from petcd.services.guards.access import Access
from petcd.services.guards.held_writes import HeldWrites
from petcd.services.guards.prefix_limits import PrefixLimits
from petcd.services.guards.relay import Relay, Write
from petcd.services.guards.write_shares import Admitted, WriteShares, sign
from petcd.services.guards.write_weights import Parsed
from petcd.state.auth.checks import CHECKED_WHEN_APPLIED
from petcd.state.standby import NotWritable
from petcd.state.waiter import Callbacks, Waiter
from petcd.storage.protocols import DISK_RESERVE_BYTES, Disk

_DISK_CHECK_S = 1.0

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class Admission:
    _config: Config
    _replica: Replica
    _proposals: Proposals
    _runtime: Runtime
    _disk: Disk
    _compactor: QuotaCompactor | None
    _access: Access
    _relay: Relay
    _prefix_limits: PrefixLimits
    _shares: WriteShares

    def __post_init__(self) -> None:
        self._max_request_bytes = self._config.max_request_bytes
        self._quota_bytes = self._config.quota_bytes or 1 << 63
        self._held: HeldWrites | None = None
        if self._compactor:
            self._held = HeldWrites(self._replica, self._proposals, self._runtime, self._compactor)
        self._check_disk()

    def _check_disk(self) -> None:
        self._runtime.later(_DISK_CHECK_S, self._check_disk)
        self._disk_full = self._disk.free_bytes() < DISK_RESERVE_BYTES
        # While the store is smaller than this, a write is proposed without further checks.
        self._limit_bytes = 0 if self._disk_full else self._quota_bytes
        if self._compactor and not self._disk_full:
            self._limit_bytes = int(START_SHARE * self._compactor.capacity_bytes)

    def propose(
        self,
        operation: state_pb2.Operation.ValueType,
        request: bytes,
        call: Call,
        cost_bytes: int = 0,
        waiter: Waiter | None = None,
        as_sent: tuple[str, bytes] | None = None,
        parsed: Parsed = None,
        put_key: bytes = b"",
    ) -> None:
        """`cost_bytes` is what it may add to the store. The outcome goes to `waiter or call`.

        `as_sent` is the RPC and request to relay to a standby's source, if `request` will not do.
        `parsed` is what `write_weights.parse` would make of `request`. `put_key` saves reading it
        again, for a Put that brings its own value.
        """
        machine = self._replica.machine
        checked = machine.auth.enabled and operation in CHECKED_WHEN_APPLIED
        caller = self._access.caller(call) if checked else None
        if len(request) > self._max_request_bytes:
            raise errors.RequestTooLarge
        if self._proposals.pending_bytes > proposals.MAX_PENDING_BYTES:
            raise errors.RequestTooManyRequests
        # Anonymous callers are refused here, so that they cannot fill the log or raise the alarm.
        # A user's rights may be out of date here, so they are checked when applied.
        if caller is not None and not caller.user:
            raise errors.UserEmpty
        user, weight_bytes = "", 0
        # A store that is being seeded cannot be read, and its member takes no writes.
        if machine.auth.enabled and machine.auth.is_shared and not machine.standby.is_seeding:
            user = self._access.paying_user(call, caller)
            weight_bytes = write_weights.weigh(
                machine, request, parsed, caller.user if caller else ""
            )
        if machine.standby.diverts_writes and operation != state_pb2.ALARM:
            again = partial(
                self.propose, operation, request, call, cost_bytes, waiter, as_sent, parsed
            )
            write = Write(operation, request, call, waiter or call, as_sent, again)
            if not machine.standby.takes_writes:
                self._relay.write(write)
                return
            waiter = Callbacks(write.waiter.reply, partial(self._relay_if_too_late, write))
        to_reserve, accounts = None, machine.store.accounts
        if accounts.all and (
            self._prefix_limits.admit_put(accounts, put_key, caller)
            if put_key
            else self._prefix_limits.admit(accounts, parsed, caller)
        ):
            to_reserve = parsed
        is_near_limit = cost_bytes and machine.store.peak_bytes + cost_bytes >= self._limit_bytes
        if is_near_limit or user or to_reserve is not None:
            admitted = Admitted(
                self._shares, operation, request, caller, call, waiter or call, user, weight_bytes
            )
            if is_near_limit:
                self._propose_near_limit(admitted, to_reserve, cost_bytes)
            else:
                self._shares.submit(admitted, to_reserve)
            return
        if caller is not None:
            operation, request = state_pb2.AS_USER, sign(operation, request, caller)
        call.proposed = True
        self._proposals.submit(operation, request, waiter or call)

    def _relay_if_too_late(self, write: Write, error: errors.EtcdError) -> None:
        """A hand-back may stop this cluster's writes while one is on its way to the log."""
        try:
            if not isinstance(error, NotWritable):
                raise error
            self._relay.write(write)
        except errors.EtcdError as failure:
            write.waiter.fail(failure)

    def _propose_near_limit(self, write: Admitted, to_reserve: Parsed, cost_bytes: int) -> None:
        held, call = self._held, write.call

        def submit(to_reserve: Parsed = None) -> None:
            if not call.ended:
                self._shares.submit(write, to_reserve)

        live_keys_fit = self._replica.machine.store.live_bytes + cost_bytes < self._quota_bytes
        if self._disk_full or not (held and live_keys_fit):
            self._refuse(call)
        elif not held.must_wait(cost_bytes):
            submit(to_reserve)
        elif held.size_bytes + self._proposals.pending_bytes > proposals.MAX_PENDING_BYTES:
            raise errors.RequestTooManyRequests
        else:
            write.has_waited = True
            # A Txn's compares take memory, although they add nothing to the store.
            held.hold(max(cost_bytes, len(write.request)), submit)

    def _refuse(self, waiter: Waiter) -> None:
        if (self._replica.id, rpc_pb2.NOSPACE) in self._replica.machine.membership.alarms:
            raise errors.NoSpace
        cause = "the disk is nearly full" if self._disk_full else "the quota is reached"
        log.warning("raising the NOSPACE alarm", extra={"fields": {"cause": cause}})
        alarm = rpc_pb2.AlarmRequest(
            action=rpc_pb2.AlarmRequest.ACTIVATE, memberID=self._replica.id, alarm=rpc_pb2.NOSPACE
        )

        def refuse(_: object) -> None:
            waiter.fail(errors.NoSpace())

        self._proposals.submit(
            state_pb2.ALARM, alarm.SerializeToString(), Callbacks(refuse, refuse)
        )
