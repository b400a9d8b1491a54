"""Tends all of a cluster's backups in its pass, and says how they fare."""

from datetime import UTC, datetime

from petcd_operator.backup import pods, schedule
from petcd_operator.backup.continuous import rehearsal, status
from petcd_operator.backup.continuous.writer import Writer
from petcd_operator.backup.file_names import continuous_folder
from petcd_operator.blueprint import Blueprint
from petcd_operator.crd.backup_spec import Summary
from petcd_operator.crd.reasons import Reason, Verdict
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names


async def reconcile(
    kube: Kube,
    resource: Resource,
    blueprint: Blueprint,
    cluster: Names,
    writer: Writer | None,
    image: str,
    *,
    serving: bool,
) -> tuple[Summary | None, dict[str, Verdict]]:
    """Returns status.backup and the backups' conditions. `image` is the operator's."""
    asked, before = blueprint.spec.backup, resource.status.backup or Summary()
    if resource.status.condition("Rehearsed") and not (asked and asked.rehearsal):
        await rehearsal.stop(kube, cluster.cluster)
    if asked is None:
        return None, {}
    summary, verdicts = Summary(), {}
    if asked.schedule is not None:
        summary, verdicts["BackedUp"] = await schedule.reconcile(kube, resource, asked, serving)
    continuous = rehearsed = None
    if asked.continuous and writer:
        source = asked.destination.file(continuous_folder(cluster.cluster))
        place, _ = pods.place_and_mounts(source, read_only=False)
        now = datetime.now(UTC)
        continuous = status.describe(before.continuous, writer.answer, source.location, now)
        current = status.verdict(asked.continuous, continuous, writer.answer, place)
        verdicts["ContinuousBackup"] = current
        if asked.rehearsal:
            try:
                rehearsed, verdicts["Rehearsed"] = await rehearsal.tend(
                    *(kube, resource, blueprint, cluster, source, image),
                    may_start=serving and current[:2] == (True, Reason.BackupCurrent),
                )
            except KubeError as error:
                rehearsed = before.rehearsal
                verdicts["Rehearsed"] = False, Reason.OperatorError, f"cannot rehearse: {error}"
    return summary.model_copy(update={"continuous": continuous, "rehearsal": rehearsed}), verdicts
