"""Each property is two tests: `quick`, on fixed examples, and `long`, on new ones, for soak."""

import functools
import math
import os
import signal
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, given, settings

_LONG_FACTOR = int(os.environ.get("PETCD_FUZZ_FACTOR", 15))
_QUICK_FACTOR = 0.5
# An example takes milliseconds. This is CPU time, so it finds a runaway and not a busy machine.
_RUNAWAY_S = 5


class Runaway(BaseException):
    """No `except Exception` in the code under test can swallow it."""


@contextmanager
def without_running_away():
    def interrupt(*_):
        raise Runaway(f"still at work after {_RUNAWAY_S} s of CPU")

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, _RUNAWAY_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def for_any(*strategies, examples=100):
    """Like `given`. The function takes no fixtures."""

    def decorate(check):
        @pytest.mark.parametrize("profile", ["quick", pytest.param("long", marks=pytest.mark.soak)])
        def test(profile):
            factor = _QUICK_FACTOR if profile == "quick" else _LONG_FACTOR

            @settings(
                max_examples=math.ceil(examples * factor),
                derandomize=profile == "quick",
                suppress_health_check=[HealthCheck.too_slow],
            )
            @given(*strategies)
            @functools.wraps(check)
            def bounded(*arguments, **named):
                with without_running_away():
                    check(*arguments, **named)

            bounded()

        return test

    return decorate
