"""The rows of the table. Each names a figure, the workload that yields it, and its target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.target import Target
from benchmarks.workloads import (
    apiserver,
    backup,
    churn,
    failover,
    fan_out,
    idle,
    listing,
    maintenance,
    mass_delete,
    million,
    neighbour,
    quotas,
    resume,
    slow_environment,
    standby,
    streamed_list,
    throughput,
    tls_crowd,
    update,
    versions,
    whole_state,
)


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    target: Target
    work: Callable[[Rig], Rounds]
    """Adjacent rows with the same workload share its rounds."""
    feature: str = ""
    """Something that etcd 3.5 lacks. Its rows have a table of their own."""

    @property
    def runs_on_etcd(self) -> bool:
        return not self.feature or self.target.relative


_AS_FAST = Target(1, at_least=True, relative=True)
_FASTER = Target(1.5, at_least=True, relative=True)
_TWICE_AS_FAST = Target(2, at_least=True, relative=True)
_NO_MORE = Target(1, at_least=False, relative=True)
_TWICE = Target(2, at_least=False, relative=True)


def _own_at_most(limit: float) -> Target:
    return Target(limit, at_least=False, relative=False)


def _rows() -> Iterator[Row]:
    for kind, workload in (("put", throughput.PUTS), ("read", throughput.READS)):
        for members in (1, 3):
            for in_flight, target in ((1, _FASTER), (256, _TWICE_AS_FAST)):
                name = f"{kind}-{members}m-{in_flight}"
                work = partial(throughput.repeated, name, workload, members, in_flight)
                yield Row(name, f"{kind}s/s", target, work)
                if (kind, in_flight) == ("put", 1):
                    yield Row(f"{name}-cpu", "µs", Target(0.6, at_least=False, relative=True), work)
    name = "put-new-1m-256"
    yield Row(name, "puts/s", _TWICE_AS_FAST, partial(throughput.distinct_puts, name))
    for in_flight, target in ((1, _AS_FAST), (64, _FASTER)):
        name = f"put-2ms-{in_flight}"
        work = partial(throughput.repeated, name, throughput.PUTS, 1, in_flight, sync_delay_s=0.002)
        yield Row(name, "puts/s", target, work)
    for members in (1, 3):
        name = f"update-{members}m"
        work = partial(update.rounds, name, members)
        yield Row(name, "updates/s", _TWICE_AS_FAST, work)
        yield Row(f"{name}-p99", "ms", _NO_MORE, work)
    name = "update-follower"
    yield Row(name, "updates/s", _FASTER, partial(update.rounds, name, 3, follower=True))
    yield Row("list", "keys/s", _AS_FAST, listing.rounds)
    yield Row("watchers", "events/s", _AS_FAST, fan_out.rounds)
    nine_tenths = Target(0.9, at_least=True, relative=False)
    yield Row("idle-watches", "x", nine_tenths, idle.watches_and_leases)
    yield Row("apiserver", "objects/s", _AS_FAST, apiserver.rounds)
    yield Row("failover-gap", "ms", _NO_MORE, failover.rounds)
    # Writes in flight must end within one heartbeat of the new leader's first write.
    yield Row("failover-in-flight", "ms", _own_at_most(100), failover.rounds)
    yield Row("maintenance", "ms", Target(0.1, at_least=False, relative=True), maintenance.rounds)
    for name in whole_state.ROWS:
        yield Row(name, "s", _TWICE, whole_state.rounds)
    yield Row("slow-names", "s", _TWICE, slow_environment.rejoin)
    yield Row("slow-syncs", "s", _TWICE, slow_environment.join)
    yield Row("slow-links", "ms", _TWICE, slow_environment.distant_reads)
    yield Row("burst", "ms", _TWICE, slow_environment.burst)
    yield Row("million-rss", "MiB", _NO_MORE, million.rounds)
    yield Row("million-restart", "s", _NO_MORE, million.rounds)
    for kind in ("put", "get", "page"):
        yield Row(f"million-{kind}", "x", _own_at_most(1.5), million.rounds)
    for kind in ("put", "get", "past", "page"):
        yield Row(f"versions-{kind}", "x", _own_at_most(1.5), versions.rounds)
    for name in resume.ROWS:
        yield Row(name, "ms", _TWICE, resume.rounds)
    yield Row("churn-page", "ms", _TWICE, churn.pages)
    yield Row("churn-restart", "ms", _TWICE, churn.pages)
    for name, keys, gone in (("churn-compacted", 1000, 200_000), ("churn-ten", 10, 500_000)):
        yield Row(name, "ms", _TWICE, partial(churn.compacted, name, keys, gone))
    for name in mass_delete.ROWS:
        yield Row(name, "s", _TWICE, partial(mass_delete.rounds, name))
    yield Row("list-beside-long", "ms", _TWICE, listing.beside_long_reads)
    yield Row("tls-crowd", "s", _TWICE, tls_crowd.rounds)
    yield Row("idle-cpu", "% of a core", _own_at_most(2), idle.empty_member)
    yield Row("idle-rss", "MiB", _own_at_most(100), idle.empty_member)
    yield Row("stream-1g", "MiB", _own_at_most(64), streamed_list.rounds, "stream")
    keeps_up = Target(0.95, at_least=True, relative=False)
    yield Row("standby-rate", "x", keeps_up, standby.following, "standby")
    for name in ("standby-lag", "standby-lag-longest"):
        yield Row(name, "ms", _own_at_most(100), standby.following, "standby")
    for size, size_bytes in (("10m", 10**7), ("1g", 10**9)):
        work = partial(standby.promotion, size, size_bytes)
        yield Row(f"standby-pause-{size}", "ms", _own_at_most(1000), work, "standby")
        yield Row(f"standby-seed-{size}", "MiB", _own_at_most(512), work, "standby")
    yield Row("backup-lag", "s", _own_at_most(5), backup.following, "backup")
    yield Row("backup-cost", "x", nine_tenths, backup.following, "backup")
    yield Row("backup-cost-1000", "%", _own_at_most(10), backup.following, "backup")
    at_least_50k = Target(50_000, at_least=True, relative=False)
    for name in backup.REPLAY_ROWS:
        yield Row(name, "revisions/s", at_least_50k, backup.replay, "backup")
    for name in backup.MEMORY_ROWS:
        yield Row(name, "MiB", _own_at_most(512), backup.large_store, "backup")
    yield Row("snapshot-restore", "x", _own_at_most(2), backup.snapshot_restore, "backup")
    for name, share, removed in (("quotas-1000", 0.95, False), ("quotas-none", 0.98, True)):
        work = partial(quotas.rounds, name, removed=removed)
        yield Row(name, "x", Target(share, at_least=True, relative=False), work, "quota")
    a_fifth = Target(0.2, at_least=False, relative=True)
    for members in (1, 3):
        name = f"neighbour-{members}m"
        yield Row(name, "ms", a_fifth, partial(neighbour.rounds, name, members), "fairness")


ROWS = tuple(_rows())
