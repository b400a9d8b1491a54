"""The events in the members' stores, read before `quota-compaction` can remove them.

That option waits for no watcher, so all of them may miss a revision, each with a proper error.
"""

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.state.mvcc import layout
from petcd.state.watch import events


class StoredEvents:
    def __init__(self, clock):
        self._clock = clock
        # By revision: its events, and when a member was first seen to have it.
        self.by_revision = {}

    def read(self, store):
        for revision in range(max(store.compacted + 1, 2), store.revision + 1):
            if revision not in self.by_revision:
                self.by_revision[revision] = list(_events(store, revision)), self._clock.now_s


def _events(store, revision):
    start = layout.location(revision)
    while start:
        changes, start = events.read(store, start, revision, limit=100)
        for _, _, row, deleted in changes:
            kv = KeyValue.FromString(unframed(row, layout.LINK_BYTES))
            yield Event(type=Event.DELETE if deleted else Event.PUT, kv=kv)
