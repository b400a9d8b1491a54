"""What must be done before a new cluster gets its first pod: a restore, or a search for backups.

Both run Jobs, so this is a stage of its own between observing and planning. The planner learns the
outcome from `Observation.prerequisite`.
"""

from petcd_operator.backup import first_start, restore
from petcd_operator.blueprint import Blueprint
from petcd_operator.cluster.observation import Observation
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.kube.client import Kube
from petcd_operator.kube.resource import Resource


async def advance(
    kube: Kube, resource: Resource, blueprint: Blueprint, seen: Observation, image: str
) -> Wait | None:
    """Returns why the cluster may not start yet. `image` is the operator's, for the Jobs."""
    if blueprint.spec.restore:
        return await _restoring(kube, resource, blueprint, seen, image)
    # A standby does not start empty. But if its manifest asks for a promotion, it may have had one
    # and been lost since, and then its backups are newer than its source.
    is_seeded = bool(blueprint.spec.standby and not blueprint.spec.wants_promotion)
    has_data = is_seeded or _has_data(seen)
    return await first_start.check(kube, resource, blueprint, image, has_data=has_data)


async def _restoring(
    kube: Kube, resource: Resource, blueprint: Blueprint, seen: Observation, image: str
) -> Wait | None:
    latest = blueprint.spec.restores_latest
    if latest and _has_data(seen):
        # The search's Job is kept until now, as the only record that there was nothing to restore.
        if not resource.status.cluster_id:
            await restore.stop(kube, resource)
        return None
    if seen.cluster_id or (seen.pod_count and not latest):
        return None
    if any(volume.terminating for volume in seen.volumes.values()):
        await restore.stop(kube, resource)
        return Wait(Reason.WaitingForDeletion, "the earlier volumes are not gone yet")
    if latest and (resource.spec.paused or not blueprint.spec.replicas):
        # What is the latest is found out when the cluster is to start, which may be months away.
        await restore.stop(kube, resource)
        return None
    if resource.spec.paused:
        return Wait(Reason.Restoring, "the restore waits while the cluster is paused")
    if latest:
        return await _restoring_latest(kube, resource, blueprint, seen, image)
    if problem := await first_start.check_restore(kube, resource, blueprint, seen.names, image):
        return problem
    return await restore.advance(kube, resource, blueprint, seen.names)


async def _restoring_latest(
    kube: Kube, resource: Resource, blueprint: Blueprint, seen: Observation, image: str
) -> Wait | None:
    """Without a Wait, the planner forms an empty cluster on a first pod that has no data."""
    is_empty = any(pod.has_no_data for pod in seen.pods.values())
    if is_empty and await restore.is_done(kube, resource, blueprint, seen.names):
        return first_start.emptied(seen.names)
    return await first_start.restore_latest(
        kube, resource, blueprint, seen.names, image, has_pod=bool(seen.pod_count)
    )


def _has_data(seen: Observation) -> bool:
    """Whether members run, or volumes are kept that the operator will adopt."""
    kept = [each for each in seen.volumes.values() if not (each.terminating or each.foreign)]
    running = any(pod.report and not pod.has_no_data for pod in seen.pods.values())
    return running or bool(seen.cluster_id) or any(v.ordinal or v.marks.cluster_id for v in kept)
