"""The cost of doing nothing: a member with no clients, and watches and leases that are idle."""

import time
from collections.abc import Sequence

from benchmarks.harness import dataset, watches
from benchmarks.harness.generator import Call, LoadGenerator
from benchmarks.harness.meter import settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Sample, expect
from benchmarks.workloads import throughput
from petcd.api.pb import rpc_pb2 as pb
from tests.harness.member import Member
from tests.harness.messages import prefix

_WATCHES = 10_000
_WATCHES_PER_STREAM = 100
_TTL_S = 3600
_IN_FLIGHT = 256


def empty_member(rig: Rig) -> Rounds:
    while True:
        with rig.cluster() as cluster:
            settle(cluster.start())
            with rig.meter(cluster, "idle") as meter:
                time.sleep(rig.seconds)
        peak = meter.peak_rss_bytes
        yield {
            "idle-cpu": Sample(100 * meter.cpu_s / meter.elapsed_s, peak),
            "idle-rss": Sample(peak / 2**20, peak),
        }


def watches_and_leases(rig: Rig) -> Rounds:
    total = rig.scaled(_WATCHES)
    with rig.cluster() as bare, rig.cluster() as loaded, LoadGenerator() as generator:
        streams = _add_watches(loaded.start()[0], generator, total)
        for sample in throughput.by_turns("idle-watches", loaded, bare, rig):
            with throughput.resumed(loaded[0]):
                _verify_watches(loaded[0], generator, streams, total)
            yield {"idle-watches": sample}


def _add_watches(member: Member, generator: LoadGenerator, total: int) -> list[Call]:
    """Each lease holds a key. Each key has a watch: on just it, or on it as a prefix."""
    connection = generator.connect(member)
    grants = (pb.LeaseGrantRequest(ID=n + 1, TTL=_TTL_S) for n in range(total))
    puts = (pb.PutRequest(key=dataset.key(n), lease=n + 1) for n in range(total))
    for method, messages in (("Lease.LeaseGrant", grants), ("KV.Put", puts)):
        requests = enumerate(message.SerializeToString() for message in messages)
        generator.drive([connection], method, requests, _IN_FLIGHT, Call.answer)
    wanted = [prefix(dataset.key(n)) if n % 2 else {"key": dataset.key(n)} for n in range(total)]
    return [
        watches.open_stream(generator, connection, wanted[start : start + _WATCHES_PER_STREAM])
        for start in range(0, total, _WATCHES_PER_STREAM)
    ]


def _verify_watches(
    member: Member, generator: LoadGenerator, streams: Sequence[Call], total: int
) -> None:
    """The leases are all there, and each stream hears of one put and has heard of no other."""
    expect("leases", len(member.client.leases()), total)
    for index, stream in enumerate(streams):
        number = min(index * _WATCHES_PER_STREAM + index % 2, total - 1)
        key, value = dataset.key(number), dataset.value(number, 32)
        member.client.put(key, value, ignore_lease=True)
        watches.wait_for(generator, [stream], value)
        watches.verify(stream, pb.WatchResponse(events=[{"kv": member.client.kv(key)}]))
        stream.body.clear()
