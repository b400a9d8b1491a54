"""Carries out one step. Each is safe to repeat, to lose, or to be killed in the middle of."""

import contextlib
import secrets
from dataclasses import dataclass
from typing import assert_never

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import standby_pb2
from petcd.client.transport.connection import Connection
from petcd.formats.tickets import ClusterState, Ticket
from petcd_operator import names
from petcd_operator.blueprint import claims
from petcd_operator.cluster.drift import DriftTracker
from petcd_operator.cluster.members import Dialler
from petcd_operator.cluster.observation import Alarm, Member, Observation, Pod, Volume
from petcd_operator.cluster.observe import volume_annotations
from petcd_operator.cluster.plan import steps
from petcd_operator.crd.model import Json
from petcd_operator.crd.spec import quantity_bytes
from petcd_operator.crd.status import RecoveryStatus
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.resource import Resource

DEFRAGMENT_TIMEOUT_S = 120.0
_PAST_RESTORES = 20

# How the API server refuses to enlarge a claim whose class does not allow it.
_CANNOT_GROW = "must support resize"
# These steps are too frequent and too minor for an Event each.
_WITHOUT_EVENT = steps.MarkVolume | steps.LabelVolume | steps.LabelPod | steps.RefreshPod


@dataclass(frozen=True)
class Executor:
    kube: Kube
    drift: DriftTracker
    dialler: Dialler
    resource: Resource
    seen: Observation

    async def execute(self, step: steps.Action) -> None:
        """Raises KubeError or EtcdError."""
        if isinstance(step, steps.Apply):
            changed = [each for each in step.children if await self.drift.repair(self.kube, each)]
            if not changed:
                return
            step = steps.Apply(tuple(changed))
        else:
            await self._change(step)
        if not isinstance(step, _WITHOUT_EVENT):
            await self.resource.post_event(step.reason, step.message)

    async def _change(self, step: steps.Change) -> None:
        kube, seen = self.kube, self.seen
        match step:
            case steps.StartSeed(pod):
                # IDs derive from the token. A fresh one keeps this cluster apart from any other.
                await self._form_cluster(pod, ClusterState.NEW, secrets.token_hex(16))
            case steps.RecordCluster(cluster_id):
                recorded = {"cluster_id": f"{cluster_id:x}", "initialized": True}
                await self.resource.update_status(recovery=None, members=[], **recorded)
            case steps.BeginRecovery(pod):
                await self._retire(RecoveryStatus(survivor=pod.name, token=secrets.token_hex(16)))
            case steps.BeginRestore(restore):
                past = [
                    *dict.fromkeys([*(self.resource.status.past_restores or ()), restore.digest])
                ]
                survivor = seen.names.pod(restore.ordinal)
                await self._retire(
                    RecoveryStatus(survivor=survivor, token=restore.token, restore=restore.name),
                    past_restores=past[-_PAST_RESTORES:],
                )
            case steps.ListOldPods(uids):
                begun = self.resource.status.recovery
                assert begun is not None
                await self.resource.update_status(
                    recovery=begun.model_copy(update={"old_pods": list(uids)})
                )
            case steps.DropRequest():
                await self._drop_annotation(names.RECOVER_ANNOTATION)
            case steps.DropForceRequest():
                await self._drop_annotation(names.FORCE_PROMOTE_ANNOTATION)
            case steps.PromoteStandby() | steps.ForcePromotion():
                begin = standby_pb2.PromoteRequest(force=isinstance(step, steps.ForcePromotion))
                await self._call_leader(begin, standby_pb2.AttemptResponse)
            case steps.Recover(pod):
                assert seen.recovery is not None
                await self._form_cluster(pod, ClusterState.RECOVERED, seen.recovery.token)
            case steps.SwitchData(pod):
                assert seen.recovery is not None
                await self._form_cluster(pod, ClusterState.RESTORED, seen.recovery.token)
            case steps.AddLearner(pod):
                await self._add_learner(pod)
            case steps.Promote(member):
                promote = pb.MemberPromoteRequest(ID=member.id)
                await self._call_leader(promote, pb.MemberPromoteResponse)
            case steps.RemoveMember(member):
                await self._remove(member)
            case steps.MoveLeader(target):
                move = pb.MoveLeaderRequest(targetID=target.id)
                await self._call_leader(move, pb.MoveLeaderResponse)
            case steps.ReplacePod(pod, evict=True):
                await kube.evict(pod.name, pod.uid)
            case steps.ReplacePod(pod):
                # A frozen process cannot act on SIGTERM, so there is nothing to wait for.
                grace_s = 1 if pod.unresponsive_s else None
                await kube.delete("Pod", pod.name, pod.uid, grace_s=grace_s)
            case steps.Discard(pod, volume):
                if volume:
                    await self._confirm_unchanged(pod)
                    await kube.delete(claims.KIND, volume.name, volume.uid)
                # A dead node never confirms that a pod has stopped.
                await kube.delete("Pod", pod.name, pod.uid, grace_s=None if pod.report else 0)
            case steps.RefreshPod(pod, stamp):
                await self._patch_pod(pod, annotations={names.REFRESH_ANNOTATION: stamp})
            case steps.MarkVolume(volume, wanted):
                await self._patch_volume(
                    volume, {"annotations": volume_annotations.annotations(wanted)}
                )
            case steps.OwnVolume(volume, owned):
                owner = seen.names.owner(self.resource.uid)
                owner |= {"controller": False, "blockOwnerDeletion": False}
                change = owner if owned else {"uid": owner["uid"], "$patch": "delete"}
                await self._patch_volume(volume, {"ownerReferences": [change]})
            case steps.GrowVolume(volume, size):
                await self._grow(volume, size)
            case steps.DeleteVolume(volume):
                await kube.delete(claims.KIND, volume.name, volume.uid)
            case steps.LabelVolume(volume, made_for):
                await self._patch_volume(volume, claims.metadata_patch(seen.names, made_for))
            case steps.LabelPod(pod, extra):
                labels = {names.EXTRA_MEMBER_LABEL: "true" if extra else None}
                await self._patch_pod(pod, labels=labels)
            case steps.ReplaceStatefulSet(uid):
                # The pods will have no owner for a moment, and those of 0.1.0 lack the annotations.
                for pod in seen.pods.values():
                    await self._patch_pod(pod, annotations=names.NEVER_PRUNED)
                await kube.delete("StatefulSet", seen.names.cluster, uid, orphan=True)
            case steps.Defragment(pod):
                async with self.dialler.connect(pod, DEFRAGMENT_TIMEOUT_S) as client:
                    await client.call(pb.DefragmentRequest(), pb.DefragmentResponse)
            case steps.Disarm(alarm):
                await self._disarm(alarm)
            case steps.AddAdministrator(user):
                await self._add_administrator(user)
            case steps.SwitchAuth(enabled=True):
                await self._call_leader(pb.AuthEnableRequest(), pb.AuthEnableResponse)
            case steps.SwitchAuth():
                await self._call_leader(pb.AuthDisableRequest(), pb.AuthDisableResponse)
            case _:
                assert_never(step)

    def _leader(self) -> Connection:
        assert self.seen.leader is not None
        return self.dialler.connect(self.seen.leader)

    async def _call_leader(self, request: Message, response: type[Message]) -> None:
        async with self._leader() as leader:
            await leader.call(request, response)

    async def _drop_annotation(self, key: str) -> None:
        dropped = {"annotations": {key: None}}
        await self.kube.patch(names.KIND, self.resource.name, {"metadata": dropped})

    async def _retire(self, recovery: RecoveryStatus, **fields: object) -> None:
        seen = self.seen
        # The survivor of an abandoned recovery may have formed its cluster out of our sight.
        abandoned = [seen.recovery.cluster_id] if seen.recovery else []
        retired = dict.fromkeys((*seen.retired, seen.cluster_id, *abandoned))
        await self.resource.update_status(
            retired_cluster_ids=[f"{each:x}" for each in retired], recovery=recovery, **fields
        )

    async def _form_cluster(self, pod: Pod, state: ClusterState, token: str) -> None:
        peer_url = self.seen.names.peer_url(pod.ordinal)
        ids = self.seen.names.founder_ids(pod.ordinal, token)
        await self._send_ticket(pod, state, f"{pod.name}={peer_url}", token, *ids)

    async def _add_learner(self, pod: Pod) -> None:
        peer_url = self.seen.names.peer_url(pod.ordinal)
        async with self._leader() as leader:
            request = pb.MemberAddRequest(peerURLs=[peer_url], isLearner=True)
            added = await leader.call(request, pb.MemberAddResponse)
        peers = [
            f"{pod.name if listed.ID == added.member.ID else listed.name or f'{listed.ID:x}'}={url}"
            for listed in added.members
            for url in listed.peerURLs
        ]
        ids = (self.seen.cluster_id, added.member.ID)
        await self._send_ticket(pod, ClusterState.EXISTING, ",".join(peers), "", *ids)

    async def _remove(self, member: Member) -> None:
        if self.seen.lost(member) and (pod := self.seen.pod_of(member)):
            await self._confirm_unchanged(pod)
        await self._call_leader(pb.MemberRemoveRequest(ID=member.id), pb.MemberRemoveResponse)

    async def _confirm_unchanged(self, pod: Pod) -> None:
        """Raises KubeError if the pod has changed, as it does when another operator tickets it."""
        unchanged = {"metadata": {"resourceVersion": pod.version}}
        await self.kube.dry_run_patch("Pod", pod.name, unchanged)

    async def _grow(self, volume: Volume, size: str) -> None:
        size_bytes, larger = str(quantity_bytes(size)), {"requests": {"storage": size}}
        # The new size is recorded in the same write, so that rolling the spec back always finds the
        # volume outdated.
        record = {names.STORAGE_BYTES_ANNOTATION: size_bytes} if volume.made_for else {}
        try:
            await self._patch_volume(volume, {"annotations": record}, resources=larger)
        except KubeError as error:
            if _CANNOT_GROW not in str(error):
                raise
            # With this on record, the planner moves the member to a new volume instead.
            refused = {names.GROWTH_REFUSED_ANNOTATION: size_bytes}
            await self._patch_volume(volume, {"annotations": refused})

    async def _disarm(self, alarm: Alarm) -> None:
        request = pb.AlarmRequest(
            action=pb.AlarmRequest.DEACTIVATE,
            memberID=alarm.member_id,
            alarm=pb.AlarmType.Value(alarm.kind),
        )
        await self._call_leader(request, pb.AlarmResponse)

    async def _add_administrator(self, user: str) -> None:
        add = pb.AuthUserAddRequest(name=user)
        add.options.no_password = True
        grant = pb.AuthUserGrantRoleRequest(user=user, role=names.ROOT_USER)
        async with self._leader() as leader:
            with contextlib.suppress(errors.UserAlreadyExist):
                await leader.call(add, pb.AuthUserAddResponse)
            await leader.call(grant, pb.AuthUserGrantRoleResponse)

    async def _send_ticket(
        self, pod: Pod, state: ClusterState, peers: str, token: str, cluster_id: int, member_id: int
    ) -> None:
        assert pod.report is not None
        ticket = Ticket(pod.report.nonce, state, peers, token, cluster_id, member_id)
        await self._patch_pod(pod, annotations={names.TICKET_ANNOTATION: ticket.encode()})

    async def _patch_pod(self, pod: Pod, **metadata: Json) -> None:
        # A UID cannot change, so naming it makes the patch fail on a successor of this pod.
        await self.kube.patch("Pod", pod.name, {"metadata": {"uid": pod.uid, **metadata}})

    async def _patch_volume(self, volume: Volume, metadata: Json, **spec: Json) -> None:
        patch = {"metadata": {"uid": volume.uid, **metadata}, "spec": spec}
        await self.kube.strategic_merge(claims.KIND, volume.name, patch)
