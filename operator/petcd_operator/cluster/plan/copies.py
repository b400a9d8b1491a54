"""Protects the pods that hold a copy of the data on an emptyDir or on a deleted claim.

Such data goes with its pod: Kubernetes keeps a deleted claim only for as long as a pod uses it, and
nothing can undelete it.
"""

from petcd.formats.tickets import Phase
from petcd_operator.cluster.observation import Observation, Pod, majority
from petcd_operator.crd.reasons import Reason, Verdict
from petcd_operator.crd.spec import Spec
from petcd_operator.names import CONTAINER


def on_deleted_claims(seen: Observation) -> list[Pod]:
    """The pods that keep a deleted claim from going, unless its data is known to be of no use."""
    return [
        pod
        for ordinal, pod in seen.pods.items()
        if _claim_is_deleted(seen, ordinal) and _may_hold_data(seen, pod) and not pod.terminating
    ]


def kept_awake(spec: Spec, seen: Observation) -> Spec:
    """The spec to follow: `replicas: 0` waits until every member has left its deleted claim."""
    if spec.replicas or not on_deleted_claims(seen):
        return spec
    return spec.model_copy(update={"replicas": seen.awake_replicas or len(seen.voters) or 1})


def would_lose_data(spec: Spec, seen: Observation, pod: Pod) -> bool:
    """Whether deleting the pod would release a copy that the cluster cannot spare."""
    deleted_claim = _claim_is_deleted(seen, pod.ordinal)
    if not (spec.storage.ephemeral or deleted_claim) or not may_have_formed(seen):
        return False
    if seen.recovery and pod.ordinal == seen.recovery.survivor:
        return True
    if not _may_hold_data(seen, pod):
        return False
    if seen.recovery:
        # The person who asked for the recovery has given up every copy but the survivor's.
        survivor = seen.pods.get(seen.recovery.survivor)
        return not (survivor and survivor.report and survivor.report.index) or survivor.terminating
    member = seen.member_at(pod.ordinal)
    if deleted_claim and member and seen.healthy(member):
        return True
    works = seen.runs if seen.unready_by_design and not deleted_claim else seen.healthy
    others = [v for v in seen.voters if v.ordinal != pod.ordinal and works(v)]
    return not seen.leader or len(others) < majority(len(seen.voters))


def lost_in_sleep(spec: Spec, seen: Observation) -> list[str]:
    """The claims of a cluster that is scaled to zero which no longer keep a voter's data."""
    if spec.replicas:
        return []
    ordinals = [voter.ordinal for voter in seen.voters if voter.ordinal is not None]
    gone = [n for n in ordinals if n not in seen.volumes or _claim_is_deleted(seen, n)]
    return [seen.names.volume(n) for n in gone]


def verdict(spec: Spec, seen: Observation) -> Verdict:
    """The condition VolumeDeleted."""
    if pods := on_deleted_claims(seen):
        claims = ", ".join(seen.names.volume(pod.ordinal) for pod in pods)
        message = f"deleted, and kept only while their pods exist: {claims}"
        guard = "Until their members have moved, evictions and replicas: 0 are held back"
        if spec.paused:
            guard = "Unset spec.paused: until then no member moves, and a drain may take them"
        return True, Reason.ClaimTerminating, f"{message}. Do not delete those pods. {guard}"
    if gone := lost_in_sleep(spec, seen):
        message = f"deleted while the cluster is scaled to zero: {', '.join(gone)}"
        return True, Reason.ClaimLost, message
    return False, Reason.VolumesKept, ""


def repair_in_place(seen: Observation, pod: Pod) -> str:
    """The advice for a failing pod that must not be deleted: edit its image instead."""
    if not (pod.outdated and pod in on_deleted_claims(seen)):
        return ""
    return (
        ". Do not delete it, since its claim would go with it. If its image is at fault: "
        f"`kubectl -n {seen.names.namespace} set image pod/{pod.name} {CONTAINER}={seen.image}`"
    )


def _claim_is_deleted(seen: Observation, ordinal: int) -> bool:
    volume = seen.volumes.get(ordinal)
    return volume is not None and volume.terminating


def _may_hold_data(seen: Observation, pod: Pod) -> bool:
    if pod.phase == Phase.EMPTY or not (pod.has_started or _holds_used_claim(seen, pod)):
        return False
    # Without a quorum even a retired cluster's data may be all that there is to recover from.
    return not seen.leader or (seen.member_at(pod.ordinal) is not None and not pod.has_no_data)


def _holds_used_claim(seen: Observation, pod: Pod) -> bool:
    """A pod holds its claim from when it is scheduled, with the data that an earlier pod left."""
    if pod.unschedulable or not _claim_is_deleted(seen, pod.ordinal):
        return False
    return bool(seen.volumes[pod.ordinal].marks.cluster_id or seen.member_at(pod.ordinal))


def may_have_formed(seen: Observation) -> bool:
    """Whether anything hints at an earlier cluster. Only a cluster that formed has a second pod."""
    return bool(
        seen.cluster_id
        or seen.members
        or seen.pod_count > 1
        or any(seen.pods.keys())
        or any(v.ordinal or v.foreign or v.marks.cluster_id for v in seen.volumes.values())
    )
