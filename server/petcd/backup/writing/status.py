"""How a running backup is doing, for its log, its metrics and its JSON page."""

import logging
from dataclasses import dataclass, field, replace
from enum import StrEnum

from petcd.backup.lines import Window
from petcd.backup.records import Base, Record
from petcd.backup.writing.recorder import Recorder, unix_ms

log = logging.getLogger(__name__)


class Duty(StrEnum):
    """Each fails, and is tried again, by itself."""

    SOURCE = "source"
    POLL = "poll"
    DESTINATION = "destination"
    SNAPSHOT = "snapshot"
    PRUNING = "pruning"


@dataclass
class Status:
    recorder: Recorder | None = None
    tail: Record | None = None
    #: Those of the line that is being written.
    windows: list[Window] = field(default_factory=list)
    #: Those of the other lines, by line, as they were when this one was opened.
    other_lines: dict[int, list[Window]] = field(default_factory=dict)
    #: Whether another writer has the line.
    is_waiting: bool = False
    #: The bytes done and in all, of a snapshot under way.
    snapshot: tuple[int, int] | None = None
    errors: dict[Duty, str] = field(default_factory=dict)
    #: The destination has all that the source had done by this time.
    safe_ms: int = field(default_factory=unix_ms)

    @property
    def lag_s(self) -> float:
        return max(unix_ms() - self.safe_ms, 0) / 1000

    @property
    def source_revision(self) -> int:
        return self.recorder.source.expected().revision if self.recorder else 0

    def committed(self, record: Record) -> None:
        self.tail = record
        if not record.base:
            return
        self.safe_ms = max(self.safe_ms, record.end.unix_ms)
        window = Window(record.base.point, record.end, record.stretch, record.number)
        if self.windows and self.windows[-1].stretch == record.stretch:
            window = replace(window, first=self.windows.pop().first)
        self.windows.append(window)

    def forget_before(self, oldest: Base) -> None:
        kept = [it for it in self.windows if it.last_record >= oldest.record]
        self.windows = [replace(it, first=max(it.first, oldest.point)) for it in kept]

    def failed(self, duty: Duty, error: Exception) -> None:
        if self.errors.get(duty) != str(error):
            fields = {"duty": duty, "error": str(error)}
            log.warning("the backup is held up; trying again", extra={"fields": fields})
        self.errors[duty] = str(error)

    def succeeded(self, duty: Duty) -> None:
        if self.errors.pop(duty, None) is not None:
            log.info("the backup goes on", extra={"fields": {"duty": duty}})
