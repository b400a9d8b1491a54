"""Moves one member's Raft, log and state machine along, a turn at a time.

Requests and packets only queue work and call `wake`. `_turn` then does each job once for all of
them: one entry, one log write, one sync, one ReadIndex round and one packet per peer. A write
passes `_turn`, `_write`, `_synced` and `_apply`, in that order.
"""

import logging
from collections.abc import Generator
from typing import Self

from petcd.api.pb.peer_pb2 import Packet, Question
from petcd.api.pb.raft_pb2 import Entry, Message
from petcd.api.pb.state_pb2 import LogBase, Proposal
from petcd.config.settings import Config
from petcd.node import recovery
from petcd.node.chores.compactor import Compactor
from petcd.node.chores.corruption import CorruptionChecks
from petcd.node.chores.lessor import Lessor
from petcd.node.chores.prefix_history import PrefixHistory
from petcd.node.chores.publisher import Publisher
from petcd.node.chores.truncation import Truncation
from petcd.node.errors import RolledBack
from petcd.node.peers.handshake import Peers
from petcd.node.peers.outbox import Outbox
from petcd.node.peers.peer_rpc import PeerRpc
from petcd.node.peers.snapshots import Snapshots, StateGeneration
from petcd.node.proposals import Proposals
from petcd.node.protocols import Network, Runtime
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue, Scheduler
from petcd.node.stats import Stats
from petcd.raft.core import LostEntriesError, Raft, Timing
from petcd.raft.log import DivergedError, Log, Position
from petcd.raft.ready import Write
from petcd.rare_paths import mark
from petcd.state.auth.simple_tokens import SimpleTokens
from petcd.state.machine import StateMachine
from petcd.state.watch.feed import WatchFeed
from petcd.storage.protocols import Disk

