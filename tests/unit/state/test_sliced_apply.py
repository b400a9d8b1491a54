"""Where an entry is interrupted changes nothing: not the state, the answers, reads or events."""

from random import Random

import pytest

from petcd.api import errors
from petcd.api.encoding import Headers
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import state_pb2
from petcd.api.span import Span
from petcd.raft.log import Position
from petcd.state import machine as machine_module
from petcd.state import slices
from petcd.state.machine import StateMachine
from petcd.state.mvcc import ranges, store
from petcd.state.slices import finish
from petcd.state.waiter import Callbacks
from petcd.state.watch import events, feed
from petcd.state.watch.feed import WatchFeed
from petcd.state.watch.watchers import EventOptions, Watcher
from petcd.storage.protocols import KEYS, META, VERSIONS
from petcd.storage.rocks.database import Rocks
from tests.harness.messages import delete_op, get_op, put_op, txn_op
from tests.harness.soak import first_by_default

NAMES = [b"%02d" % n for n in range(12)]
ALL = {"key": b"0", "range_end": b"9"}


class Replica:
    """A machine on RocksDB, driven as the node drives it, with one watcher of everything."""

    congested = False

    def __init__(self, path):
        self.rocks = Rocks(path, lambda _: None, create=True)
        self.machine = finish(StateMachine.load(self.rocks))
        self.answers, self.events, self.woken = [], b"", False
        self.feed = WatchFeed(self.machine.store, lambda: setattr(self, "woken", True))
        self.feed.add(Watcher(0, self, Span(b"", None), EventOptions(prev_kv=True), 2))

    def deliver(self, _, due):
        self.events += b"".join(due)

    def begin(self, requests, awaited=True):
        proposal = state_pb2.Proposal(
            version=1,
            operations=bytes(operation for operation, _ in requests),
            requests=[request.SerializeToString() for _, request in requests],
        )
        waiter = Callbacks(self.answers.append, lambda error: self.answers.append(error.message))
        waiters = [waiter] * len(requests) if awaited else None
        self.machine.begin(
            Position(1, self.machine.applied.index + 1), proposal, waiters, Headers(1, 1)
        )
        self._end_turn()

    def resume(self):
        self.machine.resume()
        self._end_turn()

    def _end_turn(self):
        self.feed.publish()
        assert self.machine.save()
        self.feed.catch_up()

    def apply(self, requests, awaited=True):
        self.begin(requests, awaited)
        while self.machine.entry_in_progress:
            self.resume()
        while self.woken:
            self.woken = False
            self.feed.catch_up()

    def read(self, revision):
        parts = finish(ranges.read(self.machine.store, pb.RangeRequest(**ALL), revision))
        return pb.RangeResponse.FromString(b"".join(parts))

    def rows(self):
        return [self.rocks.scan(table, b"", b"\xff", 10**6) for table in (META, VERSIONS, KEYS)]


@pytest.fixture
def new_replica(tmp_path):
    made = []

    def make():
        made.append(Replica(tmp_path / str(len(made))))
        return made[-1]

    yield make
    for replica in made:
        replica.rocks.close()


def shrink_slices(patch):
    patch.setattr(store, "SLICE_EFFORT", 2)
    patch.setattr(machine_module, "SLICE_EFFORT", 2)
    patch.setattr(ranges, "SLICE_KEYS", 2)
    patch.setattr(events, "CATCH_UP_CHANGES", 2)
    patch.setattr(slices, "_SORTED_ITEMS", 2)
    patch.setattr(slices, "_COPIED_BYTES", 20)


