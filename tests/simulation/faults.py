"""Everything that goes wrong, at random and at the worst moments, until told to stop."""

import itertools
from collections import Counter
from functools import partial

from petcd.api.pb import rpc_pb2 as pb
from tests.simulation.membership import Membership
from tests.simulation.safety import Moment


class Faults:
    def __init__(self, clients, plan):
        self.done = Counter()
        self.membership = Membership(clients)
        self._clients = clients
        self._cluster = cluster = clients.cluster
        self._plan = plan
        self._clock = cluster.clock
        self._rng = cluster.clock.rng
        self._stopped = False
        self._cuts = []
        self._until_election = []
        cluster.safety.on_moment = self._strike_at_moment
        self._clock.after(self._rng.expovariate(plan.faults_per_s), self._next)

    def _next(self):
        if self._stopped:
            return
        self._clock.after(self._rng.expovariate(self._plan.faults_per_s), self._next)
        if hosts := self._cluster.running():
            host = self._rng.choice([self._cluster.leader(), None]) or self._rng.choice(hosts)
            self.strike(self._rng.choice(self._plan.faults), host)

    def _strike_at_moment(self, moment, host):
        while moment is Moment.ELECTED and self._until_election:
            self._clock.after(self._rng.uniform(0, 0.5), self._until_election.pop())
        fault, odds = self._plan.timed_faults.get(moment, (None, 0))
        if odds and self._rng.random() < odds:
            delay_s = self._rng.choice([0, 0, self._rng.uniform(0, 0.005)])
            self._clock.after(delay_s, lambda: self.strike(fault, host))

    def strike(self, fault, host):
        # A fault returns false if it could not be made.
        if not self._stopped and host.running and getattr(self, fault)(host) is not False:
            self.done[fault] += 1

    def _a_while_s(self):
        return self._rng.choice([0.01, 0.3, 2, 4]) * self._rng.uniform(0.3, 1)

    # Processes

    def crash(self, host):
        host.crash()
        self._clock.after(self._a_while_s(), lambda: self._restart(host))

    def kill(self, host):
        host.kill()
        self.hang_up(host)
        self._clock.after(self._a_while_s(), lambda: self._restart(host))

    def blackout(self, _):
        for host in self._cluster.running():
            host.crash()
            self._clock.after(self._a_while_s() / 4, lambda host=host: self._restart(host))

    def _restart(self, host):
        if not host.running and not host.runtime.cause:
            host.restart()

    def pause(self, host):
        self._pause(host, self._a_while_s())

    def suspend(self, host):
        """Pauses it for long enough to be deposed. Its network returns after it resumes."""
        for_s = self._rng.uniform(1.5, 6)
        self._pause(host, for_s)
        self._split_off({host.id}, for_s + self._rng.uniform(0, 2))

    def _pause(self, host, for_s):
        host.runtime.paused_until_s = max(host.runtime.paused_until_s, self._clock.now_s + for_s)

    def skew_clock(self, host):
        host.runtime.set_speed(self._rng.choice([0.2, 0.5, 1, 1.5, 3]))

    # The network

    def _cut(self, wires, for_s=None):
        """Returns a function that mends them early. A wire stays cut while any fault holds it."""

        def mend():
            self._cuts = [it for it in self._cuts if it is not wires]
            self._cluster.wires.cut = set().union(*self._cuts)

        self._cuts.append(wires)
        self._cluster.wires.cut |= wires
        self._clock.after(for_s or self._rng.uniform(0.2, 4), mend)
        return mend

    def _split_off(self, side, for_s=None):
        pairs = set(itertools.product(side, self._cluster.hosts.keys() - side))
        return self._cut(pairs | {pair[::-1] for pair in pairs}, for_s)

    def isolate(self, host):
        self._split_off({host.id})

    def depose(self, host):
        """Cuts it off until just after another leader has been elected."""
        self._until_election.append(self._split_off({host.id}, 5))

    def partition(self, host):
        """Splits the cluster in two, or cuts the link between two of its members."""
        others = list(self._cluster.hosts)
        if self._rng.random() < 0.3:
            other = self._rng.choice(others)
            self._cut({(host.id, other), (other, host.id)})
        else:
            self._split_off({host.id} | {other for other in others if self._rng.random() < 0.3})

    def cut_one_way(self, host):
        step = self._rng.choice([1, -1])
        self._cut({(host.id, other)[::step] for other in self._cluster.hosts})

    def hang_up(self, host):
        """Its links seem to close, whether or not it has died."""
        for other in self._cluster.running():
            hear = partial(other.node.hung_up, host.id)
            self._clock.after(self._cluster.wires.travel_s(), hear, other.runtime)

    def lose_packets(self, _):
        self._cluster.wires.loss = self._rng.choice([0.02, 0.1, 0.3])

    def repeat_packets(self, _):
        self._cluster.wires.repeats = self._rng.choice([0.05, 0.3])

    def delay_packets(self, _):
        self._cluster.wires.delay_s = self._rng.choice([0.0005, 0.01, 0.1])
        self._cluster.wires.stragglers = self._rng.choice([0, 0.05, 0.2])

    # Disks

    def stick_disk(self, host):
        host.runtime.disk_stuck_until_s = self._clock.now_s + self._a_while_s()

    def slow_disk(self, host):
        host.runtime.disk_delay_s = self._rng.choice([0.001, 0.03, 0.2])
        host.disk.stall_rate = self._rng.choice([0, 0.3, 0.7])

    # Administration

    def move_leader(self, host):
        target = self._rng.choice(list(self._cluster.hosts))
        request = pb.MoveLeaderRequest(targetID=target)
        self._clients.administer(host, "Maintenance.MoveLeader", request)

    def change_members(self, host):
        return self.membership.change(host)

    def wipe(self, host):
        return self.membership.wipe(host)

    def roll_back(self, host):
        return self.membership.roll_back(host)

    def heal(self):
        self._stopped = True
        wires = self._cluster.wires
        self._cuts.clear()
        wires.cut.clear()
        wires.loss, wires.repeats, wires.stragglers, wires.delay_s = 0, 0, 0, 0.0005
        for host in self._cluster.hosts.values():
            host.disk.stall_rate = 0
            self._restart(host)
            host.runtime.disk_stuck_until_s, host.runtime.disk_delay_s = 0, 0.001
            host.runtime.set_speed(1)
