"""A union of key ranges. A look-up is one binary search, however many ranges were added."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Self

from petcd.api.span import Span


class KeyRanges:
    def __init__(self) -> None:
        # The starts and ends of the ranges, in ascending order. A key is inside if an odd number of
        # them are at or below it. If the length is odd, the last range has no end.
        self._edges: list[bytes] = []

    def __bool__(self) -> bool:
        return bool(self._edges)

    def add(self, start: bytes, end: bytes | None) -> None:
        """An `end` of None means no upper bound. A range that ends before its start is empty."""
        if end is not None and end <= start:
            return
        edges = self._edges
        low = bisect_left(edges, start)
        high = len(edges) if end is None else bisect_right(edges, end)
        new = [] if low % 2 else [start]
        if end is not None and not high % 2:
            new.append(end)
        edges[low:high] = new

    def merged(self, other: Self) -> Self:
        """Adds the smaller to the larger, and returns that. Use only the result afterwards."""
        small, large = (self, other) if len(self._edges) < len(other._edges) else (other, self)
        edges = iter(small._edges)
        for start in edges:
            large.add(start, next(edges, None))
        return large

    def within(self, span: Span) -> Iterator[Span]:
        """The parts of the ranges that lie in the span, in order."""
        edges = self._edges
        low = bisect_right(edges, span.start)
        high = len(edges) if span.end is None else bisect_left(edges, span.end)
        inner = iter([span.start] * (low % 2) + edges[low:high])
        for start in inner:
            yield Span(start, next(inner, span.end))

    def holds(self, key: bytes) -> bool:
        return bisect_right(self._edges, key) % 2 == 1

    def covers(self, start: bytes, end: bytes | None) -> bool:
        after = bisect_right(self._edges, start)
        if not after % 2:
            return False
        return after == len(self._edges) or (end is not None and end <= self._edges[after])
