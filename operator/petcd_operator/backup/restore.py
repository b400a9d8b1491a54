"""Fills a new cluster's first volume from a snapshot, before the cluster has any pod."""

from petcd_operator import names
from petcd_operator.backup import jobs, manifests, restored_ca
from petcd_operator.backup.job_progress import Ended, ResultLost, Working
from petcd_operator.backup.record import Backup
from petcd_operator.backup.tasks import NAME_THE_IDENTITY
from petcd_operator.blueprint import Blueprint, claims
from petcd_operator.crd.backup_spec import Restore, Source
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import quantity_bytes
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names

# A claim has this annotation, with the restore's token, once the restore has filled it.
RESTORED_ANNOTATION = f"{names.GROUP}/restored-for"


async def advance(
    kube: Kube, resource: Resource, blueprint: Blueprint, cluster: Names
) -> Wait | None:
    """Takes the restore one step further. Returns None once the volume holds the member."""
    try:
        return await _advance(kube, resource, blueprint, cluster)
    except KubeError as error:
        if error.lost_race:
            raise
        return _failed(str(error)) if error.refused else _working(str(error))


async def stop(kube: Kube, resource: Resource) -> None:
    """Deletes the Jobs, whose pods restart without end and would keep a deleted claim in use."""
    await jobs.delete(kube, await jobs.of_new_cluster(kube, resource.name))


async def is_done(kube: Kube, resource: Resource, blueprint: Blueprint, cluster: Names) -> bool:
    claim = await kube.get(claims.KIND, cluster.volume(0))
    return bool(claim and _annotation(claim, RESTORED_ANNOTATION) == _token(resource, blueprint))


def is_restore_job(job: Json) -> bool:
    """Tells the restore's Job from the search for earlier backups, which has the same label."""
    return bool(_annotation(job, manifests.TOKEN_ANNOTATION))


def _token(resource: Resource, blueprint: Blueprint) -> str:
    """Identifies this restore. spec.restore can be edited after a failure, which changes it."""
    return f"{resource.uid}-{blueprint.spec.restore_digest}"


async def _advance(
    kube: Kube, resource: Resource, blueprint: Blueprint, cluster: Names
) -> Wait | None:
    restore = blueprint.spec.restore
    assert restore
    token = _token(resource, blueprint)
    claim = await kube.get(claims.KIND, cluster.volume(0))
    found = await jobs.of_new_cluster(kube, resource.name)
    if claim and is_deleted(claim):
        await jobs.delete(kube, found)
        return _working(f"waiting for {cluster.volume(0)} to be deleted")
    if claim and _annotation(claim, RESTORED_ANNOTATION) == token:
        await jobs.delete(kube, found)
        return None

    own = [job for job in found if claim and _annotation(job, manifests.TOKEN_ANNOTATION) == token]
    progress = await jobs.follow(kube, own[0]) if own else Working("")
    if claim and isinstance(progress, Ended) and progress.result.succeeded:
        if wait := await restored_ca.put_back(kube, resource, blueprint.spec, progress.result):
            return wait
        mark = {"uid": claim["metadata"]["uid"], "annotations": {RESTORED_ANNOTATION: token}}
        await kube.patch(claims.KIND, cluster.volume(0), {"metadata": mark})
        await resource.post_event("Restored", progress.result.message)
        await jobs.delete(kube, found)
        return None

    # Until the restore is done, the search's finished Job is the record of its answer.
    found = list(filter(is_restore_job, found))
    snapshot = await _snapshot(kube, restore)
    if isinstance(snapshot, Wait):
        return snapshot
    source, sha256, ca_sha256 = snapshot
    doing = f"restore {source.location} into {cluster.volume(0)}"
    owner = resource.body["metadata"]
    wanted = manifests.restore_job(
        restore, source, sha256, blueprint, cluster, owner, token, ca_sha256
    )
    current = [job["metadata"]["name"] for job in found] == [wanted["metadata"]["name"]]
    if found and (not (own and current) or isinstance(progress, ResultLost)):
        await jobs.delete(kube, found)
        return _working(doing)
    await _ensure_claim(kube, claim, blueprint, cluster)
    if not found and (why := await jobs.start(kube, wanted)):
        return _failed(why)
    if isinstance(progress, Ended):
        return _failed(progress.result.message)
    if isinstance(progress, Working) and progress.message:
        return _failed(progress.message) if progress.stuck else _working(progress.message)
    return _working(doing)


async def _snapshot(kube: Kube, restore: Restore) -> tuple[Source, str | None, str | None] | Wait:
    """The file, and its SHA-256 and its CA's if they are known. The latter is empty for no CA."""
    if not restore.backup_name:
        return Source.model_validate(restore.to_json()), None, None
    what = f"EtcdBackup {restore.backup_name}"
    body = await kube.get(names.BACKUP_KIND, restore.backup_name)
    if body is None:
        return _failed(f"there is no {what}")
    backup = Backup(kube, body)
    if backup.discarded:
        return _failed(f"{what} is being discarded")
    if not backup.finished:
        return _working(f"waiting for {what} to be verified")
    if not (backup.usable and backup.status.source):
        return _failed(f"{what} failed: {backup.status.message}")
    if backup.status.recipients and not restore.identity_secret_name:
        return _failed(f"{what} is encrypted; {NAME_THE_IDENTITY}")
    return backup.status.source, backup.status.sha256, backup.status.ca_sha256 or ""


async def _ensure_claim(
    kube: Kube, claim: Json | None, blueprint: Blueprint, cluster: Names
) -> None:
    """Creates or grows the claim, so a restore that lacks room heals when the size is raised."""
    wanted = claims.body(blueprint.spec.storage, cluster, cluster.volume(0))
    if claim is None:
        await kube.create(claims.KIND, wanted)
        return
    size_bytes = quantity_bytes(claim["spec"]["resources"]["requests"]["storage"])
    if size_bytes < blueprint.spec.storage.size_bytes and claim["status"]["phase"] == "Bound":
        grown = {"spec": {"resources": wanted["spec"]["resources"]}}
        await kube.patch(claims.KIND, cluster.volume(0), grown)


def _annotation(body: Json, key: str) -> str:
    return str(body["metadata"].get("annotations", {}).get(key, ""))


def _working(message: str) -> Wait:
    return Wait(Reason.Restoring, message)


def _failed(why: str) -> Wait:
    return Wait(Reason.RestoreFailed, why, stalled=True)
