"""Splits the cases of one test between `make test` and `make soak`."""

import pytest


def in_soak(*values, **options):
    """A case for `parametrize` that only `make soak` runs."""
    return pytest.param(*values, marks=pytest.mark.soak, **options)


def first_by_default(count, values):
    """Cases for `parametrize`, of which `make soak` runs all but the first `count`."""
    values = list(values)
    return [*values[:count], *map(in_soak, values[count:])]
