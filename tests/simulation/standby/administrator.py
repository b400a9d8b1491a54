"""Somebody who promotes, aborts, swaps roles and hands back at any time, through any member."""

from petcd.api.pb import standby_pb2 as pb
from petcd.api.pb.rpc_pb2 import SnapshotRequest
from tests.simulation.calls import Call
from tests.simulation.clients import ROOT
from tests.simulation.standby.clients import may_serve
from tests.simulation.standby.snapshots import restoring

_LOOK_EVERY_S = 0.1


class Administrator:
    def __init__(self, clients, plan):
        self._clients = clients
        self._pair = clients.cluster
        self._rng = clients.rng
        self._plan = plan
        clients.repeat(lambda: self._rng.expovariate(plan.commands_per_s), self._command)
        self._snapshot = None
        # The primary's last attempt when the present target was restored.
        self._earlier_tag = 0
        if plan.afterwards == "hand back":
            self._hand_back()

    def _command(self, _):
        getattr(self, self._rng.choice(self._plan.commands))()

    def _send(self, side, name, request):
        if hosts := [it for it in side.running() if may_serve(it)]:
            self._clients.administer(self._rng.choice(hosts), name, request)

    def promote(self):
        secondary = self._pair.secondary
        if secondary.state == pb.NONE and self._pair.switches:
            self._swap_roles()
        if not secondary.is_target:
            self._send(secondary, "Standby.Promote", pb.PromoteRequest())

    def dry_run(self):
        self._send(self._pair.secondary, "Standby.Promote", pb.PromoteRequest(dry_run=True))

    def abort(self):
        pair = self._pair
        side = pair.primary if pair.secondary.is_target else pair.secondary
        self._send(side, "Standby.Abort", pb.AbortRequest())

    def _swap_roles(self):
        """Restarts the old source with --standby-of. From then on the roles swap by themselves."""
        old = self._pair.secondary
        is_set = any(it.config.standby_of for it in old.hosts.values())
        if self._plan.afterwards == "swap roles" and not is_set:
            old.follow(self._pair.primary)
            for host in old.running():
                host.kill()
                host.restart()

    def _hand_back(self):
        """After each promotion it restores a target, and a new one after each failure."""
        pair = self._pair
        pair.clock.after(_LOOK_EVERY_S, self._hand_back)
        primary, leader = pair.primary, pair.primary.leader()
        if not (leader and may_serve(leader)):
            return
        if primary.state in (pb.FEEDING, pb.HANDING_BACK):
            # A request that had timed out has named a target that is gone by now.
            if leader.node.machine.standby.record.endpoints != pair.secondary.endpoints:
                self._clients.administer(leader, "Standby.Abort", pb.AbortRequest())
        elif primary.state != pb.PROMOTED or self._clients.stopped:
            self._snapshot = None
        elif pair.secondary.is_target and primary.tag == self._earlier_tag:
            request = pb.HandBackRequest(endpoints=pair.secondary.endpoints)
            self._clients.administer(leader, "Standby.HandBack", request)
        elif self._snapshot and self._snapshot.ended and not self._snapshot.error:
            with restoring(self._snapshot.responses, bump_revision=0) as fill:
                pair.replace_secondary(fill)
            self._snapshot, self._earlier_tag = None, primary.tag
        elif not (self._snapshot and self._snapshot.alive) and self._rng.random() < 0.1:
            self._snapshot = Call(leader, "Maintenance.Snapshot", SnapshotRequest(), **ROOT)
