"""Follows the source, and gathers the next segment in memory.

Events carry no time. So each answer to the question where the source stands becomes a mark, which
is true however far the watch lags. A mark waits until the revisions up to it have come, and so does
whatever else was found out at that time: users, leases and compactions.
"""

import hashlib
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from petcd.api.pb.backup_pb2 import Observation, Segment
from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Auth, EventColumns, Leases, Revisions
from petcd.api.pb.rpc_pb2 import StatusRequest
from petcd.backup.points import Mark, Point
from petcd.backup.records import Position
from petcd.revisions import compaction, leases
from petcd.revisions.batches import Batch
from petcd.revisions.errors import SourceError
from petcd.revisions.follower import POLL_S, Follower
from petcd.revisions.link import Dialer
from petcd.revisions.session import Head
from petcd.revisions.source import Expected, Source
from petcd.system.coroutines import Clock, Future, settled, sleep

# With this much gathered, a segment is cut early. With twice as much, the recorder waits.
SEGMENT_BYTES = 8 << 20
# If the destination takes nothing for this long, the watch is closed until it does.
_PATIENCE_S = 5.0
# Each round of the follower costs the source a Raft entry, so rounds are this far apart unless
# the last one brought `_BEHIND_BYTES`. It is also how finely times can be told apart.
_ROUND_S = 0.1
_BEHIND_BYTES = 512 << 10
_REMEMBERED_EVENTS = 200


class Full(SourceError):
    """The destination is behind. `Recorder.follow` waits until it has caught up."""


@dataclass
class Cut:
    """The content of one segment."""

    after: int
    position: Position
    marks: list[Mark] = field(default_factory=list)
    #: Encoded Segments, which make one when they are joined.
    parts: list[bytes] = field(default_factory=list)
    size_bytes: int = 0


def unix_ms() -> int:
    return int(time.time() * 1000)


