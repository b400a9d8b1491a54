"""Whether a restore in place may go on, and on which pod. Pure."""

from datetime import datetime, timedelta

from petcd.formats.tickets import Phase
from petcd_operator.backup.continuous.writer import Answer, Writer
from petcd_operator.backup.manifests import RESERVE_BYTES
from petcd_operator.backup.restore_record import InPlaceRestore
from petcd_operator.cluster.observation import Observation, Pod
from petcd_operator.cluster.plan.rules.auth import owns_users
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus

# How far the user's clock may be ahead of the operator's.
_CLOCK_SKEW = timedelta(seconds=30)
_BACKUP_PATIENCE = timedelta(seconds=90)
_CAUGHT_UP_S = 10


def refusal(
    restore: InPlaceRestore, spec: Spec, status: ClusterStatus, seen: Observation, now: datetime
) -> str | None:
    """Why the old members must never be stopped for it."""
    asked, what = restore.spec, f"EtcdCluster {restore.spec.cluster_name}"
    if not status.cluster_id:
        # A manifest that was left in Git would otherwise turn a cluster back after its loss.
        return f"{what} has not formed; a new cluster is restored with its spec.restore"
    if restore.old_cluster_id not in (0, seen.cluster_id) or restore.new_cluster_id in seen.retired:
        return "a recovery or another restore has replaced the cluster meanwhile"
    if restore.digest in (status.past_restores or ()):
        return "an EtcdRestore of this name and point has been carried out; to repeat it, rename it"
    if spec.storage.ephemeral:
        return f"{what} has no volumes to prepare the new data on"
    is_fenced = any(str(each.reason) == Reason.Fenced for each in status.conditions)
    if is_fenced or not owns_users(seen):
        return f"{what} is a standby or is fenced, and must not take writes beside another cluster"
    if old := next((pod for pod in seen.pods.values() if pod.runs_first_release), None):
        return f"{old.name} runs release 0.1.0, which cannot restore in place; upgrade it first"
    # A pod that serves has a quorum, whether or not the operator can ask it.
    has_quorum = seen.leader or any(pod.serving for pod in seen.pods.values())
    if asked.latest and has_quorum and not seen.corrupt:
        return f"{what} has a quorum, and holds later writes than its backup; name a time instead"
    if asked.time and datetime.fromisoformat(asked.time) > restore.created + _CLOCK_SKEW:
        return f"time {asked.time} had not come when the EtcdRestore was created; check its zone"
    if (now - restore.created).total_seconds() > asked.timeout_seconds:
        last = restore.status.conditions[0].message if restore.status.conditions else "not seen"
        return f"not prepared within {asked.timeout_seconds} s, so nothing was changed: {last}"
    return None


def pod_to_prepare_on(
    restore: InPlaceRestore, spec: Spec, seen: Observation, writer: Writer | None
) -> Pod | Wait:
    if wait := _at_rest(spec) or _not_stored_yet(restore, writer):
        return wait
    fit = [pod for pod in seen.pods.values() if pod.ordinal < spec.replicas and _is_fit(seen, pod)]
    if not fit:
        return _pending(
            "no pod answers from a volume that it can use. If all their data is damaged, "
            "delete one member's claim and then its pod"
        )
    nodes = writer.node_addresses if writer else frozenset()
    on_volume = bool(spec.backup and spec.backup.destination.volume)
    # The backup's volume may be mountable on one node only. And the leader's disk is spared.
    return min(fit, key=lambda it: (on_volume and it.node_address not in nodes, it is seen.leader))


def lacks_prepared_data(restore: InPlaceRestore, pod: Pod) -> bool:
    """Whether the pod says that it neither has the data nor has taken it up."""
    report = pod.report
    if report is None or report.phase in (Phase.INSPECTING, Phase.CORRUPT):
        return False
    return restore.token not in report.prepared and report.cluster_id != restore.new_cluster_id


def why_not_switch(
    restore: InPlaceRestore, spec: Spec, seen: Observation, ordinal: int
) -> Wait | None:
    if wait := _at_rest(spec):
        return wait
    pod = seen.pods.get(ordinal)
    if not (pod and _is_fit(seen, pod) and restore.token in pod.prepared):
        return _pending(f"{seen.names.pod(ordinal)} has the new data, and cannot use it now")
    needed_bytes = (restore.status.size_bytes or 0) + RESERVE_BYTES
    for other in seen.pods.values():
        if other is not pod and other.report and other.report.free_bytes < needed_bytes:
            message = (
                f"{other.name} has {other.report.free_bytes >> 20} MiB free, and needs "
                f"{needed_bytes >> 20} for the new data beside the old; raise storage.size"
            )
            return Wait(Reason.VolumeTooSmall, message, stalled=True)
    return None


def backup_catches_up(
    restore: InPlaceRestore, seen: Observation, writer: Writer | None, now: datetime
) -> Wait | None:
    """The switch waits a little for the continuous backup, with which alone it can be undone."""
    assert restore.status.prepared_time
    is_overdue = now - datetime.fromisoformat(restore.status.prepared_time) > _BACKUP_PATIENCE
    if not (writer and seen.leader) or is_overdue:
        return None
    answer = writer.answer
    if isinstance(answer, Answer) and answer.is_following and answer.lag_seconds < _CAUGHT_UP_S:
        return None
    return _pending("the continuous backup is storing the old cluster's last writes")


def _is_fit(seen: Observation, pod: Pod) -> bool:
    """Whether its launcher would take a ticket once the cluster is retired."""
    volume = seen.volumes.get(pod.ordinal)
    if not (volume and pod.report and seen.is_ours(volume)) or volume.terminating:
        return False
    is_ours = pod.has_no_data or pod.report.cluster_id in (seen.cluster_id, *seen.retired)
    is_usable = pod.phase not in (Phase.INSPECTING, Phase.CORRUPT) or pod.report.disputed
    return is_ours and is_usable and not (pod.terminating or pod.replace_requested)


def _at_rest(spec: Spec) -> Wait | None:
    if spec.paused or not spec.replicas:
        return _pending(f"the cluster is {'paused' if spec.paused else 'scaled to zero'}")
    return None


def _not_stored_yet(restore: InPlaceRestore, writer: Writer | None) -> Wait | None:
    """A backup that works gets there by itself. Of any other, the Job says what it holds."""
    asked, answer = restore.spec, writer.answer if writer else None
    if not (isinstance(answer, Answer) and answer.is_following and not answer.errors):
        return None
    last = answer.all_windows[-1]
    if asked.time and datetime.fromisoformat(last.last_time) < datetime.fromisoformat(asked.time):
        return _pending(f"the continuous backup has not stored {asked.time} yet")
    if asked.revision and last.last_revision < asked.revision <= answer.source_revision:
        return _pending(f"the continuous backup has not stored revision {asked.revision} yet")
    return None


def _pending(message: str) -> Wait:
    return Wait(Reason.RestorePending, message)
