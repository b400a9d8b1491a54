"""What happens to a RangeStream between two of its chunks."""

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.node.scheduler import SHARE_SLICE_DIVISOR
from petcd.state.mvcc import ranges
from tests.harness.messages import prefix, put_op
from tests.simulation.calls import Call
from tests.simulation.cluster import Cluster
from tests.simulation.test_shares import with_tenants

KEYS = 30
CHUNK_KEYS = 10
LISTING = pb.RangeRequest(**prefix("a/"))


@pytest.fixture(autouse=True)
def _short_chunks(monkeypatch):
    monkeypatch.setattr(ranges, "SLICE_KEYS", CHUNK_KEYS)


def load(cluster, stem="a/", **options):
    puts = [put_op(f"{stem}{number:02}", "old") for number in range(KEYS)]
    return cluster.await_leader().call("KV.Txn", pb.TxnRequest(success=puts), **options)


def stalled(cluster, host, **options):
    """A stream whose client has stopped reading at the first chunk."""
    call = Call(host, "KV.RangeStream", LISTING, **options)
    call.congested = True
    cluster.clock.run(0.5)
    assert (len(call.responses), call.ended) == (1, False)
    return call


def rest_of(cluster, call):
    call.set_congested(False)
    assert cluster.clock.run(1, until=lambda: call.ended)
    whole = pb.RangeStreamResponse()
    for response in call.responses:
        whole.MergeFrom(response)
    return whole.range_response


def test_the_view_outlasts_writes_a_compaction_up_to_it_and_a_snapshot():
    cluster = Cluster(1, snapshot_count=10, snapshot_catchup_entries=5)
    revision = load(cluster).header.revision
    laggard, leader = cluster.followers()[0], cluster.leader()
    expected = laggard.call("KV.Range", LISTING)
    call = stalled(cluster, laggard)
    cluster.isolate(laggard)
    leader.call("KV.DeleteRange", pb.DeleteRangeRequest(key=b"a/15", range_end=b"a/25"))
    for number in range(20, 50):
        leader.call("KV.Put", pb.PutRequest(key=b"a/%d" % number, value=b"new"))
        cluster.clock.run(0.1)
    leader.call("KV.Compact", pb.CompactionRequest(revision=revision, physical=True))
    cluster.wires.cut.clear()
    assert cluster.clock.run(10, until=lambda: cluster.wires.snapshots_adopted)
    cluster.clock.run(1)
    assert len(laggard.disk.generations()) == 1
    assert rest_of(cluster, call) == expected


def test_a_stalled_stream_holds_no_compaction_back_and_ends_with_it():
    cluster = Cluster(1, 1)
    load(cluster)
    host = cluster.leader()
    call = stalled(cluster, host)
    revision = load(cluster).header.revision
    host.call("KV.Compact", pb.CompactionRequest(revision=revision, physical=True))
    assert len(rest_of(cluster, call).kvs) == CHUNK_KEYS
    assert isinstance(call.error, errors.Compacted)


def test_a_deposed_leader_streams_only_what_may_be_stale():
    cluster = Cluster(1)
    load(cluster)
    deposed = cluster.leader()
    cluster.isolate(deposed)
    call = Call(deposed, "KV.RangeStream", LISTING)
    stale = Call(deposed, "KV.RangeStream", pb.RangeRequest(**prefix("a/"), serializable=True))
    assert cluster.clock.run(30, until=lambda: call.ended)
    assert (call.responses, type(call.error)) == ([], errors.Timeout)
    assert stale.responses[-1].range_response.count == KEYS


def test_a_stream_ends_with_its_right_and_with_no_other():
    cluster = with_tenants("a", "b", size=1)
    load(cluster, common_name="a")
    host = cluster.leader()
    call = stalled(cluster, host, common_name="a")
    host.call("Auth.RoleDelete", pb.AuthRoleDeleteRequest(role="b"), common_name="root")
    assert not call.ended
    # It keeps a right to the keys that it has yet to get.
    rest = {"key": b"a/01", "range_end": b"a0"}
    for name, request in (
        ("RoleGrantPermission", pb.AuthRoleGrantPermissionRequest(name="a", perm=rest)),
        ("RoleRevokePermission", pb.AuthRoleRevokePermissionRequest(role="a", **prefix("a/"))),
    ):
        host.call(f"Auth.{name}", request, common_name="root")
    assert isinstance(call.error, errors.PermissionDenied)


def test_many_streams_gain_a_tenant_no_time(monkeypatch):
    # A chunk takes all of a user's share of a turn.
    monkeypatch.setattr("petcd.node.scheduler.SHARE_S", 0)
    cluster = with_tenants("a", "b", size=1)
    for user in "ab":
        load(cluster, f"{user}/", common_name=user)
    host = cluster.leader()
    flood = [Call(host, "KV.RangeStream", LISTING, common_name="a") for _ in range(10)]
    quiet = Call(host, "KV.RangeStream", pb.RangeRequest(**prefix("b/")), common_name="b")
    assert cluster.clock.run(1, until=lambda: quiet.ended)
    assert len(quiet.responses) == KEYS // CHUNK_KEYS * SHARE_SLICE_DIVISOR
    assert sum(len(call.responses) for call in flood) <= len(quiet.responses) + 1
