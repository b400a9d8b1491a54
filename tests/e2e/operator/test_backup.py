"""Backups and restores, by the manifests that docs/kubernetes/backup.md shows."""

import hashlib
import json
import shlex
import time

import pytest

from petcd.api import errors
from petcd.state.mvcc.skips import clock_revision
from tests.e2e.operator import backups, node
from tests.e2e.operator.backups import put_secret, scheduled
from tests.e2e.operator.cluster import Cluster, manifest
from tests.e2e.operator.tools import CommandFailed, example, until
from tests.harness import snapshots
from tests.harness.binaries import ETCD
from tests.harness.client import Client
from tests.harness.cluster import Cluster as Processes
from tests.harness.seaweed import Account
from tests.harness.waiting import eventually

pytestmark = pytest.mark.testbed


@pytest.fixture
def cluster(namespace):
    return Cluster(namespace, "example")


@pytest.fixture
def connect():
    """A client on the node, with the files that the cluster's client Secret has now."""
    clients = []

    def connect(cluster):
        clients.append(Client(cluster.status()["endpoints"], tls=node.client_files(cluster)))
        # kube-proxy learns of a ready pod a moment after the operator does.
        eventually(clients[-1].status, despite=errors.EtcdError)
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def spec_of(name):
    (body,) = example(f"{name}.yaml")
    return body["spec"]


def no_jobs(namespace):
    return not namespace.items("jobs,pods", "--selector=!petcd.io/cluster")


def allow_one_pod(namespace):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "one-pod"}}
    namespace.apply(quota | {"spec": {"hard": {"pods": "1"}}})
    until(lambda: namespace.get("quota/one-pod").get("status"))


def stalls_on(cluster, cause):
    def stalled():
        found = cluster.conditions().get("Stalled", {})
        return found.get("reason") == "RestoreFailed" and cause in found["message"]

    until(stalled)
    assert not cluster.pods()


