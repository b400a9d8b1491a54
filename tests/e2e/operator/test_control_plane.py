"""A second, real kube-apiserver that knows only what Cluster API would hand to a Machine."""

import contextlib
import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.e2e.operator import backups, node
from tests.e2e.operator.cluster import Cluster
from tests.e2e.operator.tools import example, until
from tests.e2e.store.apiserver import ApiError, running_apiserver
from tests.e2e.store.kubeadm import etcd_complaints

pytestmark = pytest.mark.testbed

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


@contextlib.contextmanager
def creating_objects(api, created):
    """Nothing is retried, so one failed request fails the test."""
    stop = threading.Event()

    def create():
        for number in itertools.count():
            api.create(CONFIG_MAPS, f"object-{number}")
            created.add(f"object-{number}")
            if stop.wait(0.2):
                return

    with ThreadPoolExecutor() as pool:
        creating = pool.submit(create)
        try:
            yield
        finally:
            stop.set()
        creating.result()


def names(api, query=""):
    with contextlib.suppress(ApiError):
        return {each["metadata"]["name"] for each in api.get(CONFIG_MAPS + query)["items"]}


@pytest.fixture
def manifest():
    return example("control-planes/kubeadm.yaml")[0]


@pytest.fixture
def cluster(namespace, manifest):
    namespace.apply(manifest)
    return Cluster(namespace, "workload").settle()


@pytest.fixture
def files(cluster, namespace, tmp_path):
    """What Cluster API hands to a Machine. kubeadm must accept it."""
    endpoints = cluster.status()["endpoints"]
    assert endpoints == f"https://{node.ADDRESS}:32379"
    found = namespace.items("secrets", "--selector=cluster.x-k8s.io/cluster-name=workload")
    assert {each["metadata"]["name"]: (each["type"], sorted(each["data"])) for each in found} == {
        "workload-etcd": ("Opaque", ["tls.crt"]),
        "workload-apiserver-etcd-client": ("kubernetes.io/tls", ["tls.crt", "tls.key"]),
    }
    ca = {"ca.crt": cluster.secret("workload-etcd")["tls.crt"]}
    files = node.files_of(ca | cluster.secret("workload-apiserver-etcd-client"))
    assert etcd_complaints(shutil.which("kubeadm"), tmp_path, [endpoints], files) == []
    return files


@pytest.fixture
def api(cluster, files, tmp_path):
    store = [SimpleNamespace(client_url=cluster.status()["endpoints"])]
    with running_apiserver(shutil.which("kube-apiserver"), tmp_path, store, files) as api:
        yield api


def renew_certificates(cluster, files):
    def serial():
        return node.served_certificate(cluster, "workload-0", files).serial_number

    first = serial()
    cluster.edit(tls={"certificateLifetime": "720h"})
    cluster.settle()
    assert serial() != first


def test_an_api_server_works_with_its_files_through_a_renewal(cluster, files, api):
    created = set()
    with creating_objects(api, created):
        renew_certificates(cluster, files)
    assert names(api) == created


@pytest.mark.soak
def test_an_api_server_keeps_its_files_and_flags_through_everything(cluster, manifest, files, api):
    endpoints, created = cluster.status()["endpoints"], set()
    with creating_objects(api, created):
        renew_certificates(cluster, files)
        cluster.edit(tls={"caGeneration": 2})
        before = cluster.settle().processes()

        cluster.edit(extraArgs=["max-txn-ops=256"])
        assert not cluster.settle().processes().items() & before.items()

        leader = cluster.status()["leader"]
        old_id = cluster.member_ids()[leader]
        cluster.wipe_volumes(leader)
        cluster.wait_for_new_id(leader, old_id)
    assert names(api) == created

    backups.back_up(cluster, "b")
    api.create(CONFIG_MAPS, "after-the-backup")
    until(lambda: "after-the-backup" in names(api, "?resourceVersion=0"))
    cluster.delete_with_volumes()
    spec = manifest["spec"] | {"tls": {"caGeneration": 2}, "restore": {"backupName": "b"}}
    cluster.create(**spec).settle()
    assert cluster.status()["endpoints"] == endpoints
    # From its cache, which must have noticed.
    until(lambda: names(api, "?resourceVersion=0") == created)
    api.create(CONFIG_MAPS, "after-the-restore")
    assert names(api) == created | {"after-the-restore"}
