"""One cluster of three, with a writer running throughout. Each test leaves it settled."""

import re

import pytest

from petcd import __version__
from tests.e2e.operator import node
from tests.e2e.operator.cluster import EXTRA_ARGS, Cluster
from tests.e2e.operator.conftest import managed_namespace
from tests.e2e.operator.tools import until
from tests.e2e.operator.writer import Writer

PODS = ["e-0", "e-1", "e-2"]


@pytest.fixture(scope="module")
def cluster():
    with managed_namespace() as namespace:
        yield Cluster(namespace).create(extraArgs=EXTRA_ARGS, storage={"size": "16Gi"}).settle()


@pytest.fixture
def operator(cluster):
    return cluster.namespace.operator


@pytest.fixture(scope="module")
def writer(cluster):
    return Writer(cluster)


@pytest.fixture(autouse=True)
def _no_write_is_lost(cluster, writer):
    yield
    cluster.settle()
    writer.check()


def test_a_new_cluster_reports_itself(cluster):
    status, namespace = cluster.status(), cluster.namespace
    assert (status["ready"], status["initialized"], status["replicas"]) == (True, True, 3)
    assert re.fullmatch(rf"https://e\.{namespace.name}\.svc\.[a-z.]+:2379", status["endpoints"])
    assert sorted(m["role"] for m in status["members"]) == ["follower", "follower", "leader"]
    assert {kind: each["status"] for kind, each in cluster.conditions().items()} == {
        "Ready": "True",
        "Alarm": "False",
        "VolumeDeleted": "False",
        "SharedNode": "True",
        "ImageOutdated": "False",
        "UpToDate": "True",
        "Reconciling": "False",
        "Stalled": "False",
    }
    row = namespace.kubectl("get", "petcd", "e", "--no-headers").split()
    assert row[:7] == ["e", "True", "3", "3", status["leader"], "Serving", "UpToDate"]
    assert row[7:9] == [__version__, "False"]
    assert len(cluster.events("Bootstrap")) == 1
    assert namespace.get("pdb/e")["spec"]["minAvailable"] == 2
    assert "finalizers" not in namespace.get(cluster.ref)["metadata"]
    for volume in cluster.volumes().values():
        assert volume["metadata"]["annotations"]["petcd.io/cluster-id"] == status["clusterID"]
    for pod in cluster.pods().values():
        probe = pod["spec"]["containers"][0]["livenessProbe"]
        timing = (probe["initialDelaySeconds"], probe["periodSeconds"], probe["timeoutSeconds"])
        assert (probe["tcpSocket"], timing) == ({"port": 2379}, (90, 30, 5))


def test_extra_args_reach_the_file_the_log_and_the_server(cluster, writer):
    keys = ("quota-backend-bytes", "auto-compaction-mode", "auto-compaction-retention")
    for pod in PODS:
        file, line = cluster.config_file(pod), cluster.startup_line(pod)
        running = cluster.report(pod)["settings"]
        assert [file[key] for key in keys] == [5368709120, "periodic", "5h"]
        assert [line[key] for key in keys] == [5368709120, "periodic", "5h0m0s"]
        assert [running[key] for key in keys] == [5368709120, "periodic", "5h0m0s"]
    assert [view["quota"] for view in writer.look()] == [5368709120] * 3


def test_petcd_ctl_needs_no_flag_in_a_pod(cluster):
    def ctl(pod, *args):
        return cluster.namespace.kubectl("exec", pod, "--", "petcd", "ctl", *args)

    assert "is healthy" in ctl("e-0", "endpoint", "health")
    assert ctl("e-0", "put", "from-ctl", "two words") == "OK\n"
    assert ctl("e-1", "get", "from-ctl") == "from-ctl\ntwo words\n"
    rows = [row.split(", ") for row in ctl("e-2", "member", "list").splitlines()]
    assert sorted(row[2] for row in rows) == PODS
    assert ctl("e-2", "endpoint", "health", "--cluster").count("is healthy") == 3


