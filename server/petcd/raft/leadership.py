"""One term as leader: replication, the commit index and leadership transfer.

Proposals and replies only change what the leader knows. `flush` then acts on all of them at once,
so that they share their messages (thesis §10.2.2).
"""

from collections.abc import Callable

from petcd.api.pb.raft_pb2 import Entry, Message
from petcd.raft.log import Log
from petcd.raft.progress import Progress, ProgressState
from petcd.raft.quorum import Group, reached_by_majority
from petcd.raft.read_only import ReadOnly
from petcd.raft.ready import Ready
from petcd.rare_paths import mark

MAX_APPEND_BYTES = 1 << 20
# A probe is repeated at each tick, and may be rejected, so it carries entries only if they are few.
MAX_PROBE_BYTES = 4 << 10
# One flush sends a follower about this much. Each reply brings another flush, which sends more.
MAX_FLUSH_BYTES = 2 << 20
# Past this, proposals are refused, so that a leader without a quorum cannot grow its log for ever.
MAX_UNAPPLIED_BYTES = 256 << 20

_REPLICATE = ProgressState.REPLICATE


class Leadership:
    def __init__(
        self,
        member_id: int,
        term: int,
        log: Log,
        group: Group,
        election_ticks: int,
        send: Callable[[int, Message], None],
    ) -> None:
        self._id = member_id
        self._term = term
        self._log = log
        self._election_ticks = election_ticks
        self._send = send
        self._ticks = 0
        self._reconfigured_at_tick = 0
        self._transfer_deadline_tick = 0
        # The voter that leadership is being transferred to, or 0.
        self.transferee = 0
        self.followers: dict[int, Progress] = {}
        # The last round of `read_only` that all followers were sent.
        self._broadcast_round = 0
        self._last_append = (-1, -1, -1), Message()
        self.reconfigure(group)
        # Only an entry of this term can commit the inherited ones, so the term begins with an empty
        # one instead of waiting for a client (Raft §8).
        log.append(Entry(index=log.last + 1, term=term))
        self._term_start = log.last
        # No membership change is accepted until this index is applied. The inherited entries may
        # hold one, and a deposed leader may hold another that only a commit in this term rules out.
        self._pending_conf_index = log.last
        self.read_only = ReadOnly(member_id, term, log, self._term_start, send)

    def reconfigure(self, group: Group) -> None:
        assert self._id in group.voters, (self._id, group)
        self._group = group
        # A follower is first taken to have the whole log, and probed from there back (Raft §5.3).
        self.followers = {
            member: self.followers.get(member) or Progress(self._log.last + 1)
            for member in sorted((group.voters | group.learners) - {self._id})
        }
        self._other_voters = [self.followers[voter] for voter in sorted(group.voters - {self._id})]
        self._reconfigured_at_tick = self._ticks
        # The first voters to answer the last broadcast, up to as many as the leader needs.
        self._prompt_voters: dict[int, Progress] = {}
        self._voters_needed = group.quorum - 1
        if self.transferee not in group.voters:
            self.transferee = 0

    def propose(self, kind: Entry.Kind.ValueType, data: bytes) -> bool:
        """Appends an entry, or returns False if it has to be proposed again later."""
        log = self._log
        # During a transfer the log stands still, so that the transferee catches up (thesis §3.10).
        if self.transferee or log.bytes_after(log.applied) > MAX_UNAPPLIED_BYTES:
            return False
        if kind == Entry.MEMBERSHIP:
            # Majorities are sure to overlap only if their groups differ by one voter (thesis §4.1).
            if log.applied < self._pending_conf_index:
                return False
            self._pending_conf_index = log.last + 1
        log.append(Entry(index=log.last + 1, term=self._term, kind=kind, data=data))
        return True

    # Committing and replicating

    def flush(self, ready: Ready) -> None:
        """Acts on all that has happened since the last call."""
        log = self._log
        if log.commit < log.last:
            self._advance_commit()
        for member, progress in self.followers.items():
            if progress.next <= log.last or progress.state is not _REPLICATE:
                self._replicate(member, progress, ready)
            if progress.sent_commit < log.commit and progress.state is _REPLICATE:
                self._send_commit(member, progress, ready)
        read_only = self.read_only
        if read_only.pending:
            if read_only.pending[-1].round > read_only.round:
                read_only.round += 1
                if self._other_voters:
                    self._confirm_leadership(ready)
            read_only.advance(self._other_voters, ready)

    def _advance_commit(self) -> None:
        log = self._log
        # The leader writes its log while it replicates, so it too counts only for what it has
        # synced (thesis §10.2.1).
        index = reached_by_majority([log.stable, *[it.match for it in self._other_voters]])
        if index > log.commit:
            assert index <= log.last, (index, log.last)
            # An entry of an earlier term can still be overwritten, however many hold it. It is
            # committed only along with a later entry of this term (Raft §5.4.2 and figure 8).
            if index >= self._term_start:
                log.commit = index
            else:
                mark("log: a majority holds an old term's entry")

    def _replicate(self, member: int, progress: Progress, ready: Ready) -> None:
        log, room_bytes = self._log, MAX_FLUSH_BYTES
        replicating = progress.state is _REPLICATE
        while (progress.next <= log.last or not replicating) and progress.can_send:
            if progress.next <= log.base:
                # The entries that it needs are compacted (Raft §7). A snapshot is costly to make,
                # so only a follower that answers gets one.
                if progress.heard_within(self._election_ticks):
                    progress.become(ProgressState.SNAPSHOT, progress.next)
                    progress.retain_after = log.applied
                    ready.snapshots.append(member)
                return
            entries, previous = [], progress.next - 1
            unsent_bytes = log.bytes_after(previous)
            if unsent_bytes and (replicating or unsent_bytes <= MAX_PROBE_BYTES):
                entries = log.entries(progress.next, log.last, MAX_APPEND_BYTES)
            last = previous + len(entries)
            self._send_append(member, progress, entries)
            size_bytes = unsent_bytes - log.bytes_after(last)
            progress.sent(last, size_bytes)
            if (room_bytes := room_bytes - size_bytes) <= 0:
                break

    def _send_commit(self, member: int, progress: Progress, ready: Ready) -> None:
        """Sends the commit index in a message of its own, since no append has carried it."""
        # That message costs both members a turn of their loops for each write, so it is left out
        # while the follower has no use for it. A membership change is always of use.
        if progress.defer_commit and progress.sent_commit >= self._pending_conf_index:
            ready.deferred = True
            return
        log = self._log
        commit = min(log.commit, progress.next - 1)
        if progress.sent_commit < commit and commit >= log.base:
            progress.sent_commit = commit
            log_term = log.term_at(commit)
            self._send(
                member,
                Message(kind=Message.COMMIT, term=self._term, commit=commit, log_term=log_term),
            )

    def _send_append(self, member: int, progress: Progress, entries: list[Entry]) -> None:
        log, previous = self._log, progress.next - 1
        assert log.base <= previous <= log.last, (member, log.base, previous, log.last)
        last, commit = previous + len(entries), log.commit
        progress.sent_commit = commit if commit < last else last
        # Followers that keep up are sent the same message, which is built and encoded once.
        if self._last_append[0] != (content := (previous, last, commit)):
            message = Message(
                kind=Message.APPEND,
                term=self._term,
                index=previous,
                log_term=log.term_at(previous),
                entries=entries,
                commit=commit,
            )
            self._last_append = content, message
        self._send(member, self._last_append[1])

    def stop_deferring(self) -> bool:
        """Releases what `Ready.deferred` stood for. Returns whether `Raft.ready` has it to send."""
        behind = [it for it in self.followers.values() if it.sent_commit < self._log.commit]
        for progress in behind:
            progress.defer_commit = False
        unconfirmed = self.read_only.pending and self.read_only.round > self._broadcast_round
        if unconfirmed:
            mark("read: the other voters are asked too")
            self._broadcast_heartbeat()
        return bool(behind or unconfirmed)

    # Messages from followers

    def step(self, sender: int, message: Message) -> None:
        progress = self.followers.get(sender)
        if progress is None:
            return
        progress.silent_ticks = 0
        kind = message.kind
        if kind == Message.APPEND_REPLY:
            if message.reject:
                self._handle_rejection(progress, message)
            else:
                progress.defer_commit = message.defer_commit
                self._handle_acknowledgement(sender, progress, message.index)
        elif kind == Message.HEARTBEAT_REPLY:
            progress.read_round = max(progress.read_round, message.token)
            if len(self._prompt_voters) < self._voters_needed and sender in self._group.voters:
                self._prompt_voters[sender] = progress
        elif kind == Message.READ_INDEX:
            # The follower cannot serve that read before it knows the commit index.
            progress.defer_commit = False
            self.read_only.add_request(sender, message.token)

    def _handle_acknowledgement(self, member: int, progress: Progress, index: int) -> None:
        progress.acknowledged(index)
        if progress.state is ProgressState.PROBE and progress.match >= self._log.base:
            progress.become(_REPLICATE, progress.match + 1)
        if progress.retain_after is not None and progress.state is _REPLICATE:
            progress.retain_after = None if index >= self._log.applied else progress.match
        if member == self.transferee:
            self._send_timeout_now_if_caught_up()

    def _handle_rejection(self, progress: Progress, message: Message) -> None:
        # These two cases are late answers to appends that have been superseded.
        if progress.state is ProgressState.SNAPSHOT or message.index <= progress.match:
            return
        if progress.state is ProgressState.PROBE and message.index != progress.next - 1:
            return
        # Going back by terms takes one round trip for each term, not for each entry (Raft §5.3).
        hint = min(message.hint, message.index - 1)
        previous = self._log.find_conflict_by_term(message.log_term, hint)
        progress.become(ProgressState.PROBE, previous + 1)

    def report_snapshot(self, member: int, index: int | None) -> None:
        progress = self.followers.get(member)
        if progress is None or progress.state is not ProgressState.SNAPSHOT:
            return
        if index is None:
            mark("snapshot: a transfer fails")
            progress.retain_after = None
            progress.become(ProgressState.PROBE, progress.next, pause_ticks=self._election_ticks)
        else:
            # `match` stays as it is: only the follower's own acknowledgement may raise it.
            progress.silent_ticks = 0
            progress.become(ProgressState.PROBE, index + 1)

    # Heartbeats

    def tick(self) -> bool:
        """Returns False if the leader must step down, since no quorum answers it.

        Otherwise its clients would wait on it while the others elect a new one (thesis §6.2).
        """
        self._ticks += 1
        # A transfer that takes an election timeout is given up, so writes go on (thesis §3.10).
        if self._ticks >= self._transfer_deadline_tick:
            self.transferee = 0
        for member, progress in self.followers.items():
            self._tick_follower(member, progress)
        self._broadcast_heartbeat()
        # After an election or a membership change, each voter has a whole timeout to answer in.
        if self._ticks - self._reconfigured_at_tick < self._election_ticks:
            return True
        active = sum(progress.is_active(self._election_ticks) for progress in self._other_voters)
        return active + 1 >= self._group.quorum

    def _tick_follower(self, member: int, progress: Progress) -> None:
        if progress.silent_ticks is not None:
            progress.silent_ticks += 1
        if not progress.heard_within(self._election_ticks):
            if progress.state is not ProgressState.SNAPSHOT:
                progress.retain_after = None
            return
        progress.pause_ticks = max(progress.pause_ticks - 1, 0)
        stuck = progress.match == progress.match_at_tick and progress.match < progress.next - 1
        progress.match_at_tick = progress.match
        if stuck and progress.state is _REPLICATE:
            # An append or its reply may be lost. The follower rejects an empty append in the first
            # case, and acknowledges it in the second.
            if progress.next > self._log.base:
                mark("log: a lost append is probed for")
                self._send_append(member, progress, [])
            else:
                progress.become(ProgressState.PROBE, progress.next)

    def _confirm_leadership(self, ready: Ready) -> None:
        """Begins a round of heartbeats for reads. Any quorum will do, so it asks the quickest."""
        if len(self._prompt_voters) < self._voters_needed:
            self._broadcast_heartbeat()
        else:
            self._send_heartbeats(self._prompt_voters)
            ready.deferred = True

    def _broadcast_heartbeat(self) -> None:
        self._broadcast_round, self._prompt_voters = self.read_only.round, {}
        self._send_heartbeats(self.followers)

    def _send_heartbeats(self, followers: dict[int, Progress]) -> None:
        token = self.read_only.round
        for member, progress in followers.items():
            # A heartbeat names no entry to compare, so it commits only what is known to match.
            commit = min(progress.match, self._log.commit)
            self._send(
                member, Message(kind=Message.HEARTBEAT, term=self._term, commit=commit, token=token)
            )

    # Leadership transfer (thesis §3.10)

    def transfer_to(self, target: int) -> None:
        self.transferee = target
        self._transfer_deadline_tick = self._ticks + self._election_ticks
        self._send_timeout_now_if_caught_up()

    def transfer_to_best_voter(self) -> bool:
        """Picks the responsive voter with the longest log. Returns whether a transfer has begun."""
        candidates = [
            (progress.heard_within(2), progress.match, member)
            for member, progress in self.followers.items()
            if member in self._group.voters and progress.heard_within(self._election_ticks)
        ]
        if candidates and not self.transferee:
            self.transfer_to(max(candidates)[2])
        return self.transferee != 0

    def _send_timeout_now_if_caught_up(self) -> None:
        # With a shorter log it could lose the election, and leave the cluster without a leader.
        if self.transferee and self.followers[self.transferee].match == self._log.last:
            self._send(self.transferee, Message(kind=Message.TIMEOUT_NOW, term=self._term))
