"""The pods that work on backups: what they run, mount, and take over from the members. Pure."""

from petcd_operator import names
from petcd_operator.backup.tasks import IDENTITY_KEY, Place, Task
from petcd_operator.blueprint import Blueprint, platforms
from petcd_operator.crd.backup_spec import Source
from petcd_operator.crd.model import Json

# A Job's pod gets this and never CLUSTER_LABEL, since any pod with that is taken for a member.
CLIENT_LABEL = f"{names.GROUP}/client-of"
CONTAINER = "job"
# The pod of a continuous backup has this label, with its cluster's name.
CONTINUOUS_LABEL = f"{names.GROUP}/continuous-backup-of"
HOSTNAME = "kubernetes.io/hostname"

_RESULT_FILE = "/dev/termination-log"
_VOLUME_DIR = "/mnt/backups"
_CREDENTIALS_DIR = "/etc/petcd/bucket"
_CA_DIR = "/etc/petcd/bucket-ca"
CLUSTER_CA_DIR = "/etc/petcd/cluster-ca"
_IDENTITY_DIR = "/etc/petcd/identity"
_TLS_DIR = "/etc/petcd/client"
SCRATCH_DIR = "/mnt/scratch"
SMALL_REQUESTS = {"requests": {"cpu": "100m", "memory": "128Mi"}}
_INHERITED = (
    "automountServiceAccountToken",
    "enableServiceLinks",
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
)
# This leaves out the service account, which tends to go with its cluster, and `env`, which may hold
# a password.
_LASTING = {
    "affinity",
    "image_pull_policy",
    "image_pull_secrets",
    "node_selector",
    "pod_annotations",
    "pod_labels",
    "tolerations",
}
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# AKS gives its identity only to a pod with this label.
_AZURE_IDENTITY_LABEL = "azure.workload.identity/use"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
# A volume's source, by the path at which it is mounted.
Mounts = dict[str, Json]


def lasting_settings(blueprint: Blueprint) -> Json:
    """The fields of the Spec that a Job needs once the cluster has been deleted."""
    spec = blueprint.spec
    given = spec.model_dump(mode="json", by_alias=True, include=_LASTING, exclude_defaults=True)
    # This is taken from the rendered pod, which on OpenShift lacks the default user and group.
    return given | {"podSecurityContext": blueprint.pod_template["spec"]["securityContext"]}


def has_own_ca(blueprint: Blueprint) -> bool:
    """A CA that the user supplies may sign for much else, and is never copied."""
    return blueprint.spec.tls.enabled and not blueprint.spec.tls.user_secrets


def place_and_mounts(source: Source, *, read_only: bool) -> tuple[Place, Mounts]:
    if source.volume:
        claim = {"claimName": source.volume.claim_name, "readOnly": read_only}
        place = Place(source=source, mount=_VOLUME_DIR)
        return place, {_VOLUME_DIR: {"persistentVolumeClaim": claim}}
    cloud, ca_file = source.cloud, None
    assert cloud
    mounts: Mounts = {}
    if cloud.credentials_secret_name:
        mounts[_CREDENTIALS_DIR] = {"secret": {"secretName": cloud.credentials_secret_name}}
    if cloud.ca_secret_name:
        # Only this key is mounted, since the Secret may be the server's own, with its private key.
        only = {"items": [{"key": "ca.crt", "path": "ca.crt"}]}
        mounts[_CA_DIR] = {"secret": {"secretName": cloud.ca_secret_name, **only}}
        ca_file = f"{_CA_DIR}/ca.crt"
    return Place(source=source, mount=_CREDENTIALS_DIR, ca_file=ca_file), mounts


def mount_client_secret(mounts: Mounts, blueprint: Blueprint, cluster: str) -> str | None:
    """Returns the folder of the files, or None for a cluster without TLS."""
    tls = blueprint.spec.tls
    if not tls.enabled:
        return None
    mounts[_TLS_DIR] = {"secret": {"secretName": tls.client_secret(cluster)}}
    return _TLS_DIR


