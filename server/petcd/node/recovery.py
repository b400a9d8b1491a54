"""Opens what a member left on its disk, and checks that its log and state belong together."""

from collections.abc import Generator

from petcd.api.pb.raft_pb2 import Entry, HardState
from petcd.api.pb.state_pb2 import MEMBER_KEEP_ONLY, Member, MemberChange, Proposal
from petcd.node.faults import MemberError
from petcd.node.machine import Machine
from petcd.node.snapshots import Generation
from petcd.raft.log import Log, Position
from petcd.storage.journal import Journal
from petcd.storage.protocols import Disk, StorageError


def open_log(journal: Journal, applied: Position) -> Log:
    base = Position(journal.base.term, journal.base.index)
    log = Log(base, journal.replay(), journal.read, journal.hard_state().commit, applied.at)
    if applied.at < log.base or log.term_at(applied.at) != applied.term or log.commit > log.last:
        raise StorageError(
            f"the log and the state do not match: the log runs from entry {log.base} to "
            f"{log.last}, {log.commit} is committed, and the state is at {applied.at}"
        )
    return log


def force_new_cluster(disk: Disk, peer_urls: list[str]) -> None:
    """Commits the whole log, and after it an entry that drops every other member.

    Entries past the stored commit index are kept too: some may have been acknowledged.
    """
    journal = Journal(disk.log)
    if not journal.base.index:
        raise MemberError("--force-new-cluster needs data, and this member never received any")
    index = max((entry.index for entry in journal.replay()), default=journal.base.index) + 1
    term = journal.hard_state().term + 1
    # Another member may have been forced first, and have told this one that it is out.
    local = journal.local()
    local.removed = False
    change = MemberChange(member=Member(id=local.member_id, peer_urls=peer_urls))
    proposal = Proposal(
        version=1, operations=bytes([MEMBER_KEEP_ONLY]), requests=[change.SerializeToString()]
    )
    entry = Entry(index=index, term=term, kind=Entry.MEMBERSHIP, data=proposal.SerializeToString())
    journal.append(HardState(term=term, commit=index), [entry])
    journal.write_local(local)


def recover(disk: Disk) -> Generator[None, None, tuple[Journal, Log, Generation]]:
    journal = Journal(disk.log)
    # What a killed process left in the page cache is about to be counted as durable.
    journal.sync()
    number = journal.base.generation
    machine = yield from Machine.load(disk.open_state(number))
    log = open_log(journal, machine.applied)
    for leftover in disk.generations():
        if leftover != number:
            disk.drop_state(leftover)
    return journal, log, Generation(number, machine)
