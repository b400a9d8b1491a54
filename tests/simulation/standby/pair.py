"""Two clusters, and which of them takes writes."""

from collections import Counter
from dataclasses import replace
from functools import partial

from petcd.api.pb.standby_pb2 import FOLLOWING, HANDING_BACK, NONE, PROMOTED
from petcd.api.pb.standby_pb2 import Check as Verdict
from petcd.config.urls import Url
from tests.simulation.checks import Check
from tests.simulation.clock import Clock
from tests.simulation.cluster import Cluster
from tests.simulation.standby.links import Dialer, Links


def client_url(member_id):
    return f"https://host-{member_id}:2379"


class Side(Cluster):
    def __init__(self, pair, number, size, settings, fill=None):
        self.id = 0xC0 + number
        self._pair = pair
        # It was restored for a hand-back, which has not ended. Clients keep off it.
        self.is_target = fill is not None
        # As of the latest entry that any member has applied.
        self.state, self.tag, self._index = NONE, 0, 0
        self._found(pair.clock, range(10 * number, 10 * number + size), settings, fill)
        pair.links.hosts |= {client_url(it.id): it for it in self.hosts.values()}

    @property
    def endpoints(self):
        return [client_url(it) for it in self.hosts]

    @property
    def urls(self):
        return tuple(map(Url.parse, self.endpoints))

    def dialer(self, host):
        host.node.replica.on_standby_applied.append(partial(self._applied, host))
        return Dialer(self._pair.links, host)

    def _applied(self, host):
        machine = host.node.machine
        if machine.applied.index <= self._index:
            return
        record, before = machine.standby.record, (self.state, self.tag)
        self.state, self.tag, self._index = record.state, record.attempt.tag, machine.applied.index
        for it in record.attempt.checks:
            differ = it.verdict == Verdict.FAILED and "has the hash" in it.detail
            Check.MIRROR.require(not differ, "%s", it.detail)
        if (self.state, self.tag) != before:
            self._pair.state_changed(self, before[0])

    def follow(self, other):
        """Sets --standby-of for each member's next start."""
        for host in self.hosts.values():
            host.config = replace(host.config, standby_of=other.urls)


class Pair:
    """To `Clients` it is one cluster."""

    def __init__(self, seed, sizes=(3, 3), **settings):
        self.clock = Clock(seed)
        self.reached = Counter()
        self.links = Links(self.clock, self.reached)
        self.settings = settings
        # Called with a side whose state or attempt has changed.
        self.on_state = lambda side: None
        self.switches = 0
        self.primary = Side(self, 1, sizes[0], settings)
        self.secondary = Side(self, 2, sizes[1], settings | {"standby_of": self.primary.urls})

    @property
    def sides(self):
        return sorted([self.primary, self.secondary], key=lambda it: it.id)

    def state_changed(self, side, before):
        took_over = side is self.secondary and side.state == PROMOTED
        if took_over or (before, side.state) == (HANDING_BACK, FOLLOWING):
            self.primary, self.secondary = self.secondary, self.primary
            self.primary.is_target = False
            self.switches += 1
            self.reached["hand-back: done"] += not took_over
        self.on_state(side)

    def replace_secondary(self, fill):
        """Stops it for good, and starts the target of a hand-back in its place."""
        for host in self.secondary.hosts.values():
            host.runtime.stop("it was replaced")
        number = max(min(side.hosts) for side in self.sides) // 10 + 1
        self.secondary = Side(self, number, len(self.secondary.hosts), self.settings, fill)

    def running(self):
        return [host for side in self.sides for host in side.running()]

    def is_retired(self, host):
        """Its cluster was taken over from, so its reads are stale and its renewals void."""
        # A member that lags may still relay from before its cluster was promoted and then fenced.
        relays = host.node.machine.standby.relays and self.secondary.state != PROMOTED
        return host.id not in self.primary.hosts and not relays
