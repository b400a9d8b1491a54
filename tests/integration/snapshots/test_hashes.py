"""HashKV gives what etcd gives, and the members use it to find one that has diverged."""

import pytest

from petcd.api import errors
from petcd.api.pb.rpc_pb2 import CORRUPT
from petcd.config.urls import parse_cluster
from petcd.member.restore.from_snapshot import RestorePlan
from petcd.member.restore.from_snapshot import restore as restore_directory
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING
from tests.harness.waiting import eventually
from tests.integration.snapshots import history
from tests.integration.snapshots.history import hash_kv

PERIODIC = {"corrupt-check-time": "200ms"}
AT_COMPACTION = {"feature-gates": "CompactHashCheck=true", "compact-hash-check-time": "200ms"}
INITIAL = {"feature-gates": "InitialCorruptCheck=true"}
NEVER_SWEEPS = {"compaction-batch-limit": 7, "compaction-sleep-interval": "1h"}


def test_hash_kv_is_etcds_however_far_the_sweeper_has_got(new_cluster):
    etcd = new_cluster(binary=ETCD).start()[0]
    swept = new_cluster(binary=PETCD).start()[0]
    unswept = new_cluster(binary=PETCD, flags=NEVER_SWEEPS).start()[0]

    def everywhere(action):
        first, *others = (action(member.client) for member in (etcd, swept, unswept))
        assert others == [first, first]
        return first

    def compare_from(oldest):
        for revision in (0, -1, *range(oldest, etcd.client.revision() + 1)):
            everywhere(lambda client, revision=revision: hash_kv(client, revision))

    def compact(revision):
        for member in (etcd, swept, unswept):
            member.client.compact(revision, physical=member is not unswept)

    compare_from(1)
    everywhere(history.grant_leases)
    deletion = everywhere(lambda client: history.write(client, seed=1, changes=60))
    put = everywhere(lambda client: client.put("k01").header.revision)
    everywhere(lambda client: history.write(client, seed=2, changes=30))
    everywhere(lambda client: client.delete(**EVERYTHING).deleted)
    everywhere(lambda client: history.write(client, seed=3, changes=10))
    compare_from(1)
    for revision in (deletion, put):
        compact(revision)
        compare_from(revision + 1)
        # Until it restarts, etcd answers there with the hash from before the compaction.
        etcd.stop()
        etcd.start().wait_ready()
        everywhere(lambda client, revision=revision: hash_kv(client, revision))
    assert unswept.client.status().dbSizeInUse > swept.client.status().dbSizeInUse

    with refused(errors.Compacted):
        hash_kv(swept.client, put - 1)
    with refused(errors.FutureRev):
        hash_kv(swept.client, 10**6)
    assert swept.client.call("Maintenance.HashKV").hash_revision == swept.client.revision()


def test_hash_covers_keys_and_leases_and_is_the_same_on_every_member(new_cluster):
    cluster = new_cluster(3, binary=PETCD).start()

    def hashes():
        for member in cluster:
            member.client.revision()
        return {member.client.call("Maintenance.Hash").hash for member in cluster}

    seen = [hashes()]
    cluster[0].client.alarms()  # An entry of the log that changes nothing.
    assert hashes() == seen[0]
    for change in (lambda it: it.put("k"), lambda it: it.grant(600)):
        change(cluster[0].client)
        seen.append(hashes())
    assert [len(each) for each in seen] == [1, 1, 1]
    assert len(set.union(*seen)) == 3


@pytest.fixture(scope="module")
def files(module_cluster, tmp_path_factory):
    """Snapshots of histories that differ in one value, or by one revision."""
    directory, files = tmp_path_factory.mktemp("diverged"), {}
    for values, names in ("abcd", {2: "short", 3: "right", 4: "long"}), ("aXc", {3: "wrong"}):
        member = module_cluster(binary=PETCD).start()[0]
        for count, value in enumerate(values, 1):
            member.client.put(f"k{count}", value)
            if name := names.get(count):
                files[name] = snapshots.save(member, directory / name)
        member.stop()
    return files


