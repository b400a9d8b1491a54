"""Opens a snapshot, and checks all of it that can be checked."""

import fcntl
import hashlib
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from google.protobuf.message import DecodeError

from petcd.api.pb import auth_pb2, quota_pb2, rpc_pb2, state_pb2
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.bbolt.pages import Record
from petcd.formats.bbolt.reader import BboltReader
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema
from petcd.formats.etcd.schema import FlatVersion

DIGEST_BYTES = hashlib.sha256().digest_size
_SECTOR_BYTES = 512
_CHUNK_BYTES = 1 << 20
_REPORT_EVERY_RECORDS = 1000
_REPORT_EVERY_BYTES = 256 << 10

# For each bucket, this gives the key that a record must be stored under. etcd's lease has the same
# fields as ours, and the name of a user or role must be UTF-8.
_KEY_OF: dict[bytes, Callable[[bytes], bytes]] = {
    schema.LEASES: lambda value: state_pb2.Lease.FromString(value).id.to_bytes(8, signed=True),
    schema.QUOTAS: lambda value: quota_pb2.Quota.FromString(value).prefix,
    schema.ROLES: lambda value: _text(auth_pb2.Role.FromString(value).name),
    schema.USERS: lambda value: _text(auth_pb2.User.FromString(value).name),
}

# A callback that is given a stage's name, the bytes done so far, and the total.
Progress = Callable[[str, int, int], None]


def _text(name: bytes) -> bytes:
    return name.decode(errors="replace").encode()


def unreported(stage: str, done_bytes: int, total_bytes: int) -> None:
    """The Progress of a caller that shows none."""


@dataclass(frozen=True)
class SnapshotSummary:
    #: The last revision that it holds.
    revision: int
    #: -1 if it was never compacted.
    compacted: int
    #: Whether the versions that were compacted have all been removed.
    is_swept: bool
    #: The count of keys that exist at `revision`.
    keys: int
    #: The size of the database, without the digest.
    size_bytes: int
    #: The size of the keys and values in all buckets.
    content_bytes: int
    #: What `etcdutl snapshot status` prints. A restore has no use for it, and gets 0.
    hash: int
    #: Empty unless etcd 3.6 or later wrote it.
    storage_version: str
    #: The alarms that were raised, each as a member's ID and an AlarmType.
    alarms: frozenset[tuple[int, rpc_pb2.AlarmType.ValueType]]
    #: The revisions that petcd skipped after earlier restores.
    skipped: tuple[range, ...]


class SnapshotFile:
    def __init__(self, path: Path, descriptor: int, progress: Progress) -> None:
        self.path = path
        self._descriptor = descriptor
        self.progress = progress
        size_bytes = os.fstat(descriptor).st_size
        self.has_digest = size_bytes % _SECTOR_BYTES == DIGEST_BYTES
        self._size_bytes = size_bytes - DIGEST_BYTES * self.has_digest
        self.meta = self._reader().meta

    def _reader(self) -> BboltReader:
        return BboltReader(partial(os.pread, self._descriptor), self._size_bytes)

    def buckets(self) -> Iterator[tuple[bytes, Iterator[Record]]]:
        """Yields them in the order of their names. Read each to its end."""
        return self._reader().buckets()

    def bucket(self, name: bytes) -> dict[bytes, bytes]:
        """Reads a whole bucket into memory, so it is only for the small ones."""
        return dict(self._reader().bucket(name))

    def later_versions(self) -> Iterator[FlatVersion]:
        """Those that go on from the KEY bucket, as a backup's segments do. Read them next."""
        return iter(())

    def last_revision(self) -> int:
        """The `revision` of a sound file's summary, from a few pages."""
        record = self._reader().last_record(schema.KEY)
        changed = schema.parse_version(*record).revision if record and record[0] else 1
        return max(changed, *self.compactions())

    def require_digest(self) -> None:
        if not self.has_digest:
            raise BadSnapshot(
                "it does not end in a SHA-256 digest. It is cut off, unless it is etcd's "
                "member/snap/db: then restore it with --skip-hash-check, from its place in etcd's "
                "data directory, since the last writes may be only in the log there"
            )

    def check_digest(self, progress: Progress = unreported) -> None:
        self.require_digest()
        digest, size = hashlib.sha256(), self._size_bytes
        for offset in range(0, size, _CHUNK_BYTES):
            progress("checking the digest", offset, size)
            digest.update(os.pread(self._descriptor, min(_CHUNK_BYTES, size - offset), offset))
        if digest.digest() != os.pread(self._descriptor, DIGEST_BYTES, size):
            raise BadSnapshot("it is damaged: its content does not match its SHA-256 digest")

    def records(self, stage: str, total_bytes: int) -> Iterator[tuple[bytes, Record]]:
        """Yields each with its bucket's name. An empty record marks each bucket's start."""
        done_bytes = 0
        for name, records in self.buckets():
            yield name, (b"", b"")
            for count, record in enumerate(records):
                if count % _REPORT_EVERY_RECORDS == 0:
                    self.progress(stage, done_bytes, total_bytes)
                done_bytes += len(record[0]) + len(record[1])
                yield name, record

    def compactions(self) -> tuple[int, int]:
        """The revisions of the last that was finished, and scheduled. -1 stands for none."""
        meta = self.bucket(schema.META)
        finished, scheduled = (
            schema.parse_revision(meta[name])[0] if name in meta else -1
            for name in (schema.FINISHED_COMPACTION, schema.SCHEDULED_COMPACTION)
        )
        return finished, scheduled

    def summarise(
        self,
        stage: str = "checking the records",
        take_versions: Callable[[Iterator[FlatVersion]], None] | None = None,
        on_record: Callable[[bytes, Record], None] | None = None,
    ) -> SnapshotSummary:
        """Checks every page and record on the way.

        A restore passes the callbacks, which saves it a second pass. They get the versions of all
        keys, and each record of another bucket with that bucket's name, once it has been checked.
        """
        meta, (finished, scheduled) = self.bucket(schema.META), self.compactions()
        counter = _KeyCounter(finished, scheduled)
        tally = _Tally(
            lambda done_bytes: self.progress(stage, done_bytes, self.meta.size_bytes),
            with_checksum=not take_versions,
        )
        names, alarms = set(), set()
        for name, stored in self.buckets():
            names.add(name)
            records = tally.through(name, stored)
            if name == schema.KEY:
                versions = counter.through(
                    chain(schema.flat_versions(records), self.later_versions())
                )
                if take_versions:
                    take_versions(versions)
                deque(versions, maxlen=0)
            for key, value in records:
                if name == schema.ALARMS:
                    alarm = rpc_pb2.AlarmMember.FromString(key)
                    alarms.add((alarm.memberID, alarm.alarm))
                elif name in _KEY_OF and _KEY_OF[name](value) != key:
                    raise BadSnapshot(
                        f"it is damaged: {key!r} in {name.decode()} holds another's record"
                    )
                if on_record:
                    on_record(name, (key, value))
        if not names >= {schema.KEY, schema.META}:
            raise BadSnapshot("it is a bbolt database, but not one of etcd")
        revision = max(counter.revision, counter.compacted)
        skips = state_pb2.SkippedRevisions.FromString(meta.get(schema.SKIPPED_REVISIONS, b""))
        if not all(1 < it.start <= it.stop <= revision for it in skips.ranges):
            raise BadSnapshot("it is damaged: it has skipped revisions that it never reached")
        return SnapshotSummary(
            revision=revision,
            compacted=counter.compacted,
            is_swept=finished >= scheduled,
            keys=counter.keys,
            size_bytes=self.meta.size_bytes,
            content_bytes=tally.content_bytes,
            hash=tally.checksum,
            storage_version=meta.get(schema.STORAGE_VERSION, b"").decode(errors="replace"),
            alarms=frozenset(alarms),
            skipped=tuple(range(it.start, it.stop) for it in skips.ranges),
        )


