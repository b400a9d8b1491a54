"""Each rule of quotas by prefix, on whole members. The random runs check their accounts."""

import itertools
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pytest

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.quota_pb2 import QuotaStatus
from petcd.node.chores import prefix_history
from petcd.services.guards import prefix_limits, write_shares
from petcd.services.telemetry.metrics.quotas import QuotaCollector
from petcd.state.mvcc.store import EMPTY_BYTES
from tests.harness.messages import build, delete_op, prefix, put_op, txn_op
from tests.simulation.calls import Call
from tests.simulation.cluster import Cluster
from tests.simulation.tenants import finish, with_tenants
from tests.simulation.traffic import auth

VALUE = bytes(1000)
LIMIT = 10_000


def new_cluster(size=1, **settings):
    cluster = Cluster(1, size, **settings)
    cluster.await_leader()
    return cluster


def ask(host, method, /, user="root", **fields):
    return host.call(method, build(METHODS[method].request, **fields), common_name=user)


def put(host, key, value=VALUE, **fields):
    return ask(host, "KV.Put", key=key, value=value, **fields).header.revision


def set_quota(host, start=b"a/", **limits):
    return ask(host, "Quotas.Set", quota={"prefix": start, **limits}).changed


def listed(host):
    return ask(host, "Quotas.List").quotas


def fill(host, value=VALUE):
    """Puts new keys under a/ until one is refused."""
    with pytest.raises(errors.NoSpace):  # noqa: PT012
        for number in range(listed(host)[0].usage.keys, 100):
            put(host, f"a/{number}", value)


@pytest.fixture
def host():
    return new_cluster().leader()


@pytest.fixture
def full(host):
    """No new key fits under a/."""
    set_quota(host, limit_bytes=LIMIT)
    fill(host)
    fill(host, b"")
    return host


def test_a_full_prefix_is_refused_alone_and_raises_no_alarm(full):
    [quota] = listed(full)
    assert LIMIT - 100 < quota.usage.live_bytes <= LIMIT
    assert quota.refusing == QuotaStatus.BYTES
    for key in ("a", "a0", "b/1"):
        put(full, key, bytes(2 * LIMIT))
    assert not ask(full, "Maintenance.Alarm").alarms
    assert ask(full, "KV.DeleteRange", key="a/1").deleted == 1
    assert listed(full)[0].refusing == QuotaStatus.NONE
    put(full, "a/new", bytes(900))


def test_a_key_that_just_fits_is_taken_and_one_byte_more_is_not(host):
    set_quota(host, b"b/")
    put(host, "b/k")
    set_quota(host, limit_bytes=listed(host)[0].usage.live_bytes)
    with pytest.raises(errors.NoSpace):
        put(host, "a/k", VALUE + b"!")
    put(host, "a/k")


def test_a_write_that_is_too_large_does_not_leave_the_prefix_looking_full(host):
    set_quota(host, limit_bytes=LIMIT)
    with pytest.raises(errors.NoSpace):
        put(host, "a/large", bytes(LIMIT))
    put(host, "a/small")
    assert listed(host)[0].refusing == QuotaStatus.NONE


def test_small_updates_may_go_a_tenth_over_so_that_objects_can_be_marked_as_deleted(full):
    put(full, "a/0", bytes(1500))
    put(full, "a/1", bytes(1400))
    with pytest.raises(errors.NoSpace):
        put(full, "a/2", bytes(1300))


def test_a_large_update_gets_no_reserve(host):
    set_quota(host, limit_bytes=100_000)
    put(host, "a/k", bytes(99_000))
    with pytest.raises(errors.NoSpace):
        put(host, "a/k", bytes(104_000))


def test_far_over_a_lowered_limit_whatever_does_not_grow_the_prefix_passes(full):
    set_quota(full, limit_bytes=1)
    lease = ask(full, "Lease.LeaseGrant", TTL=60).ID
    put(full, "a/0", lease=lease)
    put(full, "a/1", b"", ignore_value=True, lease=lease)
    put(full, "a/2", b"shorter")
    ask(full, "KV.Txn", success=[put_op("a/renamed", bytes(900)), delete_op("a/3")])
    with pytest.raises(errors.NoSpace):
        put(full, "a/4", VALUE + b"!")
    ask(full, "Lease.LeaseRevoke", ID=lease)