class Recorder:
    """It is the `Sink` of its `Follower`."""

    def __init__(
        self,
        clock: Clock,
        dialer: Dialer,
        endpoints: Sequence[str],
        position: Position,
        *,
        is_secret: bool,
    ) -> None:
        self._clock = clock
        self._is_secret = is_secret
        self._expected = Expected(
            endpoints, position.cluster_id, position.term, position.revision, position.raft_index
        )
        self.source = Source(clock, dialer, lambda: self._expected)
        self._follower = Follower(clock, self.source, self)
        self.open = Cut(position.revision, position)
        self._room: Future[None] = Future()
        # These are ahead of `open.position` while marks wait for their revisions.
        self.auth = position.auth_revision, position.auth_enabled
        self.may_have_users = True
        self._last_ms = position.seen.unix_ms
        self._marks: deque[tuple[Point, Auth | None]] = deque()
        # Each is called with the first mark that is at or after its point.
        self._waiting: list[tuple[Point, Callable[[Point], None]]] = []
        # The first sight of users and roles that are yet to be listed.
        self._new_auth: tuple[tuple[int, bool], Point] | None = None
        self._parts: list[Batch] = []
        self._last_events: list[Event] = []
        self._on_round: Callable[[], None] = lambda: None
        self._round_s = 0.0
        self._round_bytes = 0
        self._compacted = 0
        # The granted TTLs, the last revision that used each lease, and the leases that segments
        # have listed. The last is None when all of them must be listed anew.
        self._ttls: dict[int, int] = {}
        self._used: dict[int, int] = {}
        self._listed: set[int] | None = None

    # The methods of `Sink`, beside `auth`

    @property
    def revision(self) -> int:
        return self.open.position.revision

    def holds(self, event: Event) -> bool:
        if self._last_events:
            return event in self._last_events
        digests = self.open.position.events
        return not digests or _digest(event, self._is_secret) in digests

    async def see(self, head: Head) -> None:
        self._expected = self._expected._replace(term=head.term, revision=head.revision)
        point = self._now_at(head)
        if head.auth <= self.auth:
            self._marks.append((point, None))
            self._release()
        elif not self._new_auth or self._new_auth[0] != head.auth:
            self._new_auth = head.auth, point
        rest_s = self._round_s + _ROUND_S - self._clock.now_s()
        if rest_s > 0 and self._round_bytes < _BEHIND_BYTES:
            await sleep(self._clock, rest_s)
        self._round_s, self._round_bytes = self._clock.now_s(), 0

    async def write_auth(self, auth: Auth) -> None:
        pair = auth.revision, auth.enabled
        if self._new_auth and self._new_auth[0] == pair:
            point = self._new_auth[1]
        else:
            point = self._now_at((await self.source.head())[1])
        self.auth, self.may_have_users = pair, bool(auth.users)
        self._marks.append((point, auth))
        self._release()

    async def write_revisions(self, last: Batch) -> None:
        self._parts[last.part :] = [last]
        if last.more:
            return
        parts, self._parts = self._parts, []
        if self.is_full and not await settled(self._clock, self._room, _PATIENCE_S):
            raise Full("the destination is behind, so the watch is closed until it catches up")
        encoded = [it.encode() for it in parts]
        used = dict(chain.from_iterable(map(_leases_used, encoded)))
        ttls = {}
        if unknown := used.keys() - self._ttls.keys():
            ttls = await leases.granted_ttls(self._clock, await self.source.session(), unknown)
            self._ttls |= dict.fromkeys(unknown, 0) | ttls
        self._used |= used
        self._round_bytes += self._add(Segment(revisions=encoded, lease_ttls=ttls))
        revision = last.revisions[-1]
        events = last.events[bisect_left(last.revisions, revision) :]
        is_known = not last.part and len(events) < _REMEMBERED_EVENTS
        self._last_events = [*map(Event.FromString, events)] if is_known else []
        digests = tuple(_digest(it, self._is_secret) for it in self._last_events)
        self.open.position = replace(self.open.position, revision=revision, events=digests)
        self._release()

    # Marks, and what waits for them

    def _now_at(self, head: Head) -> Point:
        # Restoring to a time needs times that always rise, even if the clock is set back.
        self._last_ms = max(self._last_ms, unix_ms()) + 1
        return Point(head.revision, self._last_ms)

    def _release(self) -> None:
        cut = self.open
        while self._marks and self._marks[0][0].revision <= self.revision:
            point, auth = self._marks.popleft()
            if cut.marks and cut.marks[-1].revision == point.revision:
                cut.marks[-1] = cut.marks[-1]._replace(last_ms=point.unix_ms)
            else:
                cut.marks.append(Mark(point.revision, point.unix_ms, point.unix_ms))
            cut.position = replace(cut.position, seen=point)
            self._on_round()
            if auth:
                self._observe(point, Observation(auth=auth))
                cut.position = replace(
                    cut.position, auth_revision=auth.revision, auth_enabled=auth.enabled
                )
            for entry in list(self._waiting):
                least, reached = entry
                if point.revision >= least.revision and point.unix_ms >= least.unix_ms:
                    self._waiting.remove(entry)
                    reached(point)

    def _observe(self, point: Point, observation: Observation) -> None:
        observation.revision, observation.unix_ms = point
        self._add(Segment(observations=[observation]))

    def _add(self, part: Segment) -> int:
        self.open.parts.append(encoded := part.SerializeToString())
        self.open.size_bytes += len(encoded)
        return len(encoded)

    async def catch_up(self, then: Callable[[Point], None] = lambda _: None) -> Point:
        """Waits for a mark that covers all that the source has done so far.

        `then` runs along with the mark, so that what it adds goes into the same segment.
        """
        _, head = await self.source.head()
        done: Future[Point] = Future()

        def reached(point: Point) -> None:
            then(point)
            done.reply(point)

        self._waiting.append((self._now_at(head), reached))
        self._follower.poll_now()
        return await done

    async def begin_base(self) -> Point:
        """Call it once a snapshot has begun to arrive. Returns the first point that it restores."""

        def list_leases_anew(_: Point) -> None:
            # The snapshot may have a lease that came and went between two polls.
            self._listed = None

        return await self.catch_up(list_leases_anew)

    # For the writer

    @property
    def is_full(self) -> bool:
        return self.open.size_bytes >= 2 * SEGMENT_BYTES

    def cut(self) -> Cut:
        cut, expected = self.open, self._expected
        cut.position = replace(cut.position, term=expected.term, raft_index=expected.raft_index)
        self.open = Cut(self.revision, cut.position)
        room, self._room = self._room, Future()
        room.reply(None)
        return cut

    # Each of these runs until it fails, and can be started again.

    async def follow(self, on_success: Callable[[], None]) -> None:
        self._on_round = on_success
        while True:
            if self.is_full:
                await self._room
            self._parts.clear()
            await self._follower.run()

    async def poll(self, on_success: Callable[[], None]) -> None:
        """Looks for what no watch tells."""
        while True:
            await self._poll_once()
            on_success()
            await sleep(self._clock, POLL_S * max(len(self._ttls) / leases.LISTED_PER_POLL, 1))

    async def _poll_once(self) -> None:
        session, before = await self.source.head()
        status = await session.call("Maintenance.Status", StatusRequest())
        self._expected = self._expected._replace(raft_index=status.raftIndex)
        listed = await leases.listed(session)
        unknown = [it for it in listed if not self._ttls.get(it)]
        ttls = await leases.granted_ttls(self._clock, session, unknown)
        ttls |= {it: ttl_s for it in listed if (ttl_s := self._ttls.get(it))}
        compacted = await compaction.latest(session, self._compacted)

        def note(point: Point) -> None:
            self._note_leases(point, ttls, before.revision)
            if compacted > self._compacted:
                self._compacted = compacted
                self._observe(point, Observation(compacted=compacted))

        if self._listed != ttls.keys() or self._used.keys() - ttls or compacted > self._compacted:
            # By then the revisions have come that delete the keys of the leases that have ended.
            await self.catch_up(note)

    def _note_leases(self, point: Point, ttls: dict[int, int], listed_after: int) -> None:
        # A lease that a later revision uses may have been granted since it was found missing.
        self._used = {
            it: revision for it, revision in self._used.items() if revision > listed_after
        }
        self._ttls = {it: self._ttls.get(it, 0) for it in self._used} | ttls
        known = {it: ttl_s for it, ttl_s in self._ttls.items() if ttl_s}
        if self._listed is None:
            self._observe(point, Observation(all_leases=Leases(ttls=known)))
        elif self._listed != known.keys():
            granted = {it: ttl_s for it, ttl_s in known.items() if it not in self._listed}
            change = Leases(ttls=granted, ended=sorted(self._listed - known.keys()))
            self._observe(point, Observation(leases=change))
        self._listed = set(known)


def _leases_used(encoded: bytes) -> list[tuple[int, int]]:
    """The lease and the revision of each event in this `Revisions` that has a lease."""
    if not EventColumns.FromString(encoded).of_revisions.kvs.leases:
        return []
    kvs = (event.kv for event in Revisions.FromString(encoded).events)
    return [(kv.lease, kv.mod_revision) for kv in kvs if kv.lease]


def _digest(event: Event, is_secret: bool) -> str:
    """Records are never encrypted. So this is short, and in an encrypted backup omits the value."""
    kv = event.kv
    known = kv.key, kv.create_revision, kv.version, kv.lease, len(kv.value)
    content = b"%s/%d/%d/%d/%d/" % known + (b"" if is_secret else kv.value)
    return hashlib.sha256(content).hexdigest()[:4]
