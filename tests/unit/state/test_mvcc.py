"""The store on real RocksDB, against a list of dicts, with every slice and window made tiny."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import RangeRequest, RangeResponse
from petcd.api.span import Span
from petcd.state.machine import StateMachine
from petcd.state.mvcc import history, index, layout, ranges, store
from petcd.state.slices import finish
from petcd.state.watch.watchers import EventOptions, Watcher, WatcherIndex
from petcd.storage.protocols import KEYS, VERSIONS
from petcd.storage.rocks.database import Rocks
from tests.harness.soak import first_by_default

NAMES = [b"\0", b"\0\0", b"a", b"a\0", b"a\0\1", b"a\0\xff", b"a\1", b"a\xff", b"b", b"\xff\xff"]


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "BLOCK_GENERATIONS", 4)
    monkeypatch.setattr(ranges, "SLICE_KEYS", 2)
    monkeypatch.setattr(history, "_MAX_SCAN_ROWS", 3)
    monkeypatch.setattr(history, "_LOADED_GENERATIONS", 3)
    rocks = Rocks(tmp_path / "state", lambda _: None, create=True)
    yield rocks
    rocks.close()


def write(machine, states, rng):
    state, revision = dict(states[-1]), len(states)
    for key in rng.sample(NAMES, rng.randint(1, 3)):
        old = state.pop(key, None)
        if old and rng.random() < 0.4:
            machine.store.delete([key])
            continue
        state[key] = KeyValue(
            key=key,
            value=rng.randbytes(4),
            mod_revision=revision,
            create_revision=old.create_revision if old else revision,
            version=old.version + 1 if old else 1,
        )
        machine.store.put(key, state[key].value, 0)
    machine.store.end_request()
    states.append(state)


def sweep(machine):
    while machine.sweeper.pending:
        machine.sweeper.step(2)
        assert machine.save()


@pytest.mark.parametrize("seed", first_by_default(6, range(20)))
def test_every_revision_reads_as_it_was_written(database, seed):
    rng, states = Random(seed), [{}, {}]
    machine = finish(StateMachine.load(database))
    for _ in range(200):
        write(machine, states, rng)
        floor = max(machine.store.compacted, 1)
        if rng.random() < 0.05:
            floor = rng.randint(floor + 1, len(states) - 1)
            machine.store.compact(floor)
        if rng.random() < 0.5 and machine.save() and machine.sweeper.pending:
            machine.sweeper.step(rng.randint(1, 20))
        if rng.random() < 0.05 and machine.save():
            machine = finish(StateMachine.load(database))

        revision, limit = rng.randint(floor, len(states) - 1), rng.randrange(4)
        key, end = rng.choice(NAMES), rng.choice([b"", *NAMES])
        request = RangeRequest(key=key, range_end=end, limit=limit)
        read = ranges.read(machine.store, request, revision)
        parts = finish(_with_writes_between(read, lambda it=machine: write(it, states, rng)))
        found = [
            kv for name, kv in sorted(states[revision].items()) if Span.of(key, end).holds(name)
        ]
        expected = RangeResponse(
            kvs=found[: limit or None], more=0 < limit < len(found), count=len(found)
        )
        assert RangeResponse.FromString(b"".join(parts)) == expected


def _with_writes_between(read, write_one):
    try:
        while True:
            yield next(read)
            write_one()
    except StopIteration as stopped:
        return stopped.value


def test_compacting_everything_gives_back_every_row_and_byte(database):
    rng, states = Random(0), [{}, {}]
    machine = finish(StateMachine.load(database))
    for _ in range(300):
        write(machine, states, rng)
        if rng.random() < 0.1:
            machine.store.compact(machine.store.revision)
            sweep(machine)
    for key in list(machine.store.index.records):
        machine.store.delete([key])
    machine.store.end_request()
    machine.store.put(b"z", b"", 0)
    machine.store.end_request()
    machine.store.compact(machine.store.revision)
    sweep(machine)
    assert [len(database.scan(table, b"", b"\xff" * 9, 99)) for table in (VERSIONS, KEYS)] == [1, 1]
    assert machine.store.used_bytes - store.EMPTY_BYTES < 100 < machine.store.peak_bytes
    assert [len(block.creations) for block in machine.store.index._blocks] == [1]


@pytest.mark.parametrize("is_live", [False, True])
def test_a_restart_keeps_a_key_that_came_and_went_apart_from_its_neighbours(database, is_live):
    machine = finish(StateMachine.load(database))
    for key in [b"a", b"c", *[b"b"] * (600 + is_live)]:
        if key in machine.store.index.records:
            machine.store.delete([key])
        else:
            machine.store.put(key, b"", 0)
        machine.store.end_request()
    assert machine.save()
    loaded = finish(StateMachine.load(database)).store.index
    for span, keys in ((Span(b"a", b"b"), [b"a"]), (Span(b"b\0", None), [b"c"])):
        loaded.visited = 0
        assert loaded.keys_changed(span, 2) == keys
        assert loaded.visited == 1
    assert [loaded.count(Span(b"", None), at) for at in (3, 4, 5, 999)] == [2, 3, 2, 2 + is_live]


def test_a_read_under_way_holds_the_sweeper_back(database):
    machine = finish(StateMachine.load(database))
    for value in (b"old", b"new"):
        machine.store.put(b"k", value, 0)
        machine.store.end_request()
    machine.store.pins.append(machine.store.compacted)
    machine.store.compact(3)
    for _ in range(5):
        machine.sweeper.step(100)
    assert b"old" in ranges.read_key(machine.store, RangeRequest(key=b"k"), 2)


def test_watchers_are_found_by_key_as_a_scan_would_find_them():
    spans = [Span.of(key, end) for key in NAMES for end in [b"", *NAMES]]
    watchers = [Watcher(0, None, span, EventOptions(), 0) for span in spans if not span.is_empty]
    registry = WatcherIndex()
    for watcher in watchers:
        registry.add(watcher)
    for watcher in watchers[::3]:
        registry.discard(watcher)
    changes = [(key, 1, b"", False) for key in NAMES[::-1] * 3]
    assert {it.span: positions for it, positions in registry.match(changes).items()} == {
        span: positions
        for span in {it.span for it in registry.all()}
        if (positions := [at for at, change in enumerate(changes) if span.holds(change[0])])
    }
    for key in NAMES:
        found = {
            it for audience in registry.match([(key, 1, b"", False)]) for it in audience.watchers
        }
        assert found == {it for it in set(watchers) - set(watchers[::3]) if it.span.holds(key)}


def test_a_few_watchers_are_found_among_many_changes():
    changes = [(key, 1, b"", False) for key in NAMES * 2]
    spans = [Span.of(key, end) for key in NAMES for end in [b"", *NAMES]]
    for span in (it for it in spans if not it.is_empty):
        registry = WatcherIndex()
        for each in (span, Span.of(b"unchanged", b"")):
            registry.add(Watcher(0, None, each, EventOptions(), 0))
        positions = [at for at, change in enumerate(changes) if span.holds(change[0])]
        assert {it.span: at for it, at in registry.match(changes).items()} == {span: positions}


_POSITIVE = st.integers(1, 62).flatmap(lambda bits: st.integers(2**bits - 1, 2**bits + 1))
_TEXT = st.sampled_from([1, 127, 128, 16383, 16384]).map(lambda size: b"%" * size)


@given(
    _TEXT, _POSITIVE, _POSITIVE, _POSITIVE, _TEXT | st.just(b""), st.integers(-(2**63), 2**63 - 1)
)
def test_a_key_value_is_encoded_as_protobuf_would(key, created, mod, version, value, lease):
    kv = KeyValue(
        key=key,
        create_revision=created,
        mod_revision=mod,
        version=version,
        value=value,
        lease=lease,
    )
    assert layout.key_value(key, created, mod, version, value, lease) == kv.SerializeToString()
