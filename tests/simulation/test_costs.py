"""The work that a request takes follows its answer. Work is counted here, and never timed."""

from random import Random
from unittest.mock import patch

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.config.options import CompactionMode
from tests.harness.messages import delete_op, get_op, prefix, put_op
from tests.harness.soak import in_soak
from tests.simulation.calls import Call
from tests.simulation.clock import Runtime
from tests.simulation.cluster import Cluster
from tests.simulation.disk import Database

EVERY_KEY = prefix(b"k")


def key(number):
    return b"k%06d" % number


class Lone:
    """A member alone, and the rows that it has read from its state."""

    def __init__(self, monkeypatch):
        self.cluster = Cluster(1, 1, max_txn_ops=1000)
        self.host, self.clock = self.cluster.await_leader(), self.cluster.clock
        self.rows_read = 0
        scan, get = Database.scan, Database.get

        def counted_scan(*arguments):
            rows = scan(*arguments)
            self.rows_read += max(len(rows), 1)
            return rows

        def counted_get(*arguments):
            self.rows_read += 1
            return get(*arguments)

        monkeypatch.setattr(Database, "scan", counted_scan)
        monkeypatch.setattr(Database, "get", counted_get)

    def txn(self, *operations, compare=()):
        return self.host.call("KV.Txn", pb.TxnRequest(compare=compare, success=operations))

    def load(self, numbers, **fields):
        """Returns the last revision."""
        for start in range(0, len(numbers), 1000):
            answer = self.txn(*(put_op(key(n), **fields) for n in numbers[start : start + 1000]))
        return answer.header.revision

    def put_each(self, numbers, value=b""):
        """Returns the revision of each."""
        calls = [Call(self.host, "KV.Put", pb.PutRequest(key=key(n), value=value)) for n in numbers]
        assert self.clock.run(5, until=lambda: calls[-1].ended)
        return [call.responses[0].header.revision for call in calls]

    def grant(self, lease):
        return Call(self.host, "Lease.LeaseGrant", pb.LeaseGrantRequest(ID=lease, TTL=600))

    def watch(self, **fields):
        return Call(self.host, "Watch.Watch", pb.WatchRequest(create_request=fields))

    def settle(self):
        """Lets the state be written, and starts the count afresh."""
        self.clock.run(0.3)
        self.rows_read = 0

    def turns_until(self, condition):
        """How often the member has put off work to a later turn of the loop."""
        with patch.object(Runtime, "soon", autospec=True, side_effect=Runtime.soon) as soon:
            assert self.clock.run(5, until=condition)
        return soon.call_count


@pytest.fixture
def lone(monkeypatch):
    return Lone(monkeypatch)


def revisions_seen(stream, watch_id=0):
    own = (response for response in stream.responses if response.watch_id == watch_id)
    return [event.kv.mod_revision for response in own for event in response.events]


# Watchers that resume

HISTORY = 8000
KEYS = 2000
WATCHES = {
    "one key": (1, False, {}),
    "distinct keys": (1, True, {}),
    "ranges": (50, True, {"prev_kv": True}),
    "one range": (50, False, {"filters": [1]}),
}


@pytest.mark.parametrize(
    ("watches", "one_stream"),
    [
        *(("one key", False), ("distinct keys", True), ("ranges", False), ("one range", True)),
        *(in_soak("one key", True), in_soak("distinct keys", False)),
        *(in_soak("ranges", True), in_soak("one range", False)),
    ],
)
def test_resuming_watchers_share_their_reading(lone, watches, one_stream):
    width, distinct, fields = WATCHES[watches]
    rng = Random(0)
    numbers = [rng.randrange(KEYS) for _ in range(HISTORY)]
    history = list(zip(lone.put_each(numbers), numbers, strict=True))
    lone.settle()
    expected = []
    for number in range(40):
        keys = range(low := number * 50 * distinct, low + width)
        first = rng.randrange(1, HISTORY)
        end = key(keys.stop) if width > 1 else b""
        watch = {"key": key(low), "range_end": end, "start_revision": first, **fields}
        if one_stream and number:
            expected[0][0].write(pb.WatchRequest(create_request=watch))
        stream = expected[0][0] if one_stream and number else lone.watch(**watch)
        due = [revision for revision, n in history if n in keys and revision >= first]
        expected.append((stream, number if one_stream else 0, due))
    lone.clock.run(1)
    for stream, watch_id, due in expected:
        assert revisions_seen(stream, watch_id) == due
    events = sum(len(due) for *_, due in expected)
    assert lone.rows_read < (1.2 * HISTORY if width > 1 else 100) + 2 * events


