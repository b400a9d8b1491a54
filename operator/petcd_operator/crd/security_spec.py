"""The parts of the spec that say who may talk to a cluster."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from petcd.config.durations import NS_PER_S, parse_ns
from petcd_operator.crd.model import OBJECT_NAME, Model, cel, validated_by

_SecretName = Annotated[str, Field(pattern=OBJECT_NAME, max_length=253)]
_San = Annotated[
    str, Field(pattern=r"^(\*\.)?[A-Za-z0-9:]([-A-Za-z0-9.:]*[A-Za-z0-9:])?$", max_length=253)
]
_OWN_CA = "self.caGeneration == 1"
_NOTHING_ISSUED = f"{_OWN_CA} && !has(self.caSecretName) && !has(self.extraSANs)"


class TlsSpec(Model):
    model_config = validated_by(
        (
            "has(self.serverSecretName) == has(self.peerSecretName) && "
            "has(self.serverSecretName) == has(self.clientSecretName)",
            "give all or none of serverSecretName, peerSecretName and clientSecretName",
        ),
        (
            f"!has(self.serverSecretName) || ({_NOTHING_ISSUED} && !has(self.certificateLifetime))",
            "with serverSecretName the operator issues nothing; drop caSecretName, "
            "caGeneration, extraSANs and certificateLifetime",
        ),
        (
            f"self.enabled || ({_NOTHING_ISSUED} && "
            "!has(self.certificateLifetime) && !has(self.serverSecretName))",
            "the other fields of tls need enabled",
        ),
        (
            f"!has(self.caSecretName) || {_OWN_CA}",
            "caGeneration is for the operator's own CA; replace yours in its Secret",
        ),
        (
            "self.oldestTrustedGeneration <= self.caGeneration",
            "oldestTrustedGeneration cannot exceed caGeneration",
        ),
    )

    enabled: bool = Field(
        default=True,
        json_schema_extra=cel(
            ("self == oldSelf", "tls.enabled cannot change; create another cluster"),
        ),
    )
    """Without it, whatever reaches ports 2379 and 2380 controls the data."""

    extra_sans: list[_San] = Field(default_factory=list, alias="extraSANs", max_length=100)
    """More names and addresses for the server's certificate. It already has those of the
    Services, the pods and status.endpoints."""

    certificate_lifetime: str | None = Field(
        default=None,
        pattern=r"^([0-9]{1,6}[hms]){1,3}$",
        max_length=21,
        json_schema_extra=cel(
            ("duration(self) >= duration('1m')", "certificateLifetime must be at least 1m"),
            ("duration(self) <= duration('87600h')", "certificateLifetime must be at most 87600h"),
        ),
    )
    """Of the server, peer and client certificates, such as `720h`. They are renewed when a third
    is left. Unset: a year."""

    ca_generation: int = Field(default=1, ge=1, le=1000)
    """Raise it to replace the operator's CA. Clients of the earlier CAs go on working."""

    oldest_trusted_generation: int = Field(default=1, ge=1, le=1000)
    """Raise it to stop trusting the CAs before this one, once every client has new files."""

    ca_secret_name: _SecretName | None = None
    """Issue from the CA in this Secret (tls.crt, tls.key), and also trust those in its ca.crt."""

    server_secret_name: _SecretName | None = None
    """Issue nothing, and serve clients with this Secret (ca.crt, tls.crt, tls.key)."""

    peer_secret_name: _SecretName | None = None
    """The same, for members to talk to each other."""

    client_secret_name: _SecretName | None = None
    """The same, for the operator, backups and Cluster API. With auth, its CN must be root."""

    @property
    def lifetime(self) -> timedelta:
        return timedelta(seconds=parse_ns(self.certificate_lifetime or "8760h") / NS_PER_S)

    @property
    def user_secrets(self) -> dict[str, str]:
        """The user's Secrets, by the field that names each."""
        return {key: name for key, name in self.to_json().items() if key.endswith("SecretName")}

    def ca_secret(self, cluster: str) -> str:
        return self.ca_secret_name or f"{cluster}-ca-tls"

    def server_secret(self, cluster: str) -> str:
        return self.server_secret_name or f"{cluster}-server-tls"

    def peer_secret(self, cluster: str) -> str:
        return self.peer_secret_name or f"{cluster}-peer-tls"

    def client_secret(self, cluster: str) -> str:
        return self.client_secret_name or f"{cluster}-client-tls"


class Auth(Model):
    enabled: bool
    """Turn etcd's auth on, or off. A certificate's CN is its user, and the client Secret's is
    root, who has no password."""


class KubeadmSecrets(Model):
    cluster_name: str = Field(pattern=OBJECT_NAME, max_length=63)
    """The Cluster, in this namespace. The Secrets NAME-etcd and NAME-apiserver-etcd-client are
    written for the kubeadm provider, unless they are your own."""

    @property
    def ca_secret(self) -> str:
        return f"{self.cluster_name}-etcd"

    @property
    def client_secret(self) -> str:
        return f"{self.cluster_name}-apiserver-etcd-client"


class ClusterApi(KubeadmSecrets):
    rke2_secret_name: _SecretName | None = Field(default=None, alias="rke2SecretName")
    """Write a Secret of this name, for the RKE2 provider's externalDatastoreSecret. NAME-etcd is
    then left to that provider."""

    def written_secrets(self, tls: TlsSpec) -> list[str]:
        written = [self.rke2_secret_name] if self.rke2_secret_name else []
        # The RKE2 provider keeps a CA of its own under that name.
        if not (self.rke2_secret_name or tls.ca_secret_name == self.ca_secret):
            written.append(self.ca_secret)
        if tls.client_secret_name != self.client_secret:
            written.append(self.client_secret)
        return written
