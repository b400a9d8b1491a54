"""A slow name server, slow disks, distant links and a burst of large writes."""

import time
from contextlib import closing
from statistics import median

from benchmarks.harness import dataset
from benchmarks.harness.generator import Call, Connection, LoadGenerator, during
from benchmarks.harness.meter import peak_rss_bytes
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Sample, expect
from tests.harness.slow_disk import slow_syncs
from tests.harness.slow_dns import SlowDns, go_by_name, host_of
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.robustness.relays import DISTANT, Relays

_FAILING_LOOK_UP_S = 10
_SYNC_S = 0.2
_BULK_BYTES = 256 << 10
_BURST_BYTES = 1 << 20
_BURST_PUTS = 100


def rejoin(rig: Rig) -> Rounds:
    """Times a restarted member's first write, while an absent member's name does not resolve."""
    while True:
        with rig.cluster(3) as cluster, SlowDns(cluster[0].log_path.parent) as names:
            go_by_name(cluster, names).start()
            steady, (gone, restarted) = cluster.leader(), cluster.followers()
            names.delays_s[host_of(gone)] = _FAILING_LOOK_UP_S
            asked = names.asked[host_of(gone)]
            gone.kill()
            eventually(lambda n=names, g=gone, a=asked: n.asked[host_of(g)] > a)
            restarted.kill()
            eventually(lambda m=steady: not m.client.status().leader)
            began_s = time.perf_counter()
            restarted.start().wait_ready().client.put("k", "v")
            took_s = time.perf_counter() - began_s
            expect("the value", steady.client.kv("k").value, b"v")
            sample = Sample(took_s, peak_rss_bytes(cluster.running))
        yield {"slow-names": sample}


def join(rig: Rig) -> Rounds:
    """Times a learner's catching up by snapshot, beside four writers, with every sync slow."""
    while True:
        with rig.cluster(3) as cluster:
            for member in cluster:
                member.flags |= {"snapshot-count": 100}
            # etcd 3.5 keeps 5,000 entries, whatever it is told.
            leader = cluster.start().leader()
            dataset.overwrite(leader, dataset.put(0, 256), times=6000)
            for member in cluster:
                member.kill()
                member.wrapper = slow_syncs(_SYNC_S)
            leader = cluster.start().leader()
            learner = cluster.add(learner=True)
            learner.wrapper = slow_syncs(_SYNC_S)
            term = leader.client.status().raftTerm
            with Traffic([leader], in_flight=4) as traffic:
                traffic.wait_for_more(4)
                revision, began_s = leader.client.revision(), time.perf_counter()
                client = learner.start().wait_serving().client
                eventually(lambda c=client, r=revision: c.status().header.revision >= r)
                took_s = time.perf_counter() - began_s
            expect("snapshots that the learner applied", len(learner.logged("applied snapshot")), 1)
            expect("the term", leader.client.status().raftTerm, term)
            expect("failed writes", traffic.failures, [])
            sample = Sample(took_s, peak_rss_bytes(cluster))
        yield {"slow-syncs": sample}


def distant_reads(rig: Rig) -> Rounds:
    """The median linearizable read at the leader, while writes fill links of 70 ms and 6 MB/s."""
    while True:
        with closing(Relays(DISTANT)) as relays, rig.cluster(3) as cluster:
            leader = relays.lead_to_all(cluster).start().leader()
            puts = during(rig.seconds, (dataset.put(n, _BULK_BYTES) for n in range(10**6)))
            with rig.meter(cluster, "slow-links") as meter, LoadGenerator() as generator:
                reads = _keep_reading(generator.connect(leader))
                writes = generator.drive([generator.connect(leader)], "KV.Put", puts, in_flight=16)
            dataset.verify_writes(writes, 1)
            rate = len(writes) * _BULK_BYTES / meter.elapsed_s / 1e6
            sample = meter.sample(median(_latencies_ms(reads)), note=f"writes of {rate:.1f} MB/s")
        yield {"slow-links": sample}


def burst(rig: Rig) -> Rounds:
    """The longest read at the leader, while it takes 100 writes of 1 MiB that come at once."""
    puts = [dataset.put(number, _BURST_BYTES) for number in range(rig.scaled(_BURST_PUTS))]
    while True:
        with rig.cluster(3) as cluster:
            leader = cluster.start().leader()
            with rig.meter(cluster, "burst") as meter, LoadGenerator() as generator:
                writers = [generator.connect(leader) for _ in range(8)]
                reads = _keep_reading(generator.connect(leader))
                writes = generator.drive(writers, "KV.Put", puts, in_flight=len(puts))
            dataset.verify_writes(writes, 1)
            # The first read also waits for the generator, which sends the whole burst meanwhile.
            longest_ms = max(_latencies_ms(reads)[1:], default=0)
            sample = meter.sample(longest_ms, note=f"the writes took {meter.elapsed_s:.1f} s")
        yield {"burst": sample}


def _keep_reading(connection: Connection) -> list[Call]:
    """Reads an absent key, one call after another. The list grows as they are answered."""
    ended: list[Call] = []

    def read(previous: Call | None) -> None:
        if previous:
            ended.append(previous)
        connection.call("KV.Range", dataset.get(10**9)[1], on_end=read)

    read(None)
    return ended


def _latencies_ms(reads: list[Call]) -> list[float]:
    expect("the counts of the reads", {read.answer().count for read in reads}, {0})
    return [read.latency_s * 1e3 for read in reads]
