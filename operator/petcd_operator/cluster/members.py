"""Asks the pods themselves. They are reached by address, since DNS lags behind them."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace
from http import HTTPStatus

import aiohttp

from petcd.api import errors, fence
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import standby_pb2
from petcd.client.transport.connection import Connection
from petcd.client.transport.tls import Tls
from petcd.formats.tickets import REPORT_PATH, FormatError, Phase, Report
from petcd_operator import names
from petcd_operator.cluster.observation import Alarm, AuthState, Member, Pod, Usage
from petcd_operator.crd.spec import Spec
from petcd_operator.names import Names

READ_TIMEOUT_S = 2.0
# This is longer than the server's own deadline, so that the server's error is the one reported.
CHANGE_TIMEOUT_S = 10.0

# A leader whose disk hangs hands over, and one whose backlog is full refuses at once.
_NOT_COMMITTED = (errors.Timeout, errors.TimeoutDueToLeaderFail, errors.RequestTooManyRequests)

log = logging.getLogger(__name__)


class Unanswered(Exception):
    """The pod accepted the connection, and then said nothing."""


@dataclass(frozen=True)
class Quorum:
    """What a leader said after it had confirmed its quorum with a linearizable MemberList."""

    leader_ordinal: int
    members: tuple[Member, ...]
    alarms: tuple[Alarm, ...]
    auth: AuthState | None
    # Why it could not commit an entry.
    commit_error: str
    # Whether it has the alarms of a fence, which `alarms` leaves out.
    superseded: bool
    standby: standby_pb2.StandbyStatusResponse


class Network:
    """The operator's only way to the members. The random test puts a model in its place."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http

    def connect(self, url: str, timeout_s: float, tls: Tls | None) -> Connection:
        return Connection(url, timeout_s=timeout_s, tls=tls)

    async def get(self, address: str, path: str) -> bytes | None:
        """The body of an OK answer from a pod's status port, or None. Raises Unanswered."""
        url = names.url(address, names.STATUS_PORT) + path
        timeout = aiohttp.ClientTimeout(
            total=3 * READ_TIMEOUT_S, connect=READ_TIMEOUT_S, sock_read=READ_TIMEOUT_S
        )
        try:
            async with self._http.get(url, timeout=timeout, allow_redirects=False) as response:
                if response.status == HTTPStatus.OK:
                    return await response.read()
        except aiohttp.SocketTimeoutError:
            raise Unanswered from None
        except (aiohttp.ClientError, TimeoutError):
            pass
        return None


async def page(network: Network, address: str, path: str) -> bytes | None:
    """As `Network.get`, for a caller to whom silence means no more than a refusal does."""
    with contextlib.suppress(Unanswered):
        return await network.get(address, path)
    return None


@dataclass(frozen=True)
class Dialler:
    """Calls one cluster's members with the operator's certificate for that cluster."""

    network: Network
    cluster: Names
    tls: Tls | None

    def connect(self, pod: Pod, timeout_s: float = CHANGE_TIMEOUT_S) -> Connection:
        url = names.url(pod.address, names.CLIENT_PORT, secure=self.cluster.secure)
        return self.network.connect(url, timeout_s, self.tls)


def member_from(cluster: Names, listed: pb.Member) -> Member:
    """Finds the member's pod by its peer URL, since a member has no name until it has started."""
    peer_url = ",".join(listed.peerURLs)
    ordinal = cluster.ordinal_of_peer(peer_url)
    name = peer_url if ordinal is None else cluster.pod(ordinal)
    return Member(listed.ID, name, ordinal, listed.isLearner)


async def ask(
    dialler: Dialler, spec: Spec, cluster_id: int, pods: list[Pod]
) -> tuple[list[Pod], Quorum | None]:
    """The pods with what each said of its store, and the leader's answer if there is a leader."""
    answers = await asyncio.gather(*(_ask(dialler, spec, cluster_id, pod) for pod in pods))
    return [pod for pod, _ in answers], next((quorum for _, quorum in answers if quorum), None)


async def with_report(network: Network, pod: Pod) -> Pod:
    if not pod.address:
        return pod
    try:
        if (text := await network.get(pod.address, REPORT_PATH)) is None:
            return pod
        report = Report.decode(text)
    except Unanswered:
        return replace(pod, unresponsive=True)
    except FormatError as error:
        log.warning("pod %s: %s", pod.name, error)
        return pod
    if report.pod_uid != pod.uid:
        return pod
    runs = report.phase == Phase.RUNNING
    serving = runs and await page(network, pod.address, "/readyz") is not None
    return replace(pod, report=report, serving=serving)


