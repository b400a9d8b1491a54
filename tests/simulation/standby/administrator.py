"""Somebody who promotes, aborts and swaps roles at any time, through any member."""

from petcd.api.pb import standby_pb2 as pb
from tests.simulation.standby.clients import may_serve


class Administrator:
    def __init__(self, clients, plan):
        self._clients = clients
        self._pair = clients.cluster
        self._rng = clients.rng
        self._plan = plan
        clients.repeat(lambda: self._rng.expovariate(plan.commands_per_s), self._command)

    def _command(self, _):
        getattr(self, self._rng.choice(self._plan.commands))()

    def _send(self, side, name, request):
        if hosts := [it for it in side.running() if may_serve(it)]:
            self._clients.administer(self._rng.choice(hosts), name, request)

    def promote(self):
        secondary = self._pair.secondary
        if secondary.state == pb.NONE and self._pair.switches:
            self._swap_roles()
        self._send(secondary, "Standby.Promote", pb.PromoteRequest())

    def dry_run(self):
        self._send(self._pair.secondary, "Standby.Promote", pb.PromoteRequest(dry_run=True))

    def abort(self):
        self._send(self._pair.secondary, "Standby.Abort", pb.AbortRequest())

    def _swap_roles(self):
        """Restarts the old source with --standby-of. From then on the roles swap by themselves."""
        old = self._pair.secondary
        if self._plan.swaps_roles and not any(it.config.standby_of for it in old.hosts.values()):
            old.follow(self._pair.primary)
            for host in old.running():
                host.kill()
                host.restart()
