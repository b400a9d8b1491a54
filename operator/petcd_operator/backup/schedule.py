"""A cluster's scheduled backups: starts the one that is due, prunes, and says how they fare."""

from datetime import UTC, datetime

from petcd_operator import names
from petcd_operator.backup import attempts, cron, record
from petcd_operator.backup.history import EarlierSeries, History, finish_order
from petcd_operator.backup.record import Backup
from petcd_operator.backup.restore_record import restores_of
from petcd_operator.crd.backup_spec import EarlierBackups, Restore, Schedule, Summary
from petcd_operator.crd.etcd_backup import BackupSpec
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Verdict
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.resource import Resource

# A backup that is due may wait this long for an election, or for the backup before it.
LATE_AFTER_S = 120
MAX_EARLIER_SHOWN = 20


async def reconcile(
    kube: Kube, resource: Resource, schedule: Schedule, serving: bool
) -> tuple[Summary, Verdict]:
    """Returns status.backup and the condition BackedUp. An API error does not end the pass."""
    try:
        return await _reconcile(kube, resource, schedule, serving)
    except KubeError as error:
        verdict = False, Reason.OperatorError, f"cannot tend the backups: {error}"
        return resource.status.backup or Summary(), verdict


async def _reconcile(
    kube: Kube, resource: Resource, schedule: Schedule, serving: bool
) -> tuple[Summary, Verdict]:
    cluster_id, now = resource.status.cluster_id, datetime.now(UTC)
    before = resource.status.backup or Summary()
    backups = await record.backups_of(kube, resource.name)
    history = History(backups, cluster_id, before.earlier or (), schedule)
    series = attempts.series_of(cluster_id, schedule)
    summary = attempts.still_true(before, history, series)
    started = attempts.start(summary, history, schedule, resource.name, series, now)
    if started and started.attempt and serving and cluster_id:
        body, summary = manifest(resource.name, started.attempt.name, schedule), started
        # If a quota or a policy refuses the resource, the time stays due and the cause in view.
        await kube.create(names.BACKUP_KIND, body, dry_run=True)
        await resource.update_status(backup=summary)
        await kube.create(names.BACKUP_KIND, body)
    # These come before pruning, which changes the status of the backups in `history`.
    summary = summarise(history, schedule, summary, now)
    backed_up = verdict(history, summary, now)
    if history.surplus(now):
        awaited = awaited_restores(await kube.select(names.KIND, ""))
        in_place = (it for it in await restores_of(kube, resource.name) if not it.finished)
        awaited += [Restore(backup_name=it.spec.backup_name) for it in in_place]
        for backup in history.surplus(now, awaited):
            await _prune(kube, backup, with_file=history.file_goes_with(backup))
    return summary, backed_up


def awaited_restores(clusters: list[Json]) -> list[Restore]:
    """The spec.restore of each cluster that has yet to form."""
    return [
        Restore.model_validate(restore)
        for each in clusters
        if (restore := each.get("spec", {}).get("restore"))
        and not each.get("status", {}).get("clusterID")
    ]


def manifest(cluster: str, name: str, schedule: Schedule) -> Json:
    """A scheduled EtcdBackup. It has no owner, so that it outlives the cluster."""
    spec = BackupSpec(
        cluster_name=cluster,
        destination=schedule.destination,
        timeout_seconds=schedule.timeout_seconds,
    )
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.BACKUP_KIND,
        "metadata": {
            "name": name,
            "labels": {record.CLUSTER_LABEL: cluster, record.SCHEDULED_LABEL: "true"},
            "annotations": dict(names.NEVER_PRUNED),
        },
        "spec": spec.to_json(),
    }


def summarise(history: History, schedule: Schedule, before: Summary, now: datetime) -> Summary:
    """The new status.backup. While a backup is overdue, its time stays nextScheduleTime."""
    following: str | None = timestamp(cron.around(schedule, now)[1])
    if schedule.suspend:
        following = None
    elif attempts.due_time(schedule, before.last_schedule_time, now):
        following = min(before.next_schedule_time or timestamp(now), timestamp(now))
    success, failure = history.last_success, history.last_failure
    return Summary(
        last_schedule_time=before.last_schedule_time,
        next_schedule_time=following,
        last_success_time=success.status.completion_time if success else None,
        last_success_name=success.name if success else None,
        last_failure_time=failure.status.completion_time if failure else None,
        last_failure_name=failure.name if failure else None,
        attempt=before.attempt,
        earlier=[_shown(series) for series in history.earlier(now)[:MAX_EARLIER_SHOWN]] or None,
    )


def _shown(series: EarlierSeries) -> EarlierBackups:
    newest = series.backups[0]
    assert newest.status.destination
    return EarlierBackups(
        clusterID=newest.status.cluster_id or "",
        location=newest.status.destination.location,
        count=len(series.backups),
        newest_name=newest.name,
        listed_since=timestamp(series.listed_since) if series.prunable else None,
        prune_time=timestamp(series.prune_time) if series.prunable else None,
    )


def verdict(history: History, summary: Summary, now: datetime) -> Verdict:
    success, failure = history.last_success, history.last_failure
    if failure and not (success and finish_order(success) > finish_order(failure)):
        message = f"{failure.name}: {failure.status.message}"
        attempt, following = summary.attempt, summary.next_schedule_time
        if following and attempt and attempt.name == failure.name:
            retry = min(timestamp(attempts.retry_time(attempt, failure)), following)
            message += f"; the next attempt is due at {retry}"
        return False, Reason.BackupFailed, message
    running = history.unfinished
    cause = f"{running.name} has not finished: {running.status.message}" if running else ""
    if success is None:
        idle = "backups are suspended" if summary.next_schedule_time is None else "none is verified"
        return False, Reason.NoBackupYet, cause or idle
    due = summary.next_schedule_time
    if due and (now - datetime.fromisoformat(due)).total_seconds() > LATE_AFTER_S:
        cause = cause or "the cluster does not serve"
        return False, Reason.BackupOverdue, f"a backup has been due since {due}: {cause}"
    if stuck := history.undeletable:
        return True, Reason.DiscardFailed, f"{stuck.name}: {stuck.status.message}"
    return True, Reason.BackupVerified, f"{success.name} holds revision {success.status.revision}"


async def _prune(kube: Kube, backup: Backup, *, with_file: bool) -> None:
    try:
        if with_file:
            await backup.begin_discarding()
        else:
            await kube.delete(names.BACKUP_KIND, backup.name, backup.uid)
    except KubeError as error:
        if not error.lost_race:
            raise
