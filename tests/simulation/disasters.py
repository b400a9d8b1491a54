"""A cluster is restored, forced or rebuilt, and members of the old one are still around.

The members start in any order, over a bad network, and those that stop are started again. The side
that has the majority must serve on, the others must stop, and all data must remain usable.
"""

from dataclasses import replace
from random import Random

from petcd.api.pb import rpc_pb2 as pb
from petcd.node.errors import LostData, RejectedByMajority, Removed, RolledBack
from petcd.raft.quorum import majority_of
from tests.simulation.checks import Check
from tests.simulation.cluster import Cluster

KINDS = (
    *("restore_majority", "restore_twice", "restore_minority", "restore_differently", "rebuild"),
    *("force", "wipe_lone_founder", "roll_back_majority", "roll_back_all", "roll_back_unseen"),
)
_PATIENCE_S = 30


def snapshot_with(value):
    def fill(machine):
        machine.store.apply_put(pb.PutRequest(key=b"k", value=value))
        machine.store.end_request()
        machine.store.take_changes()

    return fill


def _put(host, value, key=b"k"):
    return host.call("KV.Put", pb.PutRequest(key=key, value=value)).header.revision


def _value(host):
    kvs = host.call("KV.Range", pb.RangeRequest(key=b"k")).kvs
    return kvs[0].value if kvs else None


