"""Reads a source's revisions from one watch on all keys."""

from collections.abc import Callable

from petcd.api import errors
from petcd.api.outbound import Broken
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Change
from petcd.revisions.batches import Batcher
from petcd.revisions.errors import Diverged, Overtaken
from petcd.revisions.session import TIMEOUT_S, Responses, Session, parse

# Of the revision that we have already, only this many events are compared.
_COMPARED_EVENTS = 1000


def watch_all(session: Session, start_revision: int) -> Responses:
    request = pb.WatchCreateRequest(
        key=b"\0", range_end=b"\0", start_revision=start_revision, fragment=True
    )
    return session.stream("Watch.Watch", [pb.WatchRequest(create_request=request)])


class RevisionWatch:
    """It starts at the last revision that we have, and not after it, for two reasons.

    A watch that starts at the compacted revision may lack events. And a source that was restored,
    and has got as far again, shows by those events that its history is another.
    """

    def __init__(self, session: Session, after: int, holds: Callable[[Event], bool]) -> None:
        self.responses = watch_all(session, after)
        self._after = after
        self._holds = holds
        self._compared = 0
        self._batcher = Batcher(after)

    @property
    def revision(self) -> int:
        """The last of which an event has come."""
        return self._batcher.revision

    def close(self) -> None:
        self.responses.close()

    async def read(self) -> list[Change]:
        """The revisions that have come, which may be none. Raises Overtaken or Diverged too."""
        try:
            messages = await self.responses.read(TIMEOUT_S)
        except errors.EtcdError as error:
            # A member keeps a watch whose client has no more to send. etcd's proxy cancels it.
            if error.message == "context canceled":
                raise Broken(f"{error}. If the source is a gRPC proxy, name its members") from None
            raise
        if not messages:
            raise Broken("the source ended the watch")
        batcher, whole = self._batcher, True
        for message in messages:
            response = parse("Watch.Watch", message)
            if response.compact_revision:
                raise Overtaken(f"the source has compacted revision {batcher.revision}")
            if response.canceled:
                raise Broken(f"the source cancelled the watch: {response.cancel_reason}")
            whole = not response.fragment
            for event in response.events[:]:
                revision = event.kv.mod_revision
                if revision == self._after:
                    self._compare(event)
                elif 0 <= revision - batcher.revision <= 1:
                    batcher.add(event)
                else:
                    raise Overtaken(f"the watch went from {batcher.revision} to {revision}")
        return batcher.take(whole=whole)

    def _compare(self, event: Event) -> None:
        self._compared += 1
        if self._compared <= _COMPARED_EVENTS and not self._holds(event):
            raise Diverged(
                f"the source's revision {self._after} is not the one that it had before. It must "
                "have been restored or founded anew"
            )
