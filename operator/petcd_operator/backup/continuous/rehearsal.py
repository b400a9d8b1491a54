"""Starts the rehearsal that is due, and records what it found."""

from datetime import UTC, datetime

from petcd_operator.backup import cron, jobs, manifests
from petcd_operator.backup.job_progress import Ended, OutOfTime, ResultLost, Working
from petcd_operator.backup.tasks import Result
from petcd_operator.blueprint import Blueprint
from petcd_operator.crd.backup_spec import Schedule, Source
from petcd_operator.crd.continuous import RehearsalStatus
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Verdict
from petcd_operator.crd.timestamps import seconds_since, timestamp
from petcd_operator.kube.client import Kube
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names

# A rehearsal is a whole restore, so one that has failed is not repeated often.
RETRY_S = 3600


async def tend(
    kube: Kube,
    resource: Resource,
    blueprint: Blueprint,
    cluster: Names,
    source: Source,
    image: str,
    *,
    may_start: bool,
) -> tuple[RehearsalStatus | None, Verdict]:
    """Returns status.backup.rehearsal and the condition Rehearsed."""
    schedule, owner = blueprint.spec.backup, resource.body["metadata"]
    assert schedule
    last = resource.status.backup.rehearsal if resource.status.backup else None
    # A cluster that is being replaced has no hash to compare with.
    if resource.status.recovery or not _is_due(schedule, last, resource.generation):
        await stop(kube, cluster.cluster)
        return last, _verdict(last)
    turn = last.start_time if last else ""
    wanted = manifests.rehearsal_job(source, blueprint, cluster, owner, image, turn)
    job = await jobs.keep_only(kube, _selector(cluster.cluster), wanted)
    if job is None:
        why = await jobs.start(kube, wanted) if may_start else None
        return last, (False, Reason.RehearsalFailed, why) if why else _verdict(last)
    match await jobs.follow(kube, job):
        case Ended(result):
            last = _recorded(last, job, result, resource.generation)
        case OutOfTime():
            why = f"not done within {job['spec']['activeDeadlineSeconds']} s"
            last = _recorded(last, job, Result(succeeded=False, message=why), resource.generation)
        case ResultLost():
            await jobs.delete(kube, [job])
        case Working(message, stuck=True):
            return last, (False, Reason.RehearsalFailed, message)
    return last, _verdict(last)


async def stop(kube: Kube, cluster: str) -> None:
    await jobs.keep_only(kube, _selector(cluster), None)


def _selector(cluster: str) -> str:
    return f"{manifests.REHEARSAL_LABEL}={cluster}"


def _is_due(schedule: Schedule, last: RehearsalStatus | None, generation: int) -> bool:
    if schedule.suspend or last is None:
        return not schedule.suspend
    if cron.around_rehearsal(schedule, datetime.now(UTC))[0] > datetime.fromisoformat(
        last.start_time
    ):
        return True
    is_worth_a_try = last.generation != generation or seconds_since(last.start_time) > RETRY_S
    return is_worth_a_try and not last.passed


def _recorded(
    last: RehearsalStatus | None, job: Json, result: Result, generation: int
) -> RehearsalStatus:
    earlier_success = last.last_success_time if last else None
    return RehearsalStatus(
        start_time=job["metadata"]["creationTimestamp"],
        generation=generation,
        passed=result.succeeded,
        message=result.message,
        last_success_time=timestamp() if result.succeeded else earlier_success,
    )


def _verdict(last: RehearsalStatus | None) -> Verdict:
    if last is None:
        return False, Reason.NoRehearsalYet, "none has ended"
    reason = Reason.RehearsalPassed if last.passed else Reason.RehearsalFailed
    return last.passed, reason, last.message
