"""A promotion loses nothing, or leaves the source as it was."""

import pytest

from petcd.api import errors, fence
from petcd.api.pb.rpc_pb2 import CORRUPT, NOSPACE
from petcd.api.pb.standby_pb2 import FOLLOWING, LOST, PROMOTED, Attempt, Check
from tests.harness import snapshots
from tests.harness.binaries import ETCD
from tests.harness.messages import EVERYTHING, delete_op, put_op, txn_op
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.standby.pairs import (
    assert_same,
    await_following,
    await_status,
    follow,
    promote,
    status,
)


def assert_fenced(client):
    for change in (put_op("k"), delete_op("k"), txn_op(success=[put_op("k")])):
        with pytest.raises(errors.Corrupt):
            client.txn(success=[change])


def test_no_request_fails_and_the_source_takes_no_more(new_cluster, new_standby):
    source = new_cluster(binary=ETCD).start()
    theirs = source[0].client
    empty = theirs.grant(700).ID
    standby = new_standby(source, 3)
    ours = standby.followers()[0].client
    watch = ours.watch(**EVERYTHING, start_revision=1)

    with Traffic(standby, in_flight=4) as traffic:
        traffic.wait_for_more(20)
        dry_run = promote(ours, dry_run=True)
        assert (dry_run.outcome, theirs.alarms()) == (Attempt.SUCCEEDED, [])
        attempt = promote(ours)
        traffic.wait_for_more(50)

    assert attempt.outcome == Attempt.SUCCEEDED
    assert {it.name: it.verdict for it in attempt.checks}["hashes"] == Check.PASSED
    assert not traffic.failures
    traffic.check(standby.agreed_contents())
    last = ours.revision()
    assert [it.kv.mod_revision for it in watch.events(last - 1)] == list(range(2, last + 1))
    assert theirs.revision() == attempt.final_revision < last
    assert sorted(theirs.alarms()) == [(attempt.tag, NOSPACE), (attempt.tag, CORRUPT)]
    assert fence.is_fence(attempt.tag)
    assert_fenced(theirs)
    source[0].stop()
    assert ours.time_to_live(empty).grantedTTL == 700


@pytest.mark.soak
def test_an_alarm_or_a_small_quota_stops_it_before_any_write_is_held(new_cluster, new_standby):
    source = new_cluster(binary=ETCD).start()
    theirs = source[0].client
    member = new_standby(source, flags={"quota-backend-bytes": 100_000})[0]
    theirs.put("large", bytes(100_000))
    theirs.call("Maintenance.Alarm", action="ACTIVATE", memberID=5, alarm="NOSPACE")

    attempt = promote(member.client)

    assert attempt.outcome == Attempt.FAILED
    assert {it.name for it in attempt.checks if it.verdict == Check.FAILED} == {"alarms", "quota"}
    assert len(await_status(member.client, lambda it: len(it.obstacles) > 1).obstacles) == 2
    assert theirs.alarms() == [(5, NOSPACE)]
    assert "holding" not in {it["state"] for it in member.logged("standby state changed")}


@pytest.mark.soak
def test_of_two_standbys_only_one_takes_over(new_cluster, new_standby, source_binary):
    source = new_cluster(binary=source_binary).start()
    clients = [new_standby(source)[0].client for _ in range(2)]

    for answer in [it.begin("Standby.Promote") for it in clients]:
        answer()

    for client in clients:
        await_status(client, lambda it: it.attempt.outcome != Attempt.RUNNING)
    states = [status(it).state for it in clients]
    assert states.count(PROMOTED) <= 1
    assert len(source[0].client.alarms()) == 2 * states.count(PROMOTED)


@pytest.mark.soak
def test_force_moves_the_revision_and_fences_a_source_that_comes_back(
    new_cluster, new_standby, source_binary
):
    source = new_cluster(binary=source_binary).start()
    ours = new_standby(source)[0].client
    had = ours.put("k", "v").header.revision
    watch = ours.watch("k")
    with pytest.raises(errors.Status, match="promote without force"):
        ours.call("Standby.Promote", force=True)
    source[0].kill()
    assert promote(ours).outcome == Attempt.FAILED

    attempt = promote(ours, force=True)

    assert (attempt.outcome, attempt.final_revision) == (Attempt.SUCCEEDED, had)
    assert ours.put("new").header.revision > had + 10**9
    with pytest.raises(errors.Status, match="resume the watch"):
        watch.receive()
    assert ours.watch("k", start_revision=had + 1).receive().compact_revision > had
    source.start()
    await_status(ours, lambda it: not it.attempt.fence_pending)
    assert_fenced(source[0].client)


@pytest.mark.soak
def test_two_petcd_clusters_fail_over_and_back(new_cluster, new_standby):
    first = new_cluster(3).start()
    second = new_standby(first, 3)
    second[0].client.put("k", "first")
    assert promote(second[0].client).outcome == Attempt.SUCCEEDED
    second[0].client.put("k", "second")

    for member in first:
        member.stop()
        follow([member], second)
        member.wait_serving()
    await_following(first)
    assert first[0].client.alarms() == []
    with Traffic(first, in_flight=4) as traffic:
        traffic.wait_for_more(50)
        assert promote(first[0].client).outcome == Attempt.SUCCEEDED
        await_following(second)
        traffic.wait_for_more(50)

    assert not traffic.failures
    second[0].client.put("k", "relayed")
    traffic.check(first.agreed_contents())
    assert_same(first[0].client, second[0].client)
    assert (status(first[0].client).state, status(second[0].client).state) == (PROMOTED, FOLLOWING)


@pytest.mark.soak
def test_an_old_primary_without_keys_loses_its_fence_too(new_cluster, new_standby):
    first = new_cluster().start()
    second = new_standby(first)
    assert promote(second[0].client).outcome == Attempt.SUCCEEDED
    first[0].stop()

    await_following(follow(first, second))

    assert promote(first[0].client).outcome == Attempt.SUCCEEDED


@pytest.mark.soak
@pytest.mark.parametrize("has_lost_writes", [False, True])
def test_after_a_force_the_old_primary_follows_only_if_it_has_nothing_more(
    new_cluster, new_standby, has_lost_writes
):
    first = new_cluster().start()
    second = new_standby(first)
    second[0].client.put("k", "both")
    second[0].stop()
    if has_lost_writes:
        first[0].client.put("only here")
    first[0].kill()
    ours = second[0].start().wait_serving().client
    eventually(lambda: ours.status().leader)
    promote(ours, force=True)
    ours.put("k", "later")

    old = follow(first, second)[0].wait_serving().client

    if has_lost_writes:
        await_status(old, lambda it: it.state == LOST)
        assert old.kv("only here", serializable=True)
    else:
        await_following(first)
        assert_same(ours, old)
    await_status(ours, lambda it: not it.attempt.fence_pending)
    assert ours.alarms() == old.alarms() == []


@pytest.mark.soak
def test_a_source_that_was_once_restored_with_a_bump_has_equal_hashes(
    new_cluster, new_standby, tmp_path
):
    first = new_cluster(binary=ETCD).start()[0]
    first.client.put("old")
    path = snapshots.save(first, tmp_path / "snapshot.db")
    bump = "--bump-revision=1000", "--mark-compacted"
    source = snapshots.restored(new_cluster(binary=ETCD), path, *bump)
    source[0].client.compact(source[0].client.put("new").header.revision, physical=True)
    source[0].client.put("newer")
    attempt = promote(new_standby(source)[0].client)
    assert {it.name: it.verdict for it in attempt.checks}["hashes"] == Check.PASSED, attempt
