"""A directory that knows what has been synced in it, and so what a power cut could leave.

SIGKILL keeps the page cache. Here a process's syncs come to the test instead (syncs.c), which may
also hold them up or fail them. Files only grow at the end, so a length says it all. The zeros that
the log writes ahead of its records are not counted as part of it.
"""

import itertools
import os
import secrets
import shutil
import socket
import stat
import struct
import threading
from contextlib import suppress
from pathlib import Path


def in_log(path):
    return path.parent.name == "log"


def nothing_unsynced(path, synced_bytes, content):
    return content[:synced_bytes]


class Drive:
    """`before_sync(path)` may block, and may return an errno for the sync to fail with."""

    def __init__(self, root, library):
        root.mkdir()
        self.root = root
        self.before_sync = lambda path: None
        name = f"petcd-test-{secrets.token_hex(8)}"
        self.environment = {"LD_PRELOAD": str(library), "PETCD_TEST_DRIVE": name}
        # All by inode. Holding each open keeps its contents, and its number, past a deletion.
        self._held, self._lengths, self._listings = {}, {}, {}
        self._looks = itertools.count()
        self._lock = threading.RLock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{name}")
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._forget()

    def _accept(self):
        with self._listener, suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        # The process may be killed at any moment.
        with connection, suppress(OSError, struct.error):
            link = Path("/proc/{}/fd/{}".format(*struct.unpack("ii", connection.recv(8))))
            path = link.readlink()
            # What is written while a sync is under way is not covered by it.
            table, inode, covered = self._look(link)
            verdict = self.before_sync(path) or 0
            with self._lock:
                if not verdict and link.exists():
                    table[inode] = max(table.get(inode, covered), covered)
            connection.sendall(struct.pack("i", verdict))

    def _look(self, path):
        with self._lock:
            inode, is_directory = self._hold(path)
            if not is_directory:
                return self._lengths, inode, self._length(path.resolve(), inode)
            return self._listings, inode, (next(self._looks), self._list(path))

    def _length(self, path, inode):
        length = os.fstat(self._held[inode]).st_size
        if in_log(path):
            return len(os.pread(self._held[inode], length, 0).rstrip(b"\0"))
        return length

    def _hold(self, path):
        descriptor = os.open(path, os.O_RDONLY)
        status = os.fstat(descriptor)
        if self._held.setdefault(status.st_ino, descriptor) != descriptor:
            os.close(descriptor)
        return status.st_ino, stat.S_ISDIR(status.st_mode)

    def _list(self, directory):
        listing = {}
        for path in directory.iterdir():
            with suppress(FileNotFoundError):
                listing[path.name] = self._hold(path)
        return listing

    def _forget(self):
        with self._lock:
            for descriptor in self._held.values():
                os.close(descriptor)
            self._held, self._lengths, self._listings = {}, {}, {}

    def image(self, keep=nothing_unsynced):
        """What a power cut now leaves: by relative path, a file's bytes, or None for a directory.

        By default only what was synced, names too. Otherwise all names are as they are now, and
        `keep(path, synced_bytes, content)` chooses what each file holds.
        """

        def walk(directory, inode):
            if keep is nothing_unsynced:
                _, listing = self._listings.get(inode, (0, {}))
            else:
                listing = self._list(self.root / directory)
            for name, (child, is_directory) in sorted(listing.items()):
                path, descriptor = directory / name, self._held[child]
                if is_directory:
                    yield path, None
                    yield from walk(path, child)
                else:
                    content = os.pread(descriptor, self._length(path, child), 0)
                    yield path, keep(path, self._lengths.get(child, 0), content)

        with self._lock:
            return dict(walk(Path(), self.root.stat().st_ino))

    def boot(self, image):
        """The drive holds just this, all of it durable. Nothing may be running on it."""
        with self._lock:
            self._forget()
            shutil.rmtree(self.root)
            unpack(image, self.root)
            for path in (self.root, *self.root.rglob("*")):
                table, inode, covered = self._look(path)
                table[inode] = covered


def unpack(image, root):
    root.mkdir()
    for path, content in image.items():
        if content is None:
            (root / path).mkdir()
        else:
            (root / path).write_bytes(content)
