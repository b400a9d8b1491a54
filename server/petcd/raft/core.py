"""One member's Raft: terms, elections, following a leader, and what must wait for the disk.

The driver calls `tick` and `step`, does what `ready` returns, calls `synced` when a write is
durable, and applies what `committed` returns.

Membership changes by one member at a time (thesis §4.1). As in etcd, and unlike in the thesis, a
change takes effect when it is applied, not when it is appended. Three rules keep any two groups
in use within one change of each other:

- A leader accepts no change until it has applied the one before (`Leadership.propose`).
- The commit index is synced before a change is applied (`committed`).
- A member does not campaign while it has committed entries to apply (`_may_campaign`).
"""

from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from petcd.api.pb.raft_pb2 import Entry, HardState, Message
from petcd.raft.leadership import Leadership
from petcd.raft.log import DivergedError, Log, Position
from petcd.raft.quorum import Group
from petcd.raft.ready import Addressed, Ready, Write
from petcd.rare_paths import mark

_FROM_LEADER = frozenset(
    {
        Message.APPEND,
        Message.COMMIT,
        Message.HEARTBEAT,
        Message.SNAPSHOT,
        Message.READ_INDEX_REPLY,
        Message.TIMEOUT_NOW,
    }
)


class LostEntriesError(Exception):
    """The leader holds an acknowledgement for entries that this log does not have."""


class Role(Enum):
    FOLLOWER = auto()
    PRE_CANDIDATE = auto()
    CANDIDATE = auto()
    LEADER = auto()


@dataclass(frozen=True)
class Timing:
    """A tick is one heartbeat interval."""

    election_ticks: int = 10
    pre_vote: bool = True


