"""What is wrong when no rule applies, in words for the person on call. It may import `rules`."""

from collections.abc import Iterator

from petcd.formats.tickets import Phase
from petcd_operator import names
from petcd_operator.cluster.observation import ChildState, Observation, Pod
from petcd_operator.cluster.plan import copies
from petcd_operator.cluster.plan.diagnosis import standby, volumes
from petcd_operator.cluster.plan.diagnosis.outage import describe, why_no_leader
from petcd_operator.cluster.plan.diagnosis.writes import write_refusal
from petcd_operator.cluster.plan.rules import auth, frozen
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec


def diagnose(spec: Spec, seen: Observation) -> Wait | None:
    """The first finding that needs a person, or else the first of all."""
    findings = [*_objects(seen), *_pods(seen), *volumes.findings(spec, seen)]
    findings += standby.old_pods(spec, seen)
    if spec.replicas:
        findings += standby.findings(spec, seen) if seen.leader else []
        findings += _members(spec, seen) if seen.leader else [why_no_leader(spec, seen)]
    else:
        findings += _spare_pods(spec, seen)
    findings += _pending_requests(spec, seen)
    findings += frozen.findings(spec, seen)
    # Refused writes come last, since what is under way may be the roll that raises the quota.
    return min(findings, key=_rank, default=None) or write_refusal(seen)


def _rank(finding: Wait) -> tuple[bool, bool]:
    # Only one finding is shown, and the alert PetcdClusterDataDisputed fires on this reason.
    return finding.reason != Reason.DisputedData, not finding.stalled


def _objects(seen: Observation) -> Iterator[Wait]:
    if first := seen.prerequisite:
        yield first
    for child in seen.children_in(ChildState.FOREIGN):
        way_out = "give the EtcdCluster another name"
        if child.kind == "Secret":
            # The Secret may be the CA, which a person has just put back without its label.
            way_out = f"hand it over with the label {seen.names.selector_text}, or {way_out}"
        message = (
            f"{child.kind} {child.name} exists and is not this cluster's; delete it, or {way_out}"
        )
        yield Wait(Reason.ForeignObject, message, stalled=True)
    for volume in seen.volumes.values():
        if volume.foreign:
            message = (
                f"PersistentVolumeClaim {volume.name} exists and is not this cluster's; delete it, "
                f"or hand it over with the label {names.CLUSTER_LABEL}={seen.names.cluster}"
            )
            yield Wait(Reason.ForeignObject, message, stalled=True)
    for child in seen.children_in(ChildState.REJECTED):
        yield Wait(
            Reason.ObjectRejected, f"{child.kind} {child.name}: {child.detail}", stalled=True
        )
    for child in seen.children_in(ChildState.LEAVING):
        yield Wait(
            Reason.WaitingForDeletion, f"the earlier {child.kind} {child.name} is not gone yet"
        )
    if not seen.revision_known and seen.pod_count:
        yield Wait(Reason.WaitingForPods, "the StatefulSet controller has not seen the last change")


def _pending_requests(spec: Spec, seen: Observation) -> Iterator[Wait]:
    """What has been asked of Kubernetes and not yet been given."""
    for step, error in seen.deferred.items():
        yield Wait(Reason.StepFailed, f"{step}: {error}", stalled=True)
    for volume in seen.volumes.values():
        if 0 < volume.capacity_bytes < volume.size_bytes and volume.ordinal < seen.pod_count:
            yield Wait(Reason.WaitingForVolume, f"{volume.name} has not grown yet; see its Events")
    if spec.service.type == "LoadBalancer" and not (
        seen.balancer_hosts or spec.service.external_host
    ):
        yield Wait(
            Reason.WaitingForAddress, f"Service {seen.names.cluster} has no load balancer yet"
        )


def _pods(seen: Observation) -> Iterator[Wait]:
    for pod in seen.pods.values():
        # An outdated pod's troubles may end with its replacement, which is at most a pass away.
        if pod.terminating or not seen.revision_known:
            continue
        way_out = f"have it refilled from the others: `{replace_command(seen, pod.name)}`"
        if pod.report and pod.report.disputed and not _other_cluster(seen, pod):
            message = (
                f"the other members go on without the data of {pod.name}: {pod.report.reason}. "
                f"It may hold writes that they lack. To give those up, {way_out}"
            )
            yield Wait(Reason.DisputedData, message, stalled=True)
        elif pod.report and pod.phase == Phase.CORRUPT and not pod.report.disputed:
            message = (
                f"{pod.name} cannot open its data: {pod.report.reason}. It keeps trying. "
                f"Only if the data is damaged: {way_out}"
            )
            yield Wait(Reason.CorruptData, message, stalled=True)
        elif other := _other_cluster(seen, pod):
            message = f"{pod.name} holds cluster {other:x}, not {seen.cluster_id:x}; {way_out}"
            yield Wait(Reason.ForeignData, message, stalled=True)
        elif pod.problem and pod.problem.needs_person:
            message = describe(seen, pod.ordinal) + copies.repair_in_place(seen, pod)
            yield Wait(Reason.PodFailing, message, stalled=True)


