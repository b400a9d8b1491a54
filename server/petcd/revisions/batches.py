"""Cuts a run of events into messages of a size that suits one entry of a log."""

from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Change, Revisions

BATCH_BYTES = 1 << 20
# An event takes about as long to apply as this many bytes do.
_EVENT_BYTES = 256


class Batcher:
    def __init__(self, after: int) -> None:
        # The revision of the last event that was added.
        self.revision = after
        self._open = Change(revisions=Revisions(after=after))
        self._size_bytes = 0
        self._ready: list[Change] = []

    def add(self, event: Event, place: int | None = None) -> None:
        revision, batch = event.kv.mod_revision, self._open.revisions
        if revision != self.revision:
            if self._size_bytes >= BATCH_BYTES or batch.part:
                batch = self._cut(more=False)
        elif self._size_bytes >= 2 * BATCH_BYTES:
            batch = self._cut(more=True)
        self.revision = revision
        batch.events.append(event)
        if place is not None:
            batch.places.append(place)
        self._size_bytes += event.ByteSize() + _EVENT_BYTES

    def extend(self, events: list[Event], most_bytes: int) -> None:
        """Events that all fit in the open batch are added without a look at each."""
        size_bytes = most_bytes + len(events) * _EVENT_BYTES
        if not events or self._open.revisions.part or self._size_bytes + size_bytes > BATCH_BYTES:
            for event in events:
                self.add(event)
            return
        self._open.revisions.events.extend(events)
        self._size_bytes += size_bytes
        self.revision = events[-1].kv.mod_revision

    def take(self, *, whole: bool) -> list[Change]:
        """The batches that are full. With `whole`, the last revision has all its events."""
        if whole and self._size_bytes:
            self._cut(more=False)
        ready, self._ready = self._ready, []
        return ready

    def _cut(self, *, more: bool) -> Revisions:
        batch = self._open.revisions
        batch.more = more
        self._ready.append(self._open)
        after, part = (batch.after, batch.part + 1) if more else (self.revision, 0)
        self._open, self._size_bytes = Change(revisions=Revisions(after=after, part=part)), 0
        return self._open.revisions
