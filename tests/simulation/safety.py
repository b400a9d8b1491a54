"""Raft's safety properties, checked after every step of every member."""

from collections import defaultdict
from copy import deepcopy
from enum import Enum, auto

from petcd.api.pb.raft_pb2 import Entry, Message
from petcd.raft.log import Position
from tests.simulation import accounts
from tests.simulation.checks import Check
from tests.simulation.stored_events import StoredEvents


class Moment(Enum):
    """When a fault does the most harm."""

    VOTED = auto()
    ELECTED = auto()
    APPENDED = auto()
    COMMITTED = auto()
    MIDWAY = auto()
    MEMBERSHIP_APPENDED = auto()
    MEMBERSHIP_APPLIED = auto()
    SNAPSHOT_ACCEPTED = auto()
    LOG_TRUNCATED = auto()


class SyncedLog:
    """What a member's log would be after the worst crash."""

    def __init__(self, host):
        self._log = log = (host.lost_disk or host.disk).log.durable
        self.local = log.local
        last = log.last_index()
        entry = log.read(last, last)[0] if last > log.base.index else log.base
        self.end = Position(entry.term, entry.index)

    def holds(self, term, index):
        if self.end.index < index:
            return False
        if self.end.term == term or index <= self._log.base.index:
            return True
        return self._log.read(index, index)[0].term == term


class Safety:
    def __init__(self, cluster):
        self.on_moment = lambda moment, host: None
        self.cluster = cluster
        self.forget()

    def forget(self):
        # By term.
        self.leaders = {}
        # By term and index: the entry, and the term of the one before it.
        self.entries = {}
        # By term: the members whose logs have held an entry of it.
        self.holders = defaultdict(set)
        # By index: the entry's term, and the term in which it was first known to be committed.
        self.committed = {}
        self.last_committed = 0
        # By applied index.
        self.states = {}
        # By member: the last term in which it asked for or gave a vote, and for whom.
        self.votes = {}
        # By member: its applied index when its group last changed.
        self.reconfigured = {}
        self.stored_events = StoredEvents(self.cluster.clock)

    def checkpoint(self):
        """Returns a function that forgets every vote, and all that has happened since now."""
        known = deepcopy((self.leaders, self.entries, self.committed, self.last_committed))

        def go_back():
            self.forget()
            self.leaders, self.entries, self.committed, self.last_committed = known

        return go_back

    def follow(self, host):
        """Returns the check to make after each step of the run that `host` is about to begin."""
        raft = host.node.raft
        if host.leftover:
            return lambda: None
        if not host.lost_disk:
            term, vote = self.votes.get(host.id, (-1, 0))
            kept = raft.term > term or (raft.term, raft.vote) == (term, vote)
            Check.PERSISTENCE.require(kept, "%x forgot its vote in term %d", host.id, term)
            index = self.reconfigured.get(host.id, 0)
            kept = raft.log.applied >= index
            Check.PERSISTENCE.require(kept, "%x forgot the members of entry %d", host.id, index)
        # A lone voter leads before its term is synced. If a crash took that term and nobody else
        # got an entry of it, the term may be used again.
        lost_terms = {t for t, ids in self.holders.items() if t > raft.term and ids == {host.id}}
        if lost_terms:
            self.entries = {at: it for at, it in self.entries.items() if at[0] not in lost_terms}
        return _MemberChecker(self, host).check_step

    def check_packet(self, sender, receiver, packet):
        host = self.cluster.hosts[sender]
        apart = host.lost_disk or host.leftover != self.cluster.hosts[receiver].leftover
        Check.EXCLUSION.require(not apart, "%x has a link to %x", sender, receiver)
        if host.leftover:
            return
        for message in packet.messages:
            kind = message.kind
            if kind == Message.VOTE:
                self._voted(host, message.term, sender)
            elif kind == Message.VOTE_REPLY and not message.reject:
                self._voted(host, message.term, receiver)

    def _voted(self, host, term, candidate):
        last_term, chosen = self.votes.get(host.id, (0, 0))
        once = term != last_term or chosen == candidate
        Check.ELECTION_SAFETY.require(once, "%x voted twice in term %d", host.id, term)
        if term > last_term:
            self.votes[host.id] = (term, candidate)
            self.on_moment(Moment.VOTED, host)

    def check_commit(self, group, term, index):
        """Were all to crash now, nobody could be elected without this entry."""
        hosts = self.cluster.hosts
        # A leftover neither holds the entry nor takes part in elections: see `check_packet`.
        voters = {it for it in group.voters if not (it in hosts and hosts[it].leftover)}
        logs = {voter: SyncedLog(hosts[voter]) for voter in voters if voter in hosts}
        holders = {voter for voter, log in logs.items() if log.holds(term, index)}
        Check.DURABILITY.require(group.is_quorum(holders), "entry %d is on %s", index, holders)
        for rival in logs.keys() - holders:
            backers = voters - {it for it in logs if logs[it].end > logs[rival].end}
            Check.LEADER_COMPLETENESS.require(
                not group.is_quorum(backers), "%x could be elected without entry %d", rival, index
            )


