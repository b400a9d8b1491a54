"""The benchmark's own generator, against a real member."""

from contextlib import closing

import pytest

from benchmarks.harness import dataset
from benchmarks.harness.generator import LoadGenerator
from benchmarks.harness.rig import Rig
from benchmarks.harness.sample import Invalid
from benchmarks.rows import ROWS
from benchmarks.workloads import update
from tests.harness.soak import first_by_default


def test_a_small_round_of_updates_passes_its_checks(tmp_path):
    rig = Rig("petcd", tmp_path, seconds=0.1, scale=0.01)
    with closing(update.rounds("update", 1, rig)) as rounds:
        assert next(rounds).keys() == {"update", "update-p99"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    first_by_default(
        2, ["mass-revoke", "churn-ten", "churn-restart", "resume-ranges", "list-beside-long"]
    ),
)
def test_a_small_round_of_a_row_on_cost_passes_its_checks(tmp_path, name):
    (row,) = (row for row in ROWS if row.name == name)
    with closing(row.work(Rig("petcd", tmp_path, seconds=0.1, scale=0.01))) as rounds:
        assert next(rounds)[name].value > 0


@pytest.mark.soak
@pytest.mark.parametrize(
    "name",
    [
        "standby-lag",
        "standby-pause-10m",
        "stream-1g",
        "join-1g",
        "backup-lag",
        "backup-replay",
        "snapshot-restore",
        "quotas-1000",
        "neighbour-1m",
        "update-follower",
    ],
)
def test_a_small_round_of_a_longer_row_passes_its_checks(tmp_path, name):
    (row,) = (row for row in ROWS if row.name == name)
    with closing(row.work(Rig("petcd", tmp_path, seconds=0.1, scale=0.1))) as rounds:
        assert next(rounds)[name].value > 0


def test_a_refused_request_spoils_the_round(tmp_path):
    rig = Rig("petcd", tmp_path, seconds=0.1, scale=0.01)
    with rig.cluster() as cluster, LoadGenerator() as generator:
        connection = generator.connect(cluster.start()[0])
        calls = generator.drive([connection], "KV.Range", [dataset.get(0, revision=99)], 1)
    with pytest.raises(Invalid, match="future revision"):
        dataset.verify_gets(calls, 1)
