"""Starts, follows and deletes Jobs."""

from petcd_operator.backup.job_progress import JobProgress, Working, progress_of
from petcd_operator.backup.manifests import RESTORE_LABEL
from petcd_operator.crd.model import Json
from petcd_operator.crd.timestamps import seconds_since
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.metadata import is_deleted

_POD_EXPECTED_S = 10


async def of_new_cluster(kube: Kube, cluster: str) -> list[Json]:
    """The Jobs that run before a cluster has formed: its restore, and its search for backups."""
    return await kube.select("Job", f"{RESTORE_LABEL}={cluster}")


async def keep_only(kube: Kube, selector: str, wanted: Json | None) -> Json | None:
    """Deletes the selected Jobs but the one named as `wanted` is, and returns that if it exists."""
    found, name = await kube.select("Job", selector), wanted and wanted["metadata"]["name"]
    await delete(kube, [job for job in found if job["metadata"]["name"] != name])
    return next((job for job in found if job["metadata"]["name"] == name), None)


async def obstacle(kube: Kube, job: Json) -> str | None:
    """Why a Job's or Deployment's pod cannot start. Kubernetes would only leave it Pending."""
    for volume in job["spec"]["template"]["spec"]["volumes"]:
        if mounted := volume.get("persistentVolumeClaim"):
            claim = await kube.get("PersistentVolumeClaim", mounted["claimName"])
            if claim is None or is_deleted(claim):
                return f"there is no PersistentVolumeClaim {mounted['claimName']}"
        if (mounted := volume.get("secret")) and not mounted.get("optional"):
            secret = await kube.get("Secret", mounted["secretName"])
            if secret is None:
                return f"there is no Secret {mounted['secretName']}"
            for item in mounted.get("items", ()):
                if item["key"] not in secret.get("data", {}):
                    return f"Secret {mounted['secretName']} has no {item['key']}"
    return None


async def start(kube: Kube, job: Json) -> str | None:
    """Creates the Job, or returns why it cannot."""
    return await obstacle(kube, job) or await _refusal(kube, "Job", job, dry_run=False)


async def follow(kube: Kube, job: Json) -> JobProgress:
    metadata, status = job["metadata"], job.get("status", {})
    if is_deleted(job):
        return Working("")
    pods = await kube.select("Pod", f"batch.kubernetes.io/controller-uid={metadata['uid']}")
    tried = pods or any(status.get(count) for count in ("active", "failed", "conditions"))
    if not tried and seconds_since(metadata["creationTimestamp"]) > _POD_EXPECTED_S:
        # A quota or a policy may be in the way, which the Job's controller puts only in Events.
        template = job["spec"]["template"]
        pod = template | {"metadata": template["metadata"] | {"name": metadata["name"]}}
        if why := await _refusal(kube, "Pod", pod, dry_run=True):
            return Working(why, stuck=True)
    return progress_of(job, pods)


async def delete(kube: Kube, jobs: list[Json]) -> None:
    for job in jobs:
        try:
            await kube.delete("Job", job["metadata"]["name"], job["metadata"]["uid"])
        except KubeError as error:
            if not error.lost_race:
                raise


async def _refusal(kube: Kube, kind: str, body: Json, *, dry_run: bool) -> str | None:
    try:
        await kube.create(kind, body, dry_run=dry_run)
    except KubeError as error:
        if error.refused:
            return f"Kubernetes refuses the {kind}: {error}"
        if not error.lost_race:
            raise
    return None
