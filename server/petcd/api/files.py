"""What data directories, snapshot files and backups all need of a file system."""

import os
from pathlib import Path


def sync_directory(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except PermissionError:
        # A directory that cannot be read, as with mode 0711, cannot be synced by itself. If it
        # cannot be written either, this process has changed nothing in it.
        if os.access(path, os.W_OK):
            os.sync()
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
