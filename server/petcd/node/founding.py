"""Writes the first contents of a member's disk."""

import hashlib
from collections.abc import Callable, Sequence

from petcd.api.pb.raft_pb2 import HardState
from petcd.api.pb.state_pb2 import History, Local, LogBase, Member
from petcd.formats.checksum import crc32c
from petcd.formats.etcd.snapshot_file import Progress, unreported
from petcd.raft.log import Position
from petcd.state.machine import StateMachine
from petcd.state.slices import finish
from petcd.storage.protocols import META, VERSIONS, Disk, StorageError

_PAGE_ROWS = 2000


def found(
    disk: Disk,
    local: Local,
    members: Sequence[Member],
    fill: Callable[[StateMachine], int | None] | None = None,
    progress: Progress = unreported,
) -> None:
    """Prepares the disk of a member of a new cluster. `fill` may add restored data to the state.

    All founders start from the same state, as if from a snapshot of entry 1. No log ever holds that
    entry, so a member that joins later always starts from a real snapshot.

    If `fill` knows the CRC-32C of the values in VERSIONS, it returns that, which saves a pass.
    """
    machine = finish(StateMachine.load(disk.open_state(0, create=True)))
    if fill:
        checksum = fill(machine)
        machine.buffer.drain()
        if checksum is None:
            checksum = _checksum_of_versions(machine, progress)
        machine.membership.begin_history(History(id=_history_id(machine, checksum)))
    machine.membership.members = {member.id: member for member in members}
    machine.membership.save()
    # A survivor's state has counted the entries of its old cluster.
    machine.applied = machine.saved = Position(term=1, index=1)
    if not machine.save():
        raise StorageError("a new database accepts no writes")
    machine.buffer.database.sync()
    _write_log(disk, local, machine.applied)


def _checksum_of_versions(machine: StateMachine, progress: Progress) -> int:
    checksum = done_bytes = 0
    for rows in machine.buffer.pages(VERSIONS, b"", b"\xff", _PAGE_ROWS):
        values = b"".join(value for _, value in rows)
        checksum, done_bytes = crc32c(values, checksum), done_bytes + len(values)
        progress("hashing the data", done_bytes, max(done_bytes, machine.store.used_bytes))
    return checksum


def _history_id(machine: StateMachine, checksum_of_versions: int) -> int:
    """It tells founders that were restored from different data apart."""
    digest = hashlib.blake2b(checksum_of_versions.to_bytes(4), digest_size=8)
    for rows in machine.buffer.pages(META, b"", b"\xff", _PAGE_ROWS):
        digest.update(b"".join(key + value for key, value in rows))
    return int.from_bytes(digest.digest()) | 1


def join(disk: Disk, local: Local) -> None:
    """Prepares the disk of a member added to a running cluster. `local.seeds` lists its peers."""
    _write_log(disk, local, Position(term=0, index=0))


def _write_log(disk: Disk, local: Local, base: Position) -> None:
    term, index = base
    disk.log.write_local(local)
    disk.log.append(HardState(term=term, commit=index), [], LogBase(index=index, term=term))
    disk.log.sync()
