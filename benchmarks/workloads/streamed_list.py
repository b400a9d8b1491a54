"""What a list of 1 GB with KV.RangeStream adds to a member's memory."""

from benchmarks.harness import dataset, usage
from benchmarks.harness.meter import settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import expect

_KEYS = 250_000
_VALUE_BYTES = 4000


def rounds(rig: Rig) -> Rounds:
    total = rig.scaled(_KEYS)
    with rig.cluster(large=True) as cluster:
        member = cluster.start()[0]
        dataset.load(member, dataset.shuffled(total), _VALUE_BYTES)
        while True:
            # A new process has no full caches, and no freed buffers that the list could reuse.
            member.stop()
            cluster.start()
            settle(cluster)
            before_bytes, done = usage.reset_peak_rss(member.process.pid), 0
            with member.connect(timeout_s=None) as client, rig.meter(cluster, "stream") as meter:
                stream = client.stream("KV.RangeStream", **dataset.EVERY_KEY)
                while message := stream.receive():
                    kvs = message.range_response.kvs
                    dataset.verify_keys(kvs, range(done, done + len(kvs)), _VALUE_BYTES)
                    done += len(kvs)
            expect("keys", done, total)
            rise_mib = (meter.peak_rss_bytes - before_bytes) / 2**20
            yield {"stream-1g": meter.sample(rise_mib, total, f"{meter.elapsed_s:.1f} s")}
