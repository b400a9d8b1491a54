"""Finds the file or folder that a restore reads."""

from petcd_operator import names
from petcd_operator.backup.file_names import continuous_folder
from petcd_operator.backup.manifests import Origin
from petcd_operator.backup.record import Backup
from petcd_operator.backup.tasks import NAME_THE_IDENTITY
from petcd_operator.crd.backup_spec import Destination
from petcd_operator.crd.continuous import Point
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.kube.client import Kube


def of_point(destination: Destination, cluster: str, point: Point, identity: str | None) -> Origin:
    return Origin(destination.file(continuous_folder(cluster)), identity, point)


async def verified_backup(kube: Kube, name: str, identity: str | None) -> Backup | Wait:
    """The EtcdBackup, if it can be restored. The Wait is stalled if it never can."""
    what = f"EtcdBackup {name}"
    body = await kube.get(names.BACKUP_KIND, name)
    if body is None:
        return failed(f"there is no {what}")
    backup = Backup(kube, body)
    if backup.discarded:
        return failed(f"{what} is being discarded")
    if not backup.finished:
        return Wait(Reason.Restoring, f"waiting for {what} to be verified")
    if not (backup.usable and backup.status.source):
        return failed(f"{what} failed: {backup.status.message}")
    if backup.status.recipients and not identity:
        return failed(f"{what} is encrypted; {NAME_THE_IDENTITY}")
    return backup


def of_backup(backup: Backup, identity: str | None) -> Origin:
    status = backup.status
    assert status.source
    return Origin(
        status.source,
        identity,
        sha256=status.sha256,
        ca_sha256=status.ca_sha256 or "",
        revision=status.revision,
        time=status.completion_time,
    )


def failed(why: str) -> Wait:
    return Wait(Reason.RestoreFailed, why, stalled=True)
