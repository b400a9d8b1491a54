"""Stops, crashes, and data directories that cannot be trusted."""

import shutil
import signal

import pytest

from petcd.api import errors
from petcd.api.errors import Code
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING
from tests.harness.soak import in_soak
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually

ROUNDS = [2, pytest.param(30, marks=pytest.mark.soak)]
SHORT_LOG = {"snapshot-count": 100, "snapshot-catchup-entries": 20}


def files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.unlike_etcd_3_5("waits for its streams, then dies of the signal")
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, in_soak(signal.SIGINT)])
def test_a_clean_stop_with_streams_open(new_cluster, signal_number):
    member = new_cluster().start()[0]
    watch, renewals = member.client.watch("idle"), member.client.stream("Lease.LeaseKeepAlive")
    renewals.ask(ID=404)
    member.connect(options=[("grpc.http2.bdp_probe", 0)]).watch("unread")
    revision = member.client.put_all([("unread", bytes(2**20))] * 12)
    member.process.send_signal(signal_number)
    assert member.wait_exit() == 0
    for stream in (watch, renewals):
        with refused(Code.UNAVAILABLE):
            stream.receive()
    assert member.start().wait_ready().client.revision() == revision


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_everything_is_as_it_was_after_a_restart(new_cluster, end):
    member = new_cluster().start()[0]
    client = member.client
    lease_id = client.grant(600).ID
    client.revoke(client.grant(600).ID)
    client.put("a", "1")
    point = client.put("leased", lease=lease_id).header.revision
    client.put("a", "2")
    client.delete("a")
    client.compact(point)

    def observe():
        client = member.client
        header = client.status().header
        with refused(errors.Compacted):
            client.get("a", revision=point - 1)
        return (
            (header.cluster_id, header.member_id, header.revision),
            [client.get(**EVERYTHING, revision=point + n).kvs for n in range(3)],
            client.watch(**EVERYTHING, start_revision=point, prev_kv=True).events(3),
            (client.leases(), client.time_to_live(lease_id, keys=True).keys),
            client.members(),
        )

    before, term = observe(), client.status().raftTerm
    getattr(member, end)()
    member.flags["initial-cluster-token"] = "ignored from the second start on"
    member.start().wait_ready()
    assert observe() == before
    assert member.client.status().raftTerm > term


def test_a_restarted_member_never_shows_less_than_it_acknowledged_and_leases_still_end(new_cluster):
    member = new_cluster().start()[0]
    member.client.put("leased", lease=member.client.grant(2).ID)
    revision = member.client.put_all([("k", "v")] * 500)
    member.kill()
    assert member.start().wait_serving().client.revision() >= revision
    eventually(lambda: member.client.kv("leased") is None)


def test_the_revision_survives_a_compaction_that_leaves_no_record(new_cluster):
    """https://github.com/etcd-io/etcd/issues/17780"""
    member = new_cluster().start()[0]
    member.client.put("k")
    revision = member.client.delete("k").header.revision
    member.client.compact(revision, physical=True)
    for end in (member.kill, member.stop):
        end()
        assert member.start().wait_ready().client.revision() == revision
    assert member.client.put("k").header.revision == revision + 1


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("size", [in_soak(1), 3])
def test_killing_all_members_under_load_loses_no_acknowledged_write(new_cluster, size, rounds):
    """https://github.com/etcd-io/etcd/issues/14370"""
    cluster = new_cluster(size, flags=SHORT_LOG).start()
    with Traffic(cluster) as traffic:
        for _ in range(rounds):
            traffic.wait_for_more(500)
            for member in cluster:
                member.process.kill()
            for member in cluster:
                member.wait_exit()
            cluster.start()
        traffic.wait_for_more()
    traffic.check(cluster.agreed_contents())


@pytest.mark.parametrize("rounds", ROUNDS)
def test_killing_any_member_under_load_leaves_the_members_agreed(new_cluster, rounds):
    """https://github.com/etcd-io/etcd/issues/13766"""
    cluster = new_cluster(3, flags=SHORT_LOG).start()
    with Traffic(cluster) as traffic:
        for _ in range(rounds):
            for pick in (cluster.leader, lambda: cluster.followers()[0]):
                traffic.wait_for_more()
                pick().kill()
                traffic.wait_for_more()
                cluster.start()
    traffic.check(cluster.agreed_contents())


@pytest.mark.unlike_etcd_3_5("lets it vote")
@pytest.mark.parametrize("state", ["new", "existing"])
def test_a_wiped_member_never_votes_under_its_old_id(trio, tmp_path, state):
    """Its vote would elect the stale member, and the write that it once held would be gone."""
    holder, (stale, wiped) = trio.leader(), trio.followers()
    trio.agreed_contents()
    term = stale.client.status().raftTerm
    stale.kill()
    holder.client.put("held by two")
    holder.kill()
    wiped.kill()
    flags = wiped.flags
    wiped.flags = flags | {"data-dir": tmp_path / "empty", "initial-cluster-state": state}
    try:
        stale.start().wait_serving()
        assert wiped.start().wait_exit() != 0
        assert f"{wiped.id:x}" in wiped.log()
        status = stale.client.status()
        assert (status.leader, status.raftTerm) == (0, term)
        holder.start().wait_ready()
        assert b"held by two" in trio.agreed_contents()
        assert wiped.start().wait_exit() != 0
    finally:
        wiped.kill()
        wiped.flags = flags


def test_a_wiped_member_rejoins_under_a_new_id(new_cluster):
    cluster = new_cluster(3, flags={"strict-reconfig-check": "false"}).start()
    leader, wiped = cluster.leader(), cluster.followers()[0]
    leader.client.put("k")
    wiped.kill()
    shutil.rmtree(wiped.data_dir)
    cluster.remove(wiped, through=leader)
    new_id = leader.client.call("Cluster.MemberAdd", peerURLs=[wiped.peer_url]).member.ID
    assert new_id != wiped.id
    wiped.id, wiped.flags["initial-cluster-state"] = new_id, "existing"
    assert wiped.start().wait_ready().client.get("k").header.member_id == new_id
    assert b"k" in cluster.agreed_contents()


@pytest.mark.unlike_etcd_3_5("waits for the lock")
def test_a_second_process_on_one_data_directory_is_refused(server, new_cluster):
    second = new_cluster(flags={"data-dir": server.data_dir})[0]
    assert second.start().wait_exit() != 0
    assert str(server.data_dir) in second.log().splitlines()[-1]
    revision = server.client.put("k").header.revision
    server.kill()
    assert server.start().wait_ready().client.revision() == revision


@pytest.mark.unlike_etcd_3_5("has other files")
def test_a_flipped_bit_stops_the_member_instead_of_losing_writes(new_cluster):
    member = new_cluster().start()[0]
    for n in range(100):
        member.client.put(f"k{n}", f"value {n} of a hundred")
    member.kill()
    damaged = {
        path: content.replace(b"value 50 of", b"value 51 of")
        for path, content in files(member.data_dir).items()
        if content and b"value 50 of" in content
    }
    assert damaged
    for path, content in damaged.items():
        path.write_bytes(content)
    assert member.start().wait_exit() != 0
    assert "corrupt" in member.log().splitlines()[-1].lower()
