"""Fills an empty store with a history from elsewhere, in bounded memory.

It writes the tables and the counters, but not the index: the store must be loaded anew.
"""

from collections.abc import Callable, Iterator

from petcd.api.encoding import framed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.formats.etcd.schema import Version
from petcd.state.mvcc import history, layout
from petcd.state.mvcc.layout import KV_TAG, LEASE, LINK_BYTES, LOCATION_BYTES, NO_LINK, RECORD
from petcd.state.mvcc.store import Store
from petcd.state.mvcc.sweeper import Sweeper
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import KEYS, VERSIONS

_BATCH_BYTES = 2 << 20
_REMEMBERED_BYTES = 16 << 20
_REMEMBERED_OVERHEAD_BYTES = 160
_SLICE_ROWS = 2000


class Loader:
    def __init__(self, store: Store, commit: Callable[[], None]) -> None:
        """`commit` empties the store's buffer into its database."""
        self._store = store
        self._commit = commit
        # This reads only the database. Every key in the store's buffer is in `_links` too.
        self._committed = Buffer(store.buffer.database)
        self._buffered_bytes = 0
        # The link that the next version of each key gets.
        self._links: dict[bytes, bytes] = {}
        self._remembered_bytes = 0
        self._forgot_some = False

    def add(self, version: Version) -> None:
        """Versions must be added oldest first."""
        revision, place, deleted, kv = version
        key, store = kv.key, self._store
        link = self._link_for(key, revision)
        if deleted:
            kv = KeyValue(key=key, mod_revision=revision)
            link = layout.LINK_TO_NOTHING if link == NO_LINK else link
        encoded = kv.SerializeToString()
        size = layout.size_of(key, encoded)
        record = RECORD.pack(revision, place, size, kv.create_revision, kv.version, kv.lease)
        store.buffer.tables[VERSIONS][record[:LOCATION_BYTES]] = link + framed(KV_TAG, encoded)
        store.buffer.tables[KEYS][layout.row_of(key, revision, place)] = record
        store.used_bytes += size
        self._links[key] = NO_LINK if deleted else record[:LINK_BYTES]
        self._buffered_bytes += size
        if self._buffered_bytes > _BATCH_BYTES:
            self._end_batch()

    def _link_for(self, key: bytes, revision: int) -> bytes:
        if (link := self._links.get(key)) is not None:
            return link
        self._remembered_bytes += len(key) + _REMEMBERED_OVERHEAD_BYTES
        record = history.record_at(self._committed, key, revision) if self._forgot_some else None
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
        while sweeper.pending:
            sweeper.step(_SLICE_ROWS)
            self._commit()
        store.peak_bytes = store.used_bytes

    def leases_in_use(self) -> Iterator[int]:
        """Call it after `finish`. A lease comes up once for each of its keys."""
        previous = b""
        for rows in self._committed.pages(KEYS, b"", layout.ALL_KEYS_END, _SLICE_ROWS):
            for row, record in rows:
                # A key's rows come newest first, and a deletion has no lease.
                if (escaped_key := row[:-LOCATION_BYTES]) != previous:
                    previous = escaped_key
                    if lease := RECORD.unpack(record)[LEASE]:
                        yield lease
