"""Fills a new cluster's first volume from a backup, before the cluster has any pod."""

from petcd_operator import names
from petcd_operator.backup import jobs, manifests, origins, restored_ca
from petcd_operator.backup.job_progress import Ended, ResultLost, Working
from petcd_operator.backup.manifests import Origin
from petcd_operator.backup.origins import failed
from petcd_operator.blueprint import Blueprint, claims
from petcd_operator.crd.backup_spec import Source
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec, quantity_bytes
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names

# A claim has this annotation, with the restore's token, once the restore has filled it.
RESTORED_ANNOTATION = f"{names.GROUP}/restored-for"


async def advance(
    kube: Kube,
    resource: Resource,
    blueprint: Blueprint,
    cluster: Names,
    latest: Origin | None = None,
) -> Wait | None:
    """Takes the restore one step further. Returns None once the volume holds the member.

    `latest` is what the search has found for spec.restore.latest.
    """
    try:
        return await _advance(kube, resource, blueprint, cluster, latest)
    except KubeError as error:
        if error.lost_race:
            raise
        return failed(str(error)) if error.refused else _working(str(error))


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
    kube: Kube, resource: Resource, blueprint: Blueprint, cluster: Names, latest: Origin | None
) -> Wait | None:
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
    origin = latest or await _origin(kube, blueprint.spec, resource.name)
    if isinstance(origin, Wait):
        return origin
    doing = f"restore {origin.source.location} into {cluster.volume(0)}"
    wanted = manifests.restore_job(origin, blueprint, cluster, resource.body["metadata"], token)
    current = [job["metadata"]["name"] for job in found] == [wanted["metadata"]["name"]]
    if found and (not (own and current) or isinstance(progress, ResultLost)):
        await jobs.delete(kube, found)
        return _working(doing)
    await _ensure_claim(kube, claim, blueprint, cluster)
    if not found and (why := await jobs.start(kube, wanted)):
        return failed(why)
    if isinstance(progress, Ended):
        return failed(progress.result.message)
    if isinstance(progress, Working) and progress.message:
        return failed(progress.message) if progress.stuck else _working(progress.message)
    return _working(doing)


async def _origin(kube: Kube, spec: Spec, cluster: str) -> Origin | Wait:
    assert spec.restore
    restore, identity = spec.restore, spec.restore.identity_secret_name
    if restore.point:
        assert spec.backup
        return origins.of_point(spec.backup.destination, cluster, restore.point, identity)
    if not restore.backup_name:
        return Origin(Source.model_validate(restore.to_json()), identity)
    backup = await origins.verified_backup(kube, restore.backup_name, identity)
    return backup if isinstance(backup, Wait) else origins.of_backup(backup, identity)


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
