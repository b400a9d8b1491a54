"""One user leaves room for another: on the way to the log, and for the sweeper."""

import pytest

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb import lock_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.node.proposals import CALL_BYTES
from petcd.services.guards import write_shares, write_weights
from petcd.services.rpc import lease, long_reads
from petcd.state.mvcc import ranges
from tests.harness.messages import build, get_op, prefix, put_op, txn_op
from tests.simulation.calls import Call
from tests.simulation.tenants import finish, with_tenants

WINDOW_WRITES = 4
VALUE = b"v" * 1000
WRITE_BYTES = len(VALUE) + CALL_BYTES


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(write_shares, "WINDOW_BYTES", WINDOW_WRITES * WRITE_BYTES)
    monkeypatch.setattr(write_shares, "MAX_WAITING_BYTES", 30 * WRITE_BYTES)
    return with_tenants("noisy", "quiet")


def put(cluster, user, key="k", value=VALUE, **fields):
    request = build(pb.PutRequest, key=f"{user}/{key}", value=value, **fields)
    return Call(cluster.leader(), "KV.Put", request, common_name=user)


def writes_ahead_of_the_quiet_one(cluster, flood):
    before = cluster.leader().node.machine.store.revision
    quiet = put(cluster, "quiet")
    finish(cluster, [quiet, *flood])
    revisions = [call.responses[0].header.revision for call in flood]
    assert revisions == sorted(revisions)
    return quiet.responses[0].header.revision - before - 1


def test_a_write_waits_for_one_window_of_a_flood(cluster):
    flood = [put(cluster, "noisy") for _ in range(20)]
    assert writes_ahead_of_the_quiet_one(cluster, flood) == WINDOW_WRITES


@pytest.mark.parametrize("kind", ["range", "lease"])
def test_a_short_write_counts_for_the_keys_that_it_goes_through(cluster, kind):
    leader = cluster.leader()
    granted = leader.call("Lease.LeaseGrant", pb.LeaseGrantRequest(TTL=600), common_name="noisy").ID
    for batch in range(8):
        puts = [put_op(f"noisy/{batch}/{number}", lease=granted) for number in range(100)]
        leader.call("KV.Txn", pb.TxnRequest(success=puts), common_name="noisy")
    ops = {
        "range": [put_op("noisy/k"), get_op(**prefix("noisy/"))],
        "lease": [put_op("noisy/k", lease=granted)],
    }
    request = pb.TxnRequest(success=ops[kind])
    flood = [Call(leader, "KV.Txn", request, common_name="noisy") for _ in range(3)]
    assert writes_ahead_of_the_quiet_one(cluster, flood) == 1


def test_only_the_user_whose_writes_pile_up_is_refused(cluster):
    flood = [put(cluster, "noisy") for _ in range(50)]
    quiet = put(cluster, "quiet")
    finish(cluster, [quiet, *flood])
    assert {type(call.error) for call in flood} == {type(None), errors.RequestTooManyRequests}
    assert quiet.responses


def test_waiting_writes_time_out_and_leave_the_window_free(cluster):
    leader = cluster.leader()
    for host in cluster.running():
        host.runtime.disk_stuck_until_s = cluster.clock.now_s + 3 * leader.node.timeout_s
    flood = [put(cluster, "noisy") for _ in range(20)]
    cluster.clock.run(2.1 * leader.node.timeout_s)
    assert all(call.error and "timed out" in call.error.message for call in flood)
    cluster.clock.run(2 * leader.node.timeout_s)
    request = pb.PutRequest(key=b"noisy/k")
    leader.call("KV.Put", request, common_name="noisy")


@pytest.mark.parametrize(
    ("name", "change", "error"),
    [
        ("RoleAdd", pb.AuthRoleAddRequest(name="new"), type(None)),
        ("RoleDelete", pb.AuthRoleDeleteRequest(role="quiet"), errors.PermissionDenied),
    ],
)
def test_a_tenants_write_that_a_change_overtakes_is_judged_by_the_new_rights(
    cluster, name, change, error
):
    Call(cluster.leader(), f"Auth.{name}", change, common_name="root")
    write = put(cluster, "quiet")
    finish(cluster, [write])
    assert type(write.error) is error


