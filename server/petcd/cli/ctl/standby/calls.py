"""Calls the Standby service, and follows an attempt to its end through any member that works."""

import asyncio
import math
import time
from typing import TypeVar

from google.protobuf.message import Message

from petcd.api.errors import Code, EtcdError
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.standby_pb2 import (
    Attempt,
    AttemptResponse,
    StandbyStatusRequest,
    StandbyStatusResponse,
)
from petcd.cli.console.failure import CommandError
from petcd.cli.console.streams import print_error
from petcd.cli.ctl.standby import wording
from petcd.client.errors import Unavailable
from petcd.client.transport.active_connection import ActiveConnection, CallKind
from petcd.client.transport.endpoints import Endpoints

_Response = TypeVar("_Response", bound=Message)

_POLL_S = 0.1
# Figures are printed this often while the stage stays the same.
_REMINDER_S = 5.0
_GOES_ON = (
    "The cluster goes on without this command. `petcd ctl standby status` shows how far it is, and "
    "`petcd ctl standby abort` stops it."
)


async def _call(
    cluster: Endpoints, request: Message, response: type[_Response], *, current: bool
) -> _Response:
    """With `current`, the member that answers has applied all that its cluster had committed."""

    async def attempt(active: ActiveConnection) -> _Response:
        connection = active.connection
        if current:
            # A linearizable Range would wait for the source too, which may be gone.
            barrier = pb.MemberListRequest(linearizable=True)
            await connection.call(barrier, pb.MemberListResponse, require_leader=True)
        try:
            return await connection.call(request, response, require_leader=current)
        except EtcdError as error:
            if error.code is not Code.UNIMPLEMENTED:
                raise
            raise CommandError(
                f"{connection.endpoint} is etcd, or an older petcd, and lacks this command. "
                "--endpoints must name the members of the standby"
            ) from None

    return await cluster.retry(attempt, CallKind.REPEATABLE, require_leader=current)


async def status(cluster: Endpoints, *, current: bool = True) -> StandbyStatusResponse:
    return await _call(cluster, StandbyStatusRequest(), StandbyStatusResponse, current=current)


async def carry_out(
    cluster: Endpoints, request: Message, limit_s: float | None
) -> StandbyStatusResponse:
    """Returns the status once the attempt that `request` starts, joins or aborts has ended.

    The request may be sent twice, since the second one joins the attempt of the first.
    """
    try:
        async with asyncio.timeout(limit_s):
            begun = await _call(cluster, request, AttemptResponse, current=True)
            return await _follow(cluster, begun.attempt.tag)
    except TimeoutError:
        raise CommandError(f"it has not ended within --command-timeout. {_GOES_ON}") from None
    except Unavailable as error:
        raise CommandError(
            f"{error}. It may have begun all the same, and repeating the command does no harm"
        ) from None
    except asyncio.CancelledError:
        print_error(f"Interrupted. {_GOES_ON}")
        raise


async def _follow(cluster: Endpoints, tag: int) -> StandbyStatusResponse:
    told, told_s = "", -math.inf
    while True:
        try:
            found = await status(cluster)
        except Unavailable as error:
            stage, figures = "Waiting for a member that has a leader", error.message
        except EtcdError as error:
            raise CommandError(f"it cannot be followed any further: {error}. {_GOES_ON}") from None
        else:
            if found.attempt.tag != tag:
                raise CommandError(
                    "a later command has replaced this attempt, and the cluster is now "
                    f"{wording.state_name(found)}. See `petcd ctl standby status`"
                )
            if found.attempt.outcome != Attempt.RUNNING:
                return found
            stage, figures = wording.progress(found)
        if stage != told or (figures and time.monotonic() - told_s > _REMINDER_S):
            print_error(f"{stage}: {figures}" if figures else stage)
            told, told_s = stage, time.monotonic()
        await asyncio.sleep(_POLL_S)
