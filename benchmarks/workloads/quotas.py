"""What quotas by prefix cost a put: a thousand of them, and the code for them where none is set."""

from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import expect
from benchmarks.workloads import throughput
from tests.harness.binaries import LAST_RELEASE

_QUOTAS = 1000
# Each put passes every check, and none is refused.
_LIMITS = {"limit_bytes": 1 << 30, "writes_per_second": 10**7}


def thousand(rig: Rig) -> Rounds:
    own = throughput.KEY.removesuffix(b"key")
    prefixes = [own, *(b"/%d/" % number for number in range(rig.scaled(_QUOTAS) - 1))]
    with rig.cluster(large=True) as bare, rig.cluster(large=True) as limited:
        client = limited.start()[0].client
        for prefix in prefixes:
            client.call("Quotas.Set", quota={"prefix": prefix, **_LIMITS})
        for sample in throughput.by_turns("quotas-1000", limited, bare, rig):
            with throughput.resumed(limited[0]):
                listed = client.call("Quotas.List").quotas
            expect("quotas", len(listed), len(prefixes))
            expect("accounts in use", [it.usage.prefix for it in listed if it.usage.keys], [own])
            yield {"quotas-1000": sample}


def none(rig: Rig) -> Rounds:
    """The other member is of the last release, which has no such code."""
    with rig.cluster() as earlier, rig.cluster() as present:
        earlier[0].binary = LAST_RELEASE
        for sample in throughput.by_turns("quotas-none", present, earlier, rig):
            yield {"quotas-none": sample}
