"""Longer stories, for `make soak`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.operator.tools import until
from tests.e2e.operator.writer import Writer

pytestmark = pytest.mark.soak


def test_two_deleted_pods_heal_alone_and_two_wiped_volumes_wait_for_a_person(cluster):
    writer = Writer(cluster.create().settle())
    ids = cluster.member_ids()
    cluster.delete_pods("e-0", "e-1")
    assert cluster.settle().member_ids() == ids
    writer.check()

    survivor = cluster.processes()["e-2"]
    cluster.wipe_volumes("e-0", "e-1")
    cluster.wait_for("Ready", "QuorumLost", status="False")
    assert (cluster.member_ids(), cluster.processes()["e-2"]) == (ids, survivor)
    assert {cluster.report(pod)["phase"] for pod in ("e-0", "e-1")} == {"empty"}


def test_two_wiped_volumes_of_five_rejoin(cluster):
    writer = Writer(cluster.create(replicas=5).settle())
    ids = cluster.member_ids()
    cluster.wipe_volumes("e-0", "e-4")
    cluster.wait_for_new_id("e-0", ids["e-0"])
    cluster.wait_for_new_id("e-4", ids["e-4"])
    writer.check()


def test_resizing_survives_an_operator_that_keeps_dying(cluster, operator):
    writer = Writer(cluster.create(replicas=1).settle())
    reasons = ("AddLearner", "PromoteLearner", "RemoveMember")

    def steps_taken():
        return sum(len(cluster.events(reason)) for reason in reasons)

    def settled():
        return cluster.conditions().get("UpToDate", {}).get("status") == "True"

    for replicas in (3, 1, 3):
        cluster.scale(replicas)
        while not settled():
            taken = steps_taken()
            until(lambda taken=taken: steps_taken() > taken or settled())
            operator.namespace.kubectl("delete", "pods", "--all", "--grace-period=1")
        assert len(cluster.member_ids()) == replicas
        writer.check()
    operator.namespace.kubectl("rollout", "status", "deployment/petcd-operator")


def test_a_pod_that_cannot_be_created_costs_no_quorum(cluster, namespace):
    writer = Writer(cluster.create(replicas=1).settle())
    namespace.kubectl("create", "quota", "full", "--hard=pods=2")
    until(lambda: namespace.get("quota/full")["status"].get("used"))
    cluster.scale(3)
    cluster.wait_for("Reconciling", "WaitingForMember")
    writer.wait_for_more(100)
    assert list(cluster.member_ids()) == ["e-0"]
    cluster.scale(1)
    cluster.settle()
    namespace.kubectl("delete", "quota/full")
    cluster.scale(3)
    cluster.settle()
    writer.check()


def test_the_strictest_liveness_probe_kills_no_waiting_member(cluster, operator):
    liveness = {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 2}
    writer = Writer(cluster.create(liveness=liveness).settle())
    old_id = cluster.member_ids()["e-2"]
    with operator.stopped():
        cluster.wipe_volumes("e-2")
        until(lambda: cluster.report("e-2").get("phase") == "empty")
        # The passing of many probe periods is the subject here.
        time.sleep(20)
    cluster.wait_for_new_id("e-2", old_id)
    assert [restarts for _, restarts in cluster.processes().values()] == [0, 0, 0]
    writer.check()


def test_kept_volumes_are_adopted_even_with_ordinal_0_gone(cluster, namespace):
    writer = Writer(cluster.create().settle())
    namespace.kubectl("delete", cluster.ref, "--cascade=foreground")
    namespace.kubectl("delete", "pvc/data-e-0")
    cluster.create().settle()
    assert len(cluster.events("Bootstrap")) == 1
    writer.check()


def test_a_deleted_or_emptied_stateful_set_comes_back_with_its_members(cluster, namespace):
    writer = Writer(cluster.create().settle())
    ids = cluster.member_ids()
    for command in (("delete", "statefulset/e"), ("scale", "statefulset/e", "--replicas=0")):
        before = cluster.processes()
        namespace.kubectl(*command)
        until(lambda before=before: not cluster.processes().items() & before.items())
        until(lambda: len(cluster.ready_pods()) == 3)
        assert cluster.settle().member_ids() == ids
        writer.check()


def test_a_tug_of_war_over_an_object_does_not_starve_a_wiped_member(cluster, namespace):
    old_id = cluster.create().settle().member_ids()["e-1"]
    stop = threading.Event()

    def tug():
        while not stop.is_set():
            namespace.patch("pdb/e", {"spec": {"minAvailable": 1}})

    with ThreadPoolExecutor() as pool:
        tugging = pool.submit(tug)
        try:
            cluster.wipe_volumes("e-1")
            until(lambda: cluster.member_ids().get("e-1", old_id) != old_id)
        finally:
            stop.set()
        tugging.result()
    until(lambda: namespace.get("pdb/e")["spec"]["minAvailable"] == 2)
    cluster.settle()


def test_an_upgraded_operator_restarts_nobody(cluster, operator):
    before = cluster.create(replicas=1).settle().processes()
    endpoints = cluster.status()["endpoints"]
    operator.install(clusterDomain="other.test")
    cluster.scale(2)
    assert cluster.settle().processes().items() > before.items()
    assert cluster.status()["endpoints"] == endpoints
    operator.install()


def test_an_operator_that_may_not_watch_exits_instead_of_running_deaf(operator):
    namespace = operator.namespace

    def restarts():
        pods = namespace.items("pods")
        return [c["restartCount"] for p in pods for c in p["status"].get("containerStatuses", [])]

    binding = namespace.get("clusterrolebinding/petcd-operator")
    namespace.kubectl("delete", "clusterrolebinding/petcd-operator")
    try:
        namespace.kubectl("delete", "pods", "--all")
        until(lambda: any(restarts()))
        assert "is forbidden" in namespace.kubectl(
            "logs", "deployment/petcd-operator", "--previous"
        )
    finally:
        with operator.stopped():
            del binding["metadata"]["uid"], binding["metadata"]["resourceVersion"]
            namespace.apply(binding)


def test_a_full_store_is_named_and_a_larger_quota_still_rolls_out(cluster):
    cluster.create(extraArgs=["quota-backend-bytes=1"], replicas=1).settle()
    writer = Writer(cluster, first_writes=0)
    assert "NOSPACE" in cluster.wait_for("Ready", "Alarm")["message"]
    cluster.edit(extraArgs=[])
    cluster.settle()
    assert [view["quota"] for view in writer.look()] == [2 * 2**30]