class Raft:
    def __init__(
        self, member_id: int, stored: HardState, log: Log, group: Group, timing: Timing, rng: Random
    ) -> None:
        self.id = member_id
        self.term = stored.term
        # The member that it has voted for in `term`, and the leader of `term`. 0 stands for none.
        self.vote = stored.vote
        self.leader = 0
        self.log = log
        self.group = group
        self.role = Role.FOLLOWER
        # It is set exactly while the role is LEADER.
        self.leadership: Leadership | None = None
        # The driver sets this while no client here waits for an entry to be applied. The leader
        # then saves a message by sending the commit index with its next append.
        self.defer_commit = False
        self._timing = timing
        self._rng = rng
        self._votes: set[int] = set()
        # The leader has sent TIMEOUT_NOW, and this member campaigns as soon as it may.
        self._timeout_now = False
        self._ready = Ready()
        # What is on disk, and what the write under way will put there. One write runs at a time.
        self._synced = stored
        self._syncing: HardState | None = None
        # The term and the vote of the later of those two, which are slow to read from a message.
        self._written_term, self._written_vote = self.term, self.vote
        # What the next write must hold besides the term, the vote and new entries.
        self._unwritten_snapshot: Position | None = None
        self._must_sync_commit = False
        # The messages that wait for the write under way, and for the one after it.
        self._after_this_sync: list[Addressed] = []
        self._after_next_sync: list[Addressed] = []
        self._reset_election_timer()

    @property
    def syncing(self) -> bool:
        return self._syncing is not None

    @property
    def restoring(self) -> bool:
        """Whether it has accepted a snapshot, and the write that adopts it is not yet synced."""
        return self.log.stable < self.log.base

    # The driver's loop

    @property
    def has_ready(self) -> bool:
        """Whether applying entries has left something for `ready` or `committed` to give."""
        log = self.log
        if self._must_sync_commit:
            return not self.syncing
        return (
            (log.applied < log.commit and log.applied < log.stable)
            or self._ready.messages != []
            or (self._timeout_now and self._may_campaign())
        )

    def ready(self) -> Ready:
        ready = self._ready
        if self._timeout_now and self._may_campaign():
            # The leader has asked for this election, so it needs no pre-vote (thesis §3.10).
            mark("election: leadership is handed over")
            self._campaign(transfer=True)
        if self.leadership:
            self.leadership.flush(ready)
        if self._syncing is None and self._needs_write():
            self._syncing = HardState(term=self.term, vote=self.vote, commit=self.log.commit)
            self._written_term, self._written_vote = self.term, self.vote
            ready.write = Write(self._syncing, self.log.take_unwritten(), self._unwritten_snapshot)
            self._unwritten_snapshot, self._must_sync_commit = None, False
            assert not self._after_this_sync, self._after_this_sync
            self._after_this_sync, self._after_next_sync = self._after_next_sync, []
        self._ready = Ready()
        return ready

    def synced(self) -> None:
        """The write that `ready` last returned is durable."""
        assert self._syncing is not None, self._synced
        self._synced, self._syncing = self._syncing, None
        self.log.synced()
        if self._after_this_sync:
            self._ready.messages += self._after_this_sync
            self._after_this_sync = []

    def committed(self, max_bytes: int) -> list[Entry]:
        """Entries to apply next. A membership change comes last, so `reconfigure` can follow."""
        log = self.log
        applied, commit = log.applied, log.commit
        assert log.base <= applied <= commit <= log.last, (log.base, applied, commit, log.last)
        # Others can commit an entry before it is synced here. Applying it then could leave a state
        # that is ahead of the log after a crash.
        last = min(commit, log.stable)
        if last <= applied:
            return []
        entries = log.entries(applied + 1, last, max_bytes)
        for count, entry in enumerate(entries):
            if entry.kind == Entry.MEMBERSHIP:
                # A restart replays only up to the stored commit index. If that were before this
                # change, the member would go back to a group that it has already left behind.
                durable = self._synced.commit >= entry.index
                self._must_sync_commit = not durable
                del entries[count + durable :]
                break
        log.applied += len(entries)
        return entries

    def reconfigure(self, group: Group) -> None:
        """The driver has applied a membership change or a snapshot."""
        self.group = group
        if self.leadership and self.id in group.voters:
            self.leadership.reconfigure(group)
        elif self.role is not Role.FOLLOWER:
            # A removed leader steps down (thesis §4.2.2). A candidate asked the old group's voters.
            self._become(Role.FOLLOWER, self.term)

    def send_farewell(self) -> None:
        """As a removed member, tells the others how far the log is committed.

        Of two voters, one that has not learnt of the removal could never be elected again.
        """
        mark("membership: a removed member says farewell")
        commit = self.log.commit
        message = Message(kind=Message.FAREWELL, commit=commit, log_term=self.log.term_at(commit))
        for voter in sorted(self.group.voters):
            self._send(voter, message)

    def read_index(self, token: int) -> None:
        """Asks for an index at which a read is linearizable. The request may be lost."""
        if self.leadership:
            self.leadership.read_only.add_request(self.id, token)
        elif self.leader:
            self._send(self.leader, Message(kind=Message.READ_INDEX, term=self.term, token=token))

    def report_snapshot(self, member: int, term: int, index: int | None) -> None:
        """The transfer asked for in `term` delivered the state at `index`, or failed if None."""
        if self.leadership and term == self.term:
            self.leadership.report_snapshot(member, index)

    # Persistence before messages (Raft figure 2, thesis §3.8)

    def _needs_write(self) -> bool:
        return (
            self.log.written < self.log.last
            or self.term != self._written_term
            or self.vote != self._written_vote
            or self._unwritten_snapshot is not None
            or self._must_sync_commit
        )

    def _send(self, to: int, message: Message) -> None:
        """Holds a message until the term and vote are synced, or a crash could undo a vote.

        It does not wait for entries, so a leader replicates them as it writes (thesis §10.2.1).
        """
        if self.term == self._synced.term and self.vote == self._synced.vote:
            self._ready.messages.append((to, message))
        else:
            self._send_when_synced(to, message)

    def _send_when_synced(self, to: int, message: Message) -> None:
        """Holds a message until everything that has changed so far is synced."""
        if self._needs_write():
            self._after_next_sync.append((to, message))
        elif self._syncing is not None:
            self._after_this_sync.append((to, message))
        else:
            self._ready.messages.append((to, message))

    # The election timer

    def tick(self) -> None:
        if self.leadership:
            if not self.leadership.tick():
                mark("election: a leader without a quorum steps down")
                self._become(Role.FOLLOWER, self.term)
            return
        self._election_elapsed += 1
        if self._election_elapsed >= self._election_timeout and self._may_campaign():
            # A shortened timeout is no evidence that the leader is gone, so it takes a pre-vote.
            if self._timing.pre_vote or self._timeout_shortened:
                self._pre_campaign()
            else:
                self._campaign()

    def _reset_election_timer(self) -> None:
        ticks = self._timing.election_ticks
        self._election_elapsed = 0
        # Random timeouts make it rare for two candidates to split the vote (Raft §5.2).
        self._election_timeout = ticks + self._rng.randrange(ticks)
        self._timeout_shortened = False

    def advance_election_ticks(self) -> None:
        """Shortens the first election timeout after a start."""
        self._election_elapsed = self._timing.election_ticks - 2
        self._timeout_shortened = True

    def suspect_leader(self) -> None:
        """Shortens the election timeout, because the leader's process seems to have ended.

        A wrong guess does no harm: any message from the leader restores the timeout, and the others
        ignore the pre-vote unless they have lost the leader too.
        """
        ticks = self._timing.election_ticks
        if self.role is Role.FOLLOWER and self._election_elapsed < ticks:
            mark("election: a leader is suspected")
            # Counting a whole timeout as past also ends `_in_lease`, so that it votes for others.
            self._election_elapsed = ticks
            wait_ticks = 1 + max(ticks // 5, 2) + self._rng.randrange(max(ticks // 3, 2))
            self._election_timeout = ticks + wait_ticks
            self._timeout_shortened = True

    def lead_if_alone(self) -> None:
        """The only voter has nobody to wait for."""
        if self.group.voters == {self.id} and not self.leadership and self._may_campaign():
            self._campaign()

    # Campaigning (Raft §5.2)

    def _become(self, role: Role, term: int, leader: int = 0) -> None:
        assert term >= self.term, (term, self.term)
        if term != self.term:
            self.term, self.vote = term, 0
        self.role, self.leader, self.leadership = role, leader, None
        self._votes = {self.id}
        self._timeout_now = False
        self._reset_election_timer()

    def _may_campaign(self) -> bool:
        # A committed entry that is not yet applied may change who the voters are. `applied` is past
        # `stable` while a snapshot, which may do the same, is being adopted.
        log = self.log
        return self.id in self.group.voters and log.commit <= log.applied <= log.stable

    def _pre_campaign(self) -> None:
        """Asks whether it could win the next term, without entering it (thesis §9.6).

        A member that is cut off thus keeps its term, and does not depose the leader on its return.
        """
        self._become(Role.PRE_CANDIDATE, self.term)
        self._request_votes(Message(kind=Message.PRE_VOTE, term=self.term + 1))

    def _campaign(self, transfer: bool = False) -> None:
        self._become(Role.CANDIDATE, self.term + 1)
        self.vote = self.id
        self._request_votes(Message(kind=Message.VOTE, term=self.term, transfer=transfer))

    def _request_votes(self, request: Message) -> None:
        assert self.id in self.group.voters, (self.id, self.group)
        request.log_term, request.index = self.log.end
        for voter in sorted(self.group.voters - {self.id}):
            self._send(voter, request)
        self._tally_votes()

    def _handle_vote_reply(self, voter: int, reply: Message) -> None:
        # A pre-vote is no promise, and a reply from an earlier election says nothing of this one.
        pre_vote = reply.kind == Message.PRE_VOTE_REPLY
        awaited = (Role.PRE_CANDIDATE, self.term + 1) if pre_vote else (Role.CANDIDATE, self.term)
        if (self.role, reply.term) == awaited and not reply.reject:
            self._votes.add(voter)
            self._tally_votes()

    def _tally_votes(self) -> None:
        if not self.group.is_quorum(self._votes):
            return
        if self.role is Role.PRE_CANDIDATE:
            self._campaign()
        else:
            assert (self.role, self.vote) == (Role.CANDIDATE, self.id), (self.role, self.vote)
            self._become(Role.LEADER, self.term, self.id)
            self.leadership = Leadership(
                self.id, self.term, self.log, self.group, self._timing.election_ticks, self._send
            )

    # Receiving

    def step(self, sender: int, message: Message) -> None:
        kind = message.kind
        if kind == Message.FAREWELL:
            # What is committed stays so, whatever the sender's term.
            self._handle_commit(message)
            return
        if message.term != self.term and not self._handle_other_term(sender, message):
            return
        if kind in _FROM_LEADER:
            # A term has one leader at most (Raft §5.2), unless some disk has lost a vote.
            if self.leadership:
                raise DivergedError(f"it leads in term {self.term}, as this member does")
            # A candidate that hears from the leader of its term has lost (Raft §5.2).
            if self.leader != sender:
                self._become(Role.FOLLOWER, self.term, sender)
            self._election_elapsed = 0
            self._step_follower(sender, message)
        elif kind in (Message.VOTE, Message.PRE_VOTE):
            self._handle_vote_request(sender, message)
        elif kind in (Message.VOTE_REPLY, Message.PRE_VOTE_REPLY):
            self._handle_vote_reply(sender, message)
        elif self.leadership:
            if kind == Message.APPEND_REPLY and message.index > self.log.last:
                raise DivergedError(f"it has committed entry {message.index}, which is not here")
            self.leadership.step(sender, message)

    def _handle_other_term(self, sender: int, message: Message) -> bool:
        """Returns whether the message is to be handled further.

        One from an earlier term is refused, and one from a later term makes this member a follower
        in that term (Raft §5.1).
        """
        kind = message.kind
        if message.term < self.term:
            # The sender ignores vote requests while it leads, and a pre-vote changes no term. So
            # without these replies, it might never learn of this term.
            if kind in (Message.APPEND, Message.HEARTBEAT):
                mark("election: a stale leader is told the term")
                self._send(sender, Message(kind=Message.HEARTBEAT_REPLY, term=self.term))
            elif kind == Message.PRE_VOTE:
                reply = Message(kind=Message.PRE_VOTE_REPLY, term=self.term, reject=True)
                self._send(sender, reply)
            return False
        # A member that hears its leader helps nobody to depose it, unless the leader itself has
        # asked for the election (thesis §4.2.3).
        if kind in (Message.VOTE, Message.PRE_VOTE) and not message.transfer and self._in_lease():
            mark("election: a member that hears its leader ignores a candidate")
            return False
        # A pre-vote request and a granted pre-vote carry a term that nobody has entered yet.
        if kind != Message.PRE_VOTE and (kind != Message.PRE_VOTE_REPLY or message.reject):
            self._become(Role.FOLLOWER, message.term)
        return True

    def _in_lease(self) -> bool:
        """Whether it leads, or has heard its leader within the shortest election timeout."""
        return self.leader != 0 and self._election_elapsed < self._timing.election_ticks

    def _handle_vote_request(self, candidate: int, request: Message) -> None:
        """Learners and new members answer too: they may be voters and not know it (thesis §4.1)."""
        # Each majority has a voter with every committed entry, and that one refuses a candidate
        # whose log is less up to date (Raft §5.4.1).
        grant = Position(request.log_term, request.index) >= self.log.end
        if request.kind == Message.PRE_VOTE:
            # A pre-vote binds nobody, so it is not recorded, and several candidates may get one.
            grant = grant and request.term > self.term
            kind = Message.PRE_VOTE_REPLY
        else:
            assert request.term == self.term, (request.term, self.term)
            # Each member has one vote in a term, for the first that asks (Raft §5.2).
            grant = grant and (self.vote == candidate or not (self.vote or self.leader))
            kind = Message.VOTE_REPLY
            if grant:
                self.vote = candidate
                self._election_elapsed = 0
        if not grant:
            mark("election: a vote is refused")
        term = request.term if grant else self.term
        self._send(candidate, Message(kind=kind, term=term, reject=not grant))

    # Following (Raft §5.3)

    def _step_follower(self, leader: int, message: Message) -> None:
        kind, log = message.kind, self.log
        if kind == Message.APPEND:
            self._handle_append(leader, message)
        elif kind == Message.COMMIT:
            self._handle_commit(message)
        elif kind == Message.HEARTBEAT:
            # A heartbeat commits no further than this member has acknowledged.
            if message.commit > log.last:
                raise LostEntriesError(
                    f"this member acknowledged entry {message.commit}, "
                    f"but its log ends at {log.last}"
                )
            log.commit = max(log.commit, message.commit)
            reply = Message(kind=Message.HEARTBEAT_REPLY, term=self.term, token=message.token)
            self._send(leader, reply)
        elif kind == Message.READ_INDEX_REPLY:
            self._ready.reads.append((message.token, message.index))
        elif kind == Message.TIMEOUT_NOW:
            self._timeout_now = self.id in self.group.voters
        elif kind == Message.SNAPSHOT:
            self._handle_snapshot(leader, Position(message.log_term, message.index))

    def _handle_commit(self, message: Message) -> None:
        # This log may have another entry at that index, left by a deposed leader.
        if self.log.matches(message.commit, message.log_term):
            self.log.commit = max(self.log.commit, message.commit)

    def _handle_append(self, leader: int, message: Message) -> None:
        log, previous = self.log, message.index
        if previous < log.base:
            # The entry to compare is compacted, but all that is committed matches the leader's log.
            mark("log: an append is older than the log")
            self._acknowledge(leader, log.commit)
        elif log.matches(previous, message.log_term):
            # The logs share the entry before the new ones, and so all before that (Raft §5.3).
            last = log.merge(previous, message.entries[:])
            # Entries past `last` were not compared, and may be a deposed leader's (Raft figure 2).
            log.commit = max(log.commit, min(message.commit, last))
            self._acknowledge(leader, last)
        elif previous <= log.commit:
            raise DivergedError(f"it has another entry {previous}, of {log.commit} committed")
        else:
            mark("log: an append is rejected")
            hint = log.find_conflict_by_term(message.log_term, previous)
            reply = Message(
                kind=Message.APPEND_REPLY,
                term=self.term,
                reject=True,
                index=previous,
                hint=hint,
                log_term=log.term_at(hint),
            )
            self._send(leader, reply)

    def _handle_snapshot(self, leader: int, snapshot: Position) -> None:
        """A snapshot travels apart from appends, so the log may have overtaken it (Raft §7)."""
        log = self.log
        if log.matches(snapshot.index, snapshot.term):
            # Entries after it may have been acknowledged, so the log stays (Raft figure 13).
            log.commit = max(log.commit, snapshot.index)
        elif snapshot.index > log.commit:
            log.restore(snapshot)
            self._unwritten_snapshot = snapshot
        self._acknowledge(leader, log.commit)

    def _acknowledge(self, leader: int, index: int) -> None:
        assert index <= self.log.last, (index, self.log.last)
        reply = Message(
            kind=Message.APPEND_REPLY, term=self.term, index=index, defer_commit=self.defer_commit
        )
        # The leader commits on the strength of this reply, so a crash must not take the entries.
        self._send_when_synced(leader, reply)
