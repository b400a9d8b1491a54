"""The Secrets from which Cluster API gives a control plane its store."""

from collections.abc import Mapping
from datetime import datetime

from petcd_operator import names
from petcd_operator.crd.model import Json
from petcd_operator.crd.security_spec import ClusterApi, KubeadmSecrets
from petcd_operator.crd.spec import Spec
from petcd_operator.kube.metadata import controller_of
from petcd_operator.tls import pki
from petcd_operator.tls.secret import CA, CERTIFICATE, KEY, Secret

_CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"
# `clusterctl move` takes a Secret with this label along, but only if no owner stays behind.
_MOVE_LABEL = "clusterctl.cluster.x-k8s.io/move"
# These Secrets have no owner. This annotation has the UID of the resource that deletes them once
# they are not wanted.
_WRITER_ANNOTATION = f"{names.GROUP}/written-for"


def profile(user: str) -> pki.Profile:
    """A Cluster API Machine never gets a renewed certificate, so its own lasts as long as a CA."""
    return pki.Profile(user, (pki.CLIENT,), pki.AUTHORITY_LIFETIME)


def for_kubeadm(capi: KubeadmSecrets, client: Secret) -> dict[str, Secret]:
    """The CA's Secret gets no key, or Cluster API would sign a client certificate of its own."""
    return {
        capi.ca_secret: Secret({CERTIFICATE: client.pem(CA)}),
        capi.client_secret: Secret({CERTIFICATE: client.pem(CERTIFICATE), KEY: client.pem(KEY)}),
    }


def secrets(spec: Spec, client: Secret, endpoints: str | None) -> dict[str, Secret]:
    """The Secrets, by name. `client` is the API servers' certificate, with the CAs to trust."""
    capi = spec.cluster_api
    assert capi is not None
    made = for_kubeadm(capi, client)
    if capi.rke2_secret_name and endpoints:
        files = {
            "endpoint": endpoints.encode(),
            "ca.pem": client.pem(CA),
            "cert.pem": client.pem(CERTIFICATE),
            "key.pem": client.pem(KEY),
        }
        made[capi.rke2_secret_name] = Secret(files)
    return {name: made[name] for name in capi.written_secrets(spec.tls) if name in made}


def current_client(capi: ClusterApi, current: Mapping[str, Secret]) -> Secret:
    """The API servers' certificate. If its Secret is someone else's, only RKE2's has a copy."""
    copy = current.get(capi.rke2_secret_name or "", Secret())
    pair = Secret({CERTIFICATE: copy.raw("cert.pem"), KEY: copy.raw("key.pem")})
    return current.get(capi.client_secret, pair)


def mark(body: Json, capi: KubeadmSecrets, uid: str) -> None:
    """Labels the Secret for Cluster API, and records for which resource it was written."""
    body["metadata"]["labels"] |= {_CLUSTER_LABEL: capi.cluster_name, _MOVE_LABEL: ""}
    body["metadata"]["annotations"][_WRITER_ANNOTATION] = uid


def is_written_for(body: Json, uid: str) -> bool:
    metadata = body["metadata"]
    # Release 0.1.0 owned them.
    writer = (controller_of(body) or {}).get("uid")
    writer = writer or metadata.get("annotations", {}).get(_WRITER_ANNOTATION)
    return _CLUSTER_LABEL in metadata.get("labels", {}) and writer == uid


def already_served(
    spec: Spec, server: Secret, foreign: Mapping[str, Secret], now: datetime
) -> set[str]:
    """The names of other owners' Secrets that work as they are, such as an earlier etcd's."""
    capi, served = spec.cluster_api, set()
    assert capi is not None
    roots = foreign.get(capi.ca_secret, Secret()).certificates(CERTIFICATE)
    if (chain := server.certificates(CERTIFICATE)) and pki.is_trusted(chain, roots):
        served.add(capi.ca_secret)
    chain = foreign.get(capi.client_secret, Secret()).certificates(CERTIFICATE)
    unexpired = chain and now < chain[0].not_valid_after_utc
    if unexpired and pki.is_trusted(chain, server.certificates(CA)):
        users = (names.ROOT_USER, names.API_SERVER_USER)
        if not spec.wants_auth or pki.common_name(chain[0]) in users:
            served.add(capi.client_secret)
    return served
