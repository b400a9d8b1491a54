"""Writes each segment, and then commits it with the line's next record.

A record is created only if its name is free. So of two writers, one finds out before it has
changed anything that a restore reads.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from petcd.backup.archive import Archive
from petcd.backup.records import Base, FileName, Kind, Record
from petcd.backup.writing.recorder import SEGMENT_BYTES, Recorder
from petcd.backup.writing.retries import retried
from petcd.backup.writing.settings import Settings
from petcd.backup.writing.status import Duty, Status

# While the source does not change, a record says so once in this many intervals.
_IDLE_INTERVALS = 30
_LOOK_S = 0.05

T = TypeVar("T")


class Writer:
    """Writes one stretch of a line. What its public fields hold goes into the next record."""

    def __init__(
        self,
        archive: Archive,
        settings: Settings,
        status: Status,
        recorder: Recorder,
        line: int,
        tail: Record | None,
        *,
        after_gap: bool,
    ) -> None:
        self._archive = archive
        self._settings = settings
        self._status = status
        self._recorder = recorder
        self._line_id = tail.line_id if tail else secrets.token_hex(8)
        self.line = line
        self.tail = tail
        #: The record that will have what the recorder is gathering.
        self.next_number = tail.number + 1 if tail else 1
        self._stretch = tail.stretch if tail and not after_gap else self.next_number
        self.base: Base | None = tail.base if tail and not after_gap else None
        self.passwords = tail.passwords if tail else None
        self.oldest = tail.oldest if tail else 1
        self.ca = tail.ca if tail and settings.ca else None
        #: What `ca` holds, if this process wrote it.
        self.ca_content = b""
        #: The size of the segments since the latest base was begun.
        self.segment_bytes = 0
        self._wanted = asyncio.Event()
        self._committed = asyncio.Condition()

    async def flush(self) -> None:
        """Returns once all that is here now has been committed."""
        number = self.next_number
        self._wanted.set()
        async with self._committed:
            await self._committed.wait_for(lambda: self.tail and self.tail.number >= number)

    async def run(self) -> None:
        """Raises Collision."""
        cut_s = time.monotonic() - self._settings.interval_s
        while True:
            while not self._is_due(time.monotonic() - cut_s):
                self._note_idle()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), _LOOK_S)
            cut_s = time.monotonic()
            await self._commit()

    def _is_due(self, waited_s: float) -> bool:
        cut, intervals = self._recorder.open, waited_s / self._settings.interval_s
        if self._wanted.is_set() or cut.size_bytes >= SEGMENT_BYTES:
            return True
        return intervals >= 1 if cut.parts else bool(cut.marks) and intervals >= _IDLE_INTERVALS

    def _note_idle(self) -> None:
        cut, status = self._recorder.open, self._status
        if not cut.parts and self.base and self.tail and self.tail.base:
            status.safe_ms = max(status.safe_ms, cut.position.seen.unix_ms)

    async def _commit(self) -> None:
        archive = self._archive
        if self._settings.ca and (content := self._settings.ca()) != self.ca_content:
            self.ca_content, file = content, FileName(self.line, Kind.CA, self.next_number)
            self.ca = await self._persist(partial(archive.write, file, content))
        # Nothing awaits from here to the cut, so a base is never committed before its first point.
        self._wanted.clear()
        number, self.next_number = self.next_number, self.next_number + 1
        if self.base and not self.base.record:
            self.base = replace(self.base, record=number)
        cut = self._recorder.cut()
        draft = partial(
            Record,
            line=self.line,
            line_id=self._line_id,
            number=number,
            previous=self.tail.digest if self.tail else "",
            stretch=self._stretch,
            oldest=self.oldest,
            after=cut.after,
            position=cut.position,
            marks=tuple(cut.marks),
            base=self.base,
            passwords=self.passwords,
            ca=self.ca,
            recipients=archive.recipients,
        )
        content, file = b"".join(cut.parts), FileName(self.line, Kind.SEGMENT, number)
        cut.parts.clear()
        segment = await self._persist(partial(archive.write, file, content))
        record = draft(segment=segment)
        await self._persist(partial(archive.commit, record))
        self.segment_bytes += segment.size_bytes
        self._status.committed(record)
        async with self._committed:
            self.tail = record
            self._committed.notify_all()

    async def _persist(self, work: Callable[[], Awaitable[T]]) -> T:
        return await retried(self._status, Duty.DESTINATION, work)
