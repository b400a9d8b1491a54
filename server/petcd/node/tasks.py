"""Runs long work a slice at a time, so that heartbeats and other requests get their turn."""

from collections.abc import Callable, Generator
from typing import TypeVar

from petcd.node.protocols import Runtime

T = TypeVar("T")


def run_sliced(runtime: Runtime, work: Generator[None, None, T], done: Callable[[T], None]) -> None:
    """The first slice runs at once."""
    try:
        next(work)
    except StopIteration as stopped:
        result = stopped.value
    else:
        runtime.soon(lambda: run_sliced(runtime, work, done))
        return
    done(result)
