"""Snapshots pass between petcd and etcd, and etcd's own tools are the judges."""

import functools

import pytest

from petcd.api import errors
from petcd.api.pb.rpc_pb2 import NOSPACE, AlarmRequest
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.etcdctl import Etcdctl
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, put_op
from tests.harness.snapshots import ETCDUTL, KEEP, restored, save
from tests.integration.snapshots import history

BOTH_WAYS = pytest.mark.parametrize(
    ("origin", "destination"), [(ETCD, PETCD), (PETCD, ETCD)], ids=["from etcd", "to etcd"]
)


def with_history(cluster, *, compact):
    member = cluster.start()[0]
    history.grant_leases(member.client)
    deletion = history.write(member.client, seed=1)
    history.write(member.client, seed=2)
    if compact:
        member.client.compact(deletion, physical=True)
    return member


@pytest.fixture(scope="module")
def shared(module_cluster):
    """`shared(binary, compact)` is a member with a history, which tests only read."""
    return functools.cache(
        lambda binary, compact: with_history(module_cluster(binary=binary), compact=compact)
    )


@BOTH_WAYS
@pytest.mark.parametrize("compact", [False, True], ids=["whole", "compacted"])
def test_history_and_leases_arrive_and_live_on(new_cluster, tmp_path, origin, destination, compact):
    source = with_history(new_cluster(binary=origin), compact=compact)
    copy = restored(new_cluster(binary=destination), save(source, tmp_path / "db"), KEEP)[0]
    assert history.observe(copy.client) == history.observe(source.client)

    for client in (source.client, copy.client):
        middle = history.write(client, seed=3, changes=40)
        client.revoke(history.LEASES[1])
        client.put("after")
        client.compact(middle, physical=True)
    assert history.observe(copy.client) == history.observe(source.client)


@BOTH_WAYS
def test_an_empty_store_arrives_empty(new_cluster, tmp_path, origin, destination):
    source = new_cluster(binary=origin).start()[0]
    client = restored(new_cluster(binary=destination), save(source, tmp_path / "db"), KEEP)[
        0
    ].client
    assert client.get(**EVERYTHING).count == 0
    assert client.put("k").header.revision == 2


@BOTH_WAYS
def test_the_revision_outlives_every_record(new_cluster, tmp_path, origin, destination):
    source = new_cluster(binary=origin).start()[0]
    source.client.put("k")
    revision = source.client.delete("k").header.revision
    source.client.compact(revision, physical=True)
    client = restored(new_cluster(binary=destination), save(source, tmp_path / "db"), KEEP)[
        0
    ].client
    with refused(errors.Compacted):
        client.get("k", revision=revision - 1)
    assert client.put("k").header.revision == revision + 1


@BOTH_WAYS
def test_users_and_roles_arrive(new_cluster, tmp_path, origin, destination):
    source = new_cluster(binary=origin).start()[0]
    etcdctl = Etcdctl(source)
    for command in (
        "put mine/a 1",
        "user add root:secret",
        "user grant-role root root",
        "user add ann:hers",
        "user add robot --no-password",
        "role add reader",
        "role grant-permission reader read mine/ --prefix",
        "user grant-role ann reader",
        "auth enable",
    ):
        etcdctl(*command.split())
    root, ann, file = "--user=root:secret", "--user=ann:hers", tmp_path / "db"
    snapshots.run(PETCD, "save", file, f"--endpoints={source.client_url}", root)

    copy = new_cluster(binary=destination)[0]
    snapshots.restore_member(copy, file)
    copy.start()
    there = Etcdctl(copy)
    assert there(ann, "--dial-timeout=30s", "get", "mine/a").split() == ["mine/a", "1"]
    assert "permission denied" in there.attempt(ann, "put", "mine/a", "2").stderr
    assert "user name is empty" in there.attempt("get", "mine/a").stderr
    assert "authentication failed" in there.attempt("--user=robot:x", "get", "mine/a").stderr
    for question in ("auth status", "user list", "user get ann", "role get reader"):
        assert there(root, *question.split()) == etcdctl(root, *question.split())


def test_etcd_can_take_a_tree_of_three_levels_apart(new_cluster, tmp_path):
    source = new_cluster(binary=PETCD).start()[0]
    # Each value fills a leaf, and 121 or 241 leaves would leave one over for the last branch.
    source.client.put_all((f"k{number}", bytes(9000)) for number in range(241))
    source.client.put("k0", bytes(1_400_000))
    for first in range(1, 1100, 100):
        leases = (lease * (-1) ** lease for lease in range(first, first + 100))
        for answer in [source.client.begin("Lease.LeaseGrant", ID=it, TTL=600) for it in leases]:
            answer()
    file = save(source, tmp_path / "db")
    copy = restored(new_cluster(binary=ETCD), file)[0]
    assert history.hash_kv(copy.client) == history.hash_kv(source.client)
    assert copy.client.leases() == source.client.leases()

    revision = copy.client.delete(**EVERYTHING).header.revision
    copy.client.compact(copy.client.put("k").header.revision, physical=True)
    assert snapshots.status(ETCDUTL, save(copy, tmp_path / "after"))["revision"] == revision + 1


