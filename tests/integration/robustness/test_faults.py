"""A short run, and long ones with more members and in slow surroundings."""

import json

import pytest

from tests.integration.robustness.run import run
from tests.integration.robustness.surroundings import KINDS

_SOAK = [pytest.mark.soak, pytest.mark.timeout(3600)]


@pytest.mark.parametrize(
    ("seconds", "faults", "size", "slow"),
    [
        (0, 6, 3, ()),
        pytest.param(1800, 200, 3, (), marks=_SOAK),
        pytest.param(0, 30, 3, KINDS, marks=_SOAK),
        pytest.param(0, 30, 5, KINDS, marks=_SOAK),
        pytest.param(0, 30, 7, (), marks=_SOAK),
    ],
)
def test_clients_see_one_history_whatever_happens_to_the_members(
    tmp_path, seconds, faults, size, slow
):
    counts = run(tmp_path, 1, seconds, faults, size=size, slow=slow)
    print(json.dumps(counts, indent=2))
    assert counts["faults"] >= faults
    assert counts["events"] >= counts["revisions"] - 1 > 0
    assert counts["progress responses"]