# One turn applies at most this much, so it takes some milliseconds however far behind it is.
_APPLY_BYTES = 256 << 10
_STALL_RETRY_S = 0.005
# How long the leader may put off a message that is most likely not needed: see `Ready.deferred`.
_DEFER_S = 0.002
# The log can rebuild the state, so applied changes are saved only at the next tick, unless there
# are this many. A write to RocksDB for each request would cost more than applying the request.
_UNSAVED_ROWS = 128
_UNSAVED_BYTES = 256 << 10

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self,
        config: Config,
        disk: Disk,
        recovered: tuple[Log, StateGeneration],
        network: Network,
        runtime: Runtime,
    ) -> None:
        raft_log, generation = recovered
        machine, local = generation.machine, disk.log.local()
        self.config = config
        self.disk = disk
        self.runtime = runtime
        self.network = network
        self.id = local.member_id
        self.timeout_s = timeout_s = 5 + 2 * config.election_timeout_s
        election_ticks = round(config.election_timeout_s / config.heartbeat_interval_s)
        timing, group = Timing(election_ticks, config.pre_vote), machine.membership.group
        raft = Raft(self.id, disk.log.hard_state(), raft_log, group, timing, runtime.rng)
        self.raft = raft
        self.replica = replica = Replica(local, raft, machine)
        self.stats = stats = Stats()
        self.scheduler = scheduler = Scheduler(runtime)
        self.tokens = SimpleTokens(config.auth_token_ttl_s, runtime.now_s)
        self.feed = WatchFeed(machine.store, self._wake_feed)
        self._feed_jobs = JobQueue(scheduler)

        self._outbox = outbox = Outbox(network, lambda: None if self._turning else self.wake())
        self.peers = Peers(replica, disk.log, network, runtime)
        proposals = Proposals(raft, outbox, network, runtime, stats, timeout_s, self.wake)
        self.proposals = proposals
        self.read_index = read_index = ReadIndex(raft, runtime, stats, timeout_s, self.wake)
        self.peer_rpc = peer_rpc = PeerRpc(raft, outbox, runtime, timeout_s)
        self.snapshots = Snapshots(
            generation, raft, disk, network, runtime, scheduler, stats, self.wake
        )

        self.compactor = Compactor(config, disk, replica, proposals, runtime, scheduler, stats)
        self.prefix_history = PrefixHistory(
            config, replica, proposals, runtime, JobQueue(scheduler)
        )
        self._publisher = Publisher(config, replica, proposals, runtime)
        self._truncation = Truncation(config, raft, disk.log, runtime)
        self._corruption_checks = CorruptionChecks(
            config, replica, proposals, read_index, peer_rpc, network, runtime, JobQueue(scheduler)
        )
        self._lessor = Lessor(
            config, replica, proposals, read_index, runtime, JobQueue(scheduler), stats
        )
        peer_rpc.handlers[Question.LEASE_KEEP_ALIVE] = self._lessor.keep_alive
        peer_rpc.handlers[Question.LEASE_TIME_TO_LIVE] = self._lessor.time_to_live

        # The term and the leader as of the last turn.
        self._led_by = (0, 0)
        self._started = self._turning = self._deferred_due = self._apply_put_off = False
        # Nothing may ask for a turn before `start`.
        self._woken = True
        self._sync_began_s = self._ticked_s = 0.0
        self._recovered_last = raft_log.last
        # The applied position at the last tick, and the time of that tick.
        self._last_tick = machine.applied, runtime.now_s()

    @classmethod
    def recover(
        cls, config: Config, disk: Disk, network: Network, runtime: Runtime
    ) -> Generator[None, None, Self]:
        """Replays the committed entries, so that the member votes and serves as it left off."""
        recovered = yield from recovery.recover(config, disk, runtime)
        node = cls(config, disk, recovered, network, runtime)
        while node.raft.log.applied < node.raft.log.commit:
            node._apply()
            yield
        return node

    @property
    def machine(self) -> StateMachine:
        return self.replica.machine

    @property
    def may_serve(self) -> bool:
        """A new member must wait until the cluster knows it. One with data needs no quorum."""
        # A lone voter may have acknowledged all of its log, and can commit that by itself.
        alone = self.raft.group.voters == {self.id}
        behind = alone and self.machine.applied.index < self._recovered_last
        trusted = self._corruption_checks.passed and not self.peers.rollbacks.in_doubt
        return self._started and self.replica.has_published and trusted and not behind

    def start(self, claim_wait_s: float = 0) -> None:
        """A new lone member waits for `claim_wait_s`, in case old peers know its ID already."""
        self.replica.halted = self.id in self.replica.machine.membership.removed
        self._corruption_checks.start()
        self.peers.refresh()
        if claim_wait_s and self.peers.may_be_claimed:
            self.runtime.later(claim_wait_s, self._begin)
        else:
            self._begin()

    def _begin(self) -> None:
        self._started = True
        self.compactor.start_sweep()
        if self.config.initial_election_tick_advance:
            self.raft.advance_election_ticks()
        self.raft.lead_if_alone()
        self.runtime.later(self.config.heartbeat_interval_s, self._tick)
        self._turn()

    def halt(self) -> None:
        """Stops serving, since the runtime has stopped, perhaps in the middle of an entry."""
        self.replica.halted = True
        self.raft.leader = 0

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.runtime.soon(self._turn)

    def receive(self, sender: int, packet: Packet) -> None:
        if not self.peers.accepts(sender, packet):
            return
        if not self.raft.leadership:
            self.raft.defer_commit = not (
                self.proposals.offered or self.read_index.batches or self.feed.live
            )
        try:
            # A list is quicker to iterate than protobuf's container, which ends with an exception.
            for message in packet.messages[:]:
                # A snapshot's message counts only along with its data, in `Snapshots.receive`.
                if message.kind != Message.SNAPSHOT:
                    self.raft.step(sender, message)
        except LostEntriesError:
            self.runtime.stop(RolledBack(self.id, sender))
            return
        except DivergedError as error:
            self.peers.diverged(sender, error)
        if packet.forwards or packet.refusals or packet.questions or packet.answers:
            self._receive_requests(sender, packet)
        self.wake()

    def _receive_requests(self, sender: int, packet: Packet) -> None:
        for forward in packet.forwards[:]:
            self.proposals.on_forward(sender, forward)
        for refusal in packet.refusals[:]:
            self.proposals.on_refusal(refusal)
        for question in packet.questions[:]:
            self.peer_rpc.on_question(sender, question)
        for answer in packet.answers[:]:
            self.peer_rpc.on_answer(answer)

    def hung_up(self, peer: int) -> None:
        """Both links with the peer have closed, as they do when its process ends."""
        if peer == self.raft.leader:
            log.warning(
                "lost both links with the leader", extra={"fields": {"leader-id": f"{peer:x}"}}
            )
            self.raft.suspect_leader()

    def hand_over(self) -> bool:
        """Starts a leadership transfer, if this member leads and another voter can take over."""
        self.wake()
        return self.raft.leadership is not None and self.raft.leadership.transfer_to_best_voter()

    def _tick(self) -> None:
        # Ticks missed while the loop was busy are not made up, since no heartbeat could arrive
        # then.
        self.runtime.later(self.config.heartbeat_interval_s, self._tick)
        self._count_late_heartbeats()
        self.peers.tick(self._outbox)
        # A rolled-back member ignores votes, so its campaigns would only disturb the others.
        if self.raft.leader or not self.peers.rollbacks.in_doubt:
            self.raft.tick()
        if self.id in self.replica.machine.membership.removed:
            self.raft.send_farewell()
        stalled_s = self.runtime.now_s() - self._sync_began_s
        # Heartbeats do not wait for the disk, so followers would never notice that it is stuck.
        if self.raft.syncing and stalled_s > 2 * self.config.election_timeout_s:
            mark("election: a stuck disk makes the leader yield")
            self.hand_over()
        self._postpone_timeouts()
        self.proposals.tick()
        self.read_index.tick()
        self.peer_rpc.tick()
        self.feed.tick(self.config.heartbeat_interval_s)
        self.snapshots.tick()
        self.tokens.expire()
        if self.replica.machine.saved != self.replica.machine.applied:
            self._save()
        self._truncation.tick(self.replica.machine)
        self._publisher.publish()
        for listener in self.replica.on_tick:
            listener()
        self.wake()

    def _count_late_heartbeats(self) -> None:
        last_s, self._ticked_s = self._ticked_s, self.runtime.now_s()
        late = last_s and self._ticked_s - last_s > 2 * self.config.heartbeat_interval_s
        if late and self.raft.leadership:
            self.stats.late_heartbeats += len(self.raft.leadership.followers)

    def _postpone_timeouts(self) -> None:
        """Time spent on one long entry counts toward no request's timeout, as it will end."""
        machine, now_s = self.replica.machine, self.runtime.now_s()
        applied, ticked_s = self._last_tick
        self._last_tick = machine.applied, now_s
        if machine.entry_in_progress and not machine.stalled and machine.applied == applied:
            self.proposals.postpone(now_s - ticked_s)
            self.read_index.postpone(now_s - ticked_s)

    def _turn(self) -> None:
        # A lone request waits for two turns or more, so each job is skipped unless it has work.
        self._woken, self._turning = False, True
        raft, outbox, reads = self.raft, self._outbox, self.read_index
        if (raft.term, raft.leader) != self._led_by:
            self._leader_changed()
        if self.proposals.queued:
            self.proposals.flush()
        if reads.open:
            reads.flush()
        ready = raft.ready()
        if ready.messages or outbox.packets:
            outbox.flush(ready.messages)
        if ready.write:
            self._write(ready.write)
        for peer in ready.snapshots:
            self._save()
            self.snapshots.send(peer)
        if ready.deferred and not self._deferred_due:
            self._deferred_due = True
            self.runtime.later(_DEFER_S, self._send_deferred)
        for token, index in ready.reads:
            reads.on_index(token, index)
        machine, raft_log = self.replica.machine, raft.log
        # Applying would hold the GIL just when the sync's thread needs it. So a follower on which
        # nothing waits acknowledges first, and applies in the next turn.
        put_off = self._apply_put_off = (
            ready.write is not None
            and raft.defer_commit
            and not (raft.leadership or self._apply_put_off)
        )
        if (raft_log.applied < raft_log.commit or machine.stalled) and not put_off:
            self._apply()
        # Reads wait during a long entry, since a lease that is half revoked lacks some keys.
        if reads.batches and not machine.entry_in_progress:
            reads.release(machine.applied.index)
        if outbox.packets:
            outbox.flush()
        self._turning = False
        has_work = raft.has_ready and not (machine.stalled or put_off)
        if has_work or (raft.term, raft.leader) != self._led_by:
            self.wake()

    def _send_deferred(self) -> None:
        self._deferred_due = False
        if self.raft.leadership and self.raft.leadership.stop_deferring():
            self._turn()

    def _leader_changed(self) -> None:
        raft = self.raft
        if raft.leader or self._led_by[1]:
            fields = {"leader-id": f"{raft.leader:x}", "term": raft.term}
            log.info("elected leader" if raft.leader else "lost leader", extra={"fields": fields})
        self._led_by = (raft.term, raft.leader)
        self.stats.leader_changes += raft.leader != 0
        self.replica.headers.set_term(raft.term)
        self._lessor.demote()
        self._assign_leases()
        self.read_index.leader_changed()
        self.peer_rpc.leader_changed()
        self._publisher.publish()
        for listener in list(self.replica.on_leader_change):
            listener()

    def _assign_leases(self) -> None:
        """Leases expire at the leader, unless they do at the source of a standby."""
        if not self.raft.leadership or self.replica.machine.standby.relays:
            self._lessor.demote()
        elif not self._lessor.is_primary:
            self._lessor.promote(self.raft.term, grace_s=self.config.election_timeout_s)

    def _standby_applied(self) -> None:
        self._assign_leases()
        for listener in self.replica.on_standby_applied:
            listener()

    def _write(self, write: Write) -> None:
        base = None
        if write.snapshot:
            assert self.snapshots.accepted
            term, index = write.snapshot
            base = LogBase(index=index, term=term, generation=self.snapshots.accepted.number)
        self._sync_began_s = self.runtime.now_s()
        self.stats.log_bytes += self.disk.log.append(write.hard_state, write.entries, base)
        self.stats.log_writes.observe(self.runtime.now_s() - self._sync_began_s)
        if self.config.unsafe_no_fsync and not (base or self.disk.log.needs_sync):
            self.runtime.soon(self._synced)
        else:
            self.runtime.sync(self._sync, self._adopted if base else self._synced)

    def _sync(self) -> None:
        began_s = self.runtime.now_s()
        self.disk.log.sync()
        self.stats.log_syncs.observe(self.runtime.now_s() - began_s)

    def _synced(self) -> None:
        self.raft.synced()
        self._turn()

    def _adopted(self) -> None:
        self.replica.machine.abandon()
        self.snapshots.adopt()
        self.runtime.background(self.disk.log.reclaim, lambda _: None)
        published = self.replica.machine.store.revision
        self.replica.machine = self.snapshots.current.machine
        self._recheck_rights(published)
        if self.replica.machine.standby.is_seeding:
            self.feed.interrupt()
        self.feed.switch(self.replica.machine.store)
        self.proposals.entries_skipped()
        # The entries that the snapshot replaced may have revoked any of the tokens.
        self.tokens.clear()
        self.compactor.start_sweep()
        self._reconfigure()
        self._standby_applied()
        self._synced()

    def _apply(self) -> None:
        machine = self.replica.machine
        if machine.stalled and not self._save():
            return
        entries = self.raft.committed(_APPLY_BYTES)
        if not entries:
            return
        if self.proposals.offered and len(self.raft.group.voters) > 1:
            # With this a killed member can replay what it has acknowledged, without a leader.
            self.disk.log.write_commit(entries[-1].index)
        term, began_s = machine.applied.term, self.runtime.now_s()
        published, compacted = machine.store.revision, machine.store.compacted
        machine.effort = 0
        for entry in entries:
            if entry.term != term:
                term = entry.term
                self.proposals.term_applied(term)
            position, resumed = Position(term, entry.index), machine.entry_in_progress
            if resumed:
                mark("apply: an entry takes several turns")
                machine.resume()
            elif entry.kind == Entry.EMPTY:
                machine.applied = position
            else:
                proposal = Proposal.FromString(entry.data)
                machine.begin(
                    position, proposal, self.proposals.take_waiters(proposal), self.replica.headers
                )
            if resumed or machine.entry_in_progress:
                # Raft counts all of `entries` as applied. It must hand out the rest again.
                self.raft.log.applied = machine.applied.index
                break
        if machine.auth.narrowed:
            self._recheck_rights(published)
        if machine.standby.history_broken:
            machine.standby.history_broken = False
            self.feed.interrupt()
        self.feed.publish()
        applied_s = self.runtime.now_s()
        self.stats.applies.observe(applied_s - began_s)
        if (
            entry.kind != Entry.REQUESTS
            or machine.entry_in_progress
            or machine.buffer.rows >= _UNSAVED_ROWS
            or self.raft.log.bytes_after(machine.saved.index) >= _UNSAVED_BYTES
        ):
            self._save()
        if resumed or machine.entry_in_progress:
            self.scheduler.charge(self.runtime.now_s() - began_s)
        if applied_s - began_s > self.config.warning_apply_duration_s:
            self.stats.slow_applies += 1
            fields = {"took": f"{applied_s - began_s:.3f}s", "entries": len(entries)}
            log.warning("apply request took too long", extra={"fields": fields})
        if machine.auth.sessions:
            self.tokens.apply(machine.auth.sessions)
            machine.auth.sessions.clear()
        if machine.touched_leases:
            self._lessor.applied()
        if machine.store.compacted != compacted:
            self.compactor.start_sweep()
        if entry.kind == Entry.MEMBERSHIP and not machine.entry_in_progress:
            self._reconfigure()
        if machine.standby.in_use and not machine.entry_in_progress:
            self._standby_applied()

    def _recheck_rights(self, published_revision: int) -> None:
        self.replica.machine.auth.narrowed = False
        for listener in self.replica.on_rights_narrowed:
            listener(published_revision)

    def _save(self) -> bool:
        began_s = self.runtime.now_s()
        saved = self.replica.machine.save()
        self.stats.state_writes.observe(self.runtime.now_s() - began_s)
        if not saved and self._started:
            mark("disk: a state write is put off")
            self.runtime.later(_STALL_RETRY_S, self.wake)
        return saved

    def _reconfigure(self) -> None:
        group = self.replica.machine.membership.group
        self.raft.reconfigure(group)
        if not self._started:
            mark("membership: replayed on a restart")
            return
        fields = {
            "voters": [f"{member:x}" for member in sorted(group.voters)],
            "learners": [f"{member:x}" for member in sorted(group.learners)],
        }
        log.info("membership changed", extra={"fields": fields})
        self.replica.halted |= self.id in self.replica.machine.membership.removed
        self.raft.lead_if_alone()
        self.peers.refresh()
        self._publisher.publish()
        self.wake()

    def _wake_feed(self) -> None:
        if not self._feed_jobs.steps:
            self._feed_jobs.submit(self.feed.catch_up)
