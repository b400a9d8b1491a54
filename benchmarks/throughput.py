"""Unary requests a second against the leader, counted only if every one of them succeeded."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import h2load, usage
from benchmarks.sample import Invalid, Sample
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.net.framing import PREFIX
from tests.harness.cluster import Cluster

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
    """The size of so many good answers, given a read of the key just before them."""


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


def measure(workload: Workload, in_flight: int, cluster: Cluster, duration_s: float) -> Sample:
    cluster.leader().client.put(KEY, VALUE)
    warm_up = _run(
        workload, in_flight, cluster, _WARM_UP_REQUESTS + _WARM_UP_PER_STREAM * in_flight
    )
    # A count, not a duration: h2load would drop what is in flight at the end, and blur the checks.
    return _run(workload, in_flight, cluster, max(in_flight, round(warm_up.per_s * duration_s)))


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


def _run(workload: Workload, in_flight: int, cluster: Cluster, count: int) -> Sample:
    leader = cluster.leader()
    pids = [member.process.pid for member in cluster]
    url = leader.client_url + METHODS[workload.method].path
    before = leader.client.get(KEY)
    before_s = sum(map(usage.cpu_s, pids))
    run = h2load.send(url, workload.request, count, in_flight)
    cpu_s = sum(map(usage.cpu_s, pids)) - before_s
    if len(cluster.running) < len(pids):
        raise Invalid("a member exited")
    verify(workload, count, run.summary, before, leader.client.get(KEY))
    return Sample(
        per_s=count / run.summary.elapsed_s,
        cpu_us=cpu_s / count * 1e6,
        peak_rss_bytes=max(map(usage.peak_rss_bytes, pids)),
        generator_cores=run.cpu_s / run.summary.elapsed_s,
    )
