"""Hands a source's revisions to a sink, each after the users and roles that may apply to it."""

from contextlib import closing
from typing import Protocol

from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Auth
from petcd.revisions import auth
from petcd.revisions.batches import Batch
from petcd.revisions.errors import Overtaken
from petcd.revisions.session import Head, Session
from petcd.revisions.source import Source
from petcd.revisions.watch import RevisionWatch
from petcd.system.coroutines import Clock

POLL_S = 1.0
# A watch that brings nothing for this long, though the source is ahead, never will: petcd's
# revision can skip, and that makes no event.
_STALL_S = 30.0


class Sink(Protocol):
    @property
    def revision(self) -> int: ...

    @property
    def auth(self) -> tuple[int, bool]:
        """As in `Head`."""

    def holds(self, event: Event) -> bool:
        """Whether it has this event of its last revision."""

    async def see(self, head: Head) -> None:
        """Takes note of the source's cluster ID and term."""

    async def write_auth(self, auth: Auth) -> None: ...

    async def write_revisions(self, batch: Batch) -> None: ...


class Follower:
    def __init__(self, clock: Clock, source: Source, sink: Sink) -> None:
        self._clock = clock
        self._source = source
        self._sink = sink
        self._watch: RevisionWatch | None = None
        self._poll_wanted = False

    def poll_now(self) -> None:
        self._poll_wanted = True
        if self._watch:
            self._watch.responses.wake()

    async def run(self) -> None:
        """Returns when the source's member has changed. Raises Overtaken if it needs a snapshot."""
        first, _ = await self._catch_up_auth()
        with (
            closing(await self._source.dial(first.endpoint)) as own,
            closing(RevisionWatch(own, self._sink.revision, self._sink.holds)) as self._watch,
        ):
            session, moved_s = first, self._clock.now_s()
            while session is first:
                batches = []
                if await self._watch.responses.wait(0 if self._poll_wanted else POLL_S):
                    batches, moved_s = await self._watch.read(), self._clock.now_s()
                # A right that was taken away before these revisions must not see them here.
                session, head = await self._catch_up_auth()
                self._watch.look_ahead(head.revision)
                for batch in batches:
                    await self._sink.write_revisions(batch)
                if head.revision <= self._watch.revision or batches:
                    moved_s = self._clock.now_s()
                elif self._clock.now_s() - moved_s > _STALL_S:
                    raise Overtaken(f"the watch brings nothing after {self._watch.revision}")

    async def _catch_up_auth(self) -> tuple[Session, Head]:
        self._poll_wanted = False
        session, head = await self._source.head()
        await self._sink.see(head)
        if head.auth > self._sink.auth:
            await self._sink.write_auth(await auth.listed(self._clock, session))
        return session, head
