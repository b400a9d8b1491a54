"""Drains and lost nodes. The tests share one cluster, and each leaves it whole and spread."""

import contextlib
import time

import pytest

from tests.e2e.nodes.workers import draining, node
from tests.e2e.operator.tools import run, until

pytestmark = pytest.mark.soak

PROMISED_S = 15


def nodes_of(cluster):
    return {name: pod["spec"].get("nodeName") for name, pod in cluster.pods().items()}


def member_in(zone, cluster, workers):
    (found,) = ((pod, on) for pod, on in nodes_of(cluster).items() if workers.zones[on] == zone)
    return found


def wait_until_whole(cluster):
    until(lambda: len(cluster.ready_pods()) == 3 == cluster.status()["readyReplicas"])
    cluster.settle()


def operators(cluster):
    """The node of each replica that runs and is not being deleted."""
    return {
        pod["metadata"]["name"]: pod["spec"]["nodeName"]
        for pod in cluster.namespace.operator.namespace.items("pods")
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
    }


def lease_holder(cluster):
    lease = cluster.namespace.operator.namespace.get("lease/petcd-operator")
    return lease["spec"].get("holderIdentity")


@pytest.fixture(autouse=True)
def _nothing_is_lost(cluster, workers, writer, control_plane):
    yield
    wait_until_whole(cluster)
    writer.check()
    control_plane.check()
    assert len({workers.zones[on] for on in nodes_of(cluster).values()}) == 3
    assert cluster.conditions()["SharedNode"]["status"] == "False"
    # Two drains at once can leave both in one zone, and then they must move apart unasked.
    until(lambda: len({workers.zones.get(on) for on in operators(cluster).values()} - {None}) == 2)


@pytest.fixture
def tell(capsys):
    def tell(what, seconds):
        with capsys.disabled():
            print(f"\n{what}: {seconds:.1f} s")

    return tell


@pytest.fixture
def suffer(control_plane, tell):
    """Runs `k8s node ...`. The API server's recovery is judged once the test has tidied up."""
    measured = []

    def suffer(*fault, then=lambda: None):
        measured.append(control_plane.seconds_to_answer_after(lambda: (node(*fault), then())))
        tell(f"{' '.join(fault)}, until the API server answered for every kind", measured[-1])
        control_plane.check()

    yield suffer
    assert max(measured, default=0) < PROMISED_S


def test_members_and_operators_spread_over_zones(cluster, workers):
    zones = sorted(workers.zones[on] for on in nodes_of(cluster).values())
    assert zones == ["zone-a", "zone-b", "zone-c"]
    assert len({workers.zones[on] for on in operators(cluster).values()}) == 2


def test_each_node_is_drained_in_turn(cluster, writer):
    ids, placed = cluster.member_ids(), nodes_of(cluster)
    for pod, name in placed.items():
        with draining(name) as drain:
            assert drain.wait() == 0, drain.stderr.read()
            assert cluster.ready_pods() == set(placed) - {pod}
            writer.wait_for_more()
        wait_until_whole(cluster)
    assert (cluster.member_ids(), nodes_of(cluster)) == (ids, placed)


def test_the_budget_holds_the_second_of_two_drains(cluster, writer):
    with contextlib.ExitStack() as stack:
        names = list(nodes_of(cluster).values())[:2]
        drains = {name: stack.enter_context(draining(name)) for name in names}
        (first,) = until(lambda: [name for name in names if drains[name].poll() is not None])
        assert drains.pop(first).returncode == 0
        (second,) = drains.values()
        assert any("disruption budget" in line for line in second.stderr)
        writer.wait_for_more(100)
        assert (second.poll(), len(cluster.ready_pods())) == (None, 2)

        run("kubectl", "uncordon", first)
        assert second.wait() == 0
        assert len(cluster.ready_pods()) == 2


def test_a_zone_is_cut_off_and_healed(cluster, workers, writer, suffer):
    before = cluster.member_ids()
    leader = cluster.status()["leader"]
    zone = workers.zones[nodes_of(cluster)[leader]]
    try:
        suffer("cut", zone)
        assert cluster.ready_pods() == set(before) - {leader}
        writer.wait_for_more()
        cluster.wait_for("Ready", "Degraded")
    finally:
        node("heal", zone)
    wait_until_whole(cluster)
    assert cluster.member_ids() == before


def test_a_member_on_a_node_that_is_off_for_good_is_replaced_on_request(cluster, workers, suffer):
    pod, name = member_in("zone-a", cluster, workers)
    old_id = cluster.member_ids()[pod]
    # The pod is deleted before the operator can mark it. With no kubelet to confirm that, it stays.
    delete = ("delete", "pod", pod, "--wait=false")
    suffer("power-off", name, then=lambda: cluster.namespace.kubectl(*delete))
    way_out = f"annotate pod {pod} petcd.io/replace=true"
    until(lambda: way_out in cluster.conditions()["UpToDate"]["message"])
    assert cluster.member_ids()[pod] == old_id

    # Until Kubernetes has noticed, it would schedule new pods onto the node.
    run("kubectl", "wait", f"node/{name}", "--for=condition=Ready=Unknown", "--timeout=180s")
    cluster.namespace.kubectl("annotate", "pod", pod, "petcd.io/replace=true")
    cluster.wait_for_new_id(pod, old_id)
    assert {name, nodes_of(cluster)[pod]} == {"a1", "a2"}
    workers.remove(name)


def test_the_operators_node_is_lost_in_the_middle_of_a_roll(cluster, suffer, tell):
    until(lambda: len(operators(cluster)) == 2 and lease_holder(cluster) in operators(cluster))
    holder, ids, before = lease_holder(cluster), cluster.member_ids(), cluster.processes()
    name = operators(cluster)[holder]
    assert name in nodes_of(cluster).values()
    cluster.edit(extraArgs=["max-txn-ops=256"])
    until(lambda: cluster.processes() != before)
    lost_at = time.monotonic()
    try:
        suffer("power-off", name)
        until(lambda: lease_holder(cluster) != holder)
        tell("until another replica ran the clusters", time.monotonic() - lost_at)
        cluster.wait_for("Ready", "Degraded")
        serving = {pod: cluster.processes()[pod] for pod in cluster.ready_pods()}
        assert len(serving) == 2

        until(lambda: sum(on != name for on in operators(cluster).values()) == 2)
        tell("until the lost replica ran again elsewhere", time.monotonic() - lost_at)
        # The roll waits, since one more restart would cost the quorum.
        assert cluster.processes().items() > serving.items()
    finally:
        node("power-on", name)
    wait_until_whole(cluster)
    assert cluster.member_ids() == ids
    assert {uid for uid, _ in cluster.processes().values()}.isdisjoint(
        uid for uid, _ in before.values()
    )


def test_a_member_whose_node_is_deleted_is_replaced_unasked(cluster, workers):
    """As when Cluster API replaces a machine: a new node joins, and the old is drained and goes."""
    pod, name = member_in("zone-b", cluster, workers)
    old_id = cluster.member_ids()[pod]
    workers.add(b2="zone-b")
    run("kubectl", "drain", name, "--timeout=180s")
    until(lambda: "Unschedulable" in cluster.conditions()["UpToDate"]["message"])
    assert cluster.member_ids()[pod] == old_id
    workers.remove(name)
    cluster.wait_for_new_id(pod, old_id)
    assert nodes_of(cluster)[pod] == "b2"
