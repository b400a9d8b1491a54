"""Every name, label, port and path of a cluster. Running clusters depend on each of them."""

from dataclasses import dataclass

from petcd_operator.spec import MAX_REPLICAS

GROUP = "petcd.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "EtcdCluster"
PLURAL = "etcdclusters"
OPERATOR = "petcd-operator"

CLUSTER_LABEL = f"{GROUP}/cluster"
TICKET_ANNOTATION = f"{GROUP}/ticket"
CLUSTER_ID_ANNOTATION = f"{GROUP}/cluster-id"
IMAGE_ANNOTATION = f"{GROUP}/default-image"
DOMAIN_ANNOTATION = f"{GROUP}/cluster-domain"

CLIENT_PORT = 2379
PEER_PORT = 2380
STATUS_PORT = 2381

CONTAINER = "petcd"
DATA_VOLUME = "data"
CONFIG_VOLUME = "petcd-config"
DATA_DIR = "/var/lib/petcd"
CONFIG_KEY = "petcd.yaml"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def url(host: str, port: int) -> str:
    return f"http://{authority(host, port)}"


@dataclass(frozen=True)
class Names:
    cluster: str
    namespace: str
    domain: str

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
        return {
            **self.selector,
            "app.kubernetes.io/name": "petcd",
            "app.kubernetes.io/instance": self.cluster,
            "app.kubernetes.io/managed-by": OPERATOR,
        }

    @property
    def service_host(self) -> str:
        return f"{self.cluster}.{self.namespace}.svc.{self.domain}"

    def config_map(self, digest: str) -> str:
        return f"{self.cluster}-config-{digest}"

    def pod(self, ordinal: int) -> str:
        return f"{self.cluster}-{ordinal}"

    def volume(self, ordinal: int) -> str:
        return f"{DATA_VOLUME}-{self.pod(ordinal)}"

    def pod_url(self, pod: str, port: int) -> str:
        return url(f"{pod}.{self.peer_service}.{self.namespace}.svc.{self.domain}", port)

    def peer_url(self, ordinal: int) -> str:
        return self.pod_url(self.pod(ordinal), PEER_PORT)

    def ordinal_of_peer(self, peer_url: str) -> int | None:
        return next((n for n in range(MAX_REPLICAS) if self.peer_url(n) == peer_url), None)

    def ordinal_of_pod(self, name: str) -> int | None:
        cluster, _, number = name.rpartition("-")
        return int(number) if cluster == self.cluster and number.isdecimal() else None

    def ordinal_of_volume(self, name: str) -> int | None:
        volume, _, pod = name.partition("-")
        return self.ordinal_of_pod(pod) if volume == DATA_VOLUME else None
