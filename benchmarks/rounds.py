"""Runs a row on each server in turn, so that the machine's moods fall on both alike."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.rows import Row
from benchmarks.sample import Invalid, Sample
from petcd.api.errors import EtcdError
from tests.harness.binaries import ETCD, PETCD
from tests.harness.cluster import Cluster

BINARIES = {"petcd": PETCD, "etcd": ETCD}
_LOG_TAIL_CHARACTERS = 1500

Samples = dict[str, list[Sample]]
"""By server."""


def run(row: Row, servers: Sequence[str], rounds: int, duration_s: float, parent: Path) -> Samples:
    samples: Samples = {server: [] for server in servers}
    for number in range(rounds):
        for server in reversed(servers) if number % 2 else servers:
            sample = _round(row, server, duration_s, parent)
            samples[server].append(sample)
            print(
                f"{row.name} {number + 1}/{rounds} {server}: {sample.per_s:,.0f}/s", file=sys.stderr
            )
    return samples


def _round(row: Row, server: str, duration_s: float, parent: Path) -> Sample:
    with (
        tempfile.TemporaryDirectory(dir=parent) as directory,
        Cluster(Path(directory), row.members, binary=BINARIES[server]) as cluster,
    ):
        try:
            return row.measure(cluster.start(), duration_s)
        except (Invalid, EtcdError) as error:
            logs = "\n".join(f"{m}: ...{m.log()[-_LOG_TAIL_CHARACTERS:]}" for m in cluster)
            raise Invalid(f"{logs}\n{row.name} on {server} is invalid: {error}") from error
