"""Stops a source from taking writes, through its client API, and undoes that.

CORRUPT makes etcd refuse every write and stop expiring leases. But etcd 3.5 obeys only the alarm
that was raised last, and raises NOSPACE by itself when a put passes its quota. With NOSPACE raised
first, that cannot replace CORRUPT. Both outlast restarts and elections.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from petcd.api import errors
from petcd.api.fence import is_fence
from petcd.api.pb import rpc_pb2 as pb
from petcd.rare_paths import mark
from petcd.revisions.errors import SourceError
from petcd.revisions.session import Session
from petcd.system.coroutines import Clock, Future, Task, each, first_and_stragglers

# Once one member has refused the probe, the others get this long before they count as down.
_STRAGGLERS_S = 0.1
# It goes through the source's log, and changes nothing.
_PROBE = pb.TxnRequest(success=[pb.RequestOp(request_txn=pb.TxnRequest())])


class NotFenced(SourceError):
    """A member of the source has taken a write, or another standby may take its place."""


async def _alarm(session: Session, action: str, tag: int, kind: pb.AlarmType.ValueType) -> None:
    request = pb.AlarmRequest(action=pb.AlarmRequest.AlarmAction.Value(action), alarm=kind)
    request.memberID = tag
    await session.call("Maintenance.Alarm", request)


async def alarms(session: Session) -> list[pb.AlarmMember]:
    return list((await session.call("Maintenance.Alarm", pb.AlarmRequest())).alarms)


async def raise_alarms(session: Session, tag: int) -> None:
    await _alarm(session, "ACTIVATE", tag, pb.NOSPACE)
    await _alarm(session, "ACTIVATE", tag, pb.CORRUPT)


async def require_alone(session: Session, own_tags: Collection[int]) -> None:
    """Each standby looks after raising its own alarms, so of two that race, one sees the other."""
    if any(is_fence(it.memberID) and it.memberID not in own_tags for it in await alarms(session)):
        raise NotFenced("another standby has fenced the source too")


async def lift(clock: Clock, session: Session, tag: int) -> None:
    """Clearing one lifts both in etcd 3.5, but a member that restarts would obey the other.

    It would refuse the puts that the rest have taken. So both requests are sent together, and
    neither a round trip nor the loss of our leader can come between them.
    """
    await each(clock, partial(_alarm, session, "DEACTIVATE", tag), (pb.CORRUPT, pb.NOSPACE))


async def lift_strays(
    clock: Clock, session: Session, raised: list[pb.AlarmMember], aborted_tags: Collection[int]
) -> None:
    """A request of a leader that was cut off may raise an alarm after its attempt was aborted."""
    for tag in sorted({it.memberID for it in raised} & {*aborted_tags}):
        mark("standby: an alarm is raised after its abort")
        await lift(clock, session, tag)


def _is_refusal(probe: Future[Any]) -> bool:
    return isinstance(probe.error, errors.Corrupt)


async def prove(clock: Clock, sessions: Sequence[Session]) -> None:
    """Raises NotFenced if any member takes a write, and another error if none refuses it."""
    tasks = [Task(clock, it.call("KV.Txn", _PROBE)) for it in sessions]
    try:
        await first_and_stragglers(clock, tasks, _is_refusal, _STRAGGLERS_S)
        for session, task in zip(sessions, tasks, strict=True):
            if task.done and not task.error:
                raise NotFenced(f"{session.endpoint} still takes writes. Were its alarms cleared?")
        if not any(map(_is_refusal, tasks)):
            raise SourceError(f"the fence cannot be proved: {tasks[0].error}")
    finally:
        for task in tasks:
            task.cancel()
