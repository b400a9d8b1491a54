"""The leader's part in a hand-back: find the target, feed it, check it, hold writes, and switch.

The log has only the state and the target's identity. All else is asked of the target, so a new
leader takes an attempt up in the way that this one goes on after a broken connection.
"""

import logging
import math
from contextlib import suppress

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.standby_pb2 import ABORTING, FEEDING, FOLLOWING, HANDING_BACK, Attempt, Check
from petcd.revisions.errors import Diverged, Replaced, SourceError
from petcd.revisions.session import Session
from petcd.standby import checks
from petcd.standby.context import Context, Renewals
from petcd.standby.hand_back import quotas, target
from petcd.standby.hand_back.auth import TargetAuth
from petcd.standby.hand_back.errors import Unfit, own_revision
from petcd.standby.hand_back.feed import Feed
from petcd.standby.hand_back.history import HeldHistory
from petcd.standby.hand_back.leases import TargetLeases
from petcd.system.coroutines import beside, sleep

# An attempt is aborted once the target could not be fed for this long.
_PATIENCE_S = 600.0
# Failures that lie further apart than this count anew. A try may take half of it to fail.
_RECOVERED_S = 60.0
# A held write must not time out, so an attempt is aborted this long before it would.
_ABORT_MARGIN_S = 2.0
# The history that is held for the target may fill this share of the quota.
_QUOTA_SHARE = 0.9
_RETRY_S = 0.1
_LOOK_S = 0.25
_RATE_S = 2.0

log = logging.getLogger(__name__)


