"""Gets every change to every watcher, once and in order.

As in etcd, a watcher is either *synced*, and gets changes as they are applied (`publish`), or
*unsynced*, and is served from the history (`catch_up`). A watcher whose stream is congested becomes
unsynced, so a slow reader holds no memory.

A request that took several slices makes all watchers unsynced, since its events need slices too.
They are not to blame, so they are *protected*: no compaction cancels them until they have caught up
and read what they were sent, or have spent `GRACE_S` congested.

If the keys of an unsynced watcher have changed little, their versions are looked up by key. The
other unsynced watchers share one pass over the history, a `CatchUpBatch` at a time.
"""

from collections.abc import Callable, Iterator

from petcd.api.span import Span
from petcd.rare_paths import mark
from petcd.state.mvcc.store import Change, Store
from petcd.state.watch import catch_up, events
from petcd.state.watch.catch_up import CatchUpBatch
from petcd.state.watch.events import EventEncoder
from petcd.state.watch.watchers import EventOptions, EventSink, Watcher, WatcherIndex

GRACE_S = 5.0

# One slice of catching up hands at most this much to streams, which may have to copy it.
_DELIVERED_BYTES = 4 << 20
# One slice for synced watchers may hand over more, which keeps their latency low.
_DISPATCHED_BYTES = 8 << 20
# Each response counts as this much more toward both limits, for the time that sending it takes.
_RESPONSE_BYTES = 2 << 10
# If more than this is applied while a dispatch is under way, all watchers become unsynced.
_UNDISPATCHED_BYTES = 16 << 20
# Of this many batches, one starts at the watcher that has been unsynced the longest.
_BATCHES_PER_ROUND = 4

_Job = Callable[[], Iterator[None]]


