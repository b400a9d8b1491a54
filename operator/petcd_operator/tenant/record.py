"""An EtcdTenant as just read, and the writing of its status."""

from petcd.api import tenants
from petcd_operator import names
from petcd_operator.crd.etcd_tenant import Adoption, TenantCondition, TenantSpec, TenantStatus
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.kube.resource import CustomResource
from petcd_operator.tenant.claims import Claim

# A resource's namespace and name.
Ref = tuple[str, str]
# A tenant's UID, its generation, whether it is being deleted, and its `is_checked`.
Version = tuple[str, int, bool, bool | None]


class Tenant(CustomResource[TenantStatus]):
    def __init__(self, kube: Kube, body: Json) -> None:
        super().__init__(kube, names.TENANT_KIND, body, TenantStatus)
        self.spec = spec = TenantSpec.model_validate(body["spec"])
        self.namespace: str = body["metadata"]["namespace"]
        self.ref = (self.namespace, self.name)
        self.cluster = cluster_of(body)
        self.deleted = is_deleted(body)
        self.claim = Claim(self.namespace, self.name, spec.access, spec.prefix.encode())
        self.user = user_of(body)

    @property
    def version(self) -> Version:
        return self.uid, self.generation, self.deleted, self.is_checked

    @property
    def adoption_request(self) -> Adoption | None:
        """The part of the spec that the admission policy checks when it changes."""
        if not self.spec.adopt_keys:
            return None
        return Adoption(cluster="/".join(self.cluster), confine_user=self.spec.confine_user)

    @property
    def is_checked(self) -> bool | None:
        """Whether the policy checked the present `adoption_request`. None if that is not known."""
        known, request = self.status.adoption, self.adoption_request
        if not (known and request):
            return None
        is_same = (known.cluster, known.confine_user) == (request.cluster, request.confine_user)
        return known.checked if is_same else None

    @property
    def seniority(self) -> tuple[bool, str, str]:
        """Of two tenants that overlap, the lesser wins: one that was served, or else the older."""
        return self.status.user != self.user, self.body["metadata"]["creationTimestamp"], self.uid

    async def report(self, problem: Wait | None, **facts: object) -> None:
        """Writes the conditions and these fields, and posts an Event if the reason is new."""
        reason, message = Reason.Serving, f"Secret {facts.get('secret_name')} opens the prefix"
        holding = "Ready"
        if problem:
            reason, message = problem.reason, problem.message
            holding = "Stalled" if problem.stalled else "Reconciling"
        last, kinds = self.status.conditions, ("Ready", "Reconciling", "Stalled")
        verdicts = {kind: (kind == holding, reason, message) for kind in kinds}
        conditions = TenantCondition.updated(last, verdicts, self.generation, timestamp())
        await self.update_status(
            observed_generation=self.generation, conditions=conditions, **facts
        )
        if holding != "Reconciling" and all(each.reason != str(reason) for each in last):
            await self.post_event(reason, message, warning=holding == "Stalled")


def user_of(body: Json) -> str:
    """No UID is used twice, so a certificate never works for a later tenant of the same name."""
    return f"{tenants.MANAGED_USER_PREFIX}{body['metadata']['uid']}"


def cluster_of(body: Json) -> Ref:
    spec = body["spec"]
    return spec.get("clusterNamespace") or body["metadata"]["namespace"], spec["clusterName"]
