"""Rehearses a restore in scratch space, and compares the result with the running source."""

import asyncio
import hashlib
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from petcd.api import errors
from petcd.api.encoding import unframed
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.span import Span
from petcd.backup.archive import Archive
from petcd.backup.bridge import bridged
from petcd.backup.errors import BackupError
from petcd.backup.lines import survey
from petcd.backup.points import Pin, Point
from petcd.backup.restoring.fetch import fetched
from petcd.backup.restoring.plan import Target
from petcd.formats.etcd.snapshot_file import Progress
from petcd.member.restore.database_import import DatabaseImport
from petcd.revisions.link import Dialer
from petcd.revisions.session import Session
from petcd.revisions.source import Expected, Source
from petcd.state.machine import StateMachine
from petcd.state.mvcc.store import Store
from petcd.state.mvcc.view import HistoryView
from petcd.state.slices import finish
from petcd.storage.rocks.database import Rocks
from petcd.system.coroutines import Clock

_HASH_TIMEOUT_S = 600.0
_PAGE_KEYS = 200
# If the source has compacted past the backup, the backup gets this many seconds to catch up.
_ATTEMPTS = 10


@dataclass(frozen=True)
class Witness:
    """What the source says of a point of the backup. It is asked first, since it may compact."""

    pin: Pin
    revision: int
    endpoint: str
    #: HashKV's compacted revision. With None, `hash` is of the keys alone, without their history.
    compacted: int | None
    hash: int


@dataclass(frozen=True)
class Verdict:
    witness: Witness
    point: Point
    keys: int
    hash: int
    warnings: list[str]


async def ask_source(
    clock: Clock, dialer: Dialer, endpoints: tuple[str, ...], archive: Archive
) -> Witness:
    source = Source(clock, dialer, lambda: Expected(endpoints, 0, 0, 0))
    for _ in range(_ATTEMPTS):
        lines = await survey(archive)
        members, _ = await bridged(clock, source.members())
        try:
            # Hashing stalls the writes of Go etcd's member, so a follower is asked.
            session, head, _ = min(members, key=lambda it: it.is_leader)
            own = [it for it in lines if it.tail and it.tail.position.cluster_id == head.cluster_id]
            if not (own and own[-1].stretches and own[-1].tail):
                raise BackupError(
                    f"{archive} has nothing to restore of cluster {head.cluster_id:x}"
                )
            line, revision = own[-1], own[-1].tail.end.revision
            with suppress(errors.Compacted):
                pin = Pin(line.number, line.last_record)
                return await bridged(clock, _witness(session, pin, revision))
        except errors.FutureRev:
            raise BackupError(
                f"the source is behind the backup's revision {revision}. It must have been restored"
            ) from None
        finally:
            for member in members:
                member.session.close()
        await asyncio.sleep(1)
    raise BackupError(
        f"the backup is behind: the source has compacted its last revision, {revision}"
    )


async def _witness(session: Session, pin: Pin, revision: int) -> Witness:
    # At the compacted revision itself, etcd refuses HashKV or answers it from a cache.
    probe = pb.RangeRequest(key=b"\0", revision=max(revision - 1, 1), count_only=True)
    with suppress(errors.Compacted):
        await session.call("KV.Range", probe)
        request = pb.HashKVRequest(revision=revision)
        found = await session.call("Maintenance.HashKV", request, _HASH_TIMEOUT_S)
        if found.compact_revision < revision:
            return Witness(pin, revision, session.endpoint, found.compact_revision, found.hash)
    digest = _KeyDigest()
    page = pb.RangeRequest(key=b"\0", range_end=b"\0", revision=revision, limit=_PAGE_KEYS)
    while kvs := (await session.call("KV.Range", page, _HASH_TIMEOUT_S)).kvs:
        digest.add(kvs)
        page.key = kvs[-1].key + b"\0"
    return Witness(pin, revision, session.endpoint, None, digest.value)


def rehearse(archive: Archive, witness: Witness, scratch_dir: Path, progress: Progress) -> Verdict:
    """Blocks. It loads the store as a restore does, and opens it as a member does."""
    with (
        tempfile.TemporaryDirectory(prefix="petcd-verify-", dir=scratch_dir) as directory,
        fetched(archive, Target(pin=witness.pin), scratch_dir, progress) as found,
        closing(Rocks(Path(directory), lambda _: None, create=True)) as database,
    ):
        if found.point.revision != witness.revision:
            raise BackupError(f"the backup cannot restore beyond {found.point}: it lacks a base")
        DatabaseImport(found.file, None, 0).fill(finish(StateMachine.load(database)))
        progress("hashing", 0, 0)
        store = finish(StateMachine.load(database)).store
        own = _hash(store, witness)
        return Verdict(witness, found.point, len(store.index.records), own, found.warnings)


def _hash(store: Store, witness: Witness) -> int:
    if witness.compacted is not None:
        with closing(HistoryView(store, witness.revision, witness.compacted)) as view:
            return finish(view.hash())
    digest = _KeyDigest()
    start: bytes | None = b""
    while start is not None:
        page, start = store.page(Span(start, None), witness.revision, _PAGE_KEYS)
        fields = store.fields([record for _, record in page])
        digest.add(KeyValue.FromString(unframed(it)) for it in fields)
    return digest.value


class _KeyDigest:
    def __init__(self) -> None:
        self._digest = hashlib.blake2b(digest_size=4)

    def add(self, kvs: Iterable[KeyValue]) -> None:
        for kv in kvs:
            self._digest.update(kv.SerializeToString())

    @property
    def value(self) -> int:
        return int.from_bytes(self._digest.digest())
