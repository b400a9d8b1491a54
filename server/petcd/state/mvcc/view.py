"""The history as of one moment, in the records that etcd would hold, for HashKV and snapshots.

What a view shows follows from the compacted revision alone, never from how far the sweeper has
got, so it is the same on every member and each time it is read.
"""

from bisect import insort
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import HashKVResponse
from petcd.api.span import Span
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import LINK_BYTES, LOCATION
from petcd.state.mvcc.store import Store
from petcd.storage.protocols import VERSIONS, Row

_SLICE_ROWS = 400


class HistoryView:
    """Until it is closed, it holds back the sweeping of later compactions."""

    def __init__(self, store: Store, revision: int, compacted: int = -1) -> None:
        """With a later `compacted` than the store's, it shows what a store compacted there has."""
        self.revision = revision
        self.compacted = max(store.compacted, compacted)
        self._store = store
        store.pins.append(self.compacted)

    def close(self) -> None:
        self._store.pins.remove(self.compacted)

    def records(self) -> Iterator[list[Row]]:
        """etcd's key bucket once its compaction has finished, a slice at a time."""
        return self._records(live_at=self.compacted, deletions_from=self.compacted)

    def hash(self, bumps: Sequence[int] = ()) -> Generator[None, None, int]:
        """What etcd's HashKV gives.

        Of the versions up to the compacted revision, etcd takes only those still live at the
        revision that it hashes; but if no key at all is live then, it takes every one it has.

        `bumps` are the revisions, in order, at which an etcd has the empty record of a restore with
        a bump. It takes those for versions of a key, so the last outlives every compaction.
        """
        has_keys = self.revision > 0 and self._store.count(Span(b"", None), self.revision)
        live_at = self.revision if has_keys or bumps else self.compacted
        checksum = crc32c(schema.KEY)
        kept = (it for it in bumps if it > self.compacted or it == bumps[-1])
        empty = [(schema.revision_key(it), b"") for it in kept]
        for records in self._records(live_at, deletions_from=self.compacted + 1):
            while empty and records and empty[0] < records[-1]:
                insort(records, empty.pop(0))
            checksum = extend_hash(checksum, records)
            yield
        return extend_hash(checksum, empty)

    def _records(self, live_at: int, deletions_from: int) -> Iterator[list[Row]]:
        store, compacted = self._store, self.compacted
        start, end = layout.location(0), layout.location(max(self.revision, 0) + 1)
        for rows in store.buffer.pages(VERSIONS, start, end, _SLICE_ROWS):
            records = []
            for location, row in rows:
                revision, place = LOCATION.unpack(location)
                name = schema.revision_key(revision, place)
                encoded = unframed(row, LINK_BYTES)
                kv = KeyValue.FromString(encoded)
                if not kv.version:
                    if revision >= deletions_from:
                        encoded = KeyValue(key=kv.key).SerializeToString()
                        records.append((name + schema.DELETION_MARK, encoded))
                elif revision > compacted or self._is_live(kv.key, location, live_at):
                    records.append((name, encoded))
            yield records

    def _is_live(self, key: bytes, location: bytes, revision: int) -> bool:
        record = self._store.record(key, revision)
        return record is not None and record.startswith(location)


def extend_hash(checksum: int, records: list[Row]) -> int:
    return crc32c(b"".join(map(b"".join, records)), checksum)


def hash_kv(store: Store, revision: int) -> Generator[None, None, HashKVResponse]:
    """Serves HashKV for clients and peers, without a header. Only its first slice can fail."""
    # etcd takes a negative revision as it stands, and so hashes no record.
    revision = revision if revision < 0 else store.readable(revision)
    with closing(HistoryView(store, revision)) as view:
        checksum = yield from view.hash()
    return HashKVResponse(hash=checksum, compact_revision=view.compacted, hash_revision=revision)
