"""What a destination holds: its lines of history, their bases, and what each can restore.

It takes one listing, and reads about one record for each base. So it sees which files are missing,
but not what has been altered inside a segment or a base.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from petcd.backup.archive import Archive
from petcd.backup.errors import BackupError, Damaged
from petcd.backup.points import Pin, Point
from petcd.backup.records import Base, FileName, Kind, Record


@dataclass(frozen=True)
class Window:
    """Every revision from `first` to `last` can be restored."""

    first: Point
    last: Point
    stretch: int
    last_record: int

    def __str__(self) -> str:
        return f"from {self.first} to {self.last}"


@dataclass(frozen=True)
class Stretch:
    """Records that follow the source without a gap. It has at least one base, the oldest first."""

    first_record: int
    last_record: int
    bases: list[Base]


@dataclass
class Line:
    archive: Archive
    number: int
    #: The size of each file, by its name.
    files: dict[str, int]
    #: The last record that there is evidence of, and the last that can be read.
    last_record: int = 0
    tail: Record | None = None
    stretches: list[Stretch] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    damage: dict[str, Damaged] = field(default_factory=dict)
    _id: str = ""
    _records: list[int] = field(default_factory=list)

    @property
    def bases(self) -> list[Base]:
        return [base for stretch in self.stretches for base in stretch.bases]

    def base_at(self, unix_ms: int) -> Base | None:
        """The latest base that is there, and whose first point is no later than this."""
        whole = (it for it in reversed(self.bases) if it.piece.name not in self.damage)
        return next((it for it in whole if it.point.unix_ms <= unix_ms), None)

    async def read(self, number: int) -> Record:
        """Raises Damaged."""
        record = await self.archive.read_record(self.number, number)
        if self._id not in ("", record.line_id):
            raise Damaged(record.name, "belongs to another backup")
        return record

    async def load(self, pin: Pin | None = None) -> None:
        numbers: dict[Kind, set[int]] = defaultdict(set)
        for parsed in filter(None, map(FileName.parse, self.files)):
            numbers[parsed.kind].add(parsed.number)
        # A segment is written before its record, so the last one may have none.
        evident = [*numbers[Kind.RECORD], *(it - 1 for it in numbers[Kind.SEGMENT])]
        self.last_record = pin.record if pin else max(evident, default=0)
        listed = {it for it in numbers[Kind.RECORD] if it <= self.last_record}
        self._records = sorted((listed | {self.last_record}) - {0})
        await self._find_id()
        self.tail = await self._at_or_before(self.last_record)
        if self.tail:
            await self._find_stretches(self.tail)
            await self._find_windows(numbers[Kind.RECORD] & numbers[Kind.SEGMENT])

    async def _find_id(self) -> None:
        """Any one record may have been copied here from another backup, so three are asked."""
        records, votes = self._records, Counter[str]()
        for number in dict.fromkeys(records[:1] + records[len(records) // 2 :][:1] + records[-1:]):
            with suppress(Damaged):
                votes[(await self.read(number)).line_id] += 1
        self._id = max(votes, key=votes.__getitem__, default="")

    async def _at_or_before(self, number: int, oldest: int = 1) -> Record | None:
        records = self._records
        for position in reversed(
            range(bisect_left(records, oldest), bisect_right(records, number))
        ):
            try:
                return await self.read(records[position])
            except Damaged as error:
                self.damage[error.name] = error
        return None

    async def _find_stretches(self, tail: Record) -> None:
        end: Record | None = tail
        last_record = self.last_record
        while end:
            bases: list[Base] = []
            record: Record | None = end
            while record and record.base and record.base.first_record >= tail.oldest:
                bases.insert(0, record.base)
                before = min(record.base.record, record.number) - 1
                record = await self._at_or_before(before, max(end.stretch, tail.oldest))
            if bases:
                self.stretches.insert(0, Stretch(end.stretch, last_record, bases))
            last_record = min(end.stretch, end.number) - 1
            end = await self._at_or_before(last_record, tail.oldest)

    async def _find_windows(self, listed: set[int]) -> None:
        for stretch in self.stretches:
            reached = 0
            for base in stretch.bases:
                if not await self._is_there(base):
                    continue
                is_apart = base.first_record > reached + 1 or not reached
                reached = max(reached, base.first_record - 1)
                while reached < stretch.last_record and await self._is_whole(reached + 1, listed):
                    reached += 1
                if not (is_apart or self.windows[-1].last_record < reached):
                    continue
                if not (end := await self._at_or_before(reached, base.record)):
                    reached = 0
                    continue
                window = Window(base.point, end.end, stretch.first_record, end.number)
                if not is_apart:
                    window = replace(window, first=self.windows.pop().first)
                self.windows.append(window)

    async def _is_there(self, base: Base) -> bool:
        try:
            if self.files.get(base.piece.name) != base.piece.size_bytes:
                await self.archive.check_size(base.piece)
        except Damaged as error:
            self.damage[error.name] = error
            return False
        return True

    async def _is_whole(self, number: int, listed: set[int]) -> bool:
        """A listing can miss a file that is written meanwhile, so what it lacks is asked for."""
        try:
            if number not in listed:
                await self.archive.check_size((await self.read(number)).segment)
        except Damaged as error:
            self.damage[error.name] = error
            return False
        return True


async def survey(archive: Archive, pin: Pin | None = None) -> list[Line]:
    """All lines, the oldest first. With `pin`, only its line."""
    files: dict[int, dict[str, int]] = defaultdict(dict)
    for name, size_bytes in (await archive.sizes()).items():
        if (parsed := FileName.parse(name)) and (not pin or parsed.line == pin.line):
            files[parsed.line][name] = size_bytes
    if pin and not files:
        raise BackupError(f"--pin {pin}: {archive} has no line {pin.line}")
    lines = [Line(archive, number, files[number]) for number in sorted(files)]
    for line in lines:
        await line.load(pin)
    # A writer that stopped before its first record has left no line.
    return [line for line in lines if line.last_record]
