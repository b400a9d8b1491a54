"""Metrics follow what happens, under the names that etcd's alerts and dashboard use."""

import re

import pytest

from petcd.api import errors
from tests.harness.binaries import ROOT
from tests.harness.waiting import eventually
from tests.harness.web import Web, b64

PUT = {"grpc_type": "unary", "grpc_service": "etcdserverpb.KV", "grpc_method": "Put"}


def test_calls_are_counted_by_outcome_over_grpc_and_json(client, web, rise):
    client.put("k", bytes(100_000))
    web.post("/v3/kv/put", {"key": b64("j"), "value": b64(bytes(100_000))})
    web.post("/v3/kv/put", {})
    with pytest.raises(errors.LeaseNotFound):
        client.put("k", lease=1)
    client.get("k")
    assert rise("grpc_server_started_total", **PUT) == 4
    for code, count in {"OK": 2, "InvalidArgument": 1, "NotFound": 1, "Unavailable": 0}.items():
        assert rise("grpc_server_handled_total", **PUT, grpc_code=code) == count
    assert 200_000 < rise("etcd_network_client_grpc_received_bytes_total") < 201_000
    assert 100_000 < rise("etcd_network_client_grpc_sent_bytes_total") < 101_000
    assert web.metric("grpc_server_handling_seconds_count") is None


def test_requests_are_timed_by_type_and_outcome(client, web):
    name = "etcd_server_request_duration_seconds"
    client.compact(client.put("k").header.revision)
    before = web.metrics()
    client.put("k")
    web.post("/v3/kv/put", {"key": b64("j")})
    with pytest.raises(errors.FutureRev):
        client.compact(1 << 60)
    after = web.metrics()

    def rise(suffix, **labels):
        return after(name + suffix, **labels) - before(name + suffix, **labels)

    assert rise("_bucket", type="Put", success="true", le="8.192") == 2
    assert rise("_sum", type="Put", success="true") > 0
    assert [rise("_count", type="Compaction", success=it) for it in ("true", "false")] == [0, 1]


def test_store_and_disk_are_counted(client, web, rise):
    client.put("a")
    client.put("b")
    client.delete("a")
    client.get("b")
    client.txn()
    for name, count in {"put": 2, "delete": 1, "range": 1, "txn": 1}.items():
        assert rise(f"etcd_mvcc_{name}_total") == count, name
    assert rise("etcd_disk_wal_fsync_duration_seconds_bucket", le="8.192") >= 3
    # As in etcd, the state is written later, and for several requests at once.
    eventually(lambda: rise("etcd_disk_backend_commit_duration_seconds_bucket", le="8.192"))
    for name in ("wal_fsync", "backend_commit"):
        assert rise(f"etcd_disk_{name}_duration_seconds_sum") > 0
    status, metric = client.status(), web.metrics()
    for name, value in {
        "etcd_debugging_mvcc_keys_total": 1,
        "etcd_mvcc_db_total_size_in_bytes": status.dbSize,
        "etcd_mvcc_db_total_size_in_use_in_bytes": status.dbSizeInUse,
        "etcd_server_quota_backend_bytes": 2 << 30,
        "etcd_server_proposals_committed_total": status.raftIndex,
        "etcd_server_proposals_applied_total": status.raftAppliedIndex,
        "etcd_server_proposals_pending": 0,
        "etcd_server_is_learner": 0,
    }.items():
        assert metric(name) == value, name
    assert metric("etcd_server_id", server_id=f"{status.header.member_id:x}") == 1
    assert metric("etcd_server_version", server_version=status.version) == 1
    assert metric("etcd_cluster_version", cluster_version="3.6") == 1
    assert metric("process_resident_memory_bytes") > 10 << 20


def test_watches_are_counted_until_cancelled(new_cluster):
    member = new_cluster().start()[0]
    web, stream = Web(member), member.client.watch("a")
    stream.create("b")
    gauges = [f"etcd_debugging_mvcc_{name}_total" for name in ("watcher", "watch_stream")]
    assert [web.metric(name) for name in gauges] == [2, 1]
    stream.close()
    eventually(lambda: [web.metric(name) for name in gauges] == [0, 0])
    handled = web.metric("grpc_server_handled_total", grpc_type="bidi_stream", grpc_code="Canceled")
    assert handled == 1


def test_expired_lease_is_counted_but_not_a_revoked_one(client, rise):
    client.revoke(client.grant(600).ID)
    client.grant(1)
    eventually(lambda: not client.leases())
    assert rise("etcd_debugging_server_lease_expired_total") == 1


def test_peers_and_their_loss_show(new_cluster):
    cluster = new_cluster(3).start()
    leader, (lost, other) = cluster.leader(), cluster.followers()
    web, peer = Web(leader, url=leader.metrics_url), f"{lost.id:x}"
    leader.client.put("k", bytes(100_000))
    eventually(lambda: web.metric("etcd_network_peer_round_trip_time_seconds_count", To=peer))
    eventually(lambda: web.metric("etcd_network_peer_sent_bytes_total", To=peer) > 100_000)
    assert web.metric("etcd_network_peer_received_bytes_total", From=peer) > 0
    assert [Web(it).metric("etcd_server_is_leader") for it in (leader, other)] == [1, 0]
    assert web.metric("etcd_server_has_leader") == 1
    assert web.metric("etcd_server_leader_changes_seen_total") >= 1
    failures = web.metric("etcd_network_peer_sent_failures_total", To=peer)
    lost.kill()
    other.kill()
    write = leader.client.begin("KV.Put", key="k")
    eventually(lambda: web.metric("etcd_server_proposals_pending") == 1)
    with pytest.raises(errors.EtcdError):
        write()
    assert web.metric("etcd_server_proposals_failed_total") >= 1
    assert web.metric("etcd_server_has_leader") == 0
    assert web.metric("etcd_network_peer_sent_failures_total", To=peer) > failures


def test_extensive_adds_durations(new_cluster):
    member = new_cluster(flags={"metrics": "extensive"}).start()[0]
    member.client.put("k")
    metric = Web(member).metrics()
    assert metric("grpc_server_handling_seconds_bucket", **PUT, le="10.0") == 1
    assert metric("grpc_server_handling_seconds_sum", **PUT) > 0
    assert metric("grpc_server_handled_total", **PUT, grpc_code="OK") == 1


def test_slow_call_is_logged_without_its_content(new_cluster):
    def puts_logged(limit):
        member = new_cluster(flags={"warning-unary-request-duration": limit}).start()[0]
        member.client.put("k", "secret")
        member.stop()
        assert "secret" not in member.log()
        return [it["code"] for it in member.logged("request stats") if "Put" in it["response type"]]

    assert (puts_logged("1us"), puts_logged("1h")) == (["OK"], [])


def test_the_manual_lists_exactly_what_is_exported(server):
    def expanded(text):
        if not (braces := re.search(r"\{(.*?)\}", text)):
            return [text]
        return [
            it for part in braces[1].split(",") for it in expanded(text.replace(braces[0], part))
        ]

    table = (ROOT / "docs/reference/metrics.md").read_text().split("\n\n")[4].splitlines()[2:]
    listed = {
        prefix.strip(" `") + name
        for _, _, prefix, names, _ in (row.split("|") for row in table)
        for pattern in re.findall(r"`([\w{},]+)`", names)
        for name in expanded(pattern)
    }
    exported = re.findall(r"(?m)^# TYPE (?!process_)(\w+)", server.http("/metrics")[1])
    assert listed == {*exported, "grpc_server_handling_seconds"}
