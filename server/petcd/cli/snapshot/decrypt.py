"""Gives `status` and `restore` an encrypted snapshot in the clear, which they read at random."""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from petcd.config import ConfigError
from petcd.formats import age
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd.snapshot_file import Progress

_CHUNK_BYTES = 1 << 20


@contextmanager
def in_clear(
    file: Path, identities: list[Path], near: Path | None, progress: Progress
) -> Iterator[Path]:
    """`file` itself unless it is encrypted. A copy goes on the file system of `near`, or TMPDIR.

    The copy has no name, so not even a killed process leaves it behind.
    """
    if not _is_encrypted(file):
        yield file
        return
    if not identities:
        raise ConfigError(f"{file} is encrypted; give --identity, the file with a private key")
    folders = (near, *near.absolute().parents) if near else ()
    with tempfile.TemporaryFile(dir=next(filter(Path.is_dir, folders), None)) as copy:
        try:
            with file.open("rb") as source:
                keys = [key for each in identities for key in age.read_identities(each)]
                plain = age.decrypt(_chunks(source, progress), keys, str(file))
                asyncio.run(_write(plain, copy))
        except age.AgeError as error:
            raise ConfigError(str(error)) from None
        path = Path(f"/dev/fd/{copy.fileno()}")
        try:
            yield path
        except (BadSnapshot, ConfigError) as error:
            raise ConfigError(str(error).replace(str(path), str(file))) from None


def _is_encrypted(file: Path) -> bool:
    """What is wrong with a file that cannot be read is left for the snapshot's reader to say."""
    try:
        if not file.is_file():
            return False
        with file.open("rb") as source:
            return age.is_encrypted(source.read(age.MAGIC_BYTES))
    except OSError:
        return False


async def _chunks(source: IO[bytes], progress: Progress) -> AsyncGenerator[bytes, None]:
    size_bytes = os.fstat(source.fileno()).st_size
    while chunk := source.read(_CHUNK_BYTES):
        progress("decrypting", source.tell(), size_bytes)
        yield chunk


async def _write(chunks: AsyncGenerator[bytes, None], file: IO[bytes]) -> None:
    async for chunk in chunks:
        file.write(chunk)
    file.flush()
