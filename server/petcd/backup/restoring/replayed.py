"""A base and its segments, read as the snapshot that the source would have given at a point.

An event is what etcd stores for a change, so replaying is appending: no key is looked up, and no
memory is needed for the keys that do not change.
"""

import heapq
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import IO

from petcd.api.pb.backup_pb2 import Segment
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.api.pb.state_pb2 import Lease
from petcd.backup.errors import BackupError
from petcd.backup.restoring.observed import Observed
from petcd.formats.bbolt.pages import Record
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import Progress, SnapshotFile

# The versions of this many keys are remembered, to check that each event goes on from the last.
_CHECKED_KEYS = 100_000


class Spool:
    """Segments in a scratch file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.sizes: list[int] = []

    def add(self, encoded: bytes) -> None:
        self.sizes.append(self._file.write(encoded))

    def __iter__(self) -> Iterator[Segment]:
        self._file.seek(0)
        return (Segment.FromString(self._file.read(it)) for it in self.sizes)


class Replayed(SnapshotFile):
    def __init__(
        self, base: int, spool: Spool, observed: Observed, revision: int, progress: Progress
    ) -> None:
        """`base` is the descriptor of the base's file."""
        super().__init__(Path(), base, progress)
        self.expected_bytes += sum(spool.sizes)
        self._spool = spool
        self._observed = observed
        self._revision = revision
        # The lease of each key that the segments have left with one.
        self._leased: dict[bytes, int] = {}
        auth, meta = observed.auth, super().bucket(schema.META)
        self._replaced: dict[bytes, dict[bytes, bytes]] = {}
        self._base_compacted = max(0, *self.compactions())
        # Whoever opens the snapshot finishes a compaction that is scheduled.
        if observed.compacted > self._base_compacted:
            meta[schema.SCHEDULED_COMPACTION] = schema.revision_key(observed.compacted)
        self._replaced = {
            schema.META: meta,
            # The base's alarms tell nothing of a later point.
            schema.ALARMS: {},
            schema.AUTH: {
                schema.AUTH_ENABLED: bytes([auth.enabled]),
                schema.AUTH_REVISION: auth.revision.to_bytes(8),
            },
            schema.USERS: {it.name: it.SerializeToString() for it in auth.users},
            schema.ROLES: {it.name: it.SerializeToString() for it in auth.roles},
        }

    def bucket(self, name: bytes) -> dict[bytes, bytes]:
        return self._replaced[name] if name in self._replaced else super().bucket(name)

    def last_revision(self) -> int:
        return self._revision

    def buckets(self) -> Iterator[tuple[bytes, Iterator[Record]]]:
        quotas = {it.prefix: it.SerializeToString() for it in self._observed.auth.quotas}
        # The base lacks this bucket if it had no quotas yet.
        is_new = quotas and not super().bucket(schema.QUOTAS)
        self._replaced[schema.QUOTAS] = quotas
        added = [(schema.QUOTAS, iter(()))] if is_new else []
        for name, records in heapq.merge(super().buckets(), added, key=itemgetter(0)):
            if name == schema.KEY:
                yield name, self._versions(records)
            elif name == schema.LEASES or name in self._replaced:
                for _ in records:
                    pass
                # LEASES sorts after KEY, so `_leased` is complete by now.
                rows = self._leases() if name == schema.LEASES else self._replaced[name]
                yield name, iter(sorted(rows.items()))
            else:
                yield name, records

    def _leases(self) -> dict[bytes, bytes]:
        return {
            lease.to_bytes(8, signed=True): Lease(id=lease, ttl=ttl_s).SerializeToString()
            for lease, ttl_s in self._observed.leases(self._leased.values()).items()
        }

    def _versions(self, stored: Iterator[Record]) -> Iterator[Record]:
        record = schema.revision_key(1), b""
        for record in stored:
            yield record
        yield from self._events(max(schema.parse_version(*record).revision, self._base_compacted))

    def _events(self, after: int) -> Iterator[Record]:
        revision, place, target, leased = after, 0, self._revision, self._leased
        versions: dict[bytes, tuple[int, int]] = {}
        for segment in self._spool:
            if len(versions) > _CHECKED_KEYS:
                versions.clear()
            for event in (event for batch in segment.revisions for event in batch.events[:]):
                kv = event.kv
                key, mod = kv.key, kv.mod_revision
                if not after < mod <= target:
                    continue
                if mod == revision:
                    place += 1
                elif mod == revision + 1:
                    revision, place = mod, 0
                else:
                    raise _unfit(f"revision {mod} follows {revision}")
                name, known = schema.revision_key(mod, place), versions.get(key)
                if event.type == Event.DELETE:
                    versions[key] = 0, 0
                    leased.pop(key, None)
                    yield name + schema.DELETION_MARK, KeyValue(key=key).SerializeToString()
                    continue
                versions[key] = given = kv.create_revision, kv.version
                if known and given != (known[0] or mod, known[1] + 1):
                    raise _unfit(f"revision {mod} changes another version of {key[:200]!r}")
                if lease := kv.lease:
                    leased[key] = lease
                elif leased:
                    leased.pop(key, None)
                yield name, kv.SerializeToString()
        if revision != target:
            raise _unfit(f"they end at revision {revision}, and not at {target}")


def _unfit(cause: str) -> BackupError:
    return BackupError(f"the base and the segments are not of one history: {cause}")
