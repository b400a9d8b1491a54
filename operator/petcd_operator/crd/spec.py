"""What a user can ask for: the one source of the CRD, the chart's schema and the reference."""

import hashlib
import json
from typing import Literal

from kubernetes.utils import parse_quantity
from pydantic import Field

from petcd_operator.crd.backup_spec import DEFAULTED_BUMP_REVISION, Restore, Schedule
from petcd_operator.crd.continuous import POINT_CHOICES
from petcd_operator.crd.etcd_tenant import Tenants
from petcd_operator.crd.model import Model, Passthrough, quantity_field, validated_by
from petcd_operator.crd.security_spec import Auth, ClusterApi, TlsSpec
from petcd_operator.crd.standby import StandbySpec
from petcd_operator.names import MAX_REPLICAS

_HOST = r"^[A-Za-z0-9:]([-A-Za-z0-9.:]*[A-Za-z0-9:])?$"


def quantity_bytes(quantity: str) -> int:
    return int(parse_quantity(quantity))  # type: ignore[no-untyped-call]


class Storage(Model):
    model_config = validated_by(
        ("self.ephemeral == oldSelf.ephemeral", "ephemeral cannot change; create another cluster"),
        (
            "!self.ephemeral || !has(self.storageClassName)",
            "ephemeral storage has no class; drop storageClassName or ephemeral",
        ),
    )

    size: str = quantity_field("size", default="8Gi")
    """Size of each member's volume. Allow three times quota-backend-bytes: compaction and
    snapshots need the room. Volumes grow in place where their class allows it; otherwise, and for a
    smaller size, the members move to new ones. Not used when ephemeral."""

    storage_class_name: str | None = Field(default=None, max_length=253)
    """StorageClass of the volumes. Unset: the default class. When it changes, the members move to
    new volumes, one at a time."""

    ephemeral: bool = False
    """Keep the data in an emptyDir. A member whose pod is deleted rejoins from the others; the
    cluster is lost if half of the pods go at once."""

    when_deleted: Literal["Retain", "Delete"] = "Retain"
    """What becomes of the volumes when the EtcdCluster is deleted. One of the same name adopts
    those that are retained."""

    @property
    def size_bytes(self) -> int:
        return quantity_bytes(self.size)


class Liveness(Model):
    enabled: bool = True
    """Whether pods have the liveness probe, and the startup probe that precedes it."""

    initial_delay_seconds: int = Field(default=90, ge=0)
    """Time from the container's start to the first probe."""

    period_seconds: int = Field(default=30, ge=1)
    """Time between probes."""

    timeout_seconds: int = Field(default=5, ge=1)
    """Time that a probe may take."""

    failure_threshold: int = Field(default=3, ge=1)
    """Failures in a row after which the container is restarted."""


class Service(Model):
    model_config = validated_by(
        (
            "self.type != 'ClusterIP' || !(has(self.nodePort) || has(self.externalHost))",
            "nodePort and externalHost need type NodePort or LoadBalancer",
        ),
        (
            "self.type == 'LoadBalancer' || "
            "!(has(self.loadBalancerClass) || has(self.loadBalancerSourceRanges))",
            "loadBalancerClass and loadBalancerSourceRanges need type LoadBalancer",
        ),
    )

    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    """Type of the Service."""

    annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations of the Service."""

    ip_family_policy: Literal["SingleStack", "PreferDualStack", "RequireDualStack"] | None = None
    """Whether the Service has an address of each IP family. Unset: PreferDualStack, but for a
    LoadBalancer, which keeps Kubernetes' default since not every balancer has both."""

    ip_families: list[Literal["IPv4", "IPv6"]] = Field(default_factory=list, max_length=2)
    """The Service's IP families. The first is that of the node address in status.endpoints.
    Unset: those of the Kubernetes cluster."""

    node_port: int | None = Field(default=None, ge=1, le=65535)
    """Port on the nodes. Unset: Kubernetes picks one."""

    load_balancer_class: str | None = None
    """Which load balancer implementation serves it."""

    load_balancer_source_ranges: list[str] = Field(default_factory=list)
    """CIDR ranges that the load balancer admits."""

    external_host: str | None = Field(default=None, pattern=_HOST, max_length=253)
    """Name or address to publish in status.endpoints, without a port. Unset: the load
    balancer's, or a node's."""


