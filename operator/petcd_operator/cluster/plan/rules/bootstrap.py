"""Forms a new cluster from one seed member, and only if there is no sign of an earlier one."""

from petcd.formats.tickets import Phase
from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan.copies import may_have_formed
from petcd_operator.cluster.plan.steps import RecordCluster, StartSeed
from petcd_operator.crd.spec import Spec


def start_seed(spec: Spec, seen: Observation) -> StartSeed | None:
    seed = seen.pods.get(0)
    if spec.needs_backup or seen.prerequisite or may_have_formed(seen):
        return None
    if seed is None or seed.terminating:
        return None
    # A pod that does not know of the source would form an empty cluster that takes writes.
    if spec.source_endpoints and (
        seed.outdated or not seen.revision_known or seed.runs_first_release
    ):
        return None
    return StartSeed(seed) if seed.phase == Phase.EMPTY and not seed.holds_ticket else None


def record_cluster(spec: Spec, seen: Observation) -> RecordCluster | None:
    """Take the ID from the seed, or from members on volumes that an earlier install left."""
    if seen.cluster_id:
        return None
    running = {
        pod.report.cluster_id
        for pod in seen.pods.values()
        if pod.report and pod.phase == Phase.RUNNING
    }
    marked = {volume.marks.cluster_id for volume in seen.volumes.values()} - {0}
    if len(running) == 1 and marked <= running:
        return RecordCluster(running.pop())
    return None
