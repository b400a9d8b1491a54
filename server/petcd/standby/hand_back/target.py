"""Makes sure that the target is a copy of this cluster at an earlier revision. It only reads."""

from contextlib import closing

from petcd.api import fence as tags
from petcd.api.encoding import unframed
from petcd.api.outbound import Broken
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.standby_pb2 import Check
from petcd.formats.etcd.snapshot_file import unreported
from petcd.revisions import auth, compaction
from petcd.revisions.session import TIMEOUT_S, Head, Session, parse
from petcd.revisions.snapshot import FetchedSnapshot
from petcd.revisions.watch import watch_all
from petcd.standby import checks, fence
from petcd.standby.context import Context
from petcd.standby.hand_back import history
from petcd.standby.hand_back.errors import RESTORE_ANEW, Unfit, own_revision
from petcd.state import replay
from petcd.storage.protocols import DISK_RESERVE_BYTES

_COMPARED_EVENTS = 1000
_WITHOUT_BUMP = (
    "Restore it from a new snapshot of this cluster with --bump-revision=0, and keep clients off it"
)


def require(check: Check, way_out: str) -> Check:
    if check.verdict == Check.FAILED:
        raise Unfit(check.name, f"{check.detail}. {way_out}")
    return check


async def standing(context: Context, session: Session, head: Head) -> list[Check]:
    """Raises Unfit unless it is another cluster, which takes writes."""
    if head.cluster_id == context.replica.local.cluster_id:
        raise Unfit(
            "identity",
            f"{session.endpoint} is this cluster itself, or has its ID. Name the target's client "
            "URLs, and restore it with an --initial-cluster-token of its own",
        )
    raised = await fence.alarms(session)
    way_out = "Disarm them, or restore it from a snapshot that has none"
    if any(tags.is_fence(it.memberID) for it in raised):
        way_out = f"It was fenced by a promotion, and must stay so. {RESTORE_ANEW}"
    return [
        require(checks.alarms(raised), way_out),
        require(await checks.role(session), "To switch to a standby, promote it"),
    ]


async def position(
    context: Context, held: history.HeldHistory, session: Session, revision: int
) -> None:
    """Raises Unfit unless the target's last revision is ours, and we have all that came after."""
    store = context.store
    if revision > store.revision:
        raise Unfit(
            "history",
            f"the target is at revision {revision}, and this cluster only at {store.revision}: "
            "it was bumped, has taken writes, or has let a lease expire. " + _WITHOUT_BUMP,
        )
    held.require(revision)
    found = await context.run_job(history.read(store, revision - 1, limit=1))
    # Revision 1 has no change, and neither has the one after a jump.
    if not found:
        return
    last = found[0][-1]
    record = store.record(last.key, revision)
    own = [KeyValue.FromString(unframed(store.field(record)))] if record else []
    theirs = await session.call("KV.Range", pb.RangeRequest(key=last.key, revision=revision))
    has_events = await compaction.latest(session, 0) < revision
    if list(theirs.kvs) != own and not has_events:
        raise Unfit(
            "history",
            f"the target's revision {revision} is not this cluster's: it was bumped, or restored "
            f"from another cluster's snapshot. {_WITHOUT_BUMP}",
        )
    # The absence of a key does not show that this revision deleted it.
    if list(theirs.kvs) != own or (
        has_events and not own and not await _has_our_events(context, session, revision)
    ):
        raise own_revision(revision)


async def require_our_users(context: Context, session: Session) -> None:
    """A target at revision 1 has no history that shows it to be our copy, but it may have users.

    Those would be replaced. Only a snapshot tells its user root from ours, by the password's hash.
    """
    listed = await auth.listed(context.runtime, session)
    if not (listed.users or listed.roles):
        return
    with closing(FetchedSnapshot(context.runtime, context.scratch_dir, unreported)) as file:
        await file.fetch(session, context.disk.free_bytes() - DISK_RESERVE_BYTES)
        theirs = await file.read(file.auth)
    ours = context.replica.machine.auth
    hashes = {it.name: it.password for it in ours.users.values()}
    found = [("user", it.name) for it in theirs.users if hashes.get(it.name) != it.password]
    found += [("role", it.name) for it in theirs.roles if it.name.decode() not in ours.roles]
    for kind, name in found:
        raise Unfit(
            "rights",
            f"the target has no keys, and has a {kind} {name.decode()!r} of its own, which would "
            f"be replaced. {RESTORE_ANEW}",
        )


async def _has_our_events(context: Context, session: Session, revision: int) -> bool:
    with closing(watch_all(session, revision)) as responses:
        while messages := await responses.read(TIMEOUT_S):
            for response in (parse("Watch.Watch", it) for it in messages):
                if events := response.events[:_COMPARED_EVENTS]:
                    ours = (it for it in events if it.kv.mod_revision == revision)
                    return all(replay.holds(context.store, it) for it in ours)
                if response.canceled:
                    break
    raise Broken("the target ended the watch")


async def hashes(context: Context) -> list[Check]:
    """The last is a warning if this cluster has compacted further than the target."""
    members, failures = await context.source.members()
    try:
        compared = require(await checks.hashes(context, members), RESTORE_ANEW)
        return [checks.reached(members, failures), compared]
    finally:
        for member in members:
            member.session.close()
