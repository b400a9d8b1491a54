"""Keeps a new cluster from starting empty where an earlier one of its name has left backups.

A GitOps tool applies the same manifest after a loss as on the first day. Only the backups tell the
two apart: as EtcdBackups or, if those are lost too, as files at the schedule's destination.
"""

import json
import posixpath
import shlex
from datetime import datetime

from petcd_operator import names
from petcd_operator.backup import jobs, manifests, origins, record, restore
from petcd_operator.backup.file_names import ENCRYPTED, continuous_folder, newest_file, start_time
from petcd_operator.backup.job_progress import Ended, ResultLost, Working
from petcd_operator.backup.manifests import Origin
from petcd_operator.backup.record import Backup
from petcd_operator.backup.tasks import Result
from petcd_operator.blueprint import Blueprint
from petcd_operator.crd.backup_spec import Destination, Restore, Source
from petcd_operator.crd.continuous import Point
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.timestamps import seconds_since
from petcd_operator.kube.client import Kube
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names

# The value is the EtcdCluster's UID, which does not pass to a later one of its name, or "true".
START_EMPTY_ANNOTATION = f"{names.GROUP}/start-empty"
RESTORE_AGAIN_ANNOTATION = f"{names.GROUP}/restore-again"
# The destination's claim or Secret may be applied just after the cluster.
GRACE_S = 20.0
# A volume that cannot be mounted, or a pod that cannot be scheduled, raises no error.
PATIENCE_S = 180.0
_SOURCE_FIELDS = {"backupName", *Source.model_fields, *Point.model_fields}
_NEEDS_IDENTITY = " (encrypted, so it also takes spec.restore.identitySecretName)"


async def check(
    kube: Kube, resource: Resource, blueprint: Blueprint, image: str, *, has_data: bool
) -> Wait | None:
    """Why a cluster without spec.restore may not start yet. `image` is the operator's."""
    if resource.status.cluster_id:
        return None
    allowed = _is_set(resource, START_EMPTY_ANNOTATION)
    found = await jobs.of_new_cluster(kube, resource.name)
    if allowed or has_data or resource.spec.paused or not blueprint.spec.replicas:
        # The Job is kept until now, since until a member runs it is the only record of its answer.
        await jobs.delete(kube, found)
        return None

    listing = await _search(kube, resource, blueprint, image, found)
    return await _why_not_empty(kube, resource, blueprint, listing)


async def restore_latest(
    kube: Kube,
    resource: Resource,
    blueprint: Blueprint,
    cluster: Names,
    image: str,
    *,
    has_pod: bool,
) -> Wait | None:
    """Carries out spec.restore.latest for a cluster without data. None means that it may start."""
    asked, schedule = blueprint.spec.restore, blueprint.spec.backup
    assert asked
    assert schedule
    found = await jobs.of_new_cluster(kube, resource.name)
    allowed = _is_set(resource, START_EMPTY_ANNOTATION)
    if allowed or await restore.is_done(kube, resource, blueprint, cluster):
        await jobs.delete(kube, found)
        return None
    searches = [job for job in found if not restore.is_restore_job(job)]
    listing = await _search(kube, resource, blueprint, image, searches)
    if not (isinstance(listing, Result) and (listing.newest_file or listing.continuous)):
        # The restore's Job may be for an earlier destination, and must not fill the volume now.
        await jobs.delete(kube, [job for job in found if restore.is_restore_job(job)])
        if isinstance(listing, Working):
            return _no_answer(schedule.destination, listing, _start_empty(kube, resource))
        return await _why_not_empty(kube, resource, blueprint, listing)
    if has_pod:
        return emptied(cluster)
    start = listing.continuous.line_start if listing.continuous else None
    is_passed = asked.line and start and start.line != asked.line
    if is_passed and not _is_set(resource, RESTORE_AGAIN_ANNOTATION):
        # A line that was chosen once must not be taken again, after the next loss.
        what = _describe_continuous(schedule.destination, resource.name, listing)
        return _later_backups(kube, resource, what, {"latest": True})
    identity = asked.identity_secret_name
    if listing.newest_file and not (asked.line or _is_continuous_later(listing)):
        latest = Origin(schedule.destination.file(listing.newest_file), identity)
    else:
        point = Point(latest=True, line=asked.line)
        latest = origins.of_point(schedule.destination, resource.name, point, identity)
    wait = await restore.advance(kube, resource, blueprint, cluster, latest)
    if wait and wait.stalled:
        return origins.failed(f"{wait.message}. Mend that or, to {_start_empty(kube, resource)}")
    return wait


