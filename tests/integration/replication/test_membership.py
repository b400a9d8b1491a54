"""The Cluster service, and members joining and leaving."""

import hashlib

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from tests.harness.expect import refused
from tests.harness.messages import get_op
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually

# Spares a test the five seconds for which the strict check wants links to have been up.
LENIENT = {"strict-reconfig-check": "false"}


def sha1_id(data):
    return int.from_bytes(hashlib.sha1(data).digest()[:8])


def roles(member):
    """Whether each member is a learner, by ID, as this one sees it."""
    return {member_id: known.isLearner for member_id, known in member.client.members().items()}


def add(member, *urls, learner=False):
    return member.client.call("Cluster.MemberAdd", peerURLs=urls, isLearner=learner)


def update(member, member_id, *urls):
    return member.client.call("Cluster.MemberUpdate", ID=member_id, peerURLs=urls)


@pytest.fixture(scope="module")
def with_learner(module_cluster):
    """A voter and a running learner. Tests leave them so."""
    cluster = module_cluster().start()
    cluster[0].client.put("k", "v")
    cluster.add(learner=True).start().wait_ready()
    return cluster


def test_founders_get_the_ids_that_etcd_would_give_them(trio):
    ids = [sha1_id(f"{member.peer_url}etcd-cluster".encode()) for member in trio]
    assert [member.id for member in trio] == ids
    cluster_id = sha1_id(b"".join(member_id.to_bytes(8) for member_id in sorted(ids)))
    assert {member.client.status().header.cluster_id for member in trio} == {cluster_id}


def test_the_list_is_sorted_and_holds_what_each_member_published(trio):
    expected = [
        pb.Member(ID=m.id, name=m.name, peerURLs=[m.peer_url], clientURLs=[m.client_url])
        for m in sorted(trio, key=lambda member: member.id)
    ]
    for member in trio:
        assert list(member.client.members().values()) == expected


@pytest.mark.unlike_etcd_3_5("crashes on such an update")
def test_malformed_peer_urls_are_refused(with_learner):
    voter, learner = with_learner
    address = voter.metrics_url.removeprefix("http://")
    for urls in ([], [""], [address], ["http://127.0.0.1"], [f"http://{address}/path"]):
        with refused(errors.MemberBadURLs):
            add(voter, *urls, learner=True)
        with refused(errors.MemberBadURLs):
            update(voter, learner.id, *urls)


def test_changes_that_make_no_sense_are_refused(with_learner):
    voter, learner = with_learner
    with refused(errors.PeerURLExist):
        add(voter, voter.peer_url, learner=True)
    with refused(errors.PeerURLExist):
        update(voter, learner.id, voter.peer_url)
    for method in ("Cluster.MemberRemove", "Cluster.MemberPromote"):
        with refused(errors.MemberNotFound):
            voter.client.call(method, ID=404)
    with refused(errors.MemberNotFound):
        update(voter, 404, voter.metrics_url)
    with refused(errors.MemberNotLearner):
        voter.client.call("Cluster.MemberPromote", ID=voter.id)
    with refused(errors.TooManyLearners):
        add(voter, voter.metrics_url, learner=True)
    with refused(errors.BadLeaderTransferee):
        voter.client.call("Maintenance.MoveLeader", targetID=learner.id)
    with refused(errors.MemberNotEnoughStarted):
        voter.client.call("Cluster.MemberRemove", ID=voter.id)
    assert roles(voter) == {voter.id: False, learner.id: True}


def test_a_learner_serves_status_and_serializable_reads(with_learner):
    voter, learner = with_learner
    status = learner.client.status()
    assert (status.isLearner, status.leader) == (True, voter.id)
    assert eventually(lambda: learner.client.kv("k", serializable=True)).value == b"v"


