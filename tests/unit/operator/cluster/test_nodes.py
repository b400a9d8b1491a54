"""Members on nodes that are shared, silent or deleted."""

import asyncio
from dataclasses import replace

import pytest

from petcd_operator import names
from petcd_operator.cluster import observe
from petcd_operator.cluster.observation import PodProblem
from petcd_operator.cluster.observe.deleted_nodes import with_deleted_nodes
from petcd_operator.cluster.observe.live import LiveObjects
from petcd_operator.cluster.plan import steps
from petcd_operator.cluster.report import conditions
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.kube.client import KubeError
from tests.unit.operator.scenes import member, plan, ready, scene, silent, spec

HOSTNAME = "kubernetes.io/hostname"
PENDING = silent(1, has_started=False, problem=PodProblem("Unschedulable", "0/2 nodes", False))
COMMAND = "kubectl -n ns annotate pod e-1 petcd.io/replace=true"
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


class Kubernetes:
    """Has the node `here`, and one volume whose affinity has a term for each (label, value)."""

    def __init__(self, *terms):
        self._terms = [
            {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
            for key, value in terms
        ]

    async def get(self, kind, name):
        assert (kind, name) == ("PersistentVolume", "pv")
        affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": self._terms}}}
        return {"spec": affinity if self._terms else {}}

    async def select(self, kind, selector):
        return [{"kind": kind}] if selector == f"{HOSTNAME} in (here)" else []


def looked_at(seen, kube):
    claim = {"metadata": {"name": "data-e-1"}, "spec": {"volumeName": "pv"}}
    return asyncio.run(with_deleted_nodes(kube, LiveObjects({}, [], [claim]), seen))


@pytest.mark.parametrize("label", [HOSTNAME, "topology.topolvm.io/node", "openebs.io/nodename"])
def test_a_member_whose_volume_went_with_a_deleted_node_is_replaced(label):
    seen = looked_at(scene(3, PENDING), Kubernetes((label, "gone")))
    assert plan(seen) == steps.RemoveMember(member(1), "its volume's node has been deleted")
    step = plan(replace(seen, members=(member(0), member(2))))
    assert step == steps.Discard(seen.pods[1], seen.volumes[1])


@pytest.mark.parametrize(
    "terms",
    [
        [(HOSTNAME, "here")],
        [(HOSTNAME, "gone"), (HOSTNAME, "here")],
        [("topology.kubernetes.io/zone", "without-nodes")],
        [],
    ],
    ids=["cordoned or off", "a replica is left", "a zone's disk", "usable anywhere"],
)
def test_a_volume_that_may_be_used_again_is_kept_and_the_way_out_is_named(terms):
    step = plan(looked_at(scene(3, PENDING), Kubernetes(*terms)))
    assert step.reason == "WaitingForMember"
    assert COMMAND in step.message


def test_without_the_right_to_read_volumes_a_person_decides():
    class Refusing:
        async def get(self, kind, name):
            raise KubeError(403, "forbidden")

    assert COMMAND in plan(looked_at(scene(3, PENDING), Refusing())).message


def test_a_deleted_node_releases_nothing_without_a_quorum():
    seen = looked_at(scene(3, PENDING, silent(2), leader=None), Kubernetes((HOSTNAME, "gone")))
    assert plan(seen).reason == "NoQuorum"


def observed(pod_conditions, grace_ends=None, revision="new"):
    labels = {"controller-revision-hash": revision}
    metadata = {"name": "e-1", "uid": "u", "resourceVersion": "1", "labels": labels}
    metadata |= {"deletionTimestamp": grace_ends} if grace_ends else {}
    body = {"metadata": metadata, "spec": {}, "status": {"conditions": pod_conditions}}
    return observe._pod(1, body, "new", [])


def readiness(*, pod, containers):
    return [
        {"type": "Ready", "status": str(pod)},
        {"type": "ContainersReady", "status": str(containers)},
    ]


@pytest.mark.parametrize("grace_ends", [None, FUTURE])
def test_the_operators_own_mark_is_not_taken_for_the_kubelets_word(grace_ends):
    condition = {"type": "Ready", "status": "False", "reason": names.UNREACHABLE_REASON}
    step = plan(scene(3, observed([condition], grace_ends, revision="old")))
    assert step.reason == "WaitingForMember"
    assert "e-1 is on a node that does not answer" in step.message
    assert COMMAND in step.message


@pytest.mark.parametrize(
    ("pod_conditions", "grace_ends", "is_named"),
    [
        pytest.param(readiness(pod=True, containers=True), PAST, True, id="deleted at once"),
        pytest.param(readiness(pod=False, containers=False), PAST, True, id="unready before"),
        pytest.param(readiness(pod=False, containers=True), None, True, id="marked by Kubernetes"),
        pytest.param(readiness(pod=True, containers=True), FUTURE, False, id="stopping in time"),
        pytest.param(readiness(pod=False, containers=False), None, False, id="its kubelet's word"),
        pytest.param([], None, False, id="new"),
    ],
)
def test_the_way_out_is_named_for_a_lost_node_whose_pod_the_operator_did_not_mark(
    pod_conditions, grace_ends, is_named
):
    step = plan(scene(3, observed(pod_conditions, grace_ends)))
    assert (step.reason, COMMAND in step.message) == ("WaitingForMember", is_named)


def test_a_pod_that_answers_is_not_taken_to_be_on_a_lost_node():
    """A readiness gate also keeps a pod unready while its containers are ready."""
    gated = replace(observed(readiness(pod=False, containers=True)), report=ready(1).report)
    step = plan(scene(3, gated))
    assert (step.reason, COMMAND in step.message) == ("WaitingForMember", False)


@pytest.mark.parametrize(
    ("nodes", "crowd"),
    [
        ("abc", ""),
        ("aba", "e-0, e-2"),
        ("aabbc", ""),
        ("aabca", "e-0, e-1, e-4"),
        ("aa", ""),
        (["", "", "a"], ""),
    ],
)
def test_a_node_that_the_quorum_depends_on_is_reported(nodes, crowd):
    seen = scene(len(nodes), *(ready(n, node_address=node) for n, node in enumerate(nodes)))
    shared, _, message = conditions.health(spec(), seen, ClusterStatus())["SharedNode"]
    assert (shared, message.partition(" run on")[0]) == (bool(crowd), crowd)
