"""Runs a range of seeds and sums them up, or replays one with its plan and the members' log."""

import argparse
import logging
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pprint import pprint

from tests.simulation import rare
from tests.simulation.plan import Plan
from tests.simulation.simulate import simulate
from tests.simulation.standby import plan as standby_plan
from tests.simulation.standby import simulate as standby

_REPORT_EVERY = 250


@dataclass(frozen=True)
class Simulation:
    simulate: Callable
    draw: Callable
    rare_paths: list


CLUSTER = Simulation(simulate, Plan.draw, rare.NAMES)
STANDBY = Simulation(standby.simulate, standby_plan.Plan.draw, rare.STANDBY_NAMES)


@dataclass
class Summary:
    of: Simulation = CLUSTER
    seeds: int = 0
    failures: dict = field(default_factory=dict)
    totals: Counter = field(default_factory=Counter)
    # By rare path: how often it was reached, and by how many seeds.
    times: Counter = field(default_factory=Counter)
    reached_by: Counter = field(default_factory=Counter)

    @property
    def unreached(self):
        return [name for name in self.of.rare_paths if not self.times[name]]

    def __str__(self):
        return "\n".join(
            [
                f"{'rare path':<52}{'times':>9}{'seeds':>7}",
                *(
                    f"{it:<52}{self.times[it]:>9}{self.reached_by[it]:>7}"
                    for it in self.of.rare_paths
                ),
                "",
                ", ".join(f"{count} {name}" for name, count in self.totals.items()),
                *(f"seed {seed} FAILED: {error!r}" for seed, error in self.failures.items()),
                f"{self.seeds} seeds, {len(self.failures)} failed, "
                f"{len(self.unreached)} rare paths never reached",
            ]
        )


def run(seeds, summary):
    """Goes on after a failure."""
    with rare.counting() as counted:
        for seed in seeds:
            counted.clear()
            try:
                outcome = summary.of.simulate(seed)
            except Exception as error:
                print(f"seed {seed} FAILED\n{traceback.format_exc()}", flush=True)
                summary.failures[seed] = error.with_traceback(None)
            else:
                reached = outcome.reached + counted
                summary.totals += outcome.totals
                summary.times += reached
                summary.reached_by.update(reached.keys())
            summary.seeds += 1
            if summary.seeds % _REPORT_EVERY == 0:
                failed, cpu_s = len(summary.failures), time.process_time()
                print(f"through seed {seed}: {failed} failed, {cpu_s:.0f} s of CPU", flush=True)
    return summary


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.run", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, nargs="?")
    parser.add_argument(
        "--every-path", action="store_true", help="also fail if a rare path is never reached"
    )
    parser.add_argument("--standby", action="store_true", help="a source and its standby")
    arguments = parser.parse_args()
    summary = Summary(STANDBY if arguments.standby else CLUSTER)
    first, last = arguments.first, arguments.last
    if last is None:
        last = first
        pprint(summary.of.draw(first))
        handler = logging.StreamHandler(sys.stdout)
        handler.setFormatter(logging.Formatter("%(message)s %(fields)s", defaults={"fields": ""}))
        logging.basicConfig(level=logging.INFO, handlers=[handler])
    elif last < first:
        parser.error("the last seed is before the first")
    else:
        logging.disable()
    try:
        run(range(first, last + 1), summary)
    except KeyboardInterrupt:
        command = parser.prog + " --standby" * arguments.standby
        print(f"interrupted; resume with: {command} {first + summary.seeds} {last}")
    print(f"{summary}\n{time.process_time():.0f} s of CPU")
    complete = summary.seeds == last + 1 - first
    return not complete or bool(summary.failures or (arguments.every_path and summary.unreached))


if __name__ == "__main__":
    sys.exit(main())
