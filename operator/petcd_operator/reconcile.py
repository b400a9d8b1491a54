"""One pass over one cluster: accept its spec, observe, plan, report, and take one step."""

import time
from dataclasses import dataclass, replace

import aiohttp
from kubernetes.client import ApiClient

from petcd.api import errors
from petcd_operator import children, conditions, extra_args, live, names
from petcd_operator.act import act
from petcd_operator.blueprint import Blueprint, draft
from petcd_operator.kube import Kube, KubeError
from petcd_operator.names import Names
from petcd_operator.observation import Observation
from petcd_operator.observe import observe, remembered
from petcd_operator.plan import next_step
from petcd_operator.plan.layout import layout
from petcd_operator.plan.steps import Action, Apply, GrowVolume, MarkVolume, Settled, Step, Wait
from petcd_operator.resource import Resource, timestamp
from petcd_operator.spec import SpecRefused
from petcd_operator.status import Status

# A member's health raises no Kubernetes event, so even a settled cluster is looked at again.
SETTLED_PAUSE_S = 10.0
STALLED_PAUSE_S = 3.0
WAITING_PAUSE_S = 1.0
DEFER_S = 15.0
# Without progress for this long, waiting is reported as Stalled. It goes on all the same.
PATIENCE_S = 300.0

# How the server says "not yet" in the ordinary course of a membership change.
_NOT_YET = (errors.Unhealthy, errors.LearnerNotReady, errors.NotLeader, errors.LeaderChanged)


@dataclass(frozen=True)
class Context:
    """What all clusters share."""

    api: ApiClient
    http: aiohttp.ClientSession
    default_image: str
    default_domain: str


