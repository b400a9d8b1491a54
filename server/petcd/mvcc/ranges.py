"""Range, with every option. Results are an encoded RangeResponse without its header."""

from collections.abc import Generator

from petcd.api.encoding import framed, unframed, varint
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import RangeRequest
from petcd.mvcc.layout import CREATE, KV_TAG, MOD, RECORD, SIZE, VERSION
from petcd.mvcc.span import Span
from petcd.mvcc.store import Store
from petcd.storage.protocols import Row

# One slice of a long read. Between slices, the member gets on with other work.
SLICE_KEYS = 1000
SLICE_BYTES = 4 << 20

_MORE, _COUNT = b"\x18\x01", b"\x20"
_SORT_FIELDS = {RangeRequest.VERSION: VERSION, RangeRequest.CREATE: CREATE, RangeRequest.MOD: MOD}

Sliced = Generator[None, None, list[bytes]]


def read_key(store: Store, request: RangeRequest, revision: int) -> bytes:
    """A request with no `range_end`, which is never long."""
    key = request.key
    record = store.record(key, revision)
    if record is None:
        return b""
    if request.count_only or (_is_filtered(request) and not _filter(request, [(key, record)])):
        return b"\x20\x01"
    if request.keys_only:
        return _without_value(key, record) + b"\x20\x01"
    return store.field(record) + b"\x20\x01"


def read(store: Store, request: RangeRequest, revision: int) -> Sliced:
    """The parts of the result. The caller pins `revision` if anything runs between the slices."""
    if not request.range_end:
        return [read_key(store, request, revision)]
    span = Span.of(request.key, request.range_end)
    if span.is_empty:
        return []
    limit = max(request.limit, 0)
    count = store.index.count(span, revision)
    if request.count_only:
        wanted: int | None = 0
    elif limit and not _is_filtered(request) and not _needs_all_to_sort(request):
        wanted = limit + 1
    else:
        wanted = None

    found: list[Row] = []
    seen = 0
    start: bytes | None = span.start
    while start is not None:
        collecting = wanted is None or seen < wanted
        if not collecting and count is not None:
            break
        keys = min(wanted - seen, SLICE_KEYS) if wanted and collecting else SLICE_KEYS
        page, start = store.page(Span(start, span.end), revision, keys)
        seen += len(page)
        if collecting:
            found += _filter(request, page) if _is_filtered(request) else page
        if start is not None and (len(page) < keys or keys == SLICE_KEYS):
            yield

    yield from _sort(store, request, found)
    more = 0 < limit < len(found)
    parts = yield from encode(store, found[:limit] if more else found, request.keys_only)
    if more:
        parts.append(_MORE)
    if total := seen if count is None else count:
        parts.append(_COUNT + varint(total))
    return parts


def encode(store: Store, found: list[Row], keys_only: bool = False) -> Sliced:
    """Each as a KeyValue, framed as field 2."""
    parts: list[bytes] = []
    while len(parts) < len(found):
        if parts:
            yield
        chunk = found[len(parts) : len(parts) + SLICE_KEYS]
        if keys_only:
            parts += [_without_value(key, record) for key, record in chunk]
            continue
        records, room_bytes = [], SLICE_BYTES
        for _, record in chunk:
            records.append(record)
            room_bytes -= RECORD.unpack(record)[SIZE]
            if room_bytes < 0:
                break
        parts += store.fields(records)
    return parts


def value_in(field: bytes) -> bytes:
    return KeyValue.FromString(unframed(field)).value


def _without_value(key: bytes, record: bytes) -> bytes:
    mod, _, _, created, version, lease = RECORD.unpack(record)
    kv = KeyValue(key=key, create_revision=created, mod_revision=mod, version=version, lease=lease)
    return framed(KV_TAG, kv.SerializeToString())


def _is_filtered(request: RangeRequest) -> bool:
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
    # With no order given, etcd sorts only what the limit lets through, and so do we.
    order, target = request.sort_order, request.sort_target
    return order == RangeRequest.DESCEND or (
        order == RangeRequest.ASCEND and target != RangeRequest.KEY
    )


def _sort(store: Store, request: RangeRequest, found: list[Row]) -> Generator[None, None, None]:
    descending = request.sort_order == RangeRequest.DESCEND
    target = request.sort_target
    if target == RangeRequest.KEY:
        if descending:
            found.reverse()
        return
    if target == RangeRequest.VALUE:
        ranks = list(map(value_in, (yield from encode(store, found))))
    else:
        ranks = [RECORD.unpack(record)[_SORT_FIELDS[target]] for _, record in found]
    order = sorted(range(len(found)), key=ranks.__getitem__, reverse=descending)
    found[:] = [found[position] for position in order]
