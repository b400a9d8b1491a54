"""A backup's files in a destination: encrypted as they go in, and checked as they come out."""

import hashlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from petcd.backup import records
from petcd.backup.errors import BackupError, Collision, Damaged
from petcd.backup.records import ENCRYPTED, FileName, Piece, Record
from petcd.destinations import AlreadyExists, Chunks, Destination, NotFound
from petcd.destinations.protocol import as_chunks
from petcd.formats import age

_MISSING = "is missing"


class Archive:
    """Its methods raise DestinationError too."""

    def __init__(
        self,
        destination: Destination,
        recipients: Sequence[str] = (),
        identities: Sequence[age.Identity] = (),
    ) -> None:
        self.destination = destination
        self.recipients = tuple(sorted(set(recipients)))
        self._recipients = [age.parse_recipient(it) for it in self.recipients]
        self._identities = identities

    def __str__(self) -> str:
        return self.destination.location()

    async def sizes(self) -> dict[str, int]:
        return {it.name: it.size_bytes for it in await self.destination.list("line-")}

    async def read_record(self, line: int, number: int) -> Record:
        name = records.record_name(line, number)
        try:
            return records.decode(line, number, await self.destination.read_bytes(name))
        except NotFound:
            raise Damaged(name, _MISSING) from None

    async def commit(self, record: Record) -> None:
        """It can be repeated after a failure. Raises Collision."""
        try:
            await self.destination.create(record.name, record.encode())
        except AlreadyExists:
            if await self.destination.read_bytes(record.name) != record.encode():
                raise Collision(f"another writer has written {record.name}") from None

    async def write(self, file: FileName, content: bytes | Chunks) -> Piece:
        """Until a record names the piece, it is no part of the backup."""
        name, digest = file.new(), hashlib.sha256()
        chunks = as_chunks(content) if isinstance(content, bytes) else content
        if self._recipients:
            name, chunks = name + ENCRYPTED, age.encrypt(chunks, self._recipients)

        async def digested() -> AsyncGenerator[bytes, None]:
            async for chunk in chunks:
                digest.update(chunk)
                yield chunk

        try:
            size_bytes = await self.destination.write(name, digested())
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()
        return Piece(name, size_bytes, digest.hexdigest())

    async def check_size(self, piece: Piece) -> None:
        try:
            _check_size(piece, (await self.destination.stat(piece.name)).size_bytes)
        except NotFound:
            raise Damaged(piece.name, _MISSING) from None

    async def read_bytes(self, piece: Piece) -> bytes:
        return b"".join([chunk async for chunk in self.read(piece)])

    async def read(self, piece: Piece) -> AsyncGenerator[bytes, None]:
        """Raises Damaged, maybe after the last chunk. So use none of them before then."""
        is_encrypted = piece.name.endswith(ENCRYPTED)
        if is_encrypted and not self._identities:
            raise BackupError(f"{piece.name} is encrypted; give its private key with --identity")
        async with aclosing(self._stored(piece)) as stored:
            chunks = age.decrypt(stored, self._identities, piece.name) if is_encrypted else stored
            try:
                async with aclosing(chunks):
                    async for chunk in chunks:
                        yield chunk
            except age.AgeError as error:
                # Damage looks like a wrong key too. The digest tells the two apart.
                async for _ in stored:
                    pass
                raise BackupError(str(error)) from None

    async def _stored(self, piece: Piece) -> AsyncGenerator[bytes, None]:
        digest, size_bytes = hashlib.sha256(), 0
        try:
            async with aclosing(self.destination.read(piece.name)) as chunks:
                async for chunk in chunks:
                    digest.update(chunk)
                    if (size_bytes := size_bytes + len(chunk)) > piece.size_bytes:
                        break
                    yield chunk
        except NotFound:
            raise Damaged(piece.name, _MISSING) from None
        _check_size(piece, size_bytes)
        if digest.hexdigest() != piece.sha256:
            raise Damaged(piece.name, "is altered: it does not match its record's SHA-256 digest")


def _check_size(piece: Piece, size_bytes: int) -> None:
    if size_bytes < piece.size_bytes:
        raise Damaged(piece.name, f"is cut off at {size_bytes} of {piece.size_bytes} bytes")
    if size_bytes > piece.size_bytes:
        raise Damaged(piece.name, f"is altered: it is longer than its {piece.size_bytes} bytes")