def emptied(cluster: Names) -> Wait:
    return origins.failed(
        f"{cluster.pod(0)} has started on an empty volume, and there are backups; delete the "
        f"EtcdCluster and {cluster.volume(0)}, and apply the manifest again"
    )


async def _why_not_empty(
    kube: Kube, resource: Resource, blueprint: Blueprint, listing: Result | Working | None
) -> Wait | None:
    schedule = blueprint.spec.backup
    if schedule and isinstance(listing, Result) and _is_continuous_later(listing):
        what = _describe_continuous(schedule.destination, resource.name, listing)
        return _backups_found(kube, resource, what, {"latest": True})
    newest = _newest_verified(await record.backups_of(kube, resource.name))
    file = listing.newest_file if isinstance(listing, Result) else None
    if schedule and file and file > ((newest and newest.status.file_name) or ""):
        source = schedule.destination.file(file)
        return _backups_found(kube, resource, _describe_file(source), source.to_json())
    if newest:
        what = _describe(newest)
        if isinstance(listing, Working):
            what += ", unless the destination, which has not been searched yet, has a newer file"
        return _backups_found(kube, resource, what, {"backupName": newest.name})
    if schedule and isinstance(listing, Working):
        return _no_answer(schedule.destination, listing, _start_empty(kube, resource))
    return None


async def check_restore(
    kube: Kube, resource: Resource, blueprint: Blueprint, cluster: Names, image: str
) -> Wait | None:
    """Why the restore may not start: a stale spec.restore would undo all that came after it."""
    asked, schedule = blueprint.spec.restore, blueprint.spec.backup
    assert asked
    found = await jobs.of_new_cluster(kube, resource.name)
    found = [job for job in found if not restore.is_restore_job(job)]
    allowed = _is_set(resource, RESTORE_AGAIN_ANNOTATION)
    if allowed or await restore.is_done(kube, resource, blueprint, cluster):
        await jobs.delete(kube, found)
        return None

    listing = await _search(kube, resource, blueprint, image, found)
    backups = await record.backups_of(kube, resource.name)
    origin = blueprint.spec.restore_digest
    newest = _newest_verified([each for each in backups if each.status.cluster_origin == origin])
    file = listing.newest_file if isinstance(listing, Result) else None
    if schedule and isinstance(listing, Result) and _has_later_history(listing, asked):
        what = _describe_continuous(schedule.destination, resource.name, listing)
        return _later_backups(kube, resource, what, {"latest": True})
    if (
        schedule
        and file
        and not asked.point
        and _is_later_orphan(file, asked, resource.name, backups)
    ):
        source = schedule.destination.file(file)
        return _later_backups(kube, resource, _describe_file(source), source.to_json())
    if newest and newest.name != asked.backup_name:
        return _later_backups(kube, resource, _describe(newest), {"backupName": newest.name})
    if schedule and isinstance(listing, Working):
        way_out = f"restore all the same: {_annotate(kube, resource, RESTORE_AGAIN_ANNOTATION)}"
        return _no_answer(schedule.destination, listing, way_out)
    return None


def _is_continuous_later(listing: Result) -> bool:
    """Whether it has later data than any snapshot. One that cannot say is not passed over."""
    file, found = listing.newest_file, listing.continuous
    if not (file and found and found.time):
        return found is not None
    return datetime.fromisoformat(found.time) >= start_time(file)


def _has_later_history(listing: Result, asked: Restore) -> bool:
    """Whoever names a point means to drop the rest of its line, but not a line that came after."""
    if not asked.point:
        return _is_continuous_later(listing)
    start = listing.continuous.line_start if listing.continuous else None
    if not (start and start.time and start.revision):
        return False
    if asked.time:
        return datetime.fromisoformat(start.time) > datetime.fromisoformat(asked.time)
    return start.revision > (asked.revision or 0)


def _is_later_orphan(file: str, asked: Restore, cluster: str, backups: list[Backup]) -> bool:
    """Whether the file has no EtcdBackup and is later than all that have, or than `asked`."""
    known = [each.status.file_name or "" for each in backups if each.usable]
    if not asked.backup_name:
        known.append(posixpath.basename(asked.location))
    return file > (newest_file(cluster, known) or "")


def _is_set(resource: Resource, annotation: str) -> bool:
    return resource.annotations.get(annotation, "").strip() in (resource.uid, "true")


def _describe(backup: Backup) -> str:
    status = backup.status
    what = f"EtcdBackup {backup.name} of {status.completion_time}, with {status.keys} keys"
    return what + _NEEDS_IDENTITY if status.recipients else what