@pytest.mark.unlike_etcd_3_5("sends another code, and has no non_learner check")
def test_a_learner_serves_nothing_else(with_learner):
    learner = with_learner[1]
    client = learner.client
    for call in (
        lambda: client.get("k"),
        lambda: client.put("k"),
        lambda: client.txn(success=[get_op("k", serializable=True)]),
        lambda: client.members(linearizable=False),
        lambda: client.watch("k"),
        lambda: client.stream("Lease.LeaseKeepAlive").ask(ID=1),
        client.leases,
        client.alarms,
    ):
        with refused(errors.NotSupportedForLearner):
            call()
    status, body = learner.http("/readyz")
    assert status == 503
    assert "[-]non_learner failed: " in body
    assert learner.http("/livez") == (200, "ok\n")


@pytest.mark.unlike_etcd_3_5("promotes it")
def test_an_updated_learner_stays_a_learner(with_learner):
    voter, learner = with_learner
    update(voter, learner.id, learner.peer_url)
    assert roles(voter)[learner.id]


def test_a_learner_counts_for_no_quorum_and_is_promoted_only_once_in_step(new_cluster):
    cluster = new_cluster().start()
    voter = cluster[0]
    revision = voter.client.revision()
    learner = cluster.add(learner=True)
    unstarted = pb.Member(ID=learner.id, peerURLs=[learner.peer_url], isLearner=True)
    assert voter.client.members()[learner.id] == unstarted
    assert voter.client.put("k").header.revision == revision + 1
    with refused(errors.LearnerNotReady):
        voter.client.call("Cluster.MemberPromote", ID=learner.id)
    removed = voter.client.call("Cluster.MemberRemove", ID=learner.id)
    assert [member.ID for member in removed.members] == [voter.id]


def test_a_cluster_grows_to_three_and_shrinks_to_one_under_load(new_cluster):
    cluster = new_cluster(flags=LENIENT).start()
    founder = cluster[0]
    cluster_id = founder.client.status().header.cluster_id
    with Traffic([founder]) as traffic:
        for through in range(2):  # the second time, through a follower
            traffic.wait_for_more()
            learner = cluster.add(learner=True, through=cluster[through]).start().wait_ready()
            cluster.promote(learner, through=cluster[through])
        traffic.wait_for_more()
        heir = cluster[2]
        assert roles(heir) == {member.id: False for member in cluster}
        cluster.remove(cluster[1], through=heir)
        assert cluster[1].wait_exit() == 0
        traffic.wait_for_more()
    assert cluster.leader() is founder
    cluster.remove(founder, through=heir)
    assert founder.wait_exit() == 0
    traffic.check(cluster.agreed_contents())
    assert heir.client.put("alone").header.cluster_id == cluster_id


def test_promoted_learners_are_still_voters_after_a_restart(new_cluster):
    """https://github.com/etcd-io/etcd/issues/19557"""
    flags = {**LENIENT, "snapshot-count": 20, "snapshot-catchup-entries": 5}
    cluster = new_cluster(flags=flags).start()
    for _ in range(2):
        cluster.promote(cluster.add(learner=True).start().wait_ready())
    for _ in range(50):
        cluster[0].client.put("k")
    for member in cluster:
        member.kill()
    for member in cluster[1:]:
        member.start()
    for member in cluster[1:]:
        member.wait_ready()  # A quorum of the two that were learners.
    for member in cluster.start():
        assert roles(member) == {known.id: False for known in cluster}


def test_a_second_voter_can_be_added_outright(new_cluster):
    cluster = new_cluster().start()
    cluster[0].client.put("before")
    second = cluster.add()
    assert cluster[0].client.members(linearizable=False)[second.id].name == ""
    second.start().wait_ready().client.put("after")
    assert set(cluster.agreed_contents()) == {b"before", b"after"}
    assert cluster[0].client.members()[second.id].clientURLs == [second.client_url]


