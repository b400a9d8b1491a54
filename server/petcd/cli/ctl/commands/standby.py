"""standby status, promote, hand-back and abort."""

import time
from collections.abc import Callable

from google.protobuf.message import Message

from petcd.api.errors import Code, EtcdError
from petcd.api.pb import standby_pb2 as pb
from petcd.api.pb.standby_pb2 import Attempt, StandbyStatusResponse
from petcd.cli.console.failure import BadArguments, CommandError
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import CommandLine, Flag, switch
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import Action
from petcd.cli.ctl.output import show
from petcd.cli.ctl.standby import calls, wording
from petcd.cli.ctl.standby.document import document
from petcd.client.transport.endpoints import Endpoints
from petcd.config.kinds import URLS


def _show(line: CommandLine, status: StandbyStatusResponse, lines: list[str]) -> None:
    show(line.flags, status, json=document(status, time.time()), simple=lines)


async def _status(line: CommandLine, access: ClusterAccess) -> None:
    async with access.connect() as cluster:
        status = await calls.status(cluster, current=False)
    _show(line, status, wording.summary(status, time.time()))


async def _carry_out(
    line: CommandLine, cluster: Endpoints, request: Message
) -> StandbyStatusResponse:
    # The default of --command-timeout is meant for one request, and an attempt takes longer.
    limit_s = line.flags.command_timeout if "command-timeout" in line.given else None
    return await calls.carry_out(cluster, request, limit_s or None)


async def _attempt(
    line: CommandLine,
    cluster: Endpoints,
    request: Message,
    is_done: Callable[[StandbyStatusResponse], bool],
) -> tuple[StandbyStatusResponse, bool]:
    """Returns the status after success, and whether an earlier command had done the work."""
    try:
        status = await _carry_out(line, cluster, request)
    except EtcdError as error:
        if error.code is Code.FAILED_PRECONDITION and is_done(found := await calls.status(cluster)):
            return found, True
        raise
    if status.attempt.outcome == Attempt.FAILED:
        _show(line, status, wording.checks(status.attempt))
        raise CommandError(wording.failure(status))
    return status, False


async def _promote(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.PromoteRequest(dry_run=line.flags.dry_run, force=line.flags.force)
    if request.dry_run and request.force:
        raise BadArguments(
            "--dry-run and --force exclude each other; `standby status` shows what would be lost"
        )
    async with access.connect() as cluster:
        # After a forced promotion, the cluster no longer knows when it last heard from the source.
        before = await calls.status(cluster)
        if before.v2_notice and not request.dry_run:
            print_error(f"Warning: {before.v2_notice}")
        status, was_done = await _attempt(
            line, cluster, request, lambda it: it.state == pb.PROMOTED
        )
    if was_done:
        lines = wording.already_promoted(status)
    elif request.force:
        lines = wording.forced(before, status)
    elif request.dry_run:
        lines = wording.checks(status.attempt) + wording.dry_run_passed(status.attempt)
    else:
        lines = wording.checks(status.attempt) + wording.promoted(status)
    _show(line, status, lines)


async def _hand_back(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.HandBackRequest(endpoints=map(str, line.flags.to))
    if not request.endpoints:
        raise BadArguments("standby hand-back needs --to, with the client URLs of the target")

    def is_done(status: StandbyStatusResponse) -> bool:
        return status.state == pb.FOLLOWING and {*status.source_endpoints} == {*request.endpoints}

    async with access.connect() as cluster:
        # A cluster that cannot be reached is told apart here from a request that is in doubt.
        await calls.status(cluster)
        status, was_done = await _attempt(line, cluster, request, is_done)
    if was_done:
        _show(line, status, wording.already_handed_back(status))
    else:
        _show(line, status, wording.checks(status.attempt) + wording.handed_back(status))


async def _abort(line: CommandLine, access: ClusterAccess) -> None:
    async with access.connect() as cluster:
        status = await _carry_out(line, cluster, pb.AbortRequest())
    attempt = status.attempt
    _show(line, status, [f"Aborted the {wording.kind_name(attempt)}. {wording.unchanged(attempt)}"])


_FORMATS = ("simple", "json")

ACTIONS = (
    Action(
        "standby status",
        "",
        "Print a standby's state and lag, and whether it is safe to promote.",
        run=_status,
        formats=_FORMATS,
    ),
    Action(
        "standby promote",
        "",
        "Fence the source and take over from it, losing nothing.",
        (
            switch("dry-run", "make the checks, and change nothing"),
            switch("force", "take over from a source that is gone; its last writes may be lost"),
        ),
        run=_promote,
        formats=_FORMATS,
    ),
    Action(
        "standby hand-back",
        "",
        "Feed an etcd that was restored from this cluster's snapshot, and switch to it.",
        (Flag("to", URLS, "", "the client URLs of that etcd's members, which need not be up yet"),),
        run=_hand_back,
        formats=_FORMATS,
    ),
    Action(
        "standby abort",
        "",
        "Stop a promotion or a hand-back that is under way.",
        run=_abort,
        formats=_FORMATS,
    ),
)
