"""What each cluster's roster has decided, kept in memory for the tenants' own workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from petcd_operator.crd.etcd_tenant import Usage
from petcd_operator.crd.reasons import Wait
from petcd_operator.crd.security_spec import TlsSpec
from petcd_operator.tenant.record import Ref, Tenant, Version
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.secret import Secret


@dataclass(frozen=True)
class Issuer:
    """What a tenant's Secrets are made from."""

    ca: Secret
    tls: TlsSpec
    endpoints: str

    @cached_property
    def authority(self) -> Authority:
        """Raises ValueError."""
        return Authority.read(self.ca)


@dataclass(frozen=True)
class Decision:
    version: Version
    # Why the tenant is not Ready or, if it is being deleted, why its keys are not gone.
    problem: Wait | None = None
    has_user: bool = False
    issuer: Issuer | None = None
    usage: Usage | None = None


class Decisions:
    def __init__(self, wake_roster: Callable[[Ref], None], wake_tenant: Callable[[Ref], None]):
        self._wake_roster = wake_roster
        self._wake_tenant = wake_tenant
        self._by_cluster: dict[Ref, Mapping[Ref, Decision]] = {}
        self._listed: dict[Ref, Mapping[Ref, Version]] = {}
        self._outdated: set[Ref] = set()
        # When any tenant's worker last found the admission policy missing.
        self.policy_missed_at: datetime | None = None

    def look_up(self, ref: Ref, tenant: Tenant | None) -> Decision | None:
        """The decision about the tenant as it is now, or None while its roster makes one.

        `tenant` is None once it is gone. Any roster that knows it otherwise is woken.
        """
        version = tenant.version if tenant else None
        known = {cluster: listed[ref] for cluster, listed in self._listed.items() if ref in listed}
        clusters = {cluster for cluster, its_version in known.items() if its_version != version}
        if tenant and tenant.cluster not in known:
            clusters.add(tenant.cluster)
        for cluster in clusters:
            self._outdated.add(cluster)
            self._wake_roster(cluster)
        decision = self.of_cluster(tenant.cluster).get(ref) if tenant else None
        return decision if decision and decision.version == version else None

    def note_listed(self, cluster: Ref, tenants: Sequence[Tenant]) -> None:
        """From now on, a change of one of these wakes the cluster's roster."""
        last = self._listed.pop(cluster, {})
        if listed := {each.ref: each.version for each in tenants}:
            self._listed[cluster] = listed
        # One may have changed while the list was under way. `publish` wakes the cluster's own.
        for each in tenants:
            if each.cluster != cluster and each.ref not in last:
                self._wake_tenant(each.ref)

    def take_outdated(self, cluster: Ref) -> bool:
        """Whether a tenant of the cluster has come, changed or gone since this was last asked."""
        outdated = cluster in self._outdated
        self._outdated.discard(cluster)
        return outdated

    def of_cluster(self, cluster: Ref) -> Mapping[Ref, Decision]:
        return self._by_cluster.get(cluster, {})

    def publish(self, cluster: Ref, decisions: Mapping[Ref, Decision]) -> None:
        last = self._by_cluster.pop(cluster, {})
        if decisions:
            self._by_cluster[cluster] = decisions
        for ref, decision in decisions.items():
            if decision != last.get(ref):
                self._wake_tenant(ref)
