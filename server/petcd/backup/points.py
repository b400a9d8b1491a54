"""Points in a source's history, and how they are written for people."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Point(NamedTuple):
    """By this time on the backup's clock, the source had reached this revision."""

    revision: int
    unix_ms: int

    def __str__(self) -> str:
        return f"revision {self.revision} at {format_time(self.unix_ms)}"


class Mark(NamedTuple):
    """Each time that the backup asked, from `first_ms` to `last_ms`, this was the revision."""

    revision: int
    first_ms: int
    last_ms: int


class Pin(NamedTuple):
    """A line of history as it was when this record was its last."""

    line: int
    record: int

    def __str__(self) -> str:
        return f"{self.line}/{self.record}"

    @classmethod
    def parse(cls, text: str) -> Self:
        line, _, record = text.partition("/")
        if not (line.isdecimal() and record.isdecimal() and int(line) and int(record)):
            raise ValueError("expected LINE/RECORD, as `petcd backup list` prints it")
        return cls(int(line), int(record))


def format_time(unix_ms: int) -> str:
    moment = _EPOCH + unix_ms * _MILLISECOND
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> int:
    """Raises ValueError. A time without a zone is refused, since a guess could be hours off."""
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text.upper())).tzinfo:
            return (moment.astimezone(UTC) - _EPOCH) // _MILLISECOND
    raise ValueError("expected RFC 3339 with a zone, such as 2027-01-05T10:00:00Z")
