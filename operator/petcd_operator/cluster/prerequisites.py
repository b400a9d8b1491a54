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
    if seen.cluster_id or seen.pod_count:
        return None
    if any(volume.terminating for volume in seen.volumes.values()):
        await restore.stop(kube, resource)
        return Wait(Reason.WaitingForDeletion, "the earlier volumes are not gone yet")
    if resource.spec.paused:
        return Wait(Reason.Restoring, "the restore waits while the cluster is paused")
    if problem := await first_start.check_restore(kube, resource, blueprint, seen.names, image):
        return problem
    return await restore.advance(kube, resource, blueprint, seen.names)


def _has_data(seen: Observation) -> bool:
    """Whether members run, or volumes are kept that the operator will adopt."""
    kept = [each for each in seen.volumes.values() if not (each.terminating or each.foreign)]
    running = any(pod.report and not pod.has_no_data for pod in seen.pods.values())
    return running or bool(seen.cluster_id) or any(v.ordinal or v.marks.cluster_id for v in kept)
