"""One pass over one EtcdBackup. Each phase is stored before the Job that belongs to it starts."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from petcd_operator import names
from petcd_operator.backup import jobs, manifests, pods, record
from petcd_operator.backup.file_names import file_name
from petcd_operator.backup.job_progress import Ended, OutOfTime, ResultLost, Working
from petcd_operator.backup.record import Backup
from petcd_operator.backup.tasks import Result
from petcd_operator.blueprint import Blueprint, Defaults, draft, store
from petcd_operator.crd import later_fields
from petcd_operator.crd.backup_spec import Source
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.crd.timestamps import seconds_since, timestamp
from petcd_operator.kube import events, policies
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.names import Names

BUSY_PAUSE_S = 2.0
# What a backup needs may be applied just after it.
GRACE_S = 20.0
RETRY_DISCARD_S = 300.0
_UNCHECKED = (
    "nothing checks here who may do that. It takes Kubernetes 1.30 and the "
    "ValidatingAdmissionPolicy backups.petcd.io, which is installed with the CRDs"
)

# Makes a Job that needs the file, but not the cluster.
_FileJob = Callable[[Backup, Source, Blueprint, str], Json]


@dataclass(frozen=True)
class _Cluster:
    status: ClusterStatus
    blueprint: Blueprint
    names: Names
    # The fields of its destination that older CRDs have dropped.
    dropped: list[str]


class BackupReconciler:
    """Looks after one EtcdBackup. Nothing that it remembers between passes is needed for safety."""

    def __init__(self, defaults: Defaults, kube: Kube, name: str) -> None:
        self._defaults = defaults
        self._kube = kube
        self._name = name
        self._discard_at = 0.0

    async def run_pass(self) -> float | None:
        """The seconds until the next pass is due, or None if only an event makes one due."""
        body = await self._kube.get(names.BACKUP_KIND, self._name)
        if body is None or is_deleted(body):
            return None
        backup = Backup(self._kube, body)
        if backup.labels.get(record.CLUSTER_LABEL) != backup.spec.cluster_name:
            labelled = {"metadata": {"labels": {record.CLUSTER_LABEL: backup.spec.cluster_name}}}
            body = await self._kube.patch(names.BACKUP_KIND, self._name, labelled)
            backup = Backup(self._kube, body)
        # For a backup that 0.1.0 made, only the label says that it is scheduled. Once the label has
        # been removed, adding it again has no effect.
        scheduled = backup.labelled_as_scheduled and backup.status.scheduled is not False
        if backup.status.phase and backup.status.scheduled != scheduled:
            await backup.report(backup.status.reason, backup.status.message, scheduled=scheduled)
            return 0.0
        if backup.discard_requested and not backup.discarded:
            if not await policies.checks_backup_rights(self._kube, backup.name):
                return await self._refuse_discard(backup)
            if backup.finished and backup.status.cleanup != "Pending":
                await backup.begin_discarding()
                return 0.0
        if not backup.finished:
            step = self._save if backup.status.phase == "Running" else self._prepare
            return await step(backup)
        if backup.status.cleanup == "Pending":
            await self._delete_jobs(keep=manifests.job_name(backup, "verify"))
            return await self._clean_up(backup)
        if backup.discarded:
            await self._delete_jobs(keep=manifests.job_name(backup, "remove"))
            return await self._discard(backup)
        await self._delete_jobs()
        return None

    async def report_failure(self, error: Exception) -> None:
        """Reports a pass that raised. The status of a finished backup is left as it is."""
        body = await self._kube.get(names.BACKUP_KIND, self._name)
        if body and not (backup := Backup(self._kube, body)).finished:
            await backup.report(Reason.OperatorError, f"{type(error).__name__}: {error}")

    async def _prepare(self, backup: Backup) -> float:
        """Wait for the cluster to serve, and for what the Job must mount."""
        name = backup.spec.cluster_name
        cluster = await self._cluster(backup)
        schedule = cluster.blueprint.spec.backup if cluster else None
        usual = schedule.destination if schedule else None
        destination = backup.spec.destination or usual
        start_time = backup.status.start_time or timestamp()
        summary = cluster.status.backup if cluster else None
        attempted = bool(summary and summary.attempt and summary.attempt.name == backup.name)
        facts: dict[str, Any] = {
            "scheduled": backup.labelled_as_scheduled and (attempted or backup.scheduled),
            "start_time": start_time,
            "cluster_id": cluster.status.cluster_id if cluster else None,
        }
        patience_s = GRACE_S
        elsewhere = destination != usual
        if cluster is None:
            why = f"there is no EtcdCluster {name} that the operator has accepted"
        elif cluster.dropped:
            # The Job is made from this backup's status, where those CRDs would drop them too.
            why = f"{', '.join(cluster.dropped)} must be put back in EtcdCluster {name}"
        elif elsewhere and not await policies.checks_backup_rights(self._kube, backup.name):
            why = (
                f"spec.destination is not that of EtcdCluster {name}, and {_UNCHECKED}. "
                "Install it, or name the destination in the cluster's spec.backup"
            )
        elif (
            elsewhere and destination and destination.cloud and destination.cloud.workload_identity
        ):
            # The right to read Secrets is not the right to act as a service account.
            why = (
                f"workloadIdentity is only for the destination in EtcdCluster {name}'s spec.backup"
            )
        elif not (cluster.status.serves_reads and cluster.status.cluster_id):
            why, patience_s = f"EtcdCluster {name} does not serve", backup.spec.timeout_seconds
        elif destination is None:
            why = f"there is no spec.destination, and EtcdCluster {name} has no spec.backup"
        else:
            keys = schedule.encryption.recipients if schedule and schedule.encryption else None
            file = file_name(name, datetime.now(UTC), backup.uid, encrypted=bool(keys))
            source = destination.file(file)
            job = self._save_job(backup, source, cluster, keys)
            if not (obstacle := await jobs.obstacle(self._kube, job)):
                facts |= {"destination": destination, "file_name": file, "recipients": keys}
                facts |= {"phase": "Running", "location": source.location}
                facts |= {"cluster_origin": cluster.blueprint.spec.restore_digest or None}
                facts |= {"pod_settings": pods.lasting_settings(cluster.blueprint)}
                await backup.report(Reason.BackupRunning, "starting a Job", **facts)
                return 0.0
            why = obstacle
        if seconds_since(start_time) > patience_s:
            return await self._fail(backup, why, clean=True, **facts)
        await backup.report(Reason.BackupPending, why, phase="Pending", **facts)
        return BUSY_PAUSE_S

    async def _save(self, backup: Backup) -> float:
        job = await self._kube.get("Job", manifests.job_name(backup, "save"))
        job = job or await self._kube.get("Job", manifests.job_name(backup, "verify"))
        if job is None:
            why = await jobs.start(self._kube, await self._next_job(backup))
            return await self._fail(backup, why, clean=False) if why else BUSY_PAUSE_S
        match await jobs.follow(self._kube, job):
            case Ended(result, finished) if result.facts:
                return await self._succeed(backup, result, finished)
            case Ended(Result(succeeded=True, message=message)):
                why = f"EtcdCluster {backup.spec.cluster_name} was deleted or replaced meanwhile"
                return await self._fail(backup, f"{why}: {message}", clean=True)
            case Ended(result):
                return await self._fail(backup, result.message, clean=result.clean)
            case OutOfTime():
                why = f"not done within {backup.spec.timeout_seconds} s: {backup.status.message}"
                return await self._fail(backup, why, clean=False)
            case ResultLost():
                # The next Job finds the file, and only verifies it.
                await jobs.delete(self._kube, [job])
            case Working(message) if message:
                await backup.report(Reason.BackupRunning, message)
        return BUSY_PAUSE_S

    async def _next_job(self, backup: Backup) -> Json:
        """The Job that saves or, if the cluster is gone, one that verifies what an earlier left."""
        cluster, source = await self._cluster(backup), backup.status.source
        assert source
        if cluster is None or cluster.status.cluster_id != backup.status.cluster_id:
            return await self._file_job(backup, manifests.verify_job)
        return self._save_job(backup, source, cluster, backup.status.recipients)

    def _save_job(
        self, backup: Backup, source: Source, cluster: _Cluster, recipients: list[str] | None
    ) -> Json:
        cluster_id, image = cluster.status.cluster_id, self._defaults.image
        assert cluster_id
        return manifests.save_job(
            backup, source, cluster.blueprint, cluster.names, cluster_id, image, recipients
        )

    async def _succeed(self, backup: Backup, result: Result, finished: str | None) -> float:
        assert result.facts
        assert backup.status.source
        facts = result.facts.model_dump()
        facts |= {"phase": "Verified", "completion_time": finished or timestamp()}
        facts |= {"location": backup.status.source.location, "cleanup": None}
        await backup.report(Reason.BackupVerified, result.message, **facts)
        await backup.post_event("BackupVerified", result.message)
        return 0.0

    async def _fail(self, backup: Backup, why: str, *, clean: bool, **facts: Any) -> float:
        facts |= {"phase": "Failed", "completion_time": timestamp(), "location": None}
        facts |= {"cleanup": "Done" if clean else "Pending"}
        await backup.report(Reason.BackupFailed, why, **facts)
        await backup.post_event("BackupFailed", why, warning=True)
        if cluster := await self._kube.get(names.KIND, backup.spec.cluster_name):
            message = f"{backup.name}: {why}"
            await events.post(self._kube, cluster, "BackupFailed", message, warning=True)
        return 0.0

    async def _clean_up(self, backup: Backup) -> float:
        """Checks what a failed backup left, which is sound if only the reading back failed."""
        result = await self._outcome(backup, manifests.verify_job)
        if result is None:
            return BUSY_PAUSE_S
        if result.facts:
            return await self._succeed(backup, result, backup.status.completion_time)
        cleanup = "Done" if result.succeeded else "Failed"
        await backup.report(backup.status.reason, backup.status.message, cleanup=cleanup)
        return 0.0

    async def _refuse_discard(self, backup: Backup) -> float:
        """Removes the annotation, or it would be obeyed once the policy is installed."""
        dropped = {"metadata": {"annotations": {record.DISCARD_ANNOTATION: None}}}
        await self._kube.patch(names.BACKUP_KIND, self._name, dropped)
        why = f"it is not discarded, since {_UNCHECKED}. Or delete it and its file by hand"
        await backup.post_event("DiscardRefused", why, warning=True)
        return 0.0

    async def _discard(self, backup: Backup) -> float | None:
        """Deletes the file before the resource, so that a crash leaves no orphaned file."""
        status = backup.status
        if status.cleanup != "Done":
            locked_s = -seconds_since(status.locked_until) if status.locked_until else 0.0
            if (wait_s := max(locked_s, self._discard_at - time.monotonic())) > 0:
                return wait_s
            if (result := await self._outcome(backup, manifests.remove_job)) is None:
                return BUSY_PAUSE_S
            if not (result.succeeded or result.locked_until):
                await backup.post_event("DiscardFailed", result.message, warning=True)
            # Failed backups go in any case, or a broken destination would pile them up.
            if not result.succeeded and status.sha256:
                return await self._put_off_discard(backup, result)
        await self._kube.delete(names.BACKUP_KIND, self._name, backup.uid)
        return None

    async def _put_off_discard(self, backup: Backup, result: Result) -> float:
        if until := result.locked_until:
            message = f"the file is locked, and will be deleted at {until} or later"
            await backup.report(Reason.BackupLocked, message, locked_until=until)
        else:
            await backup.report(Reason.DiscardFailed, result.message, locked_until=None)
        await self._delete_jobs()
        self._discard_at = time.monotonic() + RETRY_DISCARD_S
        return RETRY_DISCARD_S

    async def _delete_jobs(self, keep: str | None = None) -> None:
        found = await self._kube.select("Job", f"{names.BACKUP_LABEL}={self._name}")
        await jobs.delete(self._kube, [job for job in found if job["metadata"]["name"] != keep])

    async def _outcome(self, backup: Backup, make: _FileJob) -> Result | None:
        """Starts or follows a Job, and returns its result, or None while it is at work."""
        wanted = await self._file_job(backup, make)
        job = await self._kube.get("Job", wanted["metadata"]["name"])
        if job is None:
            why = await jobs.start(self._kube, wanted)
            return Result(succeeded=False, message=why) if why else None
        match await jobs.follow(self._kube, job):
            case Ended(result):
                return result
            case ResultLost():
                await jobs.delete(self._kube, [job])
            case OutOfTime():
                why = f"the Job did not finish within {job['spec']['activeDeadlineSeconds']} s"
                return Result(succeeded=False, message=why)
        return None

    async def _file_job(self, backup: Backup, make: _FileJob) -> Json:
        image, destination = self._defaults.image, backup.status.destination
        assert destination
        assert backup.status.file_name
        if cluster := await self._cluster(backup):
            blueprint = cluster.blueprint
        else:
            spec = Spec.model_validate(backup.status.pod_settings or {})
            blueprint = draft(spec, 0, self._names(backup, None, secure=True), image, None)
        # The Secret that it was saved with may have been replaced since.
        schedule = blueprint.spec.backup
        if schedule and schedule.destination.is_same_place(destination):
            destination = schedule.destination
        source = destination.file(backup.status.file_name)
        return make(backup, source, blueprint, image)

    async def _cluster(self, backup: Backup) -> _Cluster | None:
        body = await self._kube.get(names.KIND, backup.spec.cluster_name)
        status = ClusterStatus.model_validate(body.get("status", {})) if body else ClusterStatus()
        if not (body and status.blueprint):
            return None
        blueprint = await store.require(self._kube, backup.spec.cluster_name, status.blueprint)
        cluster = self._names(backup, status.cluster_domain, secure=blueprint.spec.tls.enabled)
        dropped = later_fields.dropped(blueprint.spec, Spec.model_validate(body["spec"]), status)
        of_destination = [path for path in dropped if path.startswith("backup.destination.")]
        return _Cluster(status, blueprint, cluster, of_destination)

    def _names(self, backup: Backup, domain: str | None, *, secure: bool) -> Names:
        domain = domain or self._defaults.domain
        return Names(backup.spec.cluster_name, self._kube.namespace, domain, secure)
