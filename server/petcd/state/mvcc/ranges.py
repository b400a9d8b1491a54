"""Range, with every option. Results are an encoded RangeResponse without its header."""

from bisect import bisect_right
from collections.abc import Generator, Iterator
from itertools import accumulate

from petcd.api import errors
from petcd.api.encoding import MAX_RESPONSE_BYTES, framed, varint
from petcd.api.pb.rpc_pb2 import RangeRequest
from petcd.api.span import Span
from petcd.state import slices
from petcd.state.mvcc.layout import CREATE, KV_TAG, MOD, RECORD, SIZE, VERSION, key_value, value_in
from petcd.state.mvcc.store import EFFORT_SHIFT, Store
from petcd.state.slices import Sliced
from petcd.storage.protocols import Row

# One slice of a long read. Between slices, the member gets on with other work.
SLICE_KEYS = 1000
SLICE_BYTES = 4 << 20
# A chunk of a stream holds at most this much, or else one key.
CHUNK_BYTES = 512 << 10
_SAMPLED_KEYS = 20

_MORE, _COUNT = b"\x18\x01", b"\x20"
_SORT_FIELDS = {RangeRequest.VERSION: VERSION, RangeRequest.CREATE: CREATE, RangeRequest.MOD: MOD}


def slice_keys(store: Store) -> int:
    return SLICE_KEYS // store.slice_divisor or 1


def read_key(store: Store, request: RangeRequest, revision: int) -> bytes:
    """Serves a request without `range_end`, which never needs more than one slice."""
    key = request.key
    record = store.record(key, revision)
    if record is None:
        return b""
    if request.count_only or (is_filtered(request) and not _filter(request, [(key, record)])):
        return b"\x20\x01"
    if request.keys_only:
        return _without_value(key, record) + b"\x20\x01"
    return store.field(record) + b"\x20\x01"


def read(
    store: Store, request: RangeRequest, revision: int, room_bytes: int = MAX_RESPONSE_BYTES
) -> Sliced:
    """The parts of the result, each of whole fields. It fails once they outgrow `room_bytes`.

    The caller pins `revision` if anything runs between the slices.
    """
    if not request.range_end:
        return [read_key(store, request, revision)]
    span = Span.of(request.key, request.range_end)
    if span.is_empty:
        return []
    limit = max(request.limit, 0)
    count = store.count(span, revision)
    left = _keys_to_visit(request, count)
    found: list[Row] = []
    start: bytes | None = span.start
    while left and start is not None:
        page, start = store.page(Span(start, span.end), revision, min(left, slice_keys(store)))
        left -= len(page)
        found += _filter(request, page) if is_filtered(request) else page
        if left:
            yield

    found = yield from _sort(store, request, found)
    more = 0 < limit < len(found)
    parts: list[bytes] = []
    size_bytes = 0
    del found[limit if more else len(found) :]
    for fields in _encode(store, found, request.keys_only):
        parts.append(b"".join(fields))
        size_bytes += len(parts[-1])
        if size_bytes > room_bytes:
            raise errors.response_too_long(size_bytes, room_bytes, "read fewer keys at a time")
        if len(fields) < len(found):
            yield
    if totals := _totals(more, count):
        parts.append(totals)
    return parts


class Cursor:
    """Goes through a range in the order of its keys, at one revision, which it does not pin."""

    def __init__(self, store: Store, request: RangeRequest, slice_divisor: int) -> None:
        self._revision = store.readable(request.revision)
        self._rest = Span.of(request.key, request.range_end)
        self._keys_only = request.keys_only
        self._max_keys = self._page_keys = SLICE_KEYS // slice_divisor or 1
        self._max_bytes = CHUNK_BYTES // slice_divisor
        count = 0 if self._rest.is_empty else store.count(self._rest, self._revision)
        more = 0 < request.limit < count and not request.count_only
        self.keys_left = 0 if request.count_only else request.limit if more else count
        # The fields `more` and `count`, encoded.
        self.totals = _totals(more, count)

    def next_chunk(self, store: Store) -> bytes:
        """The next keys, encoded. It takes one slice, and raises if the revision is compacted."""
        if not self.keys_left:
            return b""
        revision = store.readable(self._revision)
        page, _ = store.page(self._rest, revision, min(self.keys_left, self._page_keys))
        assert page, (self._rest, revision, self.keys_left)
        if self._keys_only:
            sizes = (len(key) for key, _ in page)
        else:
            sizes = (RECORD.unpack(record)[SIZE] for _, record in page)
        del page[bisect_right(list(accumulate(sizes)), self._max_bytes) or 1 :]
        # Where values are long, most of a full page would be looked up and then dropped.
        self._page_keys = min(2 * len(page), self._max_keys)
        self._rest = Span(page[-1][0] + b"\0", self._rest.end)
        self.keys_left -= len(page)
        if self._keys_only:
            return b"".join(_without_value(key, record) for key, record in page)
        return b"".join(store.fields([record for _, record in page], fill_cache=False))


