"""Long work is a generator that yields wherever it may be interrupted."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")


def finish(work: Generator[None, None, T]) -> T:
    """Run all of its slices at once."""
    try:
        while True:
            next(work)
    except StopIteration as done:
        result: T = done.value
        return result
