"""Asks the pods themselves. They are reached by address, since DNS lags behind them."""

import asyncio
import contextlib
import logging
from dataclasses import replace
from http import HTTPStatus

import aiohttp

from petcd.api.errors import EtcdError
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.tickets import REPORT_PATH, FormatError, Phase, Report
from petcd.client.client import Client
from petcd_operator import names
from petcd_operator.names import Names
from petcd_operator.observation import Member, Pod

LOOK_TIMEOUT_S = 2.0
# Longer than the server's own deadline, so that its verdict is the one that gets reported.
CHANGE_TIMEOUT_S = 10.0

log = logging.getLogger(__name__)


def connect(pod: Pod, timeout_s: float = CHANGE_TIMEOUT_S) -> Client:
    return Client(names.url(pod.address, names.CLIENT_PORT), timeout_s=timeout_s)


def member_from(cluster: Names, listed: pb.Member) -> Member:
    """Matched by peer URL, since a member has no name until it has started."""
    peer_url = ",".join(listed.peerURLs)
    ordinal = cluster.ordinal_of_peer(peer_url)
    name = peer_url if ordinal is None else cluster.pod(ordinal)
    return Member(listed.ID, name, ordinal, listed.isLearner)


async def confirmed_members(
    cluster: Names, cluster_id: int, pods: list[Pod]
) -> tuple[int | None, list[Member]]:
    """The leader's ordinal and its linearizable member list; None without a quorum."""
    answers = await asyncio.gather(*(_list_if_leader(pod, cluster_id) for pod in pods))
    for pod, answer in zip(pods, answers, strict=True):
        if answer:
            members = [member_from(cluster, listed) for listed in answer.members]
            # An address may have passed to another pod since the pods were listed.
            if any((m.id, m.ordinal) == (answer.header.member_id, pod.ordinal) for m in members):
                return pod.ordinal, sorted(members, key=lambda member: member.name)
    return None, []


async def with_report(http: aiohttp.ClientSession, pod: Pod) -> Pod:
    if not pod.address or (text := await _get(http, pod, REPORT_PATH)) is None:
        return pod
    try:
        report = Report.decode(text)
    except FormatError as error:
        log.warning("pod %s: %s", pod.name, error)
        return pod
    if report.pod_uid != pod.uid:
        return pod
    serving = report.phase == Phase.RUNNING and await _get(http, pod, "/readyz") is not None
    return replace(pod, report=report, serving=serving)


async def _list_if_leader(pod: Pod, cluster_id: int) -> pb.MemberListResponse | None:
    if not (pod.address and cluster_id):
        return None
    with contextlib.suppress(EtcdError):
        async with connect(pod, LOOK_TIMEOUT_S) as client:
            status = await client.status()
            if (status.header.cluster_id, status.header.member_id) == (cluster_id, status.leader):
                return await client.member_list(linearizable=True)
    return None


async def _get(http: aiohttp.ClientSession, pod: Pod, path: str) -> bytes | None:
    url = names.url(pod.address, names.STATUS_PORT) + path
    timeout = aiohttp.ClientTimeout(total=LOOK_TIMEOUT_S)
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with http.get(url, timeout=timeout, allow_redirects=False) as response:
            if response.status == HTTPStatus.OK:
                return await response.read()
    return None
