"""Takes the source's snapshots: to keep as bases, or only for the passwords in them.

Neither touches a local disk. The segments go on meanwhile, so a long snapshot adds no lag.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing

from petcd.backup.archive import Archive
from petcd.backup.bridge import bridged
from petcd.backup.points import Point
from petcd.backup.records import Base, FileName, Kind, Passwords, folder
from petcd.backup.writing.recorder import Recorder, unix_ms
from petcd.backup.writing.retries import retried
from petcd.backup.writing.settings import Settings
from petcd.backup.writing.status import Duty, Status
from petcd.backup.writing.writer import Writer
from petcd.destinations import DestinationError
from petcd.formats.etcd.sieve import SnapshotSieve
from petcd.revisions.session import Session
from petcd.revisions.snapshot import SnapshotStream, auth_in
from petcd.system.coroutines import Clock

# Segments count as having outgrown a base only from this size on, or a small store would get a new
# base every few seconds.
_LEAST_SEGMENT_BYTES = 64 << 20
# A restore reads each record and segment with a request of its own.
_MOST_RECORDS = 10_000
# An open snapshot holds back compaction in petcd, and the growth of the database in etcd. So it
# is given up if the destination takes nothing for this long.
STALL_S = 15.0
_LONGEST_PAUSE_S = 300.0
# Each snapshot costs the source a pass over its store. So the next waits this many times as long.
_REST = 4
_LOOK_S = 0.1
_REPORT_S = 10.0

log = logging.getLogger(__name__)


class Snapshots:
    def __init__(
        self,
        clock: Clock,
        archive: Archive,
        settings: Settings,
        status: Status,
        recorder: Recorder,
        writer: Writer,
    ) -> None:
        self._clock = clock
        self._archive = archive
        self._settings = settings
        self._status = status
        self._recorder = recorder
        self._writer = writer

    async def run(self) -> None:
        while True:
            taken_s = 0.0
            if self._why_base() or self._lacks_passwords():
                taken_s = await retried(self._status, Duty.SNAPSHOT, self._take, _LONGEST_PAUSE_S)
            await asyncio.sleep(max(_REST * taken_s, _LOOK_S))

    def _why_base(self) -> str:
        writer, base = self._writer, self._writer.base
        if not base:
            return "there is none that the segments go on from"
        if base.recipients != self._archive.recipients:
            return "the recipients have changed"
        if writer.segment_bytes > max(base.piece.size_bytes, _LEAST_SEGMENT_BYTES):
            return "the segments have outgrown the last one"
        if writer.next_number - base.record > _MOST_RECORDS:
            return f"{_MOST_RECORDS} segments have followed the last one"
        if unix_ms() - base.point.unix_ms > 1000 * self._settings.retention_s:
            return "the last one is older than the retention"
        return ""

    def _lacks_passwords(self) -> bool:
        return self._recorder.may_have_users and self._recorder.auth[0] > self._passwords_revision

    @property
    def _passwords_revision(self) -> int:
        return self._writer.passwords.auth_revision if self._writer.passwords else 1

    async def _take(self) -> float:
        """Returns how long the source was busy with it."""
        # The source is asked for nothing unless the destination has just taken something.
        await self._writer.flush()
        sieve, writer, began_s = SnapshotSieve(), self._writer, time.monotonic()
        # The member that is dialled next has all that the records before this one have.
        first_record = writer.next_number
        try:
            with closing(await bridged(self._clock, self._session())) as session:
                if cause := self._why_base():
                    log.info("taking a base", extra={"fields": {"cause": cause}})
                    await self._take_base(session, sieve, first_record)
                else:
                    log.info("reading a snapshot for its passwords")
                    async for _ in self._chunks(session, sieve):
                        pass
        finally:
            self._status.snapshot = None
        auth, taken_s = auth_in(sieve.bucket), time.monotonic() - began_s
        if auth.revision > self._passwords_revision:
            file = FileName(writer.line, Kind.PASSWORDS, writer.next_number)
            piece = await self._archive.write(file, auth.SerializeToString())
            writer.passwords = Passwords(piece, auth.revision)
        await writer.flush()
        return taken_s

    async def _session(self) -> Session:
        """With a follower if there is one, since the leader has the most to do."""
        members, _ = await self._recorder.source.members()
        chosen, *others = sorted(members, key=lambda it: it.is_leader)
        for member in others:
            member.session.close()
        return chosen.session

    async def _take_base(self, session: Session, sieve: SnapshotSieve, first_record: int) -> None:
        writer, counted_bytes = self._writer, self._writer.segment_bytes
        await self._archive.destination.discard_unfinished(folder(writer.line, Kind.BASE))
        # A snapshot does not tell its revision. It is at most the source's at its first bytes.
        first_point: asyncio.Task[Point] | None = None

        async def content() -> AsyncGenerator[bytes, None]:
            nonlocal first_point
            async with aclosing(self._chunks(session, sieve)) as chunks:
                async for chunk in chunks:
                    first_point = first_point or asyncio.create_task(self._first_point())
                    yield chunk

        try:
            async with aclosing(content()) as chunks:
                file = FileName(writer.line, Kind.BASE, first_record)
                piece = await self._archive.write(file, chunks)
            assert first_point, "the sieve has passed an empty snapshot"
            point = await first_point
        finally:
            if first_point:
                first_point.cancel()
        # The writer fills in the base's record. It writes the CA anew, so pruning never takes that.
        writer.base = Base(piece, point, first_record, 0, self._archive.recipients)
        writer.ca_content = b""
        writer.segment_bytes -= counted_bytes
        fields = {"file": piece.name, "bytes": piece.size_bytes, "revision": point.revision}
        log.info("took a base", extra={"fields": fields})

    async def _first_point(self) -> Point:
        recorder = self._recorder
        return await retried(
            self._status, Duty.SNAPSHOT, lambda: bridged(self._clock, recorder.begin_base())
        )

    async def _chunks(self, session: Session, sieve: SnapshotSieve) -> AsyncGenerator[bytes, None]:
        loop, reported_s = asyncio.get_running_loop(), time.monotonic()
        self._status.snapshot = 0, 0
        with closing(SnapshotStream(session)) as stream:
            while blobs := await bridged(self._clock, stream.read()):
                sieve.add(chunk := b"".join(blobs))
                self._status.snapshot = stream.done_bytes, stream.total_bytes
                if time.monotonic() - reported_s > _REPORT_S:
                    reported_s = time.monotonic()
                    fields = {"done-bytes": stream.done_bytes, "total-bytes": stream.total_bytes}
                    log.info("reading the snapshot", extra={"fields": fields})
                give_up, given_s = loop.call_later(STALL_S, stream.close), loop.time()
                try:
                    yield chunk
                finally:
                    give_up.cancel()
                if loop.time() - given_s >= STALL_S:
                    raise DestinationError(f"{self._archive} took nothing for {STALL_S:.0f} s")
        sieve.check_digest()
