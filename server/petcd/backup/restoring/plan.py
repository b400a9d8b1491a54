"""Finds the line, the base and the segments that a restore needs. It reads only records."""

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from petcd.backup.archive import Archive
from petcd.backup.errors import BackupError, Damaged
from petcd.backup.lines import Line, Stretch, survey
from petcd.backup.points import Mark, Pin, Point, format_time
from petcd.backup.records import Base, Piece, Record

# The backup asks where the source stands once a second, and ten times while it changes. A time
# that lies further than this behind an answer was not watched.
UNWATCHED_MS = 3000
_RECORDS_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class Target:
    """With neither `revision` nor `unix_ms`, it is the latest point."""

    revision: int = 0
    unix_ms: int | None = None
    line: int = 0
    pin: Pin | None = None

    @property
    def is_latest(self) -> bool:
        return not self.revision and self.unix_ms is None

    def covers(self, point: Point) -> bool:
        """Whether the point is at or before the target."""
        if self.unix_ms is not None:
            return point.unix_ms <= self.unix_ms
        return point.revision <= (self.revision or math.inf)

    def is_within(self, end: Point) -> bool:
        if self.unix_ms is not None:
            return self.unix_ms <= end.unix_ms
        return self.revision <= end.revision

    def __str__(self) -> str:
        if self.unix_ms is not None:
            return format_time(self.unix_ms)
        return f"revision {self.revision}" if self.revision else "the latest point"


@dataclass(frozen=True)
class Step:
    """What a restore needs of one record."""

    number: int
    segment: Piece
    end: Point
    auth_revision: int


@dataclass
class Plan:
    line: Line
    stretch: Stretch
    base: Base
    target: Target
    steps: list[Step] = field(default_factory=list)
    #: The last mark at or before the target, and the first after it.
    before: Mark | None = None
    after: Mark | None = None
    #: What ended `steps` early.
    damage: Damaged | None = None

    @property
    def pin(self) -> Pin:
        return Pin(self.line.number, self.line.last_record)

    @property
    def has_revision(self) -> bool:
        """Whether the target is a revision, and `steps` have it. Later ones could add no key."""
        usable = (it for it in self.steps[-1:] if it.number >= self.base.record)
        return any(0 < self.target.revision <= it.end.revision for it in usable)

    def end_before(self, step: Step, damage: Damaged) -> None:
        self.steps, self.damage = self.steps[: self.steps.index(step)], damage
        if self.before and self.steps and self.before.last_ms > self.steps[-1].end.unix_ms:
            self.before = self.before._replace(last_ms=self.steps[-1].end.unix_ms)

    def point(self) -> Point:
        """The revision to restore, and the last time that the source was seen no further on."""
        target, before, end = self.target, self.before, self.steps[-1].end
        if not (self.after or target.is_within(end)):
            raise not_held(target, [self.line])
        if target.unix_ms is None:
            seen_ms = before.last_ms if before else self.base.point.unix_ms
            return Point(target.revision or end.revision, seen_ms)
        assert before, (target, self.base)
        point = Point(before.revision, min(before.last_ms, target.unix_ms))
        is_unwatched = target.unix_ms - point.unix_ms > UNWATCHED_MS
        if is_unwatched and self.after and self.after.revision > before.revision:
            later = Point(self.after.revision, self.after.first_ms)
            raise BackupError(
                f"the backup did not see the source at {target}, but only {point} and {later}. It "
                "has every revision between them, but not their times: choose one with --revision"
            )
        return point

    def is_unwatched_after(self, point: Point) -> bool:
        """Whether the backup's next answer after the point came late."""
        if self.before and self.before.last_ms > point.unix_ms:
            return False
        return bool(self.after and self.after.first_ms - point.unix_ms > UNWATCHED_MS)

    def refusal(self, damage: Damaged) -> BackupError:
        """`steps` must end before the damage."""
        reached = self.steps[-1].number if self.steps else 0
        if self.steps and any(it.record <= reached for it in self.stretch.bases):
            ends = [(reached, self.steps[-1].end)]
        else:
            windows = self.line.windows
            ends = [
                (it.last_record, it.last) for it in windows if it.last_record < self.base.record
            ]
        way_out = "No point before it can be restored"
        if ends:
            pin, end = Pin(self.line.number, ends[-1][0]), ends[-1][1]
            way_out = f"The latest point before it is {end}: restore that with --pin {pin}"
        return BackupError(f"cannot restore {self.target}: {damage}. {way_out}")


