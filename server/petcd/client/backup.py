"""Saves a member's snapshot to a file, which appears whole and verified or not at all."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import IO

from petcd.client.transport.connection import Connection
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd.snapshot_file import DIGEST_BYTES, Progress, unreported
from petcd.system.fsync import sync_directory, sync_file


async def save(member: Connection, path: Path, progress: Progress = unreported) -> int:
    """Returns the file's size. Raises EtcdError, BadSnapshot or OSError."""
    # Only its owner may read the file, since it holds every secret of the cluster.
    descriptor, draft = tempfile.mkstemp(".part", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            size_bytes = await download(member, file, progress)
            file.flush()
            await asyncio.to_thread(sync_file, descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    await asyncio.to_thread(sync_directory, path.parent)
    return size_bytes


async def download(member: Connection, file: IO[bytes], progress: Progress = unreported) -> int:
    """Returns the snapshot's size."""
    size_bytes = 0
    async with aclosing(stream(member, progress)) as blobs:
        async for blob in blobs:
            file.write(blob)
            size_bytes += len(blob)
    return size_bytes


async def stream(
    member: Connection, progress: Progress = unreported
) -> AsyncGenerator[bytes, None]:
    """Checks the digest as the snapshot passes through, and raises BadSnapshot at its end."""
    digest, tail, size_bytes = hashlib.sha256(), b"", 0
    async with aclosing(member.snapshot()) as responses:
        async for response in responses:
            blob = response.blob
            yield blob
            size_bytes += len(blob)
            unhashed = tail + blob
            digest.update(unhashed[:-DIGEST_BYTES])
            tail = unhashed[-DIGEST_BYTES:]
            progress("saving", size_bytes, size_bytes + response.remaining_bytes)
    if digest.digest() != tail:
        raise BadSnapshot(f"the snapshot from {member.endpoint} does not match its SHA-256 digest")
