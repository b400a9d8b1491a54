"""The leader's work while the cluster follows: revisions, leases, passwords and compactions."""

import logging
from contextlib import closing

from petcd.api import errors
from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Auth, Change
from petcd.api.pb.rpc_pb2 import StatusRequest
from petcd.api.pb.state_pb2 import Standby, StandbyStep
from petcd.formats.etcd.snapshot_file import unreported
from petcd.revisions import compaction, leases, quotas
from petcd.revisions.batches import Batch
from petcd.revisions.errors import Diverged, Overtaken, SourceError
from petcd.revisions.follower import POLL_S, Follower
from petcd.revisions.session import Head, Session
from petcd.revisions.snapshot import FetchedSnapshot
from petcd.standby import checks, fence
from petcd.standby.context import Context
from petcd.standby.seeding import Seeding, fetch
from petcd.state import replay
from petcd.state.lease.table import MAX_TTL_S, PLACEHOLDER
from petcd.storage.protocols import DISK_RESERVE_BYTES
from petcd.system.coroutines import sleep

# From this share of the quota on, the source's compactions are repeated without delay.
_URGENT_SHARE = 0.7

log = logging.getLogger(__name__)


class Following:
    """It is the `Sink` of its `Follower`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.seeding = Seeding(context)
        self.follower = Follower(context.runtime, context.source, self)

    # The methods of `Sink`

    @property
    def revision(self) -> int:
        return self._context.store.revision

    @property
    def auth(self) -> tuple[int, bool]:
        return self._context.auth

    def holds(self, event: Event) -> bool:
        return replay.holds(self._context.store, event)

    async def see(self, head: Head) -> None:
        await self._context.see(head)

    async def write_auth(self, auth: Auth) -> None:
        await self._write(Change(auth=auth))

    async def write_revisions(self, batch: Batch) -> None:
        await self._write(batch.change())

    async def _write(self, change: Change) -> None:
        if self._context.disk.free_bytes() < DISK_RESERVE_BYTES:
            raise SourceError("the disk of the standby's leader is nearly full")
        await self._context.write(change)

    # Each of these runs until it is cancelled, and is started again if it fails.

    async def revisions(self) -> None:
        context = self._context
        # Steps of an earlier run that are still on their way would move the revision under us.
        await context.commit(StandbyStep(report=context.record.report))
        try:
            while True:
                if context.standby.is_seeding:
                    await self._seed("it is new, or its seeding was interrupted")
                try:
                    await self.follower.run()
                except Overtaken as error:
                    await self._seed(error.message)
        except Diverged as error:
            await context.commit(StandbyStep(lose=error.message))

    async def _seed(self, cause: str) -> None:
        # This raises while the source is unreachable, which is logged once and not at each try.
        await self._context.source.head()
        log.info("the standby needs a snapshot of its source", extra={"fields": {"cause": cause}})
        await self.seeding.run()

    async def passwords(self) -> None:
        context = self._context
        while True:
            await context.until(lambda: not context.standby.has_passwords)
            knows_quotas = await quotas.listed(await context.source.session()) is not None
            with closing(FetchedSnapshot(context.runtime, context.scratch_dir, unreported)) as file:
                await fetch(context, file)
                auth = await file.read(file.auth)
            # Go etcd's snapshot has the quotas that it was restored with, which may be older.
            auth.has_quotas = knows_quotas
            await context.write(Change(auth=auth))
            # Changes come in bursts, and each snapshot costs the source a pass over its store.
            await sleep(context.runtime, POLL_S)

    async def poll(self) -> None:
        """Looks for what no watch tells."""
        context = self._context
        while True:
            session, head = await context.source.head()
            status = await session.call("Maintenance.Status", StatusRequest())
            await context.see(head, status.raftIndex)
            await mirror_leases(context, session)
            await self._mirror_compactions(session)
            raised = await fence.alarms(session)
            await fence.lift_strays(
                context.runtime, session, raised, context.record.aborted_tags[:]
            )
            context.report.source_alarms = checks.alarms(raised).detail if raised else ""
            count = len(context.store.leases.by_id)
            await sleep(context.runtime, POLL_S * max(count / leases.LISTED_PER_POLL, 1))

    async def _mirror_compactions(self, session: Session) -> None:
        """A watch that moves over resumes where it last heard from the source, however long ago."""
        context = self._context
        known = max([context.store.compacted, *(it.revision for it in context.record.compactions)])
        try:
            found = await compaction.latest(session, known)
        except errors.FutureRev:
            return
        now_s = int(context.runtime.unix_s())
        if found > known:
            seen = Standby.Compaction(revision=found, seen_at=now_s)
            await context.commit(StandbyStep(compaction_seen=seen))
        config, store = context.config, context.store
        is_urgent = config.quota_bytes and store.used_bytes > _URGENT_SHARE * config.quota_bytes
        due_s = now_s - (0 if is_urgent else config.standby_compaction_delay_s)
        waiting = context.record.compactions
        if due := [it.revision for it in waiting if it.seen_at <= due_s]:  # noqa: SIM102
            if due[-1] <= store.revision:
                await context.commit(StandbyStep(compact=due[-1]))


async def mirror_leases(
    context: Context, session: Session, *, all_ttls: bool = False, fenced: bool = False
) -> None:
    """With `all_ttls`, it asks even for known leases, since an ID can be granted anew."""
    # A lease that we had before the source's member was up to date, and that it lacks, has ended.
    had = set(context.store.leases.by_id)
    await session.head()
    listed = await leases.listed(session)
    own = context.store.leases.by_id
    unknown = [
        it for it in listed if all_ttls or it not in own or own[it].granted_at == PLACEHOLDER
    ]
    found = await leases.granted_ttls(context.runtime, session, unknown)
    ttls = {
        lease: ttl_s
        for lease, ttl_s in found.items()
        if lease not in own or (own[lease].ttl_s, own[lease].granted_at) != (ttl_s, 0)
    }
    ended = {it for it in had - listed if it in own}
    with_keys = {it for it in ended if own[it].keys}
    if fenced:
        # No revision will come to delete these keys. etcd keeps them for ever, and so must we.
        ttls |= dict.fromkeys(with_keys, MAX_TTL_S)
    for change in leases.changes(ttls, ended - with_keys):
        await context.write(change)
