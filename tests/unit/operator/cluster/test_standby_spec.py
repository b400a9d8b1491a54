"""Which edits of spec.standby come into force, in whole passes over an EtcdCluster."""

import base64
import re

import pytest
import yaml

from petcd_operator import names
from petcd_operator.blueprint import standby, store
from petcd_operator.crd.spec import SpecRefused
from petcd_operator.crd.standby import StandbySpec
from tests.harness.pki import Authority
from tests.unit.operator.cluster.test_passes import _quick, cluster_of, merged  # noqa: F401
from tests.unit.operator.scenes import NAMES

HTTP, HTTPS = ["http://old:2379"], ["https://old:2379"]
FENCED = {
    "type": "Alarm",
    "status": "True",
    "reason": "Fenced",
    "message": "",
    "lastTransitionTime": "2026-01-01T00:00:00Z",
    "observedGeneration": 1,
}


def body(**spec):
    head = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": "e"}}
    return head | {"spec": {"tls": {"enabled": False}, **spec}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    pair = Authority(tmp_path_factory.mktemp("pki")).issue("root")
    paths = {"ca.crt": pair.ca, "tls.crt": pair.cert, "tls.key": pair.key}
    texts = {"username": b"admin\n", "password": b"secret"}
    return {name: path.read_bytes() for name, path in paths.items()} | texts


def put_secret(cluster, files):
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    cluster.store("secrets", {"metadata": {"name": "old"}, "data": data})


async def outcome(cluster):
    """The blueprint in force, and the message of UpToDate."""
    await cluster.run_until_quiet()
    status = cluster.status()
    (message,) = (it["message"] for it in status["conditions"] if it["type"] == "UpToDate")
    return await store.load(cluster.kube, "e", status.get("blueprint")), message


async def edit(cluster, status=None, **spec):
    old = cluster.server.objects["etcdclusters", "e"]
    raised = {"generation": old["metadata"]["generation"] + 1}
    cluster.store(
        "etcdclusters", merged(old, {"metadata": raised, "spec": spec, "status": status or {}})
    )
    # No watch tells of the edit, so a reconciler that has just started must find it.
    async with cluster_of(cluster.server.objects["etcdclusters", "e"]) as later:
        for (plural, _), each in cluster.server.objects.items():
            later.store(plural, each)
        return await outcome(later)


async def test_the_secret_becomes_options_and_a_mount_and_promote_restarts_no_pod(files):
    async with cluster_of(body(standby={"endpoints": HTTPS, "secretName": "old"})) as cluster:
        put_secret(cluster, files)
        first, _ = await outcome(cluster)
        config = yaml.safe_load(first.config_file)
        assert {key: it for key, it in config.items() if key.startswith("standby")} == {
            "standby-of": "https://old:2379",
            "standby-cacert": "/etc/petcd/standby/ca.crt",
            "standby-cert": "/etc/petcd/standby/tls.crt",
            "standby-key": "/etc/petcd/standby/tls.key",
            "standby-user": "admin",
            "standby-password-file": "/etc/petcd/standby/password",
        }
        mounted = {"name": "petcd-standby", "secret": {"secretName": "old"}}
        assert mounted in first.pod_template["spec"]["volumes"]
        later, _ = await edit(cluster, standby={"promote": True})
        assert (later.spec.standby.promote, later.pod_template) == (True, first.pod_template)

        put_secret(cluster, files | {"username": b"other"})
        assert 'standby-user: "other"' in (await edit(cluster))[0].config_file


@pytest.mark.parametrize(
    ("endpoints", "keys", "complaint"),
    [
        (HTTPS, "", "lacks ca.crt, tls.crt, tls.key"),
        (HTTPS, "ca.crt tls.crt", "lacks tls.key"),
        (HTTPS, "ca.crt tls.crt tls.key username", "lacks password"),
        (HTTPS, "username password", "lacks ca.crt"),
        (HTTP, "ca.crt tls.crt tls.key", "write https://"),
        (HTTP + HTTPS, "", "all with https"),
        (["old:2379"], "", 'endpoints[0] "old:2379"'),
        (["http://e:2379"], "", "that is this cluster"),
    ],
)
def test_what_is_missing_is_named(files, endpoints, keys, complaint):
    asked = StandbySpec(endpoints=endpoints, secret_name="old")
    with pytest.raises(SpecRefused, match=re.escape(complaint)):
        standby.options(asked, NAMES, {key: files[key] for key in keys.split()})


@pytest.mark.parametrize(
    ("endpoints", "keys", "complaint"),
    [
        (HTTPS, None, 'there is no Secret "old"'),
        (HTTPS, "ca.crt tls.crt", "lacks tls.key"),
        ([], "username password", "a new cluster needs them"),
    ],
)
async def test_a_refused_standby_does_not_start(files, endpoints, keys, complaint):
    async with cluster_of(body(standby={"endpoints": endpoints, "secretName": "old"})) as cluster:
        if keys is not None:
            put_secret(cluster, {key: files[key] for key in keys.split()})
        blueprint, message = await outcome(cluster)
        assert (blueprint, ("statefulsets", "e") in cluster.server.objects) == (None, False)
        assert complaint in message


async def test_a_key_that_is_not_the_certificates_is_named(files):
    async with cluster_of(body(standby={"endpoints": HTTPS, "secretName": "old"})) as cluster:
        put_secret(cluster, files | {"tls.crt": files["ca.crt"]})
        blueprint, message = await outcome(cluster)
        assert (blueprint, "tls.key" in message) == (None, True)


@pytest.mark.soak
async def test_a_cluster_with_data_takes_a_source_only_once_it_is_fenced():
    async with cluster_of(body() | {"status": {"clusterID": "c1"}}) as cluster:
        first, _ = await outcome(cluster)
        kept, message = await edit(cluster, standby={"endpoints": HTTP})
        assert (kept, "data of its own" in message) == (first, True)
        rolled, _ = await edit(cluster, {"conditions": [FENCED]})
        assert rolled.spec.standby.endpoints == HTTP


@pytest.mark.soak
async def test_it_can_be_removed_only_after_the_promotion():
    async with cluster_of(body(standby={"endpoints": HTTP})) as cluster:
        first, _ = await outcome(cluster)
        kept, message = await edit(cluster, standby=None)
        assert (kept, "cannot be removed" in message) == (first, True)
        plain, _ = await edit(cluster, {"standby": {"state": "Promoted"}})
        assert "standby" not in plain.config_file


async def test_extra_args_cannot_make_a_standby():
    async with cluster_of(body(extraArgs=["standby-of=http://old:2379"])) as cluster:
        assert "use spec.standby" in (await outcome(cluster))[1]
