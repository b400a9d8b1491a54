"""Elections, forwarding, changes of leader and catching up."""

import pytest

from petcd.api import errors
from tests.harness.client import HAS_LEADER
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, prefix
from tests.harness.soak import first_by_default
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually

SHORT_LOG = {"snapshot-count": 20, "snapshot-catchup-entries": 5}
# More entries than a leader sends ahead to a follower that does not answer.
MISSED_PUTS = 350
# Longer than any test waits.
NEVER_CAMPAIGNS = {"election-timeout": 50_000, "initial-election-tick-advance": "false"}


def move_leader(member, target_id):
    return member.client.call("Maintenance.MoveLeader", targetID=target_id)


def assert_gapless(stream, first, client):
    """The watch delivers one event for each revision from `first` to the client's newest."""
    expected = list(range(first, client.revision() + 1))
    assert [event.kv.mod_revision for event in stream.events(len(expected))] == expected


def outrun_the_log(client, tag):
    for n in range(MISSED_PUTS):
        client.put(f"{tag}/{n}", str(n))


@pytest.mark.parametrize("size", first_by_default(1, [2, 4, 5, 6, 7]))
def test_a_cluster_serves_with_a_majority_and_not_with_less(new_cluster, size):
    cluster = new_cluster(size).start()
    for member in cluster:
        member.client.put(member.name)
    assert len(cluster.agreed_contents()) == size

    for member in [cluster.leader(), *cluster.followers()][: (size - 1) // 2]:
        member.kill()
    cluster.leader().client.put("with a bare majority")
    assert len(cluster.agreed_contents()) == size + 1

    cluster.followers()[0].kill()
    eventually(lambda: not any(member.client.status().leader for member in cluster.running))


def test_every_member_reads_what_any_other_has_just_written(trio):
    for n in range(90):
        writer, reader = trio[n % 3], trio[n // 3 % 3]
        written = writer.client.put("k", str(n)).header
        read = reader.client.get("k")
        assert (read.kvs[0].value, read.header.revision) == (b"%d" % n, written.revision)
        assert (written.member_id, read.header.member_id) == (writer.id, reader.id)


def test_a_follower_passes_on_large_requests_and_their_errors(trio):
    client = trio.followers()[0].client
    client.put_all((f"k{n}", bytes([n]) * 1_500_000) for n in range(8))
    with refused(errors.LeaseNotFound):
        client.put("k0", lease=404)
    assert trio.agreed_contents()[b"k7"].value == b"\7" * 1_500_000


def test_move_leader(trio):
    leader, (target, other) = trio.leader(), trio.followers()
    term = leader.client.status().raftTerm
    with refused(errors.NotLeader):
        move_leader(other, target.id)
    with refused(errors.BadLeaderTransferee):
        move_leader(leader, 404)
    move_leader(leader, leader.id)
    assert leader.client.status().raftTerm == term

    assert not move_leader(leader, target.id).HasField("header")
    assert leader.client.status().leader == target.id
    assert trio.leader() is target
    assert target.client.status().raftTerm == term + 1


@pytest.mark.unlike_etcd_3_5("fails the calls in flight")
def test_writes_in_flight_are_carried_over_to_each_new_leader_once(trio):
    with Traffic(trio) as traffic:
        for _ in range(5):
            traffic.wait_for_more()
            move_leader(trio.leader(), trio.followers()[0].id)
    assert traffic.failures == []
    traffic.check(trio.agreed_contents())


@pytest.mark.unlike_etcd_3_5("fails the calls in flight")
def test_clients_of_followers_see_no_error_and_no_gap_when_the_leader_dies(trio):
    leader, followers = trio.leader(), trio.followers()
    first = leader.client.revision() + 1
    stream = followers[0].connect(metadata=HAS_LEADER).watch(**EVERYTHING, start_revision=first)
    with Traffic(followers) as traffic:
        traffic.wait_for_more()
        leader.kill()
        floor = max(traffic.acknowledged.copy().values())
        assert followers[1].client.revision() >= floor
        traffic.wait_for_more()
    assert traffic.failures == []
    traffic.check(trio.agreed_contents())
    assert_gapless(stream, first, followers[0].client)


def test_a_member_that_stops_cleanly_keeps_what_it_has_applied(new_cluster):
    cluster = new_cluster(2, flags={"heartbeat-interval": 300, "election-timeout": 1500}).start()
    leader, (follower,) = cluster.leader(), cluster.followers()
    revision = follower.client.put("k").header.revision
    leader.pause()
    follower.stop()
    client = follower.start().wait_serving().client
    assert client.kv("k", serializable=True).mod_revision == revision


@pytest.mark.unlike_etcd_3_5("waits out the election timeout")
def test_followers_notice_that_the_process_of_their_leader_has_ended(trio):
    leader, followers = trio.leader(), trio.followers()
    words = "lost both links with the leader"
    before = {member: len(member.logged(words)) for member in followers}
    leader.kill()
    for member in followers:
        (record,) = eventually(lambda it=member: it.logged(words)[before[it] :])
        assert record["leader-id"] == f"{leader.id:x}"


@pytest.mark.unlike_etcd_3_5("fails the calls in flight")
def test_a_deposed_leader_serves_no_stale_read_and_loses_no_write(trio):
    deposed, others = trio.leader(), trio.followers()
    deposed.client.put("k", "stale")
    deposed.pause()
    trio.leader(among=others).client.put("k", "fresh")
    reading = deposed.client.begin("KV.Range", key="k")
    writing = deposed.client.begin("KV.Put", key="late")
    deposed.resume()
    assert reading().kvs[0].value == b"fresh"
    revision = writing().header.revision
    late = trio.agreed_contents()[b"late"]
    assert (late.mod_revision, late.version) == (revision, 1)


def test_a_restarted_follower_leaves_leader_and_term_alone(trio):
    """https://github.com/etcd-io/etcd/issues/9333"""
    leader, follower = trio.leader(), trio.followers()[0]
    term = leader.client.status().raftTerm
    for end in (follower.stop, follower.kill):
        end()
        revision = leader.client.put("k").header.revision
        assert follower.start().wait_ready().client.revision() == revision
    assert trio.leader() is leader
    assert {member.client.status().raftTerm for member in trio} == {term}


def test_a_leader_hands_over_on_sigterm(new_cluster):
    cluster = new_cluster(3)
    first, *others = cluster
    for member in others:
        member.flags |= NEVER_CAMPAIGNS
    assert cluster.start().leader() is first
    first.client.put("k")
    first.stop()
    assert cluster.leader().client.kv("k")


def test_a_member_that_the_log_has_left_behind_catches_up_by_snapshot(new_cluster):
    cluster = new_cluster(3, flags=SHORT_LOG).start()
    client, behind = cluster.leader().client, cluster.followers()[0]
    revoked, kept = client.grant(600).ID, client.grant(600).ID
    point = client.put("revoked", lease=revoked).header.revision
    assert behind.client.kv("revoked")
    behind.kill()

    client.revoke(revoked)
    client.put("kept", lease=kept)
    client.compact(point + 1)
    outrun_the_log(client, "missed")
    cluster.start()
    assert behind.logged("applied snapshot")
    for _ in range(2):  # the second time round, from what the snapshot left on its disk
        assert len(cluster.start().agreed_contents()) == 1 + MISSED_PUTS
        assert behind.client.leases() == {kept}
        with refused(errors.Compacted):
            behind.client.get("kept", revision=point)
        assert_gapless(
            behind.client.watch(**EVERYTHING, start_revision=point + 1), point + 1, client
        )
        behind.kill()

    cluster.start()
    move_leader(cluster.leader(), behind.id)
    behind.client.revoke(kept)
    assert b"kept" not in cluster.agreed_contents()


@pytest.mark.unlike_etcd_3_5("sends ahead so much that it needs no snapshot")
def test_a_watch_misses_nothing_across_snapshots_in_quick_succession(new_cluster):
    """https://github.com/etcd-io/etcd/issues/9086 and /18055"""
    cluster = new_cluster(3, flags=SHORT_LOG).start()
    client, behind = cluster.leader().client, cluster.followers()[0]
    first = client.revision() + 1
    stream = behind.connect(timeout_s=180).watch(**prefix("missed"))

    def snapshots_sent():
        return sum(len(member.logged("sending database snapshot")) for member in cluster)

    def caught_up():
        return behind.client.status().header.revision == client.revision()

    def lap():
        """Ends as a snapshot sets out, so that the next lap finds it half installed."""
        behind.pause()
        outrun_the_log(client, "missed")
        sent = snapshots_sent()
        behind.resume()
        eventually(lambda: snapshots_sent() > sent or caught_up())
        return snapshots_sent() >= 2

    eventually(lap, timeout_s=120)
    assert_gapless(stream, first, client)
    assert len(cluster.agreed_contents()) == MISSED_PUTS
    assert behind.logged("applied snapshot")
