"""Asks the pods themselves. They are reached by address, since DNS lags behind them."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Quorum:
    """A leader's linearizable answer."""

    leader_ordinal: int
    members: tuple[Member, ...]
    alarms: tuple[str, ...]


def connect(pod: Pod, timeout_s: float = CHANGE_TIMEOUT_S) -> Client:
    return Client(names.url(pod.address, names.CLIENT_PORT), timeout_s=timeout_s)


def member_from(cluster: Names, listed: pb.Member) -> Member:
    """Matched by peer URL, since a member has no name until it has started."""
    peer_url = ",".join(listed.peerURLs)
    ordinal = cluster.ordinal_of_peer(peer_url)
    name = peer_url if ordinal is None else cluster.pod(ordinal)
    return Member(listed.ID, name, ordinal, listed.isLearner)


async def ask_leader(cluster: Names, cluster_id: int, pods: list[Pod]) -> Quorum | None:
    answers = await asyncio.gather(*(_ask_if_leader(cluster, cluster_id, pod) for pod in pods))
    return next(filter(None, answers), None)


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


async def _ask_if_leader(cluster: Names, cluster_id: int, pod: Pod) -> Quorum | None:
    if not (pod.address and cluster_id):
        return None
    try:
        async with connect(pod, LOOK_TIMEOUT_S) as client:
            status = await client.status()
            if (status.header.cluster_id, status.header.member_id) != (cluster_id, status.leader):
                return None
            answer = await client.member_list(linearizable=True)
    except EtcdError:
        return None
    members = sorted((member_from(cluster, each) for each in answer.members), key=lambda m: m.name)
    # An address may have passed to another pod since the pods were listed.
    if not any((m.id, m.ordinal) == (answer.header.member_id, pod.ordinal) for m in members):
        return None
    alarms = tuple(error.strip() for error in status.errors if "alarm:" in error)
    return Quorum(pod.ordinal, tuple(members), alarms)


async def _get(http: aiohttp.ClientSession, pod: Pod, path: str) -> bytes | None:
    url = names.url(pod.address, names.STATUS_PORT) + path
    timeout = aiohttp.ClientTimeout(total=LOOK_TIMEOUT_S)
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with http.get(url, timeout=timeout, allow_redirects=False) as response:
            if response.status == HTTPStatus.OK:
                return await response.read()
    return None
