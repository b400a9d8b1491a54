"""The Jobs that work on snapshots, and the claim that a restore fills. Pure."""

import hashlib
import json
from datetime import UTC, datetime

from petcd_operator import names
from petcd_operator.backup.file_names import ENCRYPTED
from petcd_operator.backup.record import Backup
from petcd_operator.backup.tasks import (
    GAVE_UP,
    IDENTITY_KEY,
    Find,
    Place,
    Remove,
    Save,
    Seed,
    Task,
    Verify,
)
from petcd_operator.blueprint import Blueprint, platforms
from petcd_operator.crd.backup_spec import Destination, Restore, Source
from petcd_operator.crd.model import Json
from petcd_operator.names import Names

# The Jobs that run before a cluster has formed have this label.
RESTORE_LABEL = f"{names.GROUP}/restore"
# A restore's Job has this annotation, with the token of the cluster that it makes.
TOKEN_ANNOTATION = f"{names.GROUP}/token"
# A Job's pod gets this and never CLUSTER_LABEL, since any pod with that is taken for a member.
CLIENT_LABEL = f"{names.GROUP}/client-of"
CONTAINER = "job"
REMOVE_TIMEOUT_S = 300

_RESULT_FILE = "/dev/termination-log"
_VOLUME_DIR = "/mnt/backups"
_CREDENTIALS_DIR = "/etc/petcd/bucket"
_CA_DIR = "/etc/petcd/bucket-ca"
_CLUSTER_CA_DIR = "/etc/petcd/cluster-ca"
_IDENTITY_DIR = "/etc/petcd/identity"
_TLS_DIR = "/etc/petcd/client"
_SCRATCH_DIR = "/mnt/scratch"
_RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}}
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
# These two must match the server's revision skips in petcd.state, which the operator may not
# import.
_CLOCK_EPOCH = datetime(2024, 1, 1, tzinfo=UTC)
_REVISIONS_PER_S = 100_000

# A volume's source, by the path at which it is mounted.
_Mounts = dict[str, Json]


def lasting_settings(blueprint: Blueprint) -> Json:
    """The fields of the Spec that a Job needs once the cluster has been deleted."""
    spec = blueprint.spec
    given = spec.model_dump(mode="json", by_alias=True, include=_LASTING, exclude_defaults=True)
    # This is taken from the rendered pod, which on OpenShift lacks the default user and group.
    return given | {"podSecurityContext": blueprint.pod_template["spec"]["securityContext"]}


def job_name(backup: Backup, verb: str) -> str:
    return f"{backup.name[:45].replace('.', '-')}-{verb}-{backup.uid[:8]}"


def save_job(
    backup: Backup,
    source: Source,
    blueprint: Blueprint,
    cluster: Names,
    cluster_id: str,
    image: str,
    recipients: list[str] | None = None,
) -> Json:
    place, mounts = _place_and_mounts(source, read_only=False)
    mounts |= _scratch(source)
    tls = blueprint.spec.tls
    if tls.enabled:
        mounts[_TLS_DIR] = {"secret": {"secretName": tls.client_secret(cluster.cluster)}}
    with_ca = bool(recipients) and _has_own_ca(blueprint)
    if with_ca:
        # A cluster that has lost its CA needs its backups all the more.
        secret = {"secretName": tls.ca_secret(cluster.cluster), "optional": True}
        mounts[_CLUSTER_CA_DIR] = {"secret": secret}
    task = Save(
        format=2 if recipients else 1,
        recipients=recipients,
        ca_dir=_CLUSTER_CA_DIR if with_ca else None,
        cluster_name=cluster.cluster if with_ca else None,
        place=place,
        endpoint=cluster.client_url,
        cluster_id=cluster_id,
        tls_dir=_TLS_DIR if tls.enabled else None,
        scratch_dir=_SCRATCH_DIR,
    )
    return _backup_job(backup, task, mounts, blueprint, image, backup.spec.timeout_seconds)


def verify_job(backup: Backup, source: Source, blueprint: Blueprint, image: str) -> Json:
    place, mounts = _place_and_mounts(source, read_only=False)
    if not source.name.endswith(ENCRYPTED):
        mounts |= _scratch(source)
    task = Verify(place=place, scratch_dir=_SCRATCH_DIR)
    # Time to read a large file back, and to start at all after a Save with a short timeout.
    timeout_s = max(backup.spec.timeout_seconds, REMOVE_TIMEOUT_S)
    return _backup_job(backup, task, mounts, blueprint, image, timeout_s)


