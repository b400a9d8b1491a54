"""Many watchers on a few streams that clog, against a list of events, with every slice tiny."""

from random import Random

import pytest

from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.rpc_pb2 import WatchResponse
from petcd.api.span import Span
from petcd.state.machine import StateMachine
from petcd.state.mvcc import index
from petcd.state.slices import finish
from petcd.state.watch import catch_up, events, feed, watchers
from petcd.state.watch.feed import WatchFeed
from petcd.state.watch.watchers import EventOptions, Watcher
from tests.harness.soak import first_by_default
from tests.simulation.disk import Database

# The length of the last one takes two bytes to encode.
NAMES = [*(b"%02d" % n for n in range(12)), b"9" * 200]
_SMALL_LIMITS = (
    (events, "CATCH_UP_CHANGES", (1, 4, 20)),
    (events, "_LOOKED_UP_KEYS", (0, 3)),
    (catch_up, "BATCH_SLICES", (1, 3)),
    (catch_up, "BATCH_BYTES", (1, 300)),
    (catch_up, "_SELECTED_EVENTS", (1,)),
    (feed, "_DELIVERED_BYTES", (1,)),
    (feed, "_DISPATCHED_BYTES", (1, 5000)),
    (feed, "_UNDISPATCHED_BYTES", (100,)),
    (watchers, "_MANY", (2,)),
    (index, "BLOCK_GENERATIONS", (4,)),
)


class Stream:
    def __init__(self, rng):
        self.congested, self._rng = False, rng
        self.seen, self.compacted = {}, {}

    def deliver(self, watcher, due):
        for event in WatchResponse.FromString(b"".join(due)).events:
            previous = event.prev_kv.value if event.HasField("prev_kv") else None
            deleted = event.type == Event.DELETE
            self.seen[watcher].append((event.kv.mod_revision, event.kv.key, deleted, previous))
        self.congested |= self._rng.random() < 0.05

    def on_compacted(self, watcher, compacted):
        self.compacted[watcher] = compacted


class World:
    def __init__(self, rng):
        self.rng, self.woken = rng, False
        self.machine = finish(StateMachine.load(Database([{}, {}, {}])))
        self.store = self.machine.store
        self.feed = WatchFeed(self.store, lambda: setattr(self, "woken", True))
        self.streams = [Stream(rng) for _ in range(4)]
        self.values, self.history, self.firsts = {}, [], {}

    def write(self):
        store, revision = self.store, self.store.revision + 1
        for key in self.rng.sample(NAMES, self.rng.choice([1, 1, 1, 6])):
            previous = self.values.pop(key, None)
            deleted = previous is not None and self.rng.random() < 0.3
            if deleted:
                store.delete([key])
            else:
                self.values[key] = b"%d" % revision
                store.put(key, self.values[key], 0)
            self.history.append((revision, key, deleted, previous))
            # As a long request is, it is seen half written.
            if self.rng.random() < 0.02:
                self.feed.publish()
                self.turn()
        store.end_request()
        self.feed.publish()

    def watch(self):
        rng, revision = self.rng, self.store.revision
        low, high = sorted(rng.sample(NAMES, 2))
        span = Span.of(low, rng.choice([b"", high, b"\0"]))
        view = EventOptions(rng.random() < 0.5, rng.random() < 0.8, rng.random() < 0.8)
        first = rng.choice([revision + 1, rng.randint(max(self.store.compacted, 1), revision + 5)])
        stream = rng.choice(self.streams)
        watcher = Watcher(0, stream, span, view, first)
        stream.seen[watcher], self.firsts[watcher] = [], first
        self.feed.add(watcher)

    def turn(self):
        if self.woken:
            self.woken = False
            self.feed.catch_up()

    def drain(self):
        for stream in self.streams:
            if stream.congested:
                stream.congested = False
                self.feed.resume()

    def compact(self):
        if self.store.revision - 30 > max(self.store.compacted, 0):
            self.store.compact(self.store.revision - self.rng.randrange(30))

    def sweep(self):
        assert self.machine.save()
        if self.machine.sweeper.pending:
            self.machine.sweeper.step(20)

    def check(self):
        """Whoever is not said to be behind has had everything, and the others a first part."""
        for watcher, first in self.firsts.items():
            view, seen = watcher.options, watcher.sink.seen[watcher]
            due = [
                (revision, key, deleted, previous if view.prev_kv else None)
                for revision, key, deleted, previous in self.history
                if revision >= first
                and watcher.span.holds(key)
                and (view.deletes if deleted else view.puts)
            ]
            if not (self.feed.is_unsynced(watcher) or watcher in watcher.sink.compacted):
                assert len(seen) == len(due)
            for got, event in zip(seen, due[: len(seen)], strict=True):
                # What a change at the compacted revision replaced may be gone.
                assert got == event or (
                    got[0] <= self.store.compacted and got == (*event[:3], None)
                )


@pytest.mark.parametrize("seed", first_by_default(10, range(30)))
def test_each_watcher_gets_its_events_once_and_in_order(seed, monkeypatch):
    rng = Random(seed)
    for module, name, values in _SMALL_LIMITS:
        if rng.random() < 0.6:
            monkeypatch.setattr(module, name, rng.choice(values))
    world = World(rng)
    odds = {world.write: 20, world.turn: 40, world.watch: 4, world.drain: 5, world.sweep: 5}
    odds |= {world.compact: 0.3, world.check: 1}
    for step in rng.choices(list(odds), list(odds.values()), k=600):
        step()
    while world.drain() or world.woken:
        world.turn()
    assert not any(map(world.feed.is_unsynced, world.firsts))
    world.check()
    world.feed.tick(0)
    assert world.store.pins == []
