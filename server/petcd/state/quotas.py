"""The replicated quotas by prefix, and the check of their bytes as a write is applied.

Quotas are part of the access policy. A change raises the auth revision, so a standby and a
continuous backup notice it as they notice a new role.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from functools import partial

from petcd.api import errors
from petcd.api.key_ranges import KeyRanges
from petcd.api.pb.quota_pb2 import Quota, QuotaStatus
from petcd.api.pb.rpc_pb2 import DeleteRangeRequest, PutRequest
from petcd.api.pb.state_pb2 import QuotaChange
from petcd.api.span import Span
from petcd.state.auth.store import AuthStore
from petcd.state.errors import Refused
from petcd.state.membership import QUOTAS_VERSION, Membership
from petcd.state.mvcc import layout
from petcd.state.mvcc.accounts import MAX_OVERHEAD_BYTES, Account
from petcd.state.mvcc.layout import RECORD, SIZE, VERSION_OVERHEAD_BYTES
from petcd.state.mvcc.store import Store
from petcd.state.mvcc.txn import TxnPath
from petcd.storage.protocols import META

QUOTAS_PREFIX = b"quota/"
# With these, all quotas fit one log entry, as a standby needs.
MAX_QUOTAS = 4096
MAX_PREFIX_BYTES = 256

# kube-apiserver updates an object before it deletes it. So a write that creates no key, and adds at
# most SMALL_GROWTH_BYTES, may take a prefix over its limit by a part in RESERVE_DIVISOR.
SMALL_GROWTH_BYTES = 4096
RESERVE_DIVISOR = 10
_PAGE_KEYS = 1000
_KEYS_PER_EFFORT = 10


class Quotas:
    def __init__(self, store: Store, auth: AuthStore, membership: Membership) -> None:
        self._store = store
        self._accounts = store.accounts
        self._auth = auth
        self._membership = membership
        # For `Store.apply_put`, by whether the write is awaited. Making one for each put is slow.
        self.put_checks = [partial(self._check_put, awaited=it) for it in (False, True)]

    def listed(self) -> list[Quota]:
        return [it.quota for it in self._accounts.all]

    # Changing

    def load(self) -> Generator[None, None, None]:
        stored = self._store.buffer.values_under(META, QUOTAS_PREFIX)
        self._accounts.replace((yield from self._accounts_for(map(Quota.FromString, stored))))

    def apply(self, change: QuotaChange) -> Generator[None, None, bool]:
        """Returns whether anything has changed."""
        prefix, removes = change.quota.prefix, change.remove
        known = next((it.quota for it in self._accounts.all if it.prefix == prefix), None)
        if known == (None if removes else change.quota):
            return False
        if not known:
            self._check_new(prefix)
        self._membership.raise_version(QUOTAS_VERSION, "quotas")
        others = [it for it in self._accounts.all if it.prefix != prefix]
        changed = [] if removes else (yield from self._accounts_for([change.quota]))
        self._accounts.replace([*others, *changed])
        self._save(prefix, None if removes else change.quota)
        self._auth.set_revision(self._auth.revision + 1)
        return True

    def _check_new(self, prefix: bytes) -> None:
        if len(self._accounts.all) >= MAX_QUOTAS:
            raise Refused(f"there are {MAX_QUOTAS} quotas, which is the limit")
        for other in (it.prefix for it in self._accounts.all):
            if other.startswith(prefix) or prefix.startswith(other):
                raise Refused(
                    f'"{printable(prefix)}" overlaps "{printable(other)}", which has a quota. '
                    "A key can be under one quota only"
                )

    def mirror(self, quotas: Iterable[Quota]) -> Generator[None, None, None]:
        """Takes on all quotas of a standby's source."""
        accounts = yield from self._accounts_for(quotas)
        for account in self._accounts.all:
            self._save(account.prefix, None)
        for account in accounts:
            self._save(account.prefix, account.quota)
        self._accounts.replace(accounts)

    def _save(self, prefix: bytes, quota: Quota | None) -> None:
        row = quota.SerializeToString() if quota else None
        self._store.buffer.tables[META][QUOTAS_PREFIX + prefix] = row

    def _accounts_for(self, quotas: Iterable[Quota]) -> Generator[None, None, list[Account]]:
        """Opens those that are lacking. Only its last slice changes an account that is in use."""
        known = {it.prefix: it for it in self._accounts.all}
        found: list[tuple[Account, Quota]] = []
        for quota in sorted(quotas, key=lambda it: it.prefix):
            # Only a snapshot file that was made by hand can hold quotas that overlap.
            if found and quota.prefix.startswith(found[-1][0].prefix):
                continue
            if not (account := known.get(quota.prefix)):
                account = Account(quota.prefix, self._store.revision)
                live = yield from self._live_in(Span.under(quota.prefix))
                account.keys, account.live_bytes = live
            found.append((account, quota))
        for account, quota in found:
            if account.quota != quota:
                # A part of a message would keep all of it in memory.
                account.set_limits(Quota.FromString(quota.SerializeToString()))
        return [account for account, _ in found]

    def _live_in(self, span: Span) -> Generator[None, None, tuple[int, int]]:
        """The number and size of the span's live keys. No entry is applied between two slices."""
        store, records, count, size_bytes = self._store, self._store.index.records, 0, 0
        while keys := store.index.keys(span, _PAGE_KEYS):
            count += len(keys)
            size_bytes += sum([RECORD.unpack(records[key])[SIZE] for key in keys])
            span = Span(keys[-1] + b"\0", span.end)
            store.effort += 1 + len(keys) // _KEYS_PER_EFFORT
            if store.slice_exhausted():
                yield
        return count, size_bytes

    # Checking. `awaited` says that the write came through this member.

    def book(self, key: bytes) -> None:
        """Counts another member's write against the rate. `PrefixLimits` has counted our own."""
        if account := self._accounts.of(key):
            account.booked_until_s += account.interval_s

    def _check_put(self, account: Account, put: PutRequest, *, awaited: bool) -> None:
        self._check(account, [put], KeyRanges(), 0, awaited)

    def check_txn(self, path: TxnPath, awaited: bool) -> Generator[None, None, None]:
        """A Txn is judged by what all of its puts and deletes together do to each prefix."""
        puts: dict[Account, list[PutRequest]] = defaultdict(list)
        deleted = KeyRanges()
        for write in _writes(path):
            if isinstance(write, DeleteRangeRequest):
                deleted.add(*Span.of(write.key, write.range_end))
            elif account := self._accounts.of(write.key):
                puts[account].append(write)
        for account, own in puts.items():
            if not awaited:
                self.book(account.prefix)
            # Most fit with room to spare, which saves working out what they add.
            most_bytes = sum([2 * it.ByteSize() + MAX_OVERHEAD_BYTES for it in own])
            if 0 < account.limit_bytes < account.live_bytes + most_bytes:
                freed_bytes = yield from self._freed_bytes(account, deleted)
                self._check(account, own, deleted, freed_bytes, awaited)

    def _freed_bytes(self, account: Account, deleted: KeyRanges) -> Generator[None, None, int]:
        freed_bytes = 0
        for span in deleted.within(Span.under(account.prefix)):
            freed_bytes += (yield from self._live_in(span))[1]
        return freed_bytes

    def _check(
        self,
        account: Account,
        puts: list[PutRequest],
        deleted: KeyRanges,
        freed_bytes: int,
        awaited: bool,
    ) -> None:
        growth_bytes, creates, limit_bytes = -freed_bytes, False, account.limit_bytes
        for put in puts:
            record = self._store.index.records.get(put.key)
            if record and deleted.holds(put.key):
                # A delete with an open end may take a key that the same Txn puts.
                growth_bytes += RECORD.unpack(record)[SIZE]
            growth_bytes += self._growth_bytes(put, record)
            creates = creates or not record
        if not creates and growth_bytes <= SMALL_GROWTH_BYTES:
            limit_bytes += limit_bytes // RESERVE_DIVISOR
        if growth_bytes > 0 and 0 < limit_bytes < account.live_bytes + growth_bytes:
            account.shortfall = growth_bytes, account.keys
            account.refusals[QuotaStatus.BYTES] += awaited
            raise errors.NoSpace

    def _growth_bytes(self, put: PutRequest, record: bytes | None) -> int:
        """Of an update only the value counts. A longer revision or lease ID must not stop one."""
        key = put.key
        if not record:
            revision = self._store.revision + 1
            encoded = layout.key_value(key, revision, revision, 1, put.value, put.lease)
            return layout.size_of(key, encoded)
        if put.ignore_value:
            return 0
        mod, _, size_bytes, created, version, lease = RECORD.unpack(record)
        encoded = layout.key_value(key, created, mod, version, put.value, lease)
        return layout.size_of(key, encoded) - int(size_bytes)


def is_full(account: Account) -> bool:
    """Whether the last write that was refused would be refused again, and no key has come since."""
    growth_bytes, keys = account.shortfall
    lacking_bytes = growth_bytes if account.keys <= keys else 0
    return 0 < account.limit_bytes < account.live_bytes + max(lacking_bytes, VERSION_OVERHEAD_BYTES)


def printable(prefix: bytes) -> str:
    return prefix.decode(errors="backslashreplace")


def _writes(path: TxnPath) -> Iterator[PutRequest | DeleteRangeRequest]:
    for step in path.steps:
        if isinstance(step, TxnPath):
            yield from _writes(step)
        elif isinstance(step, PutRequest | DeleteRangeRequest):
            yield step
