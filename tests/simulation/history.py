"""What clients saw, checked against the one history that the members' watchers report.

Every answer names a revision, so no search for an order is needed: the revisions are the order.
"""

import itertools

from petcd.api.pb.kv_pb2 import Event
from tests.simulation.checks import Check

_require = Check.LINEARIZABILITY.require


class History:
    def __init__(self, clock):
        # The highest revision that any client has been shown.
        self.floor = 1
        # By revision: its events, when they were first reported, and after `verify` the keys.
        self.events = {}
        self.reported_s = {}
        self.states = [{}, {}]
        # Values whose writers were told that they were not written.
        self.refused = set()
        # The ranges that anybody has asked to delete.
        self.deletions = set()
        self._clock = clock
        self._values = itertools.count()
        self._claims = []

    def new_value(self):
        return b"v%d" % next(self._values)

    def record(self, revision, events, at_s=None):
        events = [(event.type, event.kv) for event in events]
        known = self.events.setdefault(revision, events)
        Check.WATCH_EVENTS.require(known == events, "two accounts of revision %d", revision)
        self.reported_s.setdefault(revision, self._clock.now_s if at_s is None else at_s)
        self.floor = max(self.floor, revision)

    def claim(self, revision, what, holds):
        """`holds(before, after)` is given the keys around that revision, once they are known."""
        self.floor = max(self.floor, revision)
        self._claims.append((revision, what, holds))

    def verify(self):
        """Returns the number of answers checked."""
        last = max(self.events, default=1)
        _require(last >= self.floor, "revision %d was acknowledged, and is lost", self.floor)
        Check.WATCH_EVENTS.require(len(self.events) == last - 1, "the history has a gap")
        states, values = self.states, set()
        for revision in range(2, last + 1):
            states.append(self._replay(revision, states[-1], values))
        for revision, what, holds in self._claims:
            fits = holds(states[revision - 1], states[revision])
            _require(fits, "%s does not fit revision %d", what, revision)
        return len(self._claims)

    def _replay(self, revision, before, values):
        state = dict(before)
        for kind, kv in self.events[revision]:
            old = state.pop(kv.key, None)
            if kind == Event.DELETE:
                _require(old, "revision %d deleted a missing key", revision)
                continue
            _require(kv.value not in values, "%s was written twice", kv.value)
            _require(kv.value not in self.refused, "%s was refused, and written", kv.value)
            values.add(kv.value)
            life = (old.create_revision, old.version + 1) if old else (revision, 1)
            _require((kv.create_revision, kv.version) == life, "the version of %s", kv.value)
            state[kv.key] = kv
        if deleted := before.keys() - state.keys():
            _require(self._explains(deleted, before), "nobody asked for revision %d", revision)
        return state

    def _explains(self, deleted, before):
        """They are all the keys of one lease, or of one range."""
        lease = before[min(deleted)].lease
        if lease and deleted == {key for key, kv in before.items() if kv.lease == lease}:
            return True
        return any(
            deleted == {key for key in before if start <= key < end}
            for start, end in self.deletions
        )
