"""A data directory as a Disk.

member/format     the version of this layout and of everything in it
member/log/       the Raft log (journal.py)
member/state-N/   the state machine. The log names N; others are leftovers.
member/export-N/  checkpoints on their way to a follower
"""

import fcntl
import itertools
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from petcd.storage.protocols import Database, Disk, SnapshotReader, SnapshotWriter, StorageError
from petcd.storage.rocks import OnFault, Rocks
from petcd.storage.transfer import CheckpointReader, CheckpointWriter, sync_directory

FORMAT = 1
MEMBER = "member"


class DirectoryError(Exception):
    """The directory is not ours to use. It was left untouched."""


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


def has_member(data_dir: Path) -> bool:
    """Raises if it holds a member that this release cannot open."""
    member = data_dir / MEMBER
    if not member.exists() or not any(member.iterdir()):
        return False
    if (member / "wal").exists() or (member / "snap").exists():
        raise DirectoryError(
            f"data-dir {data_dir} was written by Go etcd, and petcd cannot open it. To migrate, "
            "give petcd an empty data-dir and copy the keys with `etcdctl make-mirror`"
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


def create_member(data_dir: Path, fill: Callable[[Disk], None]) -> None:
    """Build it aside and rename it, so that a crash leaves a whole member or none."""
    draft = data_dir / f"{MEMBER}.tmp"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    try:
        with (draft / "format").open("w") as file:
            print(FORMAT, file=file, flush=True)
            os.fsync(file.fileno())
        directory = Directory(draft, create=True)
        try:
            fill(directory)
        finally:
            directory.close()
        sync_directory(draft)
        draft.rename(data_dir / MEMBER)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_directory(data_dir)
    sync_directory(data_dir.resolve().parent)


class Directory:
    def __init__(
        self, path: Path, on_fault: OnFault = lambda _: None, *, create: bool = False
    ) -> None:
        self._path = path
        self._on_fault = on_fault
        self._states: dict[int, Rocks] = {}
        self._exports = itertools.count()
        self.log = Rocks.log(path / "log", on_fault, create=create)
        for leftover in path.glob("export-*"):
            shutil.rmtree(leftover)

    def _state_path(self, generation: int) -> Path:
        return self._path / f"state-{generation}"

    def open_state(self, generation: int, *, create: bool = False) -> Database:
        state = Rocks.state(self._state_path(generation), self._on_fault, create=create)
        self._states[generation] = state
        return state

    def drop_state(self, generation: int) -> None:
        if state := self._states.pop(generation, None):
            state.close()
        shutil.rmtree(self._state_path(generation), ignore_errors=True)

    def generations(self) -> list[int]:
        return [int(path.name.removeprefix("state-")) for path in self._path.glob("state-[0-9]*")]

    def export_state(self, generation: int) -> SnapshotReader:
        path = self._path / f"export-{next(self._exports)}"
        self._states[generation].checkpoint(path)
        return CheckpointReader(path)

    def import_state(self, generation: int) -> SnapshotWriter:
        return CheckpointWriter(self._state_path(generation))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path).free

    def close(self) -> None:
        with ExitStack() as closing:
            for database in (self.log, *self._states.values()):
                closing.callback(database.close)
            self._states.clear()
