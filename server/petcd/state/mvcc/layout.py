"""How versions of keys are stored.

A *location* is a revision and the place of a change within it.

VERSIONS: location -> the location and size of the version it replaced, then the KeyValue. That is
          already framed as field 2, which is where RangeResponse, PutResponse and Event keep it.
KEYS:     key, location (newest first) -> a *record*: all about that version but its value.

A deletion is a version too, with a `version` of 0.
"""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from struct import Struct

from petcd.api.encoding import unframed, varint
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.span import after

LOCATION = Struct(">QI")
LOCATION_BYTES = LOCATION.size

# A record is the mod revision, place in it, stored size, create revision, version and lease.
RECORD = Struct(">QIIQQq")
MOD, PLACE, SIZE, CREATE, VERSION, LEASE = range(6)

# A record starts with its location and size, so its first bytes are the link to it.
LINK_BYTES = LOCATION_BYTES + 4
NO_LINK = bytes(LINK_BYTES)
# The sweeper knows a deletion by its having a link. Where compaction has already taken the
# version that was deleted, this one stands in: no change has revision 1, and its size is 0.
LINK_TO_NOTHING = LOCATION.pack(1, 0).ljust(LINK_BYTES, b"\0")

KV_TAG = b"\x12"

# What a version is taken to cost beyond its KeyValue and a second copy of its key.
VERSION_OVERHEAD_BYTES = 64

# The end of the key, and then the inverted location, so that the newest version sorts first.
_ROW_END = Struct(">2sqi")
_END_OF_KEY = b"\0\x01"
_PAST_KEY = b"\0\x02"
ALL_KEYS_END = b"\xff" * 4


def key_value(key: bytes, created: int, mod: int, version: int, value: bytes, lease: int) -> bytes:
    """Encodes a KeyValue exactly as protobuf does, in half the time."""
    return b"".join(
        (
            b"\x0a", varint(len(key)), key,
            b"\x10", varint(created),
            b"\x18", varint(mod),
            b"\x20", varint(version),
            b"\x2a" + varint(len(value)) if value else b"", value,
            b"\x30" + varint(lease) if lease else b"",
        )
    )  # fmt: skip


def location(revision: int) -> bytes:
    """The first location in a revision."""
    return LOCATION.pack(revision, 0)


def revision_of(located: bytes) -> int:
    """`located` is a location, a link or a record."""
    return int.from_bytes(located[:8])


def row_start(key: bytes) -> bytes:
    """Sorts as keys do, and before every row of `key`."""
    # The leading byte leaves room for a bound above all keys.
    return b"k" + key.replace(b"\0", b"\0\xff")


def row_of(key: bytes, revision: int, place: int) -> bytes:
    escaped = key.replace(b"\0", b"\0\xff") if 0 in key else key
    return b"k" + escaped + _ROW_END.pack(_END_OF_KEY, ~revision, ~place)


def split_rows(joined: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each is a row's name in KEYS and then its record. Joined, they sort as the names do."""
    return map(itemgetter(slice(-RECORD.size), slice(-RECORD.size, None)), joined)


def row_at(key: bytes, revision: int) -> bytes:
    """The next row from here is the newest version of `key` up to `revision`, if it has one."""
    return row_of(key, revision, 0x7FFF_FFFF)


def row_past(key: bytes) -> bytes:
    return row_start(key) + _PAST_KEY


def rows_under(prefix: bytes) -> tuple[bytes, bytes]:
    """The bounds of the rows of all keys that have this prefix."""
    end = after(prefix)
    return row_start(prefix), row_start(end) if end else ALL_KEYS_END


def key_of(row: bytes) -> bytes:
    return row[1 : -LOCATION_BYTES - len(_END_OF_KEY)].replace(b"\0\xff", b"\0")


def size_of(key: bytes, encoded: bytes) -> int:
    """What a version counts against the quota. `encoded` is its KeyValue."""
    return len(encoded) + len(key) + VERSION_OVERHEAD_BYTES


def value_in(field: bytes) -> bytes:
    return KeyValue.FromString(unframed(field)).value
