"""Takes writes to the leader's log in batches, and remembers who awaits each.

A batch is offered to the leader of one term. Entries apply in order, so once an entry of a later
term, or a later batch of this member, has been applied, the batch is known to be lost and is
offered again. A batch that a link may have lost is forwarded again under its old sequence number,
which the leader takes only once. So writes outlast a change of leader or a broken link, and none
is applied twice.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb.peer_pb2 import Forward, Refusal
from petcd.api.pb.raft_pb2 import Entry
from petcd.api.pb.state_pb2 import MEMBER_REMOVE, QUOTA_CHANGE, STANDBY, MemberChange, Proposal
from petcd.node.peers.outbox import Outbox
from petcd.node.protocols import Network, Runtime
from petcd.node.stats import Stats
from petcd.raft.core import Raft
from petcd.raft.leadership import Leadership
from petcd.rare_paths import mark
from petcd.state.membership import QUOTAS_VERSION, STANDBY_VERSION
from petcd.state.waiter import Waiter

BATCH_BYTES = 1 << 20
MAX_PENDING_BYTES = 256 << 20
# One turn appends or forwards this much, give or take a batch. The rest waits for a later turn.
TURN_BYTES = 8 << 20
# A follower forwards at most this much at a time, since a link drops a backlog of twice as much.
MAX_FORWARDED_BYTES = 32 << 20
# Each request counts this much besides its own size, which limits the number of small ones.
CALL_BYTES = 1024


@dataclass(slots=True)
class _Batch:
    deadline_s: float
    operations: bytearray
    requests: list[bytes]
    waiters: list[Waiter]
    kind: Entry.Kind.ValueType = Entry.REQUESTS
    size_bytes: int = 0
    term: int = 0
    # When this member last sent it to the leader.
    sent_s: float = 0.0
    # Unless 0, only this member may append it, as the leader of this term.
    only_in_term: int = 0
    # For a follower's batch that waits at the leader, this holds its sender and its message.
    forwarded: tuple[int, Forward] | None = None

    def _version(self) -> int:
        if QUOTA_CHANGE in self.operations:
            return QUOTAS_VERSION
        return STANDBY_VERSION if STANDBY in self.operations else 1

    def encode(self, origin: int, sequence: int) -> bytes:
        return Proposal(
            version=self._version(),
            origin=origin,
            sequence=sequence,
            operations=bytes(self.operations),
            requests=self.requests,
        ).SerializeToString()


@dataclass(eq=False, repr=False)
class Proposals:
    _raft: Raft
    _outbox: Outbox
    _network: Network
    _runtime: Runtime
    _stats: Stats
    _timeout_s: float
    _wake: Callable[[], None]

    def __post_init__(self) -> None:
        # A batch is known in the log by this random ID of the process, and its sequence number.
        self._origin = self._runtime.rng.getrandbits(64) | 1
        self._sequence = 0
        self._open: _Batch | None = None
        self.queued: deque[_Batch] = deque()
        self._refused: list[_Batch] = []
        self.offered: dict[int, _Batch] = {}
        self.pending_bytes = 0
        self._held_back = False
        # The leader keeps the last sequence number of each origin in a term, to drop duplicates.
        self._forwarded: dict[int, int] = {}
        self._forwarded_term = 0

    def submit(self, operation: int, request: bytes, waiter: Waiter) -> None:
        batch = self._open
        if batch is None or batch.size_bytes > BATCH_BYTES:
            batch = self._open = self._new_batch()
        batch.operations.append(operation)
        batch.requests.append(request)
        batch.waiters.append(waiter)
        size_bytes = len(request) + CALL_BYTES
        batch.size_bytes += size_bytes
        self.pending_bytes += size_bytes

    def submit_member_change(self, operation: int, request: bytes, waiter: Waiter) -> None:
        self._open = self._new_batch()
        self._open.kind = Entry.MEMBERSHIP
        self.submit(operation, request, waiter)
        self._open = None

    def submit_in_term(self, operation: int, request: bytes, waiter: Waiter) -> None:
        """For a leader's decision whose outcome it needs. It fails once the term is over."""
        self._open = self._new_batch()
        self._open.only_in_term = self._raft.term
        self.submit(operation, request, waiter)
        self._open = None

    def submit_as_leader(self, operation: int, requests: list[bytes]) -> None:
        """For decisions that hold only in this term, so they are never forwarded or retried."""
        if leadership := self._raft.leadership:
            batch = _Batch(0, bytearray([operation] * len(requests)), requests, [])
            leadership.propose(Entry.REQUESTS, batch.encode(0, 0))
            self._wake()

    def _new_batch(self) -> _Batch:
        batch = _Batch(self._runtime.now_s() + self._timeout_s, bytearray(), [], [])
        self.queued.append(batch)
        self._wake()
        return batch

    def flush(self) -> None:
        raft = self._raft
        # No write can start while the leader's log syncs, so the batch is left to grow.
        if not raft.leader or (raft.leadership and raft.syncing):
            return
        room_bytes = self._room_bytes()
        self._held_back = room_bytes <= 0
        while self.queued and room_bytes > 0:
            batch = self.queued.popleft()
            room_bytes -= batch.size_bytes
            if batch is self._open:
                self._open = None
            if batch.forwarded:
                self.pending_bytes -= batch.size_bytes
                self._append_forward(*batch.forwarded)
            else:
                self._offer(batch)
        if self.queued and not self._held_back:
            self._wake()

    def _room_bytes(self) -> int:
        """How much more may go to the leader's log in this turn."""
        log = self._raft.log
        if self._raft.leadership:
            return TURN_BYTES - log.bytes_after(log.written)
        if self.pending_bytes < MAX_FORWARDED_BYTES:
            return TURN_BYTES
        # What was offered to an earlier leader is on no link any more.
        current = (batch for batch in self.offered.values() if batch.term == self._raft.term)
        return min(TURN_BYTES, MAX_FORWARDED_BYTES - sum(batch.size_bytes for batch in current))

    def _offer(self, batch: _Batch) -> None:
        raft = self._raft
        if batch.only_in_term and not (raft.leadership and raft.term == batch.only_in_term):
            self._fail(batch, errors.NotLeader())
            return
        self._sequence += 1
        sequence = self._sequence
        if not raft.leadership:
            self._forward(sequence, batch)
        elif not self._append(raft.leadership, batch.kind, batch.encode(self._origin, sequence)):
            self._refused.append(batch)
            return
        batch.term = raft.term
        self.offered[sequence] = batch

    def _forward(self, sequence: int, batch: _Batch) -> None:
        batch.sent_s = self._runtime.now_s()
        self._outbox.to(self._raft.leader).forwards.add(
            term=self._raft.term,
            origin=self._origin,
            sequence=sequence,
            kind=batch.kind,
            data=batch.encode(self._origin, sequence),
        )

    def _forward_again(self) -> None:
        """Repeats what was sent before the present link to the leader came up."""
        raft = self._raft
        if raft.leadership or (linked_for_s := self._network.linked_for_s(raft.leader)) is None:
            return
        linked_s = self._runtime.now_s() - linked_for_s
        for sequence, batch in self.offered.items():
            if batch.term == raft.term and batch.sent_s <= linked_s:
                self._forward(sequence, batch)

    def _append(self, leadership: Leadership, kind: Entry.Kind.ValueType, data: bytes) -> bool:
        if kind == Entry.MEMBERSHIP and len(self._raft.group.voters) > 1:
            proposal = Proposal.FromString(data)
            target = MemberChange.FromString(proposal.requests[0]).member.id
            if proposal.operations[0] == MEMBER_REMOVE and target == self._raft.id:
                mark("membership: a leader yields to be removed")
                # The leader hands over before it is removed, so that no election is needed.
                leadership.transfer_to_best_voter()
                return False
        return leadership.propose(kind, data)

    def on_forward(self, sender: int, forward: Forward) -> None:
        raft = self._raft
        if not raft.leadership or forward.term != raft.term:
            return
        if self._forwarded_term != raft.term:
            self._forwarded, self._forwarded_term = {}, raft.term
        if forward.sequence <= self._forwarded.get(forward.origin, 0):
            return
        self._forwarded[forward.origin] = forward.sequence
        if self._room_bytes() > 0 and not any(batch.forwarded for batch in self.queued):
            self._append_forward(sender, forward)
        elif self.pending_bytes > MAX_PENDING_BYTES:
            self._refuse(sender, forward)
        else:
            batch = self._new_batch()
            batch.forwarded, batch.size_bytes = (sender, forward), len(forward.data)
            self.pending_bytes += batch.size_bytes

    def _append_forward(self, sender: int, forward: Forward) -> None:
        leadership = self._raft.leadership
        current = forward.term == self._raft.term
        if leadership and current and not self._append(leadership, forward.kind, forward.data):
            self._refuse(sender, forward)

    def _refuse(self, sender: int, forward: Forward) -> None:
        self._outbox.to(sender).refusals.add(origin=forward.origin, sequence=forward.sequence)

    def on_refusal(self, refusal: Refusal) -> None:
        if refusal.origin == self._origin and refusal.sequence in self.offered:
            mark("write: refused by the leader")
            self._refused.append(self.offered.pop(refusal.sequence))

    def take_waiters(self, proposal: Proposal) -> list[Waiter] | None:
        """Returns the waiters of a proposal that is about to be applied, if it is this member's."""
        if proposal.origin != self._origin:
            return None
        sequence = proposal.sequence
        batch = self.offered.pop(sequence, None)
        if batch is None:
            return None
        if self.offered and next(iter(self.offered)) < sequence:
            self._offer_again([earlier for earlier in self.offered if earlier < sequence])
        self.pending_bytes -= batch.size_bytes
        if self._held_back:
            self._wake()
        return batch.waiters

    def term_applied(self, term: int) -> None:
        """An entry of `term` is being applied, so batches offered in earlier terms are lost."""
        self._offer_again([sequence for sequence, it in self.offered.items() if it.term < term])

    def _offer_again(self, sequences: list[int]) -> None:
        batches = [*map(self.offered.pop, sequences), *self._refused]
        if batches:
            self._refused = []
            if sequences:
                mark("write: offered again")
            self.queued.extendleft(reversed(batches))
            self._wake()

    def entries_skipped(self) -> None:
        """Fails the offered batches, since a snapshot has replaced entries that may hold them."""
        for sequence in list(self.offered):
            mark("write: a snapshot hides its outcome")
            self._fail(self.offered.pop(sequence), errors.TimeoutDueToConnectionLost())

    def postpone(self, delay_s: float) -> None:
        """Extends the deadline of every waiting write."""
        for batch in (*self.queued, *self.offered.values(), *self._refused):
            batch.deadline_s += delay_s

    def tick(self) -> None:
        # Later requests must not inherit this batch's deadline.
        self._open = None
        self._offer_again([])
        now_s = self._runtime.now_s()
        late = [batch for batch in self.queued if batch.deadline_s <= now_s]
        if late:
            self.queued = deque(batch for batch in self.queued if batch.deadline_s > now_s)
        for sequence, batch in list(self.offered.items()):
            if batch.deadline_s <= now_s:
                late.append(self.offered.pop(sequence))
        if self.offered:
            self._forward_again()
        pending = (*self.queued, *self.offered.values())
        self._stats.proposals_pending = sum(len(batch.waiters) for batch in pending)
        for batch in late:
            outlived = 0 < batch.term < self._raft.term
            self._fail(batch, errors.TimeoutDueToLeaderFail() if outlived else errors.Timeout())

    def _fail(self, batch: _Batch, error: errors.EtcdError) -> None:
        self.pending_bytes -= batch.size_bytes
        self._stats.proposals_failed += len(batch.waiters)
        for waiter in batch.waiters:
            mark("write: its outcome is unknown")
            waiter.fail(error)
