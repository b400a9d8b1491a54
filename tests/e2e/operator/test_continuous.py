"""The continuous backup, and the disasters of the runbook that it is for."""

import contextlib
import shutil
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from pyrage import x25519

from petcd.api import errors
from tests.e2e.operator import backups, node
from tests.e2e.operator.backups import put_secret
from tests.e2e.operator.cluster import Cluster
from tests.e2e.operator.tools import CommandFailed, example, until
from tests.e2e.store.apiserver import ApiError, running_apiserver
from tests.harness.client import Client
from tests.harness.cluster import Cluster as Processes
from tests.harness.pki import Authority
from tests.harness.seaweed import BUCKET
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.testbed, pytest.mark.soak]

NAMESPACES = "/api/v1/namespaces"
SHOP_SETTINGS = f"{NAMESPACES}/shop/configmaps"


@pytest.fixture
def cluster(namespace):
    return Cluster(namespace, "example")


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def ask_for_restore(cluster, name, **spec):
    body = {"apiVersion": "petcd.io/v1alpha1", "kind": "EtcdRestore", "metadata": {"name": name}}
    cluster.namespace.apply(body | {"spec": {"clusterName": cluster.name, **spec}})


def restore_status(cluster, name):
    status = cluster.namespace.get(f"etcdrestore/{name}")["status"]
    return status | {"message": status["conditions"][0]["message"] if "phase" in status else ""}


def outcome(cluster, name):
    until(lambda: restore_status(cluster, name).get("phase") in ("Restored", "Failed"))
    return restore_status(cluster, name)


def restored(cluster, name):
    status = outcome(cluster, name)
    assert status["phase"] == "Restored", status["message"]
    return status


def refusal(cluster, name, **spec):
    ask_for_restore(cluster, name, **spec)
    status = outcome(cluster, name)
    assert status["phase"] == "Failed"
    return status["message"]


def backup_holds(cluster, revision):
    def holds():
        windows = cluster.status()["backup"]["continuous"]["windows"]
        return windows and windows[-1]["lastRevision"] >= revision

    until(holds)


@contextlib.contextmanager
def connected(cluster):
    with Client(cluster.status()["endpoints"], tls=node.client_files(cluster)) as client:
        eventually(client.status, despite=errors.EtcdError)
        yield client


def kept_value(set_aside, directory, key):
    """Starts a member on a copy of the old data, as docs/kubernetes/backup.md says."""
    pki = Authority(directory / "pki")
    with Processes(directory / "old", flags={"force-new-cluster": True}, pki=pki) as alone:
        shutil.copytree(set_aside, alone[0].data_dir / "member")
        alone[0].start()
        with Client(alone[0].client_url, tls=pki.issue("root")) as client:
            return eventually(lambda: client.kv(key), despite=errors.EtcdError).value


def cached_names(api, path):
    """From the API server's cache, which must have noticed a restore by itself."""
    with contextlib.suppress(ApiError):
        return {it["metadata"]["name"] for it in api.get(f"{path}?resourceVersion=0")["items"]}


def delete_namespace(api, name):
    """With the calls of the namespace controller, which this API server lacks."""
    path = f"{NAMESPACES}/{name}"
    with api.open("DELETE", path), api.open("DELETE", f"{path}/configmaps"):
        pass
    with api.open("PUT", f"{path}/finalize", api.get(path) | {"spec": {"finalizers": []}}):
        pass
    until(lambda: name not in cached_names(api, NAMESPACES))


def test_an_api_server_outlives_a_bad_write_and_a_lost_cluster(cluster, namespace, s3, tmp_path):
    key, (manifest,) = x25519.Identity.generate(), example("continuous-backup.yaml")
    spec = manifest["spec"]
    spec["service"] = {"type": "NodePort", "nodePort": 32381}
    spec["backup"]["encryption"]["recipients"] = [str(key.to_public())]
    spec["backup"]["destination"]["s3"] |= {
        "endpoint": s3.secure_url,
        "bucket": BUCKET,
        "caSecretName": "s3-ca",
    }
    put_secret(namespace, "s3-credentials", s3.admin.as_secret())
    put_secret(namespace, "s3-ca", {"ca.crt": s3.ca})
    namespace.apply(manifest)
    cluster.settle().wait_for("ContinuousBackup", "BackupCurrent")
    files, endpoints = node.client_files(cluster), cluster.status()["endpoints"]
    # The API server keeps its files from the first CA, so all of the second must come back.
    spec["tls"] = {"caGeneration": 2}
    namespace.apply(manifest)
    cluster.settle().wait_for("ContinuousBackup", "BackupCurrent")

    store = [SimpleNamespace(client_url=endpoints)]
    with running_apiserver(shutil.which("kube-apiserver"), tmp_path, store, files) as api:
        api.create(NAMESPACES, "shop")
        settings = api.create(SHOP_SETTINGS, "prices")
        # kube-apiserver panics if a restore takes away the key that its first compaction wrote.
        with connected(cluster) as client:
            until(lambda: client.get("compact_rev_key").kvs)
        time.sleep(2)
        second_before = now()
        time.sleep(1)
        delete_namespace(api, "shop")

        pods, began = cluster.processes(), time.monotonic()
        put_secret(namespace, "backup-key", {"identity": str(key)})
        (restore,) = example("restore-in-place.yaml")
        restore["spec"]["time"] = second_before
        namespace.apply(restore)
        print(restored(cluster, "before-the-mistake"), time.monotonic() - began)
        namespace.kubectl("delete", "secret/backup-key")
        until(lambda: "shop" in (cached_names(api, NAMESPACES) or ()))
        assert api.get(f"{SHOP_SETTINGS}/prices") == settings
        assert api.get(f"{NAMESPACES}/shop")["status"]["phase"] == "Active"
        assert cluster.settle().processes() == pods

        api.create(SHOP_SETTINGS, "after-the-restore")
        with connected(cluster) as client:
            backup_holds(cluster, client.revision())
        lines = [it["line"] for it in cluster.status()["backup"]["continuous"]["windows"]]
        assert (lines[0], lines[-1]) == (1, 2)

        cluster.delete_with_volumes()
        namespace.kubectl("delete", "secret/example-ca-tls")
        namespace.apply(manifest)
        stalled = cluster.wait_for("Stalled", "RestoreFailed")
        assert "there is no Secret backup-key" in stalled["message"]
        assert not cluster.pods()
        began = time.monotonic()
        put_secret(namespace, "backup-key", {"identity": str(key)})
        cluster.settle()
        print(cluster.events("Restored"), time.monotonic() - began)
        eventually(
            lambda: api.create(SHOP_SETTINGS, "after-the-loss"), despite=ApiError, timeout_s=180
        )
        everything = {"prices", "after-the-restore", "after-the-loss"}
        until(lambda: cached_names(api, SHOP_SETTINGS) == everything)
    cluster.wait_for("ContinuousBackup", "BackupCurrent")

    # A manifest that does not ask for the latest never starts empty beside it.
    cluster.delete_with_volumes()
    del spec["restore"]
    namespace.apply(manifest)
    found = cluster.wait_for("Stalled", "BackupsFound")["message"]
    assert "the continuous backup in s3://" in found
    assert '{"latest":true}' in found