def remove_job(backup: Backup, source: Source, blueprint: Blueprint, image: str) -> Json:
    place, mounts = _place_and_mounts(source, read_only=False)
    return _backup_job(backup, Remove(place=place), mounts, blueprint, image, REMOVE_TIMEOUT_S)


def find_job(destination: Destination, blueprint: Blueprint, owner: Json, image: str) -> Json:
    """`owner` is the EtcdCluster's metadata."""
    cluster = owner["name"]
    place, mounts = _place_and_mounts(destination.file(f"{cluster}-*.db"), read_only=False)
    task = Find(place=place, cluster_name=cluster)
    return _persistent_job(task, owner, _backup_template(task, mounts, blueprint, cluster, image))


def restore_job(
    restore: Restore,
    source: Source,
    sha256: str | None,
    blueprint: Blueprint,
    cluster: Names,
    owner: Json,
    token: str,
    ca_sha256: str | None = None,
) -> Json:
    """`owner` is the EtcdCluster's metadata. `ca_sha256` is empty for a backup with no CA."""
    bump_revision = restore.bump_revision
    if bump_revision is None:
        bump_revision = clock_bump(datetime.fromisoformat(owner["creationTimestamp"]))
    place, mounts = _place_and_mounts(source, read_only=True)
    mounts[names.DATA_DIR] = {"persistentVolumeClaim": {"claimName": cluster.volume(0)}}
    if identity := restore.identity_secret_name:
        only = [{"key": IDENTITY_KEY, "path": IDENTITY_KEY}]
        mounts[_IDENTITY_DIR] = {"secret": {"secretName": identity, "items": only}}
    is_new = identity or source.gcs or source.azure or (source.s3 and source.s3.workload_identity)
    task = Seed(
        format=2 if is_new else 1,
        identity_file=f"{_IDENTITY_DIR}/{IDENTITY_KEY}" if identity else None,
        wants_ca=bool(identity) and _has_own_ca(blueprint) and ca_sha256 != "",
        ca_sha256=ca_sha256 or None,
        place=place,
        data_dir=names.DATA_DIR,
        name=cluster.pod(0),
        peer_url=cluster.peer_url(0),
        token=token,
        bump_revision=bump_revision,
        skip_revisions=restore.bump_revision is None,
        skip_hash_check=restore.skip_hash_check,
        sha256=sha256,
    )
    member = blueprint.pod_template["spec"]
    resources = member["containers"][0].get("resources", {})
    # It runs the members' image, so that the release that will read the data also writes it.
    template = _template(task, mounts, blueprint, cluster.cluster, blueprint.image, resources)
    # The volume binds where this pod runs, so all of a member's rules apply.
    template["spec"]["affinity"] = member.get("affinity", {})
    job = _persistent_job(task, owner, template)
    job["metadata"]["annotations"][TOKEN_ANNOTATION] = token
    return job


def clock_bump(created: datetime) -> int:
    """The bump for members of 0.1.0, which cannot skip revisions: as far as later ones skip."""
    return int((created - _CLOCK_EPOCH).total_seconds()) * _REVISIONS_PER_S


def _has_own_ca(blueprint: Blueprint) -> bool:
    """A CA that the user supplies may sign for much else, and is never copied."""
    return blueprint.spec.tls.enabled and not blueprint.spec.tls.user_secrets


def _persistent_job(task: Find | Seed, owner: Json, template: Json) -> Json:
    """A Job that the kubelet retries without end, while it keeps the last failure in view."""
    template["spec"]["restartPolicy"] = "OnFailure"
    # The name changes with the content, since a Job cannot be edited.
    digest = hashlib.sha256(json.dumps([owner["uid"], template], sort_keys=True).encode())
    verb = "restore" if isinstance(task, Seed) else task.do
    return _job(
        f"{owner['name'][:46]}-{verb}-{digest.hexdigest()[:8]}",
        {RESTORE_LABEL: owner["name"]},
        {"kind": names.KIND, "name": owner["name"], "uid": owner["uid"]},
        {"backoffLimit": 2**31 - 1, "template": template},
    )


