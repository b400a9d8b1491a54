"""Watchers that read slowly now and then. Those that watch every key report the history."""

import itertools

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import Event
from tests.simulation.calls import Call
from tests.simulation.checks import Check
from tests.simulation.clients import ROOT
from tests.simulation.traffic.keys import EVERYTHING, KEYS

_TEND_EVERY_S = 0.4

_require = Check.WATCH_EVENTS.require


class Watch:
    """A stream with one watcher on it."""

    def __init__(self, history, host, request):
        self.whole = request.range_end == b"\0"
        self._history = history
        self._request = request
        self._first = request.start_revision
        # It has been told that it has had everything up to here.
        self.through = self._first - 1
        self.was_compacted = False
        self._events = []
        # The revisions of events that came when their member had compacted the previous values.
        self._without_previous = set()
        self._node = host.node
        create = pb.WatchRequest(create_request=request)
        self.call = Call(host, "Watch.Watch", create, self._on_message, **ROOT)

    def _on_message(self, response):
        if response.canceled:
            needed = response.compact_revision > self.through + 1
            _require(needed, "a watch was dropped for nothing: %s", response)
            self.was_compacted = True
            self.call.finish()
        elif response.created:
            if not self._first:
                self.through = response.header.revision
                self._first = self.through + 1
        elif not response.events:
            self._progress(response.header.revision)
        for revision, group in itertools.groupby(response.events, lambda it: it.kv.mod_revision):
            in_order = revision == self.through + 1 if self.whole else revision > self.through
            _require(in_order, "a watch went from revision %d to %d", self.through, revision)
            self.through, events = revision, list(group)
            self._events += events
            if revision <= self._node.machine.store.compacted:
                self._without_previous.add(revision)
            if self.whole:
                self._history.record(revision, events)

    def _progress(self, revision):
        true = revision == self.through if self.whole else revision >= self.through
        Check.WATCH_PROGRESS.require(true, "%d, with events up to %d", revision, self.through)
        self.through = revision

    def _wants(self, kind, kv):
        request = self._request
        end = request.range_end or request.key + b"\0"
        filtered = request.NODELETE if kind == Event.DELETE else request.NOPUT
        return filtered not in request.filters and (self.whole or request.key <= kv.key < end)

    def verify(self):
        history = self._history
        if not self.whole:
            due = [
                event
                for revision in range(max(self._first, 2), self.through + 1)
                for event in history.events[revision]
                if self._wants(*event)
            ]
            got = [(event.type, event.kv) for event in self._events]
            _require(got == due, "a watch had other events up to revision %d", self.through)
        for event in self._events:
            revision = event.kv.mod_revision
            previous = history.states[revision - 1].get(event.kv.key)
            if event.HasField("prev_kv"):
                _require(event.prev_kv == previous, "a wrong prev_kv at revision %d", revision)
            elif self._request.prev_kv and revision not in self._without_previous:
                _require(previous is None, "no prev_kv at revision %d", revision)


class Watches:
    def __init__(self, clients):
        self._clients = clients
        self._rng = clients.rng
        self._all = []
        # By member, and whether they watch every key.
        self._open = {}
        self._tend()

    def _tend(self):
        clients = self._clients
        clients.clock.after(_TEND_EVERY_S, self._tend)
        for host in clients.serving():
            for whole in (True, False):
                watch = self._open.get((host.id, whole))
                if watch and watch.call.alive:
                    self._poke(watch.call)
                elif not host.node.replica.is_learner and (whole or self._rng.random() < 0.1):
                    request = self._everything(host) if whole else self._some_keys()
                    watch = self._open[host.id, whole] = Watch(clients.history, host, request)
                    self._all.append(watch)

    def _poke(self, call):
        congested = not self._clients.stopped and self._rng.random() < (
            0.6 if call.congested else 0.1
        )
        if congested != call.congested:
            call.set_congested(congested)
        if self._rng.random() < 0.3:
            call.write(pb.WatchRequest(progress_request={}))

    def _everything(self, host):
        reported = next(n for n in itertools.count(2) if n not in self._clients.history.events)
        # It starts before what this member lost in a crash, which must then be reported again.
        start = min(reported, host.node.machine.store.revision + 1) - self._rng.randrange(5)
        start = max(start, host.node.machine.store.compacted, 2)
        return pb.WatchCreateRequest(**EVERYTHING, start_revision=start, prev_kv=True)

    def _some_keys(self):
        rng = self._rng
        key, end = sorted(rng.sample(KEYS, 2))
        return pb.WatchCreateRequest(
            key=key,
            range_end=rng.choice([b"", end, end]),
            start_revision=rng.choice(
                [0, max(self._clients.history.floor + rng.randint(-9, 3), 1)]
            ),
            filters=rng.choice([[], [], ["NOPUT"], ["NODELETE"]]),
            prev_kv=rng.random() < 0.5,
            progress_notify=True,
        )

    def have_reached(self, hosts, revision):
        watches = [self._open.get((host.id, True)) for host in hosts]
        return all(it and it.call.alive and it.through == revision for it in watches)

    def verify(self):
        for watch in self._all:
            watch.verify()
