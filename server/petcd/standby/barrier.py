"""Holds calls until this member has all that the source had when they came: a ReadIndex of sorts.

That covers the source's users and roles too, so nobody keeps a right here that was taken there.
The calls that come while the source is being asked share the next question.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb.peer_pb2 import Question
from petcd.revisions.errors import SourceError
from petcd.revisions.session import Head
from petcd.standby.context import Context
from petcd.state.standby import seeding_error
from petcd.state.waiter import Callbacks
from petcd.system.coroutines import Future, Task, sleep

# A source that has failed for less than this may only be electing a leader, so calls wait for it.
_OUTAGE_ELECTION_TIMEOUTS = 4
_HEARTBEAT_S = 1.0


@dataclass(slots=True)
class _Round:
    began_s: float
    passed: Future[None]
    head: Head | None = None


class Barrier:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._open: _Round | None = None
        self._rounds: deque[_Round] = deque()
        self._asking: Task[None] | None = None
        # When the oldest revision that this member is known to lack was heard of.
        self._behind: tuple[Head, float] | None = None
        context.replica.on_standby_applied.append(self._release)
        context.replica.on_tick.append(self._release)

    @property
    def lag_s(self) -> float:
        source, now_s = self._context.source, self._context.runtime.now_s()
        if source.failure or not source.last_head:
            return now_s - source.heard_s
        return now_s - self._behind[1] if self._behind else 0.0

    def wait(self) -> Future[None]:
        """It is done, too, once the cluster is no standby any more."""
        if self._open is None:
            self._open = _Round(self._context.runtime.now_s(), Future())
            self._rounds.append(self._open)
        passed = self._open.passed
        if refusal := self._refusal():
            passed = Future()
            passed.fail(refusal)
        if not self._asking or self._asking.done:
            self._asking = Task(self._context.runtime, self._ask())
        return passed

    async def heartbeat(self) -> None:
        """Keeps this member's view of the source fresh, for its status and for `_refusal`."""
        while True:
            self.wait()
            await sleep(self._context.runtime, _HEARTBEAT_S)

    def _refusal(self) -> errors.EtcdError | None:
        context = self._context
        source, record = context.source, context.record
        if not context.standby.relays:
            return None
        if record.lost:
            return SourceError(f"petcd: the standby has lost its source: {record.lost}")
        if context.standby.is_seeding:
            return seeding_error()
        patience_s = _OUTAGE_ELECTION_TIMEOUTS * context.config.election_timeout_s
        if source.failure and context.runtime.now_s() - source.failing_since_s > patience_s:
            return self._unreachable()
        return None

    def _unreachable(self) -> errors.EtcdError:
        cause = self._context.source.failure or "it does not answer"
        return SourceError(f"petcd: the standby cannot reach its source: {cause}")

    async def _ask(self) -> None:
        context = self._context
        while context.standby.relays:
            asked = [it for it in self._rounds if not it.head]
            self._open = None
            with suppress(errors.EtcdError):
                _, head = await context.source.head()
                for each in asked:
                    each.head = head
                self._behind = self._behind or (head, context.source.heard_s)
                if head.auth > context.auth:
                    context.peer_rpc.call_leader(Question.STANDBY_POLL, b"", Callbacks())
            self._release()
            if all(it.head for it in self._rounds):
                return
        self._release()

    def _release(self) -> None:
        context, rounds = self._context, self._rounds
        if self._behind and context.has_reached(self._behind[0]):
            head = context.source.last_head
            is_behind = head and not context.has_reached(head)
            self._behind = (head, context.source.heard_s) if head and is_behind else None
        if not rounds or context.replica.machine.entry_in_progress:
            return
        late_s, refusal = context.runtime.now_s() - context.peer_rpc.timeout_s, self._refusal()
        while rounds:
            first = rounds[0]
            if refusal:
                first.passed.fail(refusal)
            elif not context.standby.relays or (first.head and context.has_reached(first.head)):
                first.passed.reply(None)
            elif first.began_s <= late_s:
                first.passed.fail(errors.Timeout() if first.head else self._unreachable())
            else:
                return
            if rounds.popleft() is self._open:
                self._open = None
