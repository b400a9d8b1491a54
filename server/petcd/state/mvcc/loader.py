"""Fills an empty store with a history from elsewhere, in bounded memory.

It writes the tables and the counters, but not the index: the store must be loaded anew.
"""

from collections.abc import Callable, Iterator

from petcd.api.encoding import varint
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.formats.etcd.schema import Version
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
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import KEYS, VERSIONS

_BATCH_BYTES = 2 << 20
_REMEMBERED_BYTES = 16 << 20
_REMEMBERED_OVERHEAD_BYTES = 160
_SLICE_ROWS = 2000


class Loader:
    def __init__(self, store: Store, commit: Callable[[], None], swept: int = -1) -> None:
        """`commit` empties the store's buffer into its database.

        Up to the revision `swept`, the history has at most one version of each key.
        """
        self._swept = swept
        self._versions, self._keys = store.buffer.tables[VERSIONS], store.buffer.tables[KEYS]
        self._store = store
        self._commit = commit
        # This reads only the database. Every key in the store's buffer is in `_links` too.
        self._committed = Buffer(store.buffer.database)
        self._buffered_bytes = 0
        # The link that the next version of each key gets.
        self._links: dict[bytes, bytes] = {}
        self._remembered_bytes = 0
        self._forgot_some = self._has_leases = False
        # The first revision that replaces or deletes a version. Before it, nothing is to be swept.
        self._first_linked = 0

    def add(self, version: Version) -> None:
        """Versions must be added oldest first."""
        revision, place, deleted, kv = version
        key, number, lease = kv.key, kv.version, kv.lease
        if (link := self._links.get(key)) is None:
            self._remembered_bytes += len(key) + _REMEMBERED_OVERHEAD_BYTES
            # A search costs several times as much as all the rest, and most versions need none.
            may_replace = (deleted or number > 1) and revision > self._swept
            link = self._search(key, revision) if self._forgot_some and may_replace else NO_LINK
        if deleted:
            kv, number, lease = KeyValue(key=key, mod_revision=revision), 0, 0
            link = layout.LINK_TO_NOTHING if link == NO_LINK else link
        if not self._first_linked and link != NO_LINK:
            self._first_linked = revision
        self._has_leases = self._has_leases or lease != 0
        encoded = kv.SerializeToString()
        size = len(encoded) + len(key) + VERSION_OVERHEAD_BYTES
        record = RECORD.pack(revision, place, size, kv.create_revision, number, lease)
        row = b"".join((link, KV_TAG, varint(len(encoded)), encoded))
        self._versions[record[:LOCATION_BYTES]] = row
        self._keys[layout.row_of(key, revision, place)] = record
        self._store.used_bytes += size
        self._links[key] = NO_LINK if deleted else record[:LINK_BYTES]
        self._buffered_bytes += size
        if self._buffered_bytes > _BATCH_BYTES:
            self._end_batch()

    def _search(self, key: bytes, revision: int) -> bytes:
        record = history.record_at(self._committed, key, revision)
        return record[:LINK_BYTES] if record else NO_LINK

    def _end_batch(self) -> None:
        self._commit()
        self._buffered_bytes = 0
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._links.clear()
            self._remembered_bytes, self._forgot_some = 0, True

    def finish(self, revision: int, compacted: int) -> None:
        """Also completes the compaction, which the source may have only begun."""
        store = self._store
        self._commit()
        store.revision = store.head = revision
        store.compacted = compacted
        sweeper = Sweeper(store)
        if self._links or self._forgot_some:
            sweeper.skip_to(min(self._first_linked or compacted, compacted) - 1)
        while sweeper.pending:
            sweeper.step(_SLICE_ROWS)
            self._commit()
        store.peak_bytes = store.used_bytes

    def leases_in_use(self) -> Iterator[int]:
        """Call it after `finish`. A lease comes up once for each of its keys."""
        if not self._has_leases:
            return
        previous = b""
        for rows in self._committed.pages(KEYS, b"", layout.ALL_KEYS_END, _SLICE_ROWS):
            for row, record in rows:
                # A key's rows come newest first, and a deletion has no lease.
                if (escaped_key := row[:-LOCATION_BYTES]) != previous:
                    previous = escaped_key
                    if lease := RECORD.unpack(record)[LEASE]:
                        yield lease
