"""quota set, quota list, quota remove and usage. Only petcd serves them."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from petcd.api import errors
from petcd.api.pb import quota_pb2 as pb
from petcd.cli.console.failure import CommandError, ExitCode
from petcd.cli.console.formatting import quoted, size, table
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import CommandLine, Flag
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import Action
from petcd.cli.ctl.output import show
from petcd.config.kinds import UINT32, ValueKind

_FORMATS = ("simple", "table", "json")
_USAGE_HEADINGS = ("PREFIX", "KEYS", "LIVE", "HISTORY")
_QUOTA_HEADINGS = (*_USAGE_HEADINGS, "LIVE LIMIT", "HISTORY LIMIT", "WRITES/S", "REFUSING")


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,19})(?:([kKMGT])(i?)B?)?", text)
    if match:
        digits, unit, binary = match.groups("")
        power = "KMGT".index(unit.upper()) + 1 if unit else 0
        size_bytes: int = int(digits) * (1024 if binary else 1000) ** power
        if size_bytes < 2**63:
            return size_bytes
    raise ValueError("expected a whole number of bytes below 2^63, such as 1048576, 500MB or 1Gi")


@contextmanager
def _only_petcd() -> Iterator[None]:
    try:
        yield
    except errors.EtcdError as error:
        if error.code is not errors.Code.UNIMPLEMENTED:
            raise
        raise CommandError(
            "the cluster has no quotas or usage by prefix: it is Go etcd, or petcd 0.1.0",
            ExitCode.BAD_FEATURE,
        ) from None


async def _set(line: CommandLine, access: ClusterAccess) -> None:
    quota = pb.Quota(prefix=os.fsencode(line.operands[0]))
    with _only_petcd():
        async with access.connect() as cluster:
            for it in (await cluster.call(pb.QuotaListRequest(), pb.QuotaListResponse)).quotas:
                if it.quota.prefix == quota.prefix:
                    quota = it.quota
            if "bytes" in line.given:
                quota.limit_bytes = line.flags.bytes
            if "writes-per-second" in line.given:
                quota.writes_per_second = line.flags.writes_per_second
            response = await cluster.call(pb.QuotaSetRequest(quota=quota), pb.QuotaResponse)
    limits = [size(quota.limit_bytes)] if quota.limit_bytes else []
    limits += [f"{quota.writes_per_second} writes per second"] if quota.writes_per_second else []
    sentence = f"Quota of {quoted(quota.prefix)}: {', '.join(limits) or 'no limits'}"
    show(line.flags, response, json={"changed": response.changed}, simple=[sentence])


async def _remove(line: CommandLine, access: ClusterAccess) -> None:
    prefix = os.fsencode(line.operands[0])
    with _only_petcd():
        response = await access.call(pb.QuotaRemoveRequest(prefix=prefix), pb.QuotaResponse)
    if not response.changed:
        raise CommandError(f"{quoted(prefix)} has no quota. `petcd ctl quota list` shows them all")
    show(
        line.flags, response, json={"changed": True}, simple=[f"Quota of {quoted(prefix)} removed"]
    )


async def _list(line: CommandLine, access: ClusterAccess) -> None:
    with _only_petcd():
        response = await access.call(pb.QuotaListRequest(), pb.QuotaListResponse)
    rows = [
        (
            *_usage_cells(it.usage),
            *(size(n) if n else "-" for n in (it.quota.limit_bytes, it.history_limit_bytes)),
            it.quota.writes_per_second or "-",
            _refusing(it) or "-",
        )
        for it in response.quotas
    ]
    document = [
        {
            **_usage_document(it.usage),
            "limit_bytes": it.quota.limit_bytes,
            "history_limit_bytes": it.history_limit_bytes,
            "writes_per_second": it.quota.writes_per_second,
            "refusing": _refusing(it),
            "counting": it.counting,
        }
        for it in response.quotas
    ]
    lines = table(_QUOTA_HEADINGS, rows)
    show(line.flags, response, json={"quotas": document}, simple=lines, table=lines)
    if any(it.counting for it in response.quotas):
        print_error("Note: the member is still counting history, so some figures are too low.")


async def _usage(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.UsageRequest(prefix=os.fsencode("".join(line.operands)), depth=line.flags.depth)
    # A large store takes longer than the default timeout.
    timeout_s = None if "command-timeout" in line.given else math.inf
    with _only_petcd():
        async with access.connect() as cluster:
            response = await cluster.call(request, pb.UsageResponse, timeout_s=timeout_s)
    document = {
        "revision": response.header.revision,
        "total": _usage_document(response.total),
        "groups": [_usage_document(it) for it in response.groups],
        "more": response.more,
    }
    total = "total", *_usage_cells(response.total)[1:]
    lines = table(_USAGE_HEADINGS, [*map(_usage_cells, response.groups), total])
    show(line.flags, response, json=document, simple=lines, table=lines)
    if response.more:
        print_error(f"Note: these are the largest {len(response.groups)}. The total is of all.")


def _refusing(status: pb.QuotaStatus) -> str | None:
    return pb.QuotaStatus.Limit.Name(status.refusing).lower() if status.refusing else None


def _usage_cells(usage: pb.Usage) -> tuple[object, ...]:
    return quoted(usage.prefix), usage.keys, size(usage.live_bytes), size(usage.history_bytes)


def _usage_document(usage: pb.Usage) -> dict[str, object]:
    return {
        "prefix": usage.prefix.decode(errors="backslashreplace"),
        "keys": usage.keys,
        "live_bytes": usage.live_bytes,
        "history_bytes": usage.history_bytes,
    }


_LIMITS = (
    Flag("bytes", ValueKind("size", _parse_size), "0", "the limit for live keys, such as 1Gi"),
    Flag("writes-per-second", UINT32, "0", "the limit for requests that put, in the whole cluster"),
)
_DEPTH = (Flag("depth", UINT32, "1", "group keys by this many parts, each ending with a slash"),)

ACTIONS = (
    Action(
        "quota set",
        "PREFIX",
        "Limit a prefix. A limit of 0 is none, and one that is not given stays.",
        _LIMITS,
        run=_set,
        formats=("simple", "json"),
    ),
    Action("quota list", "", "Show each quota, and its usage.", run=_list, formats=_FORMATS),
    Action(
        "quota remove",
        "PREFIX",
        "Remove a quota, and keep its keys.",
        run=_remove,
        formats=("simple", "json"),
    ),
    Action("usage", "[PREFIX]", "Show what fills the store.", _DEPTH, run=_usage, formats=_FORMATS),
)
