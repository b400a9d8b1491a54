"""A base and its segments, read as the snapshot that the source would have given at a point.

An event is what etcd stores for a change, so replaying is appending: no key is looked up, and no
memory is needed for the keys that do not change.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO

from petcd.api.pb.backup_pb2 import Segment
from petcd.api.pb.kv_pb2 import Event
from petcd.api.pb.revisions_pb2 import Revisions
from petcd.api.pb.state_pb2 import Lease
from petcd.backup.errors import BackupError
from petcd.backup.restoring.observed import Observed
from petcd.formats.bbolt.pages import Record
from petcd.formats.etcd import schema
from petcd.formats.etcd.schema import FlatVersion
from petcd.formats.etcd.snapshot_file import Progress, SnapshotFile

# The versions of this many keys are remembered, to check that each event goes on from the last.
_CHECKED_KEYS = 100_000
_DELETE = Event.DELETE


class Spool:
    """Segments in a scratch file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[int] = []

    def add(self, encoded: bytes) -> None:
        self._sizes.append(self._file.write(encoded))

    def events(self, report: Callable[[int, int], None]) -> Iterator[list[Event]]:
        """Yields them in batches, and reports the bytes done and in all."""
        self._file.seek(0)
        total_bytes = sum(self._sizes)
        for size_bytes in self._sizes:
            report(self._file.tell(), total_bytes)
            for batch in Segment.FromString(self._file.read(size_bytes)).revisions:
                yield Revisions.FromString(batch).events[:]


class Replayed(SnapshotFile):
    def __init__(
        self, base: int, spool: Spool, observed: Observed, revision: int, progress: Progress
    ) -> None:
        """`base` is the descriptor of the base's file."""
        super().__init__(Path(), base, progress)
        self._spool = spool
        self._observed = observed
        self._revision = revision
        # The lease of each key that the segments have left with one.
        self._leased: dict[bytes, int] = {}
        auth, meta = observed.auth, super().bucket(schema.META)
        self._replaced: dict[bytes, dict[bytes, bytes]] = {}
        self._base_revision = super().last_revision()
        # Whoever opens the snapshot finishes a compaction that is scheduled.
        if observed.compacted > max(0, *self.compactions()):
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
            if name == schema.LEASES or name in self._replaced:
                for _ in records:
                    pass
                # LEASES sorts after KEY, so `later_versions` has completed `_leased` by now.
                rows = self._leases() if name == schema.LEASES else self._replaced[name]
                yield name, iter(sorted(rows.items()))
            else:
                yield name, records

    def _leases(self) -> dict[bytes, bytes]:
        return {
            lease.to_bytes(8, signed=True): Lease(id=lease, ttl=ttl_s).SerializeToString()
            for lease, ttl_s in self._observed.leases(self._leased.values()).items()
        }

    def later_versions(self) -> Iterator[FlatVersion]:
        after, target, leased = self._base_revision, self._revision, self._leased
        revision, place = after, 0
        versions: dict[bytes, tuple[int, int]] = {}
        for events in self._spool.events(partial(self.progress, "replaying the segments")):
            if len(versions) > _CHECKED_KEYS:
                versions.clear()
            for event in events:
                kv = event.kv
                key, mod = kv.key, kv.mod_revision
                if not after < mod <= target:
                    continue
                if mod == revision + 1:
                    revision, place = mod, 0
                elif mod == revision:
                    place += 1
                else:
                    raise _unfit(f"revision {mod} follows {revision}")
                if not key:
                    raise _unfit(f"revision {mod} changes no key")
                if event.type == _DELETE:
                    versions[key] = 0, 0
                    leased.pop(key, None)
                    yield schema.flat_deletion(mod, place, key)
                    continue
                known = versions.get(key)
                versions[key] = created, number = kv.create_revision, kv.version
                if (
                    (created != (known[0] or mod) or number != known[1] + 1)
                    if known
                    else not (mod >= created > 0 and number > 0)
                ):
                    raise _unfit(f"revision {mod} changes another version of {key[:200]!r}")
                if lease := kv.lease:
                    leased[key] = lease
                elif leased:
                    leased.pop(key, None)
                yield mod, place, key, created, number, lease, kv.SerializeToString()
        if revision != target:
            raise _unfit(f"they end at revision {revision}, and not at {target}")


def _unfit(cause: str) -> BackupError:
    return BackupError(f"the base and the segments are not of one history: {cause}")
