"""One backup's files at a destination, and how they are checked."""

import hashlib
import os
import posixpath
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import IO

from pydantic import ValidationError

from petcd.destinations import Chunks, Denied, DestinationError, NotFound, open_destination
from petcd.formats import age
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd.snapshot_file import verify
from petcd_operator.backup import file_names
from petcd_operator.backup.tasks import Place, SnapshotFacts

# The facts and the CA have a few thousand bytes.
_MAX_SMALL_FILE_BYTES = 1 << 20
_PROGRESS_EVERY_S = 5.0


class Failure(Exception):
    """The message is for the user, and holds no credential."""


class Damaged(Failure):
    """The file was read, and is no sound snapshot. No other failure is a reason to delete it."""


class Locked(Failure):
    """The storage will not delete the file before `until`."""

    def __init__(self, message: str, until: str) -> None:
        super().__init__(message)
        self.until = until


class Tally:
    """The size and SHA-256 of what has passed through `of`, which shows its progress in the log."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self._digest = hashlib.sha256()

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    async def of(self, chunks: Chunks) -> AsyncGenerator[bytes, None]:
        shown_s = time.monotonic()
        async for chunk in chunks:
            self._digest.update(chunk)
            self.size_bytes += len(chunk)
            if time.monotonic() - shown_s > _PROGRESS_EVERY_S:
                shown_s = time.monotonic()
                print(f"copied {self.size_bytes // 10**6} MB", flush=True)
            yield chunk


class SnapshotStore:
    """The snapshot is written last and deleted first, so where it is, the other files are too."""

    def __init__(self, place: Place) -> None:
        self.location = place.source.location
        #: Whether something that this process wrote, or found, may be there.
        self.touched = False
        self._destination = open_destination(place.url())
        self._name = name = place.source.name
        self._mounted = Path(place.mount, name) if place.source.volume else None
        self._encrypted = name.endswith(file_names.ENCRYPTED)
        self._ca_name, self._facts_name = file_names.ca_name(name), file_names.facts_name(name)
        self._companions = (self._ca_name, self._facts_name) if self._encrypted else ()

    async def exists(self) -> bool:
        # Until the destination says otherwise, an earlier pod may have left the file.
        self.touched = True
        try:
            # Unlike a HEAD, a GET that fails says why.
            await self.first_bytes(1)
        except (NotFound, Denied):
            # S3 denies a missing file to one who may not list. The upload says what else is wrong.
            await self.remove_partial()
            # An earlier pod may have got as far as the companions.
            self.touched = self._encrypted
            return False
        return True

    async def first_bytes(self, count: int) -> bytes:
        return await self._destination.read_bytes(self._name, 0, count)

    def read(self) -> AsyncGenerator[bytes, None]:
        return self._destination.read(self._name)

    async def names_in_folder(self, prefix: str) -> list[str]:
        """The names that start with `prefix` in the file's folder, which need not exist."""
        start = posixpath.join(posixpath.dirname(self._name), prefix)
        found = await self._destination.list(start, recursive=False)
        return [posixpath.basename(entry.name) for entry in found]

    async def put(self, snapshot: Chunks, scratch: Path) -> SnapshotFacts:
        """Stores the snapshot, reads it back and checks it. A damaged file is not left."""
        written = Tally()
        await self._write(written.of(snapshot))
        return await self._read_back(scratch, written.sha256)

    async def put_encrypted(
        self, snapshot: Chunks, scratch: Path, recipients: Sequence[age.Recipient], ca: bytes | None
    ) -> SnapshotFacts:
        """Checks a copy of the snapshot before the upload ends, since no Job can open the file."""
        copy, written = scratch / "snapshot.db", Tally()

        async def copied(file: IO[bytes]) -> AsyncGenerator[bytes, None]:
            async for chunk in snapshot:
                file.write(chunk)
                yield chunk

        async def content() -> AsyncGenerator[bytes, None]:
            with create_private(copy) as file:
                async with aclosing(age.encrypt(copied(file), recipients)) as encrypted:
                    async for chunk in written.of(encrypted):
                        yield chunk
            stored = {"size_bytes": written.size_bytes, "sha256": written.sha256}
            facts = examine(copy, self.location).model_copy(update=stored)
            if ca:
                encrypted_ca = await age.encrypt_bytes(ca, recipients)
                await self._destination.write(self._ca_name, encrypted_ca)
                facts = facts.model_copy(update={"ca_sha256": _sha256(encrypted_ca)})
            text = facts.model_dump_json(by_alias=True, exclude_none=True)
            await self._destination.write(self._facts_name, text.encode())

        try:
            async with aclosing(content()) as chunks:
                await self._write(chunks)
        finally:
            copy.unlink(missing_ok=True)
        return await self._read_back(scratch, written.sha256)

    async def _write(self, content: Chunks) -> None:
        try:
            await self._destination.write(self._name, content)
        except DestinationError:
            # The answer may have been lost. What `content` raises, in contrast, stores nothing.
            self.touched = True
            raise
        self.touched = True

    async def _read_back(self, scratch: Path, written_sha256: str) -> SnapshotFacts:
        try:
            return await self.check(scratch, written_sha256)
        except Damaged:
            with suppress(Failure, DestinationError):
                await self.remove()
            raise

    async def check(self, scratch: Path, written_sha256: str | None = None) -> SnapshotFacts:
        """Reads the whole of the stored backup. Raises NotFound only if there is no snapshot."""
        if not self._encrypted:
            return examine(await self.fetch(scratch), self.location, written_sha256)
        found = Tally()
        async for _ in found.of(self.read()):
            pass
        try:
            facts = SnapshotFacts.model_validate_json(await self._small_file(self._facts_name))
        except (NotFound, ValidationError):
            # Without its facts it cannot be judged, and so must not be deleted as damaged.
            where = self._destination.location(self._facts_name)
            raise Failure(f"cannot check {self.location}: {where} is gone or damaged") from None
        for expected in (written_sha256, facts.sha256):
            check_sha256(found.sha256, self.location, expected)
        if facts.ca_sha256:
            await self.encrypted_ca(facts.ca_sha256)
        return facts

    async def encrypted_ca(self, sha256: str | None) -> bytes | None:
        """With `sha256` there must be that CA. Otherwise None if there is none."""
        if not (self._encrypted or sha256):
            return None
        where = self._destination.location(self._ca_name)
        try:
            content = await self._small_file(self._ca_name)
        except NotFound:
            if sha256:
                raise Failure(f"{where}, which holds the backup's CA, is gone") from None
            return None
        if sha256 not in (None, _sha256(content)):
            raise Failure(f"{where} is damaged: it is not the CA that was written")
        return content

    async def _small_file(self, name: str) -> bytes:
        return await self._destination.read_bytes(name, 0, _MAX_SMALL_FILE_BYTES)

    async def fetch(self, scratch: Path) -> Path:
        """A local file with the stored bytes."""
        if self._mounted:
            await self.first_bytes(1)
            return self._mounted
        return await write_private_copy(Tally().of(self.read()), scratch / "fetched.db")

    async def remove_partial(self) -> None:
        """Removes what a write that was cut short left under another name."""
        for name in (self._name, *self._companions):
            await self._destination.discard_unfinished(name)

    async def remove(self) -> None:
        """Removes the backup's files and any partial ones. It is no failure if there are none."""
        await self.remove_partial()
        for name in (self._name, *self._companions):
            try:
                await self._destination.delete(name)
            except DestinationError as error:
                # Amazon S3 hides a locked object behind a delete marker. Other servers refuse.
                with suppress(DestinationError):
                    if until := await self._destination.locked_until(name):
                        raise Locked(str(error), f"{until:%Y-%m-%dT%H:%M:%SZ}") from None
                raise
        self.touched = False

    async def remove_companions(self) -> None:
        """Removes what a write left that got no further than the files beside the snapshot."""
        for name in self._companions:
            await self._destination.delete(name)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_sha256(found: str, location: str, expected: str | None) -> str:
    if expected not in (None, found):
        raise Damaged(f"{location} is damaged: its SHA-256 is {found}, and {expected} was written")
    return found


def examine(path: Path, location: str, written_sha256: str | None = None) -> SnapshotFacts:
    """Checks every page and record."""
    sha256 = check_sha256(sha256_of(path), location, written_sha256)
    try:
        summary = verify(path)
    except BadSnapshot as error:
        kind = Failure if _is_read_error(error) else Damaged
        raise kind(str(error).replace(str(path), location)) from None
    size_bytes = path.stat().st_size
    return SnapshotFacts(
        size_bytes=size_bytes, sha256=sha256, revision=summary.revision, keys=summary.keys
    )


def _is_read_error(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, OSError) or _is_read_error(error.__context__))


def create_private(path: Path) -> IO[bytes]:
    """A new file for its owner alone: a snapshot holds every secret of its cluster."""
    path.unlink(missing_ok=True)
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


async def write_private_copy(chunks: Chunks, path: Path) -> Path:
    with create_private(path) as file:
        async for chunk in chunks:
            file.write(chunk)
    return path
