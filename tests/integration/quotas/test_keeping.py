"""Quotas go wherever users and roles go: through restarts, snapshots, backups and standbys."""

import time

import pytest

from petcd.api import errors, tenants
from petcd.api.pb.standby_pb2 import Check
from petcd.client import Client
from tests.harness import backups, snapshots
from tests.harness.binaries import ETCD, LAST_RELEASE, PETCD
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.standby.pairs import await_following, follow, outcome, promote

pytestmark = pytest.mark.unlike_etcd_3_5("has no quotas by prefix")
soak = pytest.mark.soak

VALUE = bytes(1000)
SHORT_LOG = {"snapshot-count": 50, "snapshot-catchup-entries": 10}


def quotas(member):
    """Once they are counted. Why they refuse is left out, which a restart forgets."""
    with Client(member.client_url) as client:
        eventually(lambda: not any(it.counting for it in client.quotas()))
        return [
            (
                it.prefix,
                it.limit_bytes,
                it.writes_per_second,
                it.keys,
                it.live_bytes,
                it.history_bytes,
            )
            for it in client.quotas()
        ]


def set_quota(member, prefix, **limits):
    with Client(member.client_url) as client:
        client.set_quota(prefix, **limits)


def assert_full(member):
    with pytest.raises(errors.NoSpace):
        member.client.put("a/more", VALUE)
    assert not member.client.alarms()


def fill(member):
    """a/ gets two keys with history, and room for no third. b/ gets only a rate."""
    for key in ("a/1", "a/2", "a/1"):
        member.client.put(key, VALUE)
    set_quota(member, "a/", limit_bytes=2500)
    set_quota(member, "b/", writes_per_second=1)
    found = quotas(member)
    assert [it[:4] for it in found] == [(b"a/", 2500, 0, 2), (b"b/", 0, 1, 0)]
    return found


@pytest.fixture
def member(new_cluster):
    return new_cluster().start()[0]


def test_they_outlast_a_crash_and_a_restore_and_etcd_starts_on_the_snapshot(
    member, new_cluster, tmp_path
):
    expected = fill(member)
    member.kill()
    assert quotas(member.start().wait_ready()) == expected
    path = snapshots.save(member, tmp_path / "db")
    [restored] = snapshots.restored(new_cluster(), path, snapshots.KEEP)
    assert quotas(restored) == expected
    assert_full(restored)
    [etcd] = snapshots.restored(new_cluster(binary=ETCD), path)
    etcd.client.put("a/more", VALUE)
    assert etcd.client.kv("a/1").version == 2


@soak
def test_a_new_member_gets_them_with_its_snapshot(new_cluster):
    cluster = new_cluster().start()
    expected = fill(cluster[0])
    joiner = cluster.add(learner=True)
    cluster.promote(joiner.start().wait_ready())
    assert joiner.logged("applied snapshot")
    assert quotas(joiner) == expected
    assert_full(joiner)


@soak
@pytest.mark.parametrize("in_base", [False, True], ids=["set later", "in the base"])
def test_a_continuous_backup_restores_those_of_its_point(new_cluster, tmp_path, in_base):
    cluster, place, points = new_cluster().start(), tmp_path / "backup", []
    [member] = cluster
    if in_base:
        set_quota(member, "a/", limit_bytes=1 << 20)

    def note_point():
        # The backup learns of a change at its next poll, which a later revision comes after.
        backup.wait_restorable(member.client.put("tick").header.revision)
        revision = member.client.put("tick").header.revision
        backup.wait_restorable(revision, int(time.time() * 1000))
        points.append((revision, quotas(member)))
        member.client.put("tick")

    with backups.Backup(cluster, place, tmp_path / "log", "--interval=100ms").start() as backup:
        note_point()
        fill(member)
        note_point()
        for prefix in ("a/", "b/"):
            member.client.call("Quotas.Remove", prefix=prefix)
        note_point()
    assert [len(expected) for _, expected in points] == [in_base, 2, 0]
    for revision, expected in points:
        [restored] = new_cluster()
        flags = backups.founder_flags(restored)
        backups.run("restore", f"--from={place}", f"--revision={revision}", snapshots.KEEP, *flags)
        assert quotas(restored.start().wait_ready()) == expected


