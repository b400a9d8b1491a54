"""Runs a workload on each server in turn, so that changes in the machine's speed affect both."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

from benchmarks.harness.rig import Rig
from benchmarks.harness.sample import Invalid, Samples
from benchmarks.report.table import number
from benchmarks.rows import Row


def run(rows: Sequence[Row], rigs: Sequence[Rig], least: int, most: int) -> dict[Row, Samples]:
    """The rows share one workload. After `least` rounds it goes on while a verdict is unclear."""
    if not rows[0].runs_on_etcd:
        rigs = [rig for rig in rigs if rig.server == "petcd"]
    results: dict[Row, Samples] = {row: {rig.server: [] for rig in rigs} for row in rows}
    with ExitStack() as stack:
        turns = [(rig.server, stack.enter_context(closing(rows[0].work(rig)))) for rig in rigs]
        for count in range(1, most + 1):
            for server, rounds in turns:
                try:
                    measured = next(rounds)
                except Invalid as error:
                    raise Invalid(f"{rows[0].name} on {server} is invalid: {error}") from error
                for row in rows:
                    results[row][server].append(sample := measured[row.name])
                    line = f"{row.name} {count} {server}: {number(sample.value)} {row.unit}"
                    print(line, sample.note and f"({sample.note})", file=sys.stderr)
            turns.reverse()
            verdicts = (row.target.judge(samples) for row, samples in results.items())
            if count >= least and all(verdict is None or verdict.clear for verdict in verdicts):
                break
    return results
