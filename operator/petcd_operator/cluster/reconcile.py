"""One pass over one EtcdCluster. `_reconcile` has all of its stages, in order."""

import time
from dataclasses import replace
from functools import partial

from petcd.api import errors
from petcd_operator import metrics, names
from petcd_operator.backup import summary
from petcd_operator.backup.continuous import deployment, writer
from petcd_operator.blueprint import Blueprint, Defaults, store
from petcd_operator.cluster import desired, drift, in_place, prerequisites, report
from petcd_operator.cluster.acceptance import accept, in_force
from petcd_operator.cluster.execute import Executor
from petcd_operator.cluster.members import Dialler, Network, page
from petcd_operator.cluster.observe import live, observe, volume_annotations
from petcd_operator.cluster.observe.unresponsive import UnresponsiveTimer
from petcd_operator.cluster.plan import copies, next_step, steps
from petcd_operator.cluster.progress import Progress
from petcd_operator.cluster.report import compaction_events, conditions
from petcd_operator.crd import later_fields
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import serves_reads
from petcd_operator.kube import metadata
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names
from petcd_operator.tls import current_secrets

# A member's health raises no Kubernetes event, so even a settled cluster is looked at again.
SETTLED_PAUSE_S = 10.0
STALLED_PAUSE_S = 3.0
WAITING_PAUSE_S = 1.0
DEFER_S = 15.0
# Once the members have not been seen for this long, the cluster is not called Ready any more.
UNSEEN_S = 60.0

# How the server says "not yet" in the ordinary course of a membership change.
_NOT_YET = (errors.Unhealthy, errors.LearnerNotReady, errors.NotLeader, errors.LeaderChanged)


