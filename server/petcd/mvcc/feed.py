"""Gets every change to every watcher, once and in order.

A watcher is either *current*, and told of changes as they are applied, or *behind*, and served
from disk. One whose stream is congested falls behind, so a slow reader holds no memory.
"""

from collections.abc import Callable

from petcd.api.encoding import framed, unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.mvcc import layout
from petcd.mvcc.layout import LINK_BYTES, NO_LINK
from petcd.mvcc.store import Change, Store
from petcd.mvcc.watchers import View, Watcher, Watchers
from petcd.storage.protocols import VERSIONS

CATCH_UP_CHANGES = 1000

_EVENTS, _DELETE, _PREV_KV = b"\x5a", b"\x08\x01", b"\x1a"


class _Events:
    """Encodes each change at most once with its previous value, and once without."""

    def __init__(self, store: Store, changes: list[Change], compacted: int) -> None:
        self._store = store
        self._compacted = compacted
        self._changes = changes
        self._encoded: tuple[dict[int, bytes], dict[int, bytes]] = ({}, {})

    def select(self, positions: list[int], view: View, first_revision: int) -> list[bytes]:
        encoded = self._encoded[view.prev_kv]
        events = []
        for position in positions:
            _, revision, row, deleted = self._changes[position]
            if revision < first_revision or not (view.deletes if deleted else view.puts):
                continue
            if position not in encoded:
                event = _DELETE + row[LINK_BYTES:] if deleted else row[LINK_BYTES:]
                if view.prev_kv:
                    event += self._previous(revision, row)
                encoded[position] = framed(_EVENTS, event)
            events.append(encoded[position])
        return events

    def _previous(self, revision: int, row: bytes) -> bytes:
        """The key as of the revision before, which one Txn may have changed twice since."""
        if revision <= self._compacted:
            return b""
        while (link := row[:LINK_BYTES]) != NO_LINK:
            row = self._store.row(link)
            if layout.revision_of(link) < revision:
                return _PREV_KV + row[LINK_BYTES + 1 :]
        return b""


class Feed:
    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        """`wake` asks for a call of `catch_up`, soon."""
        self._store = store
        self._wake = wake
        self._current = Watchers()
        self._behind: dict[Watcher, None] = {}

    def add(self, watcher: Watcher) -> None:
        if watcher.next_revision > self._store.revision:
            self._current.add(watcher)
        else:
            self._behind[watcher] = None
            self._wake()

    def remove(self, watcher: Watcher) -> None:
        self._current.discard(watcher)
        self._behind.pop(watcher, None)

    def is_behind(self, watcher: Watcher) -> bool:
        return watcher in self._behind

    def resume(self) -> None:
        """A stream is no longer congested."""
        if self._behind:
            self._wake()

    def switch(self, store: Store) -> None:
        """A snapshot has replaced the store. The changes that it skipped are in its history."""
        watchers, self._current = self._current.all(), Watchers()
        first_missed = self._store.revision + 1
        self._store = store
        for watcher in watchers:
            watcher.next_revision = max(watcher.next_revision, first_missed)
            self.add(watcher)
        self.resume()

    def publish(self) -> None:
        """Tell the current watchers of what has just been applied."""
        store = self._store
        changes, store.changes = store.changes, []
        if changes and self._current:
            # A compaction applied along with them has removed nothing yet.
            for watcher, revision in self._dispatch(self._current, changes, compacted=0):
                self._current.discard(watcher)
                watcher.next_revision = max(watcher.next_revision, revision)
                self._behind[watcher] = None

    def _dispatch(
        self, watchers: Watchers, changes: list[Change], compacted: int
    ) -> list[tuple[Watcher, int]]:
        """Returns those that were too congested, each with the first revision that it missed."""
        encoder = _Events(self._store, changes, compacted)
        missed = []
        for audience, positions in watchers.match(changes).items():
            first = changes[positions[0]][1]
            shared: dict[View, list[bytes]] = {}
            for watcher in list(audience.watchers):
                if watcher.outlet.congested:
                    missed.append((watcher, first))
                    continue
                if watcher.next_revision > first:
                    events = encoder.select(positions, watcher.view, watcher.next_revision)
                elif watcher.view in shared:
                    events = shared[watcher.view]
                else:
                    events = shared[watcher.view] = encoder.select(positions, watcher.view, first)
                if events:
                    watcher.outlet.deliver(watcher, events)
        return missed

    def catch_up(self) -> None:
        """Serve one stretch of history to all who need it, taking the watchers in turns."""
        store = self._store
        ready = []
        for watcher in list(self._behind):
            if watcher.outlet.congested:
                continue
            if watcher.next_revision < store.compacted:
                self.remove(watcher)
                watcher.outlet.overtaken(watcher, store.compacted)
            else:
                ready.append(watcher)
        if not ready:
            return
        first = ready[0].next_revision
        changes, last = self._read(first)
        served = [watcher for watcher in ready if first <= watcher.next_revision <= last + 1]
        missed = dict(self._dispatch(Watchers(served), changes, store.compacted))
        for watcher in served:
            if watcher not in self._behind:
                continue
            del self._behind[watcher]
            watcher.next_revision = max(watcher.next_revision, missed.get(watcher, last + 1))
            self.add(watcher)
        self.resume()

    def _read(self, first: int) -> tuple[list[Change], int]:
        """Whole revisions from `first` on, and the last of them."""
        store = self._store
        first = max(first, 0)
        end = layout.location(store.revision + 1)
        rows = store.buffer.scan(VERSIONS, layout.location(first), end, CATCH_UP_CHANGES)
        if not rows:
            return [], store.revision
        last = layout.revision_of(rows[-1][0])
        end = layout.location(last + 1)
        while rest := store.buffer.scan(VERSIONS, rows[-1][0] + b"\0", end, CATCH_UP_CHANGES):
            rows += rest
        changes = []
        for _, row in rows:
            kv = KeyValue.FromString(unframed(row, LINK_BYTES))
            changes.append((kv.key, kv.mod_revision, row, not kv.version))
        return changes, last
