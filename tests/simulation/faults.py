"""Everything that goes wrong, at random, until told to stop."""

import itertools
from collections import Counter

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.state_pb2 import Member
from petcd.node.faults import Removed
from tests.simulation.calls import Call
from tests.simulation.cluster import peer_url


class Faults:
    def __init__(self, cluster):
        self.done = Counter()
        self._cluster = cluster
        self._clock = cluster.clock
        self._rng = cluster.clock.rng
        self._stopped = False
        self._addresses = itertools.count(100)
        self._next()

    def _next(self):
        if self._stopped:
            return
        self._clock.after(self._rng.expovariate(1.5), self._next)
        self._start_added()
        if not (hosts := self._cluster.running()):
            return
        fault = self._rng.choice(
            [
                *[self.crash] * 3,
                *[self.partition] * 2,
                *[self.change_members] * 3,
                self.blackout,
                self.cut_one_way,
                self.pause,
                self.stick_disk,
                self.bad_weather,
                self.move_leader,
            ]
        )
        self.done[fault.__name__] += 1
        fault(self._rng.choice([self._cluster.leader() or hosts[0], self._rng.choice(hosts)]))

    def _a_while_s(self):
        return self._rng.choice([0.01, 0.3, 2, 4]) * self._rng.random()

    def crash(self, host):
        host.crash()
        self._clock.after(self._a_while_s(), lambda: self._restart(host))

    def _restart(self, host):
        if not host.running and not host.runtime.cause:
            try:
                host.start()
            except Removed as removed:
                host.runtime.stop(removed)

    def blackout(self, _):
        for host in self._cluster.running():
            self.crash(host)

    def _cut(self, wires):
        self._cluster.wires.cut |= wires
        self._clock.after(
            self._a_while_s(), lambda: self._cluster.wires.cut.difference_update(wires)
        )

    def partition(self, host):
        side = {host.id} | {other for other in self._cluster.hosts if self._rng.random() < 0.2}
        pairs = set(itertools.product(side, self._cluster.hosts.keys() - side))
        self._cut(pairs | {pair[::-1] for pair in pairs})

    def cut_one_way(self, host):
        step = self._rng.choice([1, -1])
        self._cut({(host.id, other)[::step] for other in self._cluster.hosts})

    def pause(self, host):
        host.runtime.paused_until_s = self._clock.now_s + self._a_while_s()

    def stick_disk(self, host):
        host.runtime.disk_stuck_until_s = self._clock.now_s + self._a_while_s()
        host.disk.stall_rate = self._rng.choice([0, 0.3])

    def bad_weather(self, _):
        wires = self._cluster.wires
        wires.loss = self._rng.choice([0, 0, 0.02, 0.2])
        wires.repeats = self._rng.choice([0, 0.2])
        wires.delay_s = self._rng.choice([0.0005, 0.005, 0.08])

    def move_leader(self, host):
        target = self._rng.choice(list(self._cluster.hosts))
        Call(host, "Maintenance.MoveLeader", pb.MoveLeaderRequest(targetID=target))

    def change_members(self, host):
        group = host.node.machine.roster.group
        if not host.node.publisher.started:
            return
        if group.learners and self._rng.random() < 0.8:
            Call(host, "Cluster.MemberPromote", pb.MemberPromoteRequest(ID=min(group.learners)))
        elif len(group.voters) > self._rng.randint(1, 4):
            member = self._rng.choice(sorted(group.voters | group.learners))
            Call(host, "Cluster.MemberRemove", pb.MemberRemoveRequest(ID=member))
        else:
            url, learner = peer_url(next(self._addresses)), self._rng.random() < 0.7
            Call(host, "Cluster.MemberAdd", pb.MemberAddRequest(peerURLs=[url], isLearner=learner))

    def _start_added(self):
        for host in self._cluster.running():
            members = host.node.machine.roster.members
            for member_id in sorted(members.keys() - self._cluster.hosts.keys()):
                seeds = [Member.FromString(it.SerializeToString()) for it in members.values()]
                self._cluster.join(member_id, seeds)

    def heal(self):
        self._stopped = True
        wires = self._cluster.wires
        wires.cut.clear()
        wires.loss, wires.repeats, wires.delay_s = 0, 0, 0.0005
        for host in self._cluster.hosts.values():
            host.disk.stall_rate = 0
            self._restart(host)

        def keep_starting():
            self._start_added()
            self._clock.after(1, keep_starting)

        keep_starting()
