"""What clients saw, checked against the one history that the members' watchers report.

Every answer names a revision, so no search for an order is needed: the revisions are the order.
"""

from petcd.api.pb.kv_pb2 import Event


class History:
    def __init__(self):
        # The highest revision that any client has been shown.
        self.floor = 1
        self.events = {}
        self._claims = []

    def saw(self, revision):
        self.floor = max(self.floor, revision)

    def record(self, revision, events):
        events = [(event.type, event.kv) for event in events]
        assert self.events.setdefault(revision, events) == events, f"revision {revision} differs"

    def claim(self, revision, check):
        """`check(before, after)` is given the keys around that revision, once they are known."""
        self.saw(revision)
        self._claims.append((revision, check))

    def verify(self):
        last = max(self.events, default=1)
        assert last >= self.floor, f"revision {self.floor} was acknowledged, and is lost"
        assert sorted(self.events) == list(range(2, last + 1)), "the history has a gap"
        states, values = [{}, {}], set()
        for revision in range(2, last + 1):
            state = dict(states[-1])
            for kind, kv in self.events[revision]:
                old = state.pop(kv.key, None)
                if kind == Event.DELETE:
                    assert old, "a missing key was deleted"
                    continue
                assert kv.value not in values, f"{kv.value} was written twice"
                values.add(kv.value)
                life = (old.create_revision, old.version + 1) if old else (revision, 1)
                assert (kv.create_revision, kv.version) == life
                state[kv.key] = kv
            states.append(state)
        for revision, check in self._claims:
            check(states[revision - 1], states[revision])
        return len(self._claims)
