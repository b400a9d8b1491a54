"""Gets every change to every watcher, once and in order.

A watcher is either *current*, and told of changes as they are applied, or *behind*, and served
from disk. One whose stream is congested falls behind, so a slow reader holds no memory. All
fall behind for a request that was too long for one slice, since its events are too.

That is no fault of theirs, so they are *spared*: no compaction overtakes them until they have
caught up and read what they were sent, or have spent `GRACE_S` congested.
"""

from collections.abc import Callable, Generator, Iterator

from petcd.api.span import Span
from petcd.mvcc import events, layout
from petcd.mvcc.events import Events
from petcd.mvcc.store import Change, Store
from petcd.mvcc.watchers import View, Watcher, Watchers

GRACE_S = 5.0

# How much one slice hands to streams, which may have to copy it.
_DELIVERED_BYTES = 4 << 20

# Watchers that are equal in this are due the same events.
_Demand = tuple[Span, View, int]


def _demand(watcher: Watcher) -> _Demand:
    return watcher.span, watcher.view, watcher.next_revision


class Feed:
    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        """`wake` asks for a call of `catch_up`, soon."""
        self._store = store
        self._wake = wake
        self._current = Watchers()
        self._behind: dict[Watcher, None] = {}
        self._stretch: Iterator[None] | None = None
        # The last revision that was seen half written.
        self._long_revision = 0
        # With the grace that each has left, in seconds.
        self._spared: dict[Watcher, float] = {}
        # Pinned in the store, while any of them is behind: they need only what follows it.
        self._pin: int | None = None

    def add(self, watcher: Watcher) -> None:
        if watcher.next_revision > self._store.revision:
            self._current.add(watcher)
        else:
            self._behind[watcher] = None
            self._wake()

    def remove(self, watcher: Watcher) -> None:
        self._current.discard(watcher)
        self._behind.pop(watcher, None)
        self._spared.pop(watcher, None)

    @property
    def live(self) -> bool:
        """Some watcher waits for the next change."""
        return bool(self._current)

    def is_behind(self, watcher: Watcher) -> bool:
        return watcher in self._behind

    def resume(self) -> None:
        """A stream is no longer congested."""
        if self._behind:
            self._wake()

    def tick(self, elapsed_s: float) -> None:
        for watcher in list(self._spared):
            if watcher.outlet.congested:
                self._spared[watcher] -= elapsed_s
                if self._spared[watcher] <= 0:
                    del self._spared[watcher]
            elif watcher not in self._behind:
                del self._spared[watcher]
        self._move_pin()

    def _move_pin(self) -> None:
        if self._pin is not None:
            self._store.pins.remove(self._pin)
        needed = (it.next_revision - 1 for it in self._spared if it in self._behind)
        self._pin = min(needed, default=None)
        if self._pin is not None:
            self._store.pins.append(self._pin)

    def switch(self, store: Store) -> None:
        """A snapshot has replaced the store. The changes that it skipped are in its history."""
        first_missed = self._store.revision + 1
        self._spared.clear()
        self._move_pin()
        self._store = store
        self._fall_behind(first_missed)
        self.resume()

    def _fall_behind(self, first_missed: int) -> None:
        watchers, self._current = self._current.all(), Watchers()
        for watcher in watchers:
            watcher.next_revision = max(watcher.next_revision, first_missed)
            self.add(watcher)

    def publish(self) -> None:
        """Tell the current watchers of what has just been applied."""
        store = self._store
        changes = store.take_changes()
        if changes and self._current:
            if changes[0][1] == self._long_revision:
                self._spared = dict.fromkeys(self._current.all(), GRACE_S) | self._spared
                self._fall_behind(self._long_revision)
            else:
                self._dispatch(changes)
            if self._spared:
                self._move_pin()
        if store.head > store.revision:
            self._long_revision = store.head

    def _dispatch(self, changes: list[Change]) -> None:
        # A compaction applied along with them has removed nothing yet.
        encoder = Events(self._store, changes, compacted=0)
        for audience, positions in self._current.match(changes).items():
            first = changes[positions[0]][1]
            shared: dict[View, list[bytes]] = {}
            for watcher in list(audience.watchers):
                if watcher.outlet.congested:
                    self._current.discard(watcher)
                    watcher.next_revision = max(watcher.next_revision, first)
                    self._behind[watcher] = None
                    continue
                if watcher.next_revision > first:
                    due = encoder.select(positions, watcher.view, watcher.next_revision)
                elif watcher.view in shared:
                    due = shared[watcher.view]
                else:
                    due = shared[watcher.view] = encoder.select(positions, watcher.view, first)
                if due:
                    watcher.outlet.deliver(watcher, due)

    def catch_up(self) -> None:
        """Do one slice of serving those that are behind."""
        stretch, self._stretch = self._stretch or self._serve_stretch(), None
        for _ in stretch:
            self._stretch = stretch
            self._wake()
            break

    def _serve_stretch(self) -> Iterator[None]:
        """Serve some whole revisions to all who need them, taking the watchers in turns."""
        store = self._store
        ready = []
        for watcher in list(self._behind):
            if watcher.outlet.congested:
                continue
            if watcher.next_revision < store.compacted and watcher not in self._spared:
                self.remove(watcher)
                watcher.outlet.overtaken(watcher, store.compacted)
            else:
                ready.append(watcher)
        if not ready:
            return
        first = ready[0].next_revision
        changes, start = events.read(store, layout.location(max(first, 0)), store.revision)
        last = changes[-1][1] if changes else store.revision
        served = [watcher for watcher in ready if first <= watcher.next_revision <= last + 1]
        compacted = store.compacted if self._pin is None else min(store.compacted, self._pin)
        due = yield from _gather(store, compacted, served, changes, start, last)
        room_bytes = _DELIVERED_BYTES
        for watcher in served:
            if watcher not in self._behind:
                continue
            own = due.get(_demand(watcher))
            if own and watcher.outlet.congested:
                continue
            if own:
                watcher.outlet.deliver(watcher, own)
                room_bytes -= sum(map(len, own))
            if watcher in self._behind:
                del self._behind[watcher]
                watcher.next_revision = last + 1
                self.add(watcher)
            if room_bytes < 0:
                room_bytes = _DELIVERED_BYTES
                yield
        self._move_pin()
        self.resume()


def _gather(
    store: Store,
    compacted: int,
    served: list[Watcher],
    changes: list[Change],
    start: bytes,
    last: int,
) -> Generator[None, None, dict[_Demand, list[bytes]]]:
    """The events for `changes`, and for what the revision `last` still holds from `start` on."""
    watchers = Watchers(served)
    due: dict[_Demand, list[bytes]] = {}
    slices = 0
    store.pins.append(compacted)
    while changes:
        encoder = Events(store, changes, compacted)
        for audience, positions in watchers.match(changes).items():
            for demand in dict.fromkeys(map(_demand, audience.watchers)):
                selected = encoder.select(positions, *demand[1:])
                due.setdefault(demand, []).extend(events.runs(selected) if slices else selected)
        changes, start = events.read(store, start, last)
        slices += 1
        if changes:
            yield
    store.pins.remove(compacted)
    return due