def random_request(rng):
    low, high = sorted(rng.sample(NAMES, 2))
    lease = rng.randrange(3)
    kind = rng.randrange(8)
    if kind == 0:
        return state_pb2.DELETE_RANGE, pb.DeleteRangeRequest(key=low, range_end=high, prev_kv=True)
    if kind == 1:
        return state_pb2.LEASE_REVOKE, pb.LeaseRevokeRequest(ID=lease)
    if kind < 4:
        return state_pb2.LEASE_GRANT, pb.LeaseGrantRequest(ID=lease or 1, TTL=5)
    compare = pb.Compare(
        key=low, range_end=high, target=pb.Compare.VALUE, result=pb.Compare.LESS, value=b"\xc0"
    )
    listing = get_op(**ALL, sort_target=rng.randrange(5), sort_order=rng.randrange(3))
    puts = [put_op(key, rng.randbytes(1), lease=lease) for key in rng.sample(NAMES, 6)]
    removal = [delete_op(low, range_end=high, prev_kv=True), txn_op(success=[listing])]
    return state_pb2.TXN, pb.TxnRequest(
        compare=[compare], success=removal, failure=[*puts, listing]
    )


def fill(value=b"v"):
    return [(state_pb2.PUT, pb.PutRequest(key=key, value=value)) for key in NAMES]


DELETE_ALL = (state_pb2.DELETE_RANGE, pb.DeleteRangeRequest(**ALL, prev_kv=True))


@pytest.mark.parametrize("seed", first_by_default(2, range(5)))
def test_tiny_slices_give_what_one_slice_gives(new_replica, monkeypatch, seed):
    rng, whole, sliced = Random(seed), new_replica(), new_replica()
    entries = [[random_request(rng) for _ in range(rng.randint(1, 4))] for _ in range(40)]
    for requests in entries:
        whole.begin(requests)
        assert not whole.machine.entry_in_progress
    shrink_slices(monkeypatch)
    halfway = 0
    for requests in entries:
        sliced.begin(requests)
        while sliced.machine.entry_in_progress:
            revision = sliced.machine.store.revision
            halfway += sliced.machine.store.head > revision
            assert sliced.read(revision) == whole.read(revision)
            sliced.resume()
    sliced.apply([])
    whole.apply([])
    assert halfway > 40
    assert sliced.answers == whole.answers
    assert sliced.rows() == whole.rows()
    assert sliced.events == whole.events != b""


def test_a_state_left_halfway_loads_as_it_was_before(new_replica, monkeypatch):
    shrink_slices(monkeypatch)
    replica = new_replica()
    replica.apply(fill())
    before = replica.rows()
    replica.begin([*fill(b"new"), DELETE_ALL])
    replica.resume()
    assert replica.machine.entry_in_progress
    assert replica.rows() != before
    assert finish(StateMachine.load(replica.rocks)).applied.index == 1
    assert replica.rows() == before


def test_those_who_await_an_abandoned_entry_each_hear_once(new_replica, monkeypatch):
    shrink_slices(monkeypatch)
    replica = new_replica()
    replica.begin([*fill(), DELETE_ALL, *fill()])
    replica.machine.abandon()
    assert all(isinstance(answer, bytes) for answer in replica.answers[:12])
    assert replica.answers[12:] == [errors.TimeoutDueToConnectionLost.message] * 13


@pytest.mark.parametrize(
    "request_",
    [
        DELETE_ALL,
        (state_pb2.TXN, pb.TxnRequest(success=[*[get_op(**ALL)] * 3, put_op("last")])),
        (state_pb2.TXN, pb.TxnRequest(success=[put_op(key, prev_kv=True) for key in NAMES])),
    ],
    ids=["delete", "ranges", "puts"],
)
def test_an_answer_past_the_limit_is_dropped_but_the_write_is_whole(
    new_replica, monkeypatch, request_
):
    monkeypatch.setattr(machine_module, "MAX_ANSWER_BYTES", 5000)
    asked, other = new_replica(), new_replica()
    for replica in (asked, other):
        replica.apply([*fill(bytes(1000)), request_], awaited=replica is asked)
    assert "the request was applied" in asked.answers[-1]
    assert asked.machine.store.revision == len(NAMES) + 2
    assert asked.rows() == other.rows()


def test_a_range_gives_up_once_it_has_outgrown_its_room(new_replica, monkeypatch):
    shrink_slices(monkeypatch)
    replica = new_replica()
    replica.apply(fill(bytes(1000)))
    mvcc = replica.machine.store
    with pytest.raises(errors.Status, match=r"larger than max \(4\d{3} vs. 3000\)"):
        finish(ranges.read(mvcc, pb.RangeRequest(**ALL), mvcc.revision, room_bytes=3000))


