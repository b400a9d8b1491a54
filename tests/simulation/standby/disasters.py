"""The source is lost, or restored from a snapshot. Acknowledged writes may be lost with it."""

import itertools

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import standby_pb2
from petcd.api.pb.standby_pb2 import FOLLOWING, PROMOTED
from tests.simulation.calls import Call
from tests.simulation.checks import Check
from tests.simulation.clients import ROOT
from tests.simulation.recovery import PATIENCE_S
from tests.simulation.standby.administrator import Administrator
from tests.simulation.standby.clients import PairClients, may_serve
from tests.simulation.standby.faults import PairFaults
from tests.simulation.standby.pair import Pair
from tests.simulation.standby.recovery import await_none, difference
from tests.simulation.standby.snapshots import restoring
from tests.simulation.traffic.keys import EVERYTHING

OUTCOMES = (
    *("forced, and the source follows", "forced, and the source has writes of its own"),
    *("restored, and followed", "restored, and not followed"),
)


class Disaster:
    """Each of its methods returns one of OUTCOMES."""

    def __init__(self, seed, plan):
        self._plan = plan
        self._pair = pair = Pair(seed, plan.sizes, **plan.settings)
        self._source, self._standby = pair.primary, pair.secondary
        self._clock, self._rng = pair.clock, pair.clock.rng
        self._clients = PairClients(pair)
        self._values = itertools.count()
        self._write(self._source, 3)
        self._await_same(self._source, self._standby)

    def lose_source(self):
        source, standby, rng = self._source, self._standby, self._rng
        if rng.random() < 0.5:
            # The source is lost in the middle of an ordinary promotion.
            Administrator(self._clients, self._plan).promote()
            self._clients.stopped = True
            state = rng.choice([standby_pb2.HOLDING, standby_pb2.FENCING, standby_pb2.DRAINING])
            self._clock.run(5, until=lambda: standby.state == state)
        had = self._keys(standby.leader(), serializable=True)
        self._pair.links.cuts.append(set(source.hosts))
        if standby.state == FOLLOWING:
            self._write(source, rng.choice([0, 2]))
        shown = max(it.node.machine.store.revision for it in source.running())
        faults = PairFaults(self._clients, self._plan)
        self._insist(
            standby,
            "Standby.Promote",
            standby_pb2.PromoteRequest(force=True),
            lambda: standby.state == PROMOTED,
        )
        self._clock.run(rng.uniform(0, 3))
        faults.heal()

        attempt = standby.await_leader().node.machine.standby.record.attempt
        now = self._keys(standby.leader())
        Check.LINEARIZABILITY.require(now.kvs == had.kvs, "the standby lost what it had")
        if attempt.kind == attempt.FORCED_PROMOTION:
            self._require_compacted(standby.leader(), shown)
        self._write(standby, 2)
        await_none(self._clock, self._source_takes_writes)
        source.follow(standby)
        for host in source.running():
            host.kill()
            host.restart()
        if shown > had.header.revision:
            self._await_lost(source)
            return OUTCOMES[1]
        self._await_same(standby, source)
        return OUTCOMES[0]

    def restore_source(self):
        source, standby, rng = self._source, self._standby, self._rng
        saved = Call(source.leader(), "Maintenance.Snapshot", pb.SnapshotRequest(), **ROOT)
        self._clock.run(PATIENCE_S, until=lambda: saved.ended)
        abandoned = rng.choice([0, 1, 3])
        self._write(source, abandoned)
        self._await_same(source, standby)
        had = self._keys(standby.leader())
        self._pair.links.cuts.append(set(source.hosts))
        for host in source.hosts.values():
            host.kill()
        source.safety.forget()
        with restoring(saved.responses, rng.choice([0, 0, 1000, None])) as fill:
            for host in source.hosts.values():
                host.refound(fill)
        for host in source.hosts.values():
            host.start()
        # It may be behind the standby, level with it or past it by the time that the two meet.
        self._write(source, rng.choice([0, abandoned, 6]))
        if rng.random() < 0.3:
            revision = self._keys(source.await_leader()).header.revision
            self._clients.administer(
                source.leader(), "KV.Compact", pb.CompactionRequest(revision=revision)
            )
        self._pair.links.cuts.clear()
        faults = PairFaults(self._clients, self._plan)
        self._clock.run(rng.uniform(0, 4))
        faults.heal()
        self._write(source, 2)
        if (
            not abandoned
            or source.await_leader().node.machine.store.compacted > had.header.revision
        ):
            # Nothing is lost, or what is looks like keys that were deleted and compacted since. So
            # the standby may go on, though a lower term makes it stop.
            await_none(
                self._clock, lambda: self._not_lost(standby) and self._differing(source, standby)
            )
            if self._not_lost(standby):
                return OUTCOMES[2]
        self._await_lost(standby)
        kept = self._keys(standby.await_leader(), serializable=True)
        Check.OTHER_HISTORY.require(
            not abandoned or kept.kvs == had.kvs, "the standby's keys have changed"
        )
        return OUTCOMES[3]

    def _write(self, side, count):
        """Each makes a key of its own, so no two histories hold the same keys."""
        for _ in range(count):
            request = pb.PutRequest(key=b"k%d" % next(self._values))
            side.await_leader().call("KV.Put", request)

    def _keys(self, host, **options):
        return host.call("KV.Range", pb.RangeRequest(**EVERYTHING, **options))

    def _insist(self, side, name, request, done):
        def lacking():
            if done():
                return None
            if hosts := [it for it in side.running() if may_serve(it)]:
                self._clients.administer(self._rng.choice(hosts), name, request)
            return Check.PROGRESS, f"{name} has had no effect"

        await_none(self._clock, lacking)

    def _require_compacted(self, host, revision):
        """A cache that has seen this revision at the source must be made to list anew."""
        create = pb.WatchCreateRequest(**EVERYTHING, start_revision=revision + 1)
        watch = Call(host, "Watch.Watch", pb.WatchRequest(create_request=create))
        self._clock.run(1)
        told = any(it.compact_revision > revision for it in watch.responses)
        Check.FORCE.require(told, "a watch from the source's revision %d goes on", revision)

    def _source_takes_writes(self):
        """It tries with a write that changes nothing."""
        try:
            self._source.await_leader().call("KV.DeleteRange", pb.DeleteRangeRequest(key=b"none"))
        except errors.Corrupt:
            return None
        return Check.ONE_WRITER, "the source that has come back takes writes"

    def _differing(self, source, standby):
        leader = source.leader()
        for host in standby.hosts.values():
            if not (
                leader and host.running and host.node.machine.standby.record.state == FOLLOWING
            ):
                return Check.PROGRESS, f"{host.id:x} does not follow: {host.runtime.cause!r}"
            if host.node.machine.entry_in_progress or leader.node.machine.entry_in_progress:
                return Check.PROGRESS, "an entry that does not end"
            if what := difference(leader, host):
                return (
                    Check.MIRROR,
                    f"{host.id:x} has other {what}: {host.node.machine.standby.record}",
                )
        return None

    def _await_same(self, source, standby):
        await_none(self._clock, lambda: self._differing(source, standby))
        standby.await_leader()

    def _not_lost(self, side):
        if all(it.running and it.node.machine.standby.record.lost for it in side.hosts.values()):
            return None
        return Check.OTHER_HISTORY, "the standby has not noticed"

    def _await_lost(self, side):
        await_none(self._clock, lambda: self._not_lost(side))
        try:
            side.await_leader().call("KV.Put", pb.PutRequest(key=b"refused"))
        except errors.EtcdError:
            return
        Check.OTHER_HISTORY.require(False, "a standby that has lost its source relays a write")
