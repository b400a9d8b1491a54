"""The EtcdCluster as its tenants need it: whom it admits, how to reach it, and its CA."""

from dataclasses import dataclass
from typing import Self

from petcd.client.transport.connection import Connection
from petcd_operator import names
from petcd_operator.blueprint import store
from petcd_operator.cluster.members import CHANGE_TIMEOUT_S, Network
from petcd_operator.crd import later_fields
from petcd_operator.crd.etcd_tenant import Tenants
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.security_spec import TlsSpec
from petcd_operator.kube.client import Kube
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names
from petcd_operator.tenant.accounts import Overview
from petcd_operator.tenant.decisions import Issuer
from petcd_operator.tenant.record import Tenant
from petcd_operator.tls import current_secrets
from petcd_operator.tls.secret import Secret


@dataclass(frozen=True)
class Host:
    kube: Kube
    resource: Resource
    # They hold even in a refused edit, so that nothing delays the end of an access.
    terms: Tenants

    @classmethod
    async def of(cls, kube: Kube, resource: Resource) -> Self:
        spec, status = resource.spec, resource.status
        last = None if spec.tenants else await store.load(kube, resource.name, status.blueprint)
        if last and "tenants" in later_fields.dropped(last.spec, spec, status):
            spec = last.spec
        return cls(kube, resource, spec.tenants or Tenants())

    def __str__(self) -> str:
        return f"EtcdCluster {self.kube.namespace}/{self.resource.name}"

    @property
    def is_promoted(self) -> bool:
        standby = self.resource.status.standby
        return bool(standby and standby.state == "Promoted")

    @property
    def is_standby(self) -> bool:
        return bool(self.resource.status.standby) and not self.is_promoted

    def refusal_of(self, tenant: Tenant) -> Wait | None:
        """Why the cluster's spec rules the tenant out."""
        namespace = tenant.namespace
        if namespace != self.kube.namespace and namespace not in self.terms.namespaces:
            message = f"{self} does not name {namespace} in spec.tenants.namespaces"
            return Wait(Reason.NamespaceNotServed, message, stalled=True)
        if not self.resource.spec.tls.enabled:
            message = f"{self} has no TLS, so it cannot tell its clients apart"
            return Wait(Reason.TlsDisabled, message, stalled=True)
        return None

    def unavailable(self, why: str) -> Wait:
        return Wait(Reason.ClusterUnavailable, f"{self} {why}")

    @property
    def outage(self) -> Wait | None:
        """Why it takes no writes."""
        status = self.resource.status
        if self.is_standby:
            return self.unavailable("is a standby, whose users are those of its source")
        if not (status.ready and status.cluster_id and status.endpoints):
            ready = status.condition("Ready")
            return self.unavailable("is not Ready" + (f": {ready.reason}" if ready else ""))
        return None

    @property
    def takes_changes(self) -> bool:
        """Whether its users can be changed, as they can while it is out of space."""
        status = self.resource.status
        return bool(status.serves_reads and status.cluster_id and not self.is_standby)

    def unfitness(self, overview: Overview) -> Wait | None:
        """Why its members would not keep a tenant to its prefix."""
        if not overview.confines_tenants:
            message = f"{self} has members of a release that does not confine tenants; upgrade it"
            settled = self.resource.status.condition("UpToDate")
            return Wait(Reason.MembersTooOld, message, bool(settled and settled.status == "True"))
        if overview.auth_enabled:
            return None
        if self.resource.spec.wants_auth:
            return self.unavailable("has yet to turn auth on")
        return Wait(Reason.AuthDisabled, f"{self} has no auth; set its auth.enabled", stalled=True)

    async def connect(self, network: Network) -> Connection | None:
        """To the leader, by address. None if that or the operator's certificate is missing."""
        status, tls = self.resource.status, await self._tls()
        cluster = Names(self.resource.name, self.kube.namespace, status.cluster_domain or "", True)
        pods = await self.kube.select("Pod", cluster.selector_text)
        leaders = (pod for pod in pods if pod["metadata"]["name"] == status.leader)
        address = next(leaders, {}).get("status", {}).get("podIP")
        name = tls.client_secret(cluster.cluster)
        spec = self.resource.spec.model_copy(update={"tls": tls})
        identity = current_secrets.identity(spec, cluster, {name: await self._secret(name)})
        if not (address and identity and identity.ca and identity.certificate and identity.key):
            return None
        url = names.url(address, names.CLIENT_PORT, secure=True)
        return network.connect(url, CHANGE_TIMEOUT_S, identity)

    async def issuer(self) -> Issuer | Wait:
        tls, endpoints = await self._tls(), self.resource.status.endpoints
        if tls.server_secret_name:
            why = "has certificates of your own, and no CA to issue from; use tls.caSecretName"
            return Wait(Reason.NoCAKey, f"{self} {why}", stalled=True)
        if not endpoints:
            return self.unavailable("has no address yet")
        name = tls.ca_secret(self.resource.name)
        issuer = Issuer(await self._secret(name), tls, endpoints)
        try:
            _ = issuer.authority
        except ValueError as error:
            why = f"cannot issue from Secret {name}: {error}"
            return Wait(Reason.NoCAKey, f"{self} {why}", stalled=True)
        return issuer

    async def _tls(self) -> TlsSpec:
        """That of the last accepted spec."""
        if stored := self.resource.status.blueprint:
            return (await store.require(self.kube, self.resource.name, stored)).spec.tls
        return self.resource.spec.tls

    async def _secret(self, name: str) -> Secret:
        return Secret.decode(await self.kube.get("Secret", name) or {})
