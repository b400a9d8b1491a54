"""Fills a founder's empty state from a database of etcd, and from the log that goes with it."""

from petcd.api import tenants
from petcd.api.pb.rpc_pb2 import AlarmType
from petcd.api.pb.state_pb2 import Lease
from petcd.formats.bbolt.pages import Record
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import SnapshotFile, SnapshotSummary
from petcd.formats.etcd.wal_entries import EtcdLog
from petcd.member.restore.wal_replay import WalReplay
from petcd.state.auth.store import STATUS, STATUS_KEY
from petcd.state.export import ROW_PREFIXES
from petcd.state.lease.table import MAX_TTL_S
from petcd.state.machine import StateMachine
from petcd.state.membership import QUOTAS_VERSION, SKIPS_VERSION
from petcd.state.mvcc.loader import Loader
from petcd.state.slices import finish
from petcd.storage.protocols import META

# This leaves room in 63 bits for the revisions of later writes.
MAX_REVISION = 2**63 - 2**48
_BATCH_ROWS = 10_000


class RestoreError(Exception):
    """Nothing was restored, and nothing is left of the attempt."""


class DatabaseImport:
    """The same input gives the same rows. `fill` checks it as it goes, and sets the fields."""

    def __init__(
        self,
        file: SnapshotFile,
        log: EtcdLog | None,
        bump_revision: int | None,
        drop_managed_users: bool = False,
    ) -> None:
        self._file = file
        self._requests = log.requests if log else {}
        self._bump_revision = bump_revision
        self._drop_managed_users = drop_managed_users
        self.revision = self.keys = 0
        self.alarms: set[tuple[int, AlarmType.ValueType]] = set()
        self.warnings: list[str] = []

    def fill(self, machine: StateMachine) -> int | None:
        """Returns the checksum of the versions, unless some were added or swept after loading."""
        self._check_bump()
        loader = Loader(machine.store, self._file.compactions()[0])
        summary = self._load(machine, loader)
        if self._requests:
            self._replay(machine)
        store = machine.store
        self.revision = store.revision + (self._bump_revision or 0)
        # A standby of the old cluster learns from this that the bump is no ordinary compaction.
        bumped = [range(store.revision + 1, self.revision)] if self._bump_revision else []
        skipped = [*summary.skipped, *bumped]
        compacted = self.revision if self._bump_revision else store.compacted
        Loader(store).finish(self.revision, compacted, self._report_sweep)
        if self._bump_revision is None or skipped:
            pending_from = self.revision + 1 if self._bump_revision is None else 0
            store.skips.replace(skipped, pending_from)
            machine.membership.version = SKIPS_VERSION
        if self._file.bucket(schema.QUOTAS):
            machine.membership.version = QUOTAS_VERSION
        store.save()
        store.buffer.drain()
        store.buffer.database.flush()
        return None if self._requests or store.counts.compacted_versions else loader.checksum

    def _report_sweep(self) -> None:
        self._file.progress("removing compacted versions", 0, 0)

    def _check_bump(self) -> None:
        revision = self._file.last_revision()
        if not 0 <= (self._bump_revision or 0) <= MAX_REVISION - revision:
            raise RestoreError(
                f"cannot bump revision {revision} by {self._bump_revision}: "
                f"the sum must be between it and {MAX_REVISION}"
            )

    def _load(self, machine: StateMachine, loader: Loader) -> SnapshotSummary:
        buffer = machine.buffer
        rows = buffer.tables[META]
        auth = {schema.AUTH_ENABLED: b"\0", schema.AUTH_REVISION: b""}

        def add_record(name: bytes, record: Record) -> None:
            key, value = record
            if name == schema.AUTH:
                auth[key] = value
            elif name in ROW_PREFIXES and not self._is_dropped(name, key):
                rows[ROW_PREFIXES[name] + key] = value
                if len(rows) > _BATCH_ROWS:
                    buffer.drain()

        summary = self._file.summarise("restoring", loader.load, add_record)
        self.keys, self.alarms = summary.keys, set(summary.alarms)
        auth_revision = max(int.from_bytes(auth[schema.AUTH_REVISION][-8:]), 1)
        enabled = auth[schema.AUTH_ENABLED] == b"\1"
        rows[STATUS_KEY] = STATUS.pack(enabled, auth_revision)
        loader.finish(summary.revision, summary.compacted, self._report_sweep)
        for lease in loader.leases_in_use():
            row = ROW_PREFIXES[schema.LEASES] + lease.to_bytes(8, signed=True)
            # etcd keeps such keys for ever, and so must we. A member cannot run without the lease.
            if buffer.get(META, row) is None:
                rows[row] = Lease(id=lease, ttl=MAX_TTL_S).SerializeToString()
                self.warnings.append(
                    f"keys belong to lease {lease:x}, which the snapshot lacks. "
                    "They stay until that lease is revoked"
                )
        return summary

    def _is_dropped(self, bucket: bytes, key: bytes) -> bool:
        is_user = self._drop_managed_users and bucket == schema.USERS
        return is_user and key.startswith(tenants.MANAGED_USER_PREFIX.encode())

    def _replay(self, machine: StateMachine) -> None:
        machine.store.save()
        machine.buffer.drain()
        # Only a machine that is loaded anew knows the keys, leases and users just written.
        loaded = finish(StateMachine.load(machine.buffer.database))
        replay = WalReplay(loaded, self.alarms)
        for index, request in self._requests.items():
            replay.apply(index, request)
            loaded.buffer.drain()
        self.keys, self.alarms = len(loaded.store.index.records), replay.alarms
        machine.store = loaded.store
