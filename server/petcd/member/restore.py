"""Makes a data directory, for a member of a new cluster, from one of etcd's snapshots or ours."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from petcd.api import identity
from petcd.api.pb.state_pb2 import Lease, Local, Member
from petcd.api.snapshot import schema
from petcd.api.snapshot.file import Progress, SnapshotFile, Summary, opened, unreported
from petcd.auth.registry import STATUS, STATUS_KEY
from petcd.config.urls import Cluster
from petcd.lease.table import MAX_TTL_S
from petcd.member.inspection import Identity
from petcd.mvcc.loader import Loader
from petcd.node import founding
from petcd.node.export import ROW_PREFIXES
from petcd.node.machine import Machine
from petcd.node.roster import SKIPS_VERSION
from petcd.storage.directory import MEMBER, DirectoryError, DirectoryLock, create_member
from petcd.storage.protocols import META, StorageError

# Leaves room for the writes to come.
MAX_REVISION = 2**63 - 2**48
_BATCH_ROWS = 10_000
# What a fresh volume holds, and what a restore that was killed leaves.
_HARMLESS = frozenset({"lost+found", f"{MEMBER}.tmp"})


class RestoreError(Exception):
    """Nothing was restored, and nothing is left of the attempt."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    snapshot: Path
    data_dir: Path
    wal_dir: Path | None = None
    #: This member, and all founders of the new cluster. Each restores the same file, alike.
    name: str
    cluster: Cluster
    token: str
    #: Added to the revision. Any but 0 also compacts there, which makes every watcher list anew.
    #: With None the history stays, and the cluster skips ahead as it first starts (mvcc/skips.py).
    bump_revision: int | None = None
    skip_hash_check: bool = False


@dataclass(frozen=True)
class Restored:
    identity: Identity
    revision: int
    keys: int
    warnings: tuple[str, ...]


def restore(plan: Plan, progress: Progress = unreported) -> Restored:
    """Blocks. Raises BadSnapshot for a fault of the file, and RestoreError for any other."""
    members = {
        name: Member(id=identity.member_id(urls, plan.token), peer_urls=urls, name=name)
        for name, urls in ((name, sorted(map(str, urls))) for name, urls in plan.cluster.items())
    }
    if plan.name not in members:
        raise RestoreError(f"the initial cluster has no member named {plan.name!r}")
    own = Identity(identity.cluster_id(it.id for it in members.values()), members[plan.name].id)
    local = Local(
        cluster_id=own.cluster_id, member_id=own.member_id, incarnation=secrets.randbits(64) | 1
    )
    try:
        with opened(plan.snapshot, progress) as file, _claimed(plan.data_dir):
            if not plan.skip_hash_check:
                file.check_digest()
            filler = _Filler(file, file.summarise(), plan.bump_revision)
            create_member(
                plan.data_dir,
                lambda disk: founding.found(disk, local, list(members.values()), filler.fill),
                plan.wal_dir,
            )
    except (DirectoryError, StorageError, OSError) as error:
        raise RestoreError(str(error)) from error
    return Restored(own, filler.revision, filler.summary.keys, tuple(filler.warnings))


@contextmanager
def _claimed(data_dir: Path) -> Iterator[None]:
    """Locks it, and after a failure removes the directories that were made for it."""
    made = [path for path in (data_dir, *data_dir.parents) if not path.exists()]
    try:
        with closing(DirectoryLock(data_dir)):
            if any(entry.name not in _HARMLESS for entry in data_dir.iterdir()):
                raise RestoreError(f'data-dir "{data_dir}" not empty; restore into a new one')
            yield
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise


class _Filler:
    def __init__(self, file: SnapshotFile, summary: Summary, bump_revision: int | None) -> None:
        self.summary = summary
        self.revision = summary.revision + (bump_revision or 0)
        if not summary.revision <= self.revision <= MAX_REVISION:
            raise RestoreError(
                f"cannot bump revision {summary.revision} by {bump_revision}: "
                f"the sum must be between it and {MAX_REVISION}"
            )
        self.warnings = [
            f"the snapshot was taken under a {alarm} alarm, which is not carried over"
            for alarm in sorted(summary.alarms)
        ]
        self._file = file
        self._will_skip = bump_revision is None
        self._compacted = self.revision if bump_revision else summary.compacted

    def fill(self, machine: Machine) -> None:
        buffer = machine.buffer
        rows = buffer.tables[META]

        def commit() -> None:
            # A refusal means that the tables in memory are full, and flushing waits for the disk.
            while not buffer.commit():
                buffer.database.flush()

        loader = Loader(machine.store, commit)
        auth = {schema.AUTH_ENABLED: b"\0", schema.AUTH_REVISION: b""}
        for name, (key, value) in self._file.records("restoring", self.summary.content_bytes):
            if not key:
                continue
            if name == schema.KEY:
                if (version := schema.parse_version(key, value)).kv.key:
                    loader.add(version)
            elif name == schema.AUTH:
                auth[key] = value
            elif name in ROW_PREFIXES:
                rows[ROW_PREFIXES[name] + key] = value
                if len(rows) > _BATCH_ROWS:
                    commit()
        auth_revision = max(int.from_bytes(auth[schema.AUTH_REVISION][-8:]), 1)
        enabled = auth[schema.AUTH_ENABLED] == b"\1"
        rows[STATUS_KEY] = STATUS.pack(enabled, auth_revision)
        loader.finish(self.revision, self._compacted)
        if self._will_skip or self.summary.skipped:
            pending_from = self.revision + 1 if self._will_skip else 0
            machine.store.skips.replace(self.summary.skipped, pending_from)
            machine.roster.version = SKIPS_VERSION
        for lease in loader.leases_in_use():
            row = ROW_PREFIXES[schema.LEASES] + lease.to_bytes(8, signed=True)
            # etcd keeps such keys for ever, and so must we. A member cannot run without the lease.
            if buffer.get(META, row) is None:
                rows[row] = Lease(id=lease, ttl=MAX_TTL_S).SerializeToString()
                self.warnings.append(
                    f"keys belong to lease {lease:x}, which the snapshot lacks. "
                    "They stay until that lease is revoked"
                )
        commit()
        buffer.database.flush()