def ask(cluster, name, request, user="noisy"):
    return cluster.leader().call(name, request, common_name=user)


def test_a_put_that_keeps_its_value_goes_alone(cluster):
    finish(cluster, [put(cluster, "noisy", value=b"")])
    flood = [put(cluster, "noisy", value=b"", ignore_value=True) for _ in range(3)]
    assert writes_ahead_of_the_quiet_one(cluster, flood) == 1


# What a Txn that writes may read

LONG = bytes(1 << 19)
IS_LONG = pb.Compare(key=b"noisy/z", target="VALUE", result="NOT_EQUAL")


@pytest.fixture
def little_effort(monkeypatch):
    """One LONG value is too much."""
    monkeypatch.setattr(write_weights, "MAX_TENANT_EFFORT", 100)


def writing(*reads):
    compares = [it for it in reads if isinstance(it, pb.Compare)]
    ops = [it for it in reads if isinstance(it, pb.RequestOp)]
    return pb.TxnRequest(compare=compares, success=[put_op("noisy/k"), *ops])


@pytest.mark.parametrize(
    "read",
    [
        IS_LONG,
        get_op("noisy/z"),
        put_op("noisy/z", "", ignore_value=True),
        get_op(**prefix("noisy/")),
        get_op(**prefix("noisy/"), keys_only=True, sort_target="VALUE"),
    ],
    ids=["compare", "get", "ignore_value", "last of a range", "sorted by value"],
)
def test_a_txn_counts_each_long_value_that_it_reads(cluster, little_effort, read):
    ask(cluster, "KV.Txn", pb.TxnRequest(success=[put_op(f"noisy/{it}") for it in range(30)]))
    finish(cluster, [put(cluster, "noisy", "z")])
    ask(cluster, "KV.Txn", writing(read))
    finish(cluster, [put(cluster, "noisy", "z", LONG)])
    with pytest.raises(errors.Status, match="may read about"):
        ask(cluster, "KV.Txn", writing(read))


@pytest.mark.parametrize("span", [{"key": "noisy/z"}, prefix("noisy/")], ids=["key", "range"])
def test_a_txn_counts_what_it_reads_at_an_old_revision(cluster, little_effort, span):
    old = ask(cluster, "KV.Put", pb.PutRequest(key=b"noisy/z", value=LONG)).header.revision
    finish(cluster, [put(cluster, "noisy", "z")])
    ask(cluster, "KV.Txn", writing(get_op(**span)))
    with pytest.raises(errors.Status, match="may read about"):
        ask(cluster, "KV.Txn", writing(get_op(**span, revision=old)))


def test_a_txn_is_weighed_again_after_the_write_that_it_waited_for(cluster, little_effort):
    growth = put(cluster, "noisy", "z", LONG)
    late = Call(cluster.leader(), "KV.Txn", writing(IS_LONG), common_name="noisy")
    following = put(cluster, "noisy")
    finish(cluster, [growth, late, following])
    assert "may read about" in late.error.message
    assert following.responses


def test_nesting_brings_a_txn_no_more_reads(cluster):
    nested = txn_op(compare=[IS_LONG] * 100)
    ask(cluster, "KV.Txn", writing(*[nested] * 3))
    with pytest.raises(errors.TooManyOps):
        ask(cluster, "KV.Txn", writing(*[nested] * 4))


# The other entries that a tenant can cause

SHORT_CALLS = {
    "Maintenance.Alarm": pb.AlarmRequest(),
    "Lease.LeaseGrant": pb.LeaseGrantRequest(TTL=600),
}


def padded(request):
    """Adds field 15, which none of these requests has."""
    field = b"\x7a" + pb.PutRequest(value=LONG).SerializeToString()[1:]
    return type(request).FromString(request.SerializeToString() + field)


def most_pending_bytes(cluster, calls):
    proposals, seen = cluster.leader().node.proposals, []
    submit = proposals.submit

    def watched(*arguments):
        submit(*arguments)
        seen.append(proposals.pending_bytes)

    proposals.submit = watched
    finish(cluster, calls)
    return max(seen)