def test_a_standby_is_seeded_with_them_follows_them_and_enforces_them_once_promoted(
    member, new_cluster
):
    expected = fill(member)
    await_following(standby := follow(new_cluster(), [member]))
    assert quotas(standby[0]) == expected
    assert_full(standby[0])

    # It comes to have the lower limit before the revisions that the higher one has let through.
    standby[0].pause()
    set_quota(member, "a/", limit_bytes=1 << 20)
    member.client.put("a/3", VALUE)
    set_quota(member, "a/", limit_bytes=2000)
    standby[0].resume()
    standby[0].client.call("Quotas.Remove", prefix="b/")
    expected = quotas(member)
    assert [it[:4] for it in expected] == [(b"a/", 2000, 0, 3)]

    assert not promote(standby[0].client).error
    standby[0].kill()
    assert quotas(standby[0].start().wait_ready()) == expected
    assert_full(standby[0])


@soak
@pytest.mark.parametrize("binary", [ETCD, PETCD], ids=["etcd", "petcd"])
def test_a_hand_back_takes_them_to_petcd_and_says_that_etcd_gets_none(
    member, new_cluster, tmp_path, binary
):
    fill(member)
    member.client.call("Auth.RoleAdd", name=tenants.ROLE)
    member.client.call("Auth.UserAdd", name="a", options={"no_password": True})
    member.client.call("Auth.UserGrantRole", user="a", role=tenants.ROLE)
    path = snapshots.save(member, tmp_path / "db")
    keep = (snapshots.KEEP,) if binary == PETCD else ()
    [target] = snapshots.restored(new_cluster(binary=binary), path, *keep)
    # The quota that the target was restored with would refuse this put.
    set_quota(member, "a/", limit_bytes=3500)
    member.client.put("a/3", VALUE)
    expected = quotas(member)
    begun = member.client.call("Standby.HandBack", endpoints=[target.client_url]).attempt
    attempt = outcome(member.client, begun)
    assert not attempt.error
    warned = [it.detail for it in attempt.checks if it.verdict == Check.WARNING]
    assert any("2 stay behind" in it for it in warned) == (binary == ETCD)
    assert any("confines no tenants" in it for it in warned) == (binary == ETCD)
    if binary == PETCD:
        assert quotas(target) == expected
        assert_full(member)
    else:
        member.client.call("Auth.RoleAdd", name="listed-anew")
        # It refuses this until it has copied the passwords. Their snapshot has the old quotas too.
        eventually(
            lambda: member.client.stream("Maintenance.Snapshot").receive(), despite=errors.EtcdError
        )
        assert quotas(member) == expected
        member.client.put("a/more", VALUE)


@soak
def test_a_cluster_of_the_last_release_takes_them_only_once_every_member_can(new_cluster):
    cluster = new_cluster(3, binary=LAST_RELEASE, flags=SHORT_LOG).start()
    with Traffic(cluster) as traffic:
        for member in cluster:
            old = ", ".join(sorted(it.name for it in cluster if it.binary != PETCD))
            refusal = f"Upgrade {old} first" if cluster[0].binary == PETCD else "(?i)unknown|unimpl"
            with pytest.raises(errors.EtcdError, match=refusal):
                set_quota(cluster[0], "a/", limit_bytes=1)
            traffic.wait_for_more()
            assert member.stop() == 0
            member.binary = PETCD
            member.start().wait_ready()
        eventually(lambda: cluster[0].client.call("Standby.Status").log_version == 3)
        expected = fill(cluster[0])
        traffic.wait_for_more()
    traffic.check(cluster.agreed_contents())
    for member in cluster:
        assert quotas(member) == expected
        assert_full(member)
