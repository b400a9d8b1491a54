"""Whole passes over an EtcdCluster, through the cache, where a wrong step would cost the most."""

import contextlib
import json
from dataclasses import replace

import pytest
from aiohttp import web

from petcd.formats.tickets import Phase, Report
from petcd_operator import names
from petcd_operator.blueprint import Blueprint, Defaults, store
from petcd_operator.cluster import members
from petcd_operator.cluster.reconcile import ClusterReconciler
from petcd_operator.kube import cache, watches
from petcd_operator.kube.client import Kube
from petcd_operator.runtime import workers
from tests.unit.operator.kube.server import NAMESPACE, running, serving, until
from tests.unit.operator.test_stored import STORED

OURS = {names.CLUSTER_LABEL: "e", "controller-revision-hash": "first"}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(cache, "RECHECK_S", 1e9)
    monkeypatch.setattr(watches, "PROBE_S", 0.05)


class Cluster:
    """Its pods have no address, so nothing is dialled. No watch tells of any change."""

    def __init__(self, server, kube):
        self.server = server
        self.kube = kube
        self._reconciler = ClusterReconciler(
            Defaults("petcd:new", "cluster.local"), None, kube, "e"
        )
        server.losing_events = True
        server.intercept = lambda request: None if request.method == "GET" else self._write(request)

    def store(self, plural, body):
        self.server.put(plural, name := body["metadata"]["name"])
        stamped = self.server.objects[plural, name]["metadata"]
        version = {"resourceVersion": stamped["resourceVersion"]}
        created = {"creationTimestamp": "2026-01-01T00:00:00Z"}
        stored = body | {"metadata": stamped | created | body["metadata"] | version}
        if plural == "statefulsets":
            stored["status"] = {"observedGeneration": 1, "updateRevision": "first"}
        self.server.objects[plural, name] = stored
        return stored

    def status(self):
        return self.server.objects["etcdclusters", "e"]["status"]

    async def run_until_quiet(self):
        for _ in range(30):
            before = len(self.server.calls)
            await workers._run_pass(self._reconciler, self.kube.cache)
            if len(self.server.calls) == before:
                return
        raise AssertionError([(call.method, call.path) for call in self.server.calls[-20:]])

    async def _write(self, request):
        plural, *rest = request.path.partition(f"/{NAMESPACE}/")[2].split("/")
        body = json.loads(await request.read())
        if "dryRun" in request.query or plural == "events":
            return web.json_response(body)
        if request.method == "DELETE":
            return web.json_response(self.server.objects.pop((plural, rest[0])))
        if "merge-patch" in request.content_type:
            body = merged(self.server.objects[plural, rest[0]], body)
        return web.json_response(self.store(plural, body))


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = (old or {}) | {key: merged((old or {}).get(key), each) for key, each in patch.items()}
    return {key: each for key, each in new.items() if each is not None}


@contextlib.asynccontextmanager
async def cluster_of(body):
    async with serving() as (server, api):
        heard = watches.Watches(api, [NAMESPACE])
        async with running(heard.run()):
            needed = [heard.covering(kind, NAMESPACE, OURS) for kind in watches._LABELS]
            await until(lambda: all(watch.working for watch in needed))
            with cache.Cache(api, heard, NAMESPACE, lambda: None) as kept:
                cluster = Cluster(server, Kube(kept, NAMESPACE))
                cluster.store("etcdclusters", body)
                yield cluster


@pytest.mark.parametrize("formed_meanwhile", [False, True])
async def test_a_stale_cache_starts_no_second_cluster(formed_meanwhile, monkeypatch):
    async def wiped(network, pod):
        return replace(pod, report=Report(pod.uid, Phase.EMPTY, nonce="now"))

    spec = {"replicas": 1, "tls": {"enabled": False}}
    body = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": "e"}}
    async with cluster_of(body | {"spec": spec}) as cluster:
        cluster.server.put("pods", "e-0", OURS, spec={})
        await cluster.run_until_quiet()
        if formed_meanwhile:
            status = cluster.status() | {"clusterID": "c1"}
            cluster.store("etcdclusters", body | {"spec": spec, "status": status})
        monkeypatch.setattr(members, "with_report", wiped)
        await cluster.run_until_quiet()
        annotations = cluster.server.objects["pods", "e-0"]["metadata"]["annotations"]
        assert (names.TICKET_ANNOTATION in annotations) != formed_meanwhile


async def test_a_cluster_of_the_first_release_keeps_its_pod_template_and_its_id():
    items = json.loads((STORED / "0.1.0.json").read_text())["items"]
    (body,) = (each for each in items if each["kind"] == names.KIND)
    before = Blueprint.decode(body["status"]["blueprint"])
    async with cluster_of(body) as cluster:
        await cluster.run_until_quiet()
        objects, status = cluster.server.objects, cluster.status()
        assert objects["statefulsets", "e"]["spec"]["template"] == before.pod_template
        assert objects["configmaps", before.config_map]["data"] == {
            names.CONFIG_KEY: before.config_file
        }
        assert await store.load(cluster.kube, "e", status["blueprint"]) == before
        for field in ("clusterID", "defaultImage", "image", "clusterDomain", "caGeneration"):
            assert status[field] == body["status"][field]
