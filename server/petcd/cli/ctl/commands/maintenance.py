"""alarm list, alarm disarm and compaction."""

import re
from collections.abc import Iterator

from petcd.api.fence import is_fence
from petcd.api.pb import rpc_pb2 as pb
from petcd.cli.console.failure import CommandError
from petcd.cli.console.formatting import fields
from petcd.cli.console.streams import print_error, print_lines
from petcd.cli.console.syntax import CommandLine, switch
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import ALL_FORMATS, WITHOUT_FIELDS, Action
from petcd.cli.ctl.fence import describe_fence
from petcd.cli.ctl.output import header_fields, show


def _show_alarms(line: CommandLine, response: pb.AlarmResponse) -> None:
    lines = (
        f"memberID:{it.memberID} alarm:{pb.AlarmType.Name(it.alarm)} " for it in response.alarms
    )
    show(line.flags, response, simple=lines, fields=_alarm_fields(response))


def _alarm_fields(response: pb.AlarmResponse) -> Iterator[str]:
    yield from header_fields(response.header)
    for each in response.alarms:
        yield from (*fields(MemberID=each.memberID, AlarmType=pb.AlarmType.Name(each.alarm)), "")


async def _list_alarms(line: CommandLine, access: ClusterAccess) -> None:
    response = await access.call(pb.AlarmRequest(), pb.AlarmResponse)
    _show_alarms(line, response)
    if fence := describe_fence(response.alarms):
        print_error(f"Note: {fence}. Do not disarm them.")


async def _disarm(line: CommandLine, access: ClusterAccess) -> None:
    disarmed = pb.AlarmResponse()
    async with access.connect() as endpoints:
        alarms = (await endpoints.call(pb.AlarmRequest(), pb.AlarmResponse)).alarms
        if (fence := describe_fence(alarms)) and not line.flags.lift_fence:
            raise CommandError(
                f"nothing was disarmed, since {fence}. Without them both would take writes. To "
                "stop a promotion, run `petcd ctl standby abort` at the standby. If the standby is "
                "stopped for good, and its writes may be lost, pass --lift-fence"
            )
        # A fence is lifted in the order in which a standby undoes it: CORRUPT first.
        for each in sorted(alarms, key=lambda it: is_fence(it.memberID) and it.alarm != pb.CORRUPT):
            request = pb.AlarmRequest(
                action=pb.AlarmRequest.DEACTIVATE, memberID=each.memberID, alarm=each.alarm
            )
            disarmed.alarms.extend((await endpoints.call(request, pb.AlarmResponse)).alarms)
    _show_alarms(line, disarmed)


async def _compact(line: CommandLine, access: ClusterAccess) -> None:
    [text] = line.operands
    if not (re.fullmatch("[0-9]{1,19}", text) and int(text) < 2**63):
        raise CommandError(f'bad revision "{text}": expected a whole number')
    request = pb.CompactionRequest(revision=int(text), physical=line.flags.physical)
    await access.call(request, pb.CompactionResponse)
    print_lines([f"compacted revision {request.revision}"])


_PHYSICAL = (switch("physical", "wait until the old versions are gone"),)
_LIFT_FENCE = (switch("lift-fence", "reopen a cluster that a standby has taken over from"),)

ACTIONS = (
    Action("alarm list", "", "List the alarms.", run=_list_alarms),
    Action(
        "alarm disarm", "", "Clear every alarm.", _LIFT_FENCE, run=_disarm, formats=WITHOUT_FIELDS
    ),
    *(
        Action(name, "REVISION", summary, _PHYSICAL, run=_compact, formats=ALL_FORMATS)
        for name, summary in (
            ("compaction", "Drop the history before a revision."),
            ("compact", "The same as compaction."),
        )
    ),
)
