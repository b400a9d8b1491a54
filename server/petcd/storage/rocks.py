"""RocksDB as a Database. Every fault of rocksdict that we know of is worked around here."""

from pathlib import Path
from typing import Any

import rocksdict

from petcd.storage import records
from petcd.storage.protocols import SCAN_BYTES, Changes, OnFault, Row, StorageError

# With the size of their blocks. A page of keys reads its values one by one, and a block for each.
_TABLES = {"default": 16 << 10, "versions": 4 << 10, "keys": 16 << 10}
_BLOCK_CACHE_BYTES = 64 << 20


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
    # Spreads out the writing of tables, which would otherwise hold up a sync of the log.
    options.set_bytes_per_sync(1 << 20)
    options.set_wal_bytes_per_sync(4 << 20)
    options.set_atomic_flush(True)
    options.set_max_total_wal_size(256 << 20)
    options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.point_in_time())
    options.set_bottommost_compression_type(rocksdict.DBCompressionType.lz4())
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(cache)
    table.set_block_size(block_bytes)
    options.set_block_based_table_factory(table)
    return options


def _manifest_in_use(path: Path) -> list[Path]:
    """A power cut can leave half of its successor, which RocksDB ignores."""
    current = path / "CURRENT"
    name = current.read_bytes().strip() if current.exists() else b""
    return [each for each in path.glob("MANIFEST-*") if each.name.encode() == name]


class Rocks:
    """Rarely synced: a crash leaves a whole, older state, which the log brings up to date.

    That takes RocksDB's own journal. rocksdict can flush only one table at a time, whatever
    `atomic_flush` says, so without it a crash could part the applied index from its effects.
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
            records.check_synced(_manifest_in_use(path))
            records.stop_at_holes(sorted(path.glob("[0-9]*.log"), key=lambda wal: int(wal.stem)))
            self._db = rocksdict.Rdict(str(path), options, tables)
            # Dropping a handle flushes with the GIL held, so all of them live until `close`.
            self._tables = [self._db.get_column_family(name) for name in tables]
            self._handles = [self._db.get_column_family_handle(name) for name in tables]
        except Exception as error:
            raise StorageError(f"cannot open {path}: {error}") from error
        # A stalled write would block with the GIL held, and so would a synced one.
        self._write_options = rocksdict.WriteOptions()
        self._write_options.no_slowdown = True

    def _fault(self, action: str, cause: Exception) -> StorageError:
        error = StorageError(f"cannot {action} {self._path}: {cause}")
        self._on_fault(error)
        return error

    def get(self, table: int, key: bytes) -> bytes | None:
        try:
            return self._tables[table].get(key)
        except Exception as error:
            raise self._fault("read", error) from error

    def get_many(self, table: int, keys: list[bytes]) -> list[bytes | None]:
        try:
            values: Any = self._tables[table].get(keys)  # type: ignore[arg-type]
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
            # Iteration just ends at a corrupt block.
            cursor.status()
        except Exception as error:
            raise self._fault("read", error) from error
        return rows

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

    def sync(self) -> None:
        try:
            self._db.flush_wal(True)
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

    def checkpoint(self, path: Path) -> None:
        try:
            rocksdict.Checkpoint(self._db).create_checkpoint(str(path))
        except Exception as error:
            raise self._fault("take a checkpoint of", error) from error

    def close(self) -> None:
        self._handles.clear()
        self._tables.clear()
        try:
            self._db.close()
        except Exception as error:
            raise self._fault("close", error) from error
