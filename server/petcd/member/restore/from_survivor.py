"""Turns one member's data into the only member of a new cluster, when its own has lost its quorum.

Unlike force-new-cluster it changes both IDs, so that no old member is let in again, and it moves
the revision forward, so that no client mistakes new writes for ones that it has seen and were lost.
"""

import shutil
import time
from contextlib import closing
from pathlib import Path

from petcd.api import fence
from petcd.api.encoding import Headers
from petcd.api.pb.raft_pb2 import Entry
from petcd.api.pb.state_pb2 import Member, Proposal
from petcd.member.identity import Identity
from petcd.member.inspection import set_aside
from petcd.node import founding
from petcd.state.machine import StateMachine
from petcd.state.mvcc.skips import clock_revision
from petcd.storage.directory import MEMBER, Directory, DirectoryLock, create_member, has_member
from petcd.storage.protocols import Disk, LogStore
from petcd.system.fsync import sync_directory

_STAGE = "refounded"


def refound(data_dir: Path, own: Identity, name: str, peer_url: str) -> None:
    """Blocks. The old data is set aside, not deleted. After a crash, call `complete`."""
    local = own.new_local()
    member = Member(id=own.member_id, name=name, peer_urls=[peer_url])
    with closing(DirectoryLock(data_dir)), closing(Directory(data_dir / MEMBER)) as old:
        log_store = old.log

        def fill(disk: Disk) -> None:
            if log_store.base.index:
                _copy_state(old, log_store.base.generation, disk)
            founding.found(disk, local, [member], lambda machine: _catch_up(machine, log_store))

        (data_dir / _STAGE).mkdir(mode=0o700, exist_ok=True)
        create_member(data_dir / _STAGE, fill)
    complete(data_dir)


def adopt(data_dir: Path, prepared: Path) -> None:
    """Puts the member of another data directory in the place of the old one, as `refound` does."""
    prepared.rename(data_dir / _STAGE)
    sync_directory(data_dir)
    complete(data_dir)


def complete(data_dir: Path) -> None:
    """Puts a member that `refound` has finished building in the place of the old one."""
    stage = data_dir / _STAGE
    if has_member(stage):
        if has_member(data_dir):
            set_aside(data_dir)
        (stage / MEMBER).rename(data_dir / MEMBER)
        sync_directory(data_dir)
    shutil.rmtree(stage, ignore_errors=True)


def _copy_state(source: Disk, generation: int, target: Disk) -> None:
    source.open_state(generation)
    with (
        closing(source.export_state(generation)) as reader,
        closing(target.import_state(0)) as writer,
    ):
        while chunk := reader.read():
            writer.write(chunk)


def _catch_up(machine: StateMachine, log_store: LogStore) -> None:
    def commit() -> None:
        machine.store.take_changes()
        while not machine.save():
            machine.buffer.database.flush()

    # Entries past the stored commit index are applied too, since some may have been acknowledged.
    for entry in log_store.replay():
        if entry.index > machine.applied.index and entry.kind != Entry.EMPTY:
            position = machine.applied._replace(index=entry.index)
            machine.begin(position, Proposal.FromString(entry.data), None, Headers(0, 0))
            while machine.entry_in_progress:
                machine.resume()
            commit()
    # A standby has lost no revision: those that its other members had are still at the source.
    if not machine.standby.relays:
        # The clock gives the new revision. A fixed step would reuse revisions if a second recovery
        # chose another survivor.
        machine.store.skip_revisions(clock_revision(time.time()))
        # Members of an earlier release may join, and they know of compactions but not of skips.
        machine.store.compact(machine.store.revision)
    # A fence stays, since the cluster that raised it takes the writes now.
    machine.membership.alarms = {it for it in machine.membership.alarms if fence.is_fence(it[0])}
    commit()
