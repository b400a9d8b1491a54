"""What an earlier operator left in Kubernetes, this one reads whole.

Each release adds stored/VERSION.json: `kubectl get -o json` of petcd's resources, `pvc` and `cm`,
of a restored cluster that uses the fields that are new. stored/in-place/ has the same, of a
cluster with a continuous backup that was restored in place.
"""

import asyncio
import json
from pathlib import Path

import pytest

from petcd import __version__
from petcd.formats.tickets import RestoreOrders
from petcd_operator.backup.record import Backup
from petcd_operator.backup.restore_record import InPlaceRestore
from petcd_operator.blueprint import draft, store
from petcd_operator.cluster.observe import volume_annotations
from petcd_operator.crd import schema
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names
from petcd_operator.tenant.record import Tenant

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def stored(request):
    items = json.loads(request.param.read_text())["items"]
    return lambda kind: [each for each in items if each["kind"] == kind]


def assert_holds(read, written):
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(read[key], value)
    elif isinstance(written, list):
        for pair in zip(read, written, strict=True):
            assert_holds(*pair)
    else:
        assert read == written


def assert_declared(node, value):
    """The API server drops a field that the CRD does not declare."""
    if "properties" in node:
        for key, each in value.items():
            assert_declared(node["properties"][key], each)
    for each in value if "items" in node else ():
        assert_declared(node["items"], each)


def test_this_version_has_its_file():
    assert (STORED / f"{__version__}.json").exists()


def test_a_cluster_opens_whole_and_keeps_its_pods(stored):
    (body,) = stored("EtcdCluster")
    resource = Resource(None, body)
    assert_declared(schema.cluster_schema(), body)
    assert_holds(resource.spec.to_json(), body["spec"])
    assert_holds(resource.status.to_json(), body["status"])

    config_maps = {("ConfigMap", each["metadata"]["name"]): each for each in stored("ConfigMap")}
    found = config_maps
    last = asyncio.run(store.load(None, resource.name, resource.status.blueprint, found))
    assert (last.generation, last.spec) == (resource.generation, resource.spec)
    names = Names(resource.name, "other", "other.test", secure=True)
    scaled = draft(resource.spec.model_copy(update={"replicas": 5}), 99, names, "other:1", last)
    assert (scaled.pod_template, scaled.config_file) == (last.pod_template, last.config_file)


def test_its_volumes_would_be_adopted(stored):
    resource = Resource(None, stored("EtcdCluster")[0])
    kept = volume_annotations.kept(stored("PersistentVolumeClaim"))
    assert (f"{kept.cluster_id:x}", kept.secure) == (resource.status.cluster_id, True)
    assert kept.origin == resource.spec.restore_digest != ""


def test_a_backup_opens_whole_and_leads_to_its_file(stored):
    (body,) = stored("EtcdBackup")
    backup = Backup(None, body)
    assert_declared(schema.backup_schema(), body)
    assert_holds(backup.spec.to_json(), body["spec"])
    assert_holds(backup.status.to_json(), body["status"])
    assert (backup.usable, backup.status.source is not None) == (True, True)


@pytest.mark.parametrize("path", sorted(STORED.glob("in-place/*")), ids=lambda path: path.stem)
def test_a_restore_in_place_opens_whole_and_still_keeps_its_old_data(path):
    found = {each["metadata"]["name"]: each for each in json.loads(path.read_text())["items"]}
    cluster, restore = Resource(None, found["example"]), InPlaceRestore(None, found["r"])
    for read, declared in (cluster, schema.cluster_schema()), (restore, schema.restore_schema()):
        assert_declared(declared, read.body)
        assert_holds(read.spec.to_json(), read.body["spec"])
        assert_holds(read.status.to_json(), read.body["status"])
    assert cluster.status.past_restores == [restore.digest]
    listed = found["example-retired"]["data"]["cluster-ids"].encode()
    assert RestoreOrders.decode(listed).kept == (restore.old_cluster_id,)


def test_a_tenant_opens_whole_and_keeps_its_user_and_its_claim():
    items = json.loads((STORED / "0.2.0.json").read_text())["items"]
    (body,) = (each for each in items if each["kind"] == "EtcdTenant")
    tenant = Tenant(None, body)
    assert_declared(schema.tenant_schema(), body)
    assert_holds(tenant.spec.to_json(), body["spec"])
    assert_holds(tenant.status.to_json(), body["status"])
    assert tenant.user == tenant.status.user
    role = f"petcd:tenant:{tenant.namespace}/team-a:ReadWrite:/team-a/"
    assert (tenant.claim.role, tenant.claim.of_role(role)) == (role, tenant.claim)
