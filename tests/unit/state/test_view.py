"""What snapshots and HashKV see of a history, against a list of its versions."""

from contextlib import closing
from itertools import chain
from random import Random

import pytest

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema
from petcd.state.machine import StateMachine
from petcd.state.mvcc import view
from petcd.state.mvcc.view import HistoryView
from petcd.state.slices import finish
from petcd.storage.rocks.database import Rocks
from tests.harness.soak import first_by_default

# The view finds a key without parsing, so these have lengths of each width, and look like tags.
KEYS = [b"\0", b"\x10", b"a\x18", *(b"\x10" * size for size in (127, 128, 300))]
VALUE_BYTES = [0, 3, 130, 17_000]


class History:
    def __init__(self, machine, rng):
        self.machine, self.rng = machine, rng
        self.versions, self.states = [], [{}, {}]

    def step(self):
        """One revision, and perhaps a compaction, a write to disk and some sweeping."""
        machine, rng = self.machine, self.rng
        state, revision = dict(self.states[-1]), len(self.states)
        for place, key in enumerate(rng.choices(KEYS, k=rng.randint(1, 3))):
            name, old = schema.revision_key(revision, place), state.pop(key, None)
            if old and rng.random() < 0.6:
                machine.store.delete([key])
                self.versions.append((revision, name + schema.DELETION_MARK, KeyValue(key=key)))
                continue
            state[key] = kv = KeyValue(
                key=key,
                value=rng.randbytes(rng.choice(VALUE_BYTES)),
                mod_revision=revision,
                create_revision=old.create_revision if old else revision,
                version=old.version + 1 if old else 1,
            )
            machine.store.put(key, kv.value, 0)
            self.versions.append((revision, name, kv))
        machine.store.end_request()
        self.states.append(state)
        if rng.random() < 0.1:
            machine.store.compact(rng.randint(max(machine.store.compacted + 1, 2), revision))
        if rng.random() < 0.3:
            assert machine.save()
        if rng.random() < 0.5 and machine.sweeper.pending:
            machine.sweeper.step(rng.randint(1, 20))

    def records(self, last, compacted, live_at, deletions_from):
        live = self.states[max(live_at, 0)]
        return [
            (name, kv.SerializeToString())
            for revision, name, kv in self.versions
            if revision <= last
            if (
                (revision > compacted or live.get(kv.key) is kv)
                if kv.version
                else revision >= deletions_from
            )
        ]

    def going_on_between(self, slices):
        try:
            while True:
                yield next(slices)
                self.step()
        except StopIteration as stopped:
            return stopped.value


@pytest.fixture(params=first_by_default(3, range(30)))
def history(request, tmp_path, monkeypatch):
    monkeypatch.setattr(view, "_SLICE_BYTES", 60_000)
    with closing(Rocks(tmp_path, lambda _: None, create=True)) as database:
        yield History(finish(StateMachine.load(database)), Random(request.param))


def test_a_snapshot_has_the_records_of_its_moment_whatever_follows(history):
    store = history.machine.store
    for _ in range(30):
        history.step()
        at = store.compacted
        expected = history.records(store.revision, at, live_at=at, deletions_from=at)
        with closing(HistoryView(store, store.revision)) as pinned:
            for _ in range(2):
                assert [*chain(*history.going_on_between(pinned.records()))] == expected


def test_the_hash_of_a_revision_is_that_of_its_records_whatever_follows(history):
    store = history.machine.store
    for _ in range(60):
        history.step()
        at = store.compacted
        revision = history.rng.randint(max(at, 1), store.revision)
        live_at = revision if history.states[revision] else at
        records = history.records(revision, at, live_at, deletions_from=at + 1)
        with closing(HistoryView(store, revision)) as pinned:
            checksum = finish(history.going_on_between(pinned.hash()))
        assert checksum == crc32c(schema.KEY + b"".join(chain(*records)))
