"""Looks for the first seed that tells the server with a bug from the server without."""

from typing import NamedTuple

from tests.simulation.checks import Check, Violation
from tests.simulation.edits import edited
from tests.simulation.simulate import simulate

SEEDS = range(1000)


class Catch(NamedTuple):
    check: Check
    seed: int


def search(edits, seeds=SEEDS, simulate=simulate):
    """Raises if that seed fails without the bug too, or if the edits only break the code."""
    with edited(edits):
        catch = next(filter(None, (_try(simulate, it) for it in seeds)), None)
    if catch:
        simulate(catch.seed)
    return catch


def _try(simulate, seed):
    try:
        simulate(seed)
    except Violation as violation:
        return Catch(violation.check, seed)
    return None
