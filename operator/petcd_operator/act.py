"""Carries out one step. Each is safe to repeat, to lose, or to be killed in the middle of."""

import secrets
from typing import assert_never

from petcd.api import identity
from petcd.api.tickets import ClusterState, Ticket
from petcd.client.client import Client
from petcd_operator import members, names
from petcd_operator.children import Ledger
from petcd_operator.kube import Kube
from petcd_operator.model import Json
from petcd_operator.observation import Observation, Pod, Volume
from petcd_operator.plan import steps
from petcd_operator.resource import Resource


async def act(
    step: steps.Action, seen: Observation, resource: Resource, kube: Kube, ledger: Ledger
) -> None:
    """Raises KubeError or EtcdError."""
    match step:
        case steps.Apply(children):
            changed = tuple([child for child in children if await ledger.settle(kube, child)])
            if not changed:
                return
            step = steps.Apply(changed)
        case steps.StartSeed(pod):
            await _start_seed(kube, seen, pod)
        case steps.RecordCluster(cluster_id):
            recorded = {"cluster_id": f"{cluster_id:x}", "initialized": True}
            await resource.write_status(resource.status.model_copy(update=recorded))
        case steps.AddLearner(pod):
            await _add_learner(kube, seen, pod)
        case steps.Promote(member):
            async with _leader(seen) as leader:
                await leader.member_promote(member.id)
        case steps.RemoveMember(member):
            async with _leader(seen) as leader:
                await leader.member_remove(member.id)
        case steps.MoveLeader(target):
            async with _leader(seen) as leader:
                await leader.move_leader(target.id)
        case steps.ReplacePod(pod, evict=True):
            await kube.evict(pod.name, pod.uid)
        case steps.ReplacePod(pod):
            await kube.delete("Pod", pod.name, pod.uid)
        case steps.MarkVolume(volume, marks):
            annotations = {
                names.CLUSTER_ID_ANNOTATION: f"{marks.cluster_id:x}",
                names.IMAGE_ANNOTATION: marks.default_image,
                names.DOMAIN_ANNOTATION: marks.domain,
            }
            await _patch_volume(kube, volume, {"annotations": annotations}, {})
            return
        case steps.GrowVolume(volume, size):
            await _patch_volume(kube, volume, {}, {"resources": {"requests": {"storage": size}}})
        case steps.DeleteVolume(volume):
            await kube.delete("PersistentVolumeClaim", volume.name, volume.uid)
        case _:
            assert_never(step)
    await resource.announce(step.reason, step.message)


def _leader(seen: Observation) -> Client:
    assert seen.leader is not None
    return members.connect(seen.leader)


async def _start_seed(kube: Kube, seen: Observation, pod: Pod) -> None:
    assert pod.report is not None
    # IDs derive from the token. A fresh one keeps this cluster apart from any earlier attempt.
    token = secrets.token_hex(16)
    peer_url = seen.names.peer_url(pod.ordinal)
    member_id = identity.member_id([peer_url], token)
    ticket = Ticket(
        nonce=pod.report.nonce,
        state=ClusterState.NEW,
        initial_cluster=f"{pod.name}={peer_url}",
        token=token,
        cluster_id=identity.cluster_id([member_id]),
        member_id=member_id,
    )
    await _deliver(kube, pod, ticket)


async def _add_learner(kube: Kube, seen: Observation, pod: Pod) -> None:
    assert pod.report is not None
    async with _leader(seen) as leader:
        added = await leader.member_add([seen.names.peer_url(pod.ordinal)], learner=True)
    peers = [
        f"{pod.name if listed.ID == added.member.ID else listed.name or f'{listed.ID:x}'}={url}"
        for listed in added.members
        for url in listed.peerURLs
    ]
    ticket = Ticket(
        nonce=pod.report.nonce,
        state=ClusterState.EXISTING,
        initial_cluster=",".join(peers),
        token="",
        cluster_id=seen.cluster_id,
        member_id=added.member.ID,
    )
    await _deliver(kube, pod, ticket)


async def _deliver(kube: Kube, pod: Pod, ticket: Ticket) -> None:
    # A UID cannot change, so naming it makes the patch fail on a successor of this pod.
    metadata = {"uid": pod.uid, "annotations": {names.TICKET_ANNOTATION: ticket.encode()}}
    await kube.patch("Pod", pod.name, {"metadata": metadata})


async def _patch_volume(kube: Kube, volume: Volume, metadata: Json, spec: Json) -> None:
    patch = {"metadata": {"uid": volume.uid, **metadata}, "spec": spec}
    await kube.patch("PersistentVolumeClaim", volume.name, patch)
