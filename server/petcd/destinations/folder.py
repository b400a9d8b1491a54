"""A folder on a disk. obstore's own store for these neither syncs a file nor makes it private."""

import asyncio
import os
import secrets
import stat
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from petcd.destinations.protocol import (
    CHUNK_BYTES,
    AlreadyExists,
    Chunks,
    Destination,
    DestinationError,
    Entry,
    NotFound,
    as_chunks,
    checked_name,
    folder_of,
)
from petcd.system.fsync import sync_directory, sync_file
from petcd.system.threads import in_daemon_thread

# Syncing as the file grows keeps the last sync short, and so within the timeout.
_SYNC_BYTES = 64 << 20

T = TypeVar("T")


class Folder(Destination):
    def __init__(self, root: Path, timeout_s: float) -> None:
        self._root = root
        self._timeout_s = timeout_s

    def location(self, name: str = "") -> str:
        return str(self._root / name)

    async def write(self, name: str, content: bytes | Chunks) -> int:
        return await self._store(name, content, replace=True)

    async def create(self, name: str, content: bytes) -> None:
        await self._store(name, content, replace=False)

    async def _store(self, name: str, content: bytes | Chunks, *, replace: bool) -> int:
        draft = _Draft(self._root / checked_name(name))
        call = partial(self._call, "write", name)
        try:
            await call(draft.open)
            pending = bytearray()
            async for chunk in as_chunks(content) if isinstance(content, bytes) else content:
                pending += chunk
                if len(pending) >= CHUNK_BYTES:
                    await call(partial(draft.append, pending))
                    pending = bytearray()
            await call(partial(draft.publish, pending, replace=replace))
        except BaseException:
            with suppress(DestinationError):
                await call(draft.discard)
            raise
        return draft.size_bytes

    async def read(
        self, name: str, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        call = partial(self._call, "read", name)
        with await call(partial(_open_file, self._root / checked_name(name))) as file:
            size_bytes = (await call(partial(os.fstat, file.fileno()))).st_size
            if start and start >= size_bytes:
                raise DestinationError(
                    f"cannot read {self.location(name)} from byte {start}: it has {size_bytes}"
                )
            end = size_bytes if end is None else min(end, size_bytes)
            while start < end:
                wanted = min(CHUNK_BYTES, end - start)
                if not (chunk := await call(partial(os.pread, file.fileno(), wanted, start))):
                    raise DestinationError(f"{self.location(name)} was cut while it was read")
                start += len(chunk)
                yield chunk

    async def stat(self, name: str) -> Entry:
        return _entry(name, await self._call("read", name, (self._root / checked_name(name)).stat))

    async def list(self, prefix: str = "", *, recursive: bool = True) -> list[Entry]:
        def entries() -> Iterator[Entry]:
            for name in self._names(folder_of(prefix), prefix, recursive):
                if name.startswith(prefix) and _draft_of(name) is None:
                    # Another process may be pruning.
                    with suppress(FileNotFoundError):
                        yield _entry(name, (self._root / name).stat())

        found = entries()
        return await self._call("list", prefix, lambda: sorted(found, key=lambda it: it.name))

    async def delete(self, name: str) -> None:
        path = self._root / checked_name(name)

        def unlink() -> None:
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
                sync_directory(path.parent)

        await self._call("delete", name, unlink)

    async def discard_unfinished(self, prefix: str = "") -> None:
        def unlink() -> None:
            for name in self._names(folder_of(prefix), prefix, recursive=True):
                if (target := _draft_of(name)) is not None and target.startswith(prefix):
                    (self._root / name).unlink(missing_ok=True)

        await self._call("delete", prefix, unlink)

    def _names(self, folder: str, prefix: str, recursive: bool) -> Iterator[str]:
        try:
            with os.scandir(self._root / folder) as scan:
                children = tuple(scan)
        except FileNotFoundError:
            return
        for child in children:
            name = f"{folder}/{child.name}".removeprefix("/")
            if not child.is_dir():
                yield name
            # The root of an ext4 volume has a lost+found, which only root may read.
            elif recursive and name.startswith(prefix) and name != "lost+found":
                yield from self._names(name, prefix, recursive)

    async def _call(self, verb: str, name: str, call: Callable[[], T]) -> T:
        failed = f"cannot {verb} {self.location(name)}"
        try:
            async with asyncio.timeout(self._timeout_s):
                return await in_daemon_thread(call)
        except TimeoutError:
            raise DestinationError(f"{failed}: no answer in {self._timeout_s:g} s") from None
        except OSError as error:
            who = f" to user {os.geteuid()}" if isinstance(error, PermissionError) else ""
            missing = isinstance(error, FileNotFoundError) and verb == "read"
            kind = NotFound if missing else DestinationError
            raise kind(f"{failed}: {error.strerror}{who}") from None


class _Draft:
    """A file that is written under a hidden name of its own, and takes its real one when synced."""

    def __init__(self, target: Path) -> None:
        self.size_bytes = 0
        self._synced_bytes = 0
        self._target = target
        self._path = target.with_name(f".{target.name}.{secrets.token_hex(8)}.part")
        self._file: IO[bytes] | None = None
        # After a cancel, `discard` may run on its thread before `open` has ended on another.
        self._opening = threading.Lock()
        self._is_discarded = False

    def open(self) -> None:
        with self._opening:
            if not self._is_discarded:
                _make_folder(self._path.parent)
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                self._file = os.fdopen(os.open(self._path, flags, 0o600), "wb")

    def append(self, chunk: bytearray) -> None:
        assert self._file
        self.size_bytes += self._file.write(chunk)
        if self.size_bytes - self._synced_bytes >= _SYNC_BYTES:
            self._sync()

    def _sync(self) -> None:
        assert self._file
        self._file.flush()
        sync_file(self._file.fileno())
        self._synced_bytes = self.size_bytes
        # Whoever reads the file back to check it must read the disk, and not the kernel's cache.
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def publish(self, last_chunk: bytearray, *, replace: bool) -> None:
        assert self._file
        self.append(last_chunk)
        self._sync()
        self._file.close()
        if replace:
            self._path.replace(self._target)
        else:
            try:
                # Unlike a rename, a link fails if the name is taken, on NFS too.
                os.link(self._path, self._target)
            except FileExistsError:
                raise AlreadyExists(f"{self._target} already exists") from None
            self._path.unlink(missing_ok=True)
        sync_directory(self._target.parent)

    def discard(self) -> None:
        with self._opening:
            self._is_discarded = True
        self._path.unlink(missing_ok=True)
        if self._file:
            self._file.close()


def _draft_of(name: str) -> str | None:
    """If `name` is a draft's, something that starts with the name of the file that it was to be."""
    folder, slash, file = name.rpartition("/")
    return folder + slash + file[1:] if file.startswith(".") and file.endswith(".part") else None


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_directory(folder.parent)


def _open_file(path: Path) -> IO[bytes]:
    if not stat.S_ISREG(path.stat().st_mode):
        raise DestinationError(f"{path} is {'a folder' if path.is_dir() else 'not a plain file'}")
    return path.open("rb", buffering=0)


def _entry(name: str, found: os.stat_result) -> Entry:
    return Entry(name, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC))
