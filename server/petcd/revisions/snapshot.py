"""Fetches a snapshot of the source into a file that has no name, and reads the stream's start."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import DecodeError

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Role, User
from petcd.api.pb.quota_pb2 import Quota
from petcd.api.pb.revisions_pb2 import Auth
from petcd.api.pb.state_pb2 import Lease
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd import schema
from petcd.formats.etcd.schema import Version
from petcd.formats.etcd.snapshot_file import Progress, SnapshotFile, SnapshotSummary
from petcd.revisions.errors import SourceError
from petcd.revisions.session import Session, parse
from petcd.system.coroutines import Clock, off_loop

# petcd reads its whole store once before it sends the first byte.
_FIRST_BYTE_TIMEOUT_S = 600.0
_SILENCE_S = 30.0

T = TypeVar("T")


class SnapshotStream:
    def __init__(self, session: Session) -> None:
        self.done_bytes = self.total_bytes = 0
        self._responses = session.stream("Maintenance.Snapshot", [pb.SnapshotRequest()])

    def close(self) -> None:
        self._responses.close()

    async def read(self) -> list[bytes]:
        """The next parts of the file, or none at its end."""
        timeout_s = _SILENCE_S if self.done_bytes else _FIRST_BYTE_TIMEOUT_S
        parsed = [parse("Maintenance.Snapshot", it) for it in await self._responses.read(timeout_s)]
        blobs = [it.blob for it in parsed]
        self.done_bytes += sum(map(len, blobs))
        self.total_bytes = self.done_bytes + (parsed[-1].remaining_bytes if parsed else 0)
        return blobs


def auth_in(bucket: Callable[[bytes], Mapping[bytes, bytes]]) -> Auth:
    """A snapshot's users, with their passwords, its roles and quotas. `bucket` reads one."""
    status = bucket(schema.AUTH)
    return Auth(
        enabled=status.get(schema.AUTH_ENABLED) == b"\1",
        revision=max(int.from_bytes(status.get(schema.AUTH_REVISION, b"")[-8:]), 1),
        users=map(User.FromString, bucket(schema.USERS).values()),
        roles=map(Role.FromString, bucket(schema.ROLES).values()),
        has_passwords=True,
        quotas=map(Quota.FromString, bucket(schema.QUOTAS).values()),
        has_quotas=True,
    )


class FetchedSnapshot:
    """Its blocking methods go through `read`. Close it when done, even while one of them runs."""

    _file: SnapshotFile

    def __init__(self, clock: Clock, directory: Path | None, progress: Progress) -> None:
        """`progress` is called on other threads too."""
        self._clock = clock
        self._progress = progress
        # The file holds every secret of the source. Without a name, not even a crash leaves it.
        try:
            self._scratch = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        except OSError as error:
            raise SourceError(f"cannot make a file for the source's snapshot: {error}") from None

    def close(self) -> None:
        self._scratch.close()

    async def read(self, work: Callable[[], T]) -> T:
        try:
            return await off_loop(self._clock, work)
        except (BadSnapshot, DecodeError, OSError) as error:
            raise SourceError(f"cannot use the source's snapshot: {error}") from None

    async def fetch(self, session: Session, room_bytes: int) -> None:
        """Raises SourceError if the snapshot is larger than `room_bytes`."""
        self._progress("waiting for a snapshot", 0, 0)
        with closing(SnapshotStream(session)) as stream:
            while blobs := await stream.read():
                if stream.total_bytes > room_bytes:
                    raise SourceError(
                        f"the source's snapshot has {stream.total_bytes} bytes, and the disk has "
                        f"room for one of {max(room_bytes, 0)}"
                    )
                await self.read(lambda: self._scratch.writelines(blobs))
                self._progress("fetching a snapshot", stream.done_bytes, stream.total_bytes)
        await self.read(self._open)

    def _open(self) -> None:
        self._scratch.flush()
        self._file = SnapshotFile(Path(), self._scratch.fileno(), self._report)
        self._file.check_digest(self._report)

    def _report(self, stage: str, done_bytes: int, total_bytes: int) -> None:
        if self._scratch.closed:
            raise BadSnapshot("it is no longer wanted")
        self._progress(stage, done_bytes, total_bytes)

    # These block.

    def summarise(self) -> SnapshotSummary:
        return self._file.summarise()

    def auth(self) -> Auth:
        auth = auth_in(self._file.bucket)
        # Go etcd takes any bytes for a name, and no member here could apply such an entry.
        for name in (*(it.name for it in auth.users), *(it.name for it in auth.roles)):
            if name.decode(errors="replace").encode() != name:
                raise BadSnapshot(f"the name {name!r} of a user or role is not UTF-8. Delete it")
        return auth

    def lease_ttls(self) -> dict[int, int]:
        leases = map(Lease.FromString, self._file.bucket(schema.LEASES).values())
        return {it.id: it.ttl for it in leases}

    def versions(self, stage: str, summary: SnapshotSummary) -> Iterator[Version]:
        """Oldest first, and without those that a compaction under way was about to remove."""
        kept: dict[bytes, tuple[int, int]] = {}
        if not summary.is_swept:
            for revision, place, _, kv in self._all_versions(stage, summary):
                if revision > summary.compacted:
                    break
                kept[kv.key] = revision, place
        for version in self._all_versions(stage, summary):
            revision, place, deleted, kv = version
            if revision <= summary.compacted and kv.key:
                is_replaced = not summary.is_swept and kept[kv.key] != (revision, place)
                if is_replaced or (deleted and revision < summary.compacted):
                    continue
            yield version

    def _all_versions(self, stage: str, summary: SnapshotSummary) -> Iterator[Version]:
        for name, (key, value) in self._file.records(stage, summary.content_bytes):
            if key and name == schema.KEY:
                yield schema.parse_version(key, value)
