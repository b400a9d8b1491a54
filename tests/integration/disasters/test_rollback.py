"""Data directories that are replaced by older copies of themselves."""

import pytest

from tests.harness.waiting import eventually
from tests.integration.disasters.leftovers import copy, forced, kill, serve_on, start, stops

pytestmark = pytest.mark.unlike_etcd_3_5("does not notice, or panics")

ROLLED_BACK = "has been rolled back to an older copy"


@pytest.mark.soak
def test_it_does_not_elect_a_member_that_lacks_writes_and_is_the_one_that_stops(new_cluster):
    cluster = new_cluster(3).start()
    healthy, (behind, old) = cluster.leader(), cluster.followers()
    old.stop()
    put_back = copy(old)
    start([old])
    eventually(lambda: len(behind.logged("peer became active")) == 3)
    behind.kill()
    healthy.client.put("k", "acknowledged")
    kill(cluster)
    put_back()

    behind.start().wait_serving()
    stops(old.start(), ROLLED_BACK)
    assert not behind.logged("elected leader")
    start([healthy])
    serve_on([healthy, behind], k="acknowledged")

    kill(cluster)
    assert forced(old).wait_ready().client.kv("k") is None


def test_a_copy_made_while_it_ran_is_noticed_under_a_new_leader(new_cluster):
    cluster = new_cluster(3).start()
    old, others = cluster.leader(), cluster.followers()
    put_back = copy(old)
    others[0].client.put("k", "acknowledged")
    old.stop()
    put_back()
    stops(old.start(), ROLLED_BACK)
    serve_on(others, k="acknowledged")


@pytest.mark.soak
def test_a_survivor_stays_up_and_keeps_its_data_though_the_old_copy_has_voted(new_cluster):
    cluster = new_cluster(3).start()
    healthy, (behind, old) = cluster.leader(), cluster.followers()
    behind.kill()
    old.stop()
    put_back = copy(old)
    start([old])
    healthy.client.put("k", "acknowledged")
    kill(cluster)
    put_back()
    start([behind, old])
    behind.client.put("k", "another")

    healthy.start()
    stops(old, ROLLED_BACK)
    eventually(lambda: "have committed different entries" in healthy.log())
    assert (healthy.running, healthy.client.status().leader) == (True, 0)
    assert healthy.client.kv("k", serializable=True).value == b"acknowledged"


@pytest.mark.soak
def test_copies_of_all_members_from_different_moments_go_on_from_the_newest(new_cluster):
    cluster = new_cluster(3).start()
    put_backs = []
    for member in cluster:
        member.client.put("k", member.name)
        cluster.agreed_contents()
        member.stop()
        put_backs.append(copy(member))
        start([member])
    kill(cluster)
    for put_back in put_backs:
        put_back()
    cluster.start()
    serve_on(cluster, k=cluster[2].name)


@pytest.mark.soak
def test_two_old_copies_that_have_taken_writes_outvote_the_third_member(new_cluster):
    cluster = new_cluster(3).start()
    *old, newer = cluster
    kill(cluster)
    put_backs = [copy(member) for member in old]
    cluster.start()[0].client.put("k", "abandoned")
    kill(cluster)
    for put_back in put_backs:
        put_back()
    start(old)
    old[0].client.put("k", "since")
    stops(newer.start(), "a majority of the cluster goes on without")
    serve_on(old, k="since")
