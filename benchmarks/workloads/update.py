"""Kubernetes' update: compare the mod revision and put, or else read, with a watch on it all."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from statistics import quantiles

from benchmarks.harness import dataset, watches
from benchmarks.harness.generator import Call, LoadGenerator, Request, during
from benchmarks.harness.meter import settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Invalid, Round
from petcd.api.pb import rpc_pb2 as pb
from tests.harness.cluster import Cluster

_KEYS = 10_000
_VALUE_BYTES = 2048
_IN_FLIGHT = 64


class Updater:
    """Takes the keys in turn, each with the mod revision that its last answer gave."""

    def __init__(self, kvs: Sequence) -> None:
        self._free = deque((kvs[n].key, kvs[n].mod_revision) for n in dataset.shuffled(len(kvs)))
        self._serials = itertools.count(len(kvs))

    def requests(self) -> Iterator[Request]:
        # Filling in one message costs a fraction of building one.
        txn = pb.TxnRequest()
        compare = txn.compare.add(target=pb.Compare.MOD, result=pb.Compare.EQUAL)
        put, get = txn.success.add().request_put, txn.failure.add().request_range
        for serial in self._serials:
            key, compare.mod_revision = self._free.popleft()
            compare.key = put.key = get.key = key
            put.value = dataset.value(serial, _VALUE_BYTES)
            yield (key, serial), txn.SerializeToString()

    def on_end(self, call: Call) -> None:
        answer = call.answer()
        if not answer.succeeded:
            raise Invalid(f"the comparison failed for {call.tag[0]}")
        self._free.append((call.tag[0], answer.header.revision))


def rounds(name: str, members: int, rig: Rig, *, follower: bool = False) -> Rounds:
    while True:
        with rig.cluster(members, tls=True) as cluster, LoadGenerator() as generator:
            measured = _round(name, rig, cluster.start(), generator, follower)
        yield measured


def _round(
    name: str, rig: Rig, cluster: Cluster, generator: LoadGenerator, follower: bool
) -> Round:
    leader = cluster.leader()
    dataset.load(leader, range(rig.scaled(_KEYS, _IN_FLIGHT)), _VALUE_BYTES)
    before = leader.client.get(**dataset.EVERY_KEY)
    settle(cluster)
    # kube-apiserver has one connection for a kind of object, and its watch shares it.
    connection = generator.connect(cluster.followers()[0] if follower else leader)
    stream = watches.open_stream(generator, connection, [dataset.EVERY_KEY | {"prev_kv": True}])
    updater = Updater(before.kvs)

    def update_for(duration_s: float) -> list[Call]:
        requests = during(duration_s, updater.requests())
        calls = generator.drive([connection], "KV.Txn", requests, _IN_FLIGHT, updater.on_end)
        last = max(calls[-_IN_FLIGHT:], key=_revision)
        watches.wait_for(generator, [stream], dataset.value(last.tag[1], _VALUE_BYTES))
        return calls

    warm = update_for(rig.seconds / 4)
    with rig.meter(cluster, name) as meter:
        calls = update_for(rig.seconds)
    generator.wait(lambda: stream.between_messages)  # prev_kv comes after the value.
    dataset.verify_writes(warm + calls, before.header.revision)
    watches.verify(stream, _events(before.kvs, warm + calls))
    p99_ms = quantiles((call.latency_s for call in calls), n=100, method="inclusive")[-1] * 1e3
    return {name: meter.rate(len(calls)), f"{name}-p99": meter.sample(p99_ms, len(calls))}


def _revision(call: Call) -> int:
    return call.answer().header.revision


def _events(kvs: Sequence, calls: Sequence[Call]) -> pb.WatchResponse:
    latest = {kv.key: kv for kv in kvs}
    expected = pb.WatchResponse()
    for call in sorted(calls, key=_revision):
        key, serial = call.tag
        kv = latest[key] = expected.events.add(kv=latest[key], prev_kv=latest[key]).kv
        kv.value, kv.mod_revision = dataset.value(serial, _VALUE_BYTES), _revision(call)
        kv.version += 1
    return expected
