"""Clusters that are restored or founded anew while members of the old one are still around."""

import pytest

from tests.harness import snapshots
from tests.harness.soak import in_soak
from tests.harness.waiting import eventually
from tests.integration.disasters.leftovers import (
    LENIENT,
    acknowledged_until_exit,
    forced,
    grow,
    kill,
    serve_on,
    start,
    stops,
    wipe,
)

pytestmark = pytest.mark.unlike_etcd_3_5("lets the odd one out run on")

ODD_ONE_OUT = "a majority of the cluster goes on without this member's data"


def saved_and_lost(cluster, tmp_path):
    """A snapshot in which k is "saved". The members, all down, hold "later"."""
    client = cluster.leader().client
    client.put("k", "saved")
    path = snapshots.save(cluster.leader(), tmp_path / "db")
    client.put("k", "later")
    cluster.agreed_contents()
    kill(cluster)
    return path


def restore(members, path, *flags):
    for member in members:
        wipe(member)
        snapshots.restore_member(member, path, *flags)


@pytest.mark.parametrize("stale_starts", ["first", in_soak("last")])
def test_two_restored_members_serve_on_and_the_stale_third_stops(
    new_cluster, tmp_path, stale_starts
):
    cluster = new_cluster(3).start()
    *restored, stale = cluster
    restore(restored, saved_and_lost(cluster, tmp_path))
    if stale_starts == "first":
        stale.start().wait_serving()
    start(restored)
    if stale_starts == "last":
        stale.start()
    stops(stale, ODD_ONE_OUT)
    serve_on(restored, k="saved")

    kill(restored)
    assert forced(stale).wait_ready().client.kv("k").value == b"later"


@pytest.mark.soak
def test_the_same_snapshot_is_restored_again_beside_a_member_of_its_first_restore(
    new_cluster, tmp_path
):
    cluster = new_cluster(3).start()
    *restored, stale = cluster
    restore(cluster, path := saved_and_lost(cluster, tmp_path))
    cluster.start()[0].client.put("k", "first life")
    cluster.agreed_contents()
    kill(restored)
    restore(restored, path)
    start(restored)
    stops(stale, ODD_ONE_OUT)
    serve_on(restored, k="saved")


@pytest.mark.soak
def test_a_restore_under_another_token_stops_the_stale_member_too(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    *restored, stale = cluster
    restore(restored, saved_and_lost(cluster, tmp_path), "--initial-cluster-token=new")
    stale.start()
    start(restored)
    stops(stale, "cluster ID mismatch")
    serve_on(restored, k="saved")


@pytest.mark.soak
def test_one_restored_member_stops_and_the_two_old_ones_serve_on(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    *old, restored = cluster
    restore([restored], saved_and_lost(cluster, tmp_path))
    restored.start()
    start(old)
    stops(restored, ODD_ONE_OUT)
    serve_on(old, k="later")


@pytest.mark.soak
def test_founders_restored_from_different_snapshots_never_form_one_cluster(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    *alike, odd = cluster
    earlier = snapshots.save(odd, tmp_path / "earlier")
    restore(alike, saved_and_lost(cluster, tmp_path))
    restore([odd], earlier)
    odd.start()
    start(alike)
    stops(odd, "the same snapshot")
    serve_on(alike, k="saved")


@pytest.mark.soak
def test_a_founder_that_was_wiped_but_not_restored_gets_the_restored_data(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    *restored, empty = cluster
    restore(restored, saved_and_lost(cluster, tmp_path))
    wipe(empty)
    start(restored)
    start([empty])
    assert cluster.agreed_contents()[b"k"].value == b"saved"


def test_a_founder_that_began_empty_gives_way_to_a_restored_one(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    restored, empty, _ = cluster
    restore([restored], saved_and_lost(cluster, tmp_path))
    wipe(empty)
    empty.start()
    eventually(lambda: empty.logged("failed to reach the peer"))
    restored.start()
    stops(empty, "was founded empty")
    wipe(empty)
    empty.start().wait_ready()
    serve_on([restored, empty], k="saved")


@pytest.mark.soak
def test_a_cluster_founded_anew_serves_on_when_an_old_member_returns(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    *new, stale = cluster
    saved_and_lost(cluster, tmp_path)
    for member in new:
        wipe(member)
    start(new)
    stops(stale.start(), ODD_ONE_OUT)
    serve_on(new, k=None)


def test_a_wiped_lone_founder_acknowledges_nothing(new_cluster):
    cluster = new_cluster(1, flags=LENIENT).start()
    grow(cluster, 2)
    founder, *others = cluster
    founder.client.put("k", "v")
    cluster.agreed_contents()
    founder.kill()
    wipe(founder)
    assert acknowledged_until_exit(founder.start()) == 0
    stops(founder, "has already been bootstrapped")
    assert not founder.logged("ready to serve client requests")
    serve_on(others, k="v")


@pytest.mark.soak
def test_a_lone_founder_restored_beside_its_running_cluster_stops_until_it_is_forced(
    new_cluster, tmp_path
):
    cluster = new_cluster(1, flags=LENIENT).start()
    grow(cluster, 2)
    founder, *old = cluster
    restore([founder], saved_and_lost(cluster, tmp_path))
    start([founder])
    start(old)
    stops(founder, ODD_ONE_OUT)
    assert acknowledged_until_exit(founder.start()) == 0
    serve_on(old, k="later")

    kill(old)
    serve_on([forced(founder).wait_ready()], k="saved")


def test_one_of_three_founders_that_is_restored_alone_acknowledges_nothing(new_cluster, tmp_path):
    cluster = new_cluster(3).start()
    alone, *old = cluster
    alone.flags["initial-cluster"] = f"{alone.name}={alone.peer_url}"
    restore([alone], saved_and_lost(cluster, tmp_path))
    start(old)
    assert acknowledged_until_exit(alone.start()) == 0
    stops(alone, ODD_ONE_OUT)
    serve_on(old, k="later")
