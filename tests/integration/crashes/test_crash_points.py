"""A member dies at a named point, and comes back on each thing that a power cut there can leave."""

import threading
from contextlib import contextmanager

import pytest

from petcd.api import errors
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, put_op
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.crashes import doomed
from tests.integration.crashes.drive import in_log, nothing_unsynced
from tests.integration.crashes.host import SHORT_LOG, Host, check_whole
from tests.integration.crashes.losses import LOSSES, log_lost, nothing_lost, older_files_lost, torn


def cases(points, quick):
    """`make test` tries the losses that `quick` gives for some points. `make soak` tries all."""
    return [pytest.param(point, losses, id=point) for point, losses in quick.items()] + [
        pytest.param(point, LOSSES, id=f"{point}, every loss", marks=pytest.mark.soak)
        for point in points
    ]


@contextmanager
def held_sync(drive, wanted):
    """Yields a list that gets the path of each such sync. None of them ends before the block."""
    held, released = [], threading.Event()

    def hold(path):
        if wanted(path):
            held.append(path)
            released.wait()

    drive.before_sync = hold
    try:
        yield held
    finally:
        drive.before_sync = lambda path: None
        released.set()


@pytest.mark.parametrize(
    ("point", "losses"),
    cases(
        doomed.WRITING, {"after state write": [log_lost], "after truncation": [nothing_unsynced]}
    ),
)
def test_a_crash_on_the_path_of_a_write_loses_nothing_acknowledged(lone, point, losses):
    with Traffic([lone.start(point).wait_ready()]) as traffic:
        traffic.wait_for_more()
        lone.arm()
        lone.wait_for_crash()
    for member in lone.reboots(losses):
        check_whole(member, traffic)


@pytest.mark.soak
def test_a_crash_partway_through_a_long_delete_applies_it_once(lone):
    (point,) = doomed.LONG_REQUEST
    client = lone.start(point).wait_ready().client
    for batch in range(30):
        revision = client.txn(success=[put_op(f"{batch}/{n}") for n in range(100)]).header.revision
    lone.arm()
    with refused(errors.Code.UNAVAILABLE):
        client.delete(**EVERYTHING)
    lone.wait_for_crash()
    for member in lone.reboots([nothing_lost, torn]):
        # Its entry was synced, so it is applied again from the start.
        response = member.client.get(**EVERYTHING)
        assert (response.header.revision, response.count) == (revision + 1, 0)
        assert member.client.get(**EVERYTHING, revision=revision).count == 3000
        events = member.client.watch(**EVERYTHING, start_revision=revision + 1).events(3000)
        assert len({event.kv.key for event in events}) == 3000


def test_a_lone_member_answers_no_write_before_its_sync(lone):
    """https://github.com/etcd-io/etcd/issues/14370"""
    client = lone.start().wait_ready().client
    client.put("synced")
    with held_sync(lone.drive, in_log) as held:
        answer = client.begin("KV.Put", key="unsynced")
        eventually(lambda: held)
        # The loop has had turns since, in which it could have applied and answered the put.
        for _ in range(3):
            assert client.kv("unsynced", serializable=True) is None
        lone.member.kill()
    with refused(errors.Code.UNAVAILABLE):
        answer()
    for member in lone.reboots([nothing_unsynced]):
        assert [kv.key for kv in member.client.get(**EVERYTHING).kvs] == [b"synced"]


@pytest.mark.soak
def test_a_power_cut_here_does_lose_what_was_never_synced(lone):
    lone.member.flags["unsafe-no-fsync"] = "true"
    lone.start().wait_ready().client.put("k")
    lone.member.kill()
    kept = [
        bool(member.client.kv("k")) for member in lone.reboots([nothing_lost, nothing_unsynced])
    ]
    assert kept == [True, False]


def test_a_power_cut_that_keeps_later_writes_of_the_state_but_not_earlier_ones(lone):
    """A flush starts a new write-ahead log before it has synced the old one."""
    lone.member.flags["snapshot-count"] = 100_000
    with Traffic([lone.start().wait_ready()]) as traffic:
        traffic.wait_for_more()
        with held_sync(lone.drive, lambda path: path.match("state-*/*.log")) as held:
            defragmented = lone.member.client.begin("Maintenance.Defragment")
            eventually(lambda: held)
            traffic.wait_for_more()
            lone.member.kill()
    with refused(errors.Code.UNAVAILABLE):
        defragmented()
    for member in lone.reboots([older_files_lost({held[0].name})]):
        check_whole(member, traffic)


