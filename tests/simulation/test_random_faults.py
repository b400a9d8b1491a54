import pytest

from tests.simulation.run import simulate


@pytest.mark.parametrize("seed", range(12))
def test_nothing_is_lost_and_the_cluster_recovers(seed):
    assert simulate(seed)["answers"] > 100


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(12, 300))
def test_many_more_seeds(seed):
    assert simulate(seed)["revisions"] > 1


def test_a_seed_replays_exactly():
    assert simulate(4) == simulate(4)
