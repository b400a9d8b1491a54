"""Whether a tenant's adoptKeys was set by a user whom the admission policy checked.

A probe tells only that the policy is in force now. So it is made as soon as the request is seen,
and its result stays in the status for as long as the request is the same.
"""

from datetime import UTC, datetime, timedelta

from petcd_operator.crd.etcd_tenant import Adoption
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.kube import policies
from petcd_operator.kube.client import Kube
from petcd_operator.tenant.decisions import Decisions
from petcd_operator.tenant.record import Tenant

# A probe says nothing about a request that is older than this. It allows for an operator that is
# still starting, and for many tenants that are created at once.
MAX_PROBE_DELAY = timedelta(minutes=5)
# A request that is seen this soon after the policy was missing may have been made just before it
# came, as by a user who repeats the request until it is denied.
POLICY_SETTLING = timedelta(seconds=30)
ASK_AGAIN = "create the tenant again, or unset adoptKeys until status.adoption is gone and set it"
_UNCHECKED = Wait(
    Reason.SpecRefused,
    "adoptKeys: nothing is known to have checked who set it. That takes a running operator, "
    "Kubernetes 1.30 and the ValidatingAdmissionPolicy tenants.petcd.io, which is installed with "
    f"the CRDs. Once these have been in place for a minute, {ASK_AGAIN}",
    stalled=True,
)
_UNDECIDED = Wait(Reason.SpecRefused, "adoptKeys: the admission policy has not been probed yet")


def refusal(tenant: Tenant) -> Wait | None:
    """Why its adoptKeys and its confineUser do not count."""
    if tenant.is_checked is None:
        return _UNDECIDED
    return None if tenant.is_checked else _UNCHECKED


class AdoptionCheck:
    """Follows the tenants of one name, to know how old each request is."""

    def __init__(self, decisions: Decisions, kube: Kube) -> None:
        self._decisions = decisions
        self._kube = kube
        self._uid = ""
        self._request: Adoption | None = None
        self._requested_at = datetime.now(UTC)

    async def record(self, tenant: Tenant) -> None:
        """Brings status.adoption up to date. Raises KubeError."""
        request, last = tenant.adoption_request, tenant.status.adoption
        if tenant.uid != self._uid:
            # An edit that no worker saw may be as old as the tenant.
            created = tenant.body["metadata"]["creationTimestamp"]
            self._requested_at = datetime.fromisoformat(created)
        elif request != self._request:
            self._requested_at = datetime.now(UTC)
        self._uid, self._request = tenant.uid, request
        if request is None:
            await tenant.update_status(adoption=None)
        elif tenant.is_checked is None:
            found = {"checked": await self._was_checked(tenant), "used": bool(last and last.used)}
            await tenant.update_status(adoption=request.model_copy(update=found))

    async def _was_checked(self, tenant: Tenant) -> bool:
        is_in_force = await policies.checks_tenant_rights(self._kube, tenant.name)
        now, missed_at = datetime.now(UTC), self._decisions.policy_missed_at
        if not is_in_force:
            self._decisions.policy_missed_at = now
            return False
        is_settled = missed_at is None or self._requested_at > missed_at + POLICY_SETTLING
        return is_settled and now - self._requested_at < MAX_PROBE_DELAY
