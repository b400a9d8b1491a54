"""Reads the records of Go etcd's write-ahead log, and tells a torn last write from damage.

The log is a series of files named SEQUENCE-INDEX.wal, in hex. INDEX is that of the entry that was
due when the file was begun. Each record follows eight bytes that give its length, and is padded to
a multiple of eight. etcd fills a file with zeros before it writes to it.
"""

import fcntl
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from petcd.api.encoding import varint
from petcd.api.pb.etcd_wal_pb2 import Record
from petcd.formats.checksum import crc32c

_NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})\.wal")
_LENGTH_BYTES = 8
# The last of the eight bytes encodes the padding, which follows from the length anyway.
_LENGTH_MASK = 2**56 - 1
_SECTOR_BYTES = 512
_ZEROED_BYTES = 64_000_000
# What precedes the data in a record: its kind, its checksum, and the length of the data.
_RECORD_HEAD = re.compile(rb"\x08[\x01-\x05]\x10[\x80-\xff]{0,4}[\x00-\x7f]\x1a")
_MAX_HEAD_BYTES = 16


class BadWal(Exception):
    """petcd cannot tell from the log exactly what etcd would hold."""


class WalFile(NamedTuple):
    sequence: int
    first_index: int
    path: Path


def files_in(wal_dir: Path) -> list[WalFile]:
    """Returns them in order. The list is empty if there is no such directory."""
    names = map(_NAME.fullmatch, (it.name for it in wal_dir.iterdir()) if wal_dir.is_dir() else ())
    return sorted(WalFile(int(it[1], 16), int(it[2], 16), wal_dir / it[0]) for it in names if it)


def records(files: list[WalFile], index: int, *, is_in_use: bool = False) -> Iterator[Record]:
    """Yields the records of the files that may hold the entry with this index, or a later one.

    With `is_in_use`, etcd may be writing, and the last file counts up to its first broken record.
    """
    first = max((at for at, file in enumerate(files) if file.first_index <= index), default=0)
    checksum = None
    for sequence, file in enumerate(files[first:], files[first].sequence):
        if file.sequence != sequence:
            raise BadWal(f"the file before {file.path} is missing")
        data, offset = file.path.read_bytes() if is_in_use else _read(file.path), 0
        while found := _record_at(data, offset, checksum):
            record, offset = found
            checksum = record.checksum
            yield record
        if is_in_use and file is files[-1]:
            return
        written = data[offset:].rstrip(b"\0")
        if not offset or (written and not (file is files[-1] and _is_torn(written, offset, data))):
            raise BadWal(f"{file.path} is damaged or cut off at byte {offset}")


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        # Some network and FUSE file systems have no locks.
        with suppress(OSError):
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise BadWal(f"a running etcd has {path} open") from None
        return file.read()


def _length_at(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + _LENGTH_BYTES], "little") & _LENGTH_MASK


def _record_at(data: bytes, offset: int, checksum: int | None) -> tuple[Record, int] | None:
    """Returns the record and the offset of the next, or None if no whole record is there."""
    start, length = offset + _LENGTH_BYTES, _length_at(data, offset)
    if start + length > len(data):
        return None
    try:
        record = Record.FromString(data[start : start + length])
    except DecodeError:
        return None
    if checksum is None:
        whole = record.kind == Record.CHECKSUM
    else:
        whole = record.checksum == crc32c(record.data, checksum)
    known = Record.OWNER <= record.kind <= Record.SNAPSHOT
    return (record, start + length + -length % 8) if whole and known else None


def _is_torn(written: bytes, offset: int, data: bytes) -> bool:
    """Whether `written`, which is all that follows `offset`, is the start of a single record.

    Such a record was never synced, so nothing in it was acknowledged.
    """
    length, body = _length_at(data, offset), written[_LENGTH_BYTES:]
    end = offset + _LENGTH_BYTES + length
    if end > len(data) and len(data) < _ZEROED_BYTES:
        return False
    # A torn write ends at a sector boundary, so the record's last sector must still be blank.
    if offset + len(written) > (end - 1) // _SECTOR_BYTES * _SECTOR_BYTES and end <= len(data):
        return False
    if len(body) < _MAX_HEAD_BYTES:
        return True
    # A damaged length could hide whole records, so the record itself must agree with it.
    if not (head := _RECORD_HEAD.match(body)):
        return False
    room = length - head.end()
    sizes = ((width, varint(max(room - width, 0))) for width in range(1, 6))
    return any(len(size) == width and body.startswith(size, head.end()) for width, size in sizes)
