"""The data directory: its layout, its lock, its creation, and the Disk that it provides.

member/format      the version of this layout and of everything in it
member/log/        the Raft log
member/log-name    instead of log/, with a wal-dir: the name of the log's directory there
member/state-N/    the state machine's database. The log names N, and any other is a leftover.
member/export-N/   a checkpoint that is being sent to a follower
member/snap/, member/wal/, member/from-etcd
                   only in a directory that Go etcd created (member/restore/from_etcd_dir.py)
proxy/cluster      instead of member/, for a v2 proxy: the members' peer URLs
"""

import fcntl
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from petcd.storage.log.store import FileLogStore
from petcd.storage.log.wal_dir import create_log_dir, delete_log_dir, if_separate, log_path
from petcd.storage.protocols import (
    Changes,
    Database,
    Disk,
    OnFault,
    Row,
    SnapshotReader,
    SnapshotWriter,
    StorageError,
)
from petcd.storage.rocks.database import Rocks
from petcd.storage.snapshot_stream import CheckpointReader, CheckpointWriter
from petcd.system.fsync import sync_directory, sync_file

FORMAT = 1
MEMBER = "member"
PROXY = "proxy"
# A new member is built here, and then renamed.
DRAFT = f"{MEMBER}.tmp"
# If MEMBER holds Go etcd's files, the draft is renamed to this within it. Its files then move up.
ARRIVING = "petcd.new"


class DirectoryError(Exception):
    """This process may not use the directory, and has left it untouched."""


class DirectoryLock:
    """Keeps a second member out. The kernel releases it when the process ends."""

    def __init__(self, data_dir: Path) -> None:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(data_dir, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise DirectoryError(f"cannot use data-dir {data_dir}: {error.strerror}") from error
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise DirectoryError(f"data-dir {data_dir} is in use by another member") from None

    def close(self) -> None:
        os.close(self._descriptor)


def holds_etcd(data_dir: Path) -> bool:
    return any((data_dir / MEMBER / name).exists() for name in ("snap", "wal"))


def holds_proxy(data_dir: Path) -> bool:
    return (data_dir / PROXY).is_dir() and not holds_member(data_dir)


def holds_member(data_dir: Path) -> bool:
    """Whether it has any file of a member, be that petcd's or Go etcd's."""
    member = data_dir / MEMBER
    return member.exists() and any(member.iterdir())


def has_member(data_dir: Path) -> bool:
    """Raises if it holds a member that this release cannot open."""
    member = data_dir / MEMBER
    if not holds_member(data_dir):
        return False
    if holds_etcd(data_dir) and not (member / "format").exists():
        raise DirectoryError(
            f"data-dir {data_dir} was written by Go etcd, and only a plain `petcd` starts from "
            "that. Restore a file from `etcdctl snapshot save` instead"
        )
    try:
        version = int((member / "format").read_text())
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot read {member / 'format'}: {error}") from error
    if version > FORMAT:
        raise DirectoryError(
            f"data-dir {data_dir} has format {version}, and this release reads up to {FORMAT}. "
            "Run the newer petcd that wrote it"
        )
    return True


def create_member(
    data_dir: Path, fill: Callable[[Disk], None], wal_dir: Path | None = None
) -> None:
    """Has `fill` write a draft, and renames that, so that a crash leaves a whole member or none."""
    draft, beside_etcd = data_dir / DRAFT, holds_etcd(data_dir)
    _discard(draft, wal_dir)
    draft.mkdir(mode=0o700)
    try:
        with (draft / "format").open("w") as file:
            print(FORMAT, file=file, flush=True)
            sync_file(file.fileno())
        if wal_dir := if_separate(wal_dir, data_dir):
            create_log_dir(wal_dir, draft, beside_etcd=beside_etcd)
        directory = Directory(draft, create=True, wal_dir=wal_dir)
        try:
            fill(directory)
        finally:
            directory.close()
        sync_directory(draft)
        draft.rename(data_dir / MEMBER / ARRIVING if beside_etcd else data_dir / MEMBER)
    finally:
        _discard(draft, wal_dir)
    sync_directory(data_dir)
    sync_directory(data_dir.resolve().parent)


def _discard(draft: Path, wal_dir: Path | None) -> None:
    # The log goes first, because only the draft says which log may be deleted.
    if wal_dir:
        delete_log_dir(wal_dir, draft)
    shutil.rmtree(draft, ignore_errors=True)


class _EmptyState:
    """The Database of a member that has joined. It applies no entry until its first snapshot.

    Creating a real one, closing it and opening it again would take some thirty syncs.
    """

    def get(self, table: int, key: bytes) -> bytes | None:
        return None

    def get_many(
        self, table: int, keys: list[bytes], fill_cache: bool = True
    ) -> list[bytes | None]:
        return [None] * len(keys)

    def scan(self, table: int, start: bytes, end: bytes, limit: int) -> list[Row]:
        return []

    def stream(self, table: int, start: bytes, end: bytes) -> Iterator[Row] | None:
        return None

    def seek_many(self, table: int, starts: list[bytes]) -> list[Row | None]:
        return [None] * len(starts)

    def write(self, changes: Changes) -> bool:
        return True

    def ingest(self, table: int, rows: Iterable[Row]) -> None:
        pass

    def sync(self) -> None:
        pass

    flush = compact = close = sync


class Directory:
    """The Disk of one member. `path` is its MEMBER directory, or its draft."""

    def __init__(
        self,
        path: Path,
        on_fault: OnFault = lambda _: None,
        *,
        create: bool = False,
        wal_dir: Path | None = None,
    ) -> None:
        self._path = path
        self._log_path = log_path(if_separate(wal_dir, path.parent), path)
        self._on_fault = on_fault
        self._states: dict[int, Rocks] = {}
        self._exports = itertools.count()
        self.log = FileLogStore(self._log_path, on_fault, create=create)
        for leftover in path.glob("export-*"):
            shutil.rmtree(leftover)

    def _state_path(self, generation: int) -> Path:
        return self._path / f"state-{generation}"

    def open_state(self, generation: int, *, create: bool = False) -> Database:
        assert generation not in self._states, (generation, list(self._states))
        # A member that has joined has no base in its log, and no state, until its first snapshot.
        if not (create or generation or self.log.base.index):
            return _EmptyState()
        state = Rocks(self._state_path(generation), self._on_fault, create=create)
        self._states[generation] = state
        return state

    def drop_state(self, generation: int) -> None:
        assert generation != self.log.base.generation, (generation, self.log.base)
        if state := self._states.pop(generation, None):
            state.close()
        shutil.rmtree(self._state_path(generation), ignore_errors=True)

    def generations(self) -> list[int]:
        return [int(path.name.removeprefix("state-")) for path in self._path.glob("state-[0-9]*")]

    def export_state(
        self, generation: int, at_cut: Callable[[], None] = lambda: None
    ) -> SnapshotReader:
        path = self._path / f"export-{next(self._exports)}"
        self._states[generation].checkpoint(path, at_cut)
        return CheckpointReader(path)

    def import_state(self, generation: int) -> SnapshotWriter:
        assert generation not in self._states, (generation, list(self._states))
        return CheckpointWriter(self._state_path(generation))

    def free_bytes(self) -> int:
        return min(shutil.disk_usage(path).free for path in (self._path, self._log_path))

    def total_bytes(self) -> int:
        return shutil.disk_usage(self._path).total

    def close(self) -> None:
        with ExitStack() as closing:
            closing.callback(self.log.close)
            for database in self._states.values():
                closing.callback(database.close)
            self._states.clear()
