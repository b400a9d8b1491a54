"""A few of the seeds. `make simulate-standby` runs two thousand, and must reach every rare path."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.run import STANDBY, Summary, run
from tests.simulation.standby.simulate import simulate


def test_a_pair_takes_turns_under_faults_and_loses_nothing():
    summary = run([43, 89], Summary(STANDBY))
    print(summary)
    assert not summary.failures
    assert summary.totals["switches"] >= summary.seeds


@pytest.mark.soak
def test_a_seed_of_a_pair_replays_exactly_in_another_process():
    code = "from tests.simulation.standby.simulate import simulate; print(simulate(89))"
    replay = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert replay.stdout.strip() == str(simulate(89))
