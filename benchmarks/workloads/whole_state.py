"""The work that goes through all of a store of 1 GB: HashKV, a snapshot, and a member's join."""

import os
import shutil
import time
from pathlib import Path

from benchmarks.harness import dataset, usage
from benchmarks.harness.meter import peak_rss_bytes, settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Sample, expect
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema, snapshot_file
from tests.harness import snapshots
from tests.harness.cluster import Cluster
from tests.harness.member import Member
from tests.harness.waiting import eventually

ROWS = "hash-1g", "save-1g", "join-1g"

_KEYS = 250_000
_VALUE_BYTES = 4000
_LATER_PUTS = 1000


def rounds(rig: Rig) -> Rounds:
    total = rig.scaled(_KEYS)
    with rig.cluster(large=True) as cluster:
        member = cluster.start()[0]
        file = member.data_dir.with_name("db")
        dataset.load(member, dataset.shuffled(total), _VALUE_BYTES)
        dataset.cut_log(member, rig.scale)
        # Kubernetes compacts every five minutes, so most of a real store lies below a compaction.
        member.client.compact(member.client.revision(), physical=True)
        dataset.overwrite(member, dataset.put_aside(1, _VALUE_BYTES), _LATER_PUTS)
        # Of the puts of `cut_log`, one is left.
        versions = total + 1 + _LATER_PUTS
        while True:
            # This brings the data into the page cache, which a virtual machine may have given up.
            _hash(member)
            _rest(cluster)
            with rig.meter(cluster, "hash-1g") as hashing:
                checksum = _hash(member)
            _rest(cluster)
            with rig.meter(cluster, "save-1g") as saving:
                snapshots.save(member, file)
            note = f"a file of {file.stat().st_size / 1e6:,.0f} MB"
            expect("the snapshot's versions and their hash", _content(file), (versions, checksum))
            file.unlink()
            _rest(cluster)
            yield {
                "hash-1g": hashing.sample(hashing.elapsed_s, total),
                "save-1g": saving.sample(saving.elapsed_s, total, note),
                "join-1g": _join(cluster, total, checksum),
            }


def _rest(cluster: Cluster) -> None:
    os.sync()
    settle(cluster)
    usage.reset_peak_rss(cluster[0].process.pid)


def _hash(member: Member) -> int:
    return member.client.call("Maintenance.HashKV").hash


def _content(path: Path) -> tuple[int, int]:
    """The number of versions in a sound snapshot, and what HashKV must give for them."""
    count, checksum = 0, crc32c(schema.KEY)
    with snapshot_file.opened(path) as file:
        file.check_digest()
        for name, records in file.buckets():
            for key, value in records:
                if name == schema.KEY:
                    count, checksum = count + 1, crc32c(key + value, checksum)
    return count, checksum


def _join(cluster: Cluster, total: int, checksum: int) -> Sample:
    """From a learner's start until it serves the last key. It is then checked, and removed."""
    leader = cluster[0]
    learner = cluster.add(learner=True)
    before_s, began_s = usage.cpu_s(leader.process.pid), time.perf_counter()
    client = learner.start().wait_serving().client
    eventually(lambda: client.get(dataset.key(total - 1), serializable=True).kvs)
    eventually(lambda: client.status().header.revision == leader.client.revision())
    took_s = time.perf_counter() - began_s
    cpu_s = sum(usage.cpu_s(it.process.pid) for it in cluster) - before_s
    sample = Sample(took_s, peak_rss_bytes(cluster), cpu_s / total * 1e6)
    # A learner refuses HashKV.
    cluster.promote(learner, through=leader)
    expect("the new member's hash", _hash(learner), checksum)
    cluster.remove(learner, through=leader)
    learner.close()
    cluster.members.remove(learner)
    shutil.rmtree(learner.data_dir)
    return sample
