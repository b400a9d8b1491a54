"""What every kind of destination does, and how it fails."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime

Chunks = AsyncIterable[bytes]

CHUNK_BYTES = 1 << 20


class DestinationError(Exception):
    """The message is for the user. It names the file and the cause, and holds no credential."""


class NotFound(DestinationError):
    """The destination says that there is no such file, or no such bucket."""


class Denied(DestinationError):
    """A bucket refuses these credentials. S3 says so of a missing file to one who may not list."""


class AlreadyExists(DestinationError):
    """`create` found the name taken."""


@dataclass(frozen=True)
class Entry:
    name: str
    size_bytes: int
    modified: datetime


class Destination(ABC):
    """Files by name. A name is relative to the URL, with `/` between its parts.

    A write that fails or is cancelled may still have happened, but never in part.
    """

    @abstractmethod
    def location(self, name: str = "") -> str:
        """The file's path or URL, for a message."""

    @abstractmethod
    async def write(self, name: str, content: bytes | Chunks) -> int:
        """Stores a file of any size, in place of any other of that name. Returns its size.

        The file is durable on return. What `content` raises passes through, and stores nothing.
        """

    @abstractmethod
    async def create(self, name: str, content: bytes) -> None:
        """Like `write`, but of all who create one name, at most one succeeds.

        The others get AlreadyExists. So may the winner, if the answer was lost and the request
        repeated: a caller that must know puts its own mark in `content`, and reads the file.
        Buckets have no such condition on an upload in parts, so the content is in memory.
        """

    @abstractmethod
    def read(
        self, name: str, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """The bytes from `start` up to `end`, or to the file's end if that comes first.

        A range must begin inside the file.
        """

    @abstractmethod
    async def stat(self, name: str) -> Entry:
        """Raises NotFound if there is no such file."""

    @abstractmethod
    async def list(self, prefix: str = "", *, recursive: bool = True) -> list[Entry]:
        """The files whose names start with `prefix`, sorted by name.

        Without `recursive`, only those with no further `/`. A folder that does not exist is empty.
        """

    @abstractmethod
    async def delete(self, name: str) -> None:
        """It is no failure if there is no such file."""

    @abstractmethod
    async def discard_unfinished(self, prefix: str = "") -> None:
        """Removes what killed writers left of files under `prefix`, and fails a write under way.

        A bucket's unfinished uploads are left to its lifecycle rules.
        """

    async def read_bytes(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        async with aclosing(self.read(name, start, end)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def locked_until(self, name: str) -> datetime | None:
        """When to try again to delete a file that S3's Object Lock holds."""
        return None


def checked_name(name: str) -> str:
    if not name.isprintable() or {"", ".", ".."} & set(name.split("/")):
        raise DestinationError(
            f"{name!r} cannot name a file: it has a control character, or a part that is "
            'empty, "." or ".."'
        )
    return name


def folder_of(prefix: str) -> str:
    """The deepest folder that holds every name with this prefix."""
    folder = prefix.rpartition("/")[0]
    return folder and checked_name(folder)


async def as_chunks(content: bytes) -> AsyncGenerator[bytes, None]:
    for start in range(0, len(content), CHUNK_BYTES):
        yield content[start : start + CHUNK_BYTES]
