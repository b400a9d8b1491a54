"""What quotas by prefix cost a put: with a thousand of them, and once all are removed again."""

from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import expect
from benchmarks.workloads import throughput

_QUOTAS = 1000
# Each put passes every check, and none is refused.
_LIMITS = {"limit_bytes": 1 << 30, "writes_per_second": 10**7}


def rounds(name: str, rig: Rig, *, removed: bool) -> Rounds:
    own = throughput.KEY.removesuffix(b"key")
    prefixes = [own, *(b"/%d/" % number for number in range(rig.scaled(_QUOTAS) - 1))]
    with rig.cluster(large=True) as bare, rig.cluster(large=True) as limited:
        client = limited.start()[0].client
        for prefix in prefixes:
            client.call("Quotas.Set", quota={"prefix": prefix, **_LIMITS})
        while removed and prefixes:
            client.call("Quotas.Remove", prefix=prefixes.pop())
        for sample in throughput.by_turns(name, limited, bare, rig):
            with throughput.resumed(limited[0]):
                listed = [it.usage for it in client.call("Quotas.List").quotas]
            expect("quotas", len(listed), len(prefixes))
            expect("accounts in use", [it.prefix for it in listed if it.keys], prefixes[:1])
            yield {name: sample}
