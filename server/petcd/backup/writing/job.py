"""Runs a continuous backup: chooses the line, and starts each stretch of it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from petcd.api.errors import EtcdError
from petcd.backup.archive import Archive
from petcd.backup.bridge import bridged
from petcd.backup.errors import BackupError, Collision
from petcd.backup.lines import Line, survey
from petcd.backup.points import Point
from petcd.backup.records import FileName, Kind, Position, record_name
from petcd.backup.writing import pruning
from petcd.backup.writing.recorder import Recorder, unix_ms
from petcd.backup.writing.retries import retried
from petcd.backup.writing.settings import Settings
from petcd.backup.writing.snapshots import Snapshots
from petcd.backup.writing.status import Duty, Status
from petcd.backup.writing.writer import Writer
from petcd.destinations import NotFound
from petcd.revisions.errors import Diverged, Overtaken, Replaced
from petcd.revisions.link import Dialer
from petcd.revisions.session import Head
from petcd.revisions.source import Expected, Source
from petcd.system.coroutines import Clock, Work
from petcd.system.tasks import TaskSet, until

# When told to stop, it waits this long for the source's last revisions, and for the destination.
_LAST_REVISIONS_S = 3.0
_LAST_RECORD_S = 15.0
# A writer that has lost a record to another takes over once that has written none for this long.
_QUIET_INTERVALS = 5

log = logging.getLogger(__name__)


class Job:
    def __init__(self, clock: Clock, dialer: Dialer, archive: Archive, settings: Settings) -> None:
        self.status = Status()
        self._clock = clock
        self._dialer = dialer
        self._archive = archive
        self._settings = settings
        self._stretch: tuple[Recorder, Writer] | None = None

    async def run(self) -> None:
        """Runs until it is cancelled. Raises BackupError for a format that is too new."""
        # The lines that the source has left, and the one that it has left a gap in.
        ended: set[int] = set()
        gap_in = 0
        while True:
            recorder, writer = await self._open(ended, gap_in)
            gap_in = 0
            try:
                await self._write(recorder, writer)
            except Overtaken as error:
                log.warning("the backup has a gap", extra={"fields": {"cause": str(error)}})
                gap_in = writer.line
            except (Diverged, Replaced) as error:
                fields = {"line": writer.line, "cause": str(error)}
                log.warning("this line of history has ended", extra={"fields": fields})
                ended |= {writer.line} if isinstance(error, Diverged) else set()
            except Collision as error:
                log.warning("waiting for another writer", extra={"fields": {"cause": str(error)}})
                await self._wait_for_quiet(writer.line, writer.next_number)

    async def finish(self) -> None:
        """Writes all that the source has done so far. Raises BackupError if it cannot."""
        if not self._stretch:
            return
        recorder, writer = self._stretch
        with suppress(TimeoutError, EtcdError):
            await asyncio.wait_for(bridged(self._clock, recorder.catch_up()), _LAST_REVISIONS_S)
        try:
            await asyncio.wait_for(writer.flush(), _LAST_RECORD_S)
        except TimeoutError:
            cause = self.status.errors.get(Duty.DESTINATION, "it does not answer")
            raise BackupError(f"the last revisions are not in the destination: {cause}") from None

    async def _open(self, ended: set[int], gap_in: int) -> tuple[Recorder, Writer]:
        status, archive = self.status, self._archive
        lines = await retried(status, Duty.DESTINATION, partial(survey, archive))
        head = await retried(status, Duty.SOURCE, lambda: bridged(self._clock, self._head()))
        line = _line_of(head, lines, ended)
        tail = line.tail if line else None
        number = line.number if line else max((it.number for it in lines), default=0) + 1
        if tail and gap_in != number:
            position = tail.position
        else:
            seen = Point(head.revision, max(unix_ms(), tail.end.unix_ms if tail else 0))
            position = Position(
                cluster_id=head.cluster_id, term=head.term, revision=head.revision, seen=seen
            )
        endpoints, is_secret = self._settings.endpoints, bool(archive.recipients)
        if tail and bool(tail.recipients) != is_secret:
            # The digests of events are made in another way.
            position = replace(position, events=())
        if not is_secret and any(it.tail and it.tail.recipients for it in lines[-1:]):
            log.warning("this backup was encrypted so far, and goes on in the clear")
        recorder = Recorder(self._clock, self._dialer, endpoints, position, is_secret=is_secret)
        goes_on = bool(line and gap_in != number and _reaches_tail(line))
        writer = Writer(
            archive, self._settings, status, recorder, number, tail, after_gap=not goes_on
        )
        if line and writer.base:
            writer.segment_bytes = _segment_bytes(line, writer.base.first_record)
        status.recorder, status.tail, status.windows = recorder, tail, line.windows if line else []
        status.other_lines = {it.number: it.windows for it in lines if it is not line}
        if status.windows:
            status.safe_ms = status.windows[-1].last.unix_ms
        fields = {"to": str(archive), "line": number, "revision": position.revision}
        log.info("following the source", extra={"fields": fields})
        return recorder, writer

    async def _head(self) -> Head:
        anyone = Expected(self._settings.endpoints, 0, 0, 0)
        with closing(Source(self._clock, self._dialer, lambda: anyone)) as source:
            return (await source.head())[1]

    async def _write(self, recorder: Recorder, writer: Writer) -> None:
        clock, archive, settings, status = self._clock, self._archive, self._settings, self.status
        failure: asyncio.Queue[Exception] = asyncio.Queue()
        writing, others = TaskSet(failure.put_nowait), TaskSet(failure.put_nowait)

        def from_source(duty: Duty, work: Callable[[Callable[[], None]], Work[None]]) -> None:
            on_success = partial(status.succeeded, duty)
            others.start(retried(status, duty, lambda: bridged(clock, work(on_success))))

        self._stretch = recorder, writer
        try:
            writing.start(writer.run())
            from_source(Duty.SOURCE, recorder.follow)
            from_source(Duty.POLL, recorder.poll)
            others.start(Snapshots(clock, archive, settings, status, recorder, writer).run())
            others.start(pruning.run(archive, settings, status, writer))
            error = await failure.get()
            if isinstance(error, EtcdError):
                # What came before the source went another way is still good.
                others.cancel()
                flushed = others.start(writer.flush())
                await until(lambda: flushed.done() or not writing)
            raise error
        finally:
            self._stretch = None
            for tasks in (writing, others):
                tasks.cancel()
            recorder.source.close()
            await asyncio.gather(writing.wait(), others.wait())
            status.errors.clear()

    async def _wait_for_quiet(self, line: int, number: int) -> None:
        """Returns once the record of this number, or of a later one, has been long in coming."""

        async def is_written() -> bool:
            with suppress(NotFound):
                return bool(await self._archive.destination.stat(record_name(line, number)))
            return False

        self.status.is_waiting = True
        while True:
            await asyncio.sleep(_QUIET_INTERVALS * self._settings.interval_s)
            before = number
            while await retried(self.status, Duty.DESTINATION, is_written):
                number += 1
            if number == before:
                self.status.is_waiting = False
                return


def _line_of(head: Head, lines: list[Line], ended: set[int]) -> Line | None:
    """The latest line of this cluster, if it can go on. Following it may yet show otherwise."""
    for line in reversed(lines):
        if line.tail and line.tail.position.cluster_id == head.cluster_id:
            position = line.tail.position
            for damage in line.damage.values():
                log.warning("the backup is damaged", extra={"fields": {"error": str(damage)}})
            is_behind = head.revision < position.revision or head.term < position.term
            is_whole = line.tail.number == line.last_record
            return line if is_whole and not (is_behind or line.number in ended) else None
    return None


def _reaches_tail(line: Line) -> bool:
    return bool(line.windows) and line.windows[-1].last_record == line.last_record


def _segment_bytes(line: Line, first_record: int) -> int:
    parsed = ((FileName.parse(name), size) for name, size in line.files.items())
    return sum(
        size for it, size in parsed if it and it.kind is Kind.SEGMENT and it.number >= first_record
    )
