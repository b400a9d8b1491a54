"""What is checked before a promotion, while writes still flow. A dry run ends after these."""

import re
from collections.abc import Iterator
from contextlib import closing

from petcd.api import errors
from petcd.api.enums import in_words
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import standby_pb2
from petcd.api.pb.standby_pb2 import Check
from petcd.revisions.session import Session
from petcd.revisions.source import Member
from petcd.standby.context import Context
from petcd.state.mvcc.view import HistoryView

_HASH_TIMEOUT_S = 600.0
_CATCH_UP_S = 10.0
_SOUND_VERSION = (3, 5, 16)
_QUOTA_SHARE = 0.95


def passed(name: str, detail: str) -> Check:
    return Check(name=name, verdict=Check.PASSED, detail=detail)


def warning(name: str, detail: str) -> Check:
    return Check(name=name, verdict=Check.WARNING, detail=detail)


def failed(name: str, detail: str) -> Check:
    return Check(name=name, verdict=Check.FAILED, detail=detail)


def own_obstacles(context: Context) -> Iterator[Check]:
    """What this cluster can tell without asking the source."""
    machine, quota_bytes = context.replica.machine, context.config.quota_bytes
    if raised := machine.membership.list_alarms():
        yield failed("alarms", f"the standby has alarms: {_describe(raised)}")
    if quota_bytes and machine.store.used_bytes > _QUOTA_SHARE * quota_bytes:
        yield failed(
            "quota",
            f"the standby holds {machine.store.used_bytes} bytes, and its quota is {quota_bytes}. "
            "Raise --quota-backend-bytes",
        )
    if not machine.standby.has_passwords:
        yield failed("rights", "users have changed, and their passwords are still being copied")


def _describe(alarms: list[pb.AlarmMember]) -> str:
    return ", ".join(f"{pb.AlarmType.Name(it.alarm)} of member {it.memberID:x}" for it in alarms)


def reached(members: list[Member], failures: dict[str, errors.EtcdError]) -> Check:
    causes = "; ".join(f"{endpoint}: {error}" for endpoint, error in failures.items())
    answered = f"{len(members)} of {len(members) + len(failures)} endpoints answer"
    return warning("members", f"{answered}. {causes}") if failures else passed("members", answered)


def version(members: list[Member]) -> Check:
    def numbers(text: str) -> tuple[int, ...]:
        return tuple(int(it) for it in re.findall(r"[0-9]{1,9}", text)[:3])

    oldest = min((it.status.version for it in members), key=numbers)
    if numbers(oldest) < _SOUND_VERSION:
        return warning(
            "version",
            f"etcd {oldest} can drop a deletion from a watch when it compacts, which 3.5.16 "
            "mended. Rely on equal hashes",
        )
    return passed("version", f"the source runs {oldest} or later")


def alarms(raised: list[pb.AlarmMember]) -> Check:
    if raised:
        return failed("alarms", f"the other cluster has alarms: {_describe(raised)}")
    return passed("alarms", "none is raised")


async def standby_status(session: Session) -> standby_pb2.StandbyStatusResponse:
    """Go etcd has no such call, and is never a standby."""
    status: standby_pb2.StandbyStatusResponse
    try:
        status = await session.call("Standby.Status", standby_pb2.StandbyStatusRequest())
    except errors.EtcdError as error:
        if error.code is not errors.Code.UNIMPLEMENTED:
            raise
        status = standby_pb2.StandbyStatusResponse()
    return status


async def role(session: Session) -> Check:
    state = (await standby_status(session)).state
    if state in (standby_pb2.NONE, standby_pb2.PROMOTED):
        return passed("role", "the other cluster is no standby")
    name = in_words(standby_pb2.State.Name(state))
    return failed("role", f"the other cluster is a standby, or is becoming one: it is {name}")


def rights(context: Context) -> Check:
    auth = context.replica.machine.auth
    if not auth.enabled:
        return passed("rights", "auth is disabled")
    return passed(
        "rights",
        f"the standby is root at the source, and has its {len(auth.users)} users and "
        f"{len(auth.roles)} roles",
    )


async def hashes(context: Context, members: list[Member]) -> Check:
    """Hashing stalls the writes of the member that is asked, so a follower is asked."""
    session = min(members, key=lambda it: it.is_leader).session
    # A member that lags may not have applied the compaction that a client has relayed through us.
    await session.head()
    theirs = await session.call("Maintenance.HashKV", pb.HashKVRequest(), _HASH_TIMEOUT_S)
    revision, compacted = theirs.header.revision, theirs.compact_revision
    if not await context.until(lambda: context.store.revision >= revision, _CATCH_UP_S):
        return failed("hashes", f"the standby does not reach revision {revision}")
    if compacted < context.store.compacted:
        return warning("hashes", "not compared, since this cluster has compacted further")
    # Go etcd hashes the empty record of a bump, and petcd has none. A snapshot that is saved right
    # after a skip has one too, so an etcd that was restored from ours may.
    candidates = [(), tuple(context.record.bumps)]
    candidates += [(it.stop,) for it in context.store.skips.ranges[-1:] if it.stop <= revision]
    own: list[int] = []
    with closing(HistoryView(context.store, revision, compacted)) as view:
        for bumps in dict.fromkeys(candidates):
            own.append(await context.run_job(view.hash(bumps)))
            if own[-1] == theirs.hash:
                return passed("hashes", f"both are {theirs.hash} at revision {revision}")
    return failed(
        "hashes",
        f"at revision {revision}, {session.endpoint} has the hash {theirs.hash}, and this "
        f"cluster has {own[0]}",
    )


async def lag(context: Context) -> Check:
    """Writes will be held for about as long as the standby takes to catch up."""
    runtime, limit_s = context.runtime, context.config.election_timeout_s
    deadline_s = runtime.now_s() + _CATCH_UP_S
    while True:
        _, head = await context.source.head()
        began_s = runtime.now_s()
        await context.until(lambda: context.has_reached(head), _CATCH_UP_S)  # noqa: B023
        taken_s = runtime.now_s() - began_s
        if taken_s <= limit_s:
            return passed("lag", f"{taken_s * 1000:.0f} ms at revision {head.revision}")
        if runtime.now_s() > deadline_s:
            return failed("lag", f"the standby is {taken_s:.1f}s or more behind")
