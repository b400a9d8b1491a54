"""What is wrong when no rule applies, in words for the person on call."""

from collections.abc import Iterator

from petcd.api.tickets import Phase
from petcd_operator import names
from petcd_operator.observation import Observation, Pod, State, majority
from petcd_operator.plan.bootstrap import may_have_formed
from petcd_operator.plan.steps import Wait
from petcd_operator.spec import Spec

_START_OVER = "To start again with no data, delete the EtcdCluster and its volumes, and apply it"


def diagnose(spec: Spec, seen: Observation) -> Wait | None:
    """The first finding that needs a person, or else the first of all."""
    findings = [*_objects(seen), *_pods(seen)]
    findings += _members(spec, seen) if seen.leader else [outage(seen)]
    findings += _grants(spec, seen)
    return min(findings, key=lambda finding: not finding.stalled, default=None)


def outage(seen: Observation) -> Wait:
    """Why there is no quorum."""
    states = "; ".join(_describe(seen, ordinal) for ordinal in range(seen.pod_count))
    empty = [ordinal for ordinal, pod in seen.pods.items() if pod.has_no_data]
    all_empty = bool(empty) and set(empty) >= set(range(seen.pod_count))
    if not seen.cluster_id and not may_have_formed(seen):
        return Wait("Bootstrapping", states or "the first pod does not exist yet")
    if all_empty:
        return Wait("DataLost", f"no member has data. {_START_OVER} again", stalled=True)
    if not seen.cluster_id:
        return Wait("Adopting", f"waiting for earlier volumes to agree on a cluster: {states}")
    lost = [voter.name for voter in seen.voters if seen.lost(voter)]
    if lost and len(seen.voters) - len(lost) < majority(len(seen.voters)):
        message = (
            f"{', '.join(lost)} lost their data and the rest are no quorum of "
            f"{len(seen.voters)}. Their volumes are left untouched: {states}"
        )
        return Wait("QuorumLost", message, stalled=True)
    return Wait("NoQuorum", f"no leader confirms a quorum: {states}")


def _objects(seen: Observation) -> Iterator[Wait]:
    for child in seen.children_in(State.FOREIGN):
        message = (
            f"{child.kind} {child.name} exists and is not this cluster's; "
            "delete it, or give the EtcdCluster another name"
        )
        yield Wait("ForeignObject", message, stalled=True)
    for volume in seen.volumes.values():
        if volume.foreign:
            message = (
                f"PersistentVolumeClaim {volume.name} exists and is not this cluster's; delete it, "
                f"or hand it over with the label {names.CLUSTER_LABEL}={seen.names.cluster}"
            )
            yield Wait("ForeignObject", message, stalled=True)
    for child in seen.children_in(State.REJECTED):
        yield Wait("ObjectRejected", f"{child.kind} {child.name}: {child.detail}", stalled=True)
    for child in seen.children_in(State.LEAVING):
        yield Wait("WaitingForDeletion", f"the earlier {child.kind} {child.name} is not gone yet")
    if not seen.revision_known and seen.pod_count:
        yield Wait("WaitingForPods", "the StatefulSet controller has not seen the last change")


def _grants(spec: Spec, seen: Observation) -> Iterator[Wait]:
    """What has been asked of Kubernetes and not yet given."""
    for step, error in seen.deferred.items():
        yield Wait("StepFailed", f"{step}: {error}", stalled=True)
    for volume in seen.volumes.values():
        if 0 < volume.capacity_bytes < volume.size_bytes and volume.ordinal < seen.pod_count:
            yield Wait("WaitingForVolume", f"{volume.name} has not grown yet; see its Events")
    if spec.service.type == "LoadBalancer" and not (
        seen.balancer_hosts or spec.service.external_host
    ):
        yield Wait("WaitingForAddress", f"Service {seen.names.cluster} has no load balancer yet")


def _pods(seen: Observation) -> Iterator[Wait]:
    for pod in seen.pods.values():
        # An outdated pod's troubles may end with its replacement, which is at most a pass away.
        if pod.terminating or not seen.revision_known:
            continue
        way_out = "If the others have a quorum, delete its volume and its pod, and it rejoins"
        if pod.report and pod.phase == Phase.CORRUPT:
            message = (
                f"{pod.name} cannot open its data: {pod.report.reason}. It keeps trying. "
                f"Only if the data is damaged: {way_out.lower()}"
            )
            yield Wait("CorruptData", message, stalled=True)
        elif other := _other_cluster(seen, pod):
            message = f"{pod.name} holds cluster {other:x}, not {seen.cluster_id:x}. {way_out}"
            yield Wait("ForeignData", message, stalled=True)
        elif pod.problem and pod.problem.needs_person:
            yield Wait("PodFailing", _describe(seen, pod.ordinal), stalled=True)


def _other_cluster(seen: Observation, pod: Pod) -> int:
    if not seen.cluster_id or pod.report is None or pod.has_no_data:
        return 0
    return 0 if pod.report.cluster_id == seen.cluster_id else pod.report.cluster_id


def _members(spec: Spec, seen: Observation) -> Iterator[Wait]:
    for member in seen.members:
        if member.ordinal is None:
            message = (
                f"the operator did not add {member.name}; "
                f"remove it with `etcdctl member remove {member.id:x}`"
            )
            yield Wait("UnknownMember", message, stalled=True)
    waiting = False
    for ordinal in range(spec.replicas):
        listed = seen.member_at(ordinal)
        if listed is None or not seen.healthy(listed):
            waiting = True
            yield Wait("WaitingForMember", _describe(seen, ordinal))
    for pod in seen.pods.values():
        if pod.ordinal >= spec.replicas:
            waiting = True
            yield Wait("WaitingForPods", f"{pod.name} is not gone yet")
    if not waiting and seen.revision_known:
        yield from _settings(spec, seen)


def _settings(spec: Spec, seen: Observation) -> Iterator[Wait]:
    for pod in seen.pods.values():
        if pod.outdated:
            message = (
                f"replacing {pod.name} would lose an ephemeral cluster of {spec.replicas}; "
                "raise replicas to 3, or revert the change"
            )
            yield Wait("RollUnsafe", message, stalled=True)
            continue
        running = pod.report.settings if pod.report else {}
        for flag, value in seen.settings.items():
            if running.get(flag) != value:
                message = (
                    f"{pod.name} runs with {flag}={running.get(flag)}, not {value}; "
                    "its image may be too old for that option"
                )
                yield Wait("SettingsDiffer", message, stalled=True)


def _describe(seen: Observation, ordinal: int) -> str:
    name, pod = seen.names.pod(ordinal), seen.pods.get(ordinal)
    if pod is None:
        return f"{name} does not exist (if that lasts, see the StatefulSet's Events)"
    if pod.terminating:
        return f"{name} is terminating"
    if pod.problem:
        return f"{name}: {pod.problem.reason}: {pod.problem.message}"
    match pod.phase:
        case None:
            return f"{name} does not answer" if pod.has_started else f"{name} has not started"
        case Phase.RUNNING:
            return f"{name} is {'ready' if pod.serving and pod.kubelet_ready else 'not ready'}"
        case Phase.EMPTY | Phase.REMOVED:
            return f"{name} has no data and waits for a ticket"
        case phase:
            return f"{name} is {phase}"
