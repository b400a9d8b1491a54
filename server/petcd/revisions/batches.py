"""Cuts a run of events into messages of a size that suits one entry of a log."""

from bisect import bisect_right
from itertools import accumulate

from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Change, EncodedEvents, Revisions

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

    def extend(self, events: list[bytes], revisions: list[int]) -> None:
        """Like `add` for each of these encoded events. Only those at a cut are looked at."""
        ends = list(accumulate([len(it) + _EVENT_BYTES for it in events], initial=0))
        done = 0
        while done < len(events):
            stop = bisect_right(ends, ends[done] + BATCH_BYTES - self._size_bytes) - 1
            if stop <= done or self._open.revisions.part:
                self.add(Event.FromString(events[done]))
                done += 1
                continue
            run = EncodedEvents(of_revisions=events[done:stop])
            self._open.revisions.MergeFromString(run.SerializeToString())
            self._size_bytes += ends[stop] - ends[done]
            self.revision, done = revisions[stop - 1], stop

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
