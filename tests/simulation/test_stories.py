"""Faults that need exact timing, or minutes of it."""

from dataclasses import replace

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.raft_pb2 import Entry
from petcd.config.options import CompactionMode
from petcd.node import read_index
from petcd.node.errors import LostData, Removed
from petcd.node.peers import peer_rpc
from petcd.state.auth import peer_key_token
from tests.simulation.calls import Call
from tests.simulation.cluster import Cluster, peer_url


def put(host, key=b"k", **fields):
    return host.call("KV.Put", pb.PutRequest(key=key, **fields)).header.revision


def get(host, key=b"k", **fields):
    return list(host.call("KV.Range", pb.RangeRequest(key=key, **fields)).kvs)


def grant(host, ttl_s):
    return host.call("Lease.LeaseGrant", pb.LeaseGrantRequest(TTL=ttl_s)).ID


def time_left(host, lease):
    return host.call("Lease.LeaseTimeToLive", pb.LeaseTimeToLiveRequest(ID=lease)).TTL


def move_leader(cluster):
    target = cluster.followers()[0]
    cluster.leader().call("Maintenance.MoveLeader", pb.MoveLeaderRequest(targetID=target.id))
    assert cluster.await_leader() is target


@pytest.mark.parametrize("size", [1, 3])
def test_no_write_is_answered_before_it_is_synced(size):
    cluster = Cluster(1, size)
    leader = cluster.await_leader()
    for host in cluster.running():
        host.runtime.disk_stuck_until_s = cluster.clock.now_s + 1
    call = Call(leader, "KV.Put", pb.PutRequest(key=b"k"))
    assert not cluster.clock.run(0.99, until=lambda: call.ended)
    assert cluster.clock.run(1, until=lambda: call.responses)


def test_a_write_in_flight_outlasts_its_leader_and_is_applied_once():
    cluster = Cluster(1)
    follower = cluster.followers()[0]
    cluster.leader().crash()
    put(follower)
    assert get(follower)[0].version == 1


@pytest.mark.parametrize("has_arrived", [False, True])
def test_a_lone_write_outlasts_the_link_to_the_leader_and_is_applied_once(has_arrived):
    cluster = Cluster(1, 3)
    leader, follower = cluster.await_leader(), cluster.followers()[0]
    for host in cluster.running():
        host.runtime.disk_stuck_until_s = cluster.clock.now_s + 0.5
    call = Call(follower, "KV.Put", pb.PutRequest(key=b"k"))
    if has_arrived:
        cluster.clock.run(0.05)
    follower.node.network.connect({})
    follower.node.peers.refresh()
    assert cluster.clock.run(1, until=lambda: call.responses)
    cluster.clock.run(1)
    assert cluster.leader() is leader
    assert [kv.version for kv in get(leader)] == [1]


@pytest.mark.parametrize("pre_vote", [True, False])
def test_a_leader_that_hangs_up_is_replaced_within_the_election_timeout(pre_vote):
    cluster = Cluster(1, pre_vote=pre_vote)
    old, followers = cluster.await_leader(), cluster.followers()
    put(old)
    old.kill()
    cluster.clock.run(0.02)
    for host in followers:
        host.node.hung_up(old.id)
    assert cluster.clock.run(0.6, until=cluster.leader)


@pytest.mark.parametrize("pre_vote", [True, False])
def test_links_that_close_do_not_unseat_a_leader_that_a_majority_hears(pre_vote):
    cluster = Cluster(1, pre_vote=pre_vote)
    leader, followers = cluster.await_leader(), cluster.followers()
    term = leader.node.raft.term
    for _ in range(5):
        cluster.wires.cut.add((leader.id, followers[0].id))
        cluster.clock.run(0.02)
        for host in followers:
            host.node.hung_up(leader.id)
        cluster.clock.run(0.7)
        assert not followers[0].node.raft.leader
        cluster.wires.cut.clear()
        cluster.clock.run(0.5)
    assert cluster.await_leader() is leader
    assert leader.node.raft.term == term


def test_only_a_follower_that_nobody_watches_hears_late_of_a_commit():
    cluster = Cluster(1)
    leader, (watched, unwatched) = cluster.await_leader(), cluster.followers()
    Call(watched, "Watch.Watch", pb.WatchRequest(create_request={"key": b"k"}))
    cluster.clock.run(1)
    put(leader)
    log, followers = leader.node.raft.log, leader.node.raft.leadership.followers
    cluster.clock.run(0.1)
    # So the other follower has answered by the time that the next put is.
    cluster.wires.cut.add((watched.id, leader.id))
    put(leader)
    assert followers[watched.id].sent_commit == log.commit > followers[unwatched.id].sent_commit
    assert cluster.clock.run(0.003, until=lambda: followers[unwatched.id].sent_commit == log.commit)


