"""The files of the Raft log, which grow only at the end and are deleted from the start.

Each write is one record, which may clear a range of rows and then set some. Memory holds where the
latest value of each row lies. A small record overwrites zeros that are already on disk, so its sync
has no metadata to commit. The log is not in RocksDB because there every sync grows a file, and
every entry is written a second time into a table. A record is:

    salt, body's length, synced position, blank sectors, body's CRC, header's CRC, body, 0xFF

A file is filled with zeros ahead of its records. A power cut may keep any of the sectors that were
written since the last sync, so a torn record has sectors that are still blank. Each header says how
many sectors of its body are meant to be blank, and how much of the log had been synced when it was
written. A bad record counts as torn only if it has more blank sectors than that, and no later
record says that it had been synced.

The salt is random for each file, so no stored value can pass for a record.

Only `sync` and `reclaim` may run on another thread than the one that reads and writes.
"""

import logging
import os
import re
import secrets
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from threading import Lock
from typing import NamedTuple

from petcd.formats.checksum import crc32c
from petcd.storage.protocols import SCAN_BYTES, OnFault, Row, StorageError
from petcd.system.fsync import sync_directory, sync_file

SALT_BYTES = 8
_FIELDS = Struct(f"<{SALT_BYTES}sIQII")
_CHECKSUM = Struct("<I")
_HEADER_BYTES = _FIELDS.size + _CHECKSUM.size
# It keeps the last sector of a record from being blank, whatever the body ends in.
_END = b"\xff"
# A body is pairs of strings: the bounds of the range to clear, then each key with its value.
_PAIR = Struct("<II")
_SECTOR_BYTES = 512
_BLANK = bytes(_SECTOR_BYTES)

_Bounds = tuple[bytes, bytes]
_NO_BOUNDS = (b"", b"")
_NOTHING_CLEARED = _PAIR.pack(0, 0)
# The file of each value, where it starts there, its length and its CRC.
_Locations = dict[bytes, tuple["_File", int, int, int]]

# A file is full at this size.
FILE_BYTES = 16 << 20
# This many zeros are written at once, ahead of the records.
_PREALLOCATED_BYTES = 256 << 10
_PAGE_BYTES = 4 << 10
# For a record longer than this, growing the file costs less than writing zeros first.
_SHORT_RECORD_BYTES = 16 << 10
# If an old file has no more than this in live rows, they are written again so that it can go.
_MOVED_BYTES = 64 << 10
# A name is the position in the whole log at which the file starts, and the salt of its records.
# The position shows whether the end of the file before is missing.
_FILE_NAME = re.compile(rf"([0-9a-f]{{16}})-([0-9a-f]{{{SALT_BYTES}}})\.log")

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class _File:
    path: Path
    start: int
    salt: bytes
    descriptor: int
    used_bytes: int = 0
    size_bytes: int = 0
    # Until the directory is synced, a power cut can take the whole file.
    directory_synced: bool = False


class _Header(NamedTuple):
    body_bytes: int
    synced: int
    blank_sectors: int
    checksum: int


