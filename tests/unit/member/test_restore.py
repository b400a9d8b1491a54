"""A restored store is the store that was saved, down to its links and its count of bytes."""

from contextlib import closing
from dataclasses import replace
from random import Random
from threading import Event

import pytest

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.config.urls import parse_cluster
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import SnapshotFile
from petcd.member.inspection import DataKind, inspect
from petcd.member.restore.database_import import MAX_REVISION, DatabaseImport, RestoreError
from petcd.member.restore.from_snapshot import RestorePlan, restore
from petcd.node import founding
from petcd.state.export import Export
from petcd.state.lease.table import MAX_TTL_S
from petcd.state.machine import StateMachine
from petcd.state.mvcc import loader
from petcd.state.mvcc.layout import LINK_BYTES, revision_of
from petcd.state.slices import finish
from petcd.storage.directory import MEMBER, Directory
from petcd.storage.protocols import KEYS, VERSIONS
from petcd.storage.rocks import database
from tests.unit.formats.snapshots import database as bbolt
from tests.unit.formats.snapshots import puts, sealed, snapshot


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "db").write_bytes(snapshot(puts(3)))
    cluster = parse_cluster("a=http://localhost:1")
    data_dir = tmp_path / "new/data"
    return RestorePlan(
        snapshot=tmp_path / "db", data_dir=data_dir, name="a", cluster=cluster, token="t"
    )


@pytest.fixture
def load():
    directories = []

    def load(plan):
        restore(plan)
        directories.append(Directory(plan.data_dir / MEMBER))
        return finish(StateMachine.load(directories[-1].open_state(0)))

    yield load
    for directory in directories:
        directory.close()


def change(machine, seed):
    rng, store = Random(seed), machine.store
    for _ in range(300):
        for key in (b"k%d" % rng.randrange(30) for _ in range(rng.randint(1, 3))):
            if key in store.index.records and rng.random() < 0.4:
                store.delete([key])
            else:
                store.put(key, rng.randbytes(rng.randrange(200)), 0)
        store.end_request()
    assert machine.save()


def swept(machine):
    while machine.sweeper.pending:
        machine.sweeper.step(50)
        assert machine.save()
    store = machine.store
    keys, versions = (machine.buffer.scan(it, b"", b"\xff", 10**6) for it in (KEYS, VERSIONS))
    # Nothing follows the link of a version that compaction has passed.
    rows = [row[LINK_BYTES * (revision_of(at) <= store.compacted) :] for at, row in versions]
    return store.revision, store.compacted, store.used_bytes, keys, rows


