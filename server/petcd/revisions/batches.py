"""Cuts a run of events into messages of a size that suits one entry of a log.

The events stay encoded, since a backup stores them as they are.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate

from petcd.api.pb.revisions_pb2 import Change, EncodedEvents, Revisions

BATCH_BYTES = 1 << 20
# An event takes about as long to apply as this many bytes do.
_EVENT_BYTES = 256


@dataclass
class Batch:
    """The fields of a `Revisions`, and the revision of each event."""

    after: int
    part: int = 0
    more: bool = False
    events: list[bytes] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    revisions: list[int] = field(default_factory=list)

    def encode(self) -> bytes:
        rest = Revisions(after=self.after, part=self.part, more=self.more, places=self.places)
        events = EncodedEvents(of_revisions=self.events)
        events.MergeFromString(rest.SerializeToString())
        return events.SerializeToString()

    def change(self) -> Change:
        change = Change()
        change.revisions.MergeFromString(self.encode())
        return change


class Batcher:
    def __init__(self, after: int) -> None:
        # The revision of the last event that was added.
        self.revision = after
        self._open = Batch(after)
        self._size_bytes = 0
        self._ready: list[Batch] = []

    def add(self, event: bytes, revision: int, place: int | None = None) -> None:
        if revision != self.revision:
            if self._size_bytes >= BATCH_BYTES or self._open.part:
                self._cut(more=False)
        elif self._size_bytes >= 2 * BATCH_BYTES:
            self._cut(more=True)
        self.revision = revision
        self._open.events.append(event)
        self._open.revisions.append(revision)
        if place is not None:
            self._open.places.append(place)
        self._size_bytes += len(event) + _EVENT_BYTES

    def extend(self, events: list[bytes], revisions: list[int]) -> None:
        """The same as `add` for each, but only those near a cut are looked at."""
        # The size of all events before each.
        starts = list(accumulate(map(_EVENT_BYTES.__add__, map(len, events)), initial=0))
        done = 0
        while done < len(events):
            full = starts[done] + BATCH_BYTES - self._size_bytes
            stop = done if self._open.part else bisect_left(starts, full, done, len(events))
            if stop == done:
                self.add(events[done], revisions[done])
                done += 1
                continue
            self._open.events += events[done:stop]
            self._open.revisions += revisions[done:stop]
            self._size_bytes += starts[stop] - starts[done]
            self.revision, done = revisions[stop - 1], stop

    def take(self, *, whole: bool) -> list[Batch]:
        """The batches that are full. With `whole`, the last revision has all its events."""
        if whole and self._size_bytes:
            self._cut(more=False)
        ready, self._ready = self._ready, []
        return ready

    def _cut(self, *, more: bool) -> None:
        batch = self._open
        batch.more = more
        self._ready.append(batch)
        self._open = Batch(batch.after, batch.part + 1) if more else Batch(self.revision)
        self._size_bytes = 0