class Reconciler:
    """Nothing that it remembers between passes is needed for safety."""

    def __init__(self, context: Context, namespace: str, name: str) -> None:
        self._context = context
        self._kube = Kube(context.api, namespace)
        self._name = name
        self._ledger = children.Ledger()
        self._progress_at = time.monotonic()
        # The message of the step that last failed, and why.
        self._failure = ("", "")
        # When to try a step on a volume again, and why it failed, by its message.
        self._deferred: dict[str, tuple[float, str]] = {}

    async def run_pass(self) -> float | None:
        """The seconds until the next pass is due, or None once the cluster is gone."""
        body = await self._kube.get(names.KIND, self._name)
        if body is None or "deletionTimestamp" in body["metadata"]:
            return None
        resource = Resource(self._kube, body)
        if resource.status.observed_generation != resource.generation:
            self._progress_at = time.monotonic()
        cluster = Names(self._name, self._kube.namespace, domain="")
        found = await live.read(self._kube, cluster, resource.spec)
        marks = remembered(resource.status, found.claims)
        cluster = replace(cluster, domain=marks.domain or self._context.default_domain)

        blueprint, refusal = await self._accept(resource, cluster, marks.default_image, found)
        if blueprint is None:
            assert refusal is not None
            ready = (False, refusal.reason, "no spec has been accepted yet")
            await self._report(resource, resource.status, ready, refusal)
            return STALLED_PAUSE_S

        seen = await self._observe(resource, cluster, blueprint, found)
        step = next_step(blueprint.spec, seen)
        status = conditions.describe(resource.status, blueprint.spec, seen)
        status = status.model_copy(update={"blueprint": blueprint.encode()})
        # Most applies only confirm an object, after the operator's restart or another controller's
        # edit. Neither those nor the retries of a deferred step may make the conditions flap.
        routine = isinstance(step, Apply) or step.message in self._deferred
        if not (routine and status == resource.status and self._idle(resource)):
            # Before the step, which may count on the cluster ID and the blueprint being stored.
            shown = refusal or self._tell(step)
            await self._report(resource, status, conditions.readiness(seen), shown)

        if isinstance(step, Settled):
            self._progress_at = time.monotonic()
            return SETTLED_PAUSE_S
        if isinstance(step, Wait):
            return STALLED_PAUSE_S if step.stalled else WAITING_PAUSE_S
        return await self._take(step, seen, resource)

    async def _accept(
        self, resource: Resource, cluster: Names, default_image: str, found: live.Live
    ) -> tuple[Blueprint | None, Wait | None]:
        """The blueprint in force, and why it is not this generation's."""
        try:
            last = Blueprint.decode(text) if (text := resource.status.blueprint) else None
        except ValueError as error:
            return None, Wait("UnreadableStatus", str(error), stalled=True)
        # A restore from a backup can bring the status back under another generation number.
        if last and (last.generation, last.spec) == (resource.generation, resource.spec):
            return last, None
        try:
            image = default_image or self._context.default_image
            blueprint = draft(resource.spec, resource.generation, cluster, image, last)
            if not (last and last.covers(resource.spec)):
                found = await live.with_config_map(self._kube, found, blueprint.config_map)
                await children.try_out(self._kube, blueprint, cluster, resource.uid, found)
                if last and last.pod_template != blueprint.pod_template:
                    await children.try_out_pod(self._kube, blueprint, cluster)
                for reason, message in extra_args.cautions(resource.spec):
                    await resource.announce(reason, message, warning=True)
        except SpecRefused as error:
            return last, Wait("SpecRefused", str(error), stalled=True)
        except KubeError as error:
            if last is None:
                raise
            return last, Wait("OperatorError", f"cannot try the spec out: {error}")
        return blueprint, None

    async def _observe(
        self, resource: Resource, cluster: Names, blueprint: Blueprint, found: live.Live
    ) -> Observation:
        uid = resource.uid
        found = await live.with_config_map(self._kube, found, blueprint.config_map)
        seen = await observe(self._context.http, cluster, uid, resource.status, blueprint, found)
        bodies = children.wanted(blueprint, cluster, uid, layout(blueprint.spec, seen), found)
        now = time.monotonic()
        return replace(
            seen,
            children=self._ledger.compare(bodies, found, seen, uid),
            deferred={step: why for step, (until, why) in self._deferred.items() if now < until},
        )

    def _idle(self, resource: Resource) -> bool:
        """This generation has been reported on, and no step has failed since."""
        return resource.status.observed_generation == resource.generation and not any(self._failure)

    def _tell(self, step: Step) -> Step:
        """The step as the conditions show it: with its last failure, and stalled if overdue."""
        if isinstance(step, Settled):
            return step
        failed, why = self._failure
        message = f"{step.message}: {why}" if step.message == failed else step.message
        overdue = time.monotonic() - self._progress_at > PATIENCE_S
        return Wait(step.reason, message, overdue or (isinstance(step, Wait) and step.stalled))

    async def _report(
        self, resource: Resource, status: Status, ready: conditions.Verdict, step: Step
    ) -> None:
        before = resource.status.condition("Stalled")
        status = conditions.conclude(status, resource.generation, ready, step, timestamp())
        await resource.write_status(status)
        told = before and (before.reason, before.observed_generation)
        if isinstance(step, Wait) and step.stalled and told != (step.reason, resource.generation):
            await resource.announce(step.reason, step.message, warning=True)

    async def _take(self, step: Action, seen: Observation, resource: Resource) -> float:
        try:
            await act(step, seen, resource, self._kube, self._ledger)
        except (KubeError, errors.EtcdError) as error:
            if isinstance(error, KubeError) and error.outrun:
                return 0.0
            if isinstance(step, MarkVolume | GrowVolume):
                self._deferred[step.message] = (time.monotonic() + DEFER_S, str(error))
                return 0.0
            failure = (step.message, str(error))
            if failure != self._failure and not isinstance(error, _NOT_YET):
                await resource.announce("StepFailed", ": ".join(failure), warning=True)
            self._failure = failure
            return WAITING_PAUSE_S
        self._failure = ("", "")
        self._deferred.pop(step.message, None)
        if not isinstance(step, Apply):
            self._progress_at = time.monotonic()
        return 0.0

    async def report_failure(self, error: Exception) -> None:
        """A pass that could not look must not leave the cluster looking finished."""
        if body := await self._kube.get(names.KIND, self._name):
            resource = Resource(self._kube, body)
            last = resource.status.condition("Ready")
            step = Wait("OperatorError", f"{type(error).__name__}: {error}")
            ready = (False, step.reason, "the operator has not seen the members")
            if last:
                ready = (last.status == "True", last.reason, last.message)
            await self._report(resource, resource.status, ready, self._tell(step))
