"""Reads a source's revisions from one watch on all keys."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from operator import sub

from google.protobuf.message import DecodeError

from petcd.api import errors
from petcd.api.outbound import Broken
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import EncodedEvents, EventColumns
from petcd.revisions.batches import Batch, Batcher
from petcd.revisions.errors import Overtaken, Restored
from petcd.revisions.session import TIMEOUT_S, Responses, Session, parse

# Of the revision that we have already, only this many events are compared.
_COMPARED_EVENTS = 1000
# The first response of each watch that looks ahead reaches the first revision of the next.
_STRIDE = 999
_MAX_LATER = 16


def watch_all(session: Session, start_revision: int) -> Responses:
    request = pb.WatchCreateRequest(
        key=b"\0", range_end=b"\0", start_revision=start_revision, fragment=True
    )
    return session.stream("Watch.Watch", [pb.WatchRequest(create_request=request)])


def _taken_apart(messages: list[bytes]) -> tuple[pb.WatchResponse, list[bytes], list[int]]:
    """The responses as one without events, each encoded event, and each one's revision."""
    # etcd sends a response for each revision. Joined, they parse as one that has all events.
    joined = b"".join(messages)
    try:
        revisions = EventColumns.FromString(joined).of_response.kvs.mod_revisions[:]
        encoded = EncodedEvents.FromString(joined)
    except DecodeError as error:
        raise Broken(f"the watch's events cannot be read: {error}") from None
    events = encoded.of_response[:]
    if len(revisions) != len(events):
        raise Broken("the source sent an event without a revision")
    encoded.ClearField("of_response")
    return parse("Watch.Watch", encoded.SerializeToString()), events, revisions


class RevisionWatch:
    """It starts at the last revision that we have, and not after it, for two reasons.

    A watch that starts at the compacted revision may lack events. And a source that was restored,
    and has got as far again, shows by those events that its history is another.
    """

    def __init__(self, session: Session, after: int, holds: Callable[[Event], bool]) -> None:
        self.responses = watch_all(session, after)
        self._session = session
        self._after = after
        self._holds = holds
        self._compared = 0
        self._batcher = Batcher(after)
        self._is_whole = True
        # The watches that `look_ahead` has opened, each with its first revision.
        self._later: deque[tuple[int, Responses]] = deque()
        # The revision up to which the present watch repeats what an earlier one has brought.
        self._repeats_to = 0
        self._is_rationed = False

    @property
    def revision(self) -> int:
        """The last of which an event has come."""
        return self._batcher.revision

    def close(self) -> None:
        self.responses.close()
        for _, responses in self._later:
            responses.close()

    def look_ahead(self, source_revision: int) -> None:
        """Opens watches further on, if the source deals revisions out too slowly.

        A watcher that has fallen behind gets 1,000 revisions every 100 ms from etcd, so it never
        catches up with more than 10,000 writes a second. But each of several gets as many.
        """
        if self._is_rationed and not self._later and source_revision > self.revision + _STRIDE:
            starts = range(self.revision + _STRIDE, source_revision + _STRIDE, _STRIDE)
            self._later += ((it, watch_all(self._session, it)) for it in starts[:_MAX_LATER])

    async def read(self) -> list[Batch]:
        """The revisions that have come, which may be none. Raises Overtaken or Diverged too."""
        self._take(await self._messages())
        while self._is_whole and self._later and self._later[0][0] <= self.revision:
            self.responses.close()
            self.responses, self._repeats_to = self._later.popleft()[1], self.revision
            if self.responses.is_ready:
                self._take(await self._messages())
        return self._batcher.take(whole=self._is_whole)

    async def _messages(self) -> list[bytes]:
        try:
            messages = await self.responses.read(TIMEOUT_S)
        except errors.EtcdError as error:
            # A member keeps a watch whose client has no more to send. etcd's proxy cancels it.
            if error.message == "context canceled":
                raise Broken(f"{error}. If the source is a gRPC proxy, name its members") from None
            raise
        if not messages:
            raise Broken("the source ended the watch")
        return messages

    def _take(self, messages: list[bytes]) -> None:
        batcher, (response, events, revisions) = self._batcher, _taken_apart(messages)
        if response.compact_revision:
            raise Overtaken(f"the source has compacted revision {batcher.revision}")
        if response.canceled:
            raise Broken(f"the source cancelled the watch: {response.cancel_reason}")
        if events:
            brought = revisions[-1] - revisions[0]
            self._is_rationed = brought >= _STRIDE and len(messages) <= brought // 100
        repeated = bisect_right(revisions, self._repeats_to)
        known = max(bisect_right(revisions, self._after), repeated)
        for event in map(Event.FromString, events[repeated:known]):
            self._compare(event)
        del events[:known], revisions[:known]
        before = [batcher.revision, *revisions]
        if not set(map(sub, revisions, before)) <= {0, 1}:
            last, revision = next((a, b) for a, b in pairwise(before) if not 0 <= b - a <= 1)
            raise Overtaken(f"the watch went from {last} to {revision}")
        batcher.extend(events, revisions)
        self._is_whole = not (response.fragment and parse("Watch.Watch", messages[-1]).fragment)

    def _compare(self, event: Event) -> None:
        self._compared += 1
        if self._compared <= _COMPARED_EVENTS and not self._holds(event):
            raise Restored(f"the source's revision {self._after} is not the one that it had before")