@pytest.mark.parametrize(
    "ops",
    [
        [put_op("b/1"), txn_op(success=[put_op("a/new")])],
        [delete_op("a/0"), delete_op("a/0", range_end="a/1"), put_op("a/new", bytes(1500))],
        [delete_op(**prefix("b/")), put_op("a/new", VALUE)],
        [delete_op("a/8", range_end=b"\0"), put_op("a/8", bytes(6000))],
    ],
    ids=["nested", "a key deleted twice", "a delete elsewhere", "deleted and put again"],
)
def test_a_txn_that_does_not_fit_changes_nothing(full, ops):
    revision = put(full, "b/0", bytes(LIMIT))
    with pytest.raises(errors.NoSpace):
        ask(full, "KV.Txn", success=ops)
    assert ask(full, "KV.Range", key="b/0").header.revision == revision


def test_only_the_branch_that_runs_must_fit(full):
    assert ask(full, "KV.Txn", success=[put_op("b/1")], failure=[put_op("a/new")]).succeeded


@pytest.mark.parametrize(
    ("quota", "cause"),
    [
        ({"prefix": b"a"}, '"a" overlaps "a/"'),
        ({"prefix": b"a/b"}, '"a/b" overlaps "a/"'),
        ({"prefix": b""}, "needs a prefix"),
        ({"prefix": b"b" * 257}, "256 bytes at most"),
        ({"prefix": b"b", "limit_bytes": 2**63}, "is over"),
    ],
)
def test_a_bad_quota_is_refused_with_its_cause(host, quota, cause):
    set_quota(host)
    with pytest.raises(errors.Status, match=cause):
        ask(host, "Quotas.Set", quota=quota)
    assert len(listed(host)) == 1


def test_only_a_real_change_raises_the_auth_revision(host):
    changes = [set_quota(host), set_quota(host), set_quota(host, limit_bytes=1)]
    changes += [ask(host, "Quotas.Remove", prefix="a/").changed for _ in range(2)]
    assert changes == [True, False, True, True, False]
    assert ask(host, "Auth.AuthStatus").authRevision == 1 + 3
    put(host, "a/k")


def test_the_keys_that_are_there_already_are_counted_in_slices():
    cluster = new_cluster(max_txn_ops=1000)
    host = cluster.leader()
    for batch in range(3):
        ask(host, "KV.Txn", success=[put_op(f"a/{batch}/{n}") for n in range(1000)])
    request = build(METHODS["Quotas.Set"].request, quota={"prefix": b"a/"})
    with patch("petcd.state.mvcc.store.SLICE_EFFORT", 100):
        call = Call(host, "Quotas.Set", request)
        assert cluster.clock.run(1, until=lambda: host.node.machine.entry_in_progress)
        assert cluster.clock.run(1, until=lambda: call.ended)
    assert listed(host)[0].usage.keys == 3000


def test_without_quotas_a_put_runs_none_of_their_code(host):
    def files_run():
        files = set()
        sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename).stem))
        try:
            put(host, "a/k")
        finally:
            sys.setprofile(None)
        return files & {"accounts", "quotas", "prefix_limits"}

    set_quota(host)
    host.runtime.after_step = lambda: None
    assert files_run()
    ask(host, "Quotas.Remove", prefix="a/")
    assert not files_run()


def test_a_prefix_that_ends_where_the_next_begins_or_that_has_no_end(host):
    for start in (b"a", b"b", b"\xff"):
        set_quota(host, start)
    for key in (b"A", b"a\xff", b"b", b"b\0", b"c", b"\xfe", b"\xff", b"\xff\0", b"\xff\xff"):
        put(host, key)
    assert [it.usage.keys for it in listed(host)] == [1, 2, 3]


# The rate


def flood(cluster, hosts, seconds, user=None):
    """Each member gets 100 puts a second. Returns how many each error, or None, has ended."""
    calls = []
    for _ in range(100 * seconds):
        request = pb.PutRequest(key=b"a/k")
        calls += [Call(host, "KV.Put", request, common_name=user) for host in hosts]
        cluster.clock.run(0.01)
    cluster.clock.run(0.5)
    return Counter(it.error and type(it.error) for it in calls)


def test_the_rate_holds_for_the_cluster_and_not_for_each_member():
    cluster = new_cluster(3)
    set_quota(cluster.leader(), writes_per_second=10)
    ended = flood(cluster, cluster.running(), seconds=6)
    assert ended.keys() == {None, errors.RequestTooManyRequests}
    # Each member grants a second's burst once.
    assert 6 * 10 <= ended[None] <= (6 + 3) * 10
    assert listed(cluster.leader())[0].refusing == QuotaStatus.RATE
    put(cluster.leader(), "b/k")
    assert ask(cluster.leader(), "KV.DeleteRange", key="a/k").deleted == 1
    cluster.clock.run(10)
    assert listed(cluster.leader())[0].refusing == QuotaStatus.NONE


