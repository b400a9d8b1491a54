"""Reads what a Go etcd member's write-ahead log holds beyond its database.

etcd acknowledges a write once the log has it, and commits its database only every 100 ms or so.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.message import DecodeError

from petcd.api.pb import etcd_wal_pb2 as pb
from petcd.api.pb.state_pb2 import Member
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema, v2_store, wal
from petcd.formats.etcd.members import EtcdMembers
from petcd.formats.etcd.snapshot_file import SnapshotFile
from petcd.formats.etcd.v2_store import V2Notice
from petcd.formats.etcd.wal import BadWal
from petcd.formats.v2_nodes import COPIED_KEY


@dataclass
class EtcdLog:
    cluster_id: int = 0
    member_id: int = 0
    #: The latest term that the member knew of.
    term: int = 0
    #: The term and index of its last entry.
    end: tuple[int, int] = (0, 0)
    #: All that may be members, and those that surely are not any longer.
    members: dict[int, Member] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)
    #: The log holds nothing but the first members, as it does after `etcdutl snapshot restore`.
    is_unused: bool = False
    #: It is set if keys of the v2 API, or changes of them, would be left behind.
    v2_notice: V2Notice | None = None
    #: The requests that the database lacks, by index. They include entries past the stored commit
    #: index, which lags: any may have been acknowledged, and a lone member commits all as it
    #: starts.
    requests: dict[int, pb.Request] = field(default_factory=dict)

    @property
    def is_alone(self) -> bool:
        return self.members.keys() == {self.member_id}


def read(database: SnapshotFile, wal_dir: Path) -> EtcdLog:
    """Raises BadWal."""
    files = wal.files_in(wal_dir)
    if not files:
        raise BadWal(f"{wal_dir} holds no .wal file")
    try:
        reader = _WalReader(database)
        for record in wal.records(files, reader.base.metadata.index):
            reader.take(record)
        return reader.finish()
    except (DecodeError, ValueError, KeyError, TypeError) as error:
        raise BadWal(f"it holds a record that petcd cannot read ({error})") from None


class _WalReader:
    def __init__(self, database: SnapshotFile) -> None:
        meta = database.bucket(schema.META)
        self._applied = int.from_bytes(meta.get(schema.CONSISTENT_INDEX, b""))
        # The term is 0 in a database from before etcd 3.5.
        self._applied_term = int.from_bytes(meta.get(schema.TERM, b""))
        self._logged_term = 0
        self._commit = 0
        self._later: list[pb.Entry] = []
        self._member_changes: list[pb.Entry] = []
        self._log_start = 0
        self.base = last_snapshot(database.path.parent, self._applied)
        self._members = EtcdMembers(database, self._applied, self.base)
        self._log = EtcdLog(
            v2_notice=V2Notice.NOT_COPIED if any(v2_store.paths_in(self.base)) else None
        )
        self._has_copied_v2 = False

    def take(self, record: pb.Record) -> None:
        log = self._log
        if record.kind == pb.Record.ENTRY:
            self._take_entry(pb.Entry.FromString(record.data))
        elif record.kind == pb.Record.HARD_STATE:
            state = pb.HardState.FromString(record.data)
            log.term, self._commit = state.term, state.commit
        elif record.kind == pb.Record.OWNER:
            owner = pb.Owner.FromString(record.data)
            log.cluster_id, log.member_id = owner.cluster_id, owner.member_id
        elif record.kind == pb.Record.SNAPSHOT:
            self._take_snapshot(pb.Snapshot.FromString(record.data))

    def _take_entry(self, entry: pb.Entry) -> None:
        place = entry.index - self._applied - 1
        if place > len(self._later):
            raise self._missing()
        # An entry replaces any that has its index or a higher one.
        del self._later[max(place, 0) :]
        while self._member_changes and self._member_changes[-1].index >= entry.index:
            self._member_changes.pop()
        self._log_start = self._log_start or entry.index
        if place >= 0:
            self._later.append(entry)
        if entry.index == self._applied:
            self._logged_term = entry.term
        self._log.end = (entry.term, entry.index)
        if entry.kind == pb.Entry.MEMBER_CHANGE:
            self._member_changes.append(entry)
        elif v2_store.path_written(entry):
            self._log.v2_notice = V2Notice.CHANGED if self._has_copied_v2 else V2Notice.NOT_COPIED
        elif _ends_v2_copy(entry):
            self._log.v2_notice, self._has_copied_v2 = None, True

    def _take_snapshot(self, snapshot: pb.Snapshot) -> None:
        """A snapshot from the leader replaces a log that ends before it."""
        if snapshot.index <= self._applied and (snapshot.term, snapshot.index) > self._log.end:
            self._later.clear()
            self._log.end = (snapshot.term, snapshot.index)
        if snapshot.index == self._applied:
            self._logged_term = snapshot.term

    def _missing(self) -> BadWal:
        index = self._applied + len(self._later) + 1
        return BadWal(f"entry {index} is neither in the database nor in the log")

    def finish(self) -> EtcdLog:
        log = self._log
        if self._commit > self._applied + len(self._later):
            raise self._missing()
        log.members, log.removed = self._members.resolve(
            self._member_changes, self._log_start or self._applied + 1, self._commit
        )
        # The first leader has term 2.
        log.is_unused = log.end[0] == 1
        for entry in self._later:
            if entry.kind != pb.Entry.MEMBER_CHANGE and (request := _request(entry)):
                log.requests[entry.index] = request
        if log.member_id not in log.members.keys() | log.removed:
            raise BadWal(f"it is the log of member {log.member_id:x}, whom the database lacks")
        if len({self._applied_term, self._logged_term} - {0}) > 1:
            raise BadWal(f"the log and the database differ on the term of entry {self._applied}")
        # A member of several may apply an entry that only the others have synced.
        if log.is_alone and log.end[1] < self._applied:
            raise BadWal(f"it ends at entry {log.end[1]}, and the database has {self._applied}")
        return log


def last_snapshot(snap_dir: Path, applied: int = 2**64) -> pb.RaftSnapshot:
    """Returns the latest .snap file that the database includes. Like etcd, it skips bad ones."""
    last = pb.RaftSnapshot()
    for path in snap_dir.glob("*.snap"):
        with suppress(DecodeError):
            file = pb.SnapFile.FromString(path.read_bytes())
            found = pb.RaftSnapshot.FromString(file.data)
            whole = file.checksum == crc32c(file.data)
            if whole and last.metadata.index < found.metadata.index <= applied:
                last = found
    return last


def _ends_v2_copy(entry: pb.Entry) -> bool:
    return COPIED_KEY in entry.data and pb.Request.FromString(entry.data).put.key == COPIED_KEY


def _request(entry: pb.Entry) -> pb.Request | None:
    """Returns None if the entry changes nothing that petcd carries over."""
    if entry.kind == pb.Entry.REQUEST:
        if not entry.data or pb.V2Request.FromString(entry.data).method:
            return None
        request = pb.Request.FromString(entry.data)
        if kind := request.WhichOneof("request"):
            return None if kind.startswith("ignored_") else request
    raise BadWal(f"entry {entry.index} is of a kind that petcd does not know")