def _describe_file(source: Source) -> str:
    return source.location + _NEEDS_IDENTITY if source.name.endswith(ENCRYPTED) else source.location


def _describe_continuous(destination: Destination, cluster: str, listing: Result) -> str:
    found, location = listing.continuous, destination.file(continuous_folder(cluster)).location
    assert found
    what = f"the continuous backup in {location}"
    if found.time:
        what += f", up to revision {found.revision} of {found.time}"
    return what + _NEEDS_IDENTITY if found.is_encrypted else what


def _newest_verified(backups: list[Backup]) -> Backup | None:
    verified = (each for each in backups if each.usable)
    return max(verified, key=lambda each: each.status.file_name or "", default=None)


async def _search(
    kube: Kube, resource: Resource, blueprint: Blueprint, image: str, found: list[Json]
) -> Result | Working | None:
    """The answer of the Job that lists the destination, or why there is none yet."""
    wanted, owner = None, resource.body["metadata"]
    if schedule := blueprint.spec.backup:
        wanted = manifests.find_job(schedule.destination, blueprint, owner, image)
    obstacle = await jobs.obstacle(kube, wanted) if wanted else None
    # Even a finished pod would hold up the deletion of its claim.
    name = wanted["metadata"]["name"] if wanted and not obstacle else None
    await jobs.delete(kube, [job for job in found if job["metadata"]["name"] != name])
    if wanted is None:
        return None
    job = next((each for each in found if each["metadata"]["name"] == name), None)
    if job is None:
        why = obstacle or await jobs.start(kube, wanted)
        late = seconds_since(owner["creationTimestamp"]) > GRACE_S
        return Working(why, stuck=late) if why else Working("")
    match await jobs.follow(kube, job):
        case Ended(result):
            return result if result.succeeded else Working(result.message, stuck=True)
        case Working(message, stuck):
            late = seconds_since(job["metadata"]["creationTimestamp"]) > PATIENCE_S
            return Working(message, stuck or late)
        case ResultLost():
            await jobs.delete(kube, [job])
    return Working("")


def _backups_found(kube: Kube, resource: Resource, newest: str, source: Json) -> Wait:
    how = f"To restore it, set spec.restore: {_patch(kube, resource, source)}"
    if resource.spec.storage.ephemeral:
        how = "To restore it, create the EtcdCluster again with volumes and spec.restore"
    message = (
        f"it has no data, and there are backups of an earlier cluster of this name. The newest is "
        f"{newest}. {how}. To start empty: {_annotate(kube, resource, START_EMPTY_ANNOTATION)}"
    )
    return Wait(Reason.BackupsFound, message, stalled=True)


def _later_backups(kube: Kube, resource: Resource, newest: str, instead: Json) -> Wait:
    message = (
        "an earlier cluster of this name has backups that may be later than spec.restore. "
        f"The newest is {newest}. To restore that: {_patch(kube, resource, instead)}. "
        f"To go back all the same: {_annotate(kube, resource, RESTORE_AGAIN_ANNOTATION)}"
    )
    return Wait(Reason.BackupsFound, message, stalled=True)


def _no_answer(place: Destination, job: Working, way_out: str) -> Wait:
    doing = f"{place.location} for backups of an earlier cluster of this name"
    if not job.stuck:
        return Wait(Reason.LookingForBackups, f"searching {doing}: {job.message or 'starting'}")
    why = job.message or "the Job has not finished"
    message = f"cannot search {doing}: {why}. Mend that or, to {way_out}"
    return Wait(Reason.DestinationUnreadable, message, stalled=True)


def _start_empty(kube: Kube, resource: Resource) -> str:
    return f"start empty: {_annotate(kube, resource, START_EMPTY_ANNOTATION)}"


def _patch(kube: Kube, resource: Resource, source: Json) -> str:
    # In a merge patch, nulls remove the fields that name the present source.
    present = resource.spec.restore.to_json() if resource.spec.restore else {}
    source = dict.fromkeys(sorted(present.keys() & _SOURCE_FIELDS)) | source
    patch = shlex.quote(json.dumps({"spec": {"restore": source}}, separators=(",", ":")))
    return _kubectl(kube, resource, "patch", f"--type=merge -p {patch}")


def _annotate(kube: Kube, resource: Resource, annotation: str) -> str:
    return _kubectl(kube, resource, "annotate", f"--overwrite {annotation}={resource.uid}")


def _kubectl(kube: Kube, resource: Resource, verb: str, arguments: str) -> str:
    return f"`kubectl -n {kube.namespace} {verb} etcdcluster {resource.name} {arguments}`"
