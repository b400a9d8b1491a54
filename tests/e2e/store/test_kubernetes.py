"""A whole Kubernetes, from API server to kubelet, on one petcd member."""

import json

from tests.harness.binaries import ETCDCTL

# Loopback inside the test bed's own network namespace.
STORE = "http://127.0.0.1:2379"
IMAGE = "localhost/pause:testbed"
WAIT = "--timeout=120s"


def test_a_deployment_comes_up_rolls_and_goes_away(on_node, bed_state):
    def stored(prefix):
        keys = on_node(ETCDCTL, f"--endpoints={STORE}", "get", prefix, "--prefix", "--keys-only")
        return keys.split()

    version = json.loads(on_node("curl", "--fail", "--silent", f"{STORE}/version"))
    assert version["etcdcluster"] == "3.6.0", "the test bed fell back on its own etcd"

    on_node("kubectl", "create", "deployment", "web", f"--image={IMAGE}", "--replicas=3")
    on_node("kubectl", "rollout", "status", "deployment/web", WAIT)
    pods = json.loads(on_node("kubectl", "get", "pods", "--output=json"))["items"]
    assert [pod["status"]["phase"] for pod in pods] == ["Running"] * 3
    assert stored("/registry/pods/default/") == [
        f"/registry/pods/default/{pod['metadata']['name']}" for pod in pods
    ]

    on_node("kubectl", "rollout", "restart", "deployment/web")
    on_node("kubectl", "rollout", "status", "deployment/web", WAIT)
    assert len(stored("/registry/replicasets/default/")) == 2

    on_node("kubectl", "delete", "deployment/web", "--cascade=foreground", WAIT)
    assert stored("/registry/pods/default/") == stored("/registry/replicasets/default/") == []

    event = stored("/registry/events/default/")[0]
    found = json.loads(on_node(ETCDCTL, f"--endpoints={STORE}", "get", event, "--write-out=json"))
    assert found["kvs"][0]["lease"], "events expire by lease"
    assert "Traceback" not in (bed_state / "log/store.log").read_text()
