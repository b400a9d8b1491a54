"""Refuses a forced promotion while any member of the standby can tell that the source is up."""

from contextlib import suppress

from petcd.api import errors
from petcd.api.pb.peer_pb2 import Question
from petcd.revisions.errors import Denied
from petcd.standby.context import Context
from petcd.state.errors import Refused
from petcd.state.waiter import Waiter
from petcd.system.coroutines import Future, Task, each, within

_PROBE_S = 2.0
# A member that has not answered this long after its probe's end counts as down.
_PEER_TIMEOUT_S = 0.5


async def require_source_gone(context: Context) -> None:
    """All members look, since the one that a client has called may be the only one cut off."""
    deadline_s = context.runtime.now_s() + _PROBE_S + _PEER_TIMEOUT_S

    async def ask(member: int) -> bytes:
        answer: Future[bytes] = Future()
        context.peer_rpc.call_member(
            member,
            Question.STANDBY_PROBE,
            b"",
            answer,
            expired=lambda: context.runtime.now_s() > deadline_s,
        )
        with suppress(errors.EtcdError):
            return await answer
        return b""

    for cause in await each(context.runtime, ask, sorted(context.replica.members)):
        if cause:
            raise Refused(cause.decode())


def on_probe(context: Context, waiter: Waiter, _: bytes) -> None:
    async def answer() -> None:
        waiter.reply((await _sign_of_life(context)).encode())

    Task(context.runtime, answer())


async def _sign_of_life(context: Context) -> str:
    if not context.standby.relays:
        return ""
    with suppress(errors.EtcdError):
        await within(context.runtime, _PROBE_S, context.source.head(), errors.Timeout())
        return "the source answers, so promote without force, and lose nothing"
    if isinstance(failure := context.source.failure, Denied):
        return (
            "the source is up, but refuses this cluster's credentials, so it could not be fenced. "
            f"Mend them and promote without force, or stop the source first: {failure}"
        )
    return ""
