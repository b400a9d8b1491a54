"""Requests that one member makes of another, mostly of the leader on behalf of a client.

Each is a `Question` in a packet. It is idempotent, so it is sent again until it gets its `Answer`
or its time is up.
"""

from collections.abc import Callable
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb.peer_pb2 import Answer, Question
from petcd.node.peers.outbox import Outbox
from petcd.node.protocols import Runtime
from petcd.raft.core import Raft
from petcd.state.waiter import Callbacks, Waiter

MAX_PENDING = 100_000
_ASK_AGAIN_TICKS = 10
_FOR_ANY_MEMBER = frozenset(
    {Question.HASH_KV, Question.STANDBY_IDLE, Question.STANDBY_RELAYED, Question.STANDBY_PROBE}
)

# It runs on the member that is called. If it fails with NotLeader, the caller soon tries again.
Handler = Callable[[Waiter, bytes], None]


@dataclass(slots=True)
class _Pending:
    question: Question
    waiter: Waiter
    expired: Callable[[], bool]
    member: int  # 0 stands for the current leader.
    resend_in_ticks: int = 0


class PeerRpc:
    def __init__(self, raft: Raft, outbox: Outbox, runtime: Runtime, timeout_s: float) -> None:
        self.handlers: dict[int, Handler] = {}
        self._raft = raft
        self._outbox = outbox
        self._runtime = runtime
        self.timeout_s = timeout_s
        self._token = runtime.rng.getrandbits(62)
        self._pending: dict[int, _Pending] = {}

    def call_leader(self, topic: Question.Topic.ValueType, request: bytes, waiter: Waiter) -> None:
        now_s = self._runtime.now_s
        deadline_s = now_s() + self.timeout_s
        self.call_member(0, topic, request, waiter, expired=lambda: now_s() >= deadline_s)

    def call_member(
        self,
        member: int,
        topic: Question.Topic.ValueType,
        request: bytes,
        waiter: Waiter,
        *,
        expired: Callable[[], bool],
    ) -> None:
        if len(self._pending) >= MAX_PENDING:
            waiter.fail(errors.RequestTooManyRequests())
            return
        self._token += 1
        question = Question(token=self._token, topic=topic, request=request)
        pending = _Pending(question, waiter, expired, member)
        self._pending[self._token] = pending
        self._send(pending)

    def _send(self, pending: _Pending) -> None:
        member = pending.member or self._raft.leader
        pending.resend_in_ticks = _ASK_AGAIN_TICKS
        if member == self._raft.id:
            self._handle(pending.question, self.on_answer)
        elif member:
            self._outbox.to(member).questions.append(pending.question)

    def on_question(self, sender: int, question: Question) -> None:
        self._handle(question, lambda answer: self._outbox.to(sender).answers.append(answer))

    def _handle(self, question: Question, give: Callable[[Answer], None]) -> None:
        token = question.token
        waiter = Callbacks(
            lambda response: give(Answer(token=token, response=response)),
            lambda error: give(Answer(token=token, code=error.code, error=error.message)),
        )
        try:
            if not self._raft.leadership and question.topic not in _FOR_ANY_MEMBER:
                raise errors.NotLeader
            if question.topic not in self.handlers:
                raise errors.NotCapable
            self.handlers[question.topic](waiter, question.request)
        except errors.EtcdError as error:
            waiter.fail(error)

    def on_answer(self, answer: Answer) -> None:
        pending = self._pending.get(answer.token)
        if pending is None:
            return
        if answer.error == errors.NotLeader.message:
            pending.resend_in_ticks = 0
            return
        del self._pending[answer.token]
        if answer.code:
            pending.waiter.fail(errors.from_status(answer.code, answer.error))
        else:
            pending.waiter.reply(answer.response)

    def leader_changed(self) -> None:
        for pending in list(self._pending.values()):
            self._send(pending)

    def tick(self) -> None:
        for token, pending in list(self._pending.items()):
            pending.resend_in_ticks -= 1
            if pending.expired():
                del self._pending[token]
                pending.waiter.fail(errors.Timeout())
            elif pending.resend_in_ticks <= 0:
                self._send(pending)
