"""Puts --standby-of into effect on a cluster that is no standby.

A new cluster becomes one at once. One with data does so only after the cluster that the option
names has taken over from it, so its history is known to be the start of that one's.
"""

from contextlib import closing

from petcd.api.pb.standby_pb2 import DRAINING, FENCING, NONE, PROMOTED
from petcd.api.pb.state_pb2 import StandbyStep
from petcd.node.errors import MemberError
from petcd.revisions.errors import SourceError
from petcd.revisions.source import Expected, Source
from petcd.standby import checks
from petcd.standby.context import Context


def is_undecided(context: Context) -> bool:
    """Such a member must not serve, since its user takes it for a standby."""
    return bool(context.config.standby_of) and not context.standby.in_use


def is_due(context: Context) -> bool:
    takes_writes = context.record.state in (NONE, PROMOTED)
    is_fenced = bool(context.config.standby_of and takes_writes and context.standby.fenced_by)
    return is_fenced or is_undecided(context)


async def become(context: Context) -> None:
    await context.linearize()
    if not is_due(context):
        return
    endpoints = [str(it) for it in context.config.standby_of]
    source = StandbyStep.Source(endpoints=endpoints, unix_s=int(context.runtime.unix_s()))
    if context.standby.in_use or context.standby.fenced_by or not context.standby.is_empty:
        named = Source(context.runtime, context.dialer, lambda: Expected(endpoints, 0, 0, 0))
        with closing(named):
            status = await checks.standby_status(await named.session())
        follows_us = status.source_cluster_id == context.replica.local.cluster_id
        if not (follows_us and status.state == PROMOTED):
            is_close = follows_us and status.state in (FENCING, DRAINING)
            if is_undecided(context) and not is_close:
                context.runtime.stop(_refusal(endpoints))
            raise SourceError(f"{', '.join(endpoints)} has not taken over from this cluster")
        source.cluster_id, source.took_over_by = status.header.cluster_id, status.attempt.tag
    context.standby.require_version()
    await context.propose(StandbyStep(become=source))


def _refusal(endpoints: list[str]) -> MemberError:
    return MemberError(
        f"--standby-of is for a new cluster, or for one that {', '.join(endpoints)} has taken over "
        "from. This one has data of its own, and nothing was changed. Start it without the option, "
        "or start all members on empty data directories"
    )
