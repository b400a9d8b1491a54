"""Plain numbers that a node keeps as it works, for metrics to read when they are scraped."""

from bisect import bisect_left
from dataclasses import dataclass, field

from petcd.api.pb.state_pb2 import DELETE_RANGE, PUT, TXN

# etcd's buckets for disk operations: 1 ms, doubling up to 8.192 s.
BOUNDS_S = tuple(0.001 * 2**power for power in range(14))


@dataclass(slots=True)
class Timings:
    # One count per bound, not cumulative, and a last one for everything slower.
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_S) + 1))
    total_s: float = 0.0

    def observe(self, duration_s: float) -> None:
        self.counts[bisect_left(BOUNDS_S, duration_s)] += 1
        self.total_s += duration_s


@dataclass(slots=True)
class Stats:
    leader_changes: int = 0
    proposals_pending: int = 0
    proposals_failed: int = 0
    slow_applies: int = 0
    leases_expired: int = 0
    puts: int = 0
    deletes: int = 0
    ranges: int = 0
    txns: int = 0
    watchers: int = 0
    watch_streams: int = 0
    log_syncs: Timings = field(default_factory=Timings)
    state_writes: Timings = field(default_factory=Timings)

    def count_applied(self, operations: bytes) -> None:
        self.puts += operations.count(PUT)
        self.deletes += operations.count(DELETE_RANGE)
        self.txns += operations.count(TXN)
