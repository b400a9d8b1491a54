"""Expecting an error of the API."""

from contextlib import contextmanager

import pytest

from petcd.api.errors import Code, EtcdError


@contextmanager
def refused(expected):
    """The block fails with this `Code`, or with the text and the code of this error class."""
    with pytest.raises(EtcdError) as caught:
        yield caught
    error = caught.value
    if isinstance(expected, Code):
        assert error.code is expected, f"{error.code.name}: {error}"
    else:
        assert (error.message, error.code) == (expected.message, expected.code)
