"""Each bug, as the edits that make it. No check knows of any of them."""

from tests.simulation.edits import Edit

_RAFT, _LEADER = "raft.core:Raft.", "raft.leadership:Leadership."
_NODE, _LESSOR = "node.node:Node.", "node.chores.lessor:Lessor."
_ROLLBACKS = "node.peers.rollback:Rollbacks."
_ACCOUNTS = "state.mvcc.accounts:Account"

BUGS = {
    "answer before the sync": [
        Edit(
            _NODE + "_write",
            "if self.config.unsafe_no_fsync and not (base or self.disk.log.needs_sync):",
            "if not base:\n            self.runtime.background(self._sync, lambda _: None)",
        )
    ],
    "commit an old term's entry by counting": [
        Edit(_LEADER + "_advance_commit", "index >= self._term_start", "True")
    ],
    "forget a vote on restart": [Edit(_RAFT + "__init__", "stored.vote", "0")],
    "read without ReadIndex": [
        Edit("node.read_index:ReadIndex._ask", "self._raft.read_index(token)", "batch.index = 0")
    ],
    "store the applied index apart from its effects": [
        Edit(
            "state.machine:StateMachine.save",
            "self.store.save()",
            "self.store.save(); self.buffer.commit()",
        )
    ],
    "drop a watch event": [
        Edit(
            "state.watch.feed:WatchFeed._dispatch",
            "next_revision, first)",
            "next_revision, first + 1)",
        )
    ],
    "send progress early": [
        Edit(
            "services.rpc.watch:WatchStream._is_synced",
            "not self._feed.is_unsynced(watch.watcher)",
            "True",
        )
    ],
    "let a deposed leader expire a lease": [
        Edit(_LESSOR + "demote", "self._deadlines = None", "pass"),
        # A snapshot brings leases that those deadlines lack, which would only crash the member.
        Edit(
            _NODE + "_adopted",
            "self.tokens.clear()",
            "self.tokens.clear(); self._lessor._deadlines = None",
        ),
        Edit(
            _LESSOR + "_expire",
            "self._proposals.submit_as_leader(state_pb2.LEASE_EXPIRE, revokes)",
            "from petcd.state.waiter import Callbacks; "
            "[self._proposals.submit(state_pb2.LEASE_EXPIRE, it, Callbacks()) for it in revokes]",
        ),
    ],
    "acknowledge an append before its sync": [
        Edit(_RAFT + "_acknowledge", "self._send_when_synced(", "self._send(")
    ],
    "send a vote before its sync": [
        Edit(
            _RAFT + "_send",
            " and self.vote == self._synced.vote",
            " or message.kind == Message.VOTE_REPLY",
        )
    ],
    "vote twice in a term": [
        Edit(_RAFT + "_handle_vote_request", "not (self.vote or self.leader)", "not self.leader")
    ],
    "vote for a shorter log": [
        Edit(_RAFT + "_handle_vote_request", ">= self.log.end", "is not None")
    ],
    "append without comparing the previous term": [
        Edit(
            _RAFT + "_handle_append",
            "log.matches(previous, message.log_term)",
            "previous <= log.last",
        )
    ],
    "serve a read without asking a quorum": [
        Edit("raft.read_only:ReadOnly.advance", "reached_by_majority(rounds)", "self.round")
    ],
    "take two membership changes at once": [
        Edit(_LEADER + "propose", "log.applied < self._pending_conf_index", "False")
    ],
    "apply a membership change before the commit is synced": [
        Edit(_RAFT + "committed", "self._synced.commit >= entry.index", "True")
    ],
    "append a repeated forward twice": [
        Edit(
            "node.proposals:Proposals.on_forward",
            "forward.sequence <= self._forwarded.get(forward.origin, 0)",
            "False",
        )
    ],
    "truncate the log before the state is synced": [
        Edit(
            "node.chores.truncation:Truncation.tick", "machine.buffer.database.sync", "lambda: None"
        )
    ],
    "skip the events that a snapshot covers": [
        Edit("state.watch.feed:WatchFeed.switch", "self._store.revision + 1", "store.revision + 1")
    ],
    "let a wiped member back in": [
        Edit("node.peers.handshake:Peers._recognise", "known == incarnation", "True"),
        Edit("node.peers.handshake:Peers._standing", "machine.membership.incarnations", "{}"),
    ],
    "let an old copy back in": [
        Edit(_ROLLBACKS + "meet", "self._hear_witness(peer, theirs.heard)", "pass"),
        Edit(_ROLLBACKS + "meet", "old_copy and local.member_id not in theirs.defers_to", "False"),
    ],
    "let one peer's word disable a member with data": [
        Edit("node.peers.handshake:Peers.welcomed", " and not self._holds_data", "")
    ],
    "stop on the refusal of a minority": [
        Edit("node.peers.disputes:Disputes.refused", "majority_of(len(voters))", "1")
    ],
    "take any two snapshots for the same": [
        Edit("node.founding:_history_id", "int.from_bytes(digest.digest()) | 1", "1")
    ],
    "serve alone before old peers can call": [
        Edit(_NODE + "start", "claim_wait_s and self.peers.may_be_claimed", "False")
    ],
    "let old copies that have gone on defer to a witness": [
        Edit(
            _ROLLBACKS + "_count_old_copies",
            "since.index == self._raft.log.last",
            "True",
        )
    ],
    "trust entries of one term to be equal": [
        Edit("node.peers.standing:_describe", "crc32c(entry.data)", "0")
    ],
    "acknowledge a write before its commit is written": [
        Edit(_NODE + "_apply", "self.disk.log.write_commit(entries[-1].index)", "pass")
    ],
    "renew a lease without asking a quorum": [
        Edit(
            _LESSOR + "keep_alive",
            "self._read_index.submit(self._confirm, waiter,",
            "self._confirm(waiter,",
        )
    ],
    "keep a revoked right in a cache": [
        Edit("state.auth.store:AuthStore.apply", "self._rights.clear()", "pass")
    ],
    "keep a token after its password has changed": [
        Edit(
            "state.auth.store:AuthStore._save_password",
            "self.sessions.append((user.name.decode(), None))",
            "pass",
        )
    ],
    "quota: leave a deleted key in its account": [
        Edit(_ACCOUNTS + "s.deleted", "account.live_bytes -= old_bytes", "pass")
    ],
    "quota: leave swept versions in an account": [
        Edit(_ACCOUNTS + ".swept", "self.stored_bytes -= size_bytes", "pass")
    ],
    "quota: count a version that is written during the count twice": [
        Edit(_ACCOUNTS + ".count_versions", " if it < newer", "")
    ],
    "quota: take a swept version off before it is counted": [
        Edit(_ACCOUNTS + ".swept", "row < self._position", "True")
    ],
    "quota: forget them on a restart": [
        Edit("state.quotas:Quotas._save", "quota.SerializeToString() if quota else None", "None")
    ],
    "quota: check only where the client waits": [
        Edit("state.quotas:Quotas._check", "if growth_bytes > 0", "if awaited and growth_bytes > 0")
    ],
    "quota: judge a Txn by its last put": [
        Edit("state.quotas:Quotas._check", "for put in puts:", "for put in puts[-1:]:")
    ],
    "never retry a failed snapshot": [
        Edit(_LEADER + "report_snapshot", "progress.retain_after = None", "return")
    ],
}
