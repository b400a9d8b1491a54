"""Keeps a session with a member of the source, and checks that the source is still the same.

A restore keeps the cluster ID if the peer URLs and the token are the same. But it starts the term
and the Raft index anew, and mostly lowers the revision. `watch` catches what that misses.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.revisions.errors import Denied, Diverged, Replaced, Restored, Unreachable
from petcd.revisions.link import Dialer, Link
from petcd.revisions.session import TIMEOUT_S, Head, Session
from petcd.system.coroutines import Clock, Future, Task, first_and_stragglers, settled, sleep

# A proposal that went to a leader which has died is never answered, so the wait starts short. It
# doubles with each failure, for a source that is merely slow.
_LEAST_PATIENCE_S = 1.0
# Once one member has answered, the others get this long.
_STRAGGLERS_S = 0.2
_REDIAL_S = 0.1
# A new session outlasts an election at the source, and asks again this often meanwhile.
_GREETING_S = 5.0
_ASK_AGAIN_S = 0.25
_DURING_ELECTIONS = (
    errors.NoLeader.message,
    errors.LeaderChanged.message,
    errors.TimeoutDueToLeaderFail.message,
)


class Expected(NamedTuple):
    """What is known of the source. 0 stands for unknown."""

    endpoints: Sequence[str]
    cluster_id: int
    term: int
    revision: int
    raft_index: int = 0


class Member(NamedTuple):
    session: Session
    head: Head
    status: pb.StatusResponse

    @property
    def is_leader(self) -> bool:
        return self.status.leader == self.head.member_id


def _verify(head: Head, expected: Expected) -> None:
    """`expected` must be from before `head` was asked for."""
    if expected.cluster_id not in (0, head.cluster_id):
        raise Replaced(f"it is cluster {head.cluster_id:x}, not {expected.cluster_id:x}")
    if head.revision < expected.revision:
        raise Restored(
            f"the source is at revision {head.revision}, though it had reached {expected.revision}"
        )
    if head.term < expected.term:
        raise Restored(
            f"the source is in Raft term {head.term}, though it had reached {expected.term}"
        )


class Source:
    def __init__(self, clock: Clock, dialer: Dialer, expected: Callable[[], Expected]) -> None:
        self.expected = expected
        self._clock = clock
        self._dialer = dialer
        self._session: Session | None = None
        self._connecting: Task[Session] | None = None
        self._patience_s = _LEAST_PATIENCE_S
        # The latest answer, and when it was asked for.
        self.last_head: Head | None = None
        self.heard_s = clock.now_s()
        # Why the source could not be used at the last attempt, and since when that has been so.
        self.failure: errors.EtcdError | None = None
        self.failing_since_s = 0.0

    def close(self) -> None:
        """Forgets the source. The next call finds it anew."""
        if self._connecting:
            self._connecting.cancel()
        self._drop(self._session)
        self.last_head = self.failure = None

    async def session(self) -> Session:
        """Raises Unreachable or Diverged."""
        if self._session and self._session.link.usable:
            return self._session
        self._drop(self._session)
        if not self._connecting or self._connecting.done:
            self._connecting = Task(self._clock, self._connect())
        return await self._connecting

    async def head(self) -> tuple[Session, Head]:
        """Where the source stands now. A member that does not say so in time is given up."""
        while True:
            session = await self.session()
            expected, asked_s = self.expected(), self._clock.now_s()
            try:
                head = await session.head(self._patience_s)
                _verify(head, expected)
            except errors.EtcdError:
                self._drop(session)
                self._patience_s = min(2 * self._patience_s, TIMEOUT_S)
                continue
            self._heard(head, asked_s)
            return session, head

    def _heard(self, head: Head, asked_s: float) -> None:
        taken_s = self._clock.now_s() - asked_s
        self._patience_s = min(max(4 * taken_s, _LEAST_PATIENCE_S), TIMEOUT_S)
        self.failure = None
        if not self.last_head or asked_s >= self.heard_s:
            self.last_head, self.heard_s = head, asked_s

    def _drop(self, session: Session | None) -> None:
        if session:
            session.close()
        if session is self._session:
            self._session = None

    async def _connect(self) -> Session:
        began_s = self._clock.now_s()
        if self.failure:
            await sleep(self._clock, min(_REDIAL_S + (began_s - self.failing_since_s) / 10, 1.0))
        try:
            members, _ = await self.members()
        except (Unreachable, Diverged) as error:
            if not self.failure:
                self.failing_since_s = began_s
            self.failure = error
            self._patience_s = min(2 * self._patience_s, TIMEOUT_S)
            raise
        # The leader answers soonest, and is not the one that a comparison of hashes stalls.
        chosen = max(members, key=lambda it: it.is_leader)
        for member in members:
            if member is not chosen:
                member.session.close()
        self._session, self.failure = chosen.session, None
        return chosen.session

    async def members(self) -> tuple[list[Member], dict[str, errors.EtcdError]]:
        """A new session with each member that answers, and the others' errors by endpoint.

        Raises Unreachable or Diverged if none answers. The caller must close the sessions.
        """
        expected = self.expected()
        tasks = {it: Task(self._clock, self._greet(it, expected)) for it in expected.endpoints}
        # At first contact all are heard, in case they are not of one cluster.
        wait_s = _STRAGGLERS_S if expected.cluster_id else 2.0
        members: list[Member] = []
        try:
            await first_and_stragglers(self._clock, tasks.values(), lambda it: not it.error, wait_s)
            answered = [task.result() for task in tasks.values() if task.done and not task.error]
            late = Unreachable("it is slow to answer")
            failures = {it: task.error or late for it, task in tasks.items()}
            for member in answered:
                del failures[member.session.endpoint]
            _require_one_cluster(answered, failures)
            members = answered
            return members, failures
        finally:
            for task in tasks.values():
                task.cancel()
                if not (task.error or members):
                    task.result().session.close()

    async def dial(self, endpoint: str) -> Session:
        """Another session, for a long stream that would hold up calls. The caller must close it."""
        return (await self._greet(endpoint, self.expected())).session

    async def open(self, endpoint: str) -> Session:
        """A session with whatever answers there. The caller must close it."""
        linked: Future[Link] = Future()
        try:
            self._dialer.dial(endpoint, linked)
            return Session(self._clock, self._dialer, endpoint, await linked)
        except GeneratorExit:
            linked.fail(errors.Canceled())
            if not linked.error:
                linked.result().close()
            raise

    async def _greet(self, endpoint: str, expected: Expected) -> Member:
        with ExitStack() as on_failure:
            session = on_failure.enter_context(closing(await self.open(endpoint)))
            head = await self._first_head(session)
            _verify(head, expected)
            status = await session.call("Maintenance.Status", pb.StatusRequest())
            if status.raftIndex < expected.raft_index:
                raise Restored(
                    f"the source is at Raft index {status.raftIndex}, though it had reached "
                    f"{expected.raft_index}"
                )
            on_failure.pop_all()
            return Member(session, head, status)

    async def _first_head(self, session: Session) -> Head:
        answer: Future[Head] = Future()
        tasks: list[Task[None]] = []
        cause = f"no answer came within {_GREETING_S:.3g}s"

        async def ask() -> None:
            nonlocal cause
            try:
                answer.reply(await session.head())
            except errors.EtcdError as error:
                cause = error.message
                if error.message not in _DURING_ELECTIONS:
                    answer.fail(error)

        try:
            for _ in range(round(_GREETING_S / _ASK_AGAIN_S)):
                tasks.append(Task(self._clock, ask()))
                if await settled(self._clock, answer, _ASK_AGAIN_S):
                    return answer.result()
            raise Unreachable(cause)
        finally:
            for task in tasks:
                task.cancel()


def _require_one_cluster(members: list[Member], failures: dict[str, errors.EtcdError]) -> None:
    if len({it.head.cluster_id for it in members}) > 1:
        found = (f"{it.session.endpoint} is of {it.head.cluster_id:x}" for it in members)
        raise Unreachable(f"the endpoints are not all of one cluster: {', '.join(found)}")
    if members:
        return
    for error in failures.values():
        if isinstance(error, Diverged):
            raise error
    kinds = {type(it) for it in failures.values()}
    kind = next((it for it in (Replaced, Denied) if it in kinds), Unreachable)
    causes = "; ".join(f"{endpoint}: {error}" for endpoint, error in failures.items())
    raise kind(causes or "no endpoint is known")
