"""Replays each of our revisions onto the target, once, and at the same number.

The Txns of several revisions are in flight at once, so that they share the target's syncs. The
target may take them in any order, so each compares that the one before it has been applied, and
that it has not. One that comes too early changes nothing, and is sent again.
"""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.standby_pb2 import HANDING_BACK
from petcd.revisions.errors import SourceError
from petcd.revisions.session import Session, parse
from petcd.standby.context import Context
from petcd.standby.hand_back import history, transactions
from petcd.standby.hand_back.errors import RESTORE_ANEW, Unfit, own_revision
from petcd.standby.hand_back.history import Change, HeldHistory
from petcd.standby.hand_back.leases import TargetLeases
from petcd.state import slices
from petcd.state.mvcc.layout import LEASE, RECORD
from petcd.system.coroutines import Task

_IN_FLIGHT = 64
# Go etcd takes calls that come together in any order. Once it has answered this read, which waits
# for no disk, it has nearly always proposed the Txn that was sent before it.
_SPACER = pb.RangeRequest(key=b"\0", serializable=True).SerializeToString()
_LEASES_S = 1.0
# etcd's limit is on the request together with a header, which names the user.
_HEADER_BYTES = 1024


@dataclass(slots=True)
class _Revision:
    number: int
    txn: bytes
    # It may be sent once the target is known to have this revision.
    after: int
    leases: set[int]


