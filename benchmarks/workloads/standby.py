"""A standby of etcd 3.5: its memory while it seeds, its lag, and the pause of its promotion."""

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from statistics import median

from benchmarks.harness import dataset, h2load
from benchmarks.harness.generator import LoadGenerator
from benchmarks.harness.meter import Meter, peak_rss_bytes, settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Invalid, Round, Sample, expect
from benchmarks.workloads import throughput
from petcd.api.methods import METHODS
from petcd.api.pb.standby_pb2 import FOLLOWING, Attempt
from tests.harness.cluster import Cluster
from tests.integration.standby import pairs

_VALUE_BYTES = 4000
_PUT_BYTES = 256
_IN_FLIGHT = 256
_LOAD_S = 3
_PROBE_S = 0.02
_POLL_S = 0.05
_SEEDING_S = 900


@contextmanager
def _standby_of(rig: Rig, source: Cluster) -> Iterator[Cluster]:
    with rig.cluster(3, large=True) as standby:
        for member in pairs.follow(standby, source):
            member.wait_serving()
        deadline_s = time.monotonic() + _SEEDING_S
        while any(pairs.status(it.client).state != FOLLOWING for it in standby):
            if time.monotonic() > deadline_s:
                raise Invalid(f"the standby has not seeded in {_SEEDING_S} s")
            time.sleep(10 * _POLL_S)
        yield standby


def promotion(size: str, size_bytes: int, rig: Rig) -> Rounds:
    total = rig.scaled(size_bytes // _VALUE_BYTES)
    with replace(rig, server="etcd").cluster(3, large=True) as source:
        dataset.load(source.start().leader(), dataset.shuffled(total), _VALUE_BYTES)
        while True:
            settle(source)
            began_s = time.perf_counter()
            with _standby_of(rig, source) as standby:
                note = f"seeded in {time.perf_counter() - began_s:.1f} s"
                peak_bytes = peak_rss_bytes(standby)
                settle(standby)
                pause = _promote(standby)
                expect("keys", dataset.key_count(standby[0]), total)
            theirs = source.leader().client
            for tag, kind in sorted(theirs.alarms(), reverse=True):
                theirs.call("Maintenance.Alarm", action="DEACTIVATE", memberID=tag, alarm=kind)
            yield {
                f"standby-pause-{size}": pause,
                f"standby-seed-{size}": Sample(peak_bytes / 2**20, peak_bytes, note=note),
            }


def _promote(standby: Cluster) -> Sample:
    """The longest that a put waits, from before the checks until after the promotion."""
    follower = standby.followers()[0]
    before = follower.client.revision()

    def promote() -> Attempt:
        time.sleep(0.5)
        follower.client.call("Standby.Promote")
        while (attempt := pairs.status(follower.client).attempt).outcome == Attempt.RUNNING:
            time.sleep(_POLL_S)
        time.sleep(0.5)
        return attempt

    with LoadGenerator() as generator, ThreadPoolExecutor(1) as pool, Meter(standby) as meter:
        promoted = pool.submit(promote)
        puts = (dataset.put_aside(number, _PUT_BYTES) for number in itertools.count())
        meanwhile = itertools.takewhile(lambda _: not promoted.done(), puts)
        calls = generator.drive([generator.connect(follower)], "KV.Put", meanwhile, in_flight=4)
    attempt = promoted.result()
    expect("the promotion", (attempt.outcome, attempt.error), (Attempt.SUCCEEDED, ""))
    dataset.verify_writes(calls, before)
    note = f"held for {attempt.paused_seconds * 1e3:.0f} ms, of {meter.elapsed_s - 1:.1f} s in all"
    return meter.sample(max(call.latency_s for call in calls) * 1e3, note=note)


def following(rig: Rig) -> Rounds:
    puts = throughput.PUTS
    while True:
        with replace(rig, server="etcd").cluster(large=True) as source:
            count = throughput.warm_up(puts, _IN_FLIGHT, source.start(), _LOAD_S * rig.scale)
            alone_per_s = throughput.run(puts, _IN_FLIGHT, source, count, Meter(source)).value
            with _standby_of(rig, source) as standby:
                settle(standby)
                rate, per_s = _at_full_rate(source, standby, count, alone_per_s)
                lags = _at_half_rate(source, standby, count // 2, per_s / 2)
                pairs.assert_same(source[0].client, standby[0].client)
        yield {"standby-rate": rate, **lags}


def _at_full_rate(
    source: Cluster, standby: Cluster, count: int, alone_per_s: float
) -> tuple[Sample, float]:
    """The source's time for the puts over the time until the standby has them, and its rate."""
    last = source[0].client.revision() + count
    with Meter(standby) as meter:
        per_s = throughput.run(throughput.PUTS, _IN_FLIGHT, source, count, Meter(source)).value
        ended_s = time.perf_counter()
        while any(it.client.status().header.revision < last for it in standby):
            time.sleep(0.002)
        late_s = time.perf_counter() - ended_s
    note = f"{per_s:,.0f} puts/s, {alone_per_s:,.0f} without it; done {late_s * 1e3:.0f} ms later"
    return meter.sample(count / per_s / (count / per_s + late_s), count, note), per_s


def _at_half_rate(source: Cluster, standby: Cluster, count: int, per_s: float) -> Round:
    """The time from a put's answer at the source to its event at a follower of the standby."""
    theirs, watch = source[0].client, standby.followers()[0].client.watch("probe")
    url, before, lags_s = source[0].client_url + METHODS["KV.Put"].path, theirs.revision(), []
    with ThreadPoolExecutor(1) as pool, Meter(standby) as meter:
        load = pool.submit(h2load.call, url, throughput.PUTS.request, count, _IN_FLIGHT, per_s)
        while not (load.done() and lags_s):
            revision = theirs.put("probe").header.revision
            answered_s = time.perf_counter()
            expect("the probe's revision", watch.events(1)[0].kv.mod_revision, revision)
            lags_s.append(time.perf_counter() - answered_s)
            time.sleep(_PROBE_S)
    expect("new revisions", theirs.revision() - before, count + len(lags_s))
    note = f"{count / load.result().elapsed_s:,.0f} puts/s, {len(lags_s)} probes"
    return {
        "standby-lag": meter.sample(median(lags_s) * 1e3, count, note),
        "standby-lag-longest": meter.sample(max(lags_s) * 1e3, count, note),
    }