@pytest.mark.parametrize("origin", [ETCD, PETCD], ids=["etcd", "petcd"])
@pytest.mark.parametrize("compact", [False, True], ids=["whole", "compacted"])
def test_status_agrees_with_etcdutl(shared, tmp_path, origin, compact):
    source = shared(origin, compact)
    file = save(source, tmp_path / "db")
    # etcdutl 3.5 counts the records of all buckets instead.
    keys = source.client.get(**EVERYTHING).count
    expected = snapshots.status(ETCDUTL, file) | {"totalKey": keys, "version": ""}
    assert snapshots.status(PETCD, file) == expected

    ours, theirs = (snapshots.run(it, "status", file).stdout.split(", ") for it in (PETCD, ETCDUTL))
    assert ours == [*theirs[:2], str(keys), theirs[3].strip(), "\n"]
    assert f" {ours[0]} |" in snapshots.run(PETCD, "status", file, "-w", "table").stdout
    assert f'"Keys" : {keys}\n' in snapshots.run(PETCD, "status", file, "-w", "fields").stdout


def test_the_database_of_a_stopped_etcd_is_restored(new_cluster):
    source = with_history(new_cluster(binary=ETCD), compact=True)
    expected = history.observe(source.client)
    database = source.data_dir / "member/snap/db"
    assert "a running etcd" in snapshots.attempt(PETCD, "status", database).stderr
    source.stop()
    copy = restored(new_cluster(binary=PETCD), database, "--skip-hash-check", KEEP)[0]
    assert history.observe(copy.client) == expected


def test_a_compaction_that_etcd_had_only_begun_is_completed(new_cluster, tmp_path):
    slow = {
        "experimental-compaction-batch-limit": 50,
        "experimental-compaction-sleep-interval": "1h",
    }
    source = new_cluster(binary=ETCD, flags=slow).start()[0]
    twin = new_cluster(binary=PETCD).start()[0]
    for member in (source, twin):
        history.grant_leases(member.client)
        deletion = history.write(member.client, seed=1)
        history.write(member.client, seed=2, changes=20)
        member.client.compact(deletion, physical=member is twin)
    file = save(source, tmp_path / "db")
    assert not source.logged("finished scheduled compaction")
    copy = restored(new_cluster(binary=PETCD), file, KEEP)[0]
    assert history.observe(copy.client) == history.observe(twin.client)
    assert copy.client.status().dbSizeInUse == twin.client.status().dbSizeInUse
    assert snapshots.status(PETCD, file)["totalKey"] == twin.client.get(**EVERYTHING).count


def test_three_restored_members_have_the_ids_that_etcd_gives(shared, new_cluster, tmp_path):
    source = shared(PETCD, True)
    file, token = save(source, tmp_path / "db"), "--initial-cluster-token=again"
    cluster = restored(new_cluster(3, binary=PETCD), file, token)
    cluster[0].client.txn(success=[put_op("new")])
    assert b"new" in cluster.agreed_contents()
    assert len({history.hash_kv(member.client) for member in cluster}) == 1

    def ids():
        return [(member.id, member.client.status().header.cluster_id) for member in cluster]

    ours = ids()
    for member in cluster:
        member.kill()
        member.binary, member.flags["data-dir"] = ETCD, tmp_path / member.name
    restored(cluster, file, token)
    assert ids() == ours


@pytest.mark.parametrize("bumped_by", [PETCD, ETCD], ids=["petcd", "etcdutl"])
def test_a_bumped_revision_sends_watchers_back_to_list(shared, new_cluster, tmp_path, bumped_by):
    source = shared(PETCD, False)
    before = source.client.get(**EVERYTHING)
    bumped = before.header.revision + 1000
    flags = ("--bump-revision", "1000", "--mark-compacted")
    first = restored(new_cluster(binary=bumped_by), save(source, tmp_path / "db"), *flags)[0]
    other = ETCD if bumped_by == PETCD else PETCD
    second = restored(new_cluster(binary=other), save(first, tmp_path / "bumped"), KEEP)[0]

    for client in (first.client, second.client):
        after = client.get(**EVERYTHING)
        assert (after.header.revision, after.kvs) == (bumped, before.kvs)
        watch = client.watch(**EVERYTHING, start_revision=before.header.revision + 1)
        assert watch.receive().compact_revision == bumped
        assert client.put("next").header.revision == bumped + 1


def test_alarms_are_saved_and_a_restore_says_that_it_drops_them(new_cluster, tmp_path):
    source = new_cluster(binary=PETCD).start()[0]
    source.client.call(
        "Maintenance.Alarm", action=AlarmRequest.ACTIVATE, memberID=source.id, alarm=NOSPACE
    )
    file = save(source, tmp_path / "db")
    assert restored(new_cluster(binary=ETCD), file)[0].client.alarms() == [(source.id, NOSPACE)]

    copy = new_cluster(binary=PETCD)[0]
    assert "NOSPACE" in snapshots.restore_member(copy, file).stdout
    assert copy.start().wait_ready().client.alarms() == []
