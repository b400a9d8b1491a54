"""The Jobs that work on backups. Pure."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from petcd.formats.tickets import PREPARED_PREFIX
from petcd_operator import names
from petcd_operator.backup import pods
from petcd_operator.backup.file_names import ENCRYPTED
from petcd_operator.backup.pods import Mounts
from petcd_operator.backup.record import Backup
from petcd_operator.backup.tasks import GAVE_UP, Find, Rehearse, Remove, Save, Seed, Task, Verify
from petcd_operator.blueprint import Blueprint
from petcd_operator.crd.backup_spec import Destination, Source
from petcd_operator.crd.continuous import Point
from petcd_operator.crd.model import Json
from petcd_operator.names import Names

# The Jobs that run before a cluster has formed have this label.
RESTORE_LABEL = f"{names.GROUP}/restore"
# A restore's Job has this annotation, with the token of the cluster that it makes.
TOKEN_ANNOTATION = f"{names.GROUP}/token"
# The Jobs of restores in place, and of rehearsals, have these, with their cluster's name.
IN_PLACE_LABEL = f"{names.GROUP}/restore-in-place"
REHEARSAL_LABEL = f"{names.GROUP}/rehearsal"
REMOVE_TIMEOUT_S = 300
# A restore in place leaves this much free. A member raises NOSPACE at half of it.
RESERVE_BYTES = 256 << 20

# These two must match the server's revision skips in petcd.state, which the operator may not
# import.
_CLOCK_EPOCH = datetime(2024, 1, 1, tzinfo=UTC)
_REVISIONS_PER_S = 100_000


@dataclass(frozen=True)
class Origin:
    """What a restore reads: a snapshot's file, or a point in the folder of a continuous backup."""

    source: Source
    identity_secret_name: str | None = None
    point: Point | None = None
    #: The digests of the snapshot and its CA, if they are known. The latter is empty for no CA.
    sha256: str | None = None
    ca_sha256: str | None = None
    #: Those of the snapshot, if they are known.
    revision: int | None = None
    time: str | None = None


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
    place, mounts = pods.place_and_mounts(source, read_only=False)
    mounts |= _scratch(source)
    tls_dir = pods.mount_client_secret(mounts, blueprint, cluster.cluster)
    with_ca = bool(recipients) and pods.has_own_ca(blueprint)
    if with_ca:
        pods.mount_ca(mounts, blueprint, cluster.cluster)
    task = Save(
        format=2 if recipients else 1,
        recipients=recipients,
        ca_dir=pods.CLUSTER_CA_DIR if with_ca else None,
        cluster_name=cluster.cluster if with_ca else None,
        place=place,
        endpoint=cluster.client_url,
        cluster_id=cluster_id,
        tls_dir=tls_dir,
        scratch_dir=pods.SCRATCH_DIR,
    )
    return _backup_job(backup, task, mounts, blueprint, image, backup.spec.timeout_seconds)


def verify_job(backup: Backup, source: Source, blueprint: Blueprint, image: str) -> Json:
    place, mounts = pods.place_and_mounts(source, read_only=False)
    if not source.name.endswith(ENCRYPTED):
        mounts |= _scratch(source)
    task = Verify(place=place, scratch_dir=pods.SCRATCH_DIR)
    # Time to read a large file back, and to start at all after a Save with a short timeout.
    timeout_s = max(backup.spec.timeout_seconds, REMOVE_TIMEOUT_S)
    return _backup_job(backup, task, mounts, blueprint, image, timeout_s)


def remove_job(backup: Backup, source: Source, blueprint: Blueprint, image: str) -> Json:
    place, mounts = pods.place_and_mounts(source, read_only=False)
    return _backup_job(backup, Remove(place=place), mounts, blueprint, image, REMOVE_TIMEOUT_S)


def find_job(destination: Destination, blueprint: Blueprint, owner: Json, image: str) -> Json:
    """`owner` is the EtcdCluster's metadata."""
    cluster = owner["name"]
    place, mounts = pods.place_and_mounts(destination.file(f"{cluster}-*.db"), read_only=False)
    task = Find(place=place, cluster_name=cluster)
    template = _backup_template(task, mounts, blueprint, cluster, image)
    return _persistent_job(task.do, owner, template)