def _place_and_mounts(source: Source, *, read_only: bool) -> tuple[Place, _Mounts]:
    if source.volume:
        claim = {"claimName": source.volume.claim_name, "readOnly": read_only}
        place = Place(source=source, mount=_VOLUME_DIR)
        return place, {_VOLUME_DIR: {"persistentVolumeClaim": claim}}
    cloud, ca_file = source.cloud, None
    assert cloud
    mounts: _Mounts = {}
    if cloud.credentials_secret_name:
        mounts[_CREDENTIALS_DIR] = {"secret": {"secretName": cloud.credentials_secret_name}}
    if cloud.ca_secret_name:
        # Only this key is mounted, since the Secret may be the server's own, with its private key.
        only = {"items": [{"key": "ca.crt", "path": "ca.crt"}]}
        mounts[_CA_DIR] = {"secret": {"secretName": cloud.ca_secret_name, **only}}
        ca_file = f"{_CA_DIR}/ca.crt"
    return Place(source=source, mount=_CREDENTIALS_DIR, ca_file=ca_file), mounts


def _scratch(source: Source) -> _Mounts:
    """A plain snapshot on a volume is checked in place, since `kubectl drain` refuses emptyDir."""
    in_place = source.volume and not source.name.endswith(ENCRYPTED)
    return {} if in_place else {_SCRATCH_DIR: {"emptyDir": {}}}


def _backup_template(
    task: Task, mounts: _Mounts, blueprint: Blueprint, cluster: str, image: str
) -> Json:
    schedule = blueprint.spec.backup
    resources = _RESOURCES if not schedule or schedule.resources is None else schedule.resources
    template = _template(task, mounts, blueprint, cluster, image, resources)
    # Pod affinity is left out: the rules that keep members apart could leave no node for this pod.
    if rule := blueprint.pod_template["spec"].get("affinity", {}).get("nodeAffinity"):
        template["spec"]["affinity"] = {"nodeAffinity": rule}
    return template


def _backup_job(
    backup: Backup, task: Task, mounts: _Mounts, blueprint: Blueprint, image: str, timeout_s: int
) -> Json:
    gave_up = {"containerName": CONTAINER, "operator": "In", "values": [GAVE_UP]}
    return _job(
        job_name(backup, task.do),
        {names.BACKUP_LABEL: backup.name},
        {"kind": names.BACKUP_KIND, "name": backup.name, "uid": backup.uid},
        {
            "activeDeadlineSeconds": timeout_s,
            # The retries are for a pod that is evicted or killed.
            "backoffLimit": 2,
            "podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": gave_up}]},
            "template": _backup_template(task, mounts, blueprint, backup.spec.cluster_name, image),
        },
    )


def _job(name: str, labels: dict[str, str], owner: Json, spec: Json) -> Json:
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": {**labels, "app.kubernetes.io/managed-by": names.OPERATOR},
            "annotations": dict(names.NEVER_PRUNED),
            "ownerReferences": [{"apiVersion": names.API_VERSION, "controller": True, **owner}],
        },
        "spec": spec,
    }


def _template(
    task: Task, mounts: _Mounts, blueprint: Blueprint, cluster: str, image: str, resources: Json
) -> Json:
    member = blueprint.pod_template["spec"]
    volumes = {path: path.rpartition("/")[2] for path in mounts}
    # Kubernetes would expand $(NAME) in a user's text.
    argument = task.model_dump_json(by_alias=True, exclude_none=True).replace("$", r"\u0024")
    container = {
        "name": CONTAINER,
        "image": image,
        "imagePullPolicy": blueprint.spec.image_pull_policy,
        "command": ["petcd-operator", "job"],
        "args": [argument, _RESULT_FILE],
        "env": [
            variable
            for variable in blueprint.spec.env
            if str(variable.get("name")).lower() in _PROXY_VARIABLES
        ],
        "resources": resources,
        "terminationMessagePath": _RESULT_FILE,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": member["containers"][0]["securityContext"],
        "volumeMounts": [{"name": name, "mountPath": path} for path, name in volumes.items()],
    }
    spec = blueprint.spec
    own_labels = {CLIENT_LABEL: cluster, "app.kubernetes.io/name": "petcd-backup"}
    inherited = {key: member[key] for key in _INHERITED if key in member}
    source = task.place.source
    if source.cloud and source.cloud.workload_identity:
        inherited["serviceAccountName"] = source.cloud.workload_identity.service_account_name
        if source.azure:
            own_labels[_AZURE_IDENTITY_LABEL] = "true"
    evictable = {_SAFE_TO_EVICT: volumes[_SCRATCH_DIR]} if _SCRATCH_DIR in volumes else {}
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
