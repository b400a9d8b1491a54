"""EtcdTenants: what the API server refuses, and real control planes that share one cluster."""

import contextlib
import itertools
import json
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509

from petcd.api import errors
from tests.e2e.operator import backups, node
from tests.e2e.operator.cluster import Cluster, manifest
from tests.e2e.operator.conftest import managed_namespace, restricted_namespace
from tests.e2e.operator.test_backup_admission import add_users
from tests.e2e.operator.test_continuous import ask_for_restore, restored
from tests.e2e.operator.test_control_plane import CONFIG_MAPS, creating_objects, names
from tests.e2e.operator.tools import CommandFailed, example, until
from tests.e2e.store.apiserver import ApiError, running_apiserver
from tests.e2e.store.kubeadm import etcd_complaints
from tests.harness.client import Client
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, prefix
from tests.harness.pki import Credentials


def tenant_manifest(name, **spec):
    body = {"apiVersion": "petcd.io/v1alpha1", "kind": "EtcdTenant", "metadata": {"name": name}}
    return body | {"spec": {"clusterName": "e", "prefix": f"/{name}/", **spec}}


class Tenant:
    def __init__(self, namespace, name):
        self.namespace, self.name, self.ref = namespace, name, f"etcdtenant/{name}"

    def create(self, **spec):
        self.namespace.apply(tenant_manifest(self.name, **spec))
        return self

    def status(self):
        text = self.namespace.read(f"etcdtenants/{self.name}", "apis/petcd.io/v1alpha1")
        return json.loads(text)["status"]

    def wait_for(self, reason):
        """The message of its conditions, once they give this reason."""

        def given():
            conditions = self.status().get("conditions", [])
            return [it["message"] for it in conditions if it["reason"] == reason]

        return until(given)[0]

    def secret(self):
        return Cluster(self.namespace).secret(f"{self.name}-etcd-tenant")

    def client(self):
        secret = self.secret()
        return Client(secret["endpoints"].decode(), tls=node.files_of(secret))

    @contextlib.contextmanager
    def mounted(self):
        """A folder that follows the Secret as a kubelet's does: all files change at once."""
        link, stop = Path(tempfile.mkdtemp(dir="/var/lib")) / "mounted", threading.Event()

        def follow():
            held = None
            while not stop.wait(1):
                if (secret := self.secret()) != held:
                    link.with_name("next").symlink_to(node.files_of(secret).ca.parent)
                    link.with_name("next").rename(link)
                    held = secret

        with ThreadPoolExecutor() as pool:
            following = pool.submit(follow)
            try:
                until(link.exists)
                yield link
            finally:
                stop.set()
            following.result()

    @contextlib.contextmanager
    def api_server(self, directory):
        """It knows only the Secret, and all its other flags about etcd are the defaults."""
        directory.mkdir()
        with self.mounted() as folder:
            files = Credentials(folder / "ca.crt", folder / "tls.crt", folder / "tls.key")
            store = [SimpleNamespace(client_url=(folder / "endpoints").read_text())]
            binary, start = shutil.which("kube-apiserver"), (folder / "prefix").read_text()
            with running_apiserver(binary, directory, store, files, None, start) as api:
                yield api


def test_the_api_server_refuses_a_bad_tenant_and_an_adoption_without_the_right():
    with restricted_namespace() as namespace:
        add_users(namespace)
        for bad in ("", "/", "//", "/a", "/a b/"):
            with pytest.raises(CommandFailed, match="each end with a slash"):
                namespace.apply(tenant_manifest("a", prefix=bad))
        with pytest.raises(CommandFailed, match=r"tenants needs auth\.enabled"):
            namespace.apply(manifest("e", tenants={"namespaces": ["team"]}))

        namespace.apply(tenant_manifest("a"), "--as=limited")
        for edit, user, denial in (
            ({"prefix": "/b/"}, "trusted", "prefix cannot change"),
            ({"access": "ReadOnly"}, "trusted", "access cannot change"),
            ({"adoptKeys": True}, "limited", "takes the right to get the Secrets"),
            ({"adoptKeys": True}, "trusted", None),
            ({"quota": {"bytes": "1Gi"}}, "limited", None),
            ({"confineUser": "ann"}, "limited", "takes the right to get the Secrets"),
            ({"clusterNamespace": "default"}, "trusted", "takes the right to get the Secrets"),
        ):
            with pytest.raises(CommandFailed, match=denial) if denial else contextlib.nullcontext():
                namespace.patch("etcdtenant/a", {"spec": edit}, f"--as={user}")


def fill(api):
    """Creates objects until not even the smallest fits, and returns the last refusal."""
    numbers = itertools.count()
    for size in (100_000, 2_000, 1):
        with pytest.raises(ApiError) as refusal:  # noqa: PT012
            for number in itertools.islice(numbers, 100):
                body = {"metadata": {"name": f"filler-{number}"}, "data": {"k": "x" * size}}
                with api.open("POST", CONFIG_MAPS, body):
                    pass
    return str(refusal.value)


