"""Each of the rarer metrics moves with the event that it counts."""

import resource
import time
from pathlib import Path

import pytest

from petcd.api import errors
from petcd.node.stats import Transfers
from tests.harness.messages import put_op
from tests.harness.pki import Authority
from tests.harness.waiting import eventually
from tests.harness.web import Web
from tests.integration.auth.realm import Realm

MVCC = "etcd_debugging_mvcc_"


def test_puts_in_a_txn_and_their_bytes_are_counted(client, web, rise):
    client.txn(success=[put_op("a", "123"), put_op("bb", "4")])
    client.get("a")
    assert [rise(f"etcd_mvcc_{name}_total") for name in ("put", "txn")] == [2, 1]
    assert rise(MVCC + "total_put_size_in_bytes") == 7
    assert rise(MVCC + "range_total") == 1
    client.put("c", bytes(100_000))
    assert 100_000 < rise("etcd_disk_wal_write_bytes_total") < 101_000
    assert rise("etcd_disk_wal_write_duration_seconds_count") >= 2
    assert rise("etcd_server_apply_duration_seconds_count") == 2
    assert rise("etcd_server_client_requests_total", type="unary") == 3


def test_a_users_writes_are_counted(new_cluster, tmp_path):
    realm = Realm(new_cluster, Authority(tmp_path))
    realm.root.txn(success=[put_op("a"), put_op("b")])
    metric = Web(realm.cluster[0]).metrics()
    assert [metric(f"etcd_mvcc_{name}_total") for name in ("put", "txn")] == [2, 1]


def test_events_are_counted_live_and_from_the_history(client, rise):
    first = client.put("a").header.revision
    for start in range(0, 3000, 100):
        client.txn(success=[put_op(f"k{start + it}") for it in range(100)])
    client.delete("k", range_end="l")
    history, live = client.watch("k", range_end="l", start_revision=first), client.watch("a")
    client.put("a")
    assert len(live.receive().events) == 1
    received = 0
    while received < 6000:
        received += len(history.receive().events)
    assert rise(MVCC + "events_total") == 6001


def test_leases_are_counted_through_their_life(client, rise):
    lease = client.grant(600).ID
    with pytest.raises(errors.LeaseExist):
        client.call("Lease.LeaseGrant", ID=lease, TTL=5)
    renewals = client.stream("Lease.LeaseKeepAlive")
    for renewed in (lease, lease, lease + 1):
        renewals.ask(ID=renewed)
    client.revoke(lease)
    counts = [rise(f"etcd_debugging_lease_{it}_total") for it in ("granted", "renewed", "revoked")]
    assert counts == [1, 2, 1]
    ttls = "etcd_debugging_lease_ttl_total_bucket"
    assert (rise(ttls, le="512"), rise(ttls, le="1024")) == (0, 1)
    for way in ("received", "sent"):
        assert rise(f"grpc_server_msg_{way}_total", grpc_method="LeaseKeepAlive") == 3
    assert rise("grpc_server_msg_received_total", grpc_method="LeaseGrant") == 2
    assert rise("grpc_server_msg_sent_total", grpc_method="LeaseGrant") == 1


def test_health_checks_are_counted_by_result(server, client, web, rise):
    corruption = {"type": "readyz", "name": "data_corruption"}
    for path in ("/health", "/health", "/readyz"):
        server.http(path)
    assert web.metric("etcd_server_healthcheck", **corruption) == 1
    alarm = {"memberID": server.id, "alarm": "CORRUPT"}
    client.call("Maintenance.Alarm", action="ACTIVATE", **alarm)
    for path in ("/health", "/readyz"):
        server.http(path)
    client.call("Maintenance.Alarm", action="DEACTIVATE", **alarm)
    assert (rise("etcd_server_health_success"), rise("etcd_server_health_failures")) == (2, 1)
    assert web.metric("etcd_server_healthcheck", **corruption) == 0
    for status in ("success", "error"):
        assert rise("etcd_server_healthchecks_total", **corruption, status=status) == 1


def test_upkeep_is_timed(client, web, rise):
    client.call("KV.Compact", revision=client.put("k").header.revision, physical=True)
    dropped = web.metric(MVCC + "db_compaction_keys_total")
    whole = web.metric(MVCC + "db_compaction_total_duration_milliseconds_count")
    client.put("k")
    began_s = time.time()
    client.call("KV.Compact", revision=client.put("k").header.revision, physical=True)
    assert web.metric(MVCC + "db_compaction_keys_total") == dropped + 2
    assert web.metric(MVCC + "db_compaction_total_duration_milliseconds_count") == whole + 1
    assert rise(MVCC + "db_compaction_pause_duration_milliseconds_count") >= 2
    assert began_s <= web.metric(MVCC + "db_compaction_last") <= time.time()
    for method in ("Hash", "HashKV", "Defragment"):
        client.call(f"Maintenance.{method}")
    with web.open("/v3/maintenance/snapshot", {}) as response:
        response.read()
    for name in ("mvcc_hash", "mvcc_hash_rev", "disk_backend_defrag", "disk_backend_snapshot"):
        assert rise(f"etcd_{name}_duration_seconds_count") == 1, name
    assert web.metric("etcd_disk_defrag_inflight") == 0


