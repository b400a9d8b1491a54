"""Applies the stream of revisions: what another cluster has done, at that cluster's own revisions.

A revision is applied whole, once, and only on top of the one before it. One that is too long for a
message comes in parts, which are stored until the last has come.
"""

from collections.abc import Generator, Iterable, Iterator
from itertools import repeat

from petcd.api import errors
from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.api.pb.revisions_pb2 import Leases, Revisions
from petcd.rare_paths import mark
from petcd.state.lease.table import PLACEHOLDER, PLACEHOLDER_TTL_S
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import CREATE, RECORD, VERSION
from petcd.state.mvcc.store import EFFORT_SHIFT, SLICE_EFFORT, Store
from petcd.storage.protocols import KEYS, META

_PARTS_KEY = b"replay/parts"
_CHECKS_PER_SLICE = 5000
_ABSENT = (0, 0)

# An event's KeyValue, its type, and its place, which only an event of a snapshot has.
_Unpacked = tuple[KeyValue, int, int | None]
_PUT = Event.PUT


class OutOfTurn(errors.Status):
    """The revisions do not follow the last ones. Their sender must start again from there."""

    def __init__(self, after: int, revision: int) -> None:
        message = f"revisions after {after} do not fit a store at revision {revision}"
        super().__init__(errors.Code.ABORTED, message)


class Mismatch(errors.Status):
    """The revisions belong to another history than the store's."""

    def __init__(self, kv: KeyValue, cause: str) -> None:
        super().__init__(errors.Code.DATA_LOSS, f"in revision {kv.mod_revision}, {cause}")


def _part_key(number: int) -> bytes:
    return b"replay/part/" + number.to_bytes(4)


def holds(store: Store, event: Event) -> bool:
    """Whether the store has this event in its history, as far as compaction lets it tell."""
    key, revision = event.kv.key, event.kv.mod_revision
    start, end = layout.row_at(key, revision), layout.row_at(key, revision - 1)
    records = [record for _, record in store.buffer.scan(KEYS, start, end, SLICE_EFFORT)]
    if any(KeyValue.FromString(unframed(store.field(it))) == event.kv for it in records):
        return True
    # A compaction keeps only a key's last version, and some releases of etcd drop a deletion too.
    was_replaced = len(records) > 0 and RECORD.unpack(records[0])[VERSION] != event.kv.version
    return revision <= store.compacted and (event.type == Event.DELETE or was_replaced)


class Replay:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = store.buffer.tables[META]
        self._parts = int.from_bytes(store.buffer.get(META, _PARTS_KEY) or b"")

    def revisions(self, last: Revisions) -> Generator[None, None, None]:
        """Raises OutOfTurn or Mismatch, and then has changed no key."""
        if last.after != self._store.revision or last.part not in (0, self._parts):
            raise OutOfTurn(last.after, self._store.revision)
        if not last.part:
            self.drop_parts()
        if last.more:
            mark("standby: a revision comes in parts")
            self._rows[_part_key(self._parts)] = last.SerializeToString()
            self._count_parts(self._parts + 1)
            return
        # What came in one part is unpacked only once.
        events = None if self._parts else list(self._events(last))
        yield from self._check(events or self._events(last))
        yield from self._write(events or self._events(last))
        self.drop_parts()

    def drop_parts(self) -> None:
        if self._parts:
            self._rows.update(dict.fromkeys(map(_part_key, range(self._parts))))
            self._count_parts(0)

    def _count_parts(self, count: int) -> None:
        self._parts = count
        self._rows[_PARTS_KEY] = count.to_bytes(4) if count else None

    def _events(self, last: Revisions) -> Iterator[_Unpacked]:
        for number in range(self._parts + 1):
            stored = self._store.buffer.get(META, _part_key(number)) if self._parts else None
            part = Revisions.FromString(stored) if stored else last
            events = part.events[:]
            kvs, kinds = [it.kv for it in events], [it.type for it in events]
            yield from zip(kvs, kinds, part.places[:] or repeat(None), strict=False)

    def _check(self, events: Iterable[_Unpacked]) -> Generator[None, None, None]:
        records, revision = self._store.index.records, self._store.revision
        # The create revision and version of each key that the events so far have changed.
        changed: dict[bytes, tuple[int, int]] = {}
        for count, (kv, kind, place) in enumerate(events, 1):
            key, mod = kv.key, kv.mod_revision
            is_next = mod > revision if place is not None else mod == revision + 1
            if not (is_next or (mod == revision and changed)):
                raise Mismatch(kv, f"the source does not go on from revision {revision}")
            revision = mod
            if (known := changed.get(key)) is None:
                known = RECORD.unpack(records[key])[CREATE:-1] if key in records else _ABSENT
            created, version = known
            if kind != _PUT:
                fits, changed[key] = version > 0 or place is not None, _ABSENT
            else:
                changed[key] = given = kv.create_revision, kv.version
                if place is None:
                    fits = given == (created or mod, version + 1)
                else:
                    fits = created in (0, kv.create_revision) and kv.version > version
            if not (fits and key):
                raise Mismatch(kv, f"the source changes another version of the key {key[:200]!r}")
            if count % _CHECKS_PER_SLICE == 0:
                yield

    def _write(self, events: Iterable[_Unpacked]) -> Generator[None, None, None]:
        store = self._store
        leases, counts = store.leases, store.counts
        for kv, kind, place in events:
            if kv.mod_revision != store.head:
                store.end_request()
                if store.slice_exhausted():
                    yield
            # A pause within a revision makes all watchers unsynced, so it is put off.
            elif store.effort >= 2 * SLICE_EFFORT and store.slice_exhausted():
                yield
            if place is not None:
                store.move_to(kv.mod_revision, place)
            key = kv.key
            if kind == _PUT:
                value, lease = kv.value, kv.lease
                if lease and lease not in leases:
                    leases.mirror(lease, PLACEHOLDER_TTL_S, PLACEHOLDER)
                origin = None if place is None else (kv.create_revision, kv.version)
                store.put(key, value, lease, origin)
                store.effort += 1 + (len(value) >> EFFORT_SHIFT)
                counts.puts += 1
                counts.put_bytes += len(key) + len(value)
            elif key in store.index.records:
                store.delete([key])
                counts.deletes += 1
            else:
                store.add_deletion(key)
        store.end_request()

    def leases(self, change: Leases) -> None:
        leases = self._store.leases
        for lease, ttl_s in sorted(change.ttls.items()):
            leases.mirror(lease, ttl_s)
        for lease in change.ended:
            # The revision that deletes its keys is still to come.
            if lease in leases and not leases.by_id[lease].keys:
                leases.remove(lease)
