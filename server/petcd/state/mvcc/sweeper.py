"""Removes compacted versions, a slice at a time.

It walks the changes up to the compacted revision and drops what each one replaced, so its cost
follows the number of writes, not the number of keys. Each member sweeps at its own pace.
"""

from collections.abc import Generator
from struct import Struct

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import LINK_BYTES, LOCATION, LOCATION_BYTES, NO_LINK
from petcd.state.mvcc.store import Store
from petcd.storage.protocols import KEYS, META, VERSIONS

_PROGRESS_KEY = b"sweep"
_PROGRESS = Struct(f">qq{LOCATION_BYTES}s")
# `Index.forget` goes through this many generations in the time that sweeping one row takes.
_GENERATIONS_PER_ROW = 50
_SEARCHED_ROWS = 2000


class Sweeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        stored = store.buffer.get(META, _PROGRESS_KEY)
        progress = _PROGRESS.unpack(stored) if stored else (-1, -1, layout.location(0))
        # The last pass ended at `finished`. This one goes up to `_target`, and is past `_position`.
        self.finished: int = progress[0]
        self._target: int = progress[1]
        self._position: bytes = progress[2]
        # The key from which the index may still hold generations that this pass removes.
        self._index_position: bytes | None = b""

    @property
    def pending(self) -> bool:
        return self.finished < self._store.compacted

    @property
    def held_back(self) -> bool:
        """An unfinished read needs versions that this pass would remove."""
        pins = self._store.pins
        return bool(pins) and min(pins) < self._target

    def skip_to(self, revision: int) -> None:
        """For a new store, whose changes up to this revision replace and delete nothing."""
        self.finished = self._target = max(revision, self.finished)

    def step(self, limit: int) -> None:
        """Sweeps up to `limit` changes. Its removals and its progress are saved together."""
        store = self._store
        if self._target == self.finished:
            self._target = store.compacted
            self._index_position = b""
            # The last pass kept the deletions at its target revision, so this one starts there.
            self._position = layout.location(max(self.finished, 1) - 1)
        assert self.finished <= self._target <= store.compacted, (self.finished, self._target)
        if self.held_back:
            return
        end = layout.location(self._target + 1)
        rows = store.buffer.scan(VERSIONS, self._position + b"\0", end, limit)
        for location, row in rows:
            self._sweep(location, row)
        if self._index_position is not None:
            self._index_position = store.index.forget(
                self._target, self._index_position, _GENERATIONS_PER_ROW * limit
            )
        if rows:
            self._position = rows[-1][0]
        elif self._index_position is None:
            self.finished = self._target
        progress = _PROGRESS.pack(self.finished, self._target, self._position)
        store.buffer.tables[META][_PROGRESS_KEY] = progress

    def _sweep(self, location: bytes, row: bytes) -> None:
        link = row[:LINK_BYTES]
        if link == NO_LINK:
            return
        revision = layout.revision_of(location)
        encoded = unframed(row, LINK_BYTES)
        kv = KeyValue.FromString(encoded)
        if revision > self.finished:
            self._drop(kv.key, link[:LOCATION_BYTES], int.from_bytes(link[LOCATION_BYTES:]))
        # A watch may still start at the compacted revision, and must see a deletion there.
        if not kv.version and revision < self._target:
            self._drop(kv.key, location, layout.size_of(kv.key, encoded))

    def _drop(self, key: bytes, location: bytes, size_bytes: int) -> None:
        tables, accounts = self._store.buffer.tables, self._store.accounts
        row = layout.row_of(key, *LOCATION.unpack(location))
        tables[VERSIONS][location] = tables[KEYS][row] = None
        if accounts.all and (account := accounts.of(key)):
            account.swept(row, layout.revision_of(location), size_bytes)
        self._store.used_bytes -= size_bytes
        self._store.counts.compacted_versions += 1


def revision_that_frees(store: Store, wanted_bytes: int) -> Generator[None, None, int]:
    """The first revision whose compaction frees `wanted_bytes`, or else the current one.

    The store must have been swept. The caller must give up if it is compacted between two slices.
    """
    last = store.revision
    start, end = layout.location(max(store.compacted, 0)), layout.location(last + 1)
    for rows in store.buffer.pages(VERSIONS, start, end, _SEARCHED_ROWS):
        for location, row in rows:
            if row.startswith(NO_LINK):
                continue
            encoded = unframed(row, LINK_BYTES)
            if not (kv := KeyValue.FromString(encoded)).version:
                wanted_bytes -= layout.size_of(kv.key, encoded)
            if (revision := layout.revision_of(location)) > store.compacted:
                wanted_bytes -= int.from_bytes(row[LOCATION_BYTES:LINK_BYTES])
                if wanted_bytes <= 0:
                    return revision
        yield
    return last
