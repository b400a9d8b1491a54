"""force-new-cluster, when it is needless, forgotten, or set on more than one member."""

import pytest

from tests.harness.waiting import eventually
from tests.integration.disasters.leftovers import (
    LENIENT,
    forced,
    grow,
    kill,
    serve_on,
    stops,
)

pytestmark = pytest.mark.unlike_etcd_3_5("splits the cluster")


def test_it_is_refused_beside_a_quorum_and_changes_nothing(new_cluster):
    cluster = new_cluster(3).start()
    member, *others = cluster
    member.client.put("k", "v")
    member.kill()
    stops(forced(member), "has a quorum without this member")
    serve_on(others, k="v")
    assert len(member.start().wait_ready().client.members()) == 3


def test_left_in_the_flags_it_does_not_drop_the_members_that_have_joined(new_cluster):
    cluster = new_cluster(1, flags=LENIENT).start()
    member = cluster[0]
    member.client.put("k", "v")
    member.flags["force-new-cluster"] = "true"
    revisions = []
    for _ in range(2):
        member.kill()
        revisions.append(member.start().wait_ready().client.revision())
    assert revisions[0] == revisions[1]
    grow(cluster, 2)

    kill(cluster)
    stops(member.start(), "still set from an earlier start")
    del member.flags["force-new-cluster"]
    serve_on(cluster.start(), k="v")


@pytest.mark.soak
def test_set_on_every_member_it_makes_one_cluster_at_most(new_cluster):
    cluster = new_cluster(3).start()
    kill(cluster)
    for member in cluster:
        forced(member)
    eventually(lambda: len(cluster.running) <= 1)
    for member in cluster:
        if not member.running:
            stops(member, "--force-new-cluster is")


def test_it_is_refused_beside_a_survivor_that_has_more_writes(new_cluster):
    cluster = new_cluster(3).start()
    leader, (behind, ahead) = cluster.leader(), cluster.followers()
    behind.kill()
    ahead.client.put("k")
    leader.kill()
    stops(forced(behind), "has committed writes that this member lacks")
    assert ahead.running


@pytest.mark.soak
def test_once_refused_for_another_forced_member_it_is_refused_while_that_is_down(new_cluster):
    cluster = new_cluster(3).start()
    chosen, other, _ = cluster
    kill(cluster)
    forced(chosen).wait_ready()
    stops(forced(other), "has been forced already")
    chosen.kill()
    stops(forced(other), "still set from an earlier start")


def test_it_is_refused_on_an_empty_directory_among_peers(new_cluster):
    member = new_cluster(3)[0]
    stops(forced(member), "needs data")
    assert not list(member.data_dir.iterdir())


def test_old_members_that_return_leave_and_a_watch_from_their_revisions_lists_anew(new_cluster):
    cluster = new_cluster(3).start()
    leader, (behind, other) = cluster.leader(), cluster.followers()
    behind.client.put("k", "kept")
    behind.kill()
    seen = [leader.client.put("k", "lost").header.revision for _ in range(5)][-1]
    kill(cluster)

    client = forced(behind).wait_ready().client
    client.put_all((f"new{n}", "") for n in range(10))
    assert client.watch("k", start_revision=seen + 1).receive().compact_revision > seen
    for member in (leader, other):
        member.start()
    assert [member.wait_exit() for member in (leader, other)] == [0, 0]
    serve_on([behind], k="kept")

    behind.kill()
    assert forced(leader).wait_ready().client.kv("k").value == b"lost"


@pytest.mark.parametrize("write", ["key", pytest.param("lease", marks=pytest.mark.soak)])
def test_a_majority_that_served_on_unseen_outlasts_the_member_that_was_forced(new_cluster, write):
    cluster = new_cluster(3).start()
    leader, (member, other) = cluster.leader(), cluster.followers()
    member.kill()
    other.client.put("k") if write == "key" else other.client.grant(600)
    for hidden in (leader, other):
        hidden.pause()
    forced(member).wait_ready()
    for hidden in (leader, other):
        hidden.resume()
    stops(member, "a majority of the cluster goes on without")
    other.kill()
    stops(member.start(), "a majority of the cluster goes on without")
    other.start().wait_ready()
    assert other.client.kv("k") if write == "key" else other.client.leases()
