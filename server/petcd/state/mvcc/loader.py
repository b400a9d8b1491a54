"""Fills an empty store with a history from elsewhere, in bounded memory.

It writes the tables and the counters, but not the index: the store must be loaded anew.
"""

from collections.abc import Callable, Iterator

from petcd.api.encoding import varint
from petcd.formats.checksum import crc32c
from petcd.formats.etcd.schema import FlatVersion
from petcd.state.mvcc import history, layout
from petcd.state.mvcc.layout import (
    KV_TAG,
    LEASE,
    LINK_BYTES,
    LOCATION_BYTES,
    NO_LINK,
    RECORD,
    VERSION_OVERHEAD_BYTES,
)
from petcd.state.mvcc.store import Store
from petcd.state.mvcc.sweeper import Sweeper
from petcd.storage.protocols import KEYS, VERSIONS, Row

# The rows for KEYS wait in memory until they take this much, with what Python adds to each.
_PENDING_BYTES = 64 << 20
_ROW_OVERHEAD_BYTES = 200
_LINK_IN_ROW = slice(-RECORD.size, LINK_BYTES - RECORD.size)
# Only a deletion's record ends in a version and a lease of 0.
_DELETED = bytes(16)
_SLICE_ROWS = 2000


class Loader:
    def __init__(self, store: Store, swept: int = -1) -> None:
        """Up to the revision `swept`, the history has at most one version of each key."""
        self._swept = swept
        self._store = store
        self._database = store.buffer.database
        self._has_versions = self._has_leases = False
        # The first revision that replaces or deletes a version. Before it, nothing is to be swept.
        self._first_linked = 0
        # The CRC-32C of the values that `load` has put in VERSIONS.
        self.checksum = 0

    def load(self, versions: Iterator[FlatVersion]) -> None:
        """Takes all of them, oldest first. That is the order of VERSIONS, which needs no sort."""
        self._database.ingest(VERSIONS, self._rows(versions))

    def _rows(self, versions: Iterator[FlatVersion]) -> Iterator[Row]:
        """Yields the rows of VERSIONS, and stores those of KEYS on the way.

        Most of a restore's time goes here, so it is one loop over local names.
        """
        # The rows that KEYS does not have yet, and the last of each of their keys.
        pending: list[bytes] = []
        latest: dict[bytes, bytes] = {}
        room_bytes, used_bytes, checksum = _PENDING_BYTES, 0, 0
        stored_some, pack, join, row_of = False, RECORD.pack, b"".join, layout.row_of
        for revision, place, key, created, number, lease, encoded in versions:
            encoded_bytes, key_bytes = len(encoded), len(key)
            size = encoded_bytes + key_bytes + VERSION_OVERHEAD_BYTES
            used_bytes += size
            record = pack(revision, place, size, created, number, lease)
            location = record[:LOCATION_BYTES]
            if old := latest.get(key):
                link = NO_LINK if old.endswith(_DELETED) else old[_LINK_IN_ROW]
            else:
                # A search costs several times as much as all the rest, and most versions need none.
                may_replace = stored_some and number != 1 and revision > self._swept
                link = self._search(key, revision) if may_replace else NO_LINK
            latest[key] = key_row = row_of(key, revision, place) + record
            pending.append(key_row)
            if not number and link is NO_LINK:
                link = layout.LINK_TO_NOTHING
            if link is not NO_LINK and not self._first_linked:
                self._first_linked = revision
            if lease:
                self._has_leases = True
            row = join((link, KV_TAG, varint(encoded_bytes), encoded))
            checksum = crc32c(row, checksum)
            yield location, row
            if (room_bytes := room_bytes - 2 * key_bytes - _ROW_OVERHEAD_BYTES) < 0:
                self._store_keys(pending, latest)
                room_bytes, stored_some = _PENDING_BYTES, True
        self._store_keys(pending, latest)
        self._store.used_bytes += used_bytes
        self._has_versions, self.checksum = used_bytes > 0, checksum

    def _store_keys(self, pending: list[bytes], latest: dict[bytes, bytes]) -> None:
        latest.clear()
        pending.sort()
        self._database.ingest(KEYS, layout.split_rows(pending))
        pending.clear()

    def _search(self, key: bytes, revision: int) -> bytes:
        record = history.record_at(self._store.buffer, key, revision)
        return record[:LINK_BYTES] if record else NO_LINK

    def finish(self, revision: int, compacted: int, on_step: Callable[[], None]) -> None:
        """Also completes the compaction, which the source may have only begun."""
        store = self._store
        store.revision = store.head = revision
        store.compacted = compacted
        sweeper = Sweeper(store)
        if self._has_versions:
            sweeper.skip_to(min(self._first_linked or compacted, compacted) - 1)
        while sweeper.pending:
            sweeper.step(_SLICE_ROWS)
            store.buffer.drain()
            on_step()
        store.peak_bytes = store.used_bytes

    def leases_in_use(self) -> Iterator[int]:
        """Call it after `finish`. A lease comes up once for each of its keys."""
        if not self._has_leases:
            return
        previous = b""
        for rows in self._store.buffer.pages(KEYS, b"", layout.ALL_KEYS_END, _SLICE_ROWS):
            for row, record in rows:
                # A key's rows come newest first, and a deletion has no lease.
                if (escaped_key := row[:-LOCATION_BYTES]) != previous:
                    previous = escaped_key
                    if lease := RECORD.unpack(record)[LEASE]:
                        yield lease
