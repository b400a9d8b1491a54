"""The fields that 0.1.0 lacks, across an upgrade and a rollback. tests/e2e runs both for real."""

import pytest

from petcd_operator.crd import later_fields, schema
from petcd_operator.kube.resource import Resource
from petcd_operator.tenant.host import Host
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.backup.test_passes import settle
from tests.unit.operator.blueprint.test_blueprint import blueprint
from tests.unit.operator.cluster.test_passes import _quick, cluster_of  # noqa: F401
from tests.unit.operator.cluster.test_standby_spec import body, edit, outcome

PLAIN = {"schedule": "@daily", "destination": {"volume": {"claimName": "b"}}}
KEYS = {"recipients": ["age1" + "q" * 58]}
ENCRYPTED = PLAIN | {"encryption": KEYS}


@pytest.mark.parametrize("path", later_fields.OF_CLUSTER)
def test_each_is_a_field_that_only_a_user_sets(path):
    node = schema.cluster_schema()["properties"]["spec"]
    for key in path.split("."):
        node = node["properties"][key]
    assert "default" not in node


def test_only_a_blueprint_without_them_has_the_format_that_the_first_release_reads():
    formats = [blueprint(backup=each).encode().partition(":")[0] for each in (PLAIN, ENCRYPTED)]
    assert formats == ["1", "3"]


PRUNED = {"laterFields": None}


async def test_a_field_that_older_crds_dropped_stays_in_force_until_it_is_put_back():
    async with cluster_of(body(backup=ENCRYPTED)) as cluster:
        first, _ = await outcome(cluster)
        in_force, message = await edit(cluster, PRUNED, replicas=5, backup={"encryption": None})
        assert (in_force, message.partition(":")[0]) == (first, "backup.encryption")
        in_force, _ = await edit(cluster, backup={"encryption": KEYS})
        assert (in_force.spec.replicas, in_force.spec.backup) == (5, first.spec.backup)


async def test_so_does_one_that_has_a_default():
    async with cluster_of(body(backup=PLAIN | {"earlierRetention": "90d"})) as cluster:
        first, _ = await outcome(cluster)
        assert first.encode().startswith("1:")
        in_force, message = await edit(cluster, PRUNED, backup={"earlierRetention": "30d"})
        assert (in_force, message.partition(":")[0]) == (first, "backup.earlierRetention")


def pruned_cluster(kube, in_force, asked, **status):
    status |= {"ready": True, "clusterID": "c1", "blueprint": blueprint(**in_force).encode()}
    kube.put("EtcdCluster", "e", spec=asked, status=status)


@pytest.mark.parametrize(("listed", "namespaces"), [(None, ["a"]), (["tenants"], [])])
async def test_other_namespaces_lose_their_access_only_by_an_edit(listed, namespaces):
    kube = FakeKube()
    pruned_cluster(kube, {"tenants": {"namespaces": ["a"]}}, {}, laterFields=listed)
    host = await Host.of(kube, Resource(kube, await kube.get("EtcdCluster", "e")))
    assert list(host.terms.namespaces) == namespaces


def test_no_snapshot_is_uploaded_without_the_server_side_encryption_that_was_dropped():
    s3 = {"endpoint": "https://s3.test", "bucket": "bbb", "credentialsSecretName": "s3"}
    in_force, asked = (
        {"backup": PLAIN | {"destination": {"s3": s3 | more}}}
        for more in ({"serverSideEncryption": "AES256"}, {})
    )
    kube = FakeKube()
    for secret in ("s3", "e-client-tls"):
        kube.put(
            "Secret", secret, data={"AWS_ACCESS_KEY_ID": "YQ==", "AWS_SECRET_ACCESS_KEY": "YQ=="}
        )
    pruned_cluster(kube, in_force, asked)
    kube.put("EtcdBackup", "b", spec={"clusterName": "e"})
    assert "serverSideEncryption must be put back" in settle(kube, "b")["conditions"][0]["message"]
    assert not kube.all("Job")


async def test_its_user_may_remove_it():
    async with cluster_of(body(backup=ENCRYPTED)) as cluster:
        await outcome(cluster)
        in_force, _ = await edit(cluster, backup={"encryption": None})
        assert in_force.spec.backup.encryption is None


async def test_a_restore_that_is_done_need_not_be_put_back():
    async with cluster_of(body(backup=PLAIN, restore={"latest": True})) as cluster:
        await outcome(cluster)
        in_force, _ = await edit(cluster, PRUNED | {"clusterID": "c1"}, restore=None)
        assert in_force.spec.restore is None
