"""The checks before a promotion that concern the source's clients: can they move, and have they?

Neither stops a promotion. Clients may have been given new trust that cannot be seen from here, and
those that stay behind are refused by the fence.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.peer_pb2 import Question, RelayedWrites
from petcd.api.pb.standby_pb2 import Check
from petcd.config import ConfigError
from petcd.config.checks import security
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.revisions.errors import SourceError
from petcd.revisions.source import Member
from petcd.standby.checks import passed, warning
from petcd.standby.context import Context
from petcd.standby.inspector import Certificates, Inspector
from petcd.system.coroutines import Future, sleep

_DAY_S = 24 * 3600
_EXPIRY_WARNING_S = 7 * _DAY_S
_WINDOW_S = 1.0
_PEER_TIMEOUT_S = 0.5
_WRITES = ("Put", "DeleteRange", "Txn", "Compact", "LeaseGrant", "LeaseRevoke")
_MEMBER_ID = re.compile(r'(?m)^etcd_server_id\{server_id="([0-9a-f]{1,16})"')
_CALLS = re.compile(
    r'(?m)^grpc_server_(started|handled)_total\{.*grpc_method="(\w+)".*\} '
    r"([0-9]{1,20}(?:\.[0-9]+)?(?:e\+[0-9]{1,2})?)$"
)


async def run(context: Context, members: list[Member]) -> list[Check]:
    """There are none without an `Inspector`."""
    if not (inspector := context.inspector):
        return []
    try:
        first = certificates(
            context.config,
            inspector.certificates(),
            source_has_tls=any(Url.parse(it.session.endpoint).is_tls for it in members),
            has_auth=context.replica.machine.auth.enabled,
            now_s=context.runtime.unix_s(),
        )
    except ConfigError as error:
        first = warning("certificates", f"not checked: {error}")
    return [first, await _clients(context, inspector, members)]


# Certificates


def certificates(
    config: Config, files: Certificates, *, source_has_tls: bool, has_auth: bool, now_s: float
) -> Check:
    """It judges the files of the member that leads, and takes those of the others to be alike."""
    has_tls = any(it.is_tls for it in config.listen_client_urls)
    doubts: list[str] = []
    if source_has_tls and has_tls:
        doubts += _mismatches(config, files, has_auth)
    elif source_has_tls:
        doubts.append("the source uses TLS and this cluster does not, so clients must drop it")
    elif has_tls and all(it.is_tls for it in config.listen_client_urls):
        doubts.append("this cluster uses TLS and the source does not, so clients must take it up")
    if files.uncovered_hosts:
        doubts.append(f"--cert-file does not cover {', '.join(files.uncovered_hosts)}")
    for option, expiry_s in files.expiries_s.items():
        if (left_s := expiry_s - now_s) < _EXPIRY_WARNING_S:
            when = f"expires in {left_s / 3600:.0f} hours" if left_s > 0 else "has expired"
            doubts.append(f"{option}, or its CA, {when}")
    if doubts:
        return warning("certificates", "; ".join(doubts))
    if not source_has_tls:
        return passed("certificates", "neither side demands TLS")
    return passed(
        "certificates",
        "clients that trust the source's CA, and have certificates like --standby-cert, can move. "
        f"They must dial one of {files.server_names}, which cannot be seen from here",
    )


def _mismatches(config: Config, files: Certificates, has_auth: bool) -> Iterator[str]:
    side = security.client_side(config)
    if side.self_signed:
        yield "no client of the source can verify the certificate that --auto-tls made"
    elif files.server_refusal:
        yield f"clients that trust the source's CA would refuse --cert-file: {files.server_refusal}"
    if files.client_refusal:
        yield (
            "clients with certificates like --standby-cert would be refused here: "
            f"{files.client_refusal}"
        )
    if side.requires_certificate and not config.standby_cert:
        yield "this cluster demands a client certificate, and the source does not"
    if config.standby_cert and not side.requires_certificate:
        yield (
            "this cluster demands no client certificate, so it may let in whom the source keeps "
            "out. Set --trusted-ca-file"
        )
    if has_auth and config.standby_cert and not config.client_cert_auth:
        yield "users who sign in by their certificate's CN cannot do so without --client-cert-auth"


# Clients


@dataclass(frozen=True)
class Calls:
    """What a member of the source counts in its metrics."""

    member_id: int
    watch_streams: int
    keep_alive_streams: int
    writes: int

    @classmethod
    def read(cls, page: str) -> "Calls":
        counts: defaultdict[tuple[str, str], int] = defaultdict(int)
        for stage, method, count in _CALLS.findall(page):
            counts[stage, method] += int(float(count))
        if not (counts and (member_id := _MEMBER_ID.search(page))):
            raise SourceError("its metrics count no calls")
        return cls(
            int(member_id[1], 16),
            counts["started", "Watch"] - counts["handled", "Watch"],
            counts["started", "LeaseKeepAlive"] - counts["handled", "LeaseKeepAlive"],
            sum(counts["started", it] for it in _WRITES),
        )


async def _clients(context: Context, inspector: Inspector, members: list[Member]) -> Check:
    """Looks twice. The standby's own short streams are unlikely to be open both times."""
    endpoints, causes = [it.session.endpoint for it in members], dict[str, str]()
    relayed_before = await _relayed_writes(context)
    if before := await _calls(inspector, endpoints, causes):
        await sleep(context.runtime, _WINDOW_S)
    after = before and await _calls(inspector, endpoints, causes)
    relayed_after = await _relayed_writes(context)
    seen = [(before[it], after[it]) for it in sorted(before.keys() & after.keys())]

    session, head = await context.source.head()
    listed = (await session.call("Cluster.MemberList", pb.MemberListRequest())).members
    names = {it.ID: it.name or f"{it.ID:x}" for it in listed}
    found = list(_streams(seen, names, followed=head.member_id))
    unknown = [f"{endpoint}: {cause}" for endpoint, cause in causes.items()]
    if unseen := [name for it, name in names.items() if it not in before or it not in after]:
        why = "; ".join(unknown) or "no endpoint that answers leads there"
        unknown = [f"the clients of {', '.join(sorted(unseen))} cannot be seen ({why})"]
    if relayed_before and relayed_after:
        # This counts each write of ours that can have arrived between the two looks, and some more.
        ours = sum(it.sent for it in relayed_after) - sum(it.answered for it in relayed_before)
        if (direct := sum(new.writes - old.writes for old, new in seen) - ours) > 0:
            found.append(f"{direct} or more writes in {_WINDOW_S:.0f}s")
    else:
        unknown.append("writes cannot be told from relayed ones, since a member here is silent")
    if found:
        unknown.insert(0, f"others still use the source: {', '.join(found)}")
    if unknown:
        return warning("clients", "; ".join(unknown))
    return passed(
        "clients",
        f"nobody else was seen to watch, renew a lease or write at the source in {_WINDOW_S:.0f}s. "
        "Clients that only read, or are idle, cannot be seen",
    )


