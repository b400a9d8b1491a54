"""The Deployment that runs `petcd backup run` for a cluster. Pure."""

from collections.abc import Collection

from petcd_operator import names
from petcd_operator.backup import pods
from petcd_operator.backup.file_names import continuous_folder
from petcd_operator.backup.tasks import access_flags
from petcd_operator.blueprint import Blueprint
from petcd_operator.crd.model import Json
from petcd_operator.crd.timestamps import duration
from petcd_operator.names import Names
from petcd_operator.tls import authority
from petcd_operator.tls.secret import KEY

KIND = "Deployment"


def body(
    blueprint: Blueprint,
    cluster: Names,
    uid: str,
    image: str,
    ca_files: Collection[str],
    *,
    is_stopped: bool,
) -> Json:
    """`uid` is the EtcdCluster's. `ca_files` are the keys of its CA's Secret, if that is sound."""
    schedule, name = blueprint.spec.backup, cluster.cluster
    assert schedule
    assert schedule.continuous
    source = schedule.destination.file(continuous_folder(name))
    place, mounts = pods.place_and_mounts(source, read_only=False)
    recipients = schedule.encryption.recipients if schedule.encryption else []
    flags = [
        f"--to={place.url(source.name)}",
        f"--retention={duration(schedule.continuous.retention).total_seconds():.0f}s",
        f"--interval={schedule.continuous.interval_seconds}s",
        f"--listen-metrics-url={names.url('0.0.0.0', names.STATUS_PORT)}",
        *access_flags(cluster.client_url, pods.mount_client_secret(mounts, blueprint, name)),
        # What follows an SSH key is a comment, in which a comma would begin another recipient.
        *(f"--recipient={' '.join(key.split()[:2])}" for key in recipients),
    ]
    if recipients and ca_files and pods.has_own_ca(blueprint):
        pods.mount_ca(mounts, blueprint, name)
        present = (file for file in authority.FILES if file in ca_files)
        flags += [f"--include-ca-cert={pods.CLUSTER_CA_DIR}/{file}" for file in present]
        flags.append(f"--include-ca-key={pods.CLUSTER_CA_DIR}/{KEY}")
    run = {
        "command": ["petcd", "backup", "run"],
        # Kubernetes would expand $(NAME) in a user's text.
        "args": [flag.replace("$", "$$") for flag in flags],
        "ports": [{"name": "metrics", "containerPort": names.STATUS_PORT, "protocol": "TCP"}],
        # Not /health, since a restart mends neither the cluster nor the destination.
        "livenessProbe": {
            "httpGet": {"path": "/status", "port": "metrics"},
            "periodSeconds": 30,
            "timeoutSeconds": 10,
        },
    }
    template = pods.backup_template(run, source, mounts, blueprint, name, image)
    selector = {pods.CONTINUOUS_LABEL: name}
    template["metadata"]["labels"] |= selector
    template["spec"]["restartPolicy"] = "Always"
    if source.volume:
        # A restore in place mounts this volume and a member's together.
        template["spec"]["affinity"]["podAffinity"] = pods.near(cluster.selector)
    return {
        "apiVersion": "apps/v1",
        "kind": KIND,
        "metadata": {
            "name": cluster.continuous_backup,
            "namespace": cluster.namespace,
            "labels": cluster.labels,
            "annotations": dict(names.NEVER_PRUNED),
            "ownerReferences": [cluster.owner(uid)],
        },
        "spec": {
            "replicas": 0 if is_stopped else 1,
            "revisionHistoryLimit": 1,
            # A second pod could not mount the volume, or would wait for the first one's line.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": selector},
            "template": template,
        },
    }
