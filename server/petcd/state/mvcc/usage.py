"""What fills a prefix, by the next parts of its keys. It reads sizes from KEYS, and no value.

Like a `HistoryView`, it goes by the compacted revision and not by how far the sweeper has got.
"""

import heapq
from collections.abc import Generator

from petcd.api.pb.quota_pb2 import Usage, UsageResponse
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import LOCATION_BYTES, RECORD
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import KEYS

MAX_GROUPS = 1000
MAX_DEPTH = 32
_SLICE_ROWS = 1000

# The keys, live bytes and history bytes of a group.
_Sums = list[int]


def measure(
    buffer: Buffer, prefix: bytes, depth: int, revision: int, compacted: int
) -> Generator[None, None, UsageResponse]:
    """The caller must keep the sweeper from going beyond `compacted`."""
    groups: dict[bytes, _Sums] = {}
    left_out = [0, 0, 0]
    # A key's rows come newest first, so each version was replaced by the one that was read before.
    current, replaced_at, key, sums = b"", 0, b"", left_out
    for rows in buffer.pages(KEYS, *layout.rows_under(prefix), _SLICE_ROWS):
        for row, record in rows:
            mod, _, size_bytes, _, version, _ = RECORD.unpack(record)
            if mod > revision:
                continue
            if row[:-LOCATION_BYTES] != current:
                current, replaced_at, key = row[:-LOCATION_BYTES], 0, layout.key_of(row)
                sums = groups.setdefault(_group_of(key, len(prefix), depth), [0, 0, 0])
            if version and not replaced_at:
                sums[0] += 1
                sums[1] += size_bytes
            elif replaced_at > compacted if version else mod >= compacted:
                sums[2] += size_bytes
            replaced_at = mod
        if len(groups) > 2 * MAX_GROUPS:
            # Keys come in order, so only a group that holds the last one can still grow.
            _trim(groups, [it for it in groups if not key.startswith(it)], left_out)
        yield
    _trim(groups, list(groups), left_out)
    total = [sum(column) for column in zip(left_out, *groups.values(), strict=True)]
    listed = sorted(groups.items(), key=lambda it: -_size(it[1])) if depth else []
    return UsageResponse(
        total=_usage(prefix, total),
        groups=[_usage(name, sums) for name, sums in listed if any(sums)],
        more=any(left_out),
    )


def _group_of(key: bytes, start: int, depth: int) -> bytes:
    """A key with too few slashes goes with the last part that it has. No part is a lone slash."""
    for _ in range(depth):
        if (slash := key.find(b"/", start + 1)) < 0:
            break
        start = slash + 1
    return key[:start]


def _trim(groups: dict[bytes, _Sums], names: list[bytes], left_out: _Sums) -> None:
    """Moves all but the largest MAX_GROUPS of these groups to `left_out`."""
    for name in heapq.nsmallest(len(names) - MAX_GROUPS, names, key=lambda it: _size(groups[it])):
        left_out[:] = map(sum, zip(left_out, groups.pop(name), strict=True))


def _size(sums: _Sums) -> int:
    return sums[1] + sums[2]


def _usage(prefix: bytes, sums: _Sums) -> Usage:
    return Usage(prefix=prefix, keys=sums[0], live_bytes=sums[1], history_bytes=sums[2])