def test_the_strict_check_guards_the_quorum(new_cluster):
    cluster = new_cluster(3).start()
    leader, (dying, healthy) = cluster.leader(), cluster.followers()
    unstarted = cluster.add()
    another = cluster.new_member()
    dying.kill()
    unstarted.start().wait_ready()
    # Three of four are up, but one of them has not been for five seconds.
    with refused(errors.Unhealthy):
        add(leader, another.peer_url)
    with refused(errors.Unhealthy):
        leader.client.call("Cluster.MemberRemove", ID=healthy.id)
    leader.client.call("Cluster.MemberRemove", ID=dying.id)
    assert set(roles(leader)) == {leader.id, healthy.id, unstarted.id}


@pytest.mark.soak
def test_the_strict_check_counts_only_started_voters(new_cluster):
    cluster = new_cluster(2).start()
    leader, follower = cluster.leader(), cluster.followers()[0]
    unstarted = cluster.add()
    with refused(errors.MemberNotEnoughStarted):
        add(leader, cluster.new_member().peer_url)
    with refused(errors.MemberNotEnoughStarted):
        leader.client.call("Cluster.MemberRemove", ID=follower.id)
    leader.client.call("Cluster.MemberRemove", ID=unstarted.id)


def test_a_removed_member_ends_and_never_returns_even_if_it_was_down_at_the_time(new_cluster):
    cluster = new_cluster(3, flags=LENIENT).start()
    leader, (awake, asleep) = cluster.leader(), cluster.followers()
    asleep.kill()
    cluster.remove(asleep, through=awake)
    assert asleep.start().wait_exit() == 0
    assert "removed" in asleep.log()

    cluster.remove(awake, through=leader)
    assert awake.wait_exit() == 0
    assert awake.start().wait_exit() is not None
    assert "removed" in awake.log()
    assert set(roles(leader)) == {leader.id}


@pytest.mark.unlike_etcd_3_5("may end before it answers, and forgets that it was removed")
def test_a_leader_can_remove_itself_and_remembers_it(new_cluster):
    cluster = new_cluster(2, flags=LENIENT).start()
    leader, heir = cluster.leader(), cluster.followers()[0]
    assert [member.ID for member in cluster.remove(leader, through=leader).members] == [heir.id]
    assert leader.wait_exit() == 0
    heir.client.put("k")
    heir.kill()
    leader.start().wait_exit()
    assert "removed" in leader.log()


def test_a_member_moves_to_another_peer_url(new_cluster):
    cluster = new_cluster(2).start()
    staying, moving = cluster
    response = update(staying, moving.id, moving.new_peer_url())
    assert {m.ID: m.peerURLs for m in response.members}[moving.id] == [moving.peer_url]
    moving.stop()
    cluster.start()[1].client.put("k")
    assert staying.client.kv("k")
    assert moving.client.members()[moving.id].peerURLs == [moving.peer_url]


def test_a_member_that_nobody_added_cannot_join(new_cluster):
    cluster = new_cluster().start()
    founder, stranger = cluster[0], cluster.new_member()
    stranger.flags["initial-cluster"] += f",{founder.flags['initial-cluster']}"
    stranger.flags["initial-cluster-state"] = "existing"
    assert stranger.start().wait_exit() != 0
    assert "member count is unequal" in stranger.log()
    assert set(roles(founder)) == {founder.id}


def test_members_with_different_tokens_form_no_cluster(new_cluster):
    cluster = new_cluster(3)
    *pair, odd = cluster
    odd.flags["initial-cluster-token"] = "another"
    for member in cluster:
        member.start()
    for member in pair:
        member.wait_ready()
    eventually(lambda: "mismatch" in "".join(member.log() for member in cluster))
    pair[0].client.put("k")
    published = {known.name for known in pair[0].client.members().values() if known.clientURLs}
    assert published == {member.name for member in pair}


@pytest.mark.unlike_etcd_3_5("needs every voter to be up")
def test_a_learner_is_added_while_a_voter_is_down_but_a_voter_is_not(new_cluster):
    cluster = new_cluster(3).start()
    cluster.followers()[0].kill()
    leader = cluster.leader()
    learner = cluster.add(learner=True, through=leader)
    assert roles(leader)[learner.id]
    with refused(errors.Unhealthy):
        add(leader, cluster.new_member().peer_url)