class Feed:
    def __init__(
        self,
        context: Context,
        held: HeldHistory,
        session: Session,
        leases: TargetLeases,
        revision: int,
    ) -> None:
        self._context = context
        self._held = held
        self._session = session
        self._leases = leases
        # The last revision that the target is known to have.
        self.revision = context.report.target_revision = revision
        self._queue: deque[_Revision] = deque()
        self._witness: transactions.Witness | None = None

    async def run(self) -> None:
        """Returns once writes are held, and the target has the last revision."""
        context = self._context

        def is_held() -> bool:
            return context.record.state == HANDING_BACK

        aligned_s = -_LEASES_S
        while not (is_held() and self.revision == context.store.revision):
            is_due = context.runtime.now_s() - aligned_s >= _LEASES_S and not is_held()
            # By this revision, the leases that have ended have lost their keys.
            goal, outdated = context.store.revision, self._leases.outdated() if is_due else []
            while self.revision < goal:
                await (self._send_some() if self._queue else self._read_more())
            if is_due:
                await context.linearize()
                await self._leases.align(outdated)
                aligned_s = context.runtime.now_s()
            await context.until(
                lambda: is_held() or context.store.revision > self.revision, _LEASES_S
            )

    def _reached(self, revision: int) -> None:
        self.revision = self._context.report.target_revision = revision
        while self._queue and self._queue[0].number <= revision:
            self._queue.popleft()
        self._context.check_waits()

    async def _read_more(self) -> None:
        context = self._context
        self._held.require(self.revision)
        revisions = await context.run_job(history.read(context.store, self.revision))
        if not revisions:
            cause = f"this cluster has no change with revision {self.revision + 1}"
            raise Unfit("history", f"{cause}. {RESTORE_ANEW}")
        if await self._revoke(revisions[0]):
            return
        await context.run_job(self._prepare(revisions))
        await self._leases.grant(lease for it in self._queue for lease in it.leases)

    def _prepare(self, revisions: list[list[Change]]) -> Generator[None, None, None]:
        store = self._context.store
        for number, changes in enumerate(revisions, self.revision + 1):
            if self._queue and len(changes) > transactions.MAX_TXN_OPS:
                # It has to come first, for `_revoke` to look at it.
                return
            ops = yield from transactions.operations(
                changes, partial(store.count, revision=number - 1)
            )
            compares, after = [transactions.not_applied(number, changes)], number - 1
            if self._witness:
                compares.append(self._witness.compare)
                after = self._witness.since
            txn = pb.TxnRequest(compare=compares, success=transactions.nested(ops))
            leases = {it.lease for it in changes if it.lease}
            self._queue.append(_Revision(number, txn.SerializeToString(), after, leases))
            self._witness = transactions.applied(number, changes)

    async def _revoke(self, changes: list[Change]) -> bool:
        """Replays the end of a lease with many keys, which may lie too far apart for any Txn."""
        if len(changes) <= transactions.MAX_TXN_OPS or changes[0].value is not None:
            return False
        record = self._context.store.record(changes[0].key, self.revision)
        lease = RECORD.unpack(record)[LEASE] if record else 0
        if not lease or any(it.value is not None for it in changes):
            return False
        attached = await self._context.run_job(slices.sort(await self._leases.keys(lease)))
        if attached != [it.key for it in changes]:
            return False
        if (revision := await self._leases.revoke(lease)) != self.revision + 1:
            raise own_revision(revision)
        self._witness = transactions.applied(revision, changes)
        self._reached(revision)
        return True

    async def _send_some(self) -> None:
        leases, first = self._leases, self._queue[0]
        # A leader that has been replaced must stop. No compare can tell that a key is yet to be
        # created from its having been created and deleted.
        await self._context.linearize()
        if granted_anew := sorted(filter(leases.has_other_ttl, first.leases)):
            await leases.drop(granted_anew)
        batch = [first]
        for queued in list(self._queue)[1:_IN_FLIGHT]:
            if queued.after > self.revision or any(map(leases.has_other_ttl, queued.leases)):
                break
            batch.append(queued)
        await leases.grant(lease for it in batch for lease in it.leases)
        outcomes = await self._send_in_order(batch)
        if not any(outcomes):
            await self._explain_refusal()
        reached = max(it.number for it, done in zip(batch, outcomes, strict=False) if done)
        self._reached(reached)

    async def _send_in_order(self, batch: list[_Revision]) -> list[bool]:
        """Returns whether each was applied. It sends no more once one was not."""
        runtime = self._context.runtime
        tasks: list[Task[bool]] = []
        try:
            for revision in batch:
                if tasks:
                    # As a task it starts after the Txn before it.
                    await Task(runtime, self._session.call_encoded("KV.Range", _SPACER))
                if any(it.done and (it.error or not it.result()) for it in tasks):
                    break
                tasks.append(Task(runtime, self._send(revision)))
            return [await it for it in tasks]
        finally:
            for task in tasks:
                task.cancel()

    async def _send(self, revision: _Revision) -> bool:
        try:
            response = parse("KV.Txn", await self._session.call_encoded("KV.Txn", revision.txn))
        except errors.EtcdError as error:
            raise _limit_met(error, revision) or error from None
        if response.succeeded and response.header.revision != revision.number:
            raise own_revision(min(response.header.revision, revision.number))
        return bool(response.succeeded)

    async def _explain_refusal(self) -> None:
        if (await self._session.head()).revision != self.revision:
            # A Txn whose answer was lost may have got through. The new position is checked first.
            raise SourceError("the target's revision has moved")
        raise Unfit(
            "history",
            f"at revision {self.revision} the target has other keys than this cluster had. "
            f"{RESTORE_ANEW}",
        )


def _limit_met(error: errors.EtcdError, revision: _Revision) -> Unfit | None:
    if isinstance(error, errors.NoSpace):
        way_out = "Raise its --quota-backend-bytes, disarm its alarm"
    elif isinstance(error, errors.TooManyOps):
        way_out = f"Raise its --max-txn-ops to {transactions.MAX_TXN_OPS} or more"
    elif isinstance(error, errors.RequestTooLarge) or "larger than max" in error.message:
        way_out = f"Raise its --max-request-bytes to {len(revision.txn) + _HEADER_BYTES} or more"
    elif isinstance(error, errors.DuplicateKey):
        return Unfit(
            "replay", f"the target refuses revision {revision.number}: {error}. {RESTORE_ANEW}"
        )
    else:
        return None
    return Unfit(
        "replay",
        f"the target refuses revision {revision.number}: {error}. {way_out}, and hand back again",
    )