def test_a_watcher_near_the_head_does_not_wait_for_one_far_behind(lone):
    last = lone.load(range(8000))
    lone.put_each(range(1100))
    lone.settle()
    far = lone.watch(key=b"k000", range_end=b"k0001", start_revision=1)
    near = lone.watch(**EVERY_KEY, start_revision=last + 1100)
    assert lone.clock.run(1, until=lambda: revisions_seen(near))
    assert lone.rows_read < 3000
    assert lone.clock.run(1, until=lambda: len(revisions_seen(far)) == 200)


@pytest.mark.parametrize(
    ("keys", "value_bytes"), [(4, 1), (60, 1), (10, 1 << 20)], ids=["few", "many", "large"]
)
def test_events_from_the_database_and_the_buffer_come_in_one_response(lone, keys, value_bytes):
    revisions = lone.put_each(range(keys), bytes(value_bytes))
    lone.settle()
    revisions += lone.put_each([0])
    assert lone.host.node.machine.buffer.rows
    stream = lone.watch(**EVERY_KEY, start_revision=1)
    assert lone.clock.run(1, until=lambda: revisions_seen(stream))
    assert revisions_seen(stream) == revisions


def test_a_response_holds_no_more_revisions_than_one_from_etcd(lone):
    revisions = lone.put_each([0, 1, 2, 3] * 250 + [0] * 1500)
    stream = lone.watch(key=key(0), start_revision=1)
    lone.clock.run(1)
    assert revisions_seen(stream) == revisions[:1000:4] + revisions[1000:]
    assert max(len(response.events) for response in stream.responses) == 1000


def test_a_change_reaches_very_many_watchers_in_slices(lone):
    stream, watchers = lone.watch(key=key(0)), 10_000
    for _ in range(watchers - 1):
        stream.write(pb.WatchRequest(create_request={"key": key(0)}))
    lone.settle()
    stream.responses.clear()
    Call(lone.host, "KV.Put", pb.PutRequest(key=key(0)))
    assert lone.clock.run(1, until=lambda: stream.responses)
    assert len(stream.responses) < watchers / 2
    stream.write(pb.WatchRequest(progress_request={}))
    lone.clock.run(1)
    told = [response.watch_id for response in stream.responses]
    assert told[:watchers] == list(range(watchers)), "progress must not overtake an event"


# Pages

