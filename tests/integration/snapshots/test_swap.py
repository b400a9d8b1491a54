"""petcd starts from Go etcd's data directory where that loses nothing, and otherwise says how."""

import fcntl
import hashlib
import shutil
import signal

import pytest

from petcd.api import errors
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, put_op
from tests.harness.snapshots import save
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.snapshots import history, mixed_load
from tests.integration.snapshots.test_etcd_wal import contents, refusal, wait_with_auth

QUICK = {"heartbeat-interval": 20, "election-timeout": 400}


def digests(*directories):
    paths = (path for it in directories for path in it.rglob("*") if path.is_file())
    return {path: hashlib.sha1(path.read_bytes()).digest() for path in paths}


def assert_restored(client, expected):
    """It has the snapshot's history, and has skipped the revisions that may have followed."""
    revision = expected["revision"]
    assert history.observe(client, revision) == expected
    assert client.watch("k", start_revision=revision + 21).receive().compact_revision > revision


def run_as(binary, member):
    member.binary = binary
    return member.start().wait_ready()


def refused_start(member):
    """The last line of its log. It changes no file."""
    before = digests(member.data_dir)
    member.binary = PETCD
    assert member.start().wait_exit() != 0
    assert digests(member.data_dir) == before
    return member.log().splitlines()[-1]


def identity(member):
    header = member.client.status().header
    listed = {it.ID: (it.name, list(it.peerURLs)) for it in member.client.members().values()}
    return header.cluster_id, header.member_id, listed


@pytest.fixture
def swapped(new_cluster):
    """A stopped member. etcd wrote one key, and petcd another."""
    member = new_cluster(binary=ETCD, flags=QUICK).start()[0]
    member.client.put("etcd")
    member.stop()
    run_as(PETCD, member).client.put("petcd")
    member.stop()
    return member


@pytest.fixture(scope="module")
def backup(module_cluster, tmp_path_factory):
    source = module_cluster(binary=ETCD, flags=QUICK).start()[0]
    history.grant_leases(source.client)
    history.write(source.client, seed=1, changes=40)
    return save(source, tmp_path_factory.mktemp("backup") / "db"), history.observe(source.client)


@pytest.mark.parametrize("log_apart", [pytest.param(False, marks=pytest.mark.soak), True])
def test_a_killed_lone_member_is_swapped_and_swapped_back(new_cluster, tmp_path, log_apart):
    flags = QUICK | ({"wal-dir": tmp_path / "wal"} if log_apart else {})
    member = new_cluster(binary=ETCD, flags=flags).start()[0]
    ids, term = identity(member), member.client.status().raftTerm
    with Traffic([member]) as traffic:
        traffic.wait_for_more()
        member.kill()
    theirs = digests(member.data_dir, tmp_path / "wal")

    traffic.check(at_swap := contents(run_as(PETCD, member)))
    assert identity(member) == ids
    assert member.client.status().raftTerm > term
    assert member.client.put("petcd").header.revision == len(at_swap) + 2
    member.kill()
    assert run_as(PETCD, member).client.kv("petcd")
    with (member.data_dir / "member/snap/db").open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    member.stop()
    assert theirs.items() <= digests(member.data_dir, tmp_path / "wal").items()
    assert contents(run_as(ETCD, member)) == at_swap


@pytest.mark.soak
def test_history_leases_and_auth_stay(new_cluster):
    member = new_cluster(binary=ETCD, flags=QUICK | mixed_load.FLAGS).start()[0]
    mixed_load.send(member.client, seed=1, count=150)
    member.client.put("last")
    mixed_load.enable_auth(member)
    expected = mixed_load.observe(member)
    member.stop()
    member.binary = PETCD
    assert mixed_load.observe(wait_with_auth(member.start())) == expected
    with refused(errors.UserEmpty):
        member.client.get("last")


@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.soak), 3])
def test_what_etcdutl_restored_is_served(backup, new_cluster, size):
    file, expected = backup
    cluster = new_cluster(size, binary=ETCD)
    for member in cluster:
        snapshots.restore_member(member, file)
        member.binary = PETCD
    for member in cluster.start():
        assert_restored(member.client, expected)
        assert "v2 API" not in member.log()
    cluster[0].client.put("new")
    assert b"new" in cluster.agreed_contents()

    ours = [identity(member) for member in cluster]
    for member in cluster:
        member.kill()
        member.binary = ETCD
    assert [identity(member) for member in cluster.start()] == ours


def test_one_of_several_members_starts_only_by_force(new_cluster):
    cluster = new_cluster(3, binary=ETCD, flags=QUICK).start()
    leader = cluster.leader()
    with Traffic(cluster) as traffic:
        traffic.wait_for_more()
        for member in (leader, *(it for it in cluster if it is not leader)):
            member.kill()
    complaint = refused_start(leader)
    assert "one of 3 Go etcd members" in complaint
    assert "etcdctl snapshot save" in complaint

    leader.flags["force-new-cluster"] = "true"
    traffic.check(contents(run_as(PETCD, leader)))
    assert list(leader.client.members()) == [leader.id]
    unseen = len(contents(leader)) + 10
    assert leader.client.watch("k", start_revision=unseen).receive().compact_revision