def restore_job(
    origin: Origin, blueprint: Blueprint, cluster: Names, owner: Json, token: str
) -> Json:
    """Fills a new cluster's first volume. `owner` is the EtcdCluster's metadata."""
    restore = blueprint.spec.restore
    assert restore
    bump_revision = restore.bump_revision
    if bump_revision is None:
        bump_revision = clock_bump(datetime.fromisoformat(owner["creationTimestamp"]))
    wants_ca = origin.identity_secret_name and pods.has_own_ca(blueprint) and origin.ca_sha256 != ""
    template = _seed_template(
        *(origin, blueprint, cluster, 0),
        data_dir=names.DATA_DIR,
        token=token,
        bump_revision=bump_revision,
        skip_revisions=restore.bump_revision is None,
        skip_hash_check=restore.skip_hash_check,
        wants_ca=bool(wants_ca),
    )
    # The volume binds where this pod runs, so all of a member's rules apply.
    template["spec"]["affinity"] = blueprint.pod_template["spec"].get("affinity", {})
    job = _persistent_job("restore", owner, template)
    job["metadata"]["annotations"][TOKEN_ANNOTATION] = token
    return job


def prepare_job(
    origin: Origin, blueprint: Blueprint, cluster: Names, ordinal: int, owner: Json, token: str
) -> Json:
    """Prepares new data beside a running member's. `owner` is the EtcdRestore's metadata."""
    template = _seed_template(
        *(origin, blueprint, cluster, ordinal),
        data_dir=f"{names.DATA_DIR}/{PREPARED_PREFIX}{token}",
        token=token,
        bump_revision=0,
        skip_revisions=True,
        reserve_bytes=RESERVE_BYTES,
    )
    # Two pods can share the member's volume only on one node.
    member = {"matchLabels": {"statefulset.kubernetes.io/pod-name": cluster.pod(ordinal)}}
    term = {"topologyKey": pods.HOSTNAME, "labelSelector": member}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    template["spec"]["affinity"] = {"podAffinity": required}
    # That node may have no room for a second pod of a member's size.
    (container,) = template["spec"]["containers"]
    container["resources"] = container["resources"] | pods.SMALL_REQUESTS
    name = _named_for(owner, "prepare", [token, ordinal])
    return _finite_job(name, {IN_PLACE_LABEL: cluster.cluster}, names.RESTORE_KIND, owner, template)


def _seed_template(
    origin: Origin, blueprint: Blueprint, cluster: Names, ordinal: int, **fields: Any
) -> Json:
    source = origin.source
    place, mounts = pods.place_and_mounts(source, read_only=True)
    mounts[names.DATA_DIR] = {"persistentVolumeClaim": {"claimName": cluster.volume(ordinal)}}
    identity_file = pods.mount_identity(mounts, origin.identity_secret_name)
    is_new = origin.point or identity_file or source.gcs or source.azure
    task = Seed(
        format=2 if is_new or (source.s3 and source.s3.workload_identity) else 1,
        place=place,
        point=origin.point,
        identity_file=identity_file,
        sha256=origin.sha256,
        ca_sha256=origin.ca_sha256 or None,
        name=cluster.pod(ordinal),
        peer_url=cluster.peer_url(ordinal),
        **fields,
    )
    # It runs the members' image, so that the release that will read the data also writes it.
    resources = blueprint.pod_template["spec"]["containers"][0].get("resources", {})
    run = pods.running(task) | {"image": blueprint.image, "resources": resources}
    return pods.template(run, source, mounts, blueprint, cluster.cluster)