class WatchFeed:
    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        """`wake` asks for a call of `catch_up`, soon."""
        self._store = store
        self._wake = wake
        self._synced = WatcherIndex()
        # The unsynced watchers, in the order in which they fell behind, and indexed by key.
        self._unsynced: dict[Watcher, None] = {}
        self._unsynced_index = WatcherIndex()
        # The unsynced watchers that `_serve_by_key` has yet to try.
        self._new: dict[Watcher, None] = {}
        # Each job does a slice in turn, so that a long history holds up only those who read it.
        self._jobs: dict[_Job, Iterator[None] | None] = dict.fromkeys(
            (self._serve_by_key, self._serve_near, self._serve_far)
        )
        self._far_batches = 0
        # While a dispatch takes several slices, these hold its generator, the revision before its
        # changes, the changes applied since, and the spans that still await any of those changes.
        self._dispatching: Iterator[None] | None = None
        self._dispatched_revision = 0
        self._undispatched: list[Change] = []
        self._undispatched_bytes = 0
        self._pending_spans: set[Span] = set()
        # The last revision whose request took several slices.
        self._long_revision = 0
        # The protected watchers, with the seconds of `GRACE_S` that each has left.
        self._protected: dict[Watcher, float] = {}
        # The revision that is pinned in the store for protected watchers and for a dispatch.
        self._pin: int | None = None

    def add(self, watcher: Watcher) -> None:
        if watcher.next_revision > self._store.revision:
            self._synced.add(watcher)
        else:
            self._add_unsynced(watcher)
            self._new[watcher] = None
            self._wake()

    def _add_unsynced(self, watcher: Watcher) -> None:
        self._unsynced[watcher] = None
        self._unsynced_index.add(watcher)

    def remove(self, watcher: Watcher) -> None:
        self._synced.discard(watcher)
        self._discard_unsynced(watcher)
        self._protected.pop(watcher, None)

    def _discard_unsynced(self, watcher: Watcher) -> None:
        self._unsynced.pop(watcher, None)
        self._unsynced_index.discard(watcher)
        self._new.pop(watcher, None)

    @property
    def live(self) -> bool:
        """Whether any watcher waits for the next change."""
        return bool(self._synced.groups)

    @property
    def slow_watchers(self) -> int:
        return len(self._unsynced)

    def is_unsynced(self, watcher: Watcher) -> bool:
        """Whether the watcher may be due events that it has not been sent."""
        return watcher in self._unsynced or watcher.span in self._pending_spans

    def resume(self) -> None:
        """Call it when a stream is no longer congested."""
        if self._unsynced:
            self._wake()

    def tick(self, elapsed_s: float) -> None:
        for watcher in list(self._protected):
            if watcher.sink.congested:
                self._protected[watcher] -= elapsed_s
                if self._protected[watcher] <= 0:
                    del self._protected[watcher]
            elif watcher not in self._unsynced:
                del self._protected[watcher]
        self._move_pin()

    def _move_pin(self) -> None:
        if self._pin is not None:
            self._store.pins.remove(self._pin)
        needed = [it.next_revision - 1 for it in self._protected if it in self._unsynced]
        if self._dispatching:
            needed.append(self._dispatched_revision)
        self._pin = min(needed, default=None)
        if self._pin is not None:
            self._store.pins.append(self._pin)

    def switch(self, store: Store) -> None:
        """A snapshot has replaced the store. The changes that it skipped are in its history."""
        first_missed = self._stop_dispatching(self._store.revision + 1)
        self._protected.clear()
        self._move_pin()
        if self._synced.groups:
            mark("snapshot: watchers cross it")
        self._store = store
        self._unsync_all(first_missed)
        self.resume()

    def interrupt(self) -> None:
        """Drops all watchers, since the store's next changes do not follow from its last ones."""
        self._stop_dispatching(0)
        for watcher in [*self._synced.all(), *self._unsynced]:
            self.remove(watcher)
            watcher.sink.on_interrupted(watcher)
        self._move_pin()

    def _unsync_all(self, first_missed: int) -> None:
        watchers, self._synced = self._synced.all(), WatcherIndex()
        for watcher in watchers:
            watcher.next_revision = max(watcher.next_revision, first_missed)
            self.add(watcher)

    # Synced watchers

    def publish(self) -> None:
        """Sends the synced watchers the events of what has just been applied."""
        store = self._store
        changes = store.take_changes()
        if changes and self._synced.groups:
            first = changes[0][1]
            if first == self._long_revision or self._undispatched_bytes > _UNDISPATCHED_BYTES:
                self._protected = dict.fromkeys(self._synced.all(), GRACE_S) | self._protected
                mark("watch: falls behind a long request")
                self._unsync_all(self._stop_dispatching(first))
            elif self._dispatching:
                self._undispatched += changes
                self._undispatched_bytes += sum(len(change[2]) for change in changes)
                self._pending_spans.update(group.span for group in self._synced.match(changes))
            else:
                self._undispatched = changes
                self._dispatch_slice()
            if self._protected:
                self._move_pin()
        if store.head > store.revision:
            self._long_revision = store.head

    def _dispatch_slice(self) -> None:
        if not self._dispatching:
            changes, self._undispatched, self._undispatched_bytes = self._undispatched, [], 0
            self._dispatching = self._dispatch(changes)
            self._dispatched_revision = changes[0][1] - 1
        if next(self._dispatching, True):
            self._dispatching = None
            if self._undispatched:
                self._dispatch_slice()
                return
            self._pending_spans.clear()
        else:
            mark("watch: told of a change in slices")
            self._wake()
        if self._dispatching or self._pin is not None:
            self._move_pin()

    def _stop_dispatching(self, next_revision: int) -> int:
        """Returns the first revision that a synced watcher may have missed."""
        if self._dispatching:
            next_revision = self._dispatched_revision + 1
        self._dispatching = None
        self._undispatched, self._undispatched_bytes = [], 0
        self._pending_spans = set()
        return next_revision

    def _dispatch(self, changes: list[Change]) -> Iterator[None]:
        # A compaction that was applied along with these changes has removed nothing yet.
        encoder = EventEncoder(self._store, changes, compacted=0)
        matches, after = self._synced.match(changes), changes[-1][1] + 1
        self._pending_spans = {group.span for group in matches}
        room_bytes, counts = _DISPATCHED_BYTES, self._store.counts
        for group, positions in matches.items():
            first = changes[positions[0]][1]
            size_bytes = _RESPONSE_BYTES + sum([len(changes[it][2]) for it in positions])
            shared: dict[EventOptions, list[bytes]] = {}
            for watcher in list(group.watchers):
                if room_bytes < 0:
                    room_bytes = _DISPATCHED_BYTES
                    yield
                room_bytes -= size_bytes
                if watcher not in group.watchers or watcher.next_revision >= after:
                    continue
                if watcher.sink.congested:
                    self._synced.discard(watcher)
                    watcher.next_revision = max(watcher.next_revision, first)
                    mark("watch: falls behind")
                    self._add_unsynced(watcher)
                    continue
                if watcher.next_revision > first:
                    due = encoder.select(positions, watcher.options, watcher.next_revision)
                elif watcher.options in shared:
                    due = shared[watcher.options]
                else:
                    due = shared[watcher.options] = encoder.select(
                        positions, watcher.options, first
                    )
                watcher.next_revision = after
                if due:
                    counts.events += len(due)
                    watcher.sink.deliver(watcher, due)

    # Unsynced watchers

    def catch_up(self) -> None:
        """Runs one slice of each job, in order: a watcher that one job leaves is for the next."""
        if self._dispatching:
            self._dispatch_slice()
        for job, unfinished in self._jobs.items():
            work = unfinished or job()
            self._jobs[job] = None if next(work, True) else work
            if self._jobs[job]:
                self._wake()

    def _serve_by_key(self) -> Iterator[None]:
        """Serves the watchers in `_new` whose keys have changed little, without a history scan."""
        new = sorted(self._new, key=lambda watcher: watcher.next_revision)
        # The oldest watcher of a span comes first, so what is read for it serves the others too.
        found: dict[Span, tuple[EventEncoder, range]] = {}
        busy: set[Span] = set()
        store = self._store
        store.effort = 0
        for watcher in new:
            if store.slice_exhausted():
                found.clear()
                yield
                # Watchers that were added meanwhile need another run of this job.
                self._wake()
                store = self._store
                store.effort = 0
            if watcher not in self._new or watcher.sink.congested:
                continue
            del self._new[watcher]
            self._wake()
            span, first = watcher.span, watcher.next_revision
            if first <= max(store.compacted, 0) or span in busy:
                continue
            if span not in found:
                if (changes := events.read_by_key(store, span, first)) is None:
                    busy.add(span)
                    continue
                found[span] = EventEncoder(store, changes, store.compacted), range(len(changes))
            encoder, positions = found[span]
            due = encoder.select(positions, watcher.options, first)
            store.effort += 1 + len(positions) // 20 + sum(map(len, due)) // (4 << 10)
            if due:
                mark("watch: catches up by key")
            self._advance(watcher, due, store.revision)
        if self._protected:
            self._move_pin()

    def _serve_near(self) -> Iterator[None]:
        if ready := self._ready(near=True):
            yield from self._serve_batch(ready, min(ready.values()))

    def _serve_far(self) -> Iterator[None]:
        """Goes on from the oldest revision needed, and takes each watcher along as it gets there.

        With that rule alone, a series of new watchers from further back would starve the others.
        """
        if ready := self._ready(near=False):
            self._far_batches += 1
            fair = self._far_batches % _BATCHES_PER_ROUND == 0
            first = next(iter(ready.values())) if fair else min(ready.values())
            yield from self._serve_batch(ready, first)

    def _ready(self, *, near: bool) -> dict[Watcher, int]:
        """The watchers that can be served, with their next revision. Near ones need one slice."""
        store, ready = self._store, {}
        boundary = store.revision - events.CATCH_UP_CHANGES
        for watcher in [it for it in self._unsynced if (it.next_revision > boundary) == near]:
            if watcher in self._new or watcher not in self._unsynced or watcher.sink.congested:
                continue
            if watcher.next_revision < store.compacted and watcher not in self._protected:
                self.remove(watcher)
                mark("watch: overtaken by a compaction")
                watcher.sink.on_compacted(watcher, store.compacted)
            else:
                ready[watcher] = watcher.next_revision
        return ready

    def _serve_batch(self, ready: dict[Watcher, int], first: int) -> Iterator[None]:
        """Serves some whole revisions, from `first` on, to all who need them."""
        store = self._store
        served = {watcher: needed for watcher, needed in ready.items() if needed >= first}
        compacted = store.compacted if self._pin is None else min(store.compacted, self._pin)
        if first < store.compacted:
            mark("watch: spared by a compaction")
        batch = CatchUpBatch(store, compacted, served)
        last = yield from batch.read(first, self._unsynced_index)
        # A stream that is not congested takes up to BATCH_BYTES for all its watchers together.
        # Otherwise the batch would be read again for every few of them.
        credits_bytes: dict[EventSink, int] = {}
        room_bytes = _DELIVERED_BYTES
        for watcher, needed in served.items():
            if needed > last or watcher not in self._unsynced or watcher.next_revision != needed:
                continue
            if due := batch.due(watcher):
                sink, size_bytes = watcher.sink, sum(map(len, due))
                if credits_bytes.get(sink, 0) < size_bytes:
                    if sink.congested:
                        continue
                    credits_bytes[sink] = catch_up.BATCH_BYTES
                credits_bytes[sink] -= size_bytes
                room_bytes -= size_bytes
                store.counts.events += batch.joined(watcher)
            room_bytes -= _RESPONSE_BYTES
            self._advance(watcher, due, last)
            if room_bytes < 0:
                room_bytes = _DELIVERED_BYTES
                yield
        self._move_pin()
        self.resume()

    def _advance(self, watcher: Watcher, due: list[bytes], last: int) -> None:
        """Sends the watcher its events up to the revision `last`."""
        if due:
            self._store.counts.events += len(due)
            watcher.sink.deliver(watcher, due)
        watcher.next_revision = last + 1
        if last >= self._store.revision and watcher in self._unsynced:
            self._discard_unsynced(watcher)
            self._synced.add(watcher)