class Disaster:
    def __init__(self, seed):
        self._rng = rng = Random(f"disaster {seed}")
        self.cluster = Cluster(seed, rng.choice([3, 3, 4, 5, 7]), pre_vote=rng.random() < 0.7)
        self._clock = self.cluster.clock
        self._hosts = list(self.cluster.hosts.values())
        rng.shuffle(self._hosts)
        count = rng.randint(majority_of(len(self._hosts)), len(self._hosts) - 1)
        self._most, self._rest = self._hosts[:count], self._hosts[count:]
        self.cluster.await_leader()

    # One method for each of KINDS

    def restore_majority(self):
        self._write_and_kill(b"old")
        self._refound(self._most, snapshot_with(b"saved"))
        self._settle(self._most, b"saved", dict.fromkeys(self._rest, b"old"))

    def restore_twice(self):
        self._write_and_kill(b"older")
        self._refound(self._hosts, snapshot_with(b"saved"))
        self._serve(self._hosts)
        self.restore_majority()

    def restore_minority(self):
        self._write_and_kill(b"old")
        for host in self._rest:
            host.refound(snapshot_with(b"saved"))
        self._settle(self._most, b"old", dict.fromkeys(self._rest, b"saved"))

    def restore_differently(self):
        self._write_and_kill(b"old")
        self._refound(self._most, snapshot_with(b"saved"))
        for host in self._rest:
            host.refound(snapshot_with(b"other"))
        self._settle(self._most, b"saved", dict.fromkeys(self._rest, b"other"))

    def rebuild(self):
        """Empty members give way to one that has data, so they serve before it returns."""
        self._write_and_kill(b"old")
        self._refound(self._most, None)
        self._serve(self._most)
        self._settle(self._most, None, dict.fromkeys(self._rest, b"old"))

    def force(self):
        self._write_and_kill(b"old")
        chosen, *others = self._hosts
        self._force(chosen)
        _put(chosen, b"since")
        self._settle([chosen], b"since", dict.fromkeys(others, b"old"), Removed)

    def wipe_lone_founder(self):
        """Its flags are from when it founded the cluster alone."""
        founder, *others = self._hosts
        _put(founder, b"old")
        self._clock.run(1)
        founder.kill()
        founder.leftover = True
        self.cluster.founders = [it for it in self.cluster.founders if it.id == founder.id]
        founder.refound(None)
        founder.start(claim_wait_s=1)
        self._clock.run(5, until=lambda: not founder.running or founder.node.may_serve)
        stopped = isinstance(founder.runtime.cause, LostData)
        Check.EXCLUSION.require(stopped, "%x serves, though it is empty", founder.id)
        self._settle(others, b"old", {})

    def roll_back_majority(self):
        self._write_and_kill(b"copied")
        copies = {host: host.copy_disk() for host in self._most}
        self._abandon_for(copies)
        self._serve(self._most)
        _put(self._most[0], b"since")
        self._settle(self._most, b"since", dict.fromkeys(self._rest, b"abandoned"))

    def roll_back_all(self):
        """To copies from different moments, as snapshots of their volumes are."""
        copies = {}
        for number, host in enumerate(self._hosts):
            _put(host, b"%d" % number)
            self._clock.run(0.5)
            copies[host] = host.copy_disk()
        self._abandon_for(copies)
        self._serve(self._hosts)
        self._settle(self._hosts, b"%d" % number, {})

    def roll_back_unseen(self):
        """An old copy makes a majority with members that were down, and could not notice it."""
        count = majority_of(len(self._hosts))
        old, *others = self._hosts
        unaware, aware = others[: count - 1], others[count - 1 :]
        if len(aware) + 1 < count:
            return
        self._write_and_kill(b"copied")
        copy, go_back = old.copy_disk(), self.cluster.safety.checkpoint()
        self._serve([old, *aware])
        _put(old, b"acknowledged")
        self._clock.run(1)
        for host in self._hosts:
            host.kill()
        self._roll_back({old: copy}, go_back, leftovers=aware)
        self._serve([old, *unaware])
        _put(old, b"another")
        self._clock.run(1)
        for host in aware:
            host.start()
        self._clock.run(15)
        stopped = isinstance(old.runtime.cause, RolledBack)
        Check.EXCLUSION.require(stopped, "%x ended with %r", old.id, old.runtime.cause)
        Check.SURVIVAL.require(all(it.running for it in others), "a survivor has stopped")

    # The steps that those share

    def _write_and_kill(self, value):
        _put(self._rng.choice(self._hosts), value)
        self._clock.run(1)
        writer = self._rng.choice(self._hosts)
        acknowledged = _put(writer, b"", key=b"last")
        for host in self._hosts:
            host.kill()
        writer.start()
        revision = writer.node.machine.store.revision
        Check.PERSISTENCE.require(revision >= acknowledged, "%x forgot a write", writer.id)
        writer.kill()

    def _abandon_for(self, copies):
        go_back = self.cluster.safety.checkpoint()
        self._serve(self._hosts)
        self._write_and_kill(b"abandoned")
        self._roll_back(copies, go_back, leftovers=self._hosts - copies.keys())

    def _roll_back(self, copies, go_back, leftovers):
        """The leftovers' history is abandoned from here on, even if it has reached a later term."""
        go_back()
        for host, disk in copies.items():
            host.disk = disk
        for host in leftovers:
            host.leftover = True

    def _refound(self, hosts, fill):
        self.cluster.safety.forget()
        for host in self._hosts:
            host.leftover = host not in hosts
        for host in hosts:
            host.refound(fill)

    def _force(self, host):
        self.cluster.safety.forget()
        host.config = replace(host.config, force_new_cluster=True)
        host.start()
        host.config = replace(host.config, force_new_cluster=False)

    def _serve(self, hosts):
        for host in hosts:
            if not host.running:
                host.start()
        self._await(hosts)

    def _await(self, hosts):
        def lacking():
            for host in hosts:
                Check.SURVIVAL.require(host.running, "%x: %r", host.id, host.runtime.cause)
            return [it.id for it in hosts if not (it.node.may_serve and it.node.raft.leader)]

        self._clock.run(_PATIENCE_S, until=lambda: not lacking())
        Check.PROGRESS.require(not lacking(), "%s do not serve", lacking())

    def _settle(self, healthy, value, leftovers, cause=RejectedByMajority):
        """`leftovers` gives the value that each of those holds."""
        rng, wires = self._rng, self.cluster.wires
        wires.loss, wires.delay_s = rng.choice([0, 0.1]), rng.choice([0.0005, 0.05])
        for host in leftovers:
            host.leftover = True
        for host in rng.sample([*healthy, *leftovers], len(healthy) + len(leftovers)):
            if not host.running:
                host.start()
                self._clock.run(rng.choice([0, 0.1, 3]))
        wires.loss, wires.delay_s = 0, 0.0005
        for _ in range(2):
            self._await(healthy)
            self._clock.run(_PATIENCE_S, until=lambda: not any(it.running for it in leftovers))
            for host in leftovers:
                stopped = isinstance(host.runtime.cause, (cause, RolledBack))
                Check.EXCLUSION.require(stopped, "%x ended with %r", host.id, host.runtime.cause)
                host.restart()
        self._await(healthy)
        for host in healthy:
            Check.AGREEMENT.require(_value(host) == value, "%x has other data", host.id)
        for host in self._hosts:
            host.kill()
        for host, its_value in leftovers.items():
            self._force(host)
            Check.PERSISTENCE.require(_value(host) == its_value, "%x lost its data", host.id)
            host.kill()
