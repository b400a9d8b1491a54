"""The versions of all keys. `put` and `delete` cannot fail: their callers have made the checks.

A long request is applied in slices. Until it ends, its changes lie above `revision`, where no
reader looks, in memory or on disk.
"""

from collections.abc import Callable, Generator
from struct import Struct
from typing import Self

from petcd.api import errors
from petcd.api.encoding import framed, unframed, varint
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import PutRequest
from petcd.api.span import Span
from petcd.state.lease.table import LeaseTable
from petcd.state.mvcc import history, layout
from petcd.state.mvcc.accounts import MAX_OVERHEAD_BYTES, Account, Accounts
from petcd.state.mvcc.index import Index
from petcd.state.mvcc.layout import (
    CREATE,
    KV_TAG,
    LEASE,
    LINK_BYTES,
    LINK_TO_NOTHING,
    LOCATION,
    LOCATION_BYTES,
    NO_LINK,
    RECORD,
    SIZE,
    VERSION_OVERHEAD_BYTES,
)
from petcd.state.mvcc.skips import Skips
from petcd.state.stats import Counts
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import KEYS, META, VERSIONS, Row, StorageError

_COUNTERS_KEY = b"mvcc"
_COUNTERS = Struct(">qqqq")
_DROPPED_ROWS = 2000

# A unit of effort is a key, or 4 KiB of values. A slice takes some ten milliseconds.
SLICE_EFFORT = 1000
EFFORT_SHIFT = 12
_VISITS_PER_EFFORT = 100

# An empty etcd reports about this much, and tools divide by it.
EMPTY_BYTES = 20480

# A change is its key, its revision, its row of VERSIONS, and whether it is a deletion.
Change = tuple[bytes, int, bytes, bool]
# It raises if the put does not fit the account's quota.
QuotaCheck = Callable[[Account, PutRequest], None]