class Reader:
    """One more watcher. If it is `slow`, whatever it is sent congests it."""

    def __init__(self, replica, span, *, slow=False, first=None):
        self.events, self.compacted, self.congested, self._slow = [], None, False, slow
        first = first or replica.machine.store.revision + 1
        replica.feed.add(Watcher(1, self, span, EventOptions(prev_kv=True), first))

    def deliver(self, _, due):
        parsed = pb.WatchResponse.FromString(b"".join(due)).events
        self.events += [(it.kv.key, it.kv.value, it.prev_kv.value) for it in parsed]
        self.congested = self._slow

    def on_compacted(self, _, compacted):
        self.compacted = compacted


def sweep(replica):
    """As far as it may go. Returns whether that is the end."""
    for _ in range(5):
        if replica.machine.sweeper.pending:
            replica.machine.sweeper.step(1000)
            assert replica.machine.save()
    return not replica.machine.sweeper.pending


EVERYTHING = Span(b"", None)
DELETIONS = [(key, b"", b"v") for key in NAMES]
PUTS = [(b"x", b"1", b""), (b"x", b"2", b"1")]
PUT_TWICE_AND_COMPACT = [
    *[(state_pb2.PUT, pb.PutRequest(key=key, value=value)) for key, value, _ in PUTS],
    (state_pb2.COMPACT, pb.CompactionRequest(revision=len(NAMES) + 4)),
]


@pytest.fixture
def filled(new_replica, monkeypatch):
    shrink_slices(monkeypatch)
    replica = new_replica()
    replica.apply(fill())
    return replica


def test_a_compaction_right_after_a_long_request_cancels_no_prompt_watcher(filled):
    inside, outside = Reader(filled, EVERYTHING), Reader(filled, Span(b"x", b"y"))
    filled.begin([DELETE_ALL, *PUT_TWICE_AND_COMPACT], awaited=False)
    while filled.machine.entry_in_progress:
        filled.resume()
    late = Reader(filled, EVERYTHING, first=len(NAMES) + 2)
    while filled.woken:
        sweep(filled)
        filled.woken = False
        filled.feed.catch_up()
    assert (inside.events, inside.compacted) == (DELETIONS + PUTS, None)
    assert (outside.events, outside.compacted) == (PUTS, None)
    assert (late.events, late.compacted) == ([], len(NAMES) + 4)
    assert sweep(filled)


@pytest.mark.parametrize("in_time", [True, False])
def test_a_watcher_has_a_while_to_read_the_events_of_a_long_request(filled, in_time):
    reader = Reader(filled, EVERYTHING, slow=True)
    filled.apply([DELETE_ALL])
    filled.apply(PUT_TWICE_AND_COMPACT)
    filled.feed.tick(feed.GRACE_S / 2)
    assert not sweep(filled)
    if not in_time:
        filled.feed.tick(feed.GRACE_S / 2)
        assert sweep(filled)
    reader.congested = False
    filled.feed.resume()
    filled.apply([])
    expected = (DELETIONS + PUTS, None) if in_time else (DELETIONS, len(NAMES) + 4)
    assert (reader.events, reader.compacted) == expected
    assert sweep(filled)


def test_a_snapshot_frees_the_history_that_was_kept_for_watchers(filled, new_replica):
    reader, newer = Reader(filled, EVERYTHING, slow=True), new_replica()
    for requests in ([DELETE_ALL], PUT_TWICE_AND_COMPACT):
        filled.apply(requests)
    newer.apply([*fill(), DELETE_ALL, *PUT_TWICE_AND_COMPACT])
    reader.congested = False
    filled.feed.switch(newer.machine.store)
    filled.feed.catch_up()
    assert (reader.events, reader.compacted) == (DELETIONS, len(NAMES) + 4)
    assert filled.machine.store.pins == newer.machine.store.pins == []
