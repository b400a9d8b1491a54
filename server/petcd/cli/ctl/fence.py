"""Tells a standby's fence from a fault, since its alarms tempt a user to disarm them."""

from collections.abc import Iterable
from contextlib import suppress

from petcd.api.errors import EtcdError
from petcd.api.fence import is_fence
from petcd.api.pb import rpc_pb2 as pb
from petcd.cli.console.failure import CommandError
from petcd.cli.ctl.access import ClusterAccess


def describe_fence(alarms: Iterable[pb.AlarmMember]) -> str:
    """It is empty if none of the alarms is a fence."""
    tags = ", ".join(sorted({str(it.memberID) for it in alarms if is_fence(it.memberID)}))
    return tags and (
        f"the alarms of memberID {tags} are no fault but a fence: a standby has taken over from "
        "this cluster, or is about to"
    )


async def with_fence_note(failure: str, access: ClusterAccess) -> str:
    """Adds to a failure that an alarm caused, if the cluster says that it is fenced."""
    with suppress(EtcdError, CommandError):
        response = await access.call(pb.AlarmRequest(), pb.AlarmResponse)
        if fence := describe_fence(response.alarms):
            return f"{failure}\nNote: {fence}. Use the standby, and do not disarm them."
    return failure