class Store:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.leases = LeaseTable(buffer)
        self.counts = Counts()
        # While a read runs, its slices are this many times shorter than usual.
        self.slice_divisor = 1
        self._versions = buffer.tables[VERSIONS]
        self._keys = buffer.tables[KEYS]
        stored = buffer.get(META, _COUNTERS_KEY)
        counters = _COUNTERS.unpack(stored) if stored else (1, -1, EMPTY_BYTES, EMPTY_BYTES)
        self.revision: int = counters[0]
        # The revision at which the current request reads: `revision` + 1 once it has written.
        self.head = self.revision
        self.compacted: int = counters[1]
        self.used_bytes: int = counters[2]
        self.peak_bytes: int = counters[3]
        # The part of `used_bytes` that no compaction can free. `load` adds that of the live keys.
        self.live_bytes = EMPTY_BYTES
        self.skips = Skips(buffer)
        self.index = Index()
        # Those of the prefixes that have quotas. `Quotas` opens them.
        self.accounts = Accounts()
        # The number of changes in the current request. The first one opens a new revision.
        self._place = 0
        # The changes that `take_changes` has yet to pass on to the watchers.
        self._changes: list[Change] = []
        # The work done in the current slice. It decides only where a long job pauses.
        self.effort = 0
        # The revisions that unfinished reads need. The `Sweeper` does not get ahead of them.
        self.pins: list[int] = []

    @classmethod
    def load(cls, buffer: Buffer) -> Generator[None, None, Self]:
        store = cls(buffer)
        yield from store._drop_unfinished()
        loading = history.load(buffer, store.compacted, store.index, store.leases.attach)
        store.live_bytes += yield from loading
        return store

    def _drop_unfinished(self) -> Generator[None, None, None]:
        """Removes what `spill` wrote for an entry that a crash or a snapshot cut short."""
        start, end = layout.location(self.revision + 1), b"\xff"
        for rows in self.buffer.pages(VERSIONS, start, end, _DROPPED_ROWS):
            for location, row in rows:
                key = KeyValue.FromString(unframed(row, LINK_BYTES)).key
                self._versions[location] = None
                self._keys[layout.row_of(key, *LOCATION.unpack(location))] = None
            # If the disk is behind, they stay in the buffer and go with the next write.
            self.buffer.commit()
            yield

    def spill(self) -> bool:
        """Writes a long request's new versions without the counters, so they do not count yet.

        A single write of all that such a request changes would stall the loop.
        """
        # Removed rows come from the `Sweeper`, and must be written along with its progress.
        fresh = {
            table: {name: row for name, row in self.buffer.tables[table].items() if row}
            for table in (VERSIONS, KEYS)
        }
        if not self.buffer.database.write([fresh.get(it, {}) for it in (META, VERSIONS, KEYS)]):
            return False
        for table, rows in fresh.items():
            for name in rows:
                del self.buffer.tables[table][name]
        return True

    def slice_exhausted(self) -> bool:
        """Whether a slice of work is done. If so, the next one begins."""
        if self.effort * self.slice_divisor < SLICE_EFFORT:
            return False
        self.effort = 0
        return True

    def save(self) -> None:
        # Half of a request must not count after a restart.
        assert self.head == self.revision, (self.head, self.revision)
        counters = _COUNTERS.pack(self.revision, self.compacted, self.used_bytes, self.peak_bytes)
        self.buffer.tables[META][_COUNTERS_KEY] = counters

    # Writing

    def apply_put(self, request: PutRequest, check: QuotaCheck | None = None) -> bytes:
        """Returns a PutResponse without its header. In a Txn, `txn.choose` has ruled out errors.

        `check` is called if the put comes near the limit of its prefix.
        """
        key, value, lease = request.key, request.value, request.lease
        if lease and lease not in self.leases:
            raise errors.LeaseNotFound
        if request.ignore_value or request.ignore_lease:
            record = self.index.records.get(key)
            if record is None:
                raise errors.KeyNotFound
            value = layout.value_in(self.field(record)) if request.ignore_value else value
            lease = RECORD.unpack(record)[LEASE] if request.ignore_lease else lease
        account, accounts, put_bytes = None, self.accounts, len(key) + len(value)
        if accounts.all and (
            account := accounts.recent
            if accounts.recent_start <= key < accounts.recent_end
            else accounts.of(key)
        ):
            if account.live_bytes + 2 * put_bytes > account.roomy_bytes and check:
                check(account, request)
            account.puts += 1
        old = self.put(key, value, lease, None, account)
        counts = self.counts
        counts.puts += 1
        counts.put_bytes += put_bytes
        return self.field(old) if old and request.prev_kv else b""

    def most_bytes_stored_by(self, put: PutRequest) -> int:
        """A bound on the size of the version that this put would store now."""
        key = put.key
        if put.ignore_value and (record := self.index.records.get(key)):
            return int(RECORD.unpack(record)[SIZE]) + MAX_OVERHEAD_BYTES
        return len(put.value) + 2 * len(key) + MAX_OVERHEAD_BYTES

    def put(
        self,
        key: bytes,
        value: bytes,
        lease: int,
        origin: tuple[int, int] | None = None,
        account: Account | None = None,
    ) -> bytes | None:
        """Returns the record that it replaces.

        `origin` is the create revision and version, if the versions before this one were compacted
        at the source of a standby. A caller that has the key's `account` saves a look-up.
        """
        place = self._place
        self._place = place + 1
        revision = self.head = self.revision + 1
        records = self.index.records
        old = records.get(key)
        if old is None:
            created, version, old_lease, old_size, link = revision, 1, 0, 0, NO_LINK
            self.index.created(key, revision)
        else:
            _, _, old_size, created, version, old_lease = RECORD.unpack(old)
            # The old value counts as effort, since a watcher with prev_kv will read it.
            self.effort += old_size >> EFFORT_SHIFT
            version += 1
            link = old[:LINK_BYTES]
        if origin:
            created, version = origin
        if lease != old_lease:
            if old_lease:
                self.leases.detach(old_lease, key)
            if lease:
                self.leases.attach(lease, key)
        encoded = layout.key_value(key, created, revision, version, value, lease)
        size = len(encoded) + len(key) + VERSION_OVERHEAD_BYTES
        records[key] = record = RECORD.pack(revision, place, size, created, version, lease)
        row = b"".join((link, KV_TAG, varint(len(encoded)), encoded))
        self._versions[record[:LOCATION_BYTES]] = row
        self._keys[layout.row_of(key, revision, place)] = record
        self.used_bytes += size
        self.live_bytes += size - old_size
        if account or (self.accounts.all and (account := self.accounts.of(key))):
            if old is None:
                account.keys += 1
            account.live_bytes += size - old_size
            account.stored_bytes += size
        self._changes.append((key, revision, row, False))
        return old

    def delete(self, keys: list[bytes]) -> list[bytes]:
        """Deletes these live keys, which are in order, until the slice is done: one at least.

        Returns the last record of each key that it has deleted.
        """
        place, effort = self._place, self.effort
        revision = self.head = self.revision + 1
        mod_field = b"\x18" + varint(revision)
        records, versions, key_rows = self.index.records, self._versions, self._keys
        olds = []
        for key in keys:
            olds.append(old := records.pop(key))
            _, _, old_size, _, _, lease = RECORD.unpack(old)
            if lease:
                self.leases.detach(lease, key)
            encoded = b"".join((b"\x0a", varint(len(key)), key, mod_field))
            size = len(encoded) + len(key) + VERSION_OVERHEAD_BYTES
            record = RECORD.pack(revision, place, size, 0, 0, 0)
            row = b"".join((old[:LINK_BYTES], KV_TAG, varint(len(encoded)), encoded))
            versions[record[:LOCATION_BYTES]] = row
            key_rows[layout.row_of(key, revision, place)] = record
            self.used_bytes += size
            self.live_bytes -= old_size
            if self.accounts.all:
                self.accounts.deleted(key, old_size, size)
            self._changes.append((key, revision, row, True))
            place += 1
            effort += 1 + (old_size >> EFFORT_SHIFT)
            if effort >= SLICE_EFFORT:
                break
        self._place, self.effort = place, effort
        self.index.deleted(keys[: len(olds)], olds, revision)
        return olds

    def move_to(self, revision: int, place: int) -> None:
        """Makes this the location of the next change. A source's snapshot has gaps."""
        assert revision > self.revision, (revision, self.revision)
        self.revision, self._place = revision - 1, place
        # Watchers get no event of a snapshot, and `take_changes` counts by `_place`.
        self._changes.clear()

    def add_deletion(self, key: bytes) -> None:
        """Records the deletion of a key whose versions were compacted at the source."""
        revision, place = self.revision + 1, self._place
        self.head, self._place = revision, place + 1
        encoded = KeyValue(key=key, mod_revision=revision).SerializeToString()
        size = layout.size_of(key, encoded)
        record = RECORD.pack(revision, place, size, 0, 0, 0)
        self._versions[record[:LOCATION_BYTES]] = LINK_TO_NOTHING + framed(KV_TAG, encoded)
        self._keys[layout.row_of(key, revision, place)] = record
        self.used_bytes += size
        if self.accounts.all:
            self.accounts.deleted(key, 0, size)

    def end_request(self) -> None:
        if self._place:
            self._place = 0
            self.revision += 1
        if self.used_bytes > self.peak_bytes:
            self.peak_bytes = self.used_bytes

    def take_changes(self) -> list[Change]:
        """The changes of the requests that have ended since the last call."""
        ended = len(self._changes) - self._place
        if ended <= 0:
            return []
        changes, self._changes = self._changes[:ended], self._changes[ended:]
        return changes

    def compact(self, revision: int) -> None:
        """Takes effect at once. A Sweeper removes the versions."""
        if revision <= self.compacted:
            raise errors.Compacted
        if revision > self.revision:
            raise errors.FutureRev
        self.compacted = self.skips.end_of(revision) or revision
        assert self.compacted <= self.revision, (self.compacted, self.revision)

    def skip_revisions(self, clock_revision: int) -> None:
        """Moves the revision above any that a lost cluster can have reached."""
        assert self.head == self.revision, (self.head, self.revision)
        start = self.skips.pending_from or self.revision + 1
        # If the revision is ahead of the clock already, a later skip must still go further.
        stop = clock_revision if clock_revision > self.revision else self.revision + clock_revision
        kept = [it for it in self.skips.ranges if it.stop > self.compacted]
        self.skips.replace([*kept, range(start, stop)], pending_from=0)
        self.revision = self.head = stop

    # Reading

    def readable(self, revision: int) -> int:
        """The revision at which a request for `revision` reads. Raises if it cannot be read."""
        if revision <= 0:
            return self.revision
        if revision > self.revision:
            raise errors.FutureRev
        if revision < self.compacted or self.skips.end_of(revision):
            raise errors.Compacted
        return revision

    def record(self, key: bytes, revision: int) -> bytes | None:
        record = self.index.records.get(key)
        if revision == self.head or (record and layout.revision_of(record) <= revision):
            return record
        if not record or RECORD.unpack(record)[CREATE] > revision:
            record = self.index.ended_record(key, revision)
            if not record or layout.revision_of(record) <= revision:
                return record
        return history.record_at(self.buffer, key, revision)

    def count(self, span: Span, revision: int) -> int:
        count = self.index.count(span, revision)
        self._charge_visits()
        return count

    def page(self, span: Span, revision: int, keys: int) -> tuple[list[Row], bytes | None]:
        """(key, record) for the first `keys` keys, and the next start if there may be more."""
        page = self.index.rows(span, revision, keys)
        self._charge_visits()
        self.effort += len(page)
        if revision < self.head:
            newer = layout.location(revision + 1)
            if changed := [key for key, record in page if record > newer]:
                older = history.records_at(self.buffer, changed, revision)
                page = [(key, older.get(key, record)) for key, record in page]
        return page, page[-1][0] + b"\0" if len(page) == keys else None

    def keys_changed(self, span: Span, revision: int) -> list[bytes] | None:
        """The keys changed at or after `revision`, or None if the span is too wide to search."""
        keys = self.index.keys_changed(span, revision)
        self._charge_visits()
        return keys

    def _charge_visits(self) -> None:
        self.effort += self.index.visited // _VISITS_PER_EFFORT
        self.index.visited = 0

    def row(self, located: bytes) -> bytes:
        """The row of VERSIONS that a record or link points to."""
        row = self.buffer.get(VERSIONS, located[:LOCATION_BYTES])
        if row is None:
            raise _missing(located)
        self.effort += len(row) >> EFFORT_SHIFT
        return row

    def field(self, located: bytes) -> bytes:
        """The KeyValue, framed as field 2."""
        return self.row(located)[LINK_BYTES:]

    def rows(self, records: list[bytes], fill_cache: bool = True) -> list[bytes]:
        locations = [record[:LOCATION_BYTES] for record in records]
        rows = self.buffer.get_many(VERSIONS, locations, fill_cache)
        if None in rows:
            raise _missing(records[rows.index(None)])
        found = list(filter(None, rows))
        self.effort += sum(map(len, found)) >> EFFORT_SHIFT
        return found

    def fields(self, records: list[bytes], fill_cache: bool = True) -> list[bytes]:
        return [row[LINK_BYTES:] for row in self.rows(records, fill_cache)]


def _missing(located: bytes) -> StorageError:
    return StorageError(f"the state has lost a version of revision {layout.revision_of(located)}")
