"""A union of key ranges, which answers by bisection however many went into it."""

from bisect import bisect_left, bisect_right
from typing import Self


class KeyRanges:
    def __init__(self) -> None:
        # Where each range starts and ends, ascending, so a key with an odd number of them at or
        # below it is inside. An odd length leaves the last range without an end.
        self._edges: list[bytes] = []

    def __bool__(self) -> bool:
        return bool(self._edges)

    def add(self, start: bytes, end: bytes | None) -> None:
        """An end of None is open. An inverted range is empty."""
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
        """The larger of the two, with the smaller added. Neither may be used afterwards."""
        small, large = (self, other) if len(self._edges) < len(other._edges) else (other, self)
        edges = iter(small._edges)
        for start in edges:
            large.add(start, next(edges, None))
        return large

    def holds(self, key: bytes) -> bool:
        return bisect_right(self._edges, key) % 2 == 1

    def covers(self, start: bytes, end: bytes | None) -> bool:
        after = bisect_right(self._edges, start)
        if not after % 2:
            return False
        return after == len(self._edges) or (end is not None and end <= self._edges[after])