@pytest.mark.parametrize("name", SHORT_CALLS)
def test_other_entries_take_the_share_too_and_carry_no_unknown_fields(cluster, name):
    request = padded(SHORT_CALLS[name])
    flood = [Call(cluster.leader(), name, request, common_name="noisy") for _ in range(30)]
    assert most_pending_bytes(cluster, flood) < (WINDOW_WRITES + 1) * WRITE_BYTES
    assert all(call.responses for call in flood)


@pytest.mark.parametrize("name", ["Lease.LeaseTimeToLive", "Lease.LeaseKeepAlive"])
def test_no_unknown_fields_are_sent_on_to_the_leader(cluster, monkeypatch, name):
    granted = ask(cluster, "Lease.LeaseGrant", SHORT_CALLS["Lease.LeaseGrant"]).ID
    request, sent = METHODS[name].request(ID=granted), []
    host = cluster.leader()
    monkeypatch.setattr(host.node.peer_rpc, "call_leader", lambda _, body, __: sent.append(body))
    Call(host, name, padded(request), common_name="noisy")
    assert cluster.clock.run(1, until=lambda: sent)
    assert sent == [request.SerializeToString()]


def test_leases_that_are_yet_to_be_granted_count_against_the_limit(cluster, monkeypatch):
    monkeypatch.setattr(lease, "MAX_TENANT_LEASES", 5)
    name = "Lease.LeaseGrant"
    flood = [Call(cluster.leader(), name, SHORT_CALLS[name], common_name="noisy") for _ in range(9)]
    finish(cluster, flood)
    assert len(cluster.leader().node.machine.leases.by_id) == 5


def test_waits_for_a_lock_that_end_at_once_leave_roots_share_free(cluster):
    request = lock_pb2.LockRequest(name=b"noisy/lock")
    waits = [Call(cluster.leader(), "Lock.Lock", request, common_name="noisy") for _ in range(20)]
    store = cluster.leader().node.machine.store
    cluster.clock.run(2)
    assert len(store.index.records) == len(waits)
    for call in waits:
        call.fail(errors.Canceled())
    assert cluster.clock.run(1, until=lambda: cluster.leader().node.proposals.pending_bytes)
    written = put(cluster, "root")
    finish(cluster, [written])
    at = written.responses[0].header.revision
    left = ask(cluster, "KV.Range", build(pb.RangeRequest, **prefix("noisy/"), revision=at))
    assert left.count > len(waits) // 2


# Reads and the sweeper


@pytest.mark.parametrize("user", ["noisy", "root"])
def test_only_a_tenants_read_of_a_compacted_revision_is_ended(cluster, monkeypatch, user):
    def endless(*_):
        while True:
            yield

    host = cluster.leader()
    # The simulated clock stands still while a member has work, so the reads are left queued.
    monkeypatch.setattr(host.node.scheduler.share_of(user), "_ask_for_turn", lambda: None)
    monkeypatch.setattr(ranges, "read", endless)
    first, second = (put(cluster, "noisy") for _ in range(2))
    finish(cluster, [first, second])
    old, current = (it.responses[0].header.revision for it in (first, second))
    span = prefix("noisy/")
    overtaken = [
        Call(host, "KV.Range", build(pb.RangeRequest, **span, revision=old), common_name=user),
        Call(
            host, "KV.Txn", pb.TxnRequest(success=[get_op(**span, revision=old)]), common_name=user
        ),
    ]
    spared = Call(host, "KV.Range", build(pb.RangeRequest, **span), common_name=user)
    cluster.clock.run(0.5)
    ask(cluster, "KV.Compact", pb.CompactionRequest(revision=current), "root")
    cluster.clock.run(long_reads.TENANT_GRACE_S / 2)
    assert host.node.machine.sweeper.pending
    cluster.clock.run(long_reads.TENANT_GRACE_S)
    is_tenant = user == "noisy"
    assert host.node.machine.sweeper.pending != is_tenant
    assert [isinstance(it.error, errors.Compacted) for it in overtaken] == [is_tenant] * 2
    assert not spared.ended