@pytest.mark.parametrize(
    ("point", "losses"), cases(doomed.COMPACTING, {"after removal": [nothing_lost]})
)
def test_the_revision_does_not_fall_after_a_crash_during_compaction(lone, point, losses):
    """https://github.com/etcd-io/etcd/issues/17780"""
    client = lone.start(point).wait_ready().client
    kept = client.put("kept").header.revision
    client.put("k")
    revision = client.delete("k").header.revision
    lone.arm()
    with refused(errors.Code.UNAVAILABLE):
        client.compact(revision, physical=True)
    lone.wait_for_crash()
    for member in lone.reboots(losses):
        response = member.client.get(**EVERYTHING)
        assert response.header.revision == revision
        assert [(kv.key, kv.mod_revision) for kv in response.kvs] == [(b"kept", kept)]
        with refused(errors.Compacted):
            member.client.get("k", revision=revision - 1)
        assert member.client.watch("k", start_revision=revision).events(1)[0].kv.version == 0
        assert member.client.put("k").header.revision == revision + 1


@pytest.mark.parametrize(
    ("file", "losses"), cases(["*.log", "*.sst", "MANIFEST-*"], {"MANIFEST-*": [nothing_lost]})
)
def test_a_crash_during_defragmentation_applies_no_entry_twice(lone, file, losses):
    """https://github.com/etcd-io/etcd/pull/14685. It dies inside RocksDB, at a file's sync."""
    lone.member.flags["snapshot-count"] = 100_000
    client = lone.start().wait_ready().client
    client.put_all([("k", "v")] * 100)
    with held_sync(lone.drive, lambda path: path.match(f"state-*/{file}")) as held:
        defragmented = client.begin("Maintenance.Defragment")
        eventually(lambda: held)
        revision = client.put_all([("k", "v")] * 100)
        lone.member.kill()
    with refused(errors.Code.UNAVAILABLE):
        defragmented()
    for member in lone.reboots(losses):
        kv = member.client.kv("k")
        assert (kv.version, kv.mod_revision) == (200, revision)


def agreed(cluster, traffic):
    traffic.check(cluster.agreed_contents())
    hashes = [member.client.call("Maintenance.HashKV") for member in cluster]
    assert len({(each.header.revision, each.hash) for each in hashes}) == 1


def soak(*values):
    return pytest.param(*values, marks=pytest.mark.soak)


@pytest.mark.parametrize(
    ("point", "loss"),
    [
        ("after naming a snapshot", nothing_lost),
        soak("after naming a snapshot", torn),
        *(soak(point, nothing_unsynced) for point in doomed.RECEIVING),
        soak("before adoption", nothing_lost),
        soak("after a chunk", nothing_lost),
    ],
)
def test_a_crash_while_a_snapshot_is_installed(new_cluster, drive, point, loss):
    cluster = new_cluster(flags=SHORT_LOG).start()
    with Traffic(cluster) as traffic:
        traffic.wait_for_more()
    host = Host(cluster.add(learner=True), drive)
    host.start(point, armed=True)
    host.wait_for_crash()
    for learner in host.reboots([loss]):
        cluster.promote(learner)
    agreed(cluster, traffic)
    eventually(lambda: len(list(learner.data_dir.glob("member/state-*"))) == 1)


@pytest.mark.soak
@pytest.mark.parametrize("point", doomed.SENDING)
def test_a_crash_while_a_snapshot_is_sent(new_cluster, drive, point):
    cluster = new_cluster(flags=SHORT_LOG)
    host = Host(cluster[0], drive)
    with Traffic([host.start(point, armed=True).wait_ready()]) as traffic:
        traffic.wait_for_more()
        learner = cluster.add(learner=True).start()
        host.wait_for_crash()
    for _ in host.reboots([torn]):
        cluster.promote(learner.wait_ready())
    agreed(cluster, traffic)
    eventually(lambda: not list(host.member.data_dir.glob("member/export-*")))


@pytest.mark.soak
@pytest.mark.parametrize("point", ["after log append", "before state write", "after truncation"])
def test_members_agree_after_a_crash_under_load(new_cluster, drive, point):
    """https://github.com/etcd-io/etcd/issues/13766"""
    cluster = new_cluster(3, flags=SHORT_LOG)
    host = Host(cluster[0], drive)
    host.start(point)
    with Traffic(cluster.start()) as traffic:
        traffic.wait_for_more()
        host.arm()
        host.wait_for_crash()
        for _ in host.reboots([nothing_unsynced]):
            traffic.wait_for_more()
    agreed(cluster, traffic)


@pytest.mark.soak
def test_what_was_acknowledged_outlasts_a_power_cut_of_all_and_the_loss_of_the_leader(
    new_cluster, drive
):
    cluster = new_cluster(3, flags=SHORT_LOG)
    hosts = {member: Host(member, drive) for member in cluster}
    for host in hosts.values():
        host.start()
    followers = cluster.start().followers()
    with Traffic(cluster) as traffic:
        traffic.wait_for_more()
        # With the followers' disks stuck, nothing more may be acknowledged on their word.
        stuck = [member.data_dir / "member/log" for member in followers]
        with held_sync(drive, lambda path: path.parent in stuck) as held:
            eventually(lambda: len({path.parent for path in held}) == 2)
            for member in cluster:
                member.kill()
    drive.boot(drive.image())
    for member in followers:
        hosts[member].start()
    for member in followers:
        member.wait_ready()
    traffic.check(cluster.agreed_contents())
