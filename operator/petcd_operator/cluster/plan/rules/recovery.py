"""A new cluster from one pod's volume: from a survivor's data, or from what a restore has prepared.

Either can lose acknowledged writes, so a person must ask for it.
"""

from dataclasses import replace

from petcd.formats.tickets import Phase
from petcd_operator.cluster.observation import Observation, Pod
from petcd_operator.cluster.plan import steps
from petcd_operator.crd.spec import Spec

_CLOSING_S = 3.0


def survivors(seen: Observation) -> list[Pod]:
    """The pods with data, the most recent first. That of a retired cluster counts too."""
    age = {cluster_id: n for n, cluster_id in enumerate((*seen.retired, seen.cluster_id))}
    found = [
        (age[pod.report.cluster_id], pod.report.term, pod.report.index, -pod.ordinal)
        for pod in seen.pods.values()
        if pod.report and pod.report.index and pod.report.cluster_id in age
        if pod.phase != Phase.CORRUPT and not pod.terminating
    ]
    return [seen.pods[-ordinal] for *_, ordinal in sorted(found, reverse=True)]


def request_for(pod: Pod) -> str:
    """The value of RECOVER_ANNOTATION. It has the log's index, so any later leader voids it."""
    assert pod.report is not None
    return f"{pod.name}.{pod.report.member_id:x}.{pod.report.index}"


def drop_request(spec: Spec, seen: Observation) -> steps.DropRequest | None:
    """Drops a request once there is a quorum, or the next outage could obey it."""
    return steps.DropRequest() if seen.leader and seen.recover_from else None


def begin(spec: Spec, seen: Observation) -> steps.BeginRecovery | None:
    # A pod that serves has a quorum, whether or not the operator can ask it.
    if seen.leader or not seen.cluster_id or any(pod.serving for pod in seen.pods.values()):
        return None
    pod = next((each for each in survivors(seen) if request_for(each) == seen.recover_from), None)
    begun = seen.recovery
    if pod is None or (begun and begun.survivor == pod.ordinal and not begun.restore):
        return None
    return steps.BeginRecovery(pod)


def begin_restore(spec: Spec, seen: Observation) -> steps.BeginRestore | None:
    return steps.BeginRestore(seen.prepared_restore) if seen.prepared_restore else None


def has_founding_data(seen: Observation, pod: Pod) -> bool:
    """Whether the pod has what the recovery that has begun would form its cluster from."""
    assert seen.recovery
    if seen.recovery.restore:
        return seen.recovery.token in pod.prepared and not pod.terminating
    return pod in survivors(seen)


def list_old_pods(spec: Spec, seen: Observation) -> steps.ListOldPods | None:
    if seen.recovery and seen.fenced and seen.recovery.old_pods is None:
        return steps.ListOldPods(tuple(pod.uid for pod in seen.pods.values()))
    return None


def stop_silent_pod(spec: Spec, seen: Observation) -> steps.ReplacePod | None:
    """Deletes a pod that may be running the old cluster unseen, so that no client reaches it."""
    # A restore stops members that were sound, and a launcher is silent while its member closes.
    patience_s = _CLOSING_S if seen.recovery and seen.recovery.restore else 0.0
    for pod in _unaware(seen):
        # An outdated pod may mount other Secrets, and never show that its files are current.
        if pod.outdated or (pod.report is None and pod.unreported_s >= patience_s):
            return steps.ReplacePod(pod, "it may still run the retired cluster", evict=False)
    return None


def mark_survivor(spec: Spec, seen: Observation) -> steps.MarkVolume | None:
    """Marks the volume before the new cluster forms, so that adopting it never wakes the old."""
    volume = seen.volumes.get(seen.recovery.survivor) if seen.recovery else None
    if not (seen.recovery and volume) or volume.foreign or volume.terminating:
        return None
    marks = replace(seen.marks, cluster_id=seen.recovery.cluster_id)
    return steps.MarkVolume(volume, marks) if volume.marks != marks else None


def ticket_survivor(spec: Spec, seen: Observation) -> steps.Recover | steps.SwitchData | None:
    """Waits until the old cluster has stopped, since two must never take writes side by side."""
    if not (seen.recovery and seen.fenced) or seen.recovery.old_pods is None:
        return None
    pod = seen.pods.get(seen.recovery.survivor)
    if not (pod and has_founding_data(seen, pod)) or _unaware(seen) or _still_running(seen):
        return None
    if not pod.has_no_data or pod.holds_ticket or mark_survivor(spec, seen):
        return None
    return steps.SwitchData(pod) if seen.recovery.restore else steps.Recover(pod)


def _unaware(seen: Observation) -> list[Pod]:
    """The pods that may not know of the retirement, and so could start the old cluster."""
    if not (seen.recovery and seen.fenced):
        return []
    return [
        pod
        for pod in seen.pods.values()
        if pod.uid in (seen.recovery.old_pods or ()) and pod.ordinal != seen.recovery.survivor
        if not pod.terminating and (pod.report is None or seen.lacks_files(pod))
    ]


def _still_running(seen: Observation) -> bool:
    return any(
        pod.report.cluster_id in seen.retired and pod.phase in (Phase.STARTING, Phase.RUNNING)
        for pod in seen.pods.values()
        if pod.report
    )


def record(spec: Spec, seen: Observation) -> steps.RecordCluster | None:
    pod = seen.pods.get(seen.recovery.survivor) if seen.recovery else None
    if not (seen.recovery and pod and pod.report and pod.phase == Phase.RUNNING):
        return None
    planned = seen.recovery.cluster_id
    return steps.RecordCluster(planned) if pod.report.cluster_id == planned else None