@pytest.fixture
def restore(new_cluster, files, monkeypatch):
    """A cluster, not started, each of whose members was restored from the file of that name."""
    # Founders with different data refuse each other. These stand for members that diverged later.
    monkeypatch.setattr("petcd.node.founding._history_id", lambda *_: 1)

    def restore(names, flags):
        cluster = new_cluster(len(names), binary=PETCD, flags=flags)
        founders = parse_cluster(cluster[0].flags["initial-cluster"])
        for member, name in zip(cluster, names, strict=True):
            # The command is not what is tested here, and would take a process for each member.
            where = {"data_dir": member.data_dir, "name": member.name, "cluster": founders}
            restore_directory(
                RestorePlan(snapshot=files[name], token="etcd-cluster", bump_revision=0, **where)
            )
        return cluster

    return restore


def start_led_by(cluster, leader):
    """Only `leader` checks, so that the test decides whose eyes the divergence is seen with."""
    for member in cluster:
        if member is not leader:
            member.flags["corrupt-check-time"] = "0"
    cluster.start().leader().client.call("Maintenance.MoveLeader", targetID=leader.id)


@pytest.mark.parametrize(
    ("odd", "leads"), [("wrong", False), ("wrong", True), ("short", False), ("long", False)]
)
def test_the_periodic_check_names_the_member_that_differs(restore, odd, leads):
    cluster = restore(["right", "right", odd], PERIODIC)
    start_led_by(cluster, cluster[2 if leads else 0])
    assert eventually(cluster[1].client.alarms) == [(cluster[2].id, CORRUPT)]
    with refused(errors.Corrupt):
        cluster[1].client.put("k")


def test_without_a_majority_the_alarm_names_nobody(restore):
    cluster = restore(["right", "wrong"], PERIODIC).start()
    assert eventually(cluster[0].client.alarms) == [(0, CORRUPT)]


def test_the_compaction_check_names_the_member_that_differs(restore):
    cluster = restore(["right", "right", "wrong"], AT_COMPACTION).start()
    client = cluster[0].client
    client.compact(client.put("k").header.revision)
    assert eventually(client.alarms) == [(cluster[2].id, CORRUPT)]


def test_a_member_that_differs_does_not_pass_the_initial_check(restore):
    right, also_right, wrong = restore(["right", "right", "wrong"], INITIAL)
    for member in (right, also_right):
        member.start()
    for member in (right, also_right):
        member.wait_ready()
    assert wrong.start().wait_exit() == 1
    assert "found data inconsistency with peers" in wrong.log()
    assert not wrong.logged("ready to serve client requests")
    assert right.client.alarms() == []


def test_healthy_members_raise_no_alarm_through_writes_compactions_and_restarts(new_cluster):
    gates = {"feature-gates": "InitialCorruptCheck=true,CompactHashCheck=true"}
    cluster = new_cluster(3, binary=PETCD, flags=PERIODIC | AT_COMPACTION | gates).start()
    client, follower = cluster.leader().client, cluster.followers()[0]
    follower.flags |= NEVER_SWEEPS
    history.grant_leases(client)

    def full_rounds(message, members=cluster):
        rounds = (record for member in members for record in member.logged(message))
        return sum(record["number-of-peers-checked"] == 2 for record in rounds)

    def checked_often():
        client.compact(history.write(client, seed=client.revision(), changes=50) - 5)
        messages = ("finished peer corruption check", "finished compaction hash check")
        return min(map(full_rounds, messages)) >= 5

    client.put("k")
    follower.stop()
    follower.start().wait_ready()
    assert full_rounds("initial corruption checking passed; no corruption", [follower]) == 1
    eventually(checked_often)
    assert client.alarms() == []