def test_restores_in_place_from_a_volume(cluster, namespace, operator, tmp_path):
    continuous = {"rehearsal": {"schedule": "@daily"}}
    backup = {"destination": backups.create_claim(namespace), "continuous": continuous}
    cluster.create(backup=backup, auth={"enabled": True}).settle()
    assert "with the hash that" in cluster.wait_for("Rehearsed", "RehearsalPassed")["message"]
    assert "BackedUp" not in cluster.conditions()
    with pytest.raises(CommandFailed, match="create an EtcdRestore"):
        cluster.edit(restore={"revision": 1})
    cluster.edit(restore={"latest": True})
    with connected(cluster) as client:
        good = client.put("k", "good").header.revision
        client.put("k", "bad")
    old_id, pods = cluster.settle().status()["clusterID"], cluster.processes()

    assert "does not hold 2020" in refusal(cluster, "too-early", time="2020-01-01T00:00:00Z")
    assert "had not come" in refusal(cluster, "too-late", time="2200-01-01T00:00:00+01:00")
    assert "has a quorum" in refusal(cluster, "needless", latest=True)
    assert "no EtcdCluster other" in refusal(cluster, "typo", revision=good, clusterName="other")
    assert cluster.status()["clusterID"] == old_id

    # The operator restarts in each phase.
    ask_for_restore(cluster, "r", revision=good)
    for phases in (("Preparing", "Switching"), ("Switching", "Restored")):
        until(lambda phases=phases: restore_status(cluster, "r").get("phase") in phases)
        with operator.stopped():
            print(restore_status(cluster, "r"))
    assert restored(cluster, "r")["revision"] == good
    with connected(cluster.settle()) as client:
        assert (client.kv("k").value, client.kv("k").mod_revision) == (b"good", good)
    assert cluster.processes() == pods

    def set_aside():
        return [it.get("keepUntil") for it in cluster.status()["setAside"]]

    until(lambda: set_aside() == [None] * 3)
    old = node.volume_folder(cluster, "example-0") / "member.set-aside-1"
    assert kept_value(old, tmp_path, "k") == b"bad"
    with pytest.raises(CommandFailed, match="only keepOldData"):
        namespace.patch("etcdrestore/r", {"spec": {"revision": 1}})
    namespace.patch("etcdrestore/r", {"spec": {"keepOldData": False}})
    until(lambda: not set_aside())
    assert not old.exists()
    namespace.kubectl("delete", "etcdrestore/r")
    assert "has been carried out" in refusal(cluster, "r", revision=good)

    # Every volume is lost, and the address and the certificates stay.
    with connected(cluster) as client:
        backup_holds(cluster, client.put("k", "last").header.revision)
    backups.request(cluster, "b")
    backups.verified(namespace, "b")
    with connected(cluster) as client:
        backup_holds(cluster, client.put("k", "after the snapshot").header.revision)
    with operator.stopped():
        cluster.wipe_volumes(*pods)
    assert "EtcdRestore with latest: true" in cluster.wait_for("Stalled", "DataLost")["message"]
    for name, spec, value in (
        ("lost", {"latest": True}, b"after the snapshot"),
        ("snapshot", {"backupName": "b"}, b"last"),
    ):
        ask_for_restore(cluster, name, **spec)
        restored(cluster, name)
        with connected(cluster.settle()) as client:
            assert client.kv("k").value == value

    cluster.edit(backup=None, restore=None)
    until(lambda: not namespace.items("deployments,jobs"))
