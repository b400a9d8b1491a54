"""What the rest of the server needs from a disk. The simulation provides it too."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from petcd.api.pb.raft_pb2 import Entry, HardState
from petcd.api.pb.state_pb2 import Local, LogBase

# The tables of a Database. state/mvcc/layout.py describes the rows of VERSIONS and KEYS.
META, VERSIONS, KEYS = range(3)

Row = tuple[bytes, bytes]
# It has one mapping for each table, in which the value None deletes a row.
Changes = Sequence[Mapping[bytes, bytes | None]]

# With less free disk than this, NOSPACE is raised. It leaves room to delete, compact and flush.
DISK_RESERVE_BYTES = 128 << 20

# A scan ends with the row that takes its values past this size.
SCAN_BYTES = 4 << 20


class StorageError(Exception):
    """The data can no longer be trusted, or written. The member must stop."""


class SnapshotError(Exception):
    """A snapshot arrived damaged. The member's own data is unharmed."""


# It is told of each StorageError before that is raised, on whichever thread met it.
OnFault = Callable[[StorageError], None]


class LogStore(Protocol):
    """Raft's persistent state: the entries, the term and vote, and the commit index.

    Each write is atomic, and none is durable before `sync`. A crash may lose the latest writes,
    but never keeps a write without those before it.
    """

    @property
    def base(self) -> LogBase:
        """The entry just before the first stored one, and the generation of the current state."""

    @property
    def needs_sync(self) -> bool:
        """Whether `reclaim` can free no more space until a sync has caught up with the writes."""

    def hard_state(self) -> HardState: ...

    def replay(self) -> Iterator[Entry]:
        """Yields every entry after `base`."""

    def last_index(self) -> int:
        """Reads the whole log to find its end."""

    def read(self, first: int, last: int) -> list[Entry]:
        """Returns the entries `first` to `last`. It may stop early, but returns at least one."""

    def append(
        self, hard_state: HardState, entries: Sequence[Entry], base: LogBase | None = None
    ) -> int:
        """Replaces the log from the first of `entries` on, or all of it if `base` is given.

        Returns the number of bytes written.
        """

    def write_commit(self, index: int) -> None:
        """Raises the commit index alone. The entry at `index` must be synced already."""

    def compact(self, index: int, term: int) -> None:
        """Drops the entries up to and including this one, which becomes `base`."""

    def local(self) -> Local:
        """What this member knows of itself and its peers that is not replicated."""

    def write_local(self, local: Local) -> None: ...

    def sync(self) -> None:
        """Makes every earlier write durable. It blocks, and may run on another thread."""

    def reclaim(self) -> None:
        """Frees the space of dropped entries. It blocks, and may run on one other thread."""


class Database(Protocol):
    """Sorted tables. `sync`, `flush` and `compact` block, and may run on another thread."""

    def get(self, table: int, key: bytes) -> bytes | None: ...

    def get_many(
        self, table: int, keys: list[bytes], fill_cache: bool = True
    ) -> list[bytes | None]: ...

    def scan(self, table: int, start: bytes, end: bytes, limit: int) -> list[Row]:
        """The first rows of [start, end), cut off past SCAN_BYTES. Only no rows means the end."""

    def stream(self, table: int, start: bytes, end: bytes) -> Iterator[Row] | None:
        """Some first rows of [start, end), or None at the end. It is for a pass over a whole table.

        It reads ahead, leaves the cache alone, and takes half the time of `scan`. It keeps files
        from being deleted, so it must not outlive a slice of work.
        """

    def seek_many(self, table: int, starts: list[bytes]) -> list[Row | None]:
        """For each start, the first row at or after it."""

    def write(self, changes: Changes) -> bool:
        """Makes the changes atomically. They are not durable before `sync`.

        Returns False, with nothing written, if the disk is too far behind to take them now.
        """

    def ingest(self, table: int, rows: Iterable[Row]) -> None:
        """Adds rows in ascending order, several times as fast as `write`, and not atomically.

        It blocks, so it is only for filling a database that no member runs on yet.
        """

    def sync(self) -> None:
        """Makes every earlier write durable."""

    def flush(self) -> None:
        """Moves what is buffered in memory to its final files."""

    def compact(self) -> None:
        """Frees the space of deleted rows, which can take long."""

    def close(self) -> None: ...


class SnapshotReader(Protocol):
    """Both methods block, and may run on another thread."""

    def read(self) -> bytes | None:
        """The next chunk, or None after the last."""

    def close(self) -> None: ...


class SnapshotWriter(Protocol):
    """Both methods block, and may run on another thread."""

    def write(self, chunk: bytes) -> bool:
        """Returns True after the last chunk, when the whole is verified and durable."""

    def close(self) -> None: ...


class Disk(Protocol):
    """A member's log, and the databases of its state machine.

    Each snapshot that arrives becomes a new database, with the next generation number. `log.base`
    names the current one, so one write to the log switches both to a snapshot. Opening, dropping
    and exporting a state block, and may run on another thread.
    """

    @property
    def log(self) -> LogStore: ...

    def open_state(self, generation: int, *, create: bool = False) -> Database:
        """While the log has no base, generation 0 is empty and stores nothing."""

    def drop_state(self, generation: int) -> None:
        """Closes it, if it is open, and deletes it. It must not be the current one."""

    def generations(self) -> list[int]: ...

    def export_state(self, generation: int, at_cut: Callable[[], None] = ...) -> SnapshotReader:
        """A snapshot of the state as of the last call of `at_cut`, which may be called twice."""

    def import_state(self, generation: int) -> SnapshotWriter: ...

    def free_bytes(self) -> int: ...

    def total_bytes(self) -> int:
        """The size of the volume that holds the state."""
