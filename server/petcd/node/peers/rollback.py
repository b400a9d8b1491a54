"""Notices a data directory that has been replaced by an older copy of itself.

Such a member has forgotten votes and acknowledgements, so it could help to elect a leader that
lacks committed entries. Each member therefore stores what it has last heard of the others' runs
and logs. A peer that has heard more of this member than its directory holds is a witness.

A member with a witness ignores Raft's messages, and soon stops. The exception is that a majority
of the voters are old copies, as after all volumes were restored from snapshots. If they have
not elected a leader yet, they defer to the witness, which has the newest data, and catch up from
it. If they have, they outvote the witness, and it is the one that stops.
"""

import logging
from collections.abc import Callable

from petcd.api.pb.peer_pb2 import Standing
from petcd.api.pb.state_pb2 import Heard, Local
from petcd.node.errors import RolledBack
from petcd.node.peers.outbox import Outbox
from petcd.node.peers.standing import rolled_back_in
from petcd.node.protocols import Runtime
from petcd.raft.core import Raft
from petcd.raft.quorum import majority_of
from petcd.rare_paths import mark

# How long a member with a witness waits to meet the other voters, which may be old copies too.
GRACE_S = 5.0
# A report may be lost, so an idle member repeats it.
_REPORT_EVERY_TICKS = 50

log = logging.getLogger(__name__)


class Rollbacks:
    def __init__(
        self, local: Local, raft: Raft, runtime: Runtime, store: Callable[[], None]
    ) -> None:
        """`store` makes `local` durable."""
        self._local = local
        self._raft = raft
        self._runtime = runtime
        self._store = store
        self.defers_to: set[int] = set()
        # What each peer said in its last handshake.
        self._met: dict[int, Standing] = {}
        # The run IDs of each peer, from its last handshake that did not show it to be an old copy.
        self._admitted_runs: dict[int, list[int]] = {}
        self._in_doubt_since_s = runtime.now_s()
        self._reported = self._ticks = 0
        # `Local.heard` has changed. It need not be synced, since losing it only loses evidence.
        self.unwritten = False

    @property
    def in_doubt(self) -> bool:
        return bool(self._local.witnesses)

    def ignores(self, peer: int) -> bool:
        return self.in_doubt and peer not in self.defers_to

    def meet(self, peer: int, theirs: Standing) -> bool:
        """Takes in the handshake of a peer of the same history. Returns whether to link with it."""
        local = self._local
        if peer in local.outvoted:
            return False
        self._met[peer] = theirs
        if peer not in self.defers_to:
            self._hear_witness(peer, theirs.heard)
        self._count_old_copies()
        old_copy = rolled_back_in(peer, theirs.runs, local.heard)
        if old_copy and local.member_id not in theirs.defers_to:
            return False
        self._admitted_runs[peer] = [run.id for run in theirs.runs]
        # The evidence against an old copy is kept until that peer reports that it has caught up.
        if not old_copy:
            self._hear_runs(peer)
        accuses = peer in local.witnesses and peer not in self.defers_to
        return not accuses and peer not in local.outvoted

    def _hear_runs(self, peer: int) -> None:
        """A new run is stored at once, since it alone betrays a copy from before that start."""
        known, runs = self._local.heard.members[peer], self._admitted_runs[peer]
        if runs and runs != known.runs:
            known.runs[:] = runs
            self._store()

    def _hear_witness(self, peer: int, heard: Heard) -> None:
        local = self._local
        accuses = rolled_back_in(local.member_id, local.runs, heard) is not None
        if accuses == (peer in local.witnesses):
            return
        if accuses:
            if not self.in_doubt:
                self._in_doubt_since_s = self._runtime.now_s()
            local.witnesses[peer].CopyFrom(heard)
            fields = {"remote-peer-id": f"{peer:x}"}
            log.error("a peer has seen newer data of this member", extra={"fields": fields})
        else:
            del local.witnesses[peer]
        self._store()

    def _count_old_copies(self) -> None:
        local, voters = self._local, self._raft.group.voters
        for witness in sorted(local.witnesses.keys() - self.defers_to):
            heard, theirs = local.witnesses[witness], self._met.get(witness, Standing())
            old = {peer for peer, it in self._met.items() if rolled_back_in(peer, it.runs, heard)}
            old = (old | {local.member_id}) & voters
            # An old copy may be from when the cluster was smaller.
            if len(old) < majority_of(max(len(voters), theirs.voters)):
                continue
            since = rolled_back_in(local.member_id, local.runs, heard)
            # A learner cannot lead, so nobody could catch up from it.
            if since and since.index == self._raft.log.last and not theirs.learner:
                self.defers_to.add(witness)
            else:
                mark("old copy: outvotes")
                local.outvoted.append(witness)
                del local.witnesses[witness]
                self._store()
        if self.in_doubt:
            # This member must not testify against still older copies, since all may yet catch up.
            local.heard.Clear()
            self._stop_if_alone()

    def _stop_if_alone(self) -> None:
        """A lone voter needs no messages to acknowledge writes, so ignoring them is not enough."""
        if self._raft.group.voters == {self._local.member_id}:
            self._runtime.stop(RolledBack(self._local.member_id, min(self._local.witnesses)))

    def on_report(self, peer: int, synced_commit: int) -> None:
        news = Heard.Member(runs=self._admitted_runs.get(peer), synced_commit=synced_commit)
        known = self._local.heard.members[peer]
        if news.runs and synced_commit >= known.synced_commit and news != known:
            known.CopyFrom(news)
            self.unwritten = True

    def on_old_copy(self, peer: int) -> None:
        """The peer is an old copy, so its reports must not count against its real directory."""
        if peer in self._local.heard.members:
            del self._local.heard.members[peer]
            self.unwritten = True

    def tick(self, outbox: Outbox) -> None:
        raft = self._raft
        peers = sorted(self._met.keys() & (raft.group.voters | raft.group.learners))
        self._ticks += 1
        synced_commit = min(raft.log.commit, raft.log.stable)
        if self.in_doubt and not self.defers_to:
            for peer in peers:
                outbox.to(peer).old_copy = True
        elif synced_commit != self._reported or not self._ticks % _REPORT_EVERY_TICKS:
            self._reported = synced_commit
            for peer in peers:
                outbox.to(peer).synced_commit = synced_commit
        if not self.in_doubt:
            return
        if raft.leader not in self.defers_to:
            self._stop_if_alone()
            if self._runtime.now_s() - self._in_doubt_since_s > GRACE_S:
                mark("old copy: stops")
                self._runtime.stop(RolledBack(self._local.member_id, min(self._local.witnesses)))
        elif raft.log.term_at(synced_commit) == raft.term:
            log.info("caught up from the member with the newest data")
            self._local.witnesses.clear()
            mark("old copy: catches up")
            self.defers_to.clear()
            self._store()
