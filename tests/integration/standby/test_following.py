"""A standby gets all that its source has, and follows nothing else."""

import shutil

import pytest

from petcd.api import errors
from petcd.api.pb.standby_pb2 import FOLLOWING, LOST, SEEDING
from petcd.member.identity import Identity
from petcd.member.restore import from_survivor
from tests.harness import snapshots
from tests.harness.binaries import ETCD, SERVER
from tests.harness.messages import EVERYTHING, delete_op, prefix, put_op, txn_op
from tests.harness.waiting import eventually
from tests.integration.snapshots import history
from tests.integration.standby.pairs import (
    assert_same,
    await_following,
    await_status,
    follow,
    status,
)

AT_ONCE = {"standby-compaction-delay": "0s"}
_WATCHES_STARTED = 'grpc_server_started_total{grpc_method="Watch"'


def assert_alike(source, standby):
    assert_same(source, standby)
    assert history.observe(standby) == history.observe(source)


def test_it_has_the_sources_history_through_seeding_following_and_seeding_again(
    new_cluster, new_standby, source_binary
):
    source = new_cluster(binary=source_binary).start()
    theirs = source[0].client
    history.grant_leases(theirs)
    theirs.compact(history.write(theirs, seed=1, changes=40), physical=True)
    history.write(theirs, seed=2, changes=40)
    standby = new_standby(source, flags=AT_ONCE)
    assert_alike(theirs, standby[0].client)

    history.write(theirs, seed=3, changes=40)
    theirs.txn(success=[txn_op(success=[put_op("twice")]), txn_op(success=[delete_op("twice")])])
    theirs.txn(success=[delete_op("k20", range_end=b"\0"), put_op("k21", "again")])
    theirs.revoke(history.LEASES[0])
    theirs.grant(history.TTL_S, ID=history.LEASES[0])
    assert_alike(theirs, standby[0].client)

    standby[0].stop()
    history.write(theirs, seed=4, changes=40)
    theirs.compact(history.write(theirs, seed=5, changes=10), physical=True)
    history.write(theirs, seed=6, changes=10)
    await_following(standby.start())
    assert standby[0].logged("the standby needs a snapshot of its source")
    assert_alike(theirs, standby[0].client)
    standby[0].kill()
    await_following(standby.start())
    assert_alike(theirs, standby[0].client)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(6))
def test_seeding_again_merges_whatever_the_source_has_compacted(
    new_cluster, new_standby, source_binary, seed
):
    source = new_cluster(binary=source_binary).start()
    theirs = source[0].client
    history.grant_leases(theirs)
    standby = new_standby(source, flags=AT_ONCE)
    for gap in (1, 2, 5, 60):
        history.write(theirs, seed=100 * seed + gap, changes=30)
        assert_same(theirs, standby[0].client)
        had = theirs.revision()
        standby[0].stop()
        history.write(theirs, seed=1000 * seed + gap, changes=90)
        theirs.compact(had + gap, physical=True)
        await_following(standby.start())
        assert_alike(theirs, standby[0].client)


@pytest.mark.soak
@pytest.mark.parametrize("value_bytes", [1, 3000])
def test_a_long_backlog_is_read_by_several_watches_at_once(new_cluster, new_standby, value_bytes):
    source = new_cluster(binary=ETCD).start()
    theirs = source[0].client
    standby = new_standby(source)
    standby[0].stop()
    theirs.put_all((b"k%d" % (it % 700), bytes(value_bytes)) for it in range(7000))

    def watch_streams():
        lines = source[0].http("/metrics")[1].splitlines()
        return next(int(it.split()[1]) for it in lines if it.startswith(_WATCHES_STARTED))

    before = watch_streams()
    await_following(standby.start())

    assert_same(theirs, standby[0].client)
    assert not standby[0].logged("the standby needs a snapshot of its source")
    assert value_bytes > 1 or watch_streams() - before > 3


@pytest.mark.soak
def test_a_revision_that_comes_in_fragments_is_applied_whole(
    new_cluster, new_standby, source_binary
):
    source = new_cluster(binary=source_binary).start()
    theirs = source[0].client
    standby = new_standby(source, 3)
    for start in range(0, 30_000, 100):
        theirs.txn(success=[put_op(b"many/%0200d" % it) for it in range(start, start + 100)])
    ours = standby.followers()[0].client
    assert ours.get(**prefix("many/"), count_only=True).count == 30_000
    watch = ours.watch(**prefix("many/"))

    revision = theirs.delete(**prefix("many/")).header.revision

    assert {it.kv.mod_revision for it in watch.receive().events} == {revision}
    assert_same(theirs, ours)


