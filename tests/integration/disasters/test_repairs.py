"""What an administrator does to a cluster in trouble, and the options that go with it."""

import os

import pytest

from petcd.api import errors
from tests.harness.etcdctl import Etcdctl
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING
from tests.harness.traffic import Traffic
from tests.integration.services.test_maintenance import fill


def disk_bytes(member):
    return sum(path.stat().st_size for path in member.data_dir.rglob("*.sst"))


def test_compact_defragment_and_disarm_free_a_full_member(new_cluster):
    cluster = new_cluster(flags={"quota-backend-bytes": 2 << 20}).start()
    client, etcdctl = cluster[0].client, Etcdctl(cluster[0])
    taken = fill(client)
    client.compact(client.delete(**EVERYTHING).header.revision, physical=True)
    etcdctl("alarm", "disarm")
    with refused(errors.NoSpace):
        client.put("too soon", bytes(100_000))

    etcdctl("defrag")
    etcdctl("alarm", "disarm")
    client.put("k")
    cluster[0].stop()
    client = cluster.start()[0].client
    assert client.alarms() == []
    assert fill(client) >= taken - 2


@pytest.mark.unlike_etcd_3_5("blocks")
def test_defragment_gives_space_back_while_the_member_serves(new_cluster):
    cluster = new_cluster().start()
    member, client = cluster[0], cluster[0].client
    client.put_all((f"big{n}", os.urandom(500_000)) for n in range(60))
    assert not client.call("Maintenance.Defragment").HasField("header")
    assert disk_bytes(member) > 25e6
    client.compact(client.delete("big1", range_end="bih").header.revision)
    assert client.status().dbSize > 25e6

    with Traffic([member]) as traffic:
        traffic.wait_for_more()
        for answer in [client.begin("Maintenance.Defragment") for _ in range(3)]:
            answer()
        traffic.wait_for_more()
    assert not traffic.failures
    traffic.check(cluster.agreed_contents())
    assert max(client.status().dbSize, disk_bytes(member)) < 15e6


@pytest.mark.soak
def test_a_crash_during_defragment_applies_nothing_twice(new_cluster):
    cluster = new_cluster().start()
    member = cluster[0]
    with Traffic([member]) as traffic:
        for _ in range(2):
            traffic.wait_for_more()
            member.client.begin("Maintenance.Defragment")
            traffic.wait_for_more(1)
            member.kill()
            cluster.start()
    traffic.check(cluster.agreed_contents())


@pytest.mark.unlike_etcd_3_5("uses the lost revisions again")
def test_force_new_cluster_makes_a_survivor_a_cluster_that_can_grow_again(new_cluster):
    cluster = new_cluster(3, flags={"strict-reconfig-check": "false"}).start()
    survivor, lost = cluster[0], cluster[1]
    lease = survivor.client.grant(600).ID
    before = survivor.client.put("k", "v", lease=lease).header
    for member in cluster:
        member.kill()

    survivor.flags["force-new-cluster"] = "true"
    client = survivor.start().wait_ready().client
    assert client.members().keys() == {before.member_id}
    assert client.kv("k").lease == lease
    after = client.put("k", "w").header
    assert after.cluster_id == before.cluster_id
    assert client.kv("k", revision=before.revision).value == b"v"
    with refused(errors.Compacted):
        client.get("k", revision=before.revision + 1)

    del survivor.flags["force-new-cluster"]
    survivor.kill()
    survivor.start().wait_ready()
    lost.start().wait_exit()
    cluster.add(through=survivor).start().wait_ready()
    assert cluster.agreed_contents()[b"k"].value == b"w"
    assert len(survivor.client.members()) == 2


@pytest.mark.unlike_etcd_3_5("can downgrade")
def test_downgrade_is_refused_with_the_way_to_etcd(client):
    with refused(errors.Code.UNIMPLEMENTED) as caught:
        client.call("Maintenance.Downgrade", action="VALIDATE", version="3.5")
    assert "snapshot" in caught.value.message


@pytest.mark.unlike_etcd_3_5("counts syncs differently")
def test_unsafe_no_fsync_syncs_no_write_yet_loses_none_when_only_the_process_dies(new_cluster):
    def syncs_for_ten_puts(member):
        def syncs():
            lines = member.http("/metrics")[1].splitlines()
            [line] = (it for it in lines if it.startswith("etcd_disk_wal_fsync_duration_seconds_c"))
            return float(line.split()[1])

        before = syncs()
        for _ in range(10):
            member.client.put("k")
        return syncs() - before

    cluster = new_cluster(flags={"unsafe-no-fsync": "true"}).start()
    assert syncs_for_ten_puts(cluster[0]) == 0
    cluster[0].kill()
    del cluster[0].flags["unsafe-no-fsync"]
    assert cluster.start()[0].client.kv("k").version == 10
    assert syncs_for_ten_puts(cluster[0]) >= 10
