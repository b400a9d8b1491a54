"""The keys that a user may read and write: the union of its roles' grants."""

from collections.abc import Iterable

from petcd.api.key_ranges import KeyRanges
from petcd.api.pb.auth_pb2 import Permission


def _bounds(key: bytes, range_end: bytes) -> tuple[bytes, bytes | None]:
    return key, None if range_end == b"\0" else range_end or key + b"\0"


class Coverage:
    def __init__(self, grants: Iterable[Permission]) -> None:
        self._ranges = KeyRanges()
        for grant in grants:
            self._ranges.add(*_bounds(grant.key, grant.range_end))

    def covers(self, key: bytes, range_end: bytes) -> bool:
        return self._ranges.covers(*_bounds(key, range_end))


class Rights:
    def __init__(self, grants: list[Permission]) -> None:
        both = Permission.READWRITE
        self.read = Coverage(it for it in grants if it.permType in (Permission.READ, both))
        self.write = Coverage(it for it in grants if it.permType in (Permission.WRITE, both))


EVERYTHING = Rights([Permission(permType=Permission.READWRITE, range_end=b"\0")])