class HandBack:
    def __init__(self, context: Context, held: HeldHistory) -> None:
        self._context = context
        self._held = held
        self._tag = context.record.attempt.tag
        self._auth = TargetAuth(context)
        self._checks = {it.name: it for it in context.record.attempt.checks}
        self._held_since_s = self._failing_since_s = context.runtime.now_s()
        # Why and when a try last failed.
        self._failure, self._failed_s = "", -math.inf
        self._is_hashing = self._has_equal_hashes = False
        self._compacted = 0

    async def run(self) -> None:
        context = self._context
        # It may still have a session with the source or the target of an earlier attempt.
        context.source.close()
        try:
            watchers = self._limit_pause(), self._limit_history(), self._tell_problem()
            auth_revision = await beside(context.runtime, self._persist(), *watchers)
            paused_s = context.runtime.now_s() - self._held_since_s
            await context.advance(
                FOLLOWING, Attempt(tag=self._tag, paused_seconds=paused_s), auth_revision
            )
        except errors.EtcdError as error:
            if isinstance(error, Unfit):
                self._note(checks.failed(error.check, error.message))
            attempt = Attempt(tag=self._tag, error=error.message, checks=self._checks.values())
            await context.advance(ABORTING, attempt)
        finally:
            context.report.Clear()
            context.renewals = Renewals.HERE

    def _note(self, *found: Check) -> None:
        self._checks |= {it.name: it for it in found}

    async def _persist(self) -> int:
        """Returns the target's auth revision, once the target has everything."""
        while True:
            try:
                return await self._try()
            except Unfit:
                raise
            except (Diverged, Replaced) as error:
                raise Unfit("identity", f"the target was replaced meanwhile: {error}") from None
            except errors.EtcdError as error:
                self._context.renewals = Renewals.HERE
                self._failed(error.message)
            await sleep(self._context.runtime, _RETRY_S)

    def _failed(self, cause: str) -> None:
        now_s = self._context.runtime.now_s()
        if cause != self._failure:
            log.warning("the hand-back will try again", extra={"fields": {"error": cause}})
        if now_s - self._failed_s > _RECOVERED_S:
            self._failing_since_s = now_s
        self._failure, self._failed_s = cause, now_s
        if now_s - self._failing_since_s > _PATIENCE_S:
            raise Unfit("members", f"the target could not be fed for {_PATIENCE_S:.0f}s: {cause}")

    async def _try(self) -> int:
        context = self._context
        session, head = await context.source.head()
        self._note(*await target.standing(context, session, head))
        leases = TargetLeases(context, session)
        await leases.load()
        renewals = leases.keep_alive(short=True), leases.keep_alive(short=False)
        return await beside(context.runtime, self._feed(session, leases), *renewals)

    async def _feed(self, session: Session, leases: TargetLeases) -> int:
        context = self._context
        head = await session.head()
        await target.position(context, self._held, session, head.revision)
        if not context.record.source_cluster_id:
            if head.revision == 1:
                await target.require_our_users(context, session)
            self._note(*await target.hashes(context))
            await context.see(head)
        self._note(*await quotas.replace(context, session, ()))
        feed = Feed(context, self._held, session, leases, head.revision)

        async def drain() -> int:
            await feed.run()
            return await self._finish(session, leases)

        others = self._attend(session, feed), self._check(session, feed)
        return await beside(context.runtime, drain(), *others)

    async def _attend(self, session: Session, feed: Feed) -> None:
        """Notices a member that hangs, and a write that is not ours."""
        context = self._context
        while True:
            await sleep(context.runtime, 2 * _LOOK_S)
            if self._is_hashing:
                # That stalls the member which is asked, and would be taken for a hang.
                continue
            current, head = await context.source.head()
            if current is not session:
                raise SourceError(f"{session.endpoint} has stopped answering")
            if head.revision > context.store.revision:
                raise own_revision(head.revision)
            await context.see(head)
            await self._compact(session, feed)

    async def _compact(self, session: Session, feed: Feed) -> None:
        """Repeats our compaction. Only then can hashes be compared."""
        revision = self._context.store.compacted
        if self._compacted < revision <= feed.revision:
            with suppress(errors.Compacted):
                await session.call("KV.Compact", pb.CompactionRequest(revision=revision))
            self._compacted = revision

    async def _check(self, session: Session, feed: Feed) -> None:
        """Holds writes once all checks have passed."""
        context, runtime = self._context, self._context.runtime
        while context.record.state == FEEDING:
            await self._auth.align(session)
            await self._await_small_lag(feed)
            if not self._has_equal_hashes:
                await self._compact(session, feed)
                self._is_hashing = True
                try:
                    self._note(*await target.hashes(context))
                finally:
                    self._is_hashing = False
                self._has_equal_hashes = self._checks["hashes"].verdict == Check.PASSED
                continue
            self._note(*await target.standing(context, session, await session.head()))
            self._require_no_alarms()
            await self._auth.align(session)
            self._note(checks.rights(context), await self._await_small_lag(feed))
            self._held_since_s = runtime.now_s()
            await context.advance(
                HANDING_BACK, Attempt(tag=self._tag, checks=self._checks.values())
            )

    async def _await_small_lag(self, feed: Feed) -> Check:
        """Writes will be held for about as long as the target takes to catch up."""
        context = self._context
        while True:
            goal, began_s = context.store.revision, context.runtime.now_s()
            await context.until(lambda: feed.revision >= goal)  # noqa: B023
            taken_s = context.runtime.now_s() - began_s
            if taken_s <= context.config.election_timeout_s / 2:
                return checks.passed("lag", f"{taken_s * 1000:.0f} ms at revision {goal}")

    def _require_no_alarms(self) -> None:
        if self._context.replica.machine.membership.alarms:
            raise Unfit(
                "alarms", "this cluster has alarms, so it may not be the one that takes writes"
            )

    async def _finish(self, session: Session, leases: TargetLeases) -> int:
        context = self._context
        auth_revision = await self._auth.align(session, context.replica.machine.quotas.listed())
        context.renewals = Renewals.BOTH
        await leases.finish()
        head = await session.head()
        if head.revision != context.record.attempt.final_revision:
            raise own_revision(head.revision)
        if head.auth != (auth_revision, context.auth[1]):
            raise SourceError("the target's users or roles have changed meanwhile")
        if context.renewals is not Renewals.BOTH:
            raise SourceError("the target is slow to renew leases")
        self._require_no_alarms()
        context.renewals = Renewals.FINAL
        return auth_revision

    # Each of these runs beside all tries.

    async def _limit_pause(self) -> None:
        context = self._context
        limit_s = context.peer_rpc.timeout_s - _ABORT_MARGIN_S
        if context.record.state == HANDING_BACK:
            # Writes have been held throughout the election.
            limit_s -= 2 * context.config.election_timeout_s
        await context.until(lambda: context.record.state == HANDING_BACK)
        began_s = context.runtime.now_s()
        await sleep(context.runtime, limit_s)
        cause = self._failure if self._failed_s > began_s else "the target did not catch up"
        raise Unfit("pause", f"writes were held for {limit_s:.3g}s, which is the limit: {cause}")

    async def _limit_history(self) -> None:
        context, quota_bytes = self._context, self._context.config.quota_bytes or 0
        while not (
            self._held.delays_sweep and 0 < _QUOTA_SHARE * quota_bytes < context.store.used_bytes
        ):
            await sleep(context.runtime, _LOOK_S)
        raise Unfit(
            "quota",
            f"with the history that the target lacks, this cluster has {context.store.used_bytes} "
            f"bytes of its quota of {quota_bytes}. Raise --quota-backend-bytes, or have the target "
            "up sooner",
        )

    async def _tell_problem(self) -> None:
        """Says in the status why the target does not catch up."""
        context = self._context
        while True:
            own, fed = context.store.revision, context.report.target_revision
            began_s = context.runtime.now_s()
            await sleep(context.runtime, _RATE_S)
            taken_s = context.runtime.now_s() - began_s
            made = (context.store.revision - own) / taken_s
            taken = (context.report.target_revision - fed) / taken_s
            context.report.problem = ""
            if self._failed_s > began_s:
                context.report.problem = f"the target cannot be fed: {self._failure}"
            elif fed and taken <= made and own - fed > taken:
                context.report.problem = (
                    f"the target does not catch up: it takes {taken:.0f} revisions a second, and "
                    f"this cluster makes {made:.0f}. Lessen the writes"
                )