def replace_command(seen: Observation, pod: str) -> str:
    return f"kubectl -n {seen.names.namespace} annotate pod {pod} {names.REPLACE_ANNOTATION}=true"


def _other_cluster(seen: Observation, pod: Pod) -> int:
    if not seen.cluster_id or seen.recovery or pod.report is None or pod.has_no_data:
        return 0
    return 0 if pod.report.cluster_id in (seen.cluster_id, *seen.retired) else pod.report.cluster_id


def _members(spec: Spec, seen: Observation) -> Iterator[Wait]:
    for member in seen.members:
        if member.ordinal is None:
            message = (
                f"the operator did not add {member.name}; "
                f"remove it with `petcd ctl member remove {member.id:x}`"
            )
            yield Wait(Reason.UnknownMember, message, stalled=True)
    if seen.corrupt:
        yield Wait(Reason.Corrupt, corruption(seen), stalled=True)
    for pod in seen.pods.values():
        if pod.replace_requested and seen.member_at(pod.ordinal):
            message = f"{pod.name} is marked for replacement, and the others cannot spare it yet"
            yield Wait(Reason.ReplacementUnsafe, message)
    waits = [
        Wait(Reason.WaitingForMember, describe(seen, ordinal) + _if_its_node_is_lost(seen, ordinal))
        for ordinal in range(spec.replicas)
        if (listed := seen.member_at(ordinal)) is None or not seen.healthy(listed)
    ]
    waits += _spare_pods(spec, seen)
    yield from waits
    if not waits and seen.revision_known:
        yield from _settings(spec, seen)


def _if_its_node_is_lost(seen: Observation, ordinal: int) -> str:
    pod = seen.pods.get(ordinal)
    if not (pod and seen.member_at(ordinal)):
        return ""
    # The operator does not mark a pod that is already unready or deleted when its node is lost.
    if not (pod.unreachable or pod.unschedulable or (pod.kubelet_silent and pod.report is None)):
        return ""
    return f" (only if its node will not return: `{replace_command(seen, pod.name)}`)"


def corruption(seen: Observation) -> str:
    accused = {alarm.member_id for alarm in seen.alarms if alarm.kind == "CORRUPT"}
    member = next((each for each in seen.members if each.id in accused), None)
    if member is None:
        return "the members' data differ, with no majority to say whose is right; see the runbook"
    return (
        f"the data of {member.name} differs from the others'; have it refilled from them: "
        f"`{replace_command(seen, member.name)}`"
    )


def _spare_pods(spec: Spec, seen: Observation) -> Iterator[Wait]:
    for pod in seen.pods.values():
        if pod.ordinal >= spec.replicas:
            yield Wait(Reason.WaitingForPods, f"{pod.name} is not gone yet")


def _settings(spec: Spec, seen: Observation) -> Iterator[Wait]:
    if spec.auth and seen.auth is None and auth.owns_users(seen):
        yield Wait(Reason.WaitingForMember, "the leader has not said whether auth is on")
    for pod in seen.pods.values():
        if pod.outdated and spec.storage.ephemeral:
            message = (
                f"replacing {pod.name} would lose an ephemeral cluster of {spec.replicas}; "
                "raise replicas to 3, or revert the change"
            )
            yield Wait(Reason.RollUnsafe, message, stalled=True)
            continue
        if pod.outdated:
            yield Wait(Reason.WaitingForPods, f"{pod.name} is replaced once the volumes have moved")
            continue
        if seen.lacks_files(pod):
            yield Wait(
                Reason.WaitingForFiles, f"the kubelet has yet to update the files of {pod.name}"
            )
        running = pod.report.settings if pod.report else {}
        for flag, value in seen.settings.items():
            if running.get(flag) != value:
                message = (
                    f"{pod.name} runs with {flag}={running.get(flag)}, not {value}; "
                    "its image may be too old for that option"
                )
                yield Wait(Reason.SettingsDiffer, message, stalled=True)