def assert_kept_out(intruder, victim):
    theirs = victim.secret()["prefix"].decode()
    with intruder.client() as own, victim.client() as other:
        key = other.get(**prefix(theirs), limit=1).kvs[0].key
        lease, before = other.grant(600).ID, other.get(key).header.revision
        for attempt in (
            lambda: own.get(key),
            lambda: own.get(**EVERYTHING),
            lambda: own.delete(key),
            lambda: own.compact(before),
        ):
            with refused(errors.PermissionDenied):
                attempt()
        watch = own.stream("Watch.Watch").ask(create_request=prefix(theirs))
        assert (watch.canceled, "permission denied" in watch.cancel_reason) == (True, True)
        with refused(errors.LeaseNotFound):
            own.revoke(lease)
        assert other.time_to_live(lease).TTL > 0
        assert other.get(key, revision=before - 1).header.revision >= before


@pytest.mark.soak
@pytest.mark.testbed
def test_two_api_servers_share_a_cluster_and_neither_can_hurt_the_other(tmp_path):
    with (
        restricted_namespace() as team,
        managed_namespace() as namespace,
        contextlib.ExitStack() as stack,
    ):
        namespace.operator.install(watchNamespaces=[namespace.name, team.name])
        spec = {"auth": {"enabled": True}, "tenants": {"namespaces": [team.name]}}
        cluster = Cluster(namespace).create(**spec, tls={"certificateLifetime": "2m"})
        a = Tenant(namespace, "a").create(quota={"bytes": "2Mi"})
        b = Tenant(team, "b").create(clusterNamespace=namespace.name, whenDeleted="Delete")
        for tenant in (a, b):
            tenant.wait_for("Serving")
        processes = cluster.settle().processes()
        apis = [stack.enter_context(it.api_server(tmp_path / it.name)) for it in (a, b)]
        created = [set(), set()]

        with creating_objects(apis[0], created[0]), creating_objects(apis[1], created[1]):
            # The roll makes both connect anew, which their present certificates are too old for.
            held = (x509.load_pem_x509_certificate(it.secret()["tls.crt"]) for it in (a, b))
            end_s = max(each.not_valid_after_utc.timestamp() for each in held)
            until(lambda: time.time() > end_s)
            cluster.edit(extraArgs=["max-txn-ops=256"])
            assert not cluster.settle().processes().items() & processes.items()
        assert [names(api) for api in apis] == created

        assert "database space exceeded" in fill(apis[0])
        assert "the quota of 2097152 bytes" in a.wait_for("QuotaExceeded")
        assert a.status()["usage"]["liveBytes"] > 2_000_000
        apis[1].create(CONFIG_MAPS, "beside-a-full-tenant")
        assert names(apis[1]) == created[1] | {"beside-a-full-tenant"}
        assert b.wait_for("Serving")
        assert cluster.conditions()["Alarm"]["status"] == "False"
        assert_kept_out(a, b)
        assert_kept_out(b, a)
        with apis[0].open("DELETE", f"{CONFIG_MAPS}/filler-0"):
            a.wait_for("Serving")
        apis[0].create(CONFIG_MAPS, "after-a-delete")
        stack.close()

        with b.client() as client:
            watch = client.watch("/b/never-written")
            team.kubectl("delete", b.ref)
            with refused(errors.PermissionDenied):
                assert watch.receive().canceled
                watch.receive()
        assert node.Etcdctl(cluster)("get", "/b/", "--prefix", "--keys-only").strip() == ""
        until(lambda: not team.get("secret/b-etcd-tenant"))


@pytest.mark.soak
@pytest.mark.testbed
def test_cluster_apis_tenant_outlasts_restores_and_a_deleted_one_stays_out(namespace, tmp_path):
    store, wanted, _ = example("control-planes/tenants.yaml")
    store["spec"]["replicas"] = 1
    namespace.apply(store)
    namespace.apply(wanted)
    cluster, tenant = Cluster(namespace, "shared"), Tenant(namespace, "team-a")
    gone = Tenant(namespace, "gone").create(clusterName="shared")
    for each in (tenant, gone):
        each.wait_for("Serving")
    cluster.settle()
    endpoints, ca = tenant.status()["endpoints"], cluster.secret("team-a-etcd")
    assert list(ca) == ["tls.crt"]
    files = node.files_of(
        {"ca.crt": ca["tls.crt"]} | cluster.secret("team-a-apiserver-etcd-client")
    )
    assert etcd_complaints(shutil.which("kubeadm"), tmp_path, [endpoints], files) == []
    machine = node.Etcdctl(cluster, tls=files)
    intruder = node.Etcdctl(cluster, tls=node.files_of(gone.secret()))
    machine("put", "/team-a/k", "v")
    intruder("put", "/gone/k", "v")

    backups.back_up(cluster, "b")
    namespace.kubectl("delete", gone.ref)
    namespace.patch(tenant.ref, {"spec": {"quota": {"bytes": "1Gi"}}})

    def assert_put_right():
        cluster.settle()
        until(lambda: machine.attempt("get", "/team-a/k", "--print-value-only").stdout == "v\n")
        assert "permission denied" in intruder.attempt("get", "/gone/k").stderr
        quotas = namespace.kubectl(
            "exec", "shared-0", "--", "petcd", "ctl", "quota", "list", "-w=json"
        )
        # The cluster's maxQuota is in force, and not the 256Mi of the backup.
        assert str(512 * 2**20) in quotas
        tenant.wait_for("Serving")
        machine("put", "/team-a/k", "after the backup")

    cluster.delete_with_volumes()
    tenant.wait_for("ClusterNotFound")
    cluster.create(**store["spec"], restore={"backupName": "b"})
    assert_put_right()
    ask_for_restore(cluster, "in-place", backupName="b")
    restored(cluster, "in-place")
    assert_put_right()
