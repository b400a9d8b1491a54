"""One pass over one EtcdTenant: its finalizer, its Secrets and its status.

Ending a tenant's access needs no finalizer, since the roster deletes every user that has no tenant.
Only a tenant whose keys are to go with it has one, so keys are never deleted on a guess.
"""

import time
from dataclasses import replace
from datetime import UTC, datetime

from petcd_operator import metrics, names
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.tenant import adoption, secrets
from petcd_operator.tenant.decisions import Decision, Decisions
from petcd_operator.tenant.record import Tenant
from petcd_operator.tls.secret import CERTIFICATE

FINALIZER = f"{names.GROUP}/delete-keys"
# A deleted tenant waits this long for its cluster. Then its keys are kept, so that it can go.
DELETION_PATIENCE_S = 600.0
WAITING_PAUSE_S = 10.0
# A new decision or a changed Secret wakes the worker, so this only bounds the delay of a renewal.
SETTLED_PAUSE_S = 600.0
_LOOKS_PER_LIFETIME = 20
_UNDECIDED = Wait(Reason.ClusterUnavailable, "the operator has not got to the cluster")


class TenantReconciler:
    """Looks after one EtcdTenant."""

    def __init__(self, decisions: Decisions, kube: Kube, name: str) -> None:
        self._decisions = decisions
        self._kube = kube
        self._ref = (kube.namespace, name)
        self._adoption = adoption.AdoptionCheck(decisions, kube)
        # When it began to wait for a deleted tenant's keys to go.
        self._waiting_since_s: float | None = None

    async def run_pass(self) -> float | None:
        """The seconds until the next pass is due, or None once the tenant is gone."""
        tenant = await self._read()
        if tenant is None or (tenant.deleted and tenant.spec.when_deleted == "Retain"):
            self._decisions.look_up(self._ref, None)
            metrics.tenant_gone(*self._ref)
            if tenant:
                await self._set_finalizer(tenant, wanted=False)
            return None
        if tenant.deleted:
            return await self._wait_for_keys_to_go(tenant)
        self._waiting_since_s = None
        if await self._set_finalizer(tenant, wanted=tenant.spec.when_deleted == "Delete"):
            return 0.0
        failure = await self._check_adoption(tenant)
        if (decision := self._decision(tenant)) is None:
            return WAITING_PAUSE_S
        if failure:
            decision = replace(decision, problem=failure)
        pause_s = await self._follow(tenant, decision)
        metrics.tenant_seen(*self._ref, tenant.cluster, tenant.spec, tenant.status)
        return WAITING_PAUSE_S if failure else pause_s

    async def report_failure(self, error: Exception) -> None:
        if tenant := await self._read():
            await tenant.report(Wait(Reason.OperatorError, f"{type(error).__name__}: {error}"))

    async def _read(self) -> Tenant | None:
        body = await self._kube.get(names.TENANT_KIND, self._ref[1])
        return Tenant(self._kube, body) if body else None

    async def _check_adoption(self, tenant: Tenant) -> Wait | None:
        """A failure is returned, so that it does not keep a served tenant from its Secrets."""
        try:
            await self._adoption.record(tenant)
        except KubeError as error:
            if error.lost_race:
                raise
            return Wait(Reason.OperatorError, f"adoptKeys cannot be checked: {error}")
        return None

    def _decision(self, tenant: Tenant) -> Decision | None:
        if self._kube.cache.is_watched(namespace := tenant.cluster[0]):
            return self._decisions.look_up(self._ref, tenant)
        self._decisions.look_up(self._ref, None)
        message = f"the operator does not watch the cluster's namespace {namespace}"
        return Decision(tenant.version, Wait(Reason.NamespaceNotServed, message, stalled=True))

    async def _follow(self, tenant: Tenant, decision: Decision) -> float:
        problem, issuer, pause_s = decision.problem, decision.issuer, SETTLED_PAUSE_S
        facts: dict[str, object] = dict.fromkeys(
            ("secret_name", "endpoints", "certificate_not_after")
        )
        if issuer:
            pause_s = min(pause_s, issuer.tls.lifetime.total_seconds() / _LOOKS_PER_LIFETIME)
            written = await secrets.write(self._kube, tenant, issuer, datetime.now(UTC))
            if isinstance(written, Wait):
                problem, pause_s = written, WAITING_PAUSE_S
            else:
                not_after = written.certificates(CERTIFICATE)[0].not_valid_after_utc
                facts |= {"secret_name": secrets.name_for(tenant), "endpoints": issuer.endpoints}
                facts |= {"certificate_not_after": timestamp(not_after)}
        if decision.has_user and (known := tenant.status.adoption):
            facts["adoption"] = known.model_copy(update={"used": True})
        if tenant.spec.confine_user:
            problem = problem or adoption.refusal(tenant)
        user = tenant.user if decision.has_user else None
        await tenant.report(problem, user=user, usage=decision.usage, **facts)
        return pause_s

    async def _wait_for_keys_to_go(self, tenant: Tenant) -> float:
        decision = self._decision(tenant)
        problem = decision.problem if decision else _UNDECIDED
        self._waiting_since_s = self._waiting_since_s or time.monotonic()
        may_pass = problem and problem.reason in (Reason.ClusterUnavailable, Reason.OperatorError)
        if may_pass and time.monotonic() - self._waiting_since_s < DELETION_PATIENCE_S:
            if decision:
                await tenant.report(problem)
            return WAITING_PAUSE_S
        if await self._set_finalizer(tenant, wanted=False) and problem:
            message = f"no key was deleted: {problem.message}"
            await tenant.post_event("KeysKept", message, warning=True)
        return WAITING_PAUSE_S

    async def _set_finalizer(self, tenant: Tenant, *, wanted: bool) -> bool:
        """Whether that changed anything."""
        metadata = tenant.body["metadata"]
        held = metadata.get("finalizers", [])
        if (FINALIZER in held) == wanted:
            return False
        finalizers = [*held, FINALIZER] if wanted else [it for it in held if it != FINALIZER]
        patch = {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}
        await self._kube.patch(names.TENANT_KIND, tenant.name, {"metadata": patch})
        return True