def test_scaling_to_five_and_back_restarts_nobody(cluster, writer):
    processes, ids = cluster.processes(), cluster.member_ids()
    cluster.scale(5)
    assert len(cluster.settle().member_ids()) == 5
    assert cluster.namespace.get("pdb/e")["spec"]["minAvailable"] == 3
    writer.check()
    cluster.scale(3)
    cluster.settle()
    assert (cluster.processes(), cluster.member_ids()) == (processes, ids)
    until(lambda: sorted(cluster.volumes()) == [f"data-{pod}" for pod in PODS])


@pytest.mark.soak
def test_the_leader_comes_back_from_a_deleted_pod_under_its_id(cluster):
    ids = cluster.member_ids()
    cluster.delete_pods(cluster.status()["leader"])
    assert cluster.settle().member_ids() == ids


def test_a_wiped_volume_rejoins_under_a_new_id(cluster):
    ids = cluster.member_ids()
    cluster.wipe_volumes("e-0")
    cluster.wait_for_new_id("e-0", ids["e-0"])
    assert cluster.member_ids() | {"e-0": ids["e-0"]} == ids
    assert len(cluster.events("Bootstrap")) == 1


def test_a_changed_extra_arg_rolls_one_pod_at_a_time_and_the_leader_last(cluster, writer):
    leader, ids, before = cluster.status()["leader"], cluster.member_ids(), cluster.processes()
    earlier = len(cluster.events("ReplacePod"))
    cluster.edit(extraArgs=["quota-backend-bytes=4294967296", *EXTRA_ARGS[1:]])

    def rolled():
        assert len(cluster.ready_pods()) >= 2
        return cluster.conditions().get("UpToDate", {}).get("status") == "True"

    until(rolled)
    after = cluster.processes()
    assert all(after[pod][0] != before[pod][0] for pod in PODS)
    order = [re.search(r"e-\d", text)[0] for text in cluster.events("ReplacePod")[earlier:]]
    assert (sorted(order), order[-1]) == (PODS, leader)
    assert cluster.events("MoveLeader")
    assert cluster.member_ids() == ids
    assert [view["quota"] for view in writer.look()] == [4294967296] * 3
    assert len(cluster.namespace.items("configmaps", "--selector=petcd.io/cluster=e")) == 3


def test_a_refused_spec_restarts_nobody_and_the_last_good_one_is_still_repaired(cluster):
    namespace, before = cluster.namespace, cluster.processes()
    good = namespace.get(cluster.ref)["spec"]["extraArgs"]
    for argument, cause in [
        ("quota-backend-byes=1", "did you mean quota-backend-bytes?"),
        ("quota-backend-bytes=8G", "a whole number of bytes"),
        ("data-dir=/x", "the operator sets it"),
        ("--initial-cluster-state=new", "the operator manages the membership"),
    ]:
        cluster.edit(extraArgs=[*good, argument])
        message = cluster.wait_for("Stalled", "SpecRefused")["message"]
        assert message.startswith(f'extraArgs[3] "{argument}": ')
        assert cause in message
        until(lambda message=message: message in cluster.events("SpecRefused"))
        conditions = cluster.conditions()
        assert (conditions["Ready"]["status"], conditions["UpToDate"]["status"]) == (
            "True",
            "False",
        )
    namespace.kubectl("delete", "pdb/e")
    until(lambda: namespace.get("pdb/e"))

    cluster.edit(extraArgs=good, tolerations=[{"operater": "Exists"}])
    assert "operater" in cluster.wait_for("Stalled", "SpecRefused")["message"]
    cluster.edit(tolerations=None, priorityClassName="no-such-class")
    assert "no-such-class" in cluster.wait_for("Stalled", "SpecRefused")["message"]
    cluster.edit(priorityClassName=None)
    assert cluster.settle().processes() == before


