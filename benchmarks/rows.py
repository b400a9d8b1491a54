"""The table: each row is a piece of work, and the share of etcd's rate that petcd must reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import throughput
from benchmarks.sample import Sample
from tests.harness.cluster import Cluster


@dataclass(frozen=True)
class Row:
    name: str
    members: int
    measure: Callable[[Cluster, float], Sample]
    """Given a new, running cluster and about how many seconds to take."""
    floor: float = 0.5


ROWS = tuple(
    Row(f"{name}-{members}m-{in_flight}", members, partial(throughput.measure, workload, in_flight))
    for name, workload in (("put", throughput.PUTS), ("read", throughput.READS))
    for members in (1, 3)
    for in_flight in (1, 256)
)
