"""From the last release's chart and image, which scripts/e2e prepares, to this one's."""

import json
import re
import subprocess

import pytest
from pyrage import x25519

from tests.e2e.operator import backups
from tests.e2e.operator.cluster import Cluster
from tests.e2e.operator.conftest import Operator, restricted_namespace
from tests.e2e.operator.pruning import prunable
from tests.e2e.operator.tools import ROOT, CommandFailed, setting, until
from tests.e2e.operator.writer import Writer

pytestmark = [pytest.mark.soak, pytest.mark.testbed]

LAST_CHART = ROOT / ".cache/last-release-source/charts/petcd-operator"
LAST_IMAGE = "petcd:0.1.0"


@pytest.fixture
def operator():
    with restricted_namespace() as home:
        home.helm("install", "petcd-operator", LAST_CHART, "--wait")
        yield Operator(home)
        log = Operator(home).log()
        home.helm("uninstall", "petcd-operator")
    assert "Traceback" not in log, log[-4000:]


@pytest.fixture
def namespace():
    with restricted_namespace() as namespace:
        yield namespace


def images(cluster):
    return {pod["spec"]["containers"][0]["image"] for pod in cluster.pods().values()}


def count_of_writes(cluster):
    command = ("petcd", "ctl", "get", "w/", "--prefix", "--limit=1", "--write-out=json")
    return json.loads(cluster.namespace.kubectl("exec", f"{cluster.name}-0", "--", *command))[
        "count"
    ]


def test_a_cluster_and_its_backup_outlive_the_upgrade_and_then_roll(operator, namespace):
    cluster = Cluster(namespace).create(clusterAPI={"clusterName": "w"}).settle()
    writer = Writer(cluster)
    least = len(writer.acknowledged())
    backups.back_up(cluster, "old")
    most = count_of_writes(cluster)
    processes, members = cluster.processes(), cluster.member_ids()
    secrets = {name: cluster.secret(name) for name in ("e-ca-tls", "w-apiserver-etcd-client")}
    assert prunable(namespace) >= {"Secret/e-ca-tls", "PersistentVolumeClaim/data-e-0"}

    operator.install()
    until(lambda: len(cluster.status()["blueprint"]) < 100 and not prunable(namespace))
    # An edit that concerns no pod. Once it is settled, the new operator has done all that it would.
    cluster.edit(deletionProtection=True)
    assert (cluster.settle().processes(), images(cluster)) == (processes, {LAST_IMAGE})
    assert {name: cluster.secret(name) for name in secrets} == secrets
    assert "ownerReferences" not in namespace.get("secret/w-etcd")["metadata"]

    cluster.edit(image=setting("E2E_IMAGE"))
    # The second runs the last release's launcher and Job from this one's templates.
    restored = [
        Cluster(namespace, name).create(replicas=1, image=image, restore={"backupName": "old"})
        for name, image in (("new", setting("E2E_IMAGE")), ("last", LAST_IMAGE))
    ]
    assert (images(cluster.settle()), cluster.member_ids()) == ({setting("E2E_IMAGE")}, members)
    writer.check()
    for each in restored:
        assert least <= count_of_writes(each.settle()) <= most


def encrypted_backup(namespace):
    keys = {"recipients": [str(x25519.Identity.generate().to_public())]}
    return {
        "schedule": "@daily",
        "destination": backups.create_claim(namespace),
        "encryption": keys,
    }


def test_the_last_operator_cannot_ignore_a_field_of_newer_crds(operator, namespace):
    backup = encrypted_backup(namespace)
    old = Cluster(namespace).create(replicas=1).settle()
    namespace.kubectl(
        "apply", "--server-side", "--force-conflicts", f"--filename={ROOT}/manifests/crd.yaml"
    )
    until(lambda: "recipients" in namespace.kubectl("explain", "etcdcluster.spec", "--recursive"))

    with pytest.raises(CommandFailed, match=r"would ignore backup\.encryption"):
        old.edit(backup=backup)
    new = Cluster(namespace, "new").create(replicas=1, backup=backup)
    assert (
        "would ignore backup.encryption" in new.wait_for("Reconciling", "OperatorError")["message"]
    )
    backups.put_secret(namespace, "s3", {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"})
    s3 = {"endpoint": "https://127.0.0.1:1", "bucket": "bbb", "credentialsSecretName": "s3"}
    backups.request(old, "b", destination={"s3": s3 | {"serverSideEncryption": "AES256"}})
    until(lambda: "would ignore destination.s3" in str(namespace.get("etcdbackup/b")["status"]))
    assert (new.pods(), namespace.items("jobs")) == ({}, [])
    namespace.kubectl("delete", "etcdbackup/b")

    operator.install(crds={"install": False})
    new.settle()
    old.edit(backup=backup)
    until(lambda: len(backups.scheduled(namespace, "Verified")) == 2)
    assert all(each["recipients"] for each in backups.scheduled(namespace, "Verified").values())


def copy_blueprint_back(cluster):
    """Runs the commands of "Going back to 0.1.0", and then again, as one might if in doubt."""
    page = (ROOT / "docs/kubernetes/upgrade.md").read_text()
    (block,) = re.findall(r"(?s)```sh\n(blueprint=.*?)```", page)
    kubectl = f"kubectl --kubeconfig={setting('E2E_KUBECONFIG')} -n {cluster.namespace.name}"
    block = re.sub(r"\be\b", cluster.name, block).replace("kubectl", kubectl)
    subprocess.run(["sh", "-c", block * 2], check=True)


def test_a_rollback_leaves_no_snapshot_unencrypted(operator, namespace):
    plain, sealed = (Cluster(namespace, name).create(replicas=1) for name in ("plain", "sealed"))
    processes = plain.settle().processes()
    sealed.settle()
    operator.install()
    assert {pod["spec"]["containers"][0]["image"] for pod in operator.namespace.items("pods")} == {
        setting("E2E_IMAGE")
    }
    until(lambda: all(len(each.status()["blueprint"]) < 100 for each in (plain, sealed)))
    backup = encrypted_backup(namespace)
    sealed.edit(backup=backup)
    until(lambda: backups.scheduled(namespace, "Verified"))

    operator.namespace.helm("rollback", "petcd-operator", "--wait")
    for each in (plain, sealed):
        each.wait_for("Stalled", "UnreadableStatus")
    assert "encryption" not in sealed.body()["spec"]["backup"]
    copy_blueprint_back(plain)
    assert plain.settle().processes() == processes
    copy_blueprint_back(sealed)
    until(lambda: "format '3'" in sealed.conditions()["Stalled"]["message"])

    operator.install()
    assert "backup.encryption" in sealed.wait_for("Stalled", "FieldsDropped")["message"]
    sealed.edit(image=setting("E2E_IMAGE"))
    sealed.wait_for("Stalled", "FieldsDropped")
    backups.request(sealed, "b")
    assert backups.verified(namespace, "b")["recipients"] == backup["encryption"]["recipients"]
    sealed.edit(backup=backup)
    sealed.settle()
    names = [each["status"].get("fileName", ".age") for each in namespace.items("etcdbackups")]
    assert [name for name in names if not name.endswith(".age")] == []
