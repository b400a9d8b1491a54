"""Every name, label, port and path of a cluster. Running clusters depend on each of them."""

from dataclasses import dataclass

from petcd.api import identity
from petcd.config.urls import Url

MAX_REPLICAS = 7

GROUP = "petcd.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "EtcdCluster"
BACKUP_KIND = "EtcdBackup"
RESTORE_KIND = "EtcdRestore"
TENANT_KIND = "EtcdTenant"
# Each kind of custom resource, with its name in the API's paths.
PLURALS = {
    KIND: "etcdclusters",
    BACKUP_KIND: "etcdbackups",
    RESTORE_KIND: "etcdrestores",
    TENANT_KIND: "etcdtenants",
}
OPERATOR = "petcd-operator"

CLUSTER_LABEL = f"{GROUP}/cluster"
BACKUP_LABEL = f"{GROUP}/backup"
TENANT_LABEL = f"{GROUP}/tenant"
EXTRA_MEMBER_LABEL = f"{GROUP}/extra-member"
TICKET_ANNOTATION = f"{GROUP}/ticket"
CLUSTER_ID_ANNOTATION = f"{GROUP}/cluster-id"
IMAGE_ANNOTATION = f"{GROUP}/default-image"
DOMAIN_ANNOTATION = f"{GROUP}/cluster-domain"
TLS_ANNOTATION = f"{GROUP}/tls"
ORIGIN_ANNOTATION = f"{GROUP}/restored-from"
RETIRED_ANNOTATION = f"{GROUP}/retired-cluster-ids"
STORAGE_CLASS_ANNOTATION = f"{GROUP}/made-for-class"
STORAGE_BYTES_ANNOTATION = f"{GROUP}/made-for-bytes"
GROWTH_REFUSED_ANNOTATION = f"{GROUP}/cannot-grow-to-bytes"
REFRESH_ANNOTATION = f"{GROUP}/refreshed"
# A person sets these: the first on a pod, and the others on the EtcdCluster.
REPLACE_ANNOTATION = f"{GROUP}/replace"
RECOVER_ANNOTATION = f"{GROUP}/recover-from"
FORCE_PROMOTE_ANNOTATION = f"{GROUP}/force-promote"

MADE_BY_OPERATOR = {"app.kubernetes.io/name": "petcd", "app.kubernetes.io/managed-by": OPERATOR}
# Argo CD can take this label for its own, and then prunes what has it and has no owner.
INSTANCE_LABEL = "app.kubernetes.io/instance"
# These keep Argo CD from pruning an object, whichever label it tracks and whoever added that.
NEVER_PRUNED = {
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

# The reason of a pod's Ready condition once the operator has set that to False.
UNREACHABLE_REASON = "Unreachable"

ROOT_USER = "root"
API_SERVER_USER = "kube-apiserver-etcd-client"

# While volumes are moved there is one extra member.
MAX_PODS = MAX_REPLICAS + 1

CLIENT_PORT = 2379
PEER_PORT = 2380
STATUS_PORT = 2381

CONTAINER = "petcd"
DATA_VOLUME = "data"
CONFIG_VOLUME = "petcd-config"
DATA_DIR = "/var/lib/petcd"
CONFIG_KEY = "petcd.yaml"
RETIRED_KEY = "cluster-ids"
TLS_DIR = "/etc/petcd/tls"
STANDBY_DIR = "/etc/petcd/standby"


def url(host: str, port: int, *, secure: bool = False) -> str:
    return str(Url("https" if secure else "http", host, port))


def owner(kind: str, name: str, uid: str) -> dict[str, object]:
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "name": name,
        "uid": uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


@dataclass(frozen=True)
class Names:
    cluster: str
    namespace: str
    domain: str
    secure: bool = False

    @property
    def peer_service(self) -> str:
        return f"{self.cluster}-peers"

    @property
    def selector(self) -> dict[str, str]:
        return {CLUSTER_LABEL: self.cluster}

    @property
    def selector_text(self) -> str:
        return f"{CLUSTER_LABEL}={self.cluster}"

    @property
    def labels(self) -> dict[str, str]:
        return {**self.kept_labels, INSTANCE_LABEL: self.cluster}

    @property
    def kept_labels(self) -> dict[str, str]:
        """The labels of an object that has no owner, because it is to outlive the EtcdCluster."""
        return self.selector | MADE_BY_OPERATOR

    @property
    def service_host(self) -> str:
        return f"{self.cluster}.{self.namespace}.svc.{self.domain}"

    @property
    def client_url(self) -> str:
        return url(self.service_host, CLIENT_PORT, secure=self.secure)

    @property
    def retired_list(self) -> str:
        return f"{self.cluster}-retired"

    @property
    def continuous_backup(self) -> str:
        return f"{self.cluster}-backup"

    def owner(self, uid: str) -> dict[str, object]:
        return owner(KIND, self.cluster, uid)

    def spellings(self, host: str) -> list[str]:
        """A full name, and the shorter ones that a pod's search list completes."""
        short = host.removesuffix(f".{self.namespace}.svc.{self.domain}")
        return [host, f"{short}.{self.namespace}.svc", f"{short}.{self.namespace}", short]

    def config_map(self, digest: str) -> str:
        return f"{self.cluster}-config-{digest}"

    def pod(self, ordinal: int) -> str:
        return f"{self.cluster}-{ordinal}"

    def volume(self, ordinal: int) -> str:
        return f"{DATA_VOLUME}-{self.pod(ordinal)}"

    def pod_host(self, pod: str) -> str:
        return f"{pod}.{self.peer_service}.{self.namespace}.svc.{self.domain}"

    def pod_url(self, pod: str, port: int) -> str:
        return url(self.pod_host(pod), port, secure=self.secure)

    def peer_url(self, ordinal: int) -> str:
        return self.pod_url(self.pod(ordinal), PEER_PORT)

    def founder_ids(self, ordinal: int, token: str) -> tuple[int, int]:
        """The cluster ID and member ID of a cluster that this pod forms alone."""
        member_id = identity.member_id([self.peer_url(ordinal)], token)
        return identity.cluster_id([member_id]), member_id

    def ordinal_of_peer(self, peer_url: str) -> int | None:
        return next((n for n in range(MAX_PODS) if self.peer_url(n) == peer_url), None)

    def ordinal_of_pod(self, name: str) -> int | None:
        cluster, _, number = name.rpartition("-")
        return int(number) if cluster == self.cluster and number.isdecimal() else None

    def ordinal_of_volume(self, name: str) -> int | None:
        volume, _, pod = name.partition("-")
        return self.ordinal_of_pod(pod) if volume == DATA_VOLUME else None