class LogFiles:
    def __init__(self, path: Path, on_fault: OnFault, *, create: bool) -> None:
        self._path = path
        self._on_fault = on_fault
        self._files: list[_File] = []
        # These hold no live row any more, and wait for `reclaim` to delete them.
        self._retired: deque[_File] = deque()
        self._locations: _Locations = {}
        # The keys of `_locations`, sorted.
        self._keys: list[bytes] = []
        # How many bytes were written and synced, counted over all files that there ever were.
        self._end = self._synced = 0
        # The kernel reports a failed sync once, so only one thread may ask at a time.
        self._sync_lock = Lock()
        # After one failure nothing more is written, since what is on disk is no longer known.
        self._failure: StorageError | None = None
        self._written = False
        try:
            if create:
                path.mkdir(exist_ok=True)
                self._begin_file()
            else:
                self._load()
        except (OSError, StorageError) as error:
            self._close_files()
            raise StorageError(f"cannot open {path}: {error}") from error

    def _begin_file(self) -> _File:
        salt = secrets.token_hex(SALT_BYTES // 2)
        path = self._path / f"{self._end:016x}-{salt}.log"
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        self._files.append(_File(path, self._end, salt.encode(), descriptor))
        return self._files[-1]

    def _load(self) -> None:
        names = sorted(filter(_FILE_NAME.fullmatch, (it.name for it in self._path.glob("*.log"))))
        if not names:
            raise StorageError("the log is missing")
        for name in names:
            path, (start, salt) = self._path / name, name.removesuffix(".log").split("-")
            if self._files and int(start, 16) != self._end:
                before = self._files[-1]
                raise StorageError(f"{before.path.name} is corrupt after byte {before.used_bytes}")
            file = _File(
                path, int(start, 16), salt.encode(), os.open(path, os.O_RDWR), directory_synced=True
            )
            self._files.append(file)
            self._end, data = file.start, path.read_bytes()
            while record := _decode(file, data):
                self._index_record(file, *record)
        if not _is_torn(file.salt, data, file.used_bytes, self._end):
            raise StorageError(f"{name} is corrupt after byte {file.used_bytes}")
        if data[file.used_bytes :].strip(b"\0"):
            fields = {"path": str(path), "whole-bytes": file.used_bytes}
            log.info("the log's last write was cut short", extra={"fields": fields})
        # What a killed process left in the page cache is about to be counted as durable.
        os.ftruncate(file.descriptor, file.used_bytes)
        sync_file(file.descriptor)
        sync_directory(self._path)
        file.size_bytes, self._synced = file.used_bytes, self._end

    def _index_record(self, file: _File, size: int, clear: _Bounds, rows: _Locations) -> None:
        """Updates the index in memory with the record that follows the last one."""
        locations, keys = self._locations, self._keys
        if clear is not _NO_BOUNDS:
            cleared = self._between(*clear)
            for key in keys[cleared]:
                del locations[key]
            del keys[cleared]
            assert len(keys) == len(locations), (len(keys), len(locations))
        for key in rows:
            # A new entry sorts last, which saves a search.
            if keys and key > keys[-1]:
                keys.append(key)
            elif key not in locations:
                insort(keys, key)
        locations |= rows
        file.used_bytes += size
        self._end += size

    def _between(self, start: bytes, end: bytes) -> slice:
        return slice(bisect_left(self._keys, start), bisect_left(self._keys, end))

    def _fault(self, action: str, cause: object) -> StorageError:
        error = self._failure = StorageError(f"cannot {action} {self._path}: {cause}")
        self._on_fault(error)
        return error

    # Reading

    def get(self, key: bytes) -> bytes | None:
        return self._read(key) if key in self._locations else None

    def scan(self, start: bytes, end: bytes, limit: int) -> list[Row]:
        """The first rows of [start, end), cut off past SCAN_BYTES. Only no rows means the end."""
        rows: list[Row] = []
        room_bytes = SCAN_BYTES
        span = self._between(start, end)
        for key in self._keys[span.start : min(span.stop, span.start + limit)]:
            rows.append((key, value := self._read(key)))
            room_bytes -= len(value)
            if room_bytes < 0:
                break
        return rows

    def _read(self, key: bytes) -> bytes:
        file, at, size, checksum = self._locations[key]
        try:
            value = os.pread(file.descriptor, size, at)
        except OSError as error:
            raise self._fault("read", error.strerror) from error
        if crc32c(value) != checksum:
            raise self._fault("read", f"{file.path.name} has a checksum mismatch at byte {at}")
        return value

    # Writing

    @property
    def needs_sync(self) -> bool:
        return self._files[-1].used_bytes >= FILE_BYTES

    def write(self, rows: Mapping[bytes, bytes], clear: _Bounds = _NO_BOUNDS) -> None:
        """Atomically drops the range `clear`, and then sets `rows`."""
        if self._failure:
            raise self._failure
        file = self._files[-1]
        try:
            # No file begins until the last is synced, so only the newest can be torn.
            if file.used_bytes >= FILE_BYTES and self._synced == self._end:
                file = self._begin_file()
            at = file.used_bytes
            assert self._synced <= self._end == file.start + at, (self._synced, self._end, file)
            record, locations = _encode(file, self._synced, clear, rows)
            size = len(record)
            _write_all(file.descriptor, record, at)
            if at + size > file.size_bytes:
                file.size_bytes = at + size
                if size < _SHORT_RECORD_BYTES:
                    _write_zeros(file)
        except OSError as error:
            raise self._fault("write to", error.strerror) from error
        self._written = True
        self._index_record(file, size, clear, locations)
        if clear is not _NO_BOUNDS:
            self._retire_old_files()

    def _retire_old_files(self) -> None:
        """Hands the oldest files to `reclaim`, up to the first that is still needed."""
        sizes: defaultdict[_File, dict[bytes, int]] = defaultdict(dict)
        for key, (file, _, size, _) in self._locations.items():
            sizes[file][key] = size
        for file in self._files[:-1]:
            if sum(sizes[file].values()) > _MOVED_BYTES:
                return
            if sizes[file]:
                self.write({key: self._read(key) for key in sizes[file]})
            self._retired.append(self._files.pop(0))

    def sync(self) -> None:
        with self._sync_lock:
            if self._failure:
                raise self._failure
            self._sync_once()
            # `write` leaves a full file only when all of it is synced. Under load the commit index
            # is written during each sync, but no entries are, so a second sync catches up.
            if self.needs_sync:
                self._sync_once()

    def _sync_once(self) -> None:
        end = self._end
        if end == self._synced:
            return
        assert end > self._synced, (end, self._synced)
        file = self._files[-1]
        try:
            sync_file(file.descriptor, data_only=True)
            if not file.directory_synced:
                sync_directory(self._path)
                file.directory_synced = True
        except OSError as error:
            raise self._fault("sync", error.strerror) from error
        self._synced = end

    def reclaim(self) -> None:
        # A file may go only once the write that freed it is synced, so later ones have to wait.
        count = len(self._retired)
        self.sync()
        try:
            for _ in range(count):
                file = self._retired.popleft()
                os.close(file.descriptor)
                file.path.unlink()
                # Each deletion is synced by itself, so that a power cut leaves no gap in the log.
                sync_directory(self._path)
        except OSError as error:
            raise self._fault("delete from", error.strerror) from error

    def close(self) -> None:
        try:
            if self._written and not self._failure:
                self.reclaim()
                # This empty record says that the last real one was synced, so that damage to that
                # one cannot pass for a torn write.
                self.write({})
                self.sync()
        finally:
            self._close_files()

    def _close_files(self) -> None:
        for file in (*self._retired, *self._files):
            os.close(file.descriptor)
        self._retired.clear()
        self._files.clear()


def _write_all(descriptor: int, data: bytes, at: int) -> None:
    while (written := os.pwrite(descriptor, data, at)) < len(data):
        data, at = data[written:], at + written


def _write_zeros(file: _File) -> None:
    # Linux caches one long write in one large folio, which each sync then walks, so the zeros are
    # written page by page.
    for _ in range(_PREALLOCATED_BYTES // _PAGE_BYTES):
        zeros = bytes(_PAGE_BYTES - file.size_bytes % _PAGE_BYTES)
        _write_all(file.descriptor, zeros, file.size_bytes)
        file.size_bytes += len(zeros)


def _encode(
    file: _File, synced: int, clear: _Bounds, rows: Mapping[bytes, bytes]
) -> tuple[bytes, _Locations]:
    """The file's next record, and where each of its values will lie."""
    bounds = _NOTHING_CLEARED
    if clear is not _NO_BOUNDS:
        bounds = _PAIR.pack(*map(len, clear)) + b"".join(clear)
    start = file.used_bytes + _HEADER_BYTES
    parts, locations, end = [bounds], {}, start + len(bounds)
    for key, value in rows.items():
        size = len(value)
        head = _PAIR.pack(len(key), size) + key
        parts += head, value
        end += len(head) + size
        locations[key] = file, end - size, size, crc32c(value)
    body = b"".join(parts)
    blank_sectors = 0
    if _BLANK in body:
        sectors = range(-start % _SECTOR_BYTES, len(body), _SECTOR_BYTES)
        blank_sectors = sum([body.startswith(_BLANK, at) for at in sectors])
    fields = _FIELDS.pack(file.salt, end - start, synced, blank_sectors, crc32c(body))
    return b"".join((fields, _CHECKSUM.pack(crc32c(fields)), body, _END)), locations


def _decode(file: _File, data: bytes) -> tuple[int, _Bounds, _Locations] | None:
    """The size, cleared range and values of the file's next record. None if it is not intact."""
    at = file.used_bytes
    header = _header(file.salt, data, at)
    if header is None:
        return None
    start = at + _HEADER_BYTES
    end = start + header.body_bytes
    if not data.startswith(_END, end) or crc32c(data[start:end]) != header.checksum:
        return None
    clear, locations = None, {}
    while start < end:
        first_bytes, second_bytes = _PAIR.unpack_from(data, start)
        middle = start + _PAIR.size + first_bytes
        first, second = data[start + _PAIR.size : middle], data[middle : middle + second_bytes]
        if clear is None:
            clear = (first, second) if first or second else _NO_BOUNDS
        else:
            locations[first] = file, middle, second_bytes, crc32c(second)
        start = middle + second_bytes
    return end + len(_END) - at, clear or _NO_BOUNDS, locations


def _is_torn(salt: bytes, data: bytes, at: int, position: int) -> bool:
    """Whether a crash can have left what follows the last intact record, which ends at `at`.

    `position` is that same place, counted from the start of the whole log.
    """
    later = at
    while (later := data.find(salt, later + 1)) >= 0:
        if (header := _header(salt, data, later)) and header.synced > position:
            return False
    header = _header(salt, data, at)
    end = at + _HEADER_BYTES + (header.body_bytes + len(_END) if header else 0)
    if end > len(data):
        return True
    starts = range(at - at % _SECTOR_BYTES, end, _SECTOR_BYTES)
    pieces = (data[max(start, at) : start + _SECTOR_BYTES] for start in starts)
    return sum(map(_BLANK.startswith, pieces)) > (header.blank_sectors if header else 0)


def _header(salt: bytes, data: bytes, at: int) -> _Header | None:
    fields = data[at : at + _FIELDS.size]
    intact = data.startswith(salt, at) and data.startswith(
        _CHECKSUM.pack(crc32c(fields)), at + _FIELDS.size
    )
    return _Header(*_FIELDS.unpack(fields)[1:]) if intact else None
