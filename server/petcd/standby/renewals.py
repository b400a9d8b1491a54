"""Passes lease renewals and TimeToLive on to the source, whose leases a standby only mirrors.

Members send both to their leader, as in any cluster. An answer of NotLeader makes them ask again.
"""

from functools import partial

from petcd.api import errors
from petcd.api.pb.peer_pb2 import Question
from petcd.node.peers.peer_rpc import Handler
from petcd.revisions.session import split
from petcd.standby.context import Context, Renewals
from petcd.state.waiter import Waiter
from petcd.system.coroutines import Task, within

_RPCS = {
    Question.LEASE_KEEP_ALIVE: "Lease.LeaseKeepAlive",
    Question.LEASE_TIME_TO_LIVE: "Lease.LeaseTimeToLive",
}


def relay_renewals(context: Context) -> None:
    handlers = context.peer_rpc.handlers
    for topic, name in _RPCS.items():
        handlers[topic] = partial(_handle, context, name, handlers[topic])


def _handle(context: Context, name: str, own: Handler, waiter: Waiter, request: bytes) -> None:
    if context.standby.relays:
        Task(context.runtime, _relay(context, name, own, waiter, request))
    elif context.renewals is not Renewals.HERE and name == _RPCS[Question.LEASE_KEEP_ALIVE]:
        Task(context.runtime, _renew_at_both(context, name, own, waiter, request))
    else:
        own(waiter, request)


async def _relay(context: Context, name: str, own: Handler, waiter: Waiter, request: bytes) -> None:
    try:
        if context.record.lost:
            raise errors.NotLeader
        session = await context.source.session()
        # Each has a call of its own, since a fenced etcd never answers for a lease that is overdue.
        answer = await session.call_encoded(name, request, context.peer_rpc.timeout_s)
        # A fenced source renews too. That counts only if the promotion, which gives each lease its
        # whole TTL, comes later.
        await context.linearize()
        if context.standby.relays:
            waiter.reply(split(name, answer)[1])
        else:
            own(waiter, request)
    except errors.EtcdError:
        waiter.fail(errors.NotLeader())


async def _renew_at_both(
    context: Context, name: str, own: Handler, waiter: Waiter, request: bytes
) -> None:
    """The target of a hand-back must not let a lease end sooner than its holder is told here."""

    async def at_target() -> None:
        await (await context.source.session()).call_encoded(name, request)

    try:
        patience_s = context.config.election_timeout_s / 2
        await within(context.runtime, patience_s, at_target(), errors.Timeout())
        own(waiter, request)
    except errors.EtcdError:
        # The holder cannot wait for the target, so the hand-back has to renew all leases again.
        if context.renewals is Renewals.BOTH:
            context.renewals = Renewals.HERE
        waiter.fail(errors.NotLeader())
