"""What must come true of a pair once the faults have stopped."""

from petcd.api.pb import standby_pb2
from petcd.api.pb.standby_pb2 import FOLLOWING, NONE, PROMOTED
from petcd.state.mvcc.view import HistoryView
from petcd.state.slices import finish
from tests.simulation.checks import Check
from tests.simulation.clients import ROOT
from tests.simulation.recovery import PATIENCE_S
from tests.simulation.standby.clients import LASTING_TTL_S, may_serve

_LOOK_EVERY_S = 0.25


def await_none(clock, lacking):
    """`lacking()` gives a check and what it still lacks, or None."""
    deadline_s = clock.now_s + PATIENCE_S
    while found := lacking():
        found[0].require(clock.now_s < deadline_s, "%s after %d s", found[1], PATIENCE_S)
        clock.run(_LOOK_EVERY_S)


def _history(machine, compacted):
    view = HistoryView(machine.store, machine.store.revision, compacted)
    try:
        return machine.store.revision, finish(view.hash())
    finally:
        view.close()


def difference(source, standby):
    """The first thing in which two members' states differ, or None."""
    ours, theirs = standby.node.machine, source.node.machine
    compacted = max(ours.store.compacted, theirs.store.compacted)
    views = {
        "keys": lambda it: dict(it.store.index.records),
        "history": lambda it: _history(it, compacted),
        "leases": lambda it: {each.id: each.ttl_s for each in it.leases.by_id.values()},
        "users": lambda it: (it.auth.enabled, it.auth.revision, it.auth.users, it.auth.roles),
        "quotas": lambda it: it.quotas.listed(),
    }
    return next((name for name, view in views.items() if view(ours) != view(theirs)), None)


class Recovery:
    def __init__(self, clients, keys, watches):
        self._clients = clients
        self._pair = clients.cluster
        self._keys = keys
        self._watches = watches
        # By member: a write that was sent to it after the last fault.
        self._writes = {}

    def await_it(self):
        """Ends with a promotion, if there is a standby, which nothing may stand in the way of."""
        pair = self._pair
        await_none(pair.clock, self._lacking)
        if pair.secondary.state == FOLLOWING:
            standby = pair.secondary
            leader = standby.leader()
            leader.call("Standby.Promote", standby_pb2.PromoteRequest(), **ROOT)
            pair.clock.run(PATIENCE_S, until=lambda: not leader.node.machine.standby.running)
            error = leader.node.machine.standby.record.attempt.error
            Check.PROGRESS.require(standby is pair.primary, "the last promotion failed: %s", error)
            self._writes.clear()
            await_none(pair.clock, self._lacking)

    def _lacking(self):
        pair = self._pair
        if lacking := self._unsettled():
            return Check.PROGRESS, lacking
        source = pair.primary.leader()
        if alarms := source.node.machine.membership.alarms:
            return Check.FENCE_LIFTED, f"the side that takes writes has the alarms {alarms}"
        hosts = self._clients.serving()
        if not all([self._has_written(it) for it in hosts]):  # noqa: C419 - all are tried
            return Check.PROGRESS, "a member that takes no writes"
        if calls := self._clients.unanswered():
            return Check.PROGRESS, f"no answer to {calls[0].name}"
        if any(it.ttl_s != LASTING_TTL_S for it in source.node.machine.leases.by_id.values()):
            return Check.PROGRESS, "a lease that does not expire"
        for host in hosts:
            if host.node.machine.entry_in_progress or source.node.machine.entry_in_progress:
                return Check.PROGRESS, "an entry that does not end"
            if what := difference(source, host):
                return Check.MIRROR, f"{host.id:x} has other {what} than {source.id:x}"
        if not self._watches.have_reached(hosts, source.node.machine.store.revision):
            return Check.PROGRESS, "a watcher that is behind"
        return None

    def _unsettled(self):
        pair = self._pair
        for side in pair.sides:
            for host in side.hosts.values():
                standby = host.node.machine.standby
                if not (host.running and may_serve(host)):
                    return f"{host.id:x} does not serve: {host.runtime.cause!r}"
                if standby.running or standby.record.lost:
                    return f"{host.id:x} has {standby.record}"
                is_standby = side is pair.secondary and (host.config.standby_of or standby.relays)
                if standby.record.state not in ((FOLLOWING,) if is_standby else (NONE, PROMOTED)):
                    return f"{host.id:x} has {standby.record}"
            if not side.leader():
                return "no leader"
        return None

    def _has_written(self, host):
        call = self._writes.get(host.id)
        if call is None or call.error:
            call = self._writes[host.id] = self._keys.put(host, b"last")
        return call.ended and not call.error
