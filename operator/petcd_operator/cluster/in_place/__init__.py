"""Restores in place: the stage of a cluster's pass that takes its EtcdRestore one step further.

A Job prepares the new data beside a running member's. The planner then retires the cluster and
forms the new one as it does in a recovery, which goes on even if the EtcdRestore is deleted. All
that a restore has reached is in the two statuses and on the volume, so any pass may be the last.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from petcd.formats.tickets import RestoreOrders
from petcd_operator.backup import jobs, manifests, origins
from petcd_operator.backup.continuous.writer import Writer
from petcd_operator.backup.job_progress import Ended, ResultLost, Working
from petcd_operator.backup.manifests import Origin
from petcd_operator.backup.record import backups_of
from petcd_operator.backup.restore_record import InPlaceRestore, restores_of
from petcd_operator.blueprint import Blueprint
from petcd_operator.cluster.in_place import checks
from petcd_operator.cluster.observation import Observation, PreparedRestore, majority
from petcd_operator.cluster.plan.diagnosis.outage import why_no_leader
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.client import Kube
from petcd_operator.kube.resource import Resource


@dataclass(frozen=True)
class Outcome:
    orders: RestoreOrders
    prepared: PreparedRestore | None = None
    #: The Job needs a volume that the continuous backup has mounted on another node.
    stops_backup: bool = False


async def advance(
    kube: Kube, resource: Resource, blueprint: Blueprint, seen: Observation, writer: Writer | None
) -> Outcome:
    restores = await restores_of(kube, resource.name)
    for each in restores:
        if each.finished:
            await each.confirm()
    # One that has begun goes before an older one, whose clock may have been behind.
    waiting = sorted((it for it in restores if not it.finished), key=lambda it: not it.status.phase)
    for each in waiting[1:]:
        await each.fail(f"EtcdRestore {waiting[0].name} is under way; await it, or delete it")
    stage = _Stage(kube, resource, blueprint, seen, writer)
    if waiting:
        await stage.advance(waiting[0])
    if restores and not stage.job:
        await jobs.keep_only(kube, stage.selector, None)
    return Outcome(_orders(restores, seen), stage.prepared, stage.stops_backup)


def _orders(restores: list[InPlaceRestore], seen: Observation) -> RestoreOrders:
    preparing = {each.token for each in restores if not each.finished}
    if seen.recovery and seen.recovery.restore:
        preparing.add(seen.recovery.token)
    # One that failed before its switch names the same old cluster as a later one, and has no say.
    founded = (seen.cluster_id, seen.recovery.cluster_id if seen.recovery else 0, *seen.retired)
    done = [each for each in restores if each.new_cluster_id and each.new_cluster_id in founded]
    kept = {each.old_cluster_id for each in done if each.spec.keep_old_data}
    released = {each.old_cluster_id for each in done if each.status.phase == "Restored"} - kept
    return RestoreOrders(tuple(sorted(preparing)), tuple(sorted(kept)), tuple(sorted(released)))


@dataclass
class _Stage:
    kube: Kube
    resource: Resource
    blueprint: Blueprint
    seen: Observation
    writer: Writer | None
    job: Json | None = None
    prepared: PreparedRestore | None = None
    stops_backup: bool = False

    @property
    def selector(self) -> str:
        return f"{manifests.IN_PLACE_LABEL}={self.resource.name}"

    async def advance(self, restore: InPlaceRestore) -> None:
        seen, spec, now = self.seen, self._spec, datetime.now(UTC)
        # Once the old cluster is retired for it, only the restore can end the outage.
        has_begun = bool(seen.recovery and seen.recovery.token.startswith(restore.uid))
        if seen.cluster_id and restore.new_cluster_id == seen.cluster_id:
            return await self._await_members(restore)
        if not has_begun and (
            why := checks.refusal(restore, spec, self.resource.status, seen, now)
        ):
            return await restore.fail(why)
        ordinal = seen.names.ordinal_of_pod(restore.status.pod or "")
        if ordinal is None:
            return await self._choose_pod(restore)
        if restore.status.size_bytes is None:
            return await self._prepare(restore, ordinal)
        pod = seen.pods.get(ordinal)
        if pod and checks.lacks_prepared_data(restore, pod):
            lost = Wait(Reason.Restoring, f"{pod.name} has lost the prepared data")
            retries = restore.status.retries + 1
            return await restore.report(
                lost, phase="Pending", pod=None, size_bytes=None, retries=retries
            )
        if seen.recovery and seen.recovery.token == restore.token:
            return await restore.report(self._switching(), phase="Switching")
        if restore.spec.latest and (later := await self._later_backup(restore)):
            return await restore.fail(
                f"the continuous backup ends at {restore.status.time}, and EtcdBackup {later} is "
                "later. Restore that by backupName, or name the revision that you want"
            )
        wait = checks.why_not_switch(restore, spec, seen, ordinal)
        if wait := wait or checks.backup_catches_up(restore, seen, self.writer, now):
            return await restore.report(wait)
        self.prepared = PreparedRestore(restore.name, ordinal, restore.token, restore.digest)
        return None

    @property
    def _spec(self) -> Spec:
        """The spec in force, but `paused` holds even in an edit that is refused."""
        return self.blueprint.spec.model_copy(update={"paused": self.resource.spec.paused})

    async def _later_backup(self, restore: InPlaceRestore) -> str | None:
        """The snapshot with the highest revision, if that is above the one that was prepared."""
        backups = (it for it in await backups_of(self.kube, self.resource.name) if it.usable)
        revision, name = max(
            ((it.status.revision or 0, it.name) for it in backups), default=(0, "")
        )
        return name if revision > (restore.status.revision or 0) else None

    async def _choose_pod(self, restore: InPlaceRestore) -> None:
        seen, origin = self.seen, await self._origin(restore)
        if isinstance(origin, Wait) and origin.stalled:
            return await restore.fail(origin.message)
        if isinstance(origin, Wait):
            return await restore.report(origin, phase="Pending")
        pod = checks.pod_to_prepare_on(restore, self._spec, seen, self.writer)
        if isinstance(pod, Wait):
            return await restore.report(pod, phase="Pending")
        cluster_id, _ = seen.names.founder_ids(pod.ordinal, restore.token)
        return await restore.report(
            Wait(Reason.Restoring, f"preparing the new data on the volume of {pod.name}"),
            phase="Preparing",
            pod=pod.name,
            old_cluster_id=f"{seen.cluster_id:x}",
            cluster_id=f"{cluster_id:x}",
        )

    async def _origin(self, restore: InPlaceRestore) -> Origin | Wait:
        asked, schedule, name = restore.spec, self.blueprint.spec.backup, self.resource.name
        identity = asked.identity_secret_name
        if asked.point:
            if schedule is None:
                return origins.failed(f"EtcdCluster {name} has no spec.backup to restore from")
            return origins.of_point(schedule.destination, name, asked.point, identity)
        assert asked.backup_name
        backup = await origins.verified_backup(self.kube, asked.backup_name, identity)
        if isinstance(backup, Wait):
            return backup
        # The right to restore one cluster must not be the right to read another.
        if backup.spec.cluster_name != name:
            return origins.failed(
                f"EtcdBackup {backup.name} is of EtcdCluster {backup.spec.cluster_name}; "
                "restore it into a new cluster, with spec.restore"
            )
        return origins.of_backup(backup, identity)

    async def _prepare(self, restore: InPlaceRestore, ordinal: int) -> None:
        kube, seen, origin = self.kube, self.seen, await self._origin(restore)
        if isinstance(origin, Wait):
            return await restore.fail(origin.message)
        owner, token = restore.body["metadata"], restore.token
        self.job = manifests.prepare_job(origin, self.blueprint, seen.names, ordinal, owner, token)
        self.stops_backup = self._needs_writers_volume(origin, ordinal)
        job = await jobs.keep_only(kube, self.selector, self.job)
        if job is None:
            # What it lacks, such as the Secret with the identity, may be applied just after it.
            if why := await jobs.start(kube, self.job):
                await restore.report(Wait(Reason.RestorePending, why, stalled=True))
            return None
        match await jobs.follow(kube, job):
            case Ended(result) if result.seeded:
                facts = {
                    "revision": origin.revision,
                    "time": origin.time,
                    "prepared_time": timestamp(),
                }
                facts |= result.seeded.model_dump(exclude_none=True)
                prepared = Wait(Reason.Restoring, f"the new data is ready on {restore.status.pod}")
                await restore.report(prepared, location=origin.source.location, **facts)
            case Ended(result):
                await restore.fail(result.message)
            case ResultLost():
                # The next Job finds the receipt of this one, and only repeats its answer.
                await jobs.delete(kube, [job])
            case Working(message, stuck) if message:
                await restore.report(Wait(Reason.Restoring, message, stuck))
        return None

    def _needs_writers_volume(self, origin: Origin, ordinal: int) -> bool:
        schedule, pod = self.blueprint.spec.backup, self.seen.pods.get(ordinal)
        if not (self.writer and schedule and schedule.destination.volume and origin.source.volume):
            return False
        is_same = schedule.destination.volume.claim_name == origin.source.volume.claim_name
        return is_same and not (pod and pod.node_address in self.writer.node_addresses)

    def _switching(self) -> Wait:
        """The cluster's own conditions say what it is doing or waiting for."""
        last = self.resource.status.condition("UpToDate")
        stalled = self.resource.status.condition("Stalled")
        is_stalled = bool(stalled and stalled.status == "True")
        return Wait(Reason.Restoring, last.message if last else "", is_stalled)

    async def _await_members(self, restore: InPlaceRestore) -> None:
        seen, status = self.seen, restore.status
        serving = sum(map(seen.healthy, seen.voters))
        if not seen.leader and why_no_leader(self._spec, seen).stalled:
            return await restore.fail(
                "the restored cluster has lost its quorum; see its conditions"
            )
        if not seen.leader or serving < majority(self.blueprint.spec.replicas):
            return await restore.report(self._switching(), phase="Switching")
        outcome = f"cluster {status.cluster_id} serves revision {status.revision} of {status.time}"
        await restore.succeed("; ".join([outcome, *(status.warnings or ())]))
        return await self.resource.post_event(Reason.Restored, f"{restore.name}: {outcome}")
