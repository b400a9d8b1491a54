"""Runs a member's duties as a standby. Each runs while the state asks for it, and no longer."""

import logging
from collections.abc import Callable, Hashable
from functools import partial

from petcd.api.pb.peer_pb2 import Question, RelayedWrites
from petcd.api.pb.standby_pb2 import ABORTING, FOLLOWING, Attempt, Seeding, State
from petcd.api.pb.state_pb2 import Standby, StandbyStep
from petcd.revisions.errors import Replaced
from petcd.standby import becoming, forcing, promotion, v2_keys
from petcd.standby.barrier import Barrier
from petcd.standby.context import Context
from petcd.standby.duty import Duty
from petcd.standby.following import Following
from petcd.standby.hand_back.attempt import HandBack
from petcd.standby.hand_back.history import HeldHistory
from petcd.standby.renewals import relay_renewals
from petcd.state.waiter import Callbacks, Waiter
from petcd.system.coroutines import Task, Work, sleep

_REPORT_S = 0.5
# A member that reaches the source asks to lead once the leader has not done so for this long.
_CUT_OFF_ELECTION_TIMEOUTS = 5

log = logging.getLogger(__name__)


class StandbyMember:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.barrier = Barrier(context)
        # The writes that this member has sent to the source, and that are not yet answered.
        self.relayed_writes = 0
        self.relayed_writes_total = 0
        # Called when the side that takes writes has changed.
        self.on_switch: list[Callable[[], None]] = []
        self._following = following = Following(context)
        self._state, self._relayed = context.record.state, context.standby.relays
        self._history = HeldHistory(context)
        self._has_duties = False
        self._duties = [
            Duty("becoming a standby", partial(becoming.is_due, context), self._become),
            Duty("asking the source", lambda: context.standby.relays, self.barrier.heartbeat),
            Duty("asking to lead", lambda: context.standby.relays, self._ask_to_lead),
            self._as_leader("reporting", lambda: context.standby.diverts_writes, self._report),
            self._as_leader("following", self._follows, following.revisions),
            self._as_leader("copying passwords", self._is_following, following.passwords),
            self._as_leader("polling", self._is_following, following.poll),
            self._as_leader(
                "looking for v2 keys",
                lambda: context.inspector is not None and self._is_following(),
                partial(v2_keys.keep_looking, context),
            ),
            self._as_leader("promoting", self._promotes, self._promote),
            self._as_leader("handing back", self._hands_back, self._hand_back),
            self._as_leader("clearing the fence", self._aborts, partial(promotion.undo, context)),
            self._as_leader(
                "fencing the lost source",
                lambda: context.record.attempt.fence_pending,
                partial(promotion.fence_late, context),
            ),
        ]
        replica, handlers = context.replica, context.peer_rpc.handlers
        relay_renewals(context)
        handlers[Question.STANDBY_POLL] = self._on_poll
        handlers[Question.STANDBY_IDLE] = self._on_idle
        handlers[Question.STANDBY_LEAD] = self._on_lead
        handlers[Question.STANDBY_RELAYED] = self._on_relayed
        handlers[Question.STANDBY_PROBE] = partial(forcing.on_probe, context)
        for listeners in (replica.on_standby_applied, replica.on_leader_change, replica.on_tick):
            listeners.append(self._assign)

    @property
    def may_serve(self) -> bool:
        return not becoming.is_undecided(self.context)

    # When each duty is wanted

    def _as_leader(
        self, name: str, wanted: Callable[[], Hashable], work: Callable[[], Work[None]]
    ) -> Duty:
        replica = self.context.replica

        def while_leading() -> Hashable:
            raft = replica.raft
            # The steps of earlier leaders must have been applied first.
            leads = raft.leadership and replica.machine.applied.term == raft.term
            return (raft.term, key) if leads and (key := wanted()) else None

        return Duty(name, while_leading, work)

    def _follows(self) -> bool:
        return self.context.standby.relays and not self.context.record.lost

    def _is_following(self) -> bool:
        return self.context.record.state == FOLLOWING and not self.context.record.lost

    def _promotes(self) -> int:
        attempt = self.context.standby.running
        if not attempt or attempt.kind == Attempt.HAND_BACK or self._aborts():
            return 0
        return attempt.tag

    def _hands_back(self) -> int:
        return self.context.record.attempt.tag if self.context.is_handing_back else 0

    def _aborts(self) -> bool:
        return self.context.record.state == ABORTING

    def _assign(self) -> None:
        context = self.context
        if context.record.state != self._state:
            self._state_changed()
        had_duties = self._has_duties
        self._has_duties = context.standby.has_duties or becoming.is_due(context)
        # A promoted cluster comes here after every apply. One last round stops what still runs.
        if not (self._has_duties or had_duties):
            return
        self._history.update()
        for duty in self._duties:
            duty.assign(context)

    def _state_changed(self) -> None:
        context = self.context
        self._state = context.record.state
        fields = {"state": State.Name(self._state).lower(), "revision": context.store.revision}
        log.info("standby state changed", extra={"fields": fields})
        if self._relayed != context.standby.relays:
            self._relayed = context.standby.relays
            for listener in self.on_switch:
                listener()
        if not context.standby.diverts_writes:
            context.source.close()
            context.report.Clear()

    # Duties

    async def _become(self) -> None:
        await becoming.become(self.context)

    async def _promote(self) -> None:
        await promotion.Promotion(self.context).run()

    async def _hand_back(self) -> None:
        await HandBack(self.context, self._history).run()

    async def _report(self) -> None:
        """Logs what only the leader knows, whenever it has changed."""
        context = self.context
        while True:
            await sleep(context.runtime, _REPORT_S)
            failure, now_s = context.source.failure, context.runtime.now_s()
            report = Standby.Report()
            report.CopyFrom(context.report)
            report.unreachable, report.replaced = bool(failure), isinstance(failure, Replaced)
            causes = [f"the leader cannot reach the other cluster: {failure}"] if failure else []
            causes += filter(None, (it.problem(now_s) for it in self._duties))
            report.problem = next(iter(causes), report.problem)
            if progress := self._following.seeding.progress:
                stage, done_bytes, total_bytes = progress
                report.seeding.CopyFrom(
                    Seeding(stage=stage, done_bytes=done_bytes, total_bytes=total_bytes)
                )
            if report != context.record.report:
                await context.commit(StandbyStep(report=report))

    async def _ask_to_lead(self) -> None:
        context, replica = self.context, self.context.replica
        patience_s = _CUT_OFF_ELECTION_TIMEOUTS * context.config.election_timeout_s

        def is_better_placed() -> bool:
            reaches = context.source.last_head and not context.source.failure
            return bool(reaches and context.record.report.unreachable and not replica.is_learner)

        while True:
            await context.until(is_better_placed)
            if not await context.until(lambda: not is_better_placed(), patience_s):
                own_id = replica.id.to_bytes(8)
                context.peer_rpc.call_leader(Question.STANDBY_LEAD, own_id, Callbacks())

    # Questions from other members

    def _on_poll(self, waiter: Waiter, _: bytes) -> None:
        self._following.follower.poll_now()
        waiter.reply(b"")

    def _on_idle(self, waiter: Waiter, _: bytes) -> None:
        context = self.context

        async def answer() -> None:
            def is_idle() -> bool:
                return context.standby.holds_writes and not self.relayed_writes

            await context.until(is_idle, context.config.election_timeout_s)
            waiter.reply(b"")

        Task(context.runtime, answer())

    def _on_relayed(self, waiter: Waiter, _: bytes) -> None:
        sent = self.relayed_writes_total
        counts = RelayedWrites(sent=sent, answered=sent - self.relayed_writes)
        waiter.reply(counts.SerializeToString())

    def _on_lead(self, waiter: Waiter, request: bytes) -> None:
        raft, asker = self.context.replica.raft, int.from_bytes(request)
        if (
            raft.leadership
            and self.context.source.failure
            and asker in raft.group.voters - {raft.id}
        ):
            raft.leadership.transfer_to(asker)
        waiter.reply(b"")
