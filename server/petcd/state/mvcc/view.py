"""The history as of one moment, in the records that etcd would hold, for HashKV and snapshots.

What a view shows follows from the compacted revision alone, never from how far the sweeper has
got, so it is the same on every member and each time it is read.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from struct import Struct

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import HashKVResponse
from petcd.api.span import Span
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import LINK_BYTES, LOCATION
from petcd.state.mvcc.store import Store
from petcd.storage.protocols import VERSIONS, Row

_SLICE_BYTES = 4 << 20
# Each row counts as this much more, for the time that it takes, and more again if it is parsed.
_ROW_BYTES = 2 << 10
_PARSING_BYTES = 8 << 10
# A deletion has no create revision. In a put, that field follows the key.
_CREATE_REVISION_TAG = 0x10
# It makes `schema.revision_key` from a location's bytes, by cutting and padding them.
_revision_key = Struct("8s5s4s").pack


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
        return map(list, self._slices(live_at=self.compacted, deletions_from=self.compacted))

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
        empty = [schema.revision_key(it) for it in kept]
        for records in self._slices(live_at, deletions_from=self.compacted + 1):
            for name, value in records:
                while empty and empty[0] < name:
                    checksum = crc32c(empty.pop(0), checksum)
                checksum = crc32c(value, crc32c(name, checksum))
            yield
        return crc32c(b"".join(empty), checksum)

    def _slices(self, live_at: int, deletions_from: int) -> Iterator[Iterator[Row]]:
        """Read each slice to its end, and before anything else runs."""
        store, later = self._store, layout.location(self.compacted + 1)
        start, end = layout.location(0), layout.location(max(self.revision, 0) + 1)

        def records() -> Iterator[Row]:
            """Most rows are puts that need no parsing, which would triple the time."""
            nonlocal start
            if not (rows := store.buffer.stream(VERSIONS, start, end)):
                start = end
                return
            current, room_bytes = store.index.records.get, _SLICE_BYTES
            for location, row in rows:
                at = LINK_BYTES + 2
                while row[at - 1] > 0x7F:
                    at += 1
                key_bytes = row[at + 1]
                key_end = at + 2 + key_bytes
                if (
                    key_bytes <= 0x7F
                    and row[key_end] == _CREATE_REVISION_TAG
                    and (
                        location >= later
                        or current(row[at + 2 : key_end], b"").startswith(location)
                    )
                ):
                    yield _revision_key(location, b"_", location[8:]), row[at:]
                else:
                    yield from self._parsed(location, row[at:], live_at, deletions_from)
                    room_bytes -= _PARSING_BYTES
                if (room_bytes := room_bytes - len(row) - _ROW_BYTES) < 0:
                    break
            start = location + b"\0"

        while start < end:
            yield records()

    def _parsed(
        self, location: bytes, encoded: bytes, live_at: int, deletions_from: int
    ) -> Iterator[Row]:
        """The record of this version, if it has one."""
        revision, place = LOCATION.unpack(location)
        name, kv = schema.revision_key(revision, place), KeyValue.FromString(encoded)
        if not kv.version:
            if revision >= deletions_from:
                yield name + schema.DELETION_MARK, KeyValue(key=kv.key).SerializeToString()
        elif revision > self.compacted or self._is_live(kv.key, location, live_at):
            yield name, encoded

    def _is_live(self, key: bytes, location: bytes, revision: int) -> bool:
        record = self._store.record(key, revision)
        return record is not None and record.startswith(location)


def hash_kv(store: Store, revision: int) -> Generator[None, None, HashKVResponse]:
    """Serves HashKV for clients and peers, without a header. Only its first slice can fail."""
    # etcd takes a negative revision as it stands, and so hashes no record.
    revision = revision if revision < 0 else store.readable(revision)
    with closing(HistoryView(store, revision)) as view:
        checksum = yield from view.hash()
    return HashKVResponse(hash=checksum, compact_revision=view.compacted, hash_revision=revision)
