"""What quotas by prefix cost a put: with a thousand of them, and once all are removed again.

A few percent are lost in a machine's noise if two members take turns. So both work at once on one
core, where the noise is the same for each, and the time that their loops need is compared.
"""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from benchmarks.harness import usage
from benchmarks.harness.meter import Meter
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Sample, expect
from benchmarks.workloads import throughput
from tests.harness.cluster import Cluster

_QUOTAS = 1000
# Each put passes every check, and none is refused.
_LIMITS = {"limit_bytes": 1 << 30, "writes_per_second": 10**7}
_WARM_UP_PUTS, _PUTS = 5_000, 50_000


def rounds(name: str, rig: Rig, *, removed: bool) -> Rounds:
    for number in itertools.count():
        with rig.cluster(large=True) as first, rig.cluster(large=True) as second:
            pair = first.start(), second.start()
            bare, limited = pair[:: 1 if number % 2 else -1]
            prefixes = _set_quotas(limited, rig, removed=removed)
            _side_by_side(bare, limited, rig.scaled(_WARM_UP_PUTS, 256))
            without, with_them = _side_by_side(bare, limited, rig.scaled(_PUTS, 256))
            listed = [it.usage for it in limited[0].client.call("Quotas.List").quotas]
            expect("quotas", len(listed), len(prefixes))
            expect("accounts in use", [it.prefix for it in listed if it.keys], prefixes[:1])
        note = f"{with_them.value:.1f} µs of the loop for a put, {without.value:.1f} without them"
        yield {name: replace(with_them, value=without.value / with_them.value, note=note)}


def _set_quotas(cluster: Cluster, rig: Rig, *, removed: bool) -> list[bytes]:
    """Returns the prefixes that have one in the end. The first is that of the puts."""
    own, client = throughput.KEY.removesuffix(b"key"), cluster[0].client
    prefixes = [own, *(b"/%d/" % number for number in range(rig.scaled(_QUOTAS) - 1))]
    for prefix in prefixes:
        client.call("Quotas.Set", quota={"prefix": prefix, **_LIMITS})
    while removed and prefixes:
        client.call("Quotas.Remove", prefix=prefixes.pop())
    return prefixes


def _side_by_side(bare: Cluster, limited: Cluster, count: int) -> list[Sample]:
    """Each sample's value is the microseconds that the member's event loop took for a put."""
    core = {min(os.sched_getaffinity(0))}

    def puts(cluster: Cluster) -> Sample:
        pid = cluster[0].process.pid
        os.sched_setaffinity(pid, core)
        cluster[0].client.put(throughput.KEY, throughput.VALUE)
        before_s = usage.main_thread_cpu_s(pid)
        sample = throughput.run(throughput.PUTS, 256, cluster, count, Meter(cluster))
        return replace(sample, value=(usage.main_thread_cpu_s(pid) - before_s) / count * 1e6)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(puts, (bare, limited)))
