"""The leader's part in a promotion: check, hold writes, fence, drain, and take over.

Each step is in the log before it acts, and can be repeated. So a new leader takes an attempt up
where it stands, and proves the fence again.
"""

import logging
from contextlib import ExitStack, closing, suppress

from petcd.api import errors
from petcd.api.pb.peer_pb2 import Question
from petcd.api.pb.standby_pb2 import (
    ABORTING,
    DRAINING,
    FENCING,
    FOLLOWING,
    HOLDING,
    LOST,
    PROMOTED,
    SEEDING,
    Attempt,
    Check,
)
from petcd.api.pb.state_pb2 import StandbyStep
from petcd.rare_paths import mark
from petcd.revisions.errors import Diverged, SourceError
from petcd.revisions.source import Expected, Member, Source
from petcd.standby import checks, client_checks, fence, v2_keys
from petcd.standby.context import Context
from petcd.standby.following import mirror_leases
from petcd.system.coroutines import Future, each, settled, sleep, within

# How long the writes that members have relayed get to end. One that comes later is refused by the
# fence and run again, so this only spares its client the source's NOSPACE error.
_IDLE_S = 0.25
# A held write must not time out, so an attempt is aborted this long before it would.
_ABORT_MARGIN_S = 2.0
_PASSWORDS_S = 10.0
_RETRY_S = 0.05

log = logging.getLogger(__name__)


class Promotion:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._tag = context.record.attempt.tag
        self._held_since_s = context.runtime.now_s()

    async def run(self) -> None:
        context = self._context
        try:
            with ExitStack() as sessions:
                if context.record.state != FOLLOWING:
                    mark("standby: a new leader takes a promotion up")
                    await self._switch(sessions, [])
                elif members := await self._check(sessions):
                    await self._switch(sessions, members)
        except errors.EtcdError as error:
            await context.advance(ABORTING, Attempt(tag=self._tag, error=error.message))

    async def _connect(
        self, sessions: ExitStack
    ) -> tuple[list[Member], dict[str, errors.EtcdError]]:
        members, failures = await self._context.source.members()
        for member in members:
            sessions.enter_context(closing(member.session))
        return members, failures

    async def _check(self, sessions: ExitStack) -> list[Member]:
        """Returns the source's members once writes are held, and none if the attempt is over."""
        context = self._context
        members, failures = await self._connect(sessions)
        # The shared session is dropped if the source stalls for a moment, as it does to hash.
        session = max(members, key=lambda it: it.is_leader).session
        found = [checks.reached(members, failures), checks.version(members)]
        found.append(await checks.role(session))
        found += await client_checks.run(context, members)
        found += await v2_keys.check(context, session)
        found.append(await checks.hashes(context, members))
        await mirror_leases(context, session, all_ttls=True)
        _, head = await context.source.head()
        await context.until(
            lambda: context.auth >= head.auth and context.standby.has_passwords, _PASSWORDS_S
        )
        found += [checks.alarms(await fence.alarms(session)), checks.rights(context)]
        found.append(await checks.lag(context))
        by_name = {it.name: it for it in (*found, *checks.own_obstacles(context))}
        attempt = Attempt(tag=self._tag, checks=by_name.values())
        if causes := [it.detail for it in attempt.checks if it.verdict == Check.FAILED]:
            attempt.error = "; ".join(causes)
            await context.advance(ABORTING, attempt)
        elif context.record.attempt.kind == Attempt.DRY_RUN:
            await context.advance(FOLLOWING, attempt)
        else:
            self._held_since_s = context.runtime.now_s()
            await context.advance(HOLDING, attempt)
            return members
        return []

    async def _switch(self, sessions: ExitStack, members: list[Member]) -> None:
        context = self._context
        limit_s = context.peer_rpc.timeout_s - _ABORT_MARGIN_S
        last_failure = "the standby did not catch up"

        async def persist() -> None:
            nonlocal members, last_failure
            while True:
                try:
                    members = members or (await self._connect(sessions))[0]
                    return await self._fence_and_drain(members)
                except (fence.NotFenced, Diverged, _UsersChanged):
                    raise
                except errors.EtcdError as error:
                    # The source may only have lost a member, or its leader.
                    members, last_failure = [], error.message
                    await sleep(context.runtime, _RETRY_S)

        try:
            await within(context.runtime, limit_s, persist(), errors.Timeout())
        except errors.Timeout:
            raise SourceError(f"it took longer than {limit_s:.3g}s: {last_failure}") from None
        paused_s = context.runtime.now_s() - self._held_since_s
        await context.advance(PROMOTED, Attempt(tag=self._tag, paused_seconds=paused_s))

    async def _fence_and_drain(self, members: list[Member]) -> None:
        context, tag = self._context, self._tag
        all_sessions = [it.session for it in members]
        if context.record.state == HOLDING:
            await self._await_relayed_writes()
            await context.advance(FENCING, Attempt(tag=tag))
        session, _ = await context.source.head()
        await fence.raise_alarms(session, tag)
        await fence.require_alone(session, [tag, *context.record.aborted_tags])
        await fence.prove(context.runtime, all_sessions)
        session, final = await context.source.head()
        await context.advance(DRAINING, Attempt(tag=tag, final_revision=final.revision))
        await context.until(lambda: context.has_reached(final))
        await mirror_leases(context, session, fenced=True)
        # Somebody may have cleared an alarm meanwhile, and the fence lets changes of users through.
        await fence.prove(context.runtime, all_sessions)
        _, head = await context.source.head()
        if head.revision != final.revision:
            raise fence.NotFenced("the source took writes behind its fence. Were alarms cleared?")
        if head.auth != context.auth or not context.standby.has_passwords:
            raise _UsersChanged("users or roles were changed at the source meanwhile")

    async def _await_relayed_writes(self) -> None:
        context = self._context
        deadline_s = context.runtime.now_s() + _IDLE_S
        answers: list[Future[bytes]] = []
        for member in context.replica.members:
            answers.append(Future())
            context.peer_rpc.call_member(
                member,
                Question.STANDBY_IDLE,
                b"",
                answers[-1],
                expired=lambda: context.runtime.now_s() > deadline_s,
            )
        for answer in answers:
            await settled(context.runtime, answer, max(deadline_s - context.runtime.now_s(), 0))