def test_work_that_is_held_up_shows(new_cluster):
    flags = {
        "compaction-batch-limit": 1,
        "compaction-sleep-interval": "1h",
        "feature-gates": "LeaseCheckpoint=true",
    }
    member = new_cluster(flags=flags).start()[0]
    client, web = member.client, Web(member)
    gates = {"LeaseCheckpoint": 1, "CompactHashCheck": 0}
    assert {it: web.metric("etcd_server_feature_enabled", name=it) for it in gates} == gates

    held = [MVCC + "slow_watcher_total", "etcd_mvcc_db_open_read_transactions"]
    assert [web.metric(name) for name in held] == [0, 0]
    for _ in range(30):
        revision = client.put("k", bytes(1 << 20)).header.revision
    # Neither answer is read.
    with web.send("/v3/watch", {"create_request": {"key": "aw==", "start_revision": 1}}):
        eventually(lambda: web.metric(held[0]) == 1)
    with web.send("/v3/maintenance/snapshot", {}):
        eventually(lambda: web.metric(held[1]) == 1)
    eventually(lambda: [web.metric(name) for name in held] == [0, 0])

    client.compact(revision)
    client.begin("Maintenance.Defragment")
    eventually(lambda: web.metric("etcd_disk_defrag_inflight") == 1)

    client.call("Auth.RoleAdd", name="reader")
    assert web.metric("etcd_debugging_auth_revision") == 2


def test_descriptors_and_limits_are_the_processs_own(new_cluster):
    member = new_cluster().start()[0]
    web, pid = Web(member), member.process.pid
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (777, 777))
    resource.prlimit(pid, resource.RLIMIT_AS, (1 << 40, 1 << 40))
    assert web.metric("os_fd_limit") == 777
    assert web.metric("process_virtual_memory_max_bytes") == 1 << 40
    # The scrape's connection is one of them.
    eventually(lambda: len([*Path(f"/proc/{pid}/fd").iterdir()]) + 1 == web.metric("os_fd_used"))


def test_a_leaders_troubles_show(new_cluster):
    cluster = new_cluster(3, flags={"heartbeat-interval": 50}).start()
    leader, followers = cluster.leader(), cluster.followers()
    web, link = Web(leader), {"Local": f"{leader.id:x}", "Remote": f"{followers[0].id:x}"}
    eventually(lambda: web.metric("etcd_network_active_peers") == 2)
    assert web.metric("etcd_network_known_peers") == 3
    before = web.metrics()

    def rise(name, **labels):
        return web.metric(name, **labels) - before(name, **labels)

    leader.pause()
    time.sleep(0.2)  # The pause is the input: four heartbeats, and no election.
    leader.resume()
    eventually(lambda: rise("etcd_server_heartbeat_send_failures_total") >= 2)

    for follower in followers:
        follower.kill()
    leader.client.begin("KV.Range", key="k")
    eventually(lambda: rise("etcd_server_slow_read_indexes_total") >= 1)
    eventually(lambda: rise("etcd_server_read_indexes_failed_total") >= 1)
    assert web.metric("etcd_network_active_peers", **link) == 0
    assert rise("etcd_network_disconnected_peers_total", **link) == 1


def test_a_learners_snapshot_and_promotion_are_counted(new_cluster):
    cluster = new_cluster().start()
    leader, learner = cluster[0], cluster.add(learner=True)
    web = Web(leader)
    with pytest.raises(errors.LearnerNotReady):
        leader.client.call("Cluster.MemberPromote", ID=learner.id)
    assert web.metric("etcd_server_learner_promote_failures", Reason="FailedPrecondition") == 1
    learner.start().wait_ready()
    cluster.promote(learner, through=leader)
    assert web.metric("etcd_server_learner_promote_successes") == 1
    for metric, verb, peer in (
        (web.metrics(), "send", {"To": f"{learner.id:x}"}),
        (Web(learner).metrics(), "receive", {"From": f"{leader.id:x}"}),
    ):
        expected = {"success": 1, "total_duration_seconds_count": 1, "inflights_total": 0}
        prefix = f"etcd_network_snapshot_{verb}_"
        assert {name: metric(prefix + name, **peer) for name in expected} == expected
        assert metric(prefix + "failures", **peer) is not None
        assert metric("etcd_server_snapshot_apply_in_progress_total") == 0


def test_a_transfer_is_in_flight_until_it_ends():
    transfers = Transfers()
    end = transfers.begin(time.monotonic)
    assert (transfers.inflight, transfers.failures) == (1, 0)
    end(False)
    assert (transfers.inflight, transfers.failures, sum(transfers.durations.counts)) == (0, 1, 0)
