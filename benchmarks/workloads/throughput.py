"""Unary requests a second against the leader, counted only if every one of them succeeded."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import harmonic_mean

from benchmarks.harness import dataset, h2load
from benchmarks.harness.generator import LoadGenerator, during
from benchmarks.harness.meter import Meter
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Invalid, Sample
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.net.grpc.framing import PREFIX
from tests.harness.cluster import Cluster
from tests.harness.member import Member
from tests.harness.slow_disk import slow_syncs

KEY = b"/benchmark/key"
VALUE = bytes(range(256))
_WARM_UP_REQUESTS = 500
_WARM_UP_PER_STREAM = 30


@dataclass(frozen=True)
class Workload:
    method: str
    request: bytes
    revisions_each: int
    answer_bytes: Callable[[pb.RangeResponse, int], int]
    """Gives the total size of that many good answers, from a read of the key just before them."""


def _put_answer_bytes(before: pb.RangeResponse, count: int) -> int:
    answer = pb.PutResponse(header=before.header)
    total = 0
    for _ in range(count):
        answer.header.revision += 1
        total += answer.ByteSize()
    return total


PUTS = Workload(
    "KV.Put", pb.PutRequest(key=KEY, value=VALUE).SerializeToString(), 1, _put_answer_bytes
)
READS = Workload(
    "KV.Range",
    pb.RangeRequest(key=KEY).SerializeToString(),
    0,
    lambda before, count: before.ByteSize() * count,
)


def repeated(
    name: str, workload: Workload, members: int, in_flight: int, rig: Rig, sync_delay_s: float = 0
) -> Rounds:
    while True:
        with rig.cluster(members) as cluster:
            if sync_delay_s:
                for member in cluster:
                    member.wrapper = slow_syncs(sync_delay_s)
            count = warm_up(workload, in_flight, cluster.start(), rig.seconds)
            sample = run(workload, in_flight, cluster, count, rig.meter(cluster, name))
        if sync_delay_s and sample.value > in_flight / sync_delay_s:
            raise Invalid(f"{sample.value:.0f} puts a second cannot each have waited for a sync")
        yield {name: sample, f"{name}-cpu": replace(sample, value=sample.cpu_us)}


def distinct_puts(name: str, rig: Rig) -> Rounds:
    while True:
        with rig.cluster() as cluster, LoadGenerator() as generator:
            leader = cluster.start().leader()
            connections = [generator.connect(leader) for _ in range(4)]
            # An odd factor scatters the keys without repeating one.
            puts = (dataset.put(n * 2654435761 % 2**32, len(VALUE)) for n in itertools.count())
            before = leader.client.revision()
            warm = generator.drive(connections, "KV.Put", during(rig.seconds / 4, puts), 256)
            with rig.meter(cluster, name) as meter:
                calls = generator.drive(connections, "KV.Put", during(rig.seconds, puts), 256)
            dataset.verify_writes(warm + calls, before)
            dataset.verify_stored(leader, [call.tag for call in warm + calls], len(VALUE))
        yield {name: meter.rate(len(calls))}


def by_turns(name: str, tested: Cluster, bare: Cluster, rig: Rig) -> Iterator[Sample]:
    """One lone member's rate of puts over another's. Each is frozen except in its own turn."""
    for cluster in (tested, bare):
        count = warm_up(PUTS, 256, cluster.start(), rig.seconds / 2)
        cluster[0].pause()

    def puts(cluster: Cluster) -> Sample:
        with resumed(cluster[0]):
            meter = rig.meter(cluster, name if cluster is tested else f"{name}-bare")
            return run(PUTS, 256, cluster, count, meter)

    while True:
        # In this order, a steady drift of the machine or of the stores cancels out.
        first, second, third, fourth = map(puts, (bare, tested, tested, bare))
        with_them = harmonic_mean([second.value, third.value])
        without = harmonic_mean([first.value, fourth.value])
        note = f"{with_them:,.0f} puts a second with them, {without:,.0f} without"
        yield replace(third, value=with_them / without, note=note)


@contextmanager
def resumed(member: Member) -> Iterator[None]:
    member.resume()
    yield
    member.pause()


def warm_up(workload: Workload, in_flight: int, cluster: Cluster, duration_s: float) -> int:
    """Returns how many requests would take `duration_s`."""
    cluster.leader().client.put(KEY, VALUE)
    count = _WARM_UP_REQUESTS + _WARM_UP_PER_STREAM * in_flight
    per_s = run(workload, in_flight, cluster, count, Meter(cluster)).value
    # h2load gets a count, since at the end of a duration it would drop the calls in flight.
    return max(in_flight, round(per_s * duration_s))


def verify(
    workload: Workload,
    count: int,
    summary: h2load.Summary,
    before: pb.RangeResponse,
    after: pb.RangeResponse,
) -> None:
    """A gRPC error has status 200 but no body, so one failure shows in the sum of the bytes."""
    body_bytes = workload.answer_bytes(before, count) + PREFIX.size * count
    revisions = after.header.revision - before.header.revision
    for what, seen, expected in (
        ("answers", summary.succeeded, count),
        ("elections", after.header.raft_term - before.header.raft_term, 0),
        ("new revisions", revisions, workload.revisions_each * count),
        ("bytes of answers", summary.body_bytes, body_bytes),
    ):
        if seen != expected:
            raise Invalid(f"{count} requests gave {seen} {what}, not {expected}")
    if [kv.value for kv in after.kvs] != [VALUE]:
        raise Invalid("the key does not hold the value that was put")


def run(workload: Workload, in_flight: int, cluster: Cluster, count: int, meter: Meter) -> Sample:
    leader = cluster.leader()
    url = leader.client_url + METHODS[workload.method].path
    before = leader.client.get(KEY)
    with meter:
        summary = h2load.call(url, workload.request, count, in_flight)
    verify(workload, count, summary, before, leader.client.get(KEY))
    return meter.sample(count / summary.elapsed_s, count)
