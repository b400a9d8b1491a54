"""What a member tells of the standby: in its status, its health and its metrics."""

from collections.abc import Iterator

from petcd.api.pb.standby_pb2 import ABORTING, FOLLOWING, LOST, StandbyStatusResponse
from petcd.revisions.errors import Replaced
from petcd.standby import checks
from petcd.standby.barrier import Barrier
from petcd.standby.context import Context
from petcd.state.standby import seeding_error


def problem(context: Context) -> str:
    record, failure = context.record, context.source.failure
    if record.lost:
        return f"the standby has lost its source: {record.lost}"
    if not context.standby.relays:
        return record.report.problem
    if isinstance(failure, Replaced):
        return f"another cluster has taken the source's place: {failure}"
    if failure and context.standby.is_seeding and seeding_error().message in failure.message:
        return (
            "the source is a standby that is seeding, or the URL leads to this cluster itself: "
            f"{failure}"
        )
    return f"the source cannot be reached: {failure}" if failure else record.report.problem


def status(context: Context, barrier: Barrier) -> StandbyStatusResponse:
    """It has no header."""
    record, source, revision = context.record, context.source, context.store.revision
    response = StandbyStatusResponse(
        state=LOST if record.lost or record.report.replaced else record.state,
        source_endpoints=context.endpoints,
        source_cluster_id=record.source_cluster_id,
        problem=problem(context),
        seeding=record.report.seeding if record.report.HasField("seeding") else None,
        attempt=record.attempt if record.attempt.tag else None,
        following_since=record.following_since,
        demoted_by=record.demoted_by,
        log_version=context.replica.machine.membership.version,
    )
    if context.standby.relays:
        response.source_reachable = bool(source.last_head and not source.failure)
        response.source_revision = max(
            source.last_head.revision if source.last_head else 0, revision
        )
        response.lag_revisions = response.source_revision - revision
        response.lag_seconds = barrier.lag_s
        response.v2_notice = record.report.v2_notice
        response.obstacles[:] = _obstacles(context, response)
    elif context.is_handing_back and record.report.target_revision:
        response.source_reachable = not record.report.unreachable
        response.source_revision = record.report.target_revision
        response.lag_revisions = revision - response.source_revision
    return response


def _obstacles(context: Context, status: StandbyStatusResponse) -> Iterator[str]:
    if status.problem:
        yield status.problem
    elif context.standby.is_seeding or status.HasField("seeding"):
        yield "the standby is seeding"
    elif not status.source_reachable:
        yield "the source has yet to answer"
    elif status.lag_seconds > context.config.election_timeout_s:
        yield f"the standby is {status.lag_seconds:.1f}s behind"
    if not context.replica.raft.leader:
        yield "this member has no leader"
    if status.state == ABORTING:
        yield "the last attempt's alarms are yet to be cleared at the source"
    if status.state == FOLLOWING:
        yield from (it.detail for it in checks.own_obstacles(context))
        if alarms := context.record.report.source_alarms:
            yield alarms
