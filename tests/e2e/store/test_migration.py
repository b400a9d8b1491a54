"""A Kubernetes API moves from etcd to petcd and back, through snapshots."""

import json

from tests.e2e.store.apiserver import running_apiserver
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.cluster import Cluster
from tests.harness.messages import EVERYTHING
from tests.harness.waiting import eventually

DEFAULT = "/api/v1/namespaces/default"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
LISTS = (
    "/api/v1/namespaces",
    f"{DEFAULT}/configmaps",
    f"{DEFAULT}/secrets",
    f"{DEFAULT}/services",
    f"{DEFAULT}/events",
    DEPLOYMENTS,
)


def create_objects(api, name):
    """An Event is among them, for its lease."""
    metadata, labels = {"name": name}, {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    about = {"kind": "Deployment", "namespace": "default", "name": name}
    for path, fields in {
        "/api/v1/namespaces": {},
        f"{DEFAULT}/configmaps": {"data": {"large": name * 50_000}},
        f"{DEFAULT}/secrets": {"stringData": {"password": name}},
        f"{DEFAULT}/services": {"spec": {"ports": [{"port": 80}]}},
        f"{DEFAULT}/events": {"involvedObject": about, "reason": "Moved"},
        DEPLOYMENTS: {"spec": {"selector": {"matchLabels": labels}, "template": pod}},
    }.items():
        with api.open("POST", path, {"metadata": metadata, **fields}):
            pass
    api.create(f"{DEFAULT}/configmaps", "gone")
    with api.open("DELETE", f"{DEFAULT}/configmaps/gone"):
        pass


def objects(api):
    return {path: api.get(path)["items"] for path in LISTS}


def stored(client):
    everything = client.get(**EVERYTHING)
    hashed = client.call("Maintenance.HashKV")
    return everything.header.revision, list(everything.kvs), client.leases(), hashed.hash


def use(api, client, name):
    """Returns what the API holds once it has been written to, watched and compacted."""
    version = api.get(f"{DEFAULT}/secrets")["metadata"]["resourceVersion"]
    with api.open("GET", f"{DEFAULT}/secrets?watch=1&resourceVersion={version}") as events:
        create_objects(api, name)
        assert json.loads(events.readline())["object"]["metadata"]["name"] == name
    eventually(lambda: client.call("Maintenance.HashKV").compact_revision > int(version))
    return objects(api)


def test_objects_survive_the_way_from_etcd_to_petcd_and_back(tools, tmp_path):
    file = held = in_store = None
    for name, binary, size in (("first", ETCD, 1), ("second", PETCD, 3), ("third", ETCD, 1)):
        with Cluster(tmp_path / name, size, binary=binary) as cluster:
            client = (
                snapshots.restored(cluster, file, snapshots.KEEP) if file else cluster.start()
            )[0].client
            assert not file or stored(client) == in_store
            with running_apiserver(tools / "kube-apiserver", tmp_path / name, cluster) as api:
                assert not file or objects(api) == held
                held = use(api, client, name)
            # So that the last revision is not the compacted one, which etcd hashes differently.
            client.put("moved from", name)
            in_store = stored(client)
            file = snapshots.save(cluster[0], tmp_path / f"{name}.db")
    assert [item["metadata"]["name"] for item in held[DEPLOYMENTS]] == ["first", "second", "third"]