class _Tally:
    """Adds up the size of all records, and etcdutl's hash of them."""

    def __init__(self, report: Callable[[int], None], *, with_checksum: bool) -> None:
        self._report = report
        self._with_checksum = with_checksum
        self.checksum = self.content_bytes = 0

    def through(self, name: bytes, records: Iterator[Record]) -> Iterator[Record]:
        """Yields those that have a key."""
        done_bytes, report_at, with_checksum = self.content_bytes, 0, self._with_checksum
        if with_checksum:
            self.checksum = crc32c(name, self.checksum)
        for record in records:
            if done_bytes >= report_at:
                self._report(done_bytes)
                report_at = done_bytes + _REPORT_EVERY_BYTES
            key, value = record
            done_bytes += len(key) + len(value)
            if with_checksum:
                self.checksum = crc32c(key + value if key else name, self.checksum)
            if key:
                yield record
        self.content_bytes = done_bytes


class _KeyCounter:
    """Counts the live keys. It remembers keys only where a compaction was left unfinished."""

    def __init__(self, finished: int, scheduled: int) -> None:
        self.revision = 1
        self.compacted = max(finished, scheduled)
        self._swept = finished >= scheduled
        self._counted = 0
        self._unswept: set[bytes] = set()

    @property
    def keys(self) -> int:
        return self._counted + len(self._unswept)

    def through(self, versions: Iterator[FlatVersion]) -> Iterator[FlatVersion]:
        """Yields all but the empty record of a bump."""
        last_revision, last_place, counted, compacted = 1, -1, 0, self.compacted
        for version in versions:
            revision, place, key, _, number, _, _ = version
            # bbolt's order does not rule this out, since DELETION_MARK makes the two keys differ.
            if place == last_place and revision == last_revision:
                raise BadSnapshot(
                    f"it is damaged: two records have one place in revision {revision}"
                )
            last_revision, last_place = revision, place
            if not key:
                continue
            if revision > compacted:
                counted += number == 1 if number else -1
            elif self._swept:
                counted += number > 0
            elif number:
                self._unswept.add(key)
            else:
                self._unswept.discard(key)
            yield version
        self.revision, self._counted = last_revision, counted


@contextmanager
def opened(path: Path, progress: Progress = unreported) -> Iterator[SnapshotFile]:
    """Any damage that is found within the block is raised as a BadSnapshot that names the file."""
    try:
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise BadSnapshot(f"cannot read snapshot {path}: {error.strerror}") from error
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise BadSnapshot("it is not a file. In etcd's data directory, name member/snap/db")
        _check_unused(descriptor)
        yield SnapshotFile(path, descriptor, progress)
    except (BadSnapshot, DecodeError) as error:
        raise BadSnapshot(f"cannot use snapshot {path}: {error}") from None
    finally:
        os.close(descriptor)


def _check_unused(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadSnapshot("a running etcd has it open. Stop that, or save a snapshot") from None
    except OSError:
        pass  # Some network and FUSE file systems have no locks.


def verify(
    path: Path, *, need_digest: bool = True, progress: Progress = unreported
) -> SnapshotSummary:
    """Blocks, and raises BadSnapshot. If the file has a digest, it is always checked."""
    with opened(path, progress) as file:
        if need_digest or file.has_digest:
            file.check_digest(progress)
        return file.summarise()