async def _ask(
    dialler: Dialler, spec: Spec, cluster_id: int, pod: Pod
) -> tuple[Pod, Quorum | None]:
    if not (pod.address and cluster_id):
        return pod, None
    if dialler.tls and not (dialler.tls.ca and dialler.tls.certificate and dialler.tls.key):
        return replace(pod, refusal="there is no client certificate to call it with"), None
    async with dialler.connect(pod, READ_TIMEOUT_S) as client:
        try:
            status = await client.status()
        except errors.EtcdError as error:
            return replace(pod, refusal=str(error)), None
        if status.header.cluster_id != cluster_id:
            return pod, None
        pod = replace(pod, usage=Usage(status.dbSize, status.dbSizeInUse, status.dbSizeQuota))
        if status.header.member_id != status.leader:
            return pod, None
        try:
            request = pb.MemberListRequest(linearizable=True)
            answer = await client.call(request, pb.MemberListResponse)
            standby = await ask_about_standby(client)
        except errors.EtcdError:
            return pod, None
        # A standby would pass the questions on to its source.
        owns_users = standby.state in (standby_pb2.NONE, standby_pb2.PROMOTED)
        auth = await _ask_about_auth(client, spec) if owns_users else None
        commit_error = await try_commit(client)
    listed = (member_from(dialler.cluster, each) for each in answer.members)
    members = tuple(sorted(listed, key=lambda member: member.name))
    # An address may have passed to another pod since the pods were listed.
    if not any((m.id, m.ordinal) == (answer.header.member_id, pod.ordinal) for m in members):
        return pod, None
    raised = _alarms(status)
    faults = tuple(each for each in raised if not fence.is_fence(each.member_id))
    return pod, Quorum(pod.ordinal, members, faults, auth, commit_error, faults != raised, standby)


async def try_commit(leader: Connection) -> str:
    """Why the leader cannot commit, or "". Listing alarms uses the log, and changes no data."""
    try:
        await leader.call(pb.AlarmRequest(), pb.AlarmResponse, timeout_s=CHANGE_TIMEOUT_S)
    except errors.EtcdError as error:
        # Any other error is about the operator's rights or a leader that is stopping.
        if isinstance(error, _NOT_COMMITTED) or error.code is errors.Code.DEADLINE_EXCEEDED:
            return str(error)
    return ""


def _alarms(status: pb.StatusResponse) -> tuple[Alarm, ...]:
    """Parses the `memberID:1 alarm:NOSPACE` lines, which come even if it cannot commit."""
    lines = (line.split() for line in status.errors if line.startswith("memberID:"))
    return tuple(Alarm(int(by.partition(":")[2]), kind.partition(":")[2]) for by, kind in lines)


async def ask_about_standby(client: Connection) -> standby_pb2.StandbyStatusResponse:
    """Every cluster is asked, since a hand-back makes a standby of one whatever its spec says."""
    request, response = standby_pb2.StandbyStatusRequest(), standby_pb2.StandbyStatusResponse
    try:
        return await client.call(request, response)
    except errors.EtcdError as error:
        # Release 0.1.0 has no standbys.
        if error.code is not errors.Code.UNIMPLEMENTED:
            raise
        return response()


async def _ask_about_auth(client: Connection, spec: Spec) -> AuthState | None:
    if spec.auth is None:
        return None
    users = [names.ROOT_USER] if spec.auth.enabled else []
    if users and spec.cluster_api and not spec.tls.client_secret_name:
        users.append(names.API_SERVER_USER)
    try:
        missing = [user for user in users if not await _is_administrator(client, user)]
        status = await client.call(pb.AuthStatusRequest(), pb.AuthStatusResponse)
        return AuthState(status.enabled, tuple(missing))
    except errors.EtcdError:
        return None


async def _is_administrator(client: Connection, user: str) -> bool:
    try:
        found = await client.call(pb.AuthUserGetRequest(name=user), pb.AuthUserGetResponse)
        return names.ROOT_USER in found.roles
    except errors.UserNotFound:
        return False