def mount_ca(mounts: Mounts, blueprint: Blueprint, cluster: str) -> None:
    # A cluster that has lost its CA needs its backups all the more.
    secret = {"secretName": blueprint.spec.tls.ca_secret(cluster), "optional": True}
    mounts[CLUSTER_CA_DIR] = {"secret": secret}


def mount_identity(mounts: Mounts, secret_name: str | None) -> str | None:
    """Returns the path of the identity file, if there is one."""
    if not secret_name:
        return None
    only = [{"key": IDENTITY_KEY, "path": IDENTITY_KEY}]
    mounts[_IDENTITY_DIR] = {"secret": {"secretName": secret_name, "items": only}}
    return f"{_IDENTITY_DIR}/{IDENTITY_KEY}"


def running(task: Task) -> Json:
    """The fields of a container that performs the task."""
    # Kubernetes would expand $(NAME) in a user's text.
    argument = task.model_dump_json(by_alias=True, exclude_none=True).replace("$", r"\u0024")
    return {
        "command": ["petcd-operator", "job"],
        "args": [argument, _RESULT_FILE],
        "terminationMessagePath": _RESULT_FILE,
    }


def near(labels: dict[str, str]) -> Json:
    """A pod affinity that prefers the node of a pod with these labels."""
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}}
    preferred = [{"weight": 100, "podAffinityTerm": term}]
    return {"preferredDuringSchedulingIgnoredDuringExecution": preferred}


def backup_template(
    run: Json, source: Source, mounts: Mounts, blueprint: Blueprint, cluster: str, image: str
) -> Json:
    """A pod that runs the operator's `image`, with the resources of spec.backup."""
    schedule = blueprint.spec.backup
    resources = SMALL_REQUESTS if not schedule or schedule.resources is None else schedule.resources
    pod = template(
        run | {"image": image, "resources": resources}, source, mounts, blueprint, cluster
    )
    affinity = {}
    # The members' pod affinity is left out: the rules that keep them apart could leave no node.
    if rule := blueprint.pod_template["spec"].get("affinity", {}).get("nodeAffinity"):
        affinity["nodeAffinity"] = rule
    if source.volume and schedule and schedule.continuous:
        # Most volumes can be mounted on one node only, and the continuous backup never lets go.
        affinity["podAffinity"] = near({CONTINUOUS_LABEL: cluster})
    if affinity:
        pod["spec"]["affinity"] = affinity
    return pod


def template(run: Json, source: Source, mounts: Mounts, blueprint: Blueprint, cluster: str) -> Json:
    """`run` has the container's command, image and resources."""
    member, spec = blueprint.pod_template["spec"], blueprint.spec
    volumes = {path: path.rpartition("/")[2] for path in mounts}
    container = {
        "name": CONTAINER,
        "imagePullPolicy": spec.image_pull_policy,
        "env": [it for it in spec.env if str(it.get("name")).lower() in _PROXY_VARIABLES],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": member["containers"][0]["securityContext"],
        "volumeMounts": [{"name": name, "mountPath": path} for path, name in volumes.items()],
        **run,
    }
    own_labels = {CLIENT_LABEL: cluster, "app.kubernetes.io/name": "petcd-backup"}
    inherited = {key: member[key] for key in _INHERITED if key in member}
    if source.cloud and source.cloud.workload_identity:
        inherited["serviceAccountName"] = source.cloud.workload_identity.service_account_name
        if source.azure:
            own_labels[_AZURE_IDENTITY_LABEL] = "true"
    evictable = {_SAFE_TO_EVICT: volumes[SCRATCH_DIR]} if SCRATCH_DIR in volumes else {}
    return {
        "metadata": {
            "labels": platforms.mesh_labels(spec) | spec.pod_labels | own_labels,
            "annotations": platforms.mesh_annotations(spec) | evictable | spec.pod_annotations,
        },
        "spec": {
            **inherited,
            "restartPolicy": "Never",
            "containers": [container],
            "volumes": [{"name": name, **mounts[path]} for path, name in volumes.items()],
        },
    }