class Spec(Model):
    model_config = validated_by(
        (
            "self.replicas > 0 || !self.storage.ephemeral",
            "replicas 0 would lose the data of an ephemeral cluster",
        ),
        (
            "self.tls.enabled || !(has(self.clusterAPI) || has(self.auth))",
            "clusterAPI and auth need tls.enabled",
        ),
        (
            "!has(self.tenants) || (has(self.auth) && self.auth.enabled)",
            "tenants needs auth.enabled, which is what keeps them apart",
        ),
        (
            "!has(self.restore) || !self.storage.ephemeral",
            "restore needs volumes; drop storage.ephemeral",
        ),
        (
            "!has(self.restore) || has(self.backup) || "
            f"![{POINT_CHOICES.replace('self', 'self.restore')}].exists(it, it)",
            "restore.latest, time and revision need backup, whose destination they read",
        ),
        (
            "!has(self.restore) || !has(self.standby)",
            "a standby gets its data from its source; drop restore or standby",
        ),
    )

    replicas: int = Field(default=3, ge=0, le=MAX_REPLICAS)
    """Number of members. Three survive the loss of one, five of two. 0 stops the pods and keeps
    the membership and the data. `kubectl scale` sets it."""

    image: str | None = Field(default=None, pattern=r"^\S+$")
    """Image of the members. Unset: the operator's image when the cluster was created, which is
    kept in status.defaultImage."""

    extra_args: list[str] = Field(default_factory=list)
    """Server options as `flag=value`, with or without leading dashes, merged into the config
    file. An unknown option, a bad value or an option that the operator sets is refused in the
    Stalled condition, and the last accepted spec stays in force."""

    storage: Storage = Storage()
    """Where members keep their data."""

    liveness: Liveness = Liveness()
    """The TCP liveness probe on the client port."""

    service: Service = Service()
    """The client Service, which has the cluster's name and routes to ready members."""

    tls: TlsSpec = TlsSpec()
    """Mutual TLS for clients and peers."""

    auth: Auth | None = None
    """Users and roles. Unset: the operator leaves them as they are."""

    cluster_api: ClusterApi | None = Field(default=None, alias="clusterAPI")
    """Write the Secrets from which Cluster API gives a control plane this store."""

    tenants: Tenants | None = None
    """Whose EtcdTenants are served, and their limits. Unset: those of this namespace."""

    backup: Schedule | None = None
    """Backups: a continuous one, snapshots on a schedule, or both."""

    restore: Restore | None = None
    """Start from a backup. It can be given at creation, or while the cluster is stalled beside
    earlier backups or on a failed restore. It can be removed once it is done. An EtcdRestore
    restores a running cluster."""

    standby: StandbySpec | None = None
    """Follow a running etcd or petcd, and take over from it. It is for a new cluster, or for one
    that its standby has fenced. It can be removed once the cluster is promoted."""

    paused: bool = False
    """The operator goes on reporting, backing up and serving EtcdTenants, but changes, repairs
    and renews nothing else."""

    deletion_protection: bool = False
    """The API server refuses to delete the EtcdCluster, whether or not the operator runs."""

    resources: Passthrough | None = None
    """Requests and limits of the container (core/v1 ResourceRequirements). Unset: requests of
    100m CPU and 256Mi of memory."""

    pod_labels: dict[str, str] = Field(default_factory=dict)
    """More labels for the pods."""

    pod_annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations for the pods."""

    node_selector: dict[str, str] = Field(default_factory=dict)
    """Labels that a member's node must have."""

    tolerations: list[Passthrough] = Field(default_factory=list)
    """Taints that the pods tolerate (core/v1 Toleration)."""

    affinity: Passthrough | None = None
    """Scheduling rules (core/v1 Affinity). Unless it has a podAntiAffinity, members also prefer
    separate nodes and zones."""

    topology_spread_constraints: list[Passthrough] = Field(default_factory=list)
    """How to spread the pods (core/v1 TopologySpreadConstraint). Without a labelSelector, a
    constraint selects this cluster's pods."""

    priority_class_name: str | None = None
    """PriorityClass of the pods."""

    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    """When to pull the image."""

    image_pull_secrets: list[Passthrough] = Field(default_factory=list)
    """Secrets for pulling the image, each as `{name: NAME}`."""

    service_account_name: str | None = None
    """ServiceAccount of the pods. Members need no API access, so its token is not mounted."""

    pod_security_context: Passthrough | None = None
    """Replaces the default user, group and fsGroup (core/v1 PodSecurityContext). Unset: 65532,
    or the platform's where it refuses that, as OpenShift does. runAsNonRoot and the RuntimeDefault
    seccomp profile stay unless overridden."""

    env: list[Passthrough] = Field(default_factory=list)
    """More environment variables (core/v1 EnvVar). `ETCD_*` names are refused: use extraArgs."""

    extra_volumes: list[Passthrough] = Field(default_factory=list)
    """More volumes for the pods (core/v1 Volume)."""

    extra_volume_mounts: list[Passthrough] = Field(default_factory=list)
    """Where the container mounts extraVolumes (core/v1 VolumeMount)."""

    @property
    def wants_auth(self) -> bool:
        return self.auth is not None and self.auth.enabled

    @property
    def source_endpoints(self) -> list[str]:
        return self.standby.endpoints if self.standby else []

    @property
    def wants_promotion(self) -> bool:
        return self.standby is not None and self.standby.promote

    @property
    def restores_latest(self) -> bool:
        return bool(self.restore and self.restore.latest)

    @property
    def needs_backup(self) -> bool:
        """Whether a new cluster must never start empty."""
        return self.restore is not None and not self.restores_latest

    @property
    def restore_digest(self) -> str:
        """Identifies spec.restore on the volumes and in backups. Empty if there is none."""
        if self.restore is None:
            return ""
        given = self.restore.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        # A manifest that 0.1.0 stored with its default is the same when it is applied without it.
        if self.restore.bump_revision == DEFAULTED_BUMP_REVISION:
            del given["bumpRevision"]
        return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:16]

    def secret_names(self, cluster: str) -> list[str]:
        """The names of the Secrets that are read or written for the cluster."""
        tls, capi = self.tls, self.cluster_api
        listed = [tls.server_secret(cluster), tls.peer_secret(cluster), tls.client_secret(cluster)]
        listed += [] if tls.server_secret_name else [tls.ca_secret(cluster)]
        if capi:
            listed += capi.written_secrets(tls)
        return listed


class SpecRefused(Exception):
    """The spec passed the schema but cannot be run. The message names the field and the cause."""