@pytest.mark.soak
def test_the_last_member_of_a_cluster_that_shrank_is_alone(new_cluster):
    cluster = new_cluster(2, binary=ETCD, flags=QUICK).start()
    # After a kill, etcd's force-new-cluster can discard entries that its database has applied.
    cluster[0].stop()
    cluster[1].kill()
    cluster[0].flags["force-new-cluster"] = "true"
    run_as(ETCD, cluster[0]).client.put("k")
    cluster[0].kill()
    del cluster[0].flags["force-new-cluster"]
    assert list(run_as(PETCD, cluster[0]).client.members()) == [cluster[0].id]
    assert cluster[0].client.put("next").header.revision == 3


def test_a_running_etcd_and_a_forgotten_wal_dir_are_refused(new_cluster, tmp_path):
    theirs = new_cluster(binary=ETCD, flags=QUICK | {"wal-dir": tmp_path / "wal"}).start()[0]
    ours = new_cluster(binary=PETCD, flags={"data-dir": theirs.data_dir})[0]
    assert ours.start().wait_exit() != 0
    assert "a running etcd has it open" in ours.log()
    theirs.stop()
    del theirs.flags["wal-dir"]
    assert "Set wal-dir as it was set for etcd" in refused_start(theirs)


def test_after_etcd_has_run_again_the_user_chooses(swapped, tmp_path):
    run_as(ETCD, swapped).client.put("etcd again")
    swapped.kill()
    assert "Each may hold writes that the other lacks" in refused_start(swapped)

    member, ours = swapped.data_dir / "member", swapped.data_dir / "member.petcd"
    member.rename(ours)
    member.mkdir()
    for name in ("snap", "wal"):
        (ours / name).rename(member / name)
    assert set(contents(run_as(PETCD, swapped))) == {b"etcd", b"etcd again"}
    swapped.stop()

    shutil.rmtree(member)
    ours.rename(member)
    assert "files were replaced or removed" in refused_start(swapped)
    (member / "from-etcd").unlink()
    assert set(contents(run_as(PETCD, swapped))) == {b"etcd", b"petcd"}


def test_petcds_data_goes_with_the_member_directory(swapped, backup, tmp_path):
    assert "petcd has run on" in refusal(tmp_path, swapped.data_dir / "member/snap/db")
    moved = (swapped.data_dir / "member").rename(tmp_path / "moved")
    assert not any(swapped.data_dir.iterdir())
    swapped.binary = ETCD
    snapshots.restore_member(swapped, backup[0])
    assert_restored(run_as(PETCD, swapped).client, backup[1])
    swapped.stop()

    shutil.rmtree(swapped.data_dir / "member")
    shutil.copytree(moved, swapped.data_dir / "member", copy_function=shutil.copy)
    assert set(contents(run_as(PETCD, swapped))) == {b"etcd", b"petcd"}


@pytest.mark.soak
def test_the_same_snapshot_copied_over_etcds_files_is_noticed(backup, new_cluster, tmp_path):
    member = new_cluster(binary=ETCD)[0]
    snapshots.restore_member(member, backup[0])
    fresh = shutil.copytree(member.data_dir, tmp_path / "fresh")
    run_as(PETCD, member).client.delete(**EVERYTHING)
    member.stop()
    shutil.copytree(fresh, member.data_dir, copy_function=shutil.copy, dirs_exist_ok=True)
    assert "files were replaced or removed" in refused_start(member)


@pytest.mark.soak
def test_a_swap_that_was_cut_short_is_completed(swapped):
    member = swapped.data_dir / "member"
    (member / "petcd.new").mkdir()
    for name in ("from-etcd", "state-0"):
        (member / name).rename(member / "petcd.new" / name)
    assert set(contents(run_as(PETCD, swapped))) == {b"etcd", b"petcd"}


@pytest.mark.soak
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_copy_that_is_interrupted_begins_again(new_cluster, tmp_path, number):
    member = new_cluster(binary=ETCD, flags=QUICK | {"wal-dir": tmp_path / "wal"}).start()[0]
    for batch in range(600):
        member.client.txn(success=[put_op(f"k{batch}/{it}") for it in range(100)])
    expected = history.hash_kv(member.client)
    member.kill()
    member.binary = PETCD
    member.start()
    eventually((member.data_dir / "member.tmp/state-0").exists)
    member.process.send_signal(number)
    assert member.wait_exit() == (0 if number == signal.SIGTERM else -number)
    assert not (member.data_dir / "member/from-etcd").exists()
    assert history.hash_kv(run_as(PETCD, member).client) == expected


@pytest.mark.soak
@pytest.mark.parametrize("later_writes", [0, 30], ids=["in the log", "in a snap file"])
def test_keys_of_the_v2_api_are_named_as_left_behind(new_cluster, later_writes):
    flags = QUICK | {"enable-v2": "true", "snapshot-count": 10}
    member = new_cluster(binary=ETCD, flags=flags).start()[0]
    assert member.http("/v2/keys/k?value=v", method="PUT")[0] == 201
    for _ in range(later_writes):
        member.client.put("k")
    member.stop()
    del member.flags["enable-v2"]
    assert "keys of the v2 API" in run_as(PETCD, member).log()