@pytest.mark.soak
def test_a_new_leader_takes_up_a_seeding_that_was_cut_short(new_cluster, source_binary):
    source = new_cluster(binary=source_binary).start()
    theirs = source[0].client
    for start in range(0, 60_000, 100):
        theirs.txn(success=[put_op(b"k%d" % it, bytes(1000)) for it in range(start, start + 100)])
    standby = follow(new_cluster(3, flags=AT_ONCE), source)
    for member in standby:
        member.wait_serving()
    leader = standby.leader()
    loading = await_status(leader.client, lambda it: it.header.revision > 1 and it.seeding.stage)
    assert loading.state == SEEDING
    assert leader.http("/readyz")[0] == 503
    with pytest.raises(errors.Status, match="still seeding"):
        leader.client.get("k1", serializable=True)

    leader.kill()
    theirs.compact(theirs.delete(**prefix("k1")).header.revision, physical=True)
    theirs.put("after")

    await_following(standby.start())
    for member in standby:
        assert_same(theirs, member.client)


def test_compactions_are_repeated_late_unless_a_client_makes_them_through_the_standby(
    new_cluster, new_standby
):
    source = new_cluster(binary=ETCD).start()
    theirs = source[0].client
    ours = new_standby(source, flags={"auto-compaction-retention": "10ms"})[0].client
    quiet_since = theirs.put("quiet").header.revision
    theirs.put_all([("busy", "")] * 10)
    theirs.compact(ours.revision(), physical=True)
    theirs.put("quiet", "changed")

    (event,) = ours.watch("quiet", start_revision=quiet_since + 1).events(1)
    assert event.kv.value == b"changed"

    ours.compact(ours.revision(), physical=True)
    with pytest.raises(errors.Compacted):
        ours.get("quiet", revision=quiet_since)
    assert_same(theirs, ours)


def restore(source, path, *flags):
    source[0].stop()
    shutil.rmtree(source[0].data_dir)
    snapshots.restore_member(source[0], path, *flags)
    return source.start()[0].client


BUMP = ("--bump-revision=1000", "--mark-compacted")


@pytest.mark.parametrize(
    ("binary", "flags", "later_writes", "overwrites"),
    [
        pytest.param(ETCD, (), 20, False, id="overtakes"),
        pytest.param(ETCD, (), 0, False, id="behind", marks=pytest.mark.soak),
        pytest.param(ETCD, (), 5, False, id="level", marks=pytest.mark.soak),
        pytest.param(ETCD, BUMP, 3, True, id="bumped", marks=pytest.mark.soak),
        pytest.param(ETCD, BUMP, 3, False, id="bumped-new-keys", marks=pytest.mark.soak),
        pytest.param(SERVER, (), 3, False, id="petcd-skips", marks=pytest.mark.soak),
        pytest.param(SERVER, BUMP, 3, True, id="petcd-bumped", marks=pytest.mark.soak),
        pytest.param(SERVER, BUMP, 3, False, id="petcd-bumped-new-keys", marks=pytest.mark.soak),
    ],
)
def test_a_restored_source_is_not_followed_and_the_newer_writes_are_kept(
    new_cluster, new_standby, tmp_path, binary, flags, later_writes, overwrites
):
    source = new_cluster(binary=binary).start()
    source[0].client.put_all((f"key{it}", "old") for it in range(5))
    snapshots.save(source[0], tmp_path / "snapshot")
    standby = new_standby(source)
    for number in range(5):
        standby[0].client.put(f"key{number}" if overwrites else f"new{number}", "newer")
    had = standby[0].client.get(**EVERYTHING).kvs
    standby[0].stop()
    theirs = restore(source, tmp_path / "snapshot", *flags)
    for number in range(later_writes):
        theirs.put(f"other{number}")

    ours = standby[0].start().wait_serving().client

    assert "restored" in await_status(ours, lambda it: it.state == LOST).problem
    assert ours.get(**EVERYTHING, serializable=True).kvs == had
    before = theirs.revision()
    for refused in (ours.put, ours.get):
        with pytest.raises(errors.Status, match="lost its source"):
            refused("key0")
    assert theirs.revision() == before


