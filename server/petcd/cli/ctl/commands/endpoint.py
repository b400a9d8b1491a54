"""endpoint status, endpoint health and defrag: the commands that ask each member by itself."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.errors import EtcdError
from petcd.api.pb import rpc_pb2 as pb
from petcd.cli.console.failure import CommandError
from petcd.cli.console.formatting import fields, quoted, size, table, word
from petcd.cli.console.streams import print_error, print_lines
from petcd.cli.console.syntax import CommandLine, Flag, refused
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import ALL_FORMATS, Action
from petcd.cli.ctl.fence import with_fence_note
from petcd.cli.ctl.output import header_fields, show
from petcd.client.transport.endpoints import Endpoints
from petcd.config.durations import format_ns
from petcd.config.kinds import BOOL, STRING

_ALARMS = "Active Alarm(s)"
_FORMATS = ("simple", "json", "table", "fields")
_STATUS_HEADINGS = (
    *("ENDPOINT", "ID", "VERSION", "DB SIZE", "IS LEADER", "IS LEARNER"),
    *("RAFT TERM", "RAFT INDEX", "RAFT APPLIED INDEX", "ERRORS"),
)
_CLUSTER = Flag("cluster", BOOL, "false", "ask every member of the cluster", has_variable=True)


async def _urls(line: CommandLine, access: ClusterAccess) -> Sequence[str]:
    if not line.flags.cluster:
        return access.urls
    try:
        # The list is not linearizable, since these commands are needed most without a quorum.
        response = await access.call(pb.MemberListRequest(), pb.MemberListResponse)
    except EtcdError as error:
        raise CommandError(f"cannot list the members: {error}") from None
    return [url for member in response.members for url in member.clientURLs]


def _require_all(answered: int, asked: int) -> None:
    if answered < asked:
        raise CommandError(f"{asked - answered} of {asked} endpoints failed")


async def _status(line: CommandLine, access: ClusterAccess) -> None:
    async def ask(url: str) -> pb.StatusResponse | None:
        try:
            async with await access.only(cluster, url) as member:
                status = await member.call(pb.StatusRequest(), pb.StatusResponse)
        except (EtcdError, CommandError) as error:
            print_error(f"Failed to get the status of endpoint {url} ({error})")
            return None
        for name in ("storageVersion", "dbSizeQuota", "downgradeInfo"):
            status.ClearField(name)  # etcdctl 3.5 does not print these.
        return status

    urls = await _urls(line, access)
    async with access.connect() as cluster:
        answers = zip(urls, await asyncio.gather(*map(ask, urls)), strict=True)
    statuses = [(url, status) for url, status in answers if status]
    rows = [_status_row(*each) for each in statuses]
    show(
        line.flags,
        [{"Endpoint": url, "Status": status} for url, status in statuses],
        simple=(", ".join(map(word, row)) for row in rows),
        table=table(_STATUS_HEADINGS, rows),
        fields=(text for each in statuses for text in _status_fields(*each)),
    )
    _require_all(len(statuses), len(urls))


def _status_row(url: str, status: pb.StatusResponse) -> tuple[object, ...]:
    own = status.header.member_id
    return (
        *(url, f"{own:x}", status.version, size(status.dbSize), status.leader == own),
        *(status.isLearner, status.raftTerm, status.raftIndex, status.raftAppliedIndex),
        ", ".join(status.errors),
    )


def _status_fields(url: str, status: pb.StatusResponse) -> Iterator[str]:
    yield from header_fields(status.header)
    yield from fields(
        Version=quoted(status.version),
        DBSize=status.dbSize,
        Leader=status.leader,
        IsLearner=status.isLearner,
        RaftIndex=status.raftIndex,
        RaftTerm=status.raftTerm,
        RaftAppliedIndex=status.raftAppliedIndex,
        Errors=f"[{' '.join(status.errors)}]",
        Endpoint=quoted(url),
    )
    yield ""


@dataclass(frozen=True)
class _Health:
    url: str
    took: str
    error: str

    def json(self) -> dict[str, object]:
        error = {"error": self.error} if self.error else {}
        return {"endpoint": self.url, "health": not self.error, "took": self.took, **error}

    def fields(self) -> list[str]:
        url, healthy = quoted(self.url), not self.error
        return [*fields(Endpoint=url, Health=healthy, Took=self.took, Error=self.error), ""]


async def _health(line: CommandLine, access: ClusterAccess) -> None:
    found = await asyncio.gather(*(_check_health(access, url) for url in await _urls(line, access)))
    unhealthy = [it for it in found if it.error]
    show(
        line.flags,
        [it.json() for it in found],
        simple=(
            f"{it.url} is healthy: successfully committed proposal: took = {it.took}"
            for it in found
            if not it.error
        ),
        table=table(
            ("ENDPOINT", "HEALTH", "TOOK", "ERROR"),
            ((it.url, not it.error, it.took, it.error) for it in found),
        ),
        fields=(text for it in found for text in it.fields()),
    )
    for each in unhealthy if line.flags.write_out == "simple" else ():
        print_error(f"{each.url} is unhealthy: failed to commit proposal: {each.error}")
    if unhealthy:
        failure = "unhealthy cluster"
        has_alarm = any(it.error.startswith(_ALARMS) for it in unhealthy)
        raise CommandError(await with_fence_note(failure, access) if has_alarm else failure)


async def _check_health(access: ClusterAccess, url: str) -> _Health:
    began_ns, took_ns = time.monotonic_ns(), 0
    try:
        async with access.connect(url) as member:
            # A member checks rights only after its ReadIndex, so a refusal shows health too.
            with suppress(errors.PermissionDenied):
                await member.call(pb.RangeRequest(key=b"health"), pb.RangeResponse)
            took_ns = time.monotonic_ns() - began_ns
            problem = await _alarms(member)
    except (EtcdError, CommandError) as error:
        problem = str(error)
    return _Health(url, format_ns(took_ns or time.monotonic_ns() - began_ns), problem)


async def _alarms(member: Endpoints) -> str:
    response = await member.call(pb.AlarmRequest(), pb.AlarmResponse)
    names = "".join(f"{pb.AlarmType.Name(each.alarm)} " for each in response.alarms)
    return names and f"{_ALARMS}: {names}"


async def _defrag(line: CommandLine, access: ClusterAccess) -> None:
    urls = await _urls(line, access)
    async with access.connect() as cluster:
        await defragment(access, cluster, urls)


async def defragment(access: ClusterAccess, cluster: Endpoints, urls: Sequence[str]) -> None:
    """Defragments one member at a time, since a member of Go etcd serves nobody meanwhile."""
    finished = 0
    for url in urls:
        try:
            async with await access.only(cluster, url) as member:
                await member.call(pb.DefragmentRequest(), pb.DefragmentResponse)
        except (EtcdError, CommandError) as error:
            print_error(f"Failed to defragment etcd member[{url}] ({error})")
        else:
            print_lines([f"Finished defragmenting etcd member[{url}]"])
            finished += 1
    _require_all(finished, len(urls))


ACTIONS = (
    Action(
        "endpoint status",
        "",
        "Print each endpoint's version, size and Raft state.",
        (_CLUSTER,),
        run=_status,
        formats=_FORMATS,
    ),
    Action(
        "endpoint health",
        "",
        "Fail unless each endpoint reaches a quorum and has no alarm.",
        (_CLUSTER,),
        run=_health,
        formats=_FORMATS,
    ),
    Action(
        "defrag",
        "",
        "Give the space that compaction has freed back to the quota.",
        (_CLUSTER, refused("data-dir", STRING, "only a running member is defragmented")),
        run=_defrag,
        formats=ALL_FORMATS,
    ),
)