def test_deleted_objects_are_put_back(cluster):
    namespace, before = cluster.namespace, cluster.processes()
    config_maps = namespace.kubectl("get", "cm", "--selector=petcd.io/cluster=e", "--output=name")
    objects = [
        "service/e-peers",
        "pdb/e",
        "statefulset/e",
        "secret/e-peer-tls",
        *config_maps.split(),
    ]
    namespace.kubectl("delete", *objects, "--cascade=orphan")
    until(lambda: all(namespace.get(each) for each in objects))
    until(lambda: namespace.get("statefulset/e")["status"].get("readyReplicas") == 3)
    assert cluster.settle().processes() == before


def test_edits_are_undone_and_other_controllers_fields_are_left_alone(cluster):
    namespace, before = cluster.namespace, cluster.processes()
    theirs = {"metadata": {"annotations": {"example.com/by": "them"}}}
    image = "/spec/template/spec/containers/0/image"
    edits = {
        "service/e": {"spec": {"sessionAffinity": "ClientIP", "publishNotReadyAddresses": True}},
        "service/e-peers": {"spec": {"ports": [{"name": "peer", "port": 1}]}},
        "pdb/e": {"spec": {"minAvailable": None, "maxUnavailable": 3}},
        "statefulset/e": [{"op": "replace", "path": image, "value": "other:1"}],
    }
    specs = {what: namespace.get(what)["spec"] for what in edits}
    specs["service/e"] |= {
        "sessionAffinity": "ClientIP",
        "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 10800}},
    }
    for what, edit in edits.items():
        namespace.patch(what, theirs)
        namespace.patch(what, edit)
        until(lambda what=what: namespace.get(what)["spec"] == specs[what])
        assert namespace.get(what)["metadata"]["annotations"]["example.com/by"] == "them"
    namespace.patch("service/e", {"spec": {"sessionAffinity": "None"}})
    assert cluster.settle().processes() == before


def test_a_member_restarts_without_the_operator(cluster, operator, writer):
    ids = cluster.member_ids()
    with operator.stopped():
        cluster.delete_pods("e-1")
        assert cluster.report("e-1")["memberID"] == ids["e-1"]
        writer.check()
        before = cluster.processes()
    cluster.namespace.kubectl("delete", "pdb/e")
    until(lambda: cluster.namespace.get("pdb/e"))
    assert (cluster.settle().processes(), cluster.member_ids()) == (before, ids)


@pytest.mark.testbed
def test_the_cluster_s_domain_is_found_without_being_named(cluster):
    assert cluster.status()["endpoints"].endswith(f".svc.{node.domain()}:2379")


@pytest.mark.soak
def test_scaling_to_zero_and_back_keeps_the_members(cluster):
    ids = cluster.member_ids()
    cluster.scale(0)
    cluster.wait_for("UpToDate", "ScaledToZero")
    assert (cluster.pods(), len(cluster.volumes()), cluster.status()["ready"]) == ({}, 3, False)
    cluster.scale(3)
    assert cluster.settle().member_ids() == ids


@pytest.mark.soak
@pytest.mark.testbed
@pytest.mark.parametrize("writes", [60, 2000])
def test_an_emptied_ordinal_0_never_forms_a_second_cluster(cluster, operator, writer, writes):
    """Only its container restarts, so any ticket of its earlier life is still there to replay."""
    old_id, uid = cluster.member_ids()["e-0"], cluster.processes()["e-0"][0]
    with operator.stopped(), node.peers_keep_to_themselves(cluster, "e-1", "e-2"):
        wipe = "rm -r /var/lib/petcd/member && kill 1"
        cluster.namespace.kubectl("exec", "e-0", "--", "sh", "-c", f"({wipe}) >/dev/null 2>&1 &")
        until(lambda: cluster.report("e-0").get("phase") == "empty")
        nonce = cluster.report("e-0")["nonce"]
        for _ in range(writes // 20):
            writer.wait_for_more(20)
        assert writer.put(cluster.url("e-0")) == "UNAVAILABLE"
        assert "e-0" not in cluster.ready_pods()
        assert (cluster.report("e-0")["nonce"], cluster.processes()["e-0"][0]) == (nonce, uid)
    cluster.wait_for_new_id("e-0", old_id)
    assert len(cluster.events("Bootstrap")) == 1