class _MemberChecker:
    """Checks what each step of one member changes, from its start until it stops."""

    def __init__(self, safety, host):
        self._safety = safety
        self._host = host
        self._node = host.node
        self._raft = raft = host.node.raft
        self._group = raft.group
        self._base = raft.log.base
        self._terms = {}
        self._leadership = self._applied = self._accounts = None
        self._last = self._last_term = self._commit = 0

    def check_step(self):
        raft = self._raft
        log = raft.log
        if log.base != self._base:
            self._base = log.base
            self._announce(Moment.SNAPSHOT_ACCEPTED if raft.restoring else Moment.LOG_TRUNCATED)
        if log.last != self._last or log.term_at(log.last) != self._last_term:
            self._last_term, self._last = log.end
            self._check_log(log)
        if raft.leadership is not self._leadership:
            self._leadership = raft.leadership
            if raft.leadership:
                self._check_leader(raft)
        if log.commit != self._commit:
            self._check_committed(raft)
        machine = self._node.machine
        if self._host.config.quota_compaction and not self._host.lost_disk:
            self._safety.stored_events.read(machine.store)
        if machine.entry_in_progress:
            self._announce(Moment.MIDWAY)
        elif machine.applied is not self._applied:
            self._check_state(machine)

    def _announce(self, moment):
        self._safety.on_moment(moment, self._host)

    def _check_log(self, log):
        index = log.last
        while index > log.base and self._terms.get(index) != log.term_at(index):
            entry = log.entries(index, index, 0)[0]
            self._terms[index] = entry.term
            self._safety.holders[entry.term].add(self._host.id)
            found = (entry.kind, entry.data, log.term_at(index - 1))
            known = self._safety.entries.setdefault((entry.term, index), found)
            Check.LOG_MATCHING.require(known == found, "entry %d of term %d", index, entry.term)
            if known is found:
                membership = entry.kind == Entry.MEMBERSHIP
                if membership:
                    self._check_one_change(log, index)
                self._announce(Moment.MEMBERSHIP_APPENDED if membership else Moment.APPENDED)
            index -= 1

    def _check_one_change(self, log, index):
        """Groups that differ by two members can have majorities that share none (thesis §4.1)."""
        for earlier in range(max(log.commit, log.base) + 1, index):
            open_change = log.entries(earlier, earlier, 0)[0].kind == Entry.MEMBERSHIP
            Check.MEMBERSHIP.require(not open_change, "entries %d and %d", earlier, index)

    def _check_leader(self, raft):
        safety = self._safety
        first = safety.leaders.setdefault(raft.term, raft.id)
        Check.ELECTION_SAFETY.require(first == raft.id, "two leaders in term %d", raft.term)
        for index in range(safety.last_committed, raft.log.base, -1):
            term, committed_in = safety.committed[index]
            if committed_in < raft.term:
                Check.LEADER_COMPLETENESS.require(
                    raft.log.term_at(index) == term, "%x leads without entry %d", raft.id, index
                )
                break
        self._announce(Moment.ELECTED)

    def _check_committed(self, raft):
        safety, log = self._safety, raft.log
        for index in range(max(self._commit + 1, log.base), log.commit + 1):
            term = log.term_at(index)
            known, _ = safety.committed.setdefault(index, (term, raft.term))
            Check.STATE_MACHINE_SAFETY.require(known == term, "two commits of entry %d", index)
        self._commit = log.commit
        # A healthy leader does this for most writes, so the server has no mark for it.
        safety.cluster.reached["log: news of a commit is held back"] += any(
            progress.defer_commit and progress.sent_commit < min(progress.match, log.commit)
            for progress in (raft.leadership.followers.values() if raft.leadership else ())
        )
        if log.commit > safety.last_committed:
            safety.last_committed = log.commit
            if log.commit > log.base:
                # The quorum was of the group as it was before this step applied anything.
                safety.check_commit(self._group, log.term_at(log.commit), log.commit)
                self._announce(Moment.COMMITTED)

    def _check_state(self, machine):
        self._applied = machine.applied
        store, group = machine.store, machine.membership.group
        self._accounts = accounts.check(machine, self._accounts)
        state = (
            machine.applied.term,
            store.revision,
            store.compacted,
            dict(store.index.records),
            {
                lease.id: (lease.remaining_s, len(lease.keys))
                for lease in machine.leases.by_id.values()
            },
            machine.auth.revision,
            self._accounts,
            group,
        )
        if not self._host.lost_disk:
            known = self._safety.states.setdefault(machine.applied.index, state)
            Check.STATE_MACHINE_SAFETY.require(
                known == state,
                "%x has another state at entry %d",
                self._host.id,
                machine.applied.index,
            )
        if group != self._group:
            self._group = group
            self._safety.reconfigured[self._host.id] = machine.applied.index
            self._announce(Moment.MEMBERSHIP_APPLIED)
