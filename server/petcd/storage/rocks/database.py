"""RocksDB as a Database. Every fault of rocksdict that we know of is worked around here."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import rocksdict

from petcd.storage.protocols import SCAN_BYTES, Changes, OnFault, Row, StorageError
from petcd.storage.rocks import checkpoint, wal_check
from petcd.system.fsync import finish_plain_syncs, sync_file

# The column family of each table, and its block size. A range reads its values from "versions" one
# by one, and a whole block for each, so those blocks are small.
_TABLES = {"default": 16 << 10, "versions": 4 << 10, "keys": 16 << 10}
_BLOCK_CACHE_BYTES = 64 << 20
_FLUSH_POLL_S = 0.005
_CHECKPOINT_OPEN_FILES = 20
_READ_AHEAD_BYTES = 64 << 10
# This is the size of the files that RocksDB's compactions make.
_INGESTED_FILE_BYTES = 64 << 20
_INGESTED_FILE_PARTS = 16


def _options(block_bytes: int, cache: rocksdict.Cache) -> rocksdict.Options:
    options = rocksdict.Options(raw_mode=True)
    options.set_write_buffer_size(64 << 20)
    options.set_max_write_buffer_number(4)
    options.set_allow_concurrent_memtable_write(False)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.set_max_open_files(512)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(4 << 20)
    options.set_stats_dump_period_sec(0)
    options.set_manifest_preallocation_size(64 << 10)
    # This spreads out the writing of table files, which would hold up a sync of the Raft log.
    options.set_bytes_per_sync(1 << 20)
    # Otherwise the last iterator over an obsolete file deletes it, and blocks the event loop.
    options.set_avoid_unnecessary_blocking_io(True)
    # Tables are flushed one by one, since an atomic flush syncs under a lock that writes need.
    # This limit flushes those that fill slowly, and so bounds what a restart replays.
    options.set_max_total_wal_size(96 << 20)
    options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.point_in_time())
    options.set_bottommost_compression_type(rocksdict.DBCompressionType.lz4())
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(cache)
    table.set_block_size(block_bytes)
    options.set_block_based_table_factory(table)
    return options


def _without_cache() -> rocksdict.ReadOptions:
    """For rows that are read once, and would only push others out of the block cache."""
    options = rocksdict.ReadOptions()
    options.fill_cache(False)  # type: ignore[call-arg]
    return options


def _manifest_in_use(path: Path) -> list[Path]:
    """Only the one that CURRENT names. A power cut can leave half a newer one, which is ignored."""
    current = path / "CURRENT"
    name = current.read_bytes().strip() if current.exists() else b""
    return [each for each in path.glob("MANIFEST-*") if each.name.encode() == name]


def _wals(path: Path) -> list[Path]:
    return sorted(path.glob("[0-9]*.log"), key=lambda wal: int(wal.stem))


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        sync_file(file.fileno(), data_only=True)


class Rocks:
    """It is rarely synced. A crash leaves a consistent older state, which the Raft log catches up.

    RocksDB's own write-ahead log is needed all the same. Tables are flushed one at a time, so
    without it a crash could separate the applied index from its effects.
    """

    def __init__(self, path: Path, on_fault: OnFault, *, create: bool) -> None:
        self._path = path
        self._on_fault = on_fault
        cache = rocksdict.Cache(_BLOCK_CACHE_BYTES)
        tables = {name: _options(size, cache) for name, size in _TABLES.items()}
        options = tables["default"]
        options.create_if_missing(create)
        options.create_missing_column_families(create)
        if not create and not (path / "CURRENT").exists():
            raise StorageError(f"cannot open {path}: the database is missing")
        try:
            wal_check.check_manifests(_manifest_in_use(path))
            wal_check.end_replay_at_holes(_wals(path))
            self._db = rocksdict.Rdict(str(path), options, tables)
            # Dropping a handle flushes with the GIL held, so all of them live until `close`.
            self._tables = [self._db.get_column_family(name) for name in tables]
            self._handles = [self._db.get_column_family_handle(name) for name in tables]
        except Exception as error:
            raise StorageError(f"cannot open {path}: {error}") from error
        # A stalled write would block with the GIL held, and so would a synced one.
        self._write_options = rocksdict.WriteOptions()
        self._write_options.no_slowdown = True
        # While `checkpoint` holds this, `write` returns False.
        self._writing = Lock()

    def _fault(self, action: str, cause: Exception) -> StorageError:
        error = StorageError(f"cannot {action} {self._path}: {cause}")
        self._on_fault(error)
        return error

    @contextmanager
    def _faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._fault(action, error) from error

    def get(self, table: int, key: bytes) -> bytes | None:
        try:
            return self._tables[table].get(key)
        except Exception as error:
            raise self._fault("read", error) from error

    def get_many(
        self, table: int, keys: list[bytes], fill_cache: bool = True
    ) -> list[bytes | None]:
        options = None if fill_cache else _without_cache()
        try:
            values: Any = self._tables[table].get(keys, None, options)  # type: ignore[arg-type]
        except Exception as error:
            raise self._fault("read", error) from error
        return values  # type: ignore[no-any-return]

    def scan(self, table: int, start: bytes, end: bytes, limit: int) -> list[Row]:
        rows: list[Row] = []
        room_bytes = SCAN_BYTES
        bounds = rocksdict.ReadOptions()
        bounds.set_iterate_upper_bound(end)
        try:
            cursor = self._tables[table].iter(bounds)
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < end:
                value = cursor.value()
                rows.append((key, value))
                room_bytes -= len(value)
                if len(rows) == limit or room_bytes < 0:
                    break
                cursor.next()
            # An iterator just ends at a corrupt block, and only this call raises the error.
            cursor.status()
        except Exception as error:
            raise self._fault("read", error) from error
        return rows

    def stream(self, table: int, start: bytes, end: bytes) -> Iterator[Row] | None:
        # `items` just ends at a corrupt block. The next call starts there, and this scan raises.
        if not (first := self.scan(table, start, end, 1)):
            return None
        return chain(first, self._items(table, first[0][0] + b"\0", end))

    def _items(self, table: int, start: bytes, end: bytes) -> Iterator[Row]:
        """rocksdict's iterator points into `end` and does not keep it alive, so this frame does."""
        options = _without_cache()
        options.set_readahead_size(_READ_AHEAD_BYTES)
        options.set_iterate_upper_bound(end)
        with self._faults("read"):
            rows: Any = self._tables[table].items(False, start, options)
        yield from rows

    def seek_many(self, table: int, starts: list[bytes]) -> list[Row | None]:
        rows: list[Row | None] = []
        try:
            cursor = self._tables[table].iter()
            for start in starts:
                cursor.seek(start)
                rows.append((cursor.key(), cursor.value()) if cursor.valid() else None)
                cursor.status()
        except Exception as error:
            raise self._fault("read", error) from error
        return rows

    def write(self, changes: Changes) -> bool:
        if not self._writing.acquire(False):
            return False
        try:
            return self._write(changes)
        finally:
            self._writing.release()

    def _write(self, changes: Changes) -> bool:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for handle, rows in zip(self._handles, changes, strict=True):
            batch.set_default_column_family(handle)
            for key, value in rows.items():
                if value is None:
                    del batch[key]
                else:
                    batch[key] = value
        try:
            self._db.write(batch, self._write_options)
        except Exception as error:
            if "Write stall" in str(error):
                return False
            raise self._fault("write to", error) from error
        return True

    def ingest(self, table: int, rows: Iterable[Row]) -> None:
        """Writes table files and hands them over, which skips the write-ahead log and memtable."""
        options = _options([*_TABLES.values()][table], rocksdict.Cache(0))
        options.set_bottommost_compression_type(rocksdict.DBCompressionType.none())
        moving = rocksdict.IngestExternalFileOptions()
        moving.set_move_files(True)
        drafts: list[Path] = []
        with ThreadPoolExecutor(1) as thread:
            for first in (rest := iter(rows)):
                # While `rows` makes its next row, it may ingest into another table.
                drafts.append(self._path / f"ingest-{table}-{len(drafts)}.tmp")
                writer = rocksdict.SstFileWriter(options)
                with self._faults("write to"):
                    writer.open(str(drafts[-1]))
                # `finish` syncs the file with the GIL held, so a thread syncs most of it before.
                parts = self._fill(writer, chain([first], rest))
                syncs = [thread.submit(_sync, drafts[-1]) for _ in parts]
                with self._faults("write to"):
                    for sync in syncs:
                        sync.result()
                    writer.finish()
        if drafts:
            with self._faults("write to"):
                self._tables[table].ingest_external_file([*map(str, drafts)], moving)
                for draft in drafts:
                    # Where a file cannot be linked, RocksDB has copied it.
                    draft.unlink(missing_ok=True)

    def _fill(self, writer: rocksdict.SstFileWriter, rows: Iterator[Row]) -> Iterator[None]:
        """Takes as many rows as belong in one file, and yields after each part of them."""
        for _ in range(_INGESTED_FILE_PARTS):
            room_bytes = _INGESTED_FILE_BYTES // _INGESTED_FILE_PARTS
            for key, value in rows:
                # What `rows` raises is no fault of the database.
                try:
                    writer[key] = value
                except Exception as error:
                    raise self._fault("write to", error) from error
                if (room_bytes := room_bytes - len(value)) < 0:
                    yield
                    break

    def sync(self) -> None:
        try:
            self._db.flush_wal(True)
            finish_plain_syncs(self._path)
        except Exception as error:
            raise self._fault("sync", error) from error

    def flush(self) -> None:
        try:
            for table in self._tables:
                table.flush(True)
        except Exception as error:
            raise self._fault("flush", error) from error

    def compact(self) -> None:
        options = rocksdict.CompactOptions()
        options.set_exclusive_manual_compaction(False)
        options.set_bottommost_level_compaction(
            rocksdict.BottommostLevelCompaction.force_optimized()
        )
        try:
            for table in self._tables:
                table.compact_range(None, None, options)
        except Exception as error:
            raise self._fault("compact", error) from error

    def checkpoint(self, path: Path, at_cut: Callable[[], None]) -> None:
        """Flushes all tables as of one moment, the cut, and links their files into `path`.

        It blocks, and may run on another thread. RocksDB's own checkpoint is not used because it
        would hold the GIL through many syncs.
        """
        try:
            with self._writing:
                wal = self._cut(at_cut)
            self._link_when_flushed(path)
            # Each flush begins a new write-ahead log. If there is a new one, some table may hold
            # writes from after the cut, which the others lack. So the second try lets no write in.
            if _wals(self._path)[-1] != wal:
                with self._writing:
                    self._cut(at_cut)
                    self._link_when_flushed(path)
            _drop_unused_files(path)
        except Exception as error:
            raise self._fault("take a checkpoint of", error) from error

    def _cut(self, at_cut: Callable[[], None]) -> Path:
        """Starts to flush each table. Returns the write-ahead log that later writes go to."""
        for table in self._tables:
            table.flush(False)
        at_cut()
        return _wals(self._path)[-1]

    def _link_when_flushed(self, path: Path) -> None:
        def count(name: str) -> int:
            return sum(table.property_int_value(f"rocksdb.{name}") or 0 for table in self._tables)

        while count("num-immutable-mem-table"):
            if count("background-errors"):
                raise StorageError("a flush has failed")
            time.sleep(_FLUSH_POLL_S)
        checkpoint.link_files(self._path, path)

    def close(self) -> None:
        """Closes each handle, since one that is merely dropped flushes with the GIL held."""
        self._handles.clear()
        failures = []
        for opened in (*self._tables, self._db):
            try:
                opened.close()
            except Exception as error:
                failures.append(error)
        self._tables.clear()
        if failures:
            raise self._fault("close", failures[0]) from failures[0]


def _drop_unused_files(path: Path) -> None:
    """Deletes from a checkpoint the files that a compaction was writing or about to delete."""
    options = rocksdict.Options(raw_mode=True)
    options.set_max_open_files(_CHECKPOINT_OPEN_FILES)
    options.set_skip_stats_update_on_db_open(True)
    tables = dict.fromkeys(_TABLES, options)
    # Opening it read-only takes no sync.
    copy = rocksdict.Rdict(str(path), options, tables, rocksdict.AccessType.read_only())
    try:
        used = {file["name"].lstrip("/") for file in copy.live_files()}
    finally:
        copy.close()
    checkpoint.keep_only(path, used)
