"""Deletes what no point inside the retention needs."""

import asyncio
import logging

from petcd.backup.archive import Archive
from petcd.backup.lines import Line, survey
from petcd.backup.records import FileName, Kind, folder
from petcd.backup.writing.recorder import unix_ms
from petcd.backup.writing.retries import retried
from petcd.backup.writing.settings import Settings
from petcd.backup.writing.status import Duty, Status
from petcd.backup.writing.writer import Writer

_LONGEST_REST_S = 3600.0
_AT_ONCE = 8

log = logging.getLogger(__name__)


async def run(archive: Archive, settings: Settings, status: Status, writer: Writer) -> None:
    rest_s = min(settings.retention_s / 4, _LONGEST_REST_S)
    while True:
        await retried(
            status, Duty.PRUNING, lambda: _prune(archive, settings, status, writer), rest_s
        )
        await asyncio.sleep(rest_s)


async def _prune(archive: Archive, settings: Settings, status: Status, writer: Writer) -> None:
    horizon_ms = unix_ms() - int(1000 * settings.retention_s)
    # Nothing is deleted before this line can restore the whole retention.
    if not status.windows or status.windows[0].first.unix_ms > horizon_ms:
        return
    lines = {it.number: it for it in await survey(archive)}
    own = lines.get(writer.line)
    if not own or not (kept := own.base_at(horizon_ms)):
        return
    if kept.first_record > writer.oldest:
        # Readers learn of it first, so that they can tell what was pruned from what was lost.
        writer.oldest = kept.first_record
        await writer.flush()
        status.forget_before(kept)
    await _delete(archive, _names(own, below=writer.oldest))
    for line in lines.values():
        # Another cluster may write its own line here, and then its last record is recent.
        if line.number < own.number and line.tail and line.tail.end.unix_ms < horizon_ms:
            status.other_lines.pop(line.number, None)
            await _delete(archive, _names(line, below=line.last_record + 2))
            for kind in Kind:
                await archive.destination.discard_unfinished(folder(line.number, kind))


def _names(line: Line, below: int) -> list[str]:
    """The oldest first, and a record after its files, so that the next pruning can finish this."""
    parsed = ((FileName.parse(name), name) for name in line.files)
    found = ((it.number, it.kind is Kind.RECORD, name) for it, name in parsed if it)
    return [name for number, _, name in sorted(found) if number < below]


async def _delete(archive: Archive, names: list[str]) -> None:
    for start in range(0, len(names), _AT_ONCE):
        await asyncio.gather(*map(archive.destination.delete, names[start : start + _AT_ONCE]))
    if names:
        log.info("pruned the backup", extra={"fields": {"files": len(names), "last": names[-1]}})
