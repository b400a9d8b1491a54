"""Gives up one member's data, when a person asks or when its volume's node has been deleted."""

from collections.abc import Iterator

from petcd_operator.cluster.observation import Member, Observation, majority
from petcd_operator.cluster.plan import copies
from petcd_operator.cluster.plan.steps import Discard, MoveLeader, RemoveMember
from petcd_operator.crd.spec import Spec


def replace_on_request(
    spec: Spec, seen: Observation
) -> Iterator[Discard | MoveLeader | RemoveMember]:
    """The request is on the pod, which is deleted last, so it outlives a crash and is used once."""
    if not seen.leader:
        return
    requested = [pod for pod in seen.pods.values() if pod.replace_requested]
    for pod in requested:
        volume = seen.volumes.get(pod.ordinal)
        if seen.member_at(pod.ordinal) is None and not (volume and volume.foreign):
            left = volume if volume and not volume.terminating else None
            if left or not pod.terminating or pod.report is None:
                yield Discard(pod, left)
    for pod in requested:
        member = seen.member_at(pod.ordinal)
        if member and (rest := _those_that_carry_on(spec, seen, member)):
            if seen.leads(member):
                yield MoveLeader(rest[0])
            elif pod.node_deleted:
                yield RemoveMember(member, "its volume's node has been deleted")
            else:
                yield RemoveMember(member, "its pod is marked for replacement")


def _those_that_carry_on(spec: Spec, seen: Observation, member: Member) -> list[Member]:
    """The voters that would serve without `member`, or none if the cluster cannot spare it."""
    rest = [voter for voter in seen.voters if voter != member]
    # Under the alarm of corruption, too, no member is ready.
    none_is_ready = seen.corrupt or seen.unready_by_design
    working = list(filter(seen.runs if none_is_ready else seen.healthy, rest))
    deleted = {pod.ordinal for pod in copies.on_deleted_claims(seen)}
    if seen.healthy(member) and deleted and member.ordinal not in deleted:
        # This member's volume will last, so the members on deleted claims must move first.
        return []
    if seen.healthy(member):
        # A healthy member is removed only while all the others work, or several requests could
        # leave just one.
        return working if len(working) == len(rest) >= spec.replicas - 1 else []
    return working if member.learner or len(working) >= majority(len(rest)) else []
