"""Restores a snapshot that a simulated member has sent."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from petcd.formats.etcd.snapshot_file import SnapshotFile, unreported
from petcd.member.restore.database_import import DatabaseImport


@contextmanager
def restoring(snapshot_responses, bump_revision):
    """Gives the `fill` of a founder's disk."""
    with tempfile.TemporaryFile() as file:
        file.writelines(it.blob for it in snapshot_responses)
        file.flush()
        yield DatabaseImport(
            SnapshotFile(Path(), file.fileno(), unreported), None, bump_revision
        ).fill