def test_a_txn_is_one_write(host):
    set_quota(host, b"b/", writes_per_second=1)
    ask(host, "KV.Txn", success=[put_op("b/1"), put_op("b/2")])
    with pytest.raises(errors.RequestTooManyRequests):
        ask(host, "KV.Txn", success=[put_op("a/1"), txn_op(success=[put_op("b/1")])])


def test_a_user_without_the_right_cannot_use_up_a_rate():
    cluster = new_cluster(client_cert_auth=True)
    auth.enable(cluster)
    set_quota(cluster.leader(), writes_per_second=1)
    assert flood(cluster, cluster.running(), 1, "tenant") == {errors.PermissionDenied: 100}
    put(cluster.leader(), "a/k")


# History

STORE = EMPTY_BYTES + 400_000


def churn(host):
    with pytest.raises(errors.RequestTooManyRequests):  # noqa: PT012
        for _ in range(STORE // len(VALUE)):
            put(host, "a/k")


@pytest.fixture
def kept_s(monkeypatch):
    monkeypatch.setattr(prefix_history, "KEPT_S", 10)
    return 10


@pytest.mark.parametrize("quota_compaction", [False, True])
def test_churn_is_held_at_its_limit_and_costs_others_no_recent_history(kept_s, quota_compaction):
    cluster = new_cluster(quota_backend_bytes=STORE, quota_compaction=quota_compaction)
    host = cluster.leader()
    set_quota(host, limit_bytes=LIMIT)
    for _ in range(2):
        recent = put(host, "b/k")
        put(host, "b/k")
        began_s = cluster.clock.now_s
        churn(host)
        [quota] = listed(host)
        assert quota.refusing == QuotaStatus.HISTORY
        assert quota.history_limit_bytes == STORE // 4
        assert 0 <= quota.usage.history_bytes - STORE // 4 < 2 * len(VALUE)
        # A simulated member's clock may be a twentieth fast.
        cluster.clock.run(began_s + 0.9 * kept_s - cluster.clock.now_s)
        assert ask(host, "KV.Range", key="b/k", revision=recent).kvs
        cluster.clock.run(kept_s / 2)
        assert listed(host)[0].refusing == QuotaStatus.NONE


@pytest.mark.parametrize("kind", ["value", "ignore_value", "txn"])
@pytest.mark.parametrize("user", ["root", "a"])
def test_writes_that_come_at_once_do_not_overshoot_the_limit(monkeypatch, user, kind):
    monkeypatch.setattr(prefix_limits, "UNRESERVED_BYTES", LIMIT)
    monkeypatch.setattr(write_shares, "WINDOW_BYTES", LIMIT)
    settings = {"quota_backend_bytes": STORE, "quota_compaction": False}
    cluster = new_cluster(**settings) if user == "root" else with_tenants("a", size=1, **settings)
    host, value = cluster.leader(), bytes(LIMIT // 2)
    set_quota(host, limit_bytes=LIMIT)
    put(host, "a/k", value)
    name, request = {
        "value": ("KV.Put", pb.PutRequest(key=b"a/k", value=value)),
        "ignore_value": ("KV.Put", pb.PutRequest(key=b"a/k", ignore_value=True)),
        "txn": ("KV.Txn", pb.TxnRequest(success=[put_op("a/k", "", ignore_value=True)])),
    }[kind]
    calls = [Call(host, name, request, common_name=user) for _ in range(100)]
    finish(cluster, calls)
    assert {type(it.error) for it in calls} == {type(None), errors.RequestTooManyRequests}
    assert abs(listed(host)[0].usage.history_bytes - STORE // 4) < 2 * LIMIT
    ask(host, "KV.Compact", revision=put(host, "b/k"), physical=True)
    assert host.node.machine.store.accounts.all[0].reserved_bytes == 0


def test_nothing_is_compacted_for_a_prefix_with_little_history_or_without_a_limit(kept_s):
    cluster = new_cluster(quota_backend_bytes=STORE)
    host = cluster.leader()
    set_quota(host, limit_bytes=LIMIT)
    set_quota(host, b"b/")
    for key in ["a/k"] * 20 + ["b/k"] * 120:
        put(host, key)
    cluster.clock.run(2 * kept_s)
    assert host.node.machine.store.compacted == -1


def test_a_longer_retention_is_kept(kept_s):
    cluster = new_cluster(quota_backend_bytes=STORE, auto_compaction_retention="30s")
    set_quota(host := cluster.leader(), limit_bytes=LIMIT)
    churn(host)
    cluster.clock.run(2 * kept_s)
    assert host.node.machine.store.compacted == -1


def test_deleting_all_of_a_full_prefix_leaves_room_to_write(monkeypatch):
    monkeypatch.setattr(prefix_history, "LEAST_LIMIT_BYTES", 0)
    set_quota(host := new_cluster().leader(), limit_bytes=LIMIT)
    fill(host)
    ask(host, "KV.DeleteRange", **prefix("a/"))
    put(host, "a/k")


def test_deletions_that_no_compaction_can_free_do_not_stop_a_prefix_for_good(monkeypatch):
    monkeypatch.setattr(prefix_history, "LEAST_LIMIT_BYTES", 0)
    cluster = new_cluster()
    host = cluster.leader()
    ask(host, "KV.Txn", success=[put_op(f"a/{n}") for n in range(100)])
    set_quota(host, limit_bytes=200)
    revision = ask(host, "KV.DeleteRange", **prefix("a/")).header.revision
    ask(host, "KV.Compact", revision=revision, physical=True)
    cluster.clock.run(1)
    assert listed(host)[0].usage.history_bytes > listed(host)[0].history_limit_bytes
    put(host, "a/k", b"")


# Usage and metrics


def groups(response):
    return {it.prefix.decode(): (it.keys, it.history_bytes > 0) for it in response.groups}


def test_usage_groups_keys_by_their_parts_with_the_largest_first(host):
    for key in (
        "/r/pods/x/1",
        "/r/pods/x/1",
        "/r/pods/y/1",
        "/r/nodes/1",
        "/r/top",
        "flat",
        "/s/1",
    ):
        put(host, key)
    ask(host, "KV.DeleteRange", key="/s/1")
    everything = ask(host, "Quotas.Usage", depth=1)
    assert groups(everything) == {"/r/": (4, True), "/s/": (0, True), "": (1, False)}
    total = everything.total
    in_use = ask(host, "Maintenance.Status").dbSizeInUse
    assert total.live_bytes + total.history_bytes == in_use - EMPTY_BYTES
    deeper = groups(ask(host, "Quotas.Usage", prefix="/r", depth=1))
    assert list(deeper.items()) == [
        ("/r/pods/", (2, True)),
        ("/r/nodes/", (1, False)),
        ("/r", (1, False)),
    ]
    assert not ask(host, "Quotas.Usage").groups


def test_usage_keeps_the_largest_groups_and_the_whole_total(host):
    for number in range(20):
        put(host, f"g/{number:02}/k", bytes(100 * (number * 7 % 20)))
    for key in ("g/0", "g/z"):
        put(host, key, bytes(1000))
    whole = ask(host, "Quotas.Usage", depth=2)
    with patch.multiple("petcd.state.mvcc.usage", MAX_GROUPS=2, _SLICE_ROWS=1):
        cut = ask(host, "Quotas.Usage", depth=2)
    assert (cut.more, whole.more) == (True, False)
    assert (cut.total, cut.groups[:]) == (whole.total, whole.groups[:2])
    assert cut.groups[0].prefix == b"g/"


def test_metrics_show_the_prefixes_that_are_nearest_to_a_limit(full):
    for start in itertools.product(b"bc", b"xy"):
        set_quota(full, bytes(start), limit_bytes=10 * LIMIT)
    put(full, "cx", bytes(2 * LIMIT))
    with patch("petcd.services.telemetry.metrics.quotas.MAX_PREFIXES", 2):
        families = list(QuotaCollector(full.node.replica, full.node.prefix_history).collect())
    found = {(it.name, *it.labels.values()): it.value for each in families for it in each.samples}
    assert {labels[0] for _, *labels in found if labels} == {"a/", "cx"}
    assert found["petcd_quota_prefixes",] == 5
    assert found["petcd_quota_refused_total", "a/", "bytes"] == 2
    assert found["petcd_quota_live_bytes", "a/"] == listed(full)[0].usage.live_bytes
    assert ("petcd_quota_writes_per_second", "a/") not in found
