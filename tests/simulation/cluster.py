"""Members on simulated hosts."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace

from petcd.api.pb.state_pb2 import Local, Member
from petcd.config.settings import Config
from petcd.node import founding
from petcd.node.errors import LostData, RejectedByMajority, Removed
from petcd.node.node import Node
from petcd.revisions.errors import Unreachable
from petcd.services.routes import client_routes, standby_member
from petcd.state.slices import finish
from tests.simulation.calls import Call
from tests.simulation.clock import Clock, Runtime
from tests.simulation.disk import Disk
from tests.simulation.network import Network, Wires
from tests.simulation.safety import Safety

CLUSTER_ID = 0xC1


def peer_url(number):
    return f"http://host-{number}:2380"


class RefusedDialer:
    """No other cluster exists, so every endpoint that a request names refuses the connection."""

    def __init__(self, runtime):
        self._runtime = runtime

    def credentials(self):
        return None

    def dial(self, _endpoint, linked):
        self._runtime.later(0.001, lambda: linked.fail(Unreachable("connection refused")))


class Host:
    def __init__(self, cluster, member_id, url):
        self.url = url
        self.id = member_id
        self.config = replace(cluster.config, name=f"m{member_id:x}")
        self.disk = Disk(cluster.clock.rng)
        self.runtime = self.node = self.routes = None
        # The disk that it had, if that was wiped or replaced.
        self.lost_disk = None
        # Its data is not of the history that the others go on with.
        self.leftover = False
        self._cluster = cluster

    @property
    def running(self):
        return self.runtime.running

    def local(self, seeds=()):
        incarnation = self._cluster.clock.rng.getrandbits(64) | 1
        return Local(
            cluster_id=self._cluster.id, member_id=self.id, incarnation=incarnation, seeds=seeds
        )

    def start(self, claim_wait_s=0):
        cluster = self._cluster
        self.runtime = Runtime(cluster.clock, lambda: None)
        network = Network(cluster.wires, self.id, self.url, self.runtime)
        self.node = network.node = finish(
            Node.recover(self.config, self.disk, network, self.runtime)
        )
        self.standby = standby_member(self.node, cluster.dialer(self), None)
        self.routes = client_routes(self.node, self.standby)
        self.runtime.after_step = cluster.safety.follow(self)
        self.node.start(claim_wait_s)
        self.runtime.after_step()

    def restart(self):
        try:
            self.start()
        except (Removed, LostData, RejectedByMajority) as cause:
            self.runtime.stop(cause)

    def kill(self):
        """What it wrote stays in the page cache, still unsynced."""
        self.runtime.running = False

    def crash(self):
        self.kill()
        self._cluster.reached["crash: midway through an entry"] += (
            self.node.machine.entry_in_progress
        )
        log_writes, state_writes = self.disk.crash()
        self._cluster.reached["crash: log writes are lost"] += log_writes > 0
        self._cluster.reached["crash: state writes are lost"] += state_writes > 0

    def copy_disk(self):
        rng = self._cluster.clock.rng
        return deepcopy(self.disk, {id(rng): rng})

    def refound(self, fill):
        """Gives it a founder's new disk, with whatever `fill` restores."""
        self.disk = Disk(self._cluster.clock.rng)
        founding.found(self.disk, self.local(), self._cluster.founders, fill)

    def roll_back(self, copy):
        self.kill()
        self.lost_disk, self.disk = self.disk, copy
        self.start()

    def wipe(self, *, founder, fill=None):
        """Starts again under its old ID on an empty disk, as a founder or as a new member."""
        self.kill()
        self.lost_disk = self.disk
        if founder:
            self.refound(fill)
        else:
            self.disk = Disk(self._cluster.clock.rng)
            founding.join(self.disk, self.local(self.node.replica.members.values()))
        self.start()

    def call(self, name, request, **options):
        """Waits for the answer, and returns it or raises its error."""
        call = Call(self, name, request, **options)
        assert self._cluster.clock.run(30, until=lambda: call.ended), f"{name} was never answered"
        if call.error:
            raise call.error
        return call.responses[0]


class Cluster:
    id = CLUSTER_ID

    def __init__(self, seed, size=3, **settings):
        self._found(Clock(seed), range(1, size + 1), settings)

    def _found(self, clock, member_ids, settings, fill=None):
        self.clock = clock
        self.safety = Safety(self)
        self.wires = Wires(self.clock, self.safety.check_packet)
        self.config = Config(**settings)
        self.reached = Counter()
        members = [Member(id=n, name=f"m{n}", peer_urls=[peer_url(n)]) for n in member_ids]
        self.founders = members
        self.hosts = {member.id: Host(self, member.id, member.peer_urls[0]) for member in members}
        for host in self.hosts.values():
            founding.found(host.disk, host.local(), members, fill)
        for host in self.hosts.values():
            host.start()

    def dialer(self, host):
        return RefusedDialer(host.runtime)

    def join(self, member_id, members):
        url = next(member.peer_urls[0] for member in members if member.id == member_id)
        host = self.hosts[member_id] = Host(self, member_id, url)
        founding.join(host.disk, host.local(members))
        host.start()
        return host

    def running(self):
        return [host for host in self.hosts.values() if host.running]

    def leader(self):
        leaders = [host for host in self.running() if host.node.raft.leadership]
        return max(leaders, key=lambda host: host.node.raft.term, default=None)

    def await_leader(self):
        def settled():
            leader = self.leader()
            return leader and all(
                host.node.raft.leader == leader.id and host.node.replica.has_published
                for host in self.running()
            )

        assert self.clock.run(30, until=settled), "no leader was elected"
        return self.leader()

    def followers(self):
        leader = self.await_leader()
        return [host for host in self.running() if host is not leader]

    def isolate(self, host):
        for other in self.hosts:
            self.wires.cut |= {(host.id, other), (other, host.id)}
