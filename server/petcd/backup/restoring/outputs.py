"""Writes what a restore has fetched as an etcd snapshot file, and the CA as PEM files."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from petcd.formats.bbolt import writer
from petcd.formats.bbolt.pages import Record
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import Progress, SnapshotFile
from petcd.net.x509 import pem
from petcd.system.fsync import sync_directory, sync_file, write_private

_CHUNK_BYTES = 1 << 20
CA_FILES = "ca.crt", "ca.key"


def write_snapshot(source: SnapshotFile, path: Path, progress: Progress) -> None:
    """The file gets its name only once it is whole and synced."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with open(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as file:
            _write_database(source, file, progress)
            _append_digest(file, progress)
            file.flush()
            sync_file(file.fileno())
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_directory(path.absolute().parent)


def _write_database(source: SnapshotFile, file: IO[bytes], progress: Progress) -> None:
    later = map(schema.record_of, source.later_versions())
    body = writer.body_in_order(
        (name, _batches(chain(records, later) if name == schema.KEY else records))
        for name, records in source.buckets()
    )
    file.seek(writer.HEAD_BYTES)
    try:
        while True:
            file.write(next(body))
            # `later_versions` reports on the rest.
            if file.tell() <= source.meta.size_bytes:
                progress("copying the base", file.tell(), source.meta.size_bytes)
    except StopIteration as stopped:
        file.seek(0)
        file.write(writer.head(stopped.value))


def _batches(records: Iterator[Record]) -> Iterator[list[Record]]:
    batch, size_bytes = [], 0
    for record in records:
        batch.append(record)
        if (size_bytes := size_bytes + len(record[1])) > _CHUNK_BYTES:
            yield batch
            batch, size_bytes = [], 0
    yield batch


def _append_digest(file: IO[bytes], progress: Progress) -> None:
    digest, size_bytes = hashlib.sha256(), file.seek(0, os.SEEK_END)
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
        progress("adding the digest", file.tell(), size_bytes)
    file.write(digest.digest())


def write_ca(bundle: bytes, directory: Path) -> None:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, is_key in zip(CA_FILES, (False, True), strict=True):
        blocks = (it for it in pem.blocks(bundle) if (it.label != "CERTIFICATE") == is_key)
        write_private(directory / name, b"".join(pem.encode(it.label, it.der) for it in blocks))
    sync_directory(directory)