class ClusterReconciler:
    """Looks after one EtcdCluster. Safety needs nothing that it remembers between passes."""

    def __init__(self, defaults: Defaults, network: Network, kube: Kube, name: str) -> None:
        self._defaults = defaults
        self._network = network
        self._kube = kube
        self._name = name
        self._drift = drift.DriftTracker(kube.cache.retry_pause_s)
        self._blueprint: Blueprint | None = None
        self._compactions = compaction_events.CompactionEvents()
        self._progress = Progress(time.monotonic())
        self._unresponsive = UnresponsiveTimer()
        self._seen_at = time.monotonic()
        # The message of the step that last failed, and why.
        self._failure = ("", "")
        # When to try a step again, and why it failed, by its message.
        self._deferred: dict[str, tuple[float, str]] = {}

    async def run_pass(self) -> float | None:
        """The seconds until the next pass is due, or None once the cluster is gone."""
        body = await self._kube.get(names.KIND, self._name)
        if body is None or metadata.is_deleted(body):
            metrics.cluster_gone(self._kube.namespace, self._name)
            return None
        resource = Resource(self._kube, body)
        if resource.status.observed_generation != resource.generation:
            self._progress.start_over(time.monotonic())
        try:
            return await self._reconcile(resource)
        finally:
            metrics.cluster_seen(self._kube.namespace, self._name, resource.spec, resource.status)

    async def _reconcile(self, resource: Resource) -> float:
        kube, defaults = self._kube, self._defaults

        # Accept the spec, or keep the last accepted one, and store its blueprint.
        cluster = Names(self._name, kube.namespace, "", resource.spec.tls.enabled)
        found = await live.read(kube, cluster, resource.spec)
        fixed = volume_annotations.remembered(resource.status, found.claims)
        cluster = replace(cluster, domain=fixed.domain or defaults.domain)
        image = fixed.default_image or defaults.image
        accepted = await accept(kube, resource, cluster, image, found, self._blueprint)
        blueprint, refusal = accepted.blueprint, accepted.refusal
        for reason, message in accepted.warnings:
            await resource.post_event(reason, message, warning=True)
        if blueprint is None:
            assert refusal is not None
            unready = {"Ready": (False, refusal.reason, "no spec has been accepted yet")}
            await report.publish(resource, resource.status, unready, self._as_shown(refusal))
            return STALLED_PAUSE_S
        self._blueprint = blueprint
        stored = await store.save(kube, cluster, resource.uid, blueprint, found.objects)
        # Any other blueprint's ConfigMap stays in `found`, to be deleted as unwanted.
        found = found.without(store.key_of(self._name, stored))
        spec = in_force(blueprint, resource.spec)

        # Observe. This writes nothing.
        found = await live.with_config_map(kube, found, blueprint.config_map)
        found = await live.with_secrets(kube, found, cluster, spec)
        found = await live.with_backup_deployment(kube, found, cluster, spec)
        backing_up = await self._ask_backup(cluster, spec, found)
        secrets = found.usable_secrets(cluster, spec, resource.uid)
        dialler = Dialler(self._network, cluster, current_secrets.identity(spec, cluster, secrets))
        seen = await observe(kube, dialler, resource, blueprint, found)

        # Before a new cluster's first pod, run its restore or its search for earlier backups.
        wanted_secrets = desired.secrets(resource, blueprint.spec, found, seen)
        prerequisite = wanted_secrets.problem or await prerequisites.advance(
            kube, resource, blueprint, seen, defaults.image
        )

        # Take a restore in place as far as its prepared data. The planner does the rest.
        restoring = await in_place.advance(kube, resource, blueprint, seen, backing_up)
        seen = replace(seen, prepared_restore=restoring.prepared, restore_orders=restoring.orders)

        # Plan. This does no I/O.
        self._seen_at = now = time.monotonic()
        seen = replace(seen, prerequisite=prerequisite, deferred=self._deferred_steps(now))
        wanted, existing = desired.objects(resource, blueprint, found, seen, wanted_secrets)
        wanted |= desired.backup_deployment(
            resource, blueprint, found, seen, defaults.image, is_stopped=restoring.stops_backup
        )
        seen = replace(seen, children=self._drift.compare(wanted, existing, seen, resource.uid))
        seen = self._unresponsive.measure(seen, now)
        spec = copies.kept_awake(spec, seen)
        step = next_step(spec, seen)
        before = resource.status.standby
        if before and seen.standby and seen.standby.seeding not in (None, before.seeding):
            self._progress.advanced(now)

        # Report, and tend the backups, whose state is part of the report.
        # This comes before the step, which counts on the cluster ID and the blueprint being stored.
        if compacted := self._compactions.next_message(seen.pods.values(), now):
            await resource.post_event(compaction_events.REASON, compacted)
        status, verdicts = report.summarise(resource.status, spec, seen, secrets, defaults.image)
        backups, backup_verdicts = await summary.reconcile(
            *(kube, resource, blueprint, cluster, backing_up, defaults.image),
            serving=serves_reads(verdicts["Ready"]),
        )
        verdicts |= backup_verdicts
        held = later_fields.held(blueprint.spec, resource.spec, resource.status)
        status = status.model_copy(
            update={"blueprint": stored, "later_fields": held, "backup": backups}
        )
        if status != resource.status or not self._is_routine(step, resource):
            shown = refusal or self._progress.in_place_of(step, seen, now)
            await report.publish(resource, status, verdicts, self._as_shown(shown))

        # Execute the step, if there is one.
        if isinstance(step, steps.Settled | steps.Paused):
            if refusal:
                return STALLED_PAUSE_S
            self._progress.settled(now)
            return SETTLED_PAUSE_S
        if isinstance(step, Wait):
            return STALLED_PAUSE_S if step.stalled else WAITING_PAUSE_S
        return await self._execute(step, Executor(kube, self._drift, dialler, resource, seen))

    async def _ask_backup(
        self, cluster: Names, spec: Spec, found: live.LiveObjects
    ) -> writer.Writer | None:
        if not (spec.backup and spec.backup.continuous):
            return None
        running = found.objects.get((deployment.KIND, cluster.continuous_backup))
        return await writer.ask(self._kube, partial(page, self._network), self._name, running)

    def _deferred_steps(self, now_s: float) -> dict[str, str]:
        """Why each step that the planner must pass over is put off, by the step's message."""
        since_s = now_s - self._kube.cache.retry_pause_s()
        failed = {step: why for step, (until_s, why) in self._deferred.items() if since_s < until_s}
        return self._progress.held_back(now_s) | failed

    def _is_routine(self, step: steps.Step, resource: Resource) -> bool:
        """Whether the step is too ordinary to show, since it would make the conditions flap.

        Most applies only confirm an object, after the operator's restart or another controller's
        edit. The retries of a deferred step say nothing new either.
        """
        reported = resource.status.observed_generation == resource.generation
        ordinary = (
            isinstance(step, steps.Apply | steps.RefreshPod) or step.message in self._deferred
        )
        return ordinary and reported and not any(self._failure)

    def _as_shown(self, step: steps.Step) -> steps.Step:
        """The step as the conditions show it: with its last failure, and stalled if overdue."""
        if isinstance(step, steps.Settled | steps.Paused):
            return step
        failed, why = self._failure
        message = f"{step.message}: {why}" if step.message == failed else step.message
        overdue = self._progress.is_overdue(time.monotonic())
        return Wait(step.reason, message, overdue or (isinstance(step, Wait) and step.stalled))

    async def _execute(self, step: steps.Action, executor: Executor) -> float:
        """Returns the seconds until the next pass is due."""
        # Some steps go to the members alone, so the cache would not see them as writes.
        if not self._kube.cache.may_take(step.message):
            return WAITING_PAUSE_S
        try:
            await executor.execute(step)
        except _NOT_YET as error:
            metrics.step_taken(step.reason, failed=False)
            self._failure = (step.message, str(error))
            return WAITING_PAUSE_S
        except (KubeError, errors.EtcdError) as error:
            if isinstance(error, KubeError) and error.lost_race:
                return 0.0
            metrics.step_taken(step.reason, failed=True)
            if isinstance(step, steps.Deferrable):
                # Every deferred step waits anew, or a few that fail slowly could take every turn.
                for message, why in {**executor.seen.deferred, step.message: str(error)}.items():
                    self._deferred[message] = (time.monotonic() + DEFER_S, why)
                return 0.0
            if (failure := (step.message, str(error))) != self._failure:
                await executor.resource.post_event(
                    Reason.StepFailed, ": ".join(failure), warning=True
                )
            self._failure = failure
            self._progress.failed(step, str(error))
            return WAITING_PAUSE_S
        metrics.step_taken(step.reason, failed=False)
        self._failure = ("", "")
        self._deferred.pop(step.message, None)
        self._progress.taken(step, time.monotonic())
        return 0.0

    async def report_failure(self, error: Exception) -> None:
        """Reports a pass that raised, so that the cluster does not go on looking up to date."""
        if body := await self._kube.get(names.KIND, self._name):
            resource = Resource(self._kube, body)
            step = Wait(Reason.OperatorError, f"{type(error).__name__}: {error}")
            kinds = [each.type for each in resource.status.conditions]
            verdicts = conditions.last_verdicts(resource.status, *kinds)
            if "Ready" not in verdicts or time.monotonic() - self._seen_at > UNSEEN_S:
                verdicts["Ready"] = (False, step.reason, "the operator has not seen the members")
            await report.publish(resource, resource.status, verdicts, self._as_shown(step))
