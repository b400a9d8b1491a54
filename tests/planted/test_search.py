"""Tests of how bugs are planted. `make planted` searches for the seeds that catch them."""

import pytest

from petcd.raft.quorum import majority_of
from tests.planted.bugs import BUGS
from tests.planted.search import search
from tests.planted.standby_bugs import STANDBY_BUGS
from tests.simulation.checks import Violation
from tests.simulation.edits import Edit, StaleEditError, edited

MAJORITY = "raft.quorum:majority_of"


@pytest.mark.parametrize("name", BUGS | STANDBY_BUGS)
def test_each_bug_still_fits_the_source(name):
    with edited((BUGS | STANDBY_BUGS)[name]) as functions:
        planted = [function.__code__ for function in functions]
    assert planted != [function.__code__ for function in functions]


def test_an_edit_holds_only_within_its_block():
    with edited([Edit(MAJORITY, "+ 1", "+ 2")]):
        assert majority_of(3) == 3
    assert majority_of(3) == 2


def test_an_edit_whose_text_is_gone_is_refused():
    with pytest.raises(StaleEditError, match="0 times"):
        search([Edit(MAJORITY, "no such text", "")])


def test_a_harmless_edit_is_not_caught():
    assert search([Edit(MAJORITY, "// 2", "// 2 * 1")], range(1)) is None


def test_an_edit_that_only_breaks_the_code_is_no_catch():
    with pytest.raises(NameError):
        search([Edit(MAJORITY, "+ 1", "+ undefined")], range(1))


def test_a_seed_that_fails_without_the_bug_is_no_catch():
    with edited(BUGS["answer before the sync"]), pytest.raises(Violation):
        search([Edit(MAJORITY, "// 2", "// 2 * 1")], range(10))
