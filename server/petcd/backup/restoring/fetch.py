"""Copies what a restore needs to scratch files, and checks all of it before any is used."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from google.protobuf.message import DecodeError

from petcd.api.pb.backup_pb2 import Segment
from petcd.backup.archive import Archive
from petcd.backup.errors import BackupError, Damaged
from petcd.backup.lines import Line
from petcd.backup.points import Pin, Point, format_time
from petcd.backup.records import FileName, Kind
from petcd.backup.restoring.observed import Observed
from petcd.backup.restoring.plan import Plan, Step, Target, choose_line, plans
from petcd.backup.restoring.replayed import Replayed, Spool
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd.snapshot_file import Progress, SnapshotFile, unreported

_SEGMENTS_AT_ONCE = 16
_BYTES_AT_ONCE = 16 << 20


@dataclass(frozen=True)
class Fetched:
    file: Replayed
    point: Point
    #: With this, the same target gives the same state, however the backup grows.
    pin: Pin
    #: The CA's certificates and key in PEM, if they were asked for.
    ca: bytes
    #: Reading `file` may add to them.
    warnings: list[str]


@contextmanager
def fetched(
    archive: Archive,
    target: Target,
    scratch_dir: Path,
    progress: Progress,
    *,
    with_ca: bool = False,
) -> Iterator[Fetched]:
    """Blocks. Raises BackupError, DestinationError or OSError."""
    with ExitStack() as stack:
        # They hold every secret of the source. Without a name, not even a crash leaves them.
        base, spool = (stack.enter_context(tempfile.TemporaryFile(dir=scratch_dir)) for _ in "12")
        try:
            yield asyncio.run(_fetch(archive, target, base, Spool(spool), progress, with_ca))
        except (BadSnapshot, DecodeError) as error:
            raise BackupError(f"the backup is as it was written, but unusable: {error}") from None


async def _fetch(
    archive: Archive,
    target: Target,
    base: IO[bytes],
    spool: Spool,
    progress: Progress,
    with_ca: bool,
) -> Fetched:
    progress("reading the records", 0, 0)
    line, warnings = await choose_line(archive, target)
    ca = await _ca(line) if with_ca else b""
    plan = await _fetch_base(line, target, base, progress, warnings)
    observed = Observed(plan, SnapshotFile(Path(), base.fileno(), unreported))
    await _fetch_segments(plan, spool, observed, progress)
    if plan.damage:
        if not plan.has_revision:
            raise plan.refusal(plan.damage)
        warnings.append(f"{plan.damage}, so later changes of users and leases may be left out")
    point = plan.point()
    if plan.is_unwatched_after(point):
        warnings.append(
            f"the backup did not see the source for a while after {format_time(point.unix_ms)}. "
            "The keys are exact. Users, roles and leases without keys are as they were then"
        )
    try:
        await observed.find_passwords()
    except Damaged as error:
        # Up to the last record with the base's own users, no such file is needed.
        plan.steps = [it for it in plan.steps if it.auth_revision <= observed.base_auth.revision]
        raise plan.refusal(error) from None
    observed.warnings[:0] = warnings
    file = Replayed(base.fileno(), spool, observed, point.revision, progress)
    return Fetched(file, point, plan.pin, ca, observed.warnings)


async def _ca(line: Line) -> bytes:
    """The latest, whatever the target, since the clients' certificates are of today."""
    piece = line.tail.ca if line.tail else None
    # If the backup went on without the CA, which may have been lost, an earlier record names it.
    written = (it.number for it in map(FileName.parse, line.files) if it and it.kind is Kind.CA)
    for number in sorted((it for it in written if it <= line.last_record), reverse=True):
        piece = piece or (await line.read(number)).ca
    if not piece:
        raise BackupError(f"line {line.number} has no CA; `petcd backup run` was not given one")
    return await line.archive.read_bytes(piece)


async def _fetch_base(
    line: Line, target: Target, file: IO[bytes], progress: Progress, warnings: list[str]
) -> Plan:
    """If a base is damaged, an earlier one and more segments give the same state."""
    damages: list[Damaged] = []
    async for plan in plans(line, target):
        if not plan.damage:
            plan.point()  # A target that is not there is refused before the long download.
        file.seek(0)
        file.truncate()
        piece = plan.base.piece
        try:
            async with aclosing(line.archive.read(piece)) as chunks:
                async for chunk in chunks:
                    file.write(chunk)
                    progress("fetching the base", file.tell(), piece.size_bytes)
        except Damaged as error:
            damages.append(error)
            continue
        file.flush()
        warnings += [f"{it}, so an earlier base is used" for it in damages]
        return plan
    plan.steps.clear()
    raise plan.refusal(damages[0])


async def _fetch_segments(plan: Plan, spool: Spool, observed: Observed, progress: Progress) -> None:
    """At a damaged one, it ends the plan's steps."""
    done_bytes, total_bytes = 0, sum(it.segment.size_bytes for it in plan.steps)
    for steps in _batches(plan.steps):
        reads = (plan.line.archive.read_bytes(it.segment) for it in steps)
        contents = await asyncio.gather(*reads, return_exceptions=True)
        for step, content in zip(steps, contents, strict=True):
            if isinstance(content, Damaged):
                plan.end_before(step, content)
                return
            if isinstance(content, BaseException):
                raise content
            observed.add(Segment.FromString(content))
            spool.add(content)
            done_bytes += step.segment.size_bytes
        progress("fetching the segments", done_bytes, total_bytes)


def _batches(steps: list[Step]) -> Iterator[list[Step]]:
    batch: list[Step] = []
    for step in steps:
        batch.append(step)
        size_bytes = sum(it.segment.size_bytes for it in batch)
        if len(batch) == _SEGMENTS_AT_ONCE or size_bytes >= _BYTES_AT_ONCE:
            yield batch
            batch = []
    yield batch