GONE = 5000
KEPT = range(1, 2 * GONE, GONE // 5)


@pytest.mark.parametrize("afterwards", [in_soak("nothing"), "compaction", "restart"])
@pytest.mark.parametrize("churn", ["before", "since", "still there"])
def test_a_pinned_read_costs_its_own_keys_however_many_came_and_went(lone, churn, afterwards):
    others = range(0, 2 * GONE, 2)
    if churn == "before":
        lone.load(others)
        lone.txn(delete_op(**EVERY_KEY))
    revision = lone.load(KEPT, value=b"old")
    if churn != "before":
        lone.load(others)
    if churn == "since":
        lone.txn(delete_op(**EVERY_KEY))
    lone.txn(delete_op(key(KEPT[1])), put_op(key(KEPT[2]), b"new"))
    if afterwards == "compaction":
        lone.host.call("KV.Compact", pb.CompactionRequest(revision=revision, physical=True))
    lone.settle()
    if afterwards == "restart":
        lone.host.kill()
        lone.host.start()
        lone.cluster.await_leader()
        lone.settle()

    pinned = EVERY_KEY | {"revision": revision}
    reads = get_op(**pinned, limit=5), get_op(**pinned, keys_only=True)
    answer = lone.txn(*reads, get_op(**pinned, count_only=True))
    page, keys, count = (response.response_range for response in answer.responses)
    assert [(kv.key, kv.value) for kv in page.kvs] == [(key(n), b"old") for n in KEPT[:5]]
    assert [kv.key for kv in keys.kvs] == list(map(key, KEPT))
    assert (page.count, page.more, count.count) == (len(KEPT), True, len(KEPT))
    assert lone.rows_read <= 10


def test_a_comparison_costs_its_own_keys_while_others_are_deleted(lone):
    lone.load(range(GONE))
    lone.txn(delete_op(**EVERY_KEY))
    lone.load(range(0, GONE, 2))
    lone.settle()
    compare = pb.Compare(**EVERY_KEY, target=pb.Compare.VERSION, version=1)
    Call(lone.host, "KV.DeleteRange", pb.DeleteRangeRequest(**EVERY_KEY))
    assert lone.clock.run(1, until=lambda: lone.host.node.machine.entry_in_progress)
    answer = lone.txn(get_op(**EVERY_KEY, count_only=True, serializable=True), compare=[compare])
    assert (answer.succeeded, answer.responses[0].response_range.count) == (True, GONE // 2)
    assert lone.rows_read <= 10


def test_a_short_list_does_not_wait_for_long_ones(lone):
    lone.load(range(9000))
    long = pb.RangeRequest(**EVERY_KEY, keys_only=True)
    others = [Call(lone.host, "KV.Range", long) for _ in range(6)]
    others += [Call(lone.host, "KV.Txn", pb.TxnRequest(success=[{"request_range": long}]))]
    short = lone.host.call("KV.Range", pb.RangeRequest(**EVERY_KEY, limit=1500))
    assert len(short.kvs) == 1500
    assert not any(call.ended for call in others)
    assert lone.clock.run(1, until=lambda: all(call.responses for call in others))


# Removing very many keys


@pytest.mark.parametrize(
    ("method", "request_"),
    [
        ("KV.DeleteRange", pb.DeleteRangeRequest(**EVERY_KEY)),
        ("Lease.LeaseRevoke", pb.LeaseRevokeRequest(ID=1)),
    ],
)
def test_no_request_times_out_behind_one_that_removes_very_many_keys(lone, method, request_):
    lone.grant(1)
    lone.load(range(3000), lease=1)
    began_s = lone.clock.now_s
    # As if each slice held a thousand keys, and took its time.
    with (
        patch("petcd.state.mvcc.store.SLICE_EFFORT", 3),
        patch("tests.simulation.clock._TURN_S", 0.02),
    ):
        calls = [Call(lone.host, method, request_)]
        assert lone.clock.run(1, until=lambda: lone.host.node.machine.entry_in_progress)
        calls.append(Call(lone.host, "KV.Put", pb.PutRequest(key=b"other")))
        calls.append(Call(lone.host, "KV.Range", pb.RangeRequest(**EVERY_KEY)))
        assert lone.clock.run(60, until=lambda: all(call.ended for call in calls))
    assert lone.clock.now_s - began_s > lone.host.node.timeout_s
    assert [call.error for call in calls] == [None] * 3
    assert calls[2].responses[0].count == 0


# Leases


def test_the_leases_are_listed_in_slices(lone):
    leases = range(1, 16_000)
    grants = [lone.grant(lease) for lease in leases]
    assert lone.clock.run(5, until=lambda: grants[-1].ended)
    call = Call(lone.host, "Lease.LeaseLeases", pb.LeaseLeasesRequest())
    assert lone.turns_until(lambda: call.ended) >= 3
    assert sorted(lease.ID for lease in call.responses[0].leases) == list(leases)


def test_the_keys_of_a_lease_are_listed_in_slices(lone):
    def turns(keys):
        lone.grant(keys)
        lone.load(range(keys), lease=keys)
        lone.settle()
        request = pb.LeaseTimeToLiveRequest(ID=keys, keys=True)
        call = Call(lone.host, "Lease.LeaseTimeToLive", request)
        count = lone.turns_until(lambda: call.ended)
        assert sorted(call.responses[0].keys) == list(map(key, range(keys)))
        return count

    assert turns(16_000) >= turns(10) + 3


# Compaction


@pytest.mark.parametrize(
    ("settings", "due_s"),
    [
        ({"auto_compaction_mode": CompactionMode.REVISION, "auto_compaction_retention": "3"}, 300),
        ({"auto_compaction_retention": "100s"}, 200),
    ],
    ids=["revision", "periodic"],
)
def test_an_automatic_compaction_that_finds_no_leader_is_soon_tried_again(settings, due_s):
    cluster = Cluster(1, heartbeat_interval_s=0.5, election_timeout_s=2.5, **settings)
    leader = cluster.await_leader()
    for _ in range(10):
        leader.call("KV.Put", pb.PutRequest(key=b"k"))
    cluster.clock.run(0.9 * due_s)
    for host in cluster.running():
        cluster.isolate(host)
    cluster.clock.run(0.25 * due_s)
    cluster.wires.cut.clear()
    leader = cluster.await_leader()
    cluster.clock.run(2)
    with pytest.raises(errors.Compacted):
        leader.call("KV.Range", pb.RangeRequest(key=b"k", revision=2))
