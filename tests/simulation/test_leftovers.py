"""Old copies and stale members, in cases that need many starts or an exact order."""

from petcd.api.pb import rpc_pb2 as pb
from petcd.node.errors import RolledBack
from petcd.node.peers.standing import KEPT_RUNS
from tests.simulation.cluster import Cluster, peer_url
from tests.simulation.disasters import snapshot_with
from tests.simulation.test_stories import get, put


def settled(size=3, **settings):
    cluster = Cluster(1, size, strict_reconfig_check=False, **settings)
    cluster.await_leader()
    return cluster, *cluster.hosts.values()


def write(host, value):
    put(host, value=value)
    host._cluster.clock.run(1)


def test_a_crash_loop_does_not_clear_an_old_copy():
    cluster, old, *others = settled()
    copy = old.copy_disk()
    write(others[0], b"later")
    old.roll_back(copy)
    for _ in range(2 * KEPT_RUNS):
        cluster.clock.run(6)
        assert isinstance(old.runtime.cause, RolledBack)
        old.start()


def test_a_witness_that_is_killed_as_it_meets_a_new_run_remembers_that_run():
    cluster, old, witness, other = settled()
    write(other, b"earlier")
    old.kill()
    copy = old.copy_disk()
    old.start()
    run_id = old.node.replica.local.runs[-1].id
    heard = witness.node.replica.local.heard
    assert cluster.clock.run(5, until=lambda: run_id in heard.members[old.id].runs)
    witness.kill()
    other.kill()
    old.roll_back(copy)
    witness.start()
    cluster.clock.run(6)
    assert isinstance(old.runtime.cause, RolledBack)


def test_one_start_of_an_old_copy_is_not_held_against_the_real_directory():
    cluster, moved, away, other = settled()
    away.kill()
    moved.kill()
    copy = moved.copy_disk()
    moved.start()
    write(moved, b"later")
    moved.kill()
    real, moved.disk = moved.disk, copy
    # The member that was away has not heard of the later run, and lets the old copy in.
    cluster.wires.on_packet = lambda *_: None
    moved.leftover = True
    away.start()
    moved.start()
    cluster.clock.run(6)
    assert isinstance(moved.runtime.cause, RolledBack)

    moved.disk = real
    moved.start()
    cluster.clock.run(10)
    assert [get(host)[0].value for host in (moved, away, other)] == [b"later"] * 3


def test_voters_go_on_without_a_learner_that_has_the_newest_copy():
    cluster, *voters = settled()
    request = pb.MemberAddRequest(peerURLs=[peer_url(9)], isLearner=True)
    added = voters[0].call("Cluster.MemberAdd", request).member.ID
    learner = cluster.join(added, voters[0].node.replica.members.values())
    write(voters[0], b"copied")
    copies, go_back = [host.copy_disk() for host in voters], cluster.safety.checkpoint()
    write(voters[0], b"abandoned")
    for host in cluster.running():
        host.kill()
    go_back()
    learner.leftover = True
    learner.start()
    for host, copy in zip(voters, copies, strict=True):
        host.disk = copy
        host.start()
    cluster.clock.run(15)
    assert cluster.running() == voters
    assert get(voters[0])[0].value == b"copied"


def test_a_member_that_is_restored_again_is_not_removed_by_a_successor_from_the_first_restore():
    cluster, *founders = settled()

    def restore(hosts):
        cluster.safety.forget()
        for host in hosts:
            host.kill()
            host.refound(snapshot_with(b"saved"))
        for host in hosts:
            host.start()

    restore(founders)
    first, second, third = founders
    cluster.await_leader()
    first.call("Cluster.MemberRemove", pb.MemberRemoveRequest(ID=third.id))
    cluster.clock.run(2)
    first.kill()
    second.leftover = True
    # Its own record of the removed member is all that tells the two lives apart.
    second.node.peers.local.incarnations.clear()
    restore([first, third])
    cluster.clock.run(10)
    assert (first.running, third.running) == (True, True)
    assert get(third)[0].value == b"saved"
