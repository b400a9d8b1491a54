"""The limits of a quota that are checked before a write is proposed: its rate and its history.

The first needs a clock, and the second depends on how far this member has swept. The rate holds for
the cluster: a member books its own clients' writes here, and the others' as it applies them.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from petcd.api import errors
from petcd.api.pb.quota_pb2 import QuotaStatus, Usage
from petcd.api.pb.rpc_pb2 import PutRequest, TxnRequest
from petcd.api.txn_puts import puts_of
from petcd.node.chores.prefix_history import PrefixHistory
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.services.guards.write_weights import Parsed
from petcd.state import quotas
from petcd.state.auth.checks import Caller
from petcd.state.mvcc.accounts import Account, Accounts

# A prefix that has been idle may make the writes of this much time at once.
BURST_S = 1.0
# The writes of this much time are booked without a look at the clock, and may add to a burst.
_UNCHECKED_S = 0.001
# A prefix is said to be at its rate for this long after a refusal.
_REFUSING_S = 10.0
# Until this much is on its way to the log, a put reserves no room for history, which saves time.
UNRESERVED_BYTES = 1 << 20


@dataclass(eq=False, repr=False)
class PrefixLimits:
    _replica: Replica
    _proposals: Proposals
    _runtime: Runtime
    _history: PrefixHistory

    def admit(self, accounts: Accounts, parsed: Parsed, caller: Caller | None) -> bool:
        """Checks and books a write. Returns whether it must `reserve` room as it is proposed."""
        puts = _puts_in(parsed)
        # A Txn is one write for each prefix that it puts to.
        for key in {accounts.of(put.key): put.key for put in puts}.values():
            self.admit_put(accounts, key, caller)
        keeps_value = any(put.ignore_value for put in puts)
        return keeps_value or bool(puts and self._proposals.pending_bytes > UNRESERVED_BYTES)

    def admit_put(self, accounts: Accounts, key: bytes, caller: Caller | None) -> bool:
        """As `admit`, for a Put that brings its own value."""
        is_recent = accounts.recent_start <= key < accounts.recent_end
        account = accounts.recent if is_recent else accounts.of(key)
        # One that will be denied must not use up the rate of a prefix that belongs to others.
        if account and (caller is None or self._may_write(caller, key)):
            booked_s = account.booked_until_s + account.interval_s
            if booked_s < account.unchecked_until_s and account.stored_bytes < account.small_bytes:
                account.booked_until_s = booked_s
            else:
                self._check(account)
        return self._proposals.pending_bytes > UNRESERVED_BYTES

    def _check(self, account: Account) -> None:
        """Checks and books one write, and notes how far later ones are sure to pass."""
        if self._history.is_full(account):
            _refuse(account, QuotaStatus.HISTORY)
        # The limit for history is never below both of these.
        account.small_bytes = min(account.limit_bytes or 1 << 63, self._history.most_bytes)
        now_s, booked_s = self._runtime.now_s(), account.booked_until_s
        if booked_s >= now_s and booked_s + account.interval_s > now_s + BURST_S:
            account.rate_refused_s = now_s
            _refuse(account, QuotaStatus.RATE)
        account.booked_until_s = booked_s = max(booked_s, now_s) + account.interval_s
        account.unchecked_until_s = min(booked_s + _UNCHECKED_S, now_s + BURST_S)

    def reserve(self, parsed: Parsed, caller: Caller | None) -> Mapping[Account, int]:
        """Counts what a write stores as history until `release`. Raises if there is no room."""
        store = self._replica.machine.store
        reserved: Counter[Account] = Counter()
        for put in _puts_in(parsed):
            account = store.accounts.of(put.key)
            if account and (not caller or self._may_write(caller, put.key)):
                reserved[account] += store.most_bytes_stored_by(put)
        for account in reserved:
            if self._history.is_full(account, account.reserved_bytes):
                _refuse(account, QuotaStatus.HISTORY)
        for account, size_bytes in reserved.items():
            account.reserved_bytes += size_bytes
        return reserved

    def release(self, reserved: Mapping[Account, int]) -> None:
        for account, size_bytes in reserved.items():
            account.reserved_bytes -= size_bytes

    def _may_write(self, caller: Caller, key: bytes) -> bool:
        auth = self._replica.machine.auth
        user = auth.users.get(caller.user)
        return user is not None and auth.rights_of(user).write.covers(key, b"")

    def status(self, account: Account) -> QuotaStatus:
        refusing = QuotaStatus.NONE
        if quotas.is_full(account):
            refusing = QuotaStatus.BYTES
        elif self._history.is_full(account):
            refusing = QuotaStatus.HISTORY
        elif account.interval_s and self._runtime.now_s() < account.rate_refused_s + _REFUSING_S:
            refusing = QuotaStatus.RATE
        return QuotaStatus(
            quota=account.quota,
            usage=Usage(
                prefix=account.prefix,
                keys=account.keys,
                live_bytes=account.live_bytes,
                history_bytes=account.history_bytes,
            ),
            history_limit_bytes=self._history.limit_bytes(account),
            refusing=refusing,
            counting=account.counting,
        )


def _puts_in(parsed: Parsed) -> list[PutRequest]:
    if isinstance(parsed, TxnRequest):
        return list(puts_of(parsed))
    return [parsed] if isinstance(parsed, PutRequest) else []


def _refuse(account: Account, limit: int) -> NoReturn:
    account.refusals[limit] += 1
    raise errors.RequestTooManyRequests