@pytest.mark.soak
def test_a_restored_source_that_has_compacted_past_the_standby_shows_by_its_raft_index(
    new_cluster, new_standby, tmp_path
):
    source = new_cluster(binary=ETCD).start()
    source[0].client.put_all([("old", "")] * 500)
    snapshots.save(source[0], tmp_path / "snapshot")
    standby = new_standby(source)
    standby[0].client.put("new")
    standby[0].stop()
    theirs = restore(source, tmp_path / "snapshot")
    theirs.compact(theirs.put_all([("old", "")] * 10), physical=True)

    ours = standby[0].start().wait_serving().client

    assert "Raft index" in await_status(ours, lambda it: it.state == LOST).problem
    assert ours.kv("new", serializable=True)


@pytest.mark.soak
def test_another_cluster_at_the_sources_address_is_not_followed(new_cluster, new_standby):
    source = new_cluster(binary=ETCD).start()
    member = source[0]
    member.client.put("k", "first")
    ours = new_standby(source)[0].client
    member.stop()
    own_flags = dict(member.flags)
    member.flags |= {"data-dir": f"{member.data_dir}.other", "initial-cluster-token": "other"}
    revision = source.start()[0].client.put_all([("k", "other")] * 5)

    assert "another cluster" in await_status(ours, lambda it: it.state == LOST).problem
    with pytest.raises(errors.Status, match="it is cluster"):
        ours.put("k")
    assert member.client.revision() == revision

    member.stop()
    member.flags = own_flags
    source.start()[0].client.put("k", "second")
    await_status(ours, lambda it: it.state == FOLLOWING and not it.problem)
    assert ours.kv("k").value == b"second"


@pytest.mark.soak
def test_endpoints_of_two_clusters_are_refused(new_cluster):
    one, other = (new_cluster(binary=ETCD).start()[0] for _ in range(2))
    ours = follow(new_cluster(), [one, other])[0].wait_serving().client

    found = await_status(ours, lambda it: "not all of one cluster" in it.problem)

    assert (found.state, found.source_cluster_id) == (SEEDING, 0)


@pytest.mark.soak
def test_a_cluster_with_data_refuses_to_start_as_a_standby(new_cluster):
    source, other = new_cluster(binary=ETCD).start(), new_cluster().start()
    other[0].client.put("mine")
    other[0].stop()

    assert follow(other, source)[0].wait_exit() == 1

    assert "--standby-of is for a new cluster" in other[0].log()
    del other[0].flags["standby-of"]
    assert other.start()[0].client.kv("mine")


@pytest.mark.soak
def test_it_outlasts_the_loss_of_either_leader(new_cluster, new_standby, source_binary):
    source = new_cluster(3, binary=source_binary).start()
    standby = new_standby(source, 3)
    for cluster, strike in ((source, "kill"), (standby, "kill"), (source, "pause")):
        struck, survivor = cluster.leader(), cluster.followers()[0]
        getattr(struck, strike)()
        ours = (survivor if cluster is standby else standby[0]).client
        theirs = (survivor if cluster is source else source.leader()).client
        eventually(lambda c=theirs: c.put("k", strike), despite=errors.EtcdError)  # noqa: B023

        assert_same(theirs, ours)
        assert status(ours).state == FOLLOWING
        struck.resume() if strike == "pause" else cluster.start()


@pytest.mark.soak
def test_it_goes_on_following_after_force_new_cluster(new_cluster, new_standby):
    source = new_cluster(binary=ETCD).start()
    source[0].client.put("k", "old")
    standby = new_standby(source)
    member = standby[0]
    standby.add(learner=True)
    member.stop()

    member.flags["force-new-cluster"] = "true"
    member.start().wait_serving()

    revision = source[0].client.put("k", "new").header.revision
    found = await_status(member.client, lambda it: it.header.revision >= revision)
    assert (found.header.revision, list(member.client.members())) == (revision, [member.id])
    assert_same(source[0].client, member.client)


@pytest.mark.soak
def test_a_standby_that_is_pointed_at_itself_by_another_name_says_so(new_cluster):
    standby = new_cluster()
    [member] = follow(standby, [standby[0].client_url.replace("127.0.0.1", "localhost")])

    found = await_status(member.wait_serving().client, lambda it: "seeding" in it.problem)

    assert "or the URL leads to this cluster itself" in found.problem


@pytest.mark.soak
def test_a_standby_that_is_recovered_from_a_survivor_goes_on_following(new_cluster, new_standby):
    source = new_cluster(binary=ETCD).start()
    standby = new_standby(source)
    member = standby[0]
    member.client.put("before")
    member.stop()

    from_survivor.refound(member.data_dir, Identity(7, 8), member.name, member.peer_url)

    await_following(standby.start())
    member.client.put("after")
    assert_same(source[0].client, member.client)
