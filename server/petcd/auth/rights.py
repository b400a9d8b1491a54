"""The keys that a user may read and write: the union of its roles' grants."""

from bisect import bisect_right
from collections.abc import Iterable

from petcd.api.pb.auth_pb2 import Permission


def _bounds(key: bytes, range_end: bytes) -> tuple[bytes, bytes | None]:
    return key, None if range_end == b"\0" else range_end or key + b"\0"


class Coverage:
    """Sorted intervals that neither overlap nor touch. An end of None is open."""

    def __init__(self, grants: Iterable[Permission]) -> None:
        self._starts: list[bytes] = []
        self._ends: list[bytes | None] = []
        for grant in sorted(grants, key=lambda grant: grant.key):
            start, end = _bounds(grant.key, grant.range_end)
            reach = self._ends[-1] if self._ends else b""
            if reach is None:
                break
            if not self._ends or start > reach:
                self._starts.append(start)
                self._ends.append(end)
            elif end is None or end > reach:
                self._ends[-1] = end

    def covers(self, key: bytes, range_end: bytes) -> bool:
        _, end = _bounds(key, range_end)
        position = bisect_right(self._starts, key) - 1
        if position < 0:
            return False
        reach = self._ends[position]
        return reach is None or (end is not None and key < reach and end <= reach)


class Rights:
    def __init__(self, grants: list[Permission]) -> None:
        both = Permission.READWRITE
        self.read = Coverage(it for it in grants if it.permType in (Permission.READ, both))
        self.write = Coverage(it for it in grants if it.permType in (Permission.WRITE, both))


EVERYTHING = Rights([Permission(permType=Permission.READWRITE, range_end=b"\0")])
