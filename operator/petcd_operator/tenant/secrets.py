"""The Secrets of a tenant: one to mount, and on request Cluster API's two."""

from collections.abc import Mapping
from datetime import datetime

from petcd_operator import names
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.metadata import controller_of
from petcd_operator.tenant.decisions import Issuer
from petcd_operator.tenant.record import Tenant
from petcd_operator.tls import control_plane, pki
from petcd_operator.tls.secret import Secret


def name_for(tenant: Tenant) -> str:
    return f"{tenant.name}-etcd-tenant"


async def write(kube: Kube, tenant: Tenant, issuer: Issuer, now: datetime) -> Secret | Wait:
    """Writes what is missing or due. Returns the Secret to mount, or what stands in the way."""
    capi, mounted = tenant.spec.cluster_api, name_for(tenant)
    labelled = await kube.select("Secret", f"{names.TENANT_LABEL}={tenant.name}")
    live = {body["metadata"]["name"]: body for body in labelled}
    for name in (mounted, *((capi.ca_secret, capi.client_secret) if capi else ())):
        if name not in live and (body := await kube.get("Secret", name)):
            live[name] = body
    ours = {name: body for name, body in live.items() if _is_ours(body, tenant)}
    wanted = _wanted(tenant, issuer, ours, now)
    for name, body in wanted.items():
        if name in live and name not in ours:
            message = f"Secret {name} is not this tenant's, and is left as it is; delete it"
            return Wait(Reason.ForeignObject, message, stalled=True)
        try:
            await _store(kube, body, live.get(name))
        except KubeError as error:
            if not error.refused:
                raise
            return Wait(Reason.ObjectRejected, f"Secret {name}: {error}", stalled=True)
    for name, body in ours.items():
        if name not in wanted and control_plane.is_written_for(body, tenant.uid):
            await kube.delete("Secret", name, body["metadata"]["uid"])
    return Secret.decode(wanted[mounted])


def _is_ours(body: Json, tenant: Tenant) -> bool:
    """Whether it was written for this tenant or for an earlier one of its name."""
    if owner := controller_of(body):
        return (owner["kind"], owner["name"]) == (names.TENANT_KIND, tenant.name)
    return bool(body["metadata"].get("labels", {}).get(names.TENANT_LABEL) == tenant.name)


def _wanted(
    tenant: Tenant, issuer: Issuer, live: Mapping[str, Json], now: datetime
) -> dict[str, Json]:
    def leaf(name: str, profile: pki.Profile) -> Secret:
        return issuer.authority.leaf(Secret.decode(live.get(name, {})), profile, now)

    mounted = name_for(tenant)
    pair = leaf(mounted, pki.Profile(tenant.user, (pki.CLIENT,), issuer.tls.lifetime))
    settings = {"endpoints": issuer.endpoints.encode(), "prefix": tenant.claim.prefix}
    bodies = {mounted: _body(tenant, mounted, Secret({**pair.files, **settings}))}
    owner = names.owner(names.TENANT_KIND, tenant.name, tenant.uid)
    bodies[mounted]["metadata"]["ownerReferences"] = [owner]
    if capi := tenant.spec.cluster_api:
        client = leaf(capi.client_secret, control_plane.profile(tenant.user))
        for name, secret in control_plane.for_kubeadm(capi, client).items():
            bodies[name] = _body(tenant, name, secret)
            control_plane.mark(bodies[name], capi, tenant.uid)
    return bodies


def _body(tenant: Tenant, name: str, secret: Secret) -> Json:
    return secret.body(name, {names.TENANT_LABEL: tenant.name, **names.MADE_BY_OPERATOR})


async def _store(kube: Kube, wanted: Json, live: Json | None) -> None:
    """It fails on a Secret that has come or changed since it was read, which may not be ours."""
    if live is None:
        await kube.create("Secret", wanted)
    elif not _holds(live, wanted):
        metadata = wanted["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
        await kube.patch("Secret", metadata["name"], {"metadata": metadata, "data": wanted["data"]})


def _holds(live: object, wanted: object) -> bool:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return all(_holds(live.get(key), each) for key, each in wanted.items())
    if isinstance(live, list) and isinstance(wanted, list):
        return all(each in live for each in wanted)
    return live == wanted
