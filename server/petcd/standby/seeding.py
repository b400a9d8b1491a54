"""Brings the standby up to a snapshot of the source, through its own log.

The first seeding, one that a new leader takes up, and one after the source has compacted past the
standby all work alike. What the store has is compared with the snapshot, the keys that have gone
since are deleted, and the later versions are added. Nothing is wiped, so a standby that has writes
which a restored source lacks keeps them.
"""

from collections.abc import Iterator
from contextlib import closing
from heapq import merge
from itertools import dropwhile, takewhile

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.api.pb.revisions_pb2 import Change
from petcd.api.pb.state_pb2 import SkippedRevisions, StandbyStep
from petcd.formats.etcd.schema import Version
from petcd.formats.etcd.snapshot_file import SnapshotSummary
from petcd.rare_paths import mark
from petcd.revisions import leases
from petcd.revisions.batches import Batch, Batcher
from petcd.revisions.errors import Diverged, Restored
from petcd.revisions.snapshot import FetchedSnapshot
from petcd.standby.context import Context
from petcd.state.mvcc.layout import CREATE, RECORD
from petcd.storage.protocols import DISK_RESERVE_BYTES
from petcd.system.coroutines import Task

# The deletion of a key that has gone gets a place from here on, which no real change has.
_GONE_PLACE = 1 << 30
_COMPARED_VERSIONS = 1000
_COMPARED_BYTES = 2 << 20


class Seeding:
    def __init__(self, context: Context) -> None:
        self._context = context
        # The stage, the bytes done and their total. Other threads set it.
        self.progress: tuple[str, int, int] | None = None

    def _note(self, stage: str, done_bytes: int, total_bytes: int) -> None:
        self.progress = stage, done_bytes, total_bytes

    async def run(self) -> None:
        """Raises Diverged, and then has changed nothing, if the source's history is another."""
        context = self._context
        try:
            with closing(FetchedSnapshot(context.runtime, context.scratch_dir, self._note)) as file:
                # The store will take about as much room as the file does.
                await fetch(context, file, copies=2 if context.store.revision == 1 else 1)
                summary = await file.read(file.summarise)
                after = context.store.revision
                gone = await self._compare(file, summary, after)
                await context.commit(StandbyStep(begin_seeding=after))
                await self._load(file, summary, after, gone)
        finally:
            self.progress = None

    async def _compare(
        self, file: FetchedSnapshot, summary: SnapshotSummary, after: int
    ) -> set[bytes]:
        """Returns our keys that were deleted in revisions that the source has compacted."""
        if summary.revision < after or any(after in it for it in summary.skipped):
            raise Restored(f"the source's snapshot lacks revision {after}")
        if after == 1:
            return set()
        mark("standby: seeds again")
        store, horizon = self._context.store, max(summary.compacted, after)
        gone = set(store.index.records)
        all_versions = file.versions("comparing", summary)
        versions = takewhile(lambda it: it.revision <= horizon, all_versions)
        # A key may have several versions to compare. The last one decides.
        differing: set[bytes] = set()
        while some := await file.read(lambda: _some(versions)):
            for version in some:
                self._compare_version(version, summary, after, gone, differing)
        if lacking := differing or (gone if summary.compacted <= after else None):
            raise Restored(
                f"the source lacks the standby's last change of the key {min(lacking)[:200]!r}"
            )
        return gone

    def _compare_version(
        self,
        version: Version,
        summary: SnapshotSummary,
        after: int,
        gone: set[bytes],
        differing: set[bytes],
    ) -> None:
        context, (revision, _, deleted, kv) = self._context, version
        is_whole = not context.standby.is_seeding
        if not kv.key:
            is_skip = any(it.stop == revision for it in summary.skipped)
            if revision > after and is_whole and not is_skip:
                raise Diverged(f"the source was restored, and its revision moved to {revision}")
            return
        record = context.store.index.records.get(kv.key)
        goes_on = record is not None and RECORD.unpack(record)[CREATE] == kv.create_revision
        if revision <= after:
            own = KeyValue.FromString(unframed(context.store.field(record))) if record else None
            is_same = own == (None if deleted else kv)
        else:
            is_same = goes_on or deleted or kv.create_revision > after or not is_whole
        (differing.discard if is_same else differing.add)(kv.key)
        # A deletion that the snapshot still has must not be made twice.
        if goes_on or (deleted and revision > after):
            gone.discard(kv.key)
        elif record:
            gone.add(kv.key)

    async def _load(
        self, file: FetchedSnapshot, summary: SnapshotSummary, after: int, gone: set[bytes]
    ) -> None:
        context = self._context
        # The users come first, so that no key is ever without its protection.
        await context.write(Change(auth=await file.read(file.auth)))
        for change in leases.changes(await file.read(file.lease_ttls)):
            await context.write(change)
        bumps: list[int] = []
        changes = _changes(_without_bumps(file.versions("loading", summary), bumps), after, gone)

        def read_ahead() -> Task[Change | None]:
            return Task(context.runtime, file.read(lambda: next(changes, None)))

        reading = read_ahead()
        try:
            while batch := await reading:
                reading = read_ahead()
                await context.write(batch)
        finally:
            reading.cancel()
        skipped = (SkippedRevisions.Range(start=it.start, stop=it.stop) for it in summary.skipped)
        seeded = StandbyStep.Seeded(
            after=context.store.revision,
            revision=summary.revision,
            compacted=summary.compacted,
            skipped=SkippedRevisions(ranges=skipped),
            unix_s=int(context.runtime.unix_s()),
            bumps=bumps,
        )
        await context.commit(StandbyStep(seeded=seeded))


async def fetch(context: Context, file: FetchedSnapshot, copies: int = 1) -> None:
    """Fetches a snapshot that has all that the standby has, if the disk has room for `copies`."""
    session, head = await context.source.head()
    await context.see(head)
    with closing(await context.source.dial(session.endpoint)) as own:
        await file.fetch(own, (context.disk.free_bytes() - DISK_RESERVE_BYTES) // copies)


def _some(versions: Iterator[Version]) -> list[Version]:
    some, size_bytes = [], 0
    for version in versions:
        some.append(version)
        size_bytes += version.kv.ByteSize()
        if len(some) >= _COMPARED_VERSIONS or size_bytes >= _COMPARED_BYTES:
            break
    return some


def _without_bumps(versions: Iterator[Version], bumps: list[int]) -> Iterator[Version]:
    """Notes the revisions of the empty records in `bumps`."""
    for version in versions:
        if version.kv.key:
            yield version
        else:
            bumps.append(version.revision)


def _changes(versions: Iterator[Version], after: int, gone: set[bytes]) -> Iterator[Change]:
    """The keys that have gone are deleted in the first new revision, which is compacted anyway."""
    batcher = Batcher(after)
    later = dropwhile(lambda it: it.revision <= after, versions)
    places = enumerate(sorted(gone), _GONE_PLACE)
    deletions = (Version(after + 1, place, True, KeyValue(key=key)) for place, key in places)
    for revision, place, deleted, kv in merge(later, deletions, key=lambda it: it[:2]):
        kv.mod_revision = revision
        event = Event(type=Event.DELETE if deleted else Event.PUT, kv=kv)
        batcher.add(event.SerializeToString(), revision, place)
        yield from map(Batch.change, batcher.take(whole=False))
    yield from map(Batch.change, batcher.take(whole=True))