class _UsersChanged(SourceError):
    pass


async def undo(context: Context) -> None:
    """Clears the alarms of an attempt whose abort is in the log."""
    tag = context.record.attempt.tag
    # A source that was restored from a snapshot under the fence has the alarms too.
    anyhow = Source(
        context.runtime,
        context.dialer,
        lambda: Expected(context.endpoints, context.record.source_cluster_id, 0, 0),
    )
    with closing(anyhow):
        await fence.lift(context.runtime, await anyhow.session(), tag)
    await context.advance(FOLLOWING, Attempt(tag=tag))


async def fence_late(context: Context) -> None:
    """Fences a source that has come back after a forced promotion."""
    tag = context.record.attempt.tag
    with suppress(Diverged, _FollowsUs):
        await _require_no_standby(context)
        session, head = await context.source.head()
        # A cluster that was restored from our own snapshot may have the source's ID and address.
        if not any(it.stop <= head.revision for it in context.store.skips.ranges[-1:]):
            await fence.raise_alarms(session, tag)
            await fence.prove(context.runtime, [session])
            _, head = await context.source.head()
            fields = {"revision": head.revision, "had": context.record.attempt.final_revision}
            log.warning("fenced the source, which has come back", extra={"fields": fields})
    advance = StandbyStep.Advance(attempt=Attempt(tag=tag), fenced=True)
    await context.commit(StandbyStep(advance=advance))


class _FollowsUs(SourceError):
    pass


async def _require_no_standby(context: Context) -> None:
    """An old primary that has become our standby takes no writes, and may not even serve reads."""

    async def follows_us(endpoint: str) -> bool:
        with suppress(errors.EtcdError), closing(await context.source.open(endpoint)) as session:
            status = await checks.standby_status(session)
            is_source = status.header.cluster_id == context.record.source_cluster_id
            return (
                is_source
                and status.source_cluster_id == context.replica.local.cluster_id
                and status.state in (SEEDING, FOLLOWING, LOST)
            )
        return False

    if any(await each(context.runtime, follows_us, context.endpoints)):
        raise _FollowsUs("the source is our standby now")