def not_held(target: Target, lines: list[Line]) -> BackupError:
    held = [f"line {line.number} {window}" for line in lines for window in line.windows]
    return BackupError(f"the backup does not hold {target}. It has {'; '.join(held) or 'nothing'}")


async def choose_line(archive: Archive, target: Target) -> tuple[Line, list[str]]:
    """Returns it with any warnings."""
    lines = await survey(archive, target.pin)
    if not lines:
        raise BackupError(f"{archive} holds no continuous backup")
    if target.line and not (lines := [it for it in lines if it.number == target.line]):
        raise BackupError(f"--line {target.line}: {archive} has no such line")
    holding = [it for it in lines if _may_hold(it, target)]
    if not holding:
        raise not_held(target, lines)
    line, warnings = holding[-1], []
    if not line.bases:
        damage = next(iter(line.damage.values()))
        raise BackupError(f"cannot restore {target}: {damage}. Nothing of its line can be restored")
    if target.is_latest:
        # Lines that were written at the same time are of two clusters, and neither is the later.
        began_ms = line.bases[0].point.unix_ms
        holding = [
            it for it in holding if it is line or (it.tail and it.tail.end.unix_ms > began_ms)
        ]
        if line is not lines[-1] or line.stretches[-1].last_record < line.last_record:
            warnings.append("the backup went on after this point, but has no base for that part")
    if len(holding) > 1:
        numbers = " and ".join(str(it.number) for it in holding)
        raise BackupError(
            f"lines {numbers} are different histories, and each has {target}. Choose one with "
            "--line; `petcd backup list` shows them"
        )
    return line, warnings


def _may_hold(line: Line, target: Target) -> bool:
    if not line.bases:
        return target.is_latest and bool(line.damage)
    assert line.tail
    is_open_ended = line.tail.number < line.last_record
    return target.covers(line.bases[0].point) and (is_open_ended or target.is_within(line.tail.end))


async def plans(line: Line, target: Target) -> AsyncGenerator[Plan, None]:
    """From the latest base before the target, and then from each earlier one without a gap."""
    stretch = [it for it in line.stretches if target.covers(it.bases[0].point)][-1]
    for base in reversed(stretch.bases):
        if target.covers(base.point):
            plan = Plan(line, stretch, base, target)
            try:
                await _find_steps(plan)
            except Damaged as error:
                plan.damage = error
            yield plan


async def _find_steps(plan: Plan) -> None:
    target = plan.target
    async with aclosing(
        chain(plan.line, plan.base.first_record, plan.stretch.last_record)
    ) as found:
        async for record in found:
            step = Step(record.number, record.segment, record.end, record.position.auth_revision)
            plan.steps.append(step)
            for mark in record.marks:
                if target.covers(Point(mark.revision, mark.first_ms)):
                    plan.before = mark
                else:
                    plan.after = plan.after or mark
            is_seen = target.unix_ms is not None and target.is_within(record.end)
            if (plan.after or is_seen) and record.number >= plan.base.record:
                return


async def chain(line: Line, first: int, last: int) -> AsyncGenerator[Record, None]:
    """Raises Damaged at the first record that is not the one that was written after the last."""
    previous = None
    for start in range(first, last + 1, _RECORDS_AT_ONCE):
        numbers = range(start, min(start + _RECORDS_AT_ONCE, last + 1))
        for record in await asyncio.gather(*map(line.read, numbers), return_exceptions=True):
            if isinstance(record, BaseException):
                raise record
            if previous and record.previous != previous.digest:
                raise Damaged(record.name, f"was not written after this {previous.name}")
            yield (previous := record)