def _totals(more: bool, count: int) -> bytes:
    return (_MORE if more else b"") + (_COUNT + varint(count) if count else b"")


def effort(store: Store, request: RangeRequest, revision: int, exact_keys: int = 0) -> int:
    """About how much work `read` is. Of more than `exact_keys`, it measures only the first few."""
    if request.range_end:
        span = Span.of(request.key, request.range_end)
        keys = 0 if span.is_empty else _keys_to_visit(request, store.count(span, revision))
        measured = keys if keys <= exact_keys else min(keys, _SAMPLED_KEYS)
        rows = store.page(span, revision, measured)[0] if keys else []
    else:
        record = store.record(request.key, revision)
        keys, rows = 1, [(request.key, record)] if record else []
    if request.keys_only and request.sort_target != RangeRequest.VALUE:
        size_bytes = sum([len(key) for key, _ in rows])
    else:
        size_bytes = sum([RECORD.unpack(record)[SIZE] for _, record in rows])
    return keys + (keys * size_bytes // max(len(rows), 1) >> EFFORT_SHIFT)


def _keys_to_visit(request: RangeRequest, count: int) -> int:
    if request.count_only:
        return 0
    if request.limit > 0 and not is_filtered(request) and not _needs_all_to_sort(request):
        return min(request.limit + 1, count)
    return count


def _encode(store: Store, found: list[Row], keys_only: bool = False) -> Iterator[list[bytes]]:
    """Encodes each row as a KeyValue, framed as field 2, a slice at a time."""
    done = 0
    while chunk := found[done : done + slice_keys(store)]:
        if keys_only:
            fields = [_without_value(key, record) for key, record in chunk]
        else:
            records, room_bytes = [], SLICE_BYTES // store.slice_divisor
            for _, record in chunk:
                records.append(record)
                room_bytes -= RECORD.unpack(record)[SIZE]
                if room_bytes < 0:
                    break
            fields = store.fields(records)
        done += len(fields)
        yield fields


def _without_value(key: bytes, record: bytes) -> bytes:
    mod, _, _, created, version, lease = RECORD.unpack(record)
    return framed(KV_TAG, key_value(key, created, mod, version, b"", lease))


def is_filtered(request: RangeRequest) -> bool:
    return bool(
        request.min_mod_revision
        or request.max_mod_revision
        or request.min_create_revision
        or request.max_create_revision
    )


def _filter(request: RangeRequest, page: list[Row]) -> list[Row]:
    mods = range(request.min_mod_revision, (request.max_mod_revision or 1 << 63) + 1)
    creates = range(request.min_create_revision, (request.max_create_revision or 1 << 63) + 1)
    return [
        row
        for row in page
        if (fields := RECORD.unpack(row[1]))[MOD] in mods and fields[CREATE] in creates
    ]


def _needs_all_to_sort(request: RangeRequest) -> bool:
    # With no order given, etcd sorts only the keys within the limit, and so does this.
    order, target = request.sort_order, request.sort_target
    return order == RangeRequest.DESCEND or (
        order == RangeRequest.ASCEND and target != RangeRequest.KEY
    )


def _sort(
    store: Store, request: RangeRequest, found: list[Row]
) -> Generator[None, None, list[Row]]:
    descending = request.sort_order == RangeRequest.DESCEND
    target = request.sort_target
    if target == RangeRequest.KEY:
        return found[::-1] if descending else found
    if target != RangeRequest.VALUE:
        field = _SORT_FIELDS[target]
        sorting = slices.sort(found, lambda row: RECORD.unpack(row[1])[field], reverse=descending)
        return (yield from sorting)
    values: dict[bytes, bytes] = {}
    for fields in _encode(store, found):
        chunk = found[len(values) : len(values) + len(fields)]
        values.update(zip((key for key, _ in chunk), map(value_in, fields), strict=True))
        if len(values) < len(found):
            yield
    return (yield from slices.sort(found, lambda row: values[row[0]], reverse=descending))
