"""Bugs of a standby. Each also takes out the server's own guard against it, if there is one."""

from tests.simulation.edits import Edit

_DRAIN = "standby.promotion:Promotion._fence_and_drain"
_RELAY, _STATE = "services.guards.relay:Relay.", "state.standby:StandbyState."
_UNCHECKED_REPLAY = Edit(
    "state.replay:Replay.revisions", "yield from self._check(events or self._events(last))", "pass"
)

STANDBY_BUGS = {
    "standby: no fence": [
        Edit(
            "standby.fence:raise_alarms", 'await _alarm(session, "ACTIVATE", tag, pb.NOSPACE)', ""
        ),
        Edit(
            "standby.fence:raise_alarms",
            'await _alarm(session, "ACTIVATE", tag, pb.CORRUPT)',
            "pass",
        ),
        Edit("standby.fence:prove", "tasks = [", "return; tasks = ["),
        Edit(_DRAIN, "head.revision != final.revision", "False"),
    ],
    "standby: promotion before the drain": [
        Edit(_DRAIN, "await context.until(lambda: context.has_reached(final))", "pass"),
        Edit(_STATE + "_advance", "self._store.revision == attempt.final_revision", "True"),
    ],
    "standby: a revision applied twice": [
        Edit(
            "revisions.watch:RevisionWatch._take",
            "self._compare(event)",
            "batcher.add(event.SerializeToString(), event.kv.mod_revision)",
        ),
        _UNCHECKED_REPLAY,
    ],
    "standby: a read without the barrier": [
        Edit(_RELAY + "read", "await self._member.barrier.wait()", "pass")
    ],
    "standby: an abort that clears nothing": [
        Edit("standby.fence:lift", "(pb.CORRUPT, pb.NOSPACE)", "()")
    ],
    "standby: a write sent again after a lost answer": [
        Edit(_RELAY + "_relay", "raise errors.TimeoutDueToConnectionLost from None", "return False")
    ],
    "standby: a write relayed as root, unchecked": [
        Edit(_RELAY + "_relay", "self._authorize(write)", "pass")
    ],
    "standby: a write checked against old rights": [
        Edit(_RELAY + "_write", "await self._member.barrier.wait()", "pass")
    ],
    "standby: the last leases are not copied": [
        Edit(_DRAIN, "await mirror_leases(context, session, fenced=True)", "pass")
    ],
    "standby: seeding again keeps deleted keys": [
        Edit("standby.seeding:Seeding._compare", "return gone", "return set()"),
        Edit("standby.checks:hashes", "own[-1] == theirs.hash", "True"),
        _UNCHECKED_REPLAY,
    ],
    "standby: a restored source is followed": [
        Edit("revisions.watch:RevisionWatch._compare", "not self._holds(event)", "False")
    ],
    "standby: force leaves the revision": [
        Edit(_STATE + "_force", "store.skip_revisions(begin.clock_revision)", "pass")
    ],
}
