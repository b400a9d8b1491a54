"""The keys that a user may read and write: the union of its roles' grants."""

from collections.abc import Iterable

from petcd.api.key_ranges import KeyRanges
from petcd.api.pb.auth_pb2 import Permission
from petcd.api.span import Span


class Coverage:
    def __init__(self, grants: Iterable[Permission]) -> None:
        self._ranges = KeyRanges()
        for grant in grants:
            self._ranges.add(*Span.of(grant.key, grant.range_end))

    def covers(self, key: bytes, range_end: bytes) -> bool:
        return self._ranges.covers(*Span.of(key, range_end))


class Rights:
    def __init__(self, grants: list[Permission], tenant: str = "") -> None:
        self.grants = grants
        # The user's name if it is a tenant, and otherwise empty.
        self.tenant = tenant
        both = Permission.READWRITE
        self.read = Coverage(it for it in grants if it.permType in (Permission.READ, both))
        self.write = Coverage(it for it in grants if it.permType in (Permission.WRITE, both))


EVERYTHING = Rights([Permission(permType=Permission.READWRITE, range_end=b"\0")])
