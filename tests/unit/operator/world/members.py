"""The port to the members: what `Network` offers, answered by the world's processes."""

import functools

from petcd import __version__
from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.standby_pb2 import StandbyStatusRequest
from petcd.formats import tickets
from petcd.formats.tickets import Phase, Report
from petcd_operator.cluster.members import Unanswered
from tests.unit.operator.scenes import NAMES
from tests.unit.operator.world.etcd import Refused

_USAGE = {"dbSize": 100 << 20, "dbSizeInUse": 100 << 20, "dbSizeQuota": 2 << 30}


class Network:
    def __init__(self, world, operator):
        self._world, self._operator = world, operator

    def connect(self, url, timeout_s, tls):
        address = url.removeprefix("http://").rpartition(":")[0]
        return _Connection(self._world, self._operator, address)

    async def get(self, address, path):
        self._operator.about_to_read("reports")
        if (pod := _reached(self._world, address)) is None:
            return None
        if pod.frozen:
            raise Unanswered
        if path == tickets.REPORT_PATH:
            return _report(pod)
        return b"ok" if pod.running and pod.running.serves else None


class _Connection:
    def __init__(self, world, operator, address):
        self._world, self._operator, self._address = world, operator, address

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def status(self):
        self._operator.about_to_read("members")
        copy = self._copy()
        leader = copy.cluster.leader if copy in copy.cluster.followers else None
        return pb.StatusResponse(header=_header(copy), leader=leader and leader.member_id, **_USAGE)

    async def call(self, request, response, timeout_s=None):
        if isinstance(request, pb.MemberListRequest):
            copy = self._serving_copy()
            return response(header=_header(copy), members=_members(copy.cluster))
        if request in (pb.AlarmRequest(), StandbyStatusRequest()):
            return response()
        fields = await self._operator.write(lambda: self._change(request), _unavailable())
        return response(**fields)

    def _change(self, request):
        cluster = self._serving_copy().cluster
        try:
            match request:
                case pb.MemberAddRequest(isLearner=True):
                    member_id = self._world.number()
                    cluster.add_learner(member_id, NAMES.ordinal_of_peer(request.peerURLs[0]))
                    return {"member": pb.Member(ID=member_id), "members": _members(cluster)}
                case pb.MemberPromoteRequest():
                    cluster.promote(request.ID)
                case pb.MemberRemoveRequest():
                    cluster.remove(request.ID)
                case pb.MoveLeaderRequest():
                    cluster.move_leader(request.targetID)
                case _:
                    raise NotImplementedError(request)
        except Refused:
            raise errors.Unhealthy from None
        return {}

    def _copy(self):
        pod = _reached(self._world, self._address)
        if not (pod and pod.running):
            raise _unavailable()
        return pod.running

    def _serving_copy(self):
        if not (copy := self._copy()).serves:
            raise _unavailable()
        return copy


def _unavailable():
    return errors.Status(errors.Code.UNAVAILABLE, "no answer")


def _reached(world, address):
    """The pod whose kernel accepts a connection from the operator at this address."""
    pod = next((pod for pod in world.pods.values() if pod.uid == address and pod.process), None)
    return None if pod and (pod.disk.node.dead or pod.disk.node.hidden_from_operator) else pod


def _header(copy):
    return pb.ResponseHeader(cluster_id=copy.cluster.id, member_id=copy.member_id)


def _members(cluster):
    return [_member(id_, n, id_ in cluster.learners) for id_, n in cluster.members.items()]


@functools.lru_cache
def _member(member_id, ordinal, learner):
    return pb.Member(ID=member_id, peerURLs=[NAMES.peer_url(ordinal)], isLearner=learner)


def _report(pod):
    process, copy, ids, log_end = pod.process, pod.disk.copy, (0, 0), (0, 0)
    if process.phase == Phase.STARTING:
        ids = (process.ticket.cluster_id, process.ticket.member_id)
    elif copy and process.phase != Phase.INSPECTING:
        ids = (copy.cluster.id, copy.member_id)
        if not (copy.removed or copy.corrupt):
            log_end = (copy.term, copy.index)
    return Report(
        *(pod.uid, process.phase, process.nonce, *ids, "", {}, *log_end),
        free_bytes=2**30,
        release=__version__,
        prepared=tuple(pod.disk.prepared),
        mounted=tickets.digest([pod.mounted_retired.encode()]),
    ).encode()
