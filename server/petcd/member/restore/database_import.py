"""Fills a founder's empty state from a database of etcd, and from the log that goes with it."""

from petcd.api.pb.state_pb2 import Lease
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import SnapshotFile
from petcd.formats.etcd.wal_entries import EtcdLog
from petcd.member.restore.wal_replay import WalReplay
from petcd.state.auth.store import STATUS, STATUS_KEY
from petcd.state.export import ROW_PREFIXES
from petcd.state.lease.table import MAX_TTL_S
from petcd.state.machine import StateMachine
from petcd.state.membership import SKIPS_VERSION
from petcd.state.mvcc.loader import Loader
from petcd.state.slices import finish
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import META

# This leaves room in 63 bits for the revisions of later writes.
MAX_REVISION = 2**63 - 2**48
_BATCH_ROWS = 10_000


class RestoreError(Exception):
    """Nothing was restored, and nothing is left of the attempt."""


class DatabaseImport:
    """The same input gives the same rows. The public fields are final once `fill` has run."""

    def __init__(self, file: SnapshotFile, log: EtcdLog | None, bump_revision: int | None) -> None:
        self._file = file
        self._summary = summary = file.summarise()
        self._requests = log.requests if log else {}
        self._bump_revision = bump_revision
        if not 0 <= (bump_revision or 0) <= MAX_REVISION - summary.revision:
            raise RestoreError(
                f"cannot bump revision {summary.revision} by {bump_revision}: "
                f"the sum must be between it and {MAX_REVISION}"
            )
        self.revision = summary.revision
        self.keys = summary.keys
        self.alarms = set(summary.alarms)
        self.warnings: list[str] = []
        if log and log.has_v2_writes:
            self.warnings.append("etcd has keys of the v2 API, which petcd does not carry over")

    def fill(self, machine: StateMachine) -> None:
        self._load(machine)
        if self._requests:
            self._replay(machine)
        store = machine.store
        self.revision = store.revision + (self._bump_revision or 0)
        # A standby of the old cluster learns from this that the bump is no ordinary compaction.
        bumped = [range(store.revision + 1, self.revision)] if self._bump_revision else []
        skipped = [*self._summary.skipped, *bumped]
        compacted = self.revision if self._bump_revision else store.compacted
        Loader(store, lambda: _commit(store.buffer)).finish(self.revision, compacted)
        if self._bump_revision is None or skipped:
            pending_from = self.revision + 1 if self._bump_revision is None else 0
            store.skips.replace(skipped, pending_from)
            machine.membership.version = SKIPS_VERSION
        store.save()
        _commit(store.buffer)
        store.buffer.database.flush()

    def _load(self, machine: StateMachine) -> None:
        buffer, summary = machine.buffer, self._summary
        rows = buffer.tables[META]
        loader = Loader(machine.store, lambda: _commit(buffer))
        auth = {schema.AUTH_ENABLED: b"\0", schema.AUTH_REVISION: b""}
        for name, (key, value) in self._file.records("restoring", summary.content_bytes):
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
                    _commit(buffer)
        auth_revision = max(int.from_bytes(auth[schema.AUTH_REVISION][-8:]), 1)
        enabled = auth[schema.AUTH_ENABLED] == b"\1"
        rows[STATUS_KEY] = STATUS.pack(enabled, auth_revision)
        loader.finish(summary.revision, summary.compacted)
        for lease in loader.leases_in_use():
            row = ROW_PREFIXES[schema.LEASES] + lease.to_bytes(8, signed=True)
            # etcd keeps such keys for ever, and so must we. A member cannot run without the lease.
            if buffer.get(META, row) is None:
                rows[row] = Lease(id=lease, ttl=MAX_TTL_S).SerializeToString()
                self.warnings.append(
                    f"keys belong to lease {lease:x}, which the snapshot lacks. "
                    "They stay until that lease is revoked"
                )

    def _replay(self, machine: StateMachine) -> None:
        machine.store.save()
        _commit(machine.buffer)
        # Only a machine that is loaded anew knows the keys, leases and users just written.
        loaded = finish(StateMachine.load(machine.buffer.database))
        replay = WalReplay(loaded, self.alarms)
        for index, request in self._requests.items():
            replay.apply(index, request)
            _commit(loaded.buffer)
        self.keys, self.alarms = len(loaded.store.index.records), replay.alarms
        machine.store = loaded.store


def _commit(buffer: Buffer) -> None:
    # `commit` refuses while RocksDB's memtables are full, and `flush` waits until they are not.
    while not buffer.commit():
        buffer.database.flush()