def test_backup_brings_a_deleted_cluster_back(cluster, namespace, connect):
    client = connect(cluster.create(replicas=1).settle())
    revision = client.put("kept", "yes").header.revision
    old_id = cluster.status()["clusterID"]
    for body in example("backup-to-volume.yaml"):
        namespace.apply(body)
    status = backups.verified(namespace, "before-upgrade")
    client.put("later", "lost")

    volume = namespace.get("pvc/etcd-backups")["spec"]["volumeName"]
    (file,) = (node.VOLUMES / volume / "example").iterdir()
    assert status["location"] == f"pvc://etcd-backups/example/{file.name}"
    assert status["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    assert (status["revision"], status["sizeBytes"]) == (revision, file.stat().st_size)

    cluster.delete_with_volumes()
    found = cluster.create(replicas=1).wait_for("Stalled", "BackupsFound")["message"]
    assert "EtcdBackup before-upgrade" in found
    assert not cluster.pods()
    floor = clock_revision(time.time())
    client = connect(cluster.create(**spec_of("restore-from-backup"), replicas=1).settle())
    assert (client.kv("kept").value, client.kv("later")) == (b"yes", None)
    assert floor < client.revision() < clock_revision(time.time())
    assert cluster.status()["clusterID"] != old_id
    until(lambda: no_jobs(namespace))


@pytest.mark.soak
def test_schedule_prunes_in_s3_but_never_for_a_failure(cluster, namespace, operator, s3):
    put_secret(namespace, "s3-credentials", s3.admin.as_secret())
    put_secret(namespace, "s3-ca", {"ca.crt": s3.ca})
    plan = spec_of("backup-schedule")["backup"] | {"keep": 1}
    plan["destination"]["s3"] |= {"endpoint": s3.secure_url, "caSecretName": "s3-ca"}

    def files():
        return {key.removeprefix("etcd/example/") for key in s3.keys("etcd/")}

    cluster.create(replicas=1, backup=plan | {"schedule": "@yearly"})
    cluster.wait_for("BackedUp", "BackupVerified")
    ((first, good),) = scheduled(namespace, "Verified").items()
    backups.request(cluster, "by-hand")
    by_hand = backups.verified(namespace, "by-hand")["fileName"]

    wrong = Account(s3.admin.key_id, "not-the-secret")
    put_secret(namespace, "s3-credentials", wrong.as_secret())
    cluster.edit(backup={"schedule": "* * * * *"})
    failure = cluster.wait_for("BackedUp", "BackupFailed", status="False")
    assert "SignatureDoesNotMatch" in failure["message"]
    assert list(scheduled(namespace, "Verified")) == [first]
    assert files() == {good["fileName"], by_hand}

    put_secret(namespace, "s3-credentials", s3.admin.as_secret())
    cluster.wait_for("BackedUp", "BackupVerified")
    cluster.edit(backup={"suspend": True})
    until(lambda: not namespace.get(f"etcdbackup/{first}"))

    def at_rest():
        busy = any(scheduled(namespace, phase) for phase in (None, "Running", "Discarding"))
        return not busy and len(scheduled(namespace, "Verified")) == 1 and no_jobs(namespace)

    until(at_rest)
    (newest,) = scheduled(namespace, "Verified").values()
    assert files() == {newest["fileName"], by_hand}
    assert (
        hashlib.sha256(s3.read(f"etcd/example/{newest['fileName']}")).hexdigest()
        == (newest["sha256"])
    )
    told = json.dumps(namespace.items("etcdclusters,etcdbackups,events")) + operator.log()
    assert not [each for each in (wrong.key_id, wrong.secret, s3.admin.secret) if each in told]

    cluster.delete_with_volumes()
    namespace.kubectl("annotate", "etcdbackup/by-hand", "petcd.io/discard=true")
    until(lambda: not namespace.get("etcdbackup/by-hand"))
    assert files() == {newest["fileName"]}
    assert list(scheduled(namespace, "Verified").values()) == [newest]


def run_command(cluster, message, verb):
    """The kubectl command that a condition's message gives."""
    (command,) = (each for each in message.split("`") if f" {verb} etcdcluster " in each)
    cluster.namespace.kubectl(*shlex.split(command)[1:])


@pytest.mark.soak
def test_lost_cluster_does_not_start_empty_beside_its_backups(cluster, namespace, s3, connect):
    bucket = {"endpoint": s3.url, "bucket": "backups", "prefix": "lost", "forcePathStyle": True}
    destination = {"s3": bucket | {"credentialsSecretName": "s3"}}
    spec = {"replicas": 1, "backup": {"schedule": "@yearly", "destination": destination}}

    def stalled(reason):
        message = cluster.wait_for("Stalled", reason)["message"]
        assert not cluster.pods()
        return message

    put_secret(namespace, "s3", Account(s3.admin.key_id, "not-the-secret").as_secret())
    cluster.create(**spec)
    assert "SignatureDoesNotMatch" in stalled("DestinationUnreadable")
    put_secret(namespace, "s3", s3.admin.as_secret())
    namespace.kubectl("delete", "job", "--selector=petcd.io/restore=example")
    cluster.wait_for("BackedUp", "BackupVerified")
    connect(cluster.settle()).put("kept", "yes")
    backups.request(cluster, "last")
    last = backups.verified(namespace, "last")["location"]

    # As after the loss of the namespace: only the files are left.
    cluster.delete_with_volumes()
    namespace.kubectl("delete", "etcdbackups", "--all")
    cluster.create(**spec)
    message = stalled("BackupsFound")
    assert last in message
    run_command(cluster, message, "patch")
    assert connect(cluster.settle()).kv("kept").value == b"yes"
    cluster.wait_for("BackedUp", "BackupVerified")
    (older,) = scheduled(namespace, "Verified").values()
    cluster.edit(backup={"schedule": "* * * * *"})
    until(lambda: len(scheduled(namespace, "Verified")) > 1)
    cluster.edit(backup={"suspend": True})
    until(lambda: "attempt" not in cluster.status()["backup"])
    newest = max(scheduled(namespace, "Verified"))

    cluster.delete_with_volumes()
    cluster.create(**spec | {"backup": spec["backup"] | {"earlierRetention": "0s", "keep": 1}})
    message = stalled("BackupsFound")
    assert f"EtcdBackup {newest}" in message
    run_command(cluster, message, "annotate")
    assert connect(cluster.settle()).kv("kept") is None
    until(lambda: f"lost/{older['fileName']}" not in s3.keys("lost/"))
    until(lambda: no_jobs(namespace))
    (earlier,) = cluster.status()["backup"]["earlier"]
    assert (earlier["newestName"], earlier["count"]) == (newest, 1)
    assert f"lost/{backups.verified(namespace, newest)['fileName']}" in s3.keys("lost/")


@pytest.mark.soak
def test_backup_that_can_never_start_fails_and_says_why(cluster, namespace):
    volume = backups.create_claim(namespace)
    cluster.create(replicas=1).settle()
    bucket = {
        "endpoint": f"http://{node.ADDRESS}:1",
        "bucket": "b",
        "credentialsSecretName": "absent",
    }
    backups.request(cluster, "no-claim", destination={"volume": {"claimName": "absent"}})
    backups.request(cluster, "no-secret", destination={"s3": bucket})
    backups.request(cluster, "nowhere")
    backups.request(Cluster(namespace, "absent"), "no-cluster", destination=volume)
    allow_one_pod(namespace)
    backups.request(cluster, "no-pod", destination=volume, timeoutSeconds=30)

    for name, cause in {
        "no-claim": "there is no PersistentVolumeClaim absent",
        "no-secret": "there is no Secret absent",
        "nowhere": "EtcdCluster example has no spec.backup",
        "no-cluster": "there is no EtcdCluster absent",
        "no-pod": "exceeded quota: one-pod",
    }.items():
        status = backups.outcome(namespace, name)
        assert (status["phase"], status.get("location")) == ("Failed", None)
        assert cause in status["message"]
    until(lambda: len(cluster.events("BackupFailed")) == 4)
    namespace.kubectl("delete", "quota/one-pod")
    until(lambda: backups.outcome(namespace, "no-pod")["cleanup"] == "Done")
    until(lambda: no_jobs(namespace))


@pytest.mark.soak
@pytest.mark.parametrize("cluster_too", [False, True], ids=["alone", "with-cluster"])
def test_result_that_is_lost_while_the_operator_is_down_is_found_again(
    cluster, namespace, operator, connect, cluster_too
):
    # Not the default user, whom a Job without its cluster would otherwise run as.
    identity = {"runAsUser": 1234, "runAsGroup": 1234, "fsGroup": 1234}
    client = connect(cluster.create(replicas=1, podSecurityContext=identity).settle())
    revision = client.put("k", "before").header.revision
    allow_one_pod(namespace)
    for body in example("backup-to-volume.yaml"):
        namespace.apply(body)
    until(lambda: namespace.items("jobs"))
    with operator.stopped():
        namespace.kubectl("delete", "quota/one-pod")
        namespace.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=180s")
        namespace.kubectl("delete", "pods", "--selector=petcd.io/client-of")
        client.put("k", "after")
        if cluster_too:
            cluster.delete_with_volumes()
    assert backups.verified(namespace, "before-upgrade")["revision"] == revision


@pytest.mark.soak
def test_new_destination_is_tried_at_once_and_again_after_a_failure(cluster, namespace):
    volume = backups.create_claim(namespace)
    cluster.create(replicas=1, backup={"schedule": "@yearly", "destination": volume})
    cluster.wait_for("BackedUp", "BackupVerified")
    cluster.edit(backup={"destination": {"volume": {"claimName": "absent"}}})
    failure = cluster.wait_for("BackedUp", "BackupFailed", status="False")
    assert "there is no PersistentVolumeClaim absent" in failure["message"]
    assert len(scheduled(namespace, "Verified")) == 1
    assert "the next attempt is due at" in failure["message"]

    # The schedule's next time is a year away.
    claim, _ = example("backup-to-volume.yaml")
    namespace.apply(claim | {"metadata": {"name": "absent"}})
    cluster.wait_for("BackedUp", "BackupVerified")
    (earlier,) = cluster.status()["backup"]["earlier"]
    assert (earlier["location"], earlier["count"]) == ("pvc://etcd-backups/", 1)


@pytest.mark.soak
def test_failed_backup_whose_file_is_sound_is_verified_after_all(cluster, namespace):
    cluster.create(replicas=1).settle()
    before = backups.back_up(cluster)
    # As a Job leaves it that ran out of time just after it had written the file.
    failed = {"phase": "Failed", "cleanup": "Pending", "location": None, "sha256": None}
    patch = json.dumps({"status": failed})
    namespace.kubectl("patch", "etcdbackup/b", "--subresource=status", "--type=merge", "-p", patch)
    until(lambda: backups.outcome(namespace, "b")["phase"] == "Verified")
    assert backups.verified(namespace, "b") == before
    until(lambda: no_jobs(namespace))


@pytest.mark.soak
def test_users_and_auth_come_back_with_three_members(cluster, namespace, connect):
    client = connect(cluster.create(replicas=1, auth={"enabled": True}).settle())
    client.call("Auth.UserAdd", name="app", password="password")
    client.put("kept", "yes")
    backups.back_up(cluster)

    heir = Cluster(namespace, "heir").create(auth={"enabled": True}, restore={"backupName": "b"})
    client = connect(heir.settle())
    assert client.call("Auth.AuthStatus").enabled
    assert "app" in client.call("Auth.UserList").users
    assert client.kv("kept").value == b"yes"
    assert heir.status()["readyReplicas"] == 3


@pytest.mark.soak
def test_restore_of_go_etcds_snapshot_stalls_and_heals(cluster, namespace, s3, connect, tmp_path):
    with Processes(tmp_path / "etcd", binary=ETCD) as (old,):
        revision = old.start().wait_ready().client.put("from", "etcd").header.revision
        snapshot = snapshots.save(old, tmp_path / "etcd.db").read_bytes()
    s3.write("old/snapshot.db", snapshot[:-1] + bytes([snapshot[-1] ^ 1]))
    restore = spec_of("restore-from-file")["restore"]
    restore["s3"]["endpoint"] = s3.url

    cluster.create(replicas=1, restore=restore | {"bumpRevision": 1000})
    stalls_on(cluster, "there is no Secret s3-credentials")
    put_secret(namespace, "s3-credentials", s3.admin.as_secret())
    stalls_on(cluster, "s3://backups/old/snapshot.db: it is damaged")
    s3.write("old/snapshot.db", snapshot)

    client = connect(cluster.settle())
    assert (client.kv("from").value, client.revision()) == (b"etcd", revision + 1000)


@pytest.mark.soak
def test_restore_with_a_wrong_path_can_be_corrected(cluster, namespace, connect):
    connect(cluster.create(replicas=1).settle()).put("kept", "yes")
    file = {"claimName": "etcd-backups", "path": backups.back_up(cluster)["fileName"]}

    heir = Cluster(namespace, "heir")
    heir.create(replicas=1, restore={"volume": file | {"path": "typo.db"}})
    stalls_on(heir, "pvc://etcd-backups/typo.db: No such file")
    heir.edit(restore={"volume": file, "bumpRevision": 0})
    client = connect(heir.settle())
    assert (client.kv("kept").value, client.revision()) == (b"yes", 2)


@pytest.mark.soak
def test_api_server_refuses_what_cannot_be_meant(cluster, namespace):
    volume = {"volume": {"claimName": "c"}}
    bucket = {"bucket": "b", "credentialsSecretName": "s"}
    backups.request(cluster, "b", destination=volume)
    for name, destination, why in (
        ("b", {"volume": {"claimName": "d"}}, "spec cannot change"),
        ("c", {}, "give one of volume, s3, gcs and azure"),
        ("c", volume | {"s3": bucket}, "give one of volume, s3, gcs and azure"),
        ("c", {"volume": {"claimName": "c", "folder": "../up"}}, "volume.folder"),
        ("c", {"s3": bucket | {"endpoint": "https://user:word@s3.test"}}, "s3.endpoint"),
        ("c", {"s3": bucket | {"kmsKeyID": "key"}}, "kmsKeyID needs serverSideEncryption"),
        ("c" * 64, volume, "at most 63 characters"),
    ):
        with pytest.raises(CommandFailed, match=why):
            backups.request(cluster, name, destination=destination)
    for restore in ({}, {"backupName": "b", "s3": bucket | {"key": "k"}}):
        with pytest.raises(
            CommandFailed, match="give one of latest, time, revision, backupName, volume, s3, gcs"
        ):
            namespace.apply(manifest("e", restore=restore))
    cluster.create(backup={"schedule": "61 * * * *", "destination": volume})
    assert "bad minute" in cluster.wait_for("Stalled", "SpecRefused")["message"]
