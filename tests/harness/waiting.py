"""Waiting on conditions."""

import time

# Far above what anything takes on an idle machine: it only turns a hang into a failure.
PATIENCE_S = 30


def eventually(check, *, despite=(), timeout_s=PATIENCE_S):
    """The first true result of `check()`. Exceptions of the classes in `despite` mean "not yet"."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if last := check():
                return last
        except despite as error:
            last = error
        if time.monotonic() > deadline:
            code = check.__code__
            raise AssertionError(
                f"{code.co_filename}:{code.co_firstlineno} is still {last!r} after {timeout_s} s"
            )
        time.sleep(0.02)
