"""Turns changes, fresh or read back from disk, into the events that watchers are sent."""

from collections.abc import Iterable

from petcd.api.encoding import unframed, varint
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.span import Span
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import LINK_BYTES, LOCATION_BYTES, NO_LINK, RECORD, SIZE
from petcd.state.mvcc.store import Change, Store
from petcd.state.watch.watchers import EventOptions
from petcd.storage.protocols import KEYS, SCAN_BYTES, VERSIONS

CATCH_UP_CHANGES = 1000
# A span in which more keys have changed is cheaper to serve by reading the history.
_LOOKED_UP_KEYS = 32
_LOOK_UP_EFFORT = 5
# A run of events must fit in a fragment of a response.
_RUN_BYTES = 256 << 10

_EVENTS, _DELETE, _PREV_KV = b"\x5a", b"\x08\x01", b"\x1a"
_MOD_REVISION_TAG = 0x18


class EventEncoder:
    """Encodes each change at most once with its previous value, and once without."""

    def __init__(self, store: Store, changes: list[Change], compacted: int) -> None:
        self._store = store
        self._compacted = compacted
        self._changes = changes
        self._encoded: tuple[dict[int, bytes], dict[int, bytes]] = ({}, {})

    def select(
        self, positions: Iterable[int], options: EventOptions, first_revision: int
    ) -> list[bytes]:
        prev_kv, puts, deletes = options.prev_kv, options.puts, options.deletes
        encoded, changes, events = self._encoded[prev_kv], self._changes, []
        for position in positions:
            _, revision, row, deleted = changes[position]
            if revision < first_revision or not (deletes if deleted else puts):
                continue
            if position not in encoded:
                event = _DELETE + row[LINK_BYTES:] if deleted else row[LINK_BYTES:]
                if prev_kv:
                    event += self._previous(revision, row)
                encoded[position] = _EVENTS + varint(len(event)) + event
            events.append(encoded[position])
        return events

    def _previous(self, revision: int, row: bytes) -> bytes:
        """The prev_kv field: the key as of the revision before, even if a Txn changed it twice."""
        if revision <= self._compacted:
            return b""
        while (link := row[:LINK_BYTES]) != NO_LINK:
            row = self._store.row(link)
            if layout.revision_of(link) < revision:
                return _PREV_KV + row[LINK_BYTES + 1 :]
        return b""


def read(
    store: Store, start: bytes, last_revision: int, limit: int
) -> tuple[list[Change], bytes | None]:
    """A slice of the changes from the location `start` on, and the next location, if any."""
    changes: list[Change] = []
    end, room_bytes = layout.location(last_revision + 1), SCAN_BYTES
    # A scan may stop short, as it does where the database ends and the buffer begins.
    while rows := store.buffer.scan(VERSIONS, start, end, limit - len(changes)):
        for location, row in rows:
            changes.append(_change(location, row))
            room_bytes -= len(row) + int.from_bytes(row[LOCATION_BYTES:LINK_BYTES])
            if room_bytes < 0:
                break
        start = location + b"\0"
        if room_bytes < 0 or len(changes) == limit:
            return changes, start
    return changes, None


def read_by_key(store: Store, span: Span, first_revision: int) -> list[Change] | None:
    """All changes in the span from a revision above the compacted one, if they are few.

    It looks at no other change, however long ago that revision is.
    """
    keys = store.keys_changed(span, first_revision)
    if keys is None or len(keys) > _LOOKED_UP_KEYS:
        return None
    records: list[bytes] = []
    for key in keys:
        start, end = layout.row_at(key, store.revision), layout.row_at(key, first_revision - 1)
        while rows := store.buffer.scan(KEYS, start, end, CATCH_UP_CHANGES + 1 - len(records)):
            store.effort += len(rows) + _LOOK_UP_EFFORT
            records += (record for _, record in rows)
            if len(records) > CATCH_UP_CHANGES:
                return None
            start = rows[-1][0] + b"\0"
    if sum(RECORD.unpack(record)[SIZE] for record in records) > SCAN_BYTES:
        return None
    records.sort()
    rows_found = store.rows(records)
    if sum(int.from_bytes(row[LOCATION_BYTES:LINK_BYTES]) for row in rows_found) > SCAN_BYTES:
        return None
    return list(map(_change, records, rows_found))


def _change(located: bytes, row: bytes) -> Change:
    """Finds the key by hand, since parsing the KeyValue would copy its value twice."""
    at = LINK_BYTES + 1
    while row[at] & 0x80:
        at += 1
    size = row[at + 2]
    if size & 0x80:
        kv = KeyValue.FromString(unframed(row, LINK_BYTES))
        return kv.key, kv.mod_revision, row, not kv.version
    end = at + 3 + size
    # A deletion has no create revision, so its mod revision follows the key.
    return row[at + 3 : end], int.from_bytes(located[:8]), row, row[end] == _MOD_REVISION_TAG


def runs(events: Iterable[bytes]) -> list[bytes]:
    """Joins events into fewer pieces, none longer than a fragment unless one event is."""
    groups: list[list[bytes]] = []
    room_bytes = 0
    for event in events:
        if len(event) > room_bytes:
            groups.append([])
            room_bytes = _RUN_BYTES
        groups[-1].append(event)
        room_bytes -= len(event)
    return [b"".join(group) for group in groups]
