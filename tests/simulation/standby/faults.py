"""The faults of either side, those of the links between them, and faults aimed at each state."""

from collections import Counter
from types import SimpleNamespace

from petcd.api.pb.standby_pb2 import State
from tests.simulation.faults import Faults


class PairFaults:
    def __init__(self, clients, plan, administrator=None):
        self._pair = pair = clients.cluster
        self._links = pair.links
        self._clients = clients
        self._clock = pair.clock
        self._rng = clients.rng
        self._plan = plan
        self._administrator = administrator
        self._stopped = False
        self._done = Counter()
        self._by_side = {}
        pair.on_state = self._aim
        for side in pair.sides:
            self._faults_of(side)
        self._next()

    @property
    def done(self):
        return sum((it.done for it in self._by_side.values()), self._done)

    def _faults_of(self, side):
        if side not in self._by_side:
            its = SimpleNamespace(cluster=side, rng=self._rng, administer=self._clients.administer)
            self._by_side[side] = Faults(its, self._plan)
        return self._by_side[side]

    def _next(self):
        def strike():
            self._strike(
                self._rng.choice(self._plan.link_faults), self._rng.choice(self._pair.sides)
            )
            self._next()

        if not self._stopped:
            self._clock.after(self._rng.expovariate(self._plan.faults_per_s), strike)

    def _aim(self, side):
        name = State.Name(side.state).lower()
        self._pair.reached[f"state: {name}"] += 1
        if side.state in self._plan.aimed_at and self._rng.random() < 0.6:
            fault, victim = (
                self._rng.choice(self._plan.aimed_faults),
                self._rng.choice(self._pair.sides),
            )
            # The steps of a state are a few round trips apart.
            delay_s = self._rng.choice([0, self._rng.uniform(0, 12 * self._links.delay_s + 0.01)])
            self._clock.after(delay_s, lambda: self._strike(fault, victim))
            self._pair.reached[f"fault when {name}"] += not self._stopped

    def _strike(self, fault, side):
        hosts = side.running()
        if self._stopped or not hosts:
            return
        host = side.leader() or self._rng.choice(hosts)
        if hasattr(self, fault):
            getattr(self, fault)(side, host)
            self._done[fault] += 1
        else:
            self._faults_of(side).strike(fault, host)

    def cut(self, ids, for_s):
        self._links.cuts.append(ids)
        self._clock.after(for_s, lambda: self._stopped or self._links.cuts.remove(ids))

    # Each is given a side, and its leader if it has one.

    def cut_clusters(self, side, _):
        self.cut(set(side.hosts), self._rng.choice([0.3, 2, 7]) * self._rng.uniform(0.3, 1))

    def cut_leader(self, _, host):
        self.cut({host.id}, self._rng.choice([0.3, 2, 12]) * self._rng.uniform(0.3, 1))

    def reset_links(self, *_):
        for link in self._links.open:
            link.reset()

    def slow_links(self, *_):
        self._links.delay_s = self._rng.choice([0.001, 0.01, 0.04])

    def slow_watches(self, *_):
        self._links.backlog_s = self._rng.choice([0, 0.1, 0.5])

    def delay_requests(self, *_):
        self._links.late_requests = self._rng.choice([0, 0.01, 0.1])

    def lose_answers(self, *_):
        self._links.lost_answers = self._rng.choice([0, 0.005, 0.03])

    def abort(self, *_):
        if self._administrator:
            self._administrator.abort()

    def heal(self):
        self._stopped = True
        links = self._links
        links.cuts.clear()
        links.delay_s, links.backlog_s, links.late_requests, links.lost_answers = 0.001, 0, 0, 0
        for faults in self._by_side.values():
            faults.heal()