def test_a_deposed_leader_serves_no_stale_read():
    cluster = Cluster(1)
    old, follower = cluster.await_leader(), cluster.followers()[0]
    put(old, value=b"old")
    cluster.isolate(old)
    old.runtime.paused_until_s = cluster.clock.now_s + 5
    put(follower, value=b"new")
    assert old.node.raft.leadership
    with pytest.raises(errors.Timeout):
        get(old)
    assert not old.node.raft.leadership, "check-quorum should have made it step down"


@pytest.mark.parametrize("pre_vote", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_a_restarted_follower_does_not_disturb_the_leader(seed, pre_vote):
    cluster = Cluster(seed, pre_vote=pre_vote)
    leader, follower = cluster.await_leader(), cluster.followers()[0]
    term = leader.node.raft.term
    follower.crash()
    cluster.wires.cut.add((leader.id, follower.id))
    follower.start()
    cluster.clock.run(0.7)
    cluster.wires.cut.clear()
    cluster.clock.run(3)
    assert (cluster.leader(), leader.node.raft.term) == (leader, term)


def test_a_member_back_from_a_partition_does_not_disturb_the_leader():
    cluster = Cluster(1)
    leader = cluster.await_leader()
    term = leader.node.raft.term
    cluster.isolate(cluster.followers()[0])
    cluster.clock.run(20)
    cluster.wires.cut.clear()
    assert (cluster.await_leader(), leader.node.raft.term) == (leader, term)


def test_tick_advance_shortens_the_first_election():
    def election_s(advance):
        cluster = Cluster(1, initial_election_tick_advance=advance)
        cluster.clock.run(5, until=cluster.leader)
        return cluster.clock.now_s

    assert election_s(True) < 0.95 <= election_s(False)


def test_a_leader_with_a_stuck_disk_hands_over_and_renewed_leases_live():
    cluster = Cluster(1)
    leader, follower = cluster.await_leader(), cluster.followers()[0]
    lease = grant(follower, 5)
    leader.runtime.disk_stuck_until_s = cluster.clock.now_s + 15
    put(follower, lease=lease)
    renewal = pb.LeaseKeepAliveRequest(ID=lease)
    stream = Call(follower, "Lease.LeaseKeepAlive", renewal)
    for _ in range(20):
        cluster.clock.run(1)
        stream.write(renewal)
    assert cluster.leader() is not leader
    assert [response.TTL for response in stream.responses] == [5] * 20
    assert get(follower)


def test_a_paused_leader_expires_no_lease_when_it_wakes():
    cluster = Cluster(1)
    leader, follower = cluster.await_leader(), cluster.followers()[0]
    lease = grant(follower, 3)
    put(follower, lease=lease)
    leader.runtime.paused_until_s = cluster.clock.now_s + 10
    renewal = pb.LeaseKeepAliveRequest(ID=lease)
    stream = Call(follower, "Lease.LeaseKeepAlive", renewal)
    for _ in range(15):
        cluster.clock.run(1)
        stream.write(renewal)
    assert get(leader)


@pytest.mark.parametrize(("checkpoints", "left"), [(True, range(290, 310)), (False, [600])])
def test_only_a_checkpoint_keeps_a_new_leader_from_extending_a_lease(checkpoints, left):
    cluster = Cluster(1, lease_checkpoint=checkpoints, heartbeat_interval_s=0.2)
    lease = grant(cluster.await_leader(), 600)
    cluster.clock.run(320)
    move_leader(cluster)
    assert time_left(cluster.leader(), lease) in left


def test_a_renewal_clears_the_checkpoint():
    cluster = Cluster(1, 1, lease_checkpoint=True)
    host = cluster.await_leader()
    lease = grant(host, 600)
    cluster.clock.run(320)
    stream = Call(host, "Lease.LeaseKeepAlive", pb.LeaseKeepAliveRequest(ID=lease))
    assert cluster.clock.run(5, until=lambda: stream.responses)
    host.crash()
    host.start()
    assert time_left(host, lease) == 599


def test_a_renewal_is_not_answered_while_a_checkpoint_that_would_undo_it_is_uncommitted():
    cluster = Cluster(1, lease_checkpoint=True, heartbeat_interval_s=0.2)
    leader = cluster.await_leader()
    lease = grant(leader, 600)
    cluster.clock.run(5)
    log = leader.node.raft.log
    checkpoint = log.last + 1
    assert cluster.clock.run(320, until=lambda: log.last == checkpoint)
    for host in cluster.running():
        host.runtime.disk_stuck_until_s = cluster.clock.now_s + 1.5
    cluster.clock.run(0.1)
    # The checkpoint will be synced, and nothing after it.
    for host in cluster.running():
        host.runtime.disk_stuck_until_s = cluster.clock.now_s + 60
    stream = Call(leader, "Lease.LeaseKeepAlive", pb.LeaseKeepAliveRequest(ID=lease))
    assert cluster.clock.run(2, until=lambda: log.commit == checkpoint)
    for host in cluster.running():
        host.crash()
        host.start()
    put(cluster.await_leader())
    move_leader(cluster)
    assert time_left(cluster.leader(), lease) < 330
    assert not stream.responses


@pytest.mark.parametrize(
    ("name", "request_"),
    [
        ("KV.Range", pb.RangeRequest(key=b"k")),
        ("Lease.LeaseTimeToLive", pb.LeaseTimeToLiveRequest(ID=1)),
    ],
    ids=["reads", "lease calls"],
)
def test_only_so_many_calls_wait_for_the_leader(monkeypatch, name, request_):
    monkeypatch.setattr(read_index, "MAX_PENDING_READS", 3)
    monkeypatch.setattr(peer_rpc, "MAX_PENDING", 4)
    cluster = Cluster(1)
    leader = cluster.await_leader()
    follower = cluster.followers()[0]
    leader.kill()
    calls = []
    for _ in range(6):
        calls.append(Call(follower, name, request_))
        cluster.clock.run(0.02)
    assert cluster.clock.run(6, until=lambda: all(call.ended for call in calls))
    assert all(call.responses for call in calls[:4])
    assert all(isinstance(call.error, errors.RequestTooManyRequests) for call in calls[4:])
    follower.call(name, request_)


def test_revision_mode_compacts_every_five_minutes():
    mode = CompactionMode.REVISION
    cluster = Cluster(1, 1, auto_compaction_mode=mode, auto_compaction_retention="3")
    host = cluster.await_leader()
    last = [put(host) for _ in range(10)][-1]
    cluster.clock.run(280)
    assert get(host, revision=2)
    cluster.clock.run(40)
    assert get(host, revision=last - 3)
    with pytest.raises(errors.Compacted):
        get(host, revision=last - 4)


def test_periodic_mode_keeps_one_retention_of_history():
    cluster = Cluster(1, 1, auto_compaction_retention="60s")
    host = cluster.await_leader()
    revisions = []
    for _ in range(150):
        revisions.append(put(host))
        cluster.clock.run(1)
        assert get(host, revision=revisions[-56:][0])
    with pytest.raises(errors.Compacted):
        get(host, revision=revisions[40])


def test_a_nearly_full_disk_raises_nospace_and_deletes_go_on():
    cluster = Cluster(1, 1)
    host = cluster.await_leader()
    put(host)
    host.disk.free = 1 << 20
    cluster.clock.run(2)
    with pytest.raises(errors.NoSpace):
        put(host)
    assert host.node.machine.membership.alarms == {(host.id, pb.NOSPACE)}
    assert host.call("KV.DeleteRange", pb.DeleteRangeRequest(key=b"k")).deleted == 1


def test_a_wiped_member_is_refused_under_its_old_id():
    cluster = Cluster(1)
    wiped, leader = cluster.followers()[0], cluster.leader()
    put(leader)
    wiped.wipe(founder=False)
    cluster.clock.run(3)
    assert isinstance(wiped.runtime.cause, LostData)
    assert (wiped.node.raft.vote, wiped.node.raft.log.last) == (0, 0)
    with pytest.raises(LostData):
        wiped.start()


def test_the_log_is_truncated_and_a_laggard_gets_a_snapshot_and_misses_no_event():
    cluster = Cluster(1, snapshot_count=10, snapshot_catchup_entries=5)
    laggard, leader = cluster.followers()[0], cluster.leader()
    watch = Call(laggard, "Watch.Watch", pb.WatchRequest(create_request={"key": b"k"}))
    cluster.isolate(laggard)
    revisions = [put(leader) for _ in range(30) if not cluster.clock.run(0.1)]
    assert leader.node.raft.log.last - leader.node.raft.log.base <= 16
    cluster.wires.cut.clear()
    assert get(laggard)[0].version == 30
    cluster.clock.run(1)
    assert cluster.wires.snapshots_adopted == 1
    assert [it.kv.mod_revision for each in watch.responses for it in each.events] == revisions
    assert len(laggard.disk.generations()) == 1


@pytest.mark.parametrize("seed", range(8))
def test_a_leader_that_is_to_be_removed_hands_over_first(seed):
    cluster = Cluster(seed, strict_reconfig_check=False)
    leader = cluster.await_leader()
    leader.call("Cluster.MemberRemove", pb.MemberRemoveRequest(ID=leader.id))
    assert cluster.leader() not in (None, leader)
    assert cluster.clock.run(2, until=lambda: isinstance(leader.runtime.cause, Removed))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("remove_leader", [True, False])
def test_the_last_voter_leads_though_it_crashes_as_the_other_is_removed(seed, remove_leader):
    cluster = Cluster(seed, 2, strict_reconfig_check=False)
    pair = [cluster.await_leader(), *cluster.followers()]
    leaving, staying = pair if remove_leader else pair[::-1]
    Call(leaving, "Cluster.MemberRemove", pb.MemberRemoveRequest(ID=leaving.id))
    log = leaving.node.raft.log

    def committed():
        return (
            log.commit > log.base
            and log.entries(log.commit, log.commit, 0)[0].kind == Entry.MEMBERSHIP
        )

    assert cluster.clock.run(5, until=committed)
    staying.crash()
    cluster.clock.run(10)
    staying.start()
    assert put(staying)
    assert cluster.clock.run(5, until=lambda: isinstance(leaving.runtime.cause, Removed))


def test_a_follower_finds_a_leader_that_moved_while_it_was_down():
    cluster = Cluster(1)
    mover, (away, other) = cluster.await_leader(), cluster.followers()
    away.crash()
    mover.url = peer_url(99)
    mover.call("Cluster.MemberUpdate", pb.MemberUpdateRequest(ID=mover.id, peerURLs=[mover.url]))
    put(other, value=b"new")
    away.start()
    assert get(away)[0].value == b"new"
    assert cluster.leader() is mover


def test_a_stall_of_the_loop_does_not_count_against_a_lease():
    cluster = Cluster(1, 1)
    host = cluster.await_leader()
    lease = grant(host, 5)
    cluster.clock.run(1.6)
    host.runtime.paused_until_s = cluster.clock.now_s + 4
    stream = Call(host, "Lease.LeaseKeepAlive", pb.LeaseKeepAliveRequest(ID=lease))
    assert cluster.clock.run(10, until=lambda: stream.responses)
    assert stream.responses[0].TTL == 5


def test_an_expiry_spares_a_lease_granted_anew_under_the_same_id():
    cluster = Cluster(1, 1)
    host = cluster.await_leader()
    lease = grant(host, 2)
    cluster.clock.run(1.5)
    host.runtime.disk_stuck_until_s = cluster.clock.now_s + 1.5
    Call(host, "Lease.LeaseRevoke", pb.LeaseRevokeRequest(ID=lease))
    host.call("Lease.LeaseGrant", pb.LeaseGrantRequest(ID=lease, TTL=600))
    cluster.clock.run(1)
    assert host.node.stats.leases_expired == 1
    assert time_left(host, lease) > 590


def test_force_new_cluster_keeps_every_synced_write_and_shuts_the_others_out():
    cluster = Cluster(1)
    survivor, other = cluster.await_leader(), cluster.followers()[0]
    put(survivor, value=b"last")
    for host in cluster.running():
        host.crash()
    survivor.config = replace(survivor.config, force_new_cluster=True)
    survivor.start()
    assert get(survivor)[0].value == b"last"
    assert list(survivor.node.machine.membership.members) == [survivor.id]
    other.start()
    cluster.clock.run(2)
    assert isinstance(other.runtime.cause, Removed)
    survivor.crash()
    # Each forced member begins a history of its own.
    cluster.safety.forget()
    other.config = replace(other.config, force_new_cluster=True)
    other.start()
    assert put(other), "the member that was shut out can still be chosen instead"


def test_ctl_in_a_pod_gets_a_snapshot_from_a_member_whose_disk_hangs(tmp_path):
    key = tmp_path / "tls.key"
    key.write_text("key")
    cluster = Cluster(1, peer_key_file=key, peer_key_is_root=True)
    hung = cluster.followers()[0]
    hung.runtime.disk_stuck_until_s = cluster.clock.now_s + 60
    put(cluster.leader())
    token = {b"token": peer_key_token.derive(key)}
    assert hung.call("Maintenance.Snapshot", pb.SnapshotRequest(), metadata=token).blob