@pytest.mark.parametrize("forgetful", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_copy_is_the_same_now_and_after_more_compactions(
    plan, load, monkeypatch, tmp_path, seed, forgetful
):
    if forgetful:
        monkeypatch.setattr(loader, "_PENDING_BYTES", 10_000)
        monkeypatch.setattr(database, "_INGESTED_FILE_BYTES", 10_000)
    original = load(plan)
    change(original, seed)
    deletions = [revision for _, revision, _, deleted in original.store.take_changes() if deleted]
    if seed:
        original.store.compact(deletions[30 * seed])
        original.sweeper.step(40 * seed)
        assert original.save()
    with closing(Export(original)) as export:
        plan.snapshot.write_bytes(b"".join(part for part, _ in export.file()))

    copy = load(replace(plan, data_dir=tmp_path / "copy"))
    assert swept(copy) == swept(original)
    for machine in (original, copy):
        change(machine, seed + 100)
        machine.store.compact(machine.store.revision - 100)
    assert swept(copy) == swept(original)


def test_keys_whose_lease_is_missing_are_kept(plan, load, tmp_path):
    plan.snapshot.write_bytes(snapshot(puts(2, lease=0xAB)))
    [warning] = restore(replace(plan, data_dir=tmp_path / "other")).warnings
    assert "lease ab" in warning
    lease = load(plan).leases.by_id[0xAB]
    assert (lease.ttl_s, lease.keys) == (MAX_TTL_S, {b"k2", b"k3"})


def test_a_failure_halfway_leaves_no_directory(plan, tmp_path):
    def interrupt(stage, *_):
        if stage == "restoring":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        restore(plan, interrupt)
    plan.snapshot.write_bytes(plan.snapshot.read_bytes()[:-1] + b"?")
    with pytest.raises(BadSnapshot):
        restore(plan)
    with pytest.raises(RestoreError, match="cannot bump"):
        restore(replace(plan, skip_hash_check=True, bump_revision=2**63))
    assert list(tmp_path.iterdir()) == [plan.snapshot]


def test_the_history_id_of_a_snapshot_never_changes(plan, load):
    """Founders that different releases have restored must agree on it."""
    plan.snapshot.write_bytes(snapshot(puts(300, bytes(9000))))
    assert load(replace(plan, bump_revision=0)).membership.history.id == 0xCAB07D36117FA433


@pytest.mark.parametrize("compacted", [False, True])
def test_the_history_id_is_that_of_the_stored_rows(plan, load, monkeypatch, tmp_path, compacted):
    """A sweep after the load removes rows that the loader has counted."""
    first, second = puts(2)
    kv = KeyValue(key=b"k2", create_revision=2, mod_revision=4, version=2)
    records = [first, second, (schema.revision_key(4), kv.SerializeToString())]
    meta = [(schema.SCHEDULED_COMPACTION, schema.revision_key(4))] * compacted
    plan.snapshot.write_bytes(sealed(bbolt({schema.KEY: records, schema.META: meta})))
    found = load(plan).membership.history.id

    fill = DatabaseImport.fill
    monkeypatch.setattr(DatabaseImport, "fill", lambda *it: (fill(*it), None)[1])
    assert load(replace(plan, data_dir=tmp_path / "read back")).membership.history.id == found


def test_one_byte_of_a_value_changes_the_history_id(plan, load, tmp_path):
    found = load(plan).membership.history.id
    plan.snapshot.write_bytes(snapshot([*puts(2), puts(3, b"w")[2]]))
    assert load(replace(plan, data_dir=tmp_path / "other")).membership.history.id != found


@pytest.mark.parametrize("key", [b"k", b"k" * 200])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 0, 2), (2, 1, 0)])
def test_a_record_is_stored_with_its_key_first_and_then_its_create_revision(plan, load, key, order):
    parts = KeyValue(key=key), KeyValue(create_revision=2), KeyValue(mod_revision=2, version=1)
    encoded = [it.SerializeToString() for it in parts]
    record = schema.revision_key(2), b"".join(encoded[it] for it in order)
    plan.snapshot.write_bytes(snapshot([record]))
    [(_, row)] = load(plan).buffer.scan(VERSIONS, b"", b"\xff", 2)
    assert row.endswith(b"".join(encoded))


def test_a_bump_that_is_too_large_is_refused_before_the_load(plan):
    stages = []
    plan.snapshot.write_bytes(snapshot(puts(300, bytes(9000))))
    with pytest.raises(RestoreError, match="cannot bump revision 301 by"):
        restore(replace(plan, bump_revision=MAX_REVISION - 300), lambda *it: stages.append(it))
    assert not stages
    assert restore(replace(plan, bump_revision=MAX_REVISION - 301)).revision == MAX_REVISION


@pytest.mark.parametrize(
    ("damaged", "wait_s"), [(b"a value", 60), (schema.revision_key(3), 0.2)], ids=["value", "key"]
)
def test_a_wrong_digest_is_named_however_late_it_is_found(
    plan, monkeypatch, tmp_path, damaged, wait_s
):
    """Only the digest shows a damaged value. A damaged key stops the load as well."""
    check, write_log, loaded = SnapshotFile.check_digest, founding._write_log, Event()
    monkeypatch.setattr(founding, "_write_log", lambda *it: (write_log(*it), loaded.set()))
    monkeypatch.setattr(SnapshotFile, "check_digest", lambda *it: (loaded.wait(wait_s), check(*it)))
    plan.snapshot.write_bytes(snapshot(puts(3, b"a value")).replace(damaged, damaged[::-1]))
    with pytest.raises(BadSnapshot, match="does not match its SHA-256"):
        restore(plan)
    assert list(tmp_path.iterdir()) == [plan.snapshot]


def test_a_fresh_volume_is_taken_and_a_used_one_is_not(plan):
    for name in ("lost+found", ".snapshot", "#recycle"):
        (plan.data_dir / name).mkdir(parents=True)
    identity = restore(plan).identity
    with pytest.raises(RestoreError, match="not empty"):
        restore(replace(plan, token="another"))
    contents = inspect(plan.data_dir)
    assert (contents.kind, contents.identity) == (DataKind.MEMBER, identity)
