"""One whole run. `python -m tests.simulation.run FIRST [LAST]` replays seeds."""

import logging
import sys
from collections import Counter
from random import Random

from petcd.api.pb import rpc_pb2 as pb
from petcd.node.faults import Removed
from petcd.storage.protocols import KEYS, VERSIONS
from tests.simulation.cluster import Cluster
from tests.simulation.faults import Faults
from tests.simulation.traffic import Traffic

FAULTY_S = 25
HEALING_S = 12


def simulate(seed):
    """Returns what happened, in numbers. Equal seeds give equal numbers."""
    try:
        return _simulate(seed)
    except BaseException as error:
        error.add_note(f"replay it with: python -m tests.simulation.run {seed}")
        raise


def _simulate(seed):
    rng = Random(seed)
    cluster = Cluster(
        seed,
        size=rng.choice([1, 2, 3, 3, 3, 3, 5, 7]),
        pre_vote=rng.random() < 0.8,
        strict_reconfig_check=rng.random() < 0.3,
        snapshot_count=rng.choice([5, 50, 10_000]),
        snapshot_catchup_entries=rng.choice([1, 20]),
        compaction_batch_limit=rng.choice([3, 1000]),
    )
    traffic, faults = Traffic(cluster), Faults(cluster)
    cluster.clock.run(FAULTY_S)
    faults.heal()
    cluster.clock.run(HEALING_S)
    traffic.stopped = True
    _check_recovery(cluster)
    cluster.clock.run(1)
    return faults.done + Counter(
        answers=traffic.history.verify(),
        revisions=traffic.history.floor,
        terms=len(cluster.leaders),
        snapshots=cluster.wires.snapshots_adopted,
        joined=sum(member > 7 for member in cluster.hosts),
        removed=len(cluster.leader().node.machine.roster.removed),
    )


def _check_recovery(cluster):
    leader = cluster.leader()
    assert leader, "no leader long after the last fault"
    roster = leader.node.machine.roster
    for host in cluster.hosts.values():
        assert host.running or (
            isinstance(host.runtime.cause, Removed) and host.id in roster.removed
        )
    hosts = [cluster.hosts[member] for member in roster.members]
    for host in hosts:
        if not host.node.is_learner:
            host.call("KV.Put", pb.PutRequest(key=b"last", value=b"%d" % host.id))

    def contents(host):
        machine = host.node.machine
        tables = machine.buffer.database.tables
        return machine.applied, machine.store.used_bytes, tables[VERSIONS], tables[KEYS]

    def agree():
        idle = not any(
            it.node.machine.leases.by_id or it.node.machine.sweeper.pending for it in hosts
        )
        return idle and all(contents(host) == contents(leader) for host in hosts)

    assert any(cluster.clock.run(1) or agree() for _ in range(10)), "the members do not agree"


if __name__ == "__main__":
    first, last = int(sys.argv[1]), int(sys.argv[-1])
    if first != last:
        logging.disable()
    print(dict(sum(map(simulate, range(first, last + 1)), Counter())))
