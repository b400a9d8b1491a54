"""Clusters and data directories of the last release, with its real binary."""

import pytest

from petcd.api import errors
from tests.harness import snapshots
from tests.harness.binaries import LAST_RELEASE, PETCD
from tests.harness.soak import in_soak
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.disasters.leftovers import LENIENT, kill, serve_on, start, stops, wipe

pytestmark = pytest.mark.unlike_etcd_3_5("is about petcd's releases")

SHORT_LOG = {"snapshot-count": 50, "snapshot-catchup-entries": 10}


def hashes(cluster):
    revision = cluster.leader().client.revision()
    return {member.client.call("Maintenance.HashKV", revision=revision).hash for member in cluster}


@pytest.mark.parametrize("leader_goes", [in_soak("first"), "last"])
def test_a_cluster_rolls_forward_under_writes_and_loses_none(new_cluster, leader_goes):
    cluster = new_cluster(3, binary=LAST_RELEASE, flags=SHORT_LOG).start()
    lease = cluster[0].client.grant(600).ID
    cluster[0].client.put("leased", lease=lease)
    order = [cluster.leader(), *cluster.followers()]
    with Traffic(cluster) as traffic:
        for member in order if leader_goes == "first" else reversed(order):
            traffic.wait_for_more()
            assert member.stop() == 0
            # So many that it comes back by a snapshot, from a leader of either release.
            traffic.wait_for_more(2500)
            member.binary = PETCD
            member.start().wait_ready()
        traffic.wait_for_more()
    contents = cluster.agreed_contents()
    traffic.check(contents)
    assert contents[b"leased"].lease == lease
    assert any(member.logged("applied snapshot") for member in cluster)
    assert len(hashes(cluster)) == 1


def test_a_roll_can_be_undone_until_its_last_member_is_upgraded(new_cluster):
    cluster = new_cluster(3, binary=LAST_RELEASE, flags=SHORT_LOG | LENIENT).start()
    upgraded = cluster[0]
    with Traffic(cluster) as traffic:
        for binary in (PETCD, LAST_RELEASE, PETCD):
            upgraded.stop()
            upgraded.binary = binary
            upgraded.start().wait_ready()
            traffic.wait_for_more()
    traffic.check(cluster.agreed_contents())

    if (leader := cluster.leader()) is not upgraded:
        leader.client.call("Maintenance.MoveLeader", targetID=upgraded.id)
    learner = cluster.add(learner=True)
    learner.start().wait_ready()
    assert learner.binary == LAST_RELEASE
    traffic.check(cluster.agreed_contents())


@pytest.mark.parametrize("sender", [0, 1], ids=["from this one", "from the last"])
def test_a_snapshot_passes_between_the_releases_under_writes(new_cluster, sender):
    cluster = new_cluster(2, binary=LAST_RELEASE, flags=SHORT_LOG | LENIENT)
    cluster[0].binary = PETCD
    if (leader := cluster.start().leader()) is not cluster[sender]:
        leader.client.call("Maintenance.MoveLeader", targetID=cluster[sender].id)
    with Traffic(cluster) as traffic:
        traffic.wait_for_more()
        joiner = cluster.add(learner=True)
        joiner.binary = cluster[1 - sender].binary
        cluster.promote(joiner.start().wait_ready())
    assert cluster[sender].logged("sending database snapshot")
    assert joiner.logged("applied snapshot")
    joiner.kill()
    traffic.check(cluster.start().agreed_contents())
    assert len(hashes(cluster)) == 1


def test_members_that_a_stale_peer_had_disabled_start_again(new_cluster, tmp_path):
    cluster = new_cluster(3, binary=LAST_RELEASE).start()
    *restored, stale = cluster
    stale.client.put("k", "saved")
    path = snapshots.save(stale, tmp_path / "db")
    kill(restored)
    for member in restored:
        wipe(member)
        snapshots.restore_member(member, path)
        stops(member.start(), "has already been bootstrapped")

    for member in restored:
        member.binary = PETCD
    start(restored)
    eventually(lambda: all(member.logged("peer handshake failed") for member in restored))
    serve_on(restored, k="saved")


def test_a_stale_member_of_the_last_release_does_not_bar_its_own_restore(new_cluster, tmp_path):
    cluster = new_cluster(3, binary=LAST_RELEASE).start()
    *restored, stale = cluster
    stale.client.put("k", "saved")
    path = snapshots.save(stale, tmp_path / "db")
    for members in (restored, [stale]):
        kill(members)
        for member in members:
            wipe(member)
            member.binary = PETCD
            snapshots.restore_member(member, path)
        start(members)
        eventually(lambda: restored[0].logged("peer handshake failed"))
    serve_on(cluster, k="saved")


@pytest.mark.soak
def test_one_new_member_makes_room_in_a_cluster_that_history_has_filled(new_cluster):
    quota_bytes, pairs = 4 << 20, [("k", bytes(50_000))] * 250
    cluster = new_cluster(3, binary=LAST_RELEASE, flags={"quota-backend-bytes": quota_bytes})
    leader, upgraded = cluster.start().leader(), cluster.followers()[0]
    with pytest.raises(errors.NoSpace):
        leader.client.put_all(pairs, in_flight=1)
    upgraded.stop()
    upgraded.binary, upgraded.flags["quota-compaction"] = PETCD, "true"
    upgraded.start().wait_ready()

    # The operator clears the alarm under this share of the quota.
    eventually(lambda: all(it.client.status().dbSizeInUse < 0.9 * quota_bytes for it in cluster))
    leader.client.call(
        "Maintenance.Alarm", action="DEACTIVATE", memberID=leader.id, alarm="NOSPACE"
    )
    upgraded.client.put_all(pairs, in_flight=5)
    assert cluster.agreed_contents().keys() == {b"k"}
    assert not leader.client.alarms()