def _streams(
    seen: Sequence[tuple[Calls, Calls]], names: dict[int, str], followed: int
) -> Iterator[str]:
    for old, new in seen:
        watches = min(old.watch_streams, new.watch_streams) - (new.member_id == followed)
        keep_alives = min(old.keep_alive_streams, new.keep_alive_streams)
        for count, kind in ((watches, "watch"), (keep_alives, "keep-alive")):
            if count > 0:
                name = names.get(new.member_id, f"{new.member_id:x}")
                yield f"{count} {kind} stream{'s' * (count > 1)} at {name}"


async def _calls(
    inspector: Inspector, endpoints: list[str], causes: dict[str, str]
) -> dict[int, Calls]:
    """By member ID, since an endpoint may be a load balancer. Failures are noted in `causes`."""
    pages = {it: Future[str]() for it in endpoints}
    for endpoint, page in pages.items():
        inspector.metrics(endpoint, page)
    found = []
    for endpoint, page in pages.items():
        try:
            found.append(Calls.read(await page))
        except errors.EtcdError as error:
            causes[endpoint] = f"/metrics cannot be read: {error}"
    return {it.member_id: it for it in found}


async def _relayed_writes(context: Context) -> list[RelayedWrites] | None:
    """What each member of this cluster has counted, or None if one of them does not say."""
    deadline_s = context.runtime.now_s() + _PEER_TIMEOUT_S
    answers = {it: Future[bytes]() for it in sorted(context.replica.members)}
    for member, answer in answers.items():
        context.peer_rpc.call_member(
            member,
            Question.STANDBY_RELAYED,
            b"",
            answer,
            expired=lambda: context.runtime.now_s() > deadline_s,
        )
    with suppress(errors.EtcdError):
        return [RelayedWrites.FromString(await it) for it in answers.values()]
    return None