def rehearsal_job(
    source: Source, blueprint: Blueprint, cluster: Names, owner: Json, image: str, turn: str
) -> Json:
    """`owner` is the EtcdCluster's metadata. `turn` tells this rehearsal from the one before."""
    rehearsal = blueprint.spec.backup.rehearsal if blueprint.spec.backup else None
    assert rehearsal
    place, mounts = pods.place_and_mounts(source, read_only=True)
    mounts[pods.SCRATCH_DIR] = {"emptyDir": {}}
    task = Rehearse(
        place=place,
        endpoint=cluster.client_url,
        tls_dir=pods.mount_client_secret(mounts, blueprint, cluster.cluster),
        identity_file=pods.mount_identity(mounts, rehearsal.identity_secret_name),
        scratch_dir=pods.SCRATCH_DIR,
    )
    template = _backup_template(task, mounts, blueprint, cluster.cluster, image)
    name = _named_for(owner, "rehearse", [turn, template, rehearsal.timeout_seconds])
    labels = {REHEARSAL_LABEL: cluster.cluster}
    return _finite_job(name, labels, names.KIND, owner, template, rehearsal.timeout_seconds)


def clock_bump(created: datetime) -> int:
    """The bump for members of 0.1.0, which cannot skip revisions: as far as later ones skip."""
    return int((created - _CLOCK_EPOCH).total_seconds()) * _REVISIONS_PER_S


def _persistent_job(verb: str, owner: Json, template: Json) -> Json:
    """A Job that the kubelet retries without end, while it keeps the last failure in view."""
    template["spec"]["restartPolicy"] = "OnFailure"
    spec = {"backoffLimit": 2**31 - 1, "template": template}
    labels = {RESTORE_LABEL: owner["name"]}
    return _job(_named_for(owner, verb, template), labels, names.KIND, owner, spec)


def _named_for(owner: Json, verb: str, content: object) -> str:
    """A name that changes with the content, since a Job cannot be edited."""
    digest = hashlib.sha256(json.dumps([owner["uid"], content], sort_keys=True).encode())
    return f"{owner['name'][:45].replace('.', '-')}-{verb}-{digest.hexdigest()[:8]}"


def _scratch(source: Source) -> Mounts:
    """A plain snapshot on a volume is checked in place, since `kubectl drain` refuses emptyDir."""
    in_place = source.volume and not source.name.endswith(ENCRYPTED)
    return {} if in_place else {pods.SCRATCH_DIR: {"emptyDir": {}}}


def _backup_template(
    task: Task, mounts: Mounts, blueprint: Blueprint, cluster: str, image: str
) -> Json:
    run = pods.running(task)
    return pods.backup_template(run, task.place.source, mounts, blueprint, cluster, image)


def _backup_job(
    backup: Backup, task: Task, mounts: Mounts, blueprint: Blueprint, image: str, timeout_s: int
) -> Json:
    template = _backup_template(task, mounts, blueprint, backup.spec.cluster_name, image)
    name, labels = job_name(backup, task.do), {names.BACKUP_LABEL: backup.name}
    return _finite_job(
        name, labels, names.BACKUP_KIND, backup.body["metadata"], template, timeout_s
    )


def _finite_job(
    name: str,
    labels: dict[str, str],
    kind: str,
    owner: Json,
    template: Json,
    timeout_s: int | None = None,
) -> Json:
    """A Job that ends once its pod has said why it failed."""
    gave_up = {"containerName": pods.CONTAINER, "operator": "In", "values": [GAVE_UP]}
    spec = {
        # The retries are for a pod that is evicted or killed.
        "backoffLimit": 2,
        "podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": gave_up}]},
        "template": template,
    }
    deadline = {"activeDeadlineSeconds": timeout_s} if timeout_s else {}
    return _job(name, labels, kind, owner, spec | deadline)


def _job(name: str, labels: dict[str, str], kind: str, owner: Json, spec: Json) -> Json:
    """`kind` and `owner` are the kind and the metadata of the resource that it works for."""
    reference = {"kind": kind, "name": owner["name"], "uid": owner["uid"], "controller": True}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": {**labels, "app.kubernetes.io/managed-by": names.OPERATOR},
            "annotations": dict(names.NEVER_PRUNED),
            "ownerReferences": [{"apiVersion": names.API_VERSION, **reference}],
        },
        "spec": spec,
    }
