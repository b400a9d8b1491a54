"""Which prefix is whose. The cluster's own roles record it, so it is restored with the keys."""

import re
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from petcd.api import tenants

_ROLE = re.compile(rf"{tenants.ROLE}:([^/]+)/([^:]+):(ReadWrite|ReadOnly):(.+/)")

_Holder = TypeVar("_Holder")


@dataclass(frozen=True)
class Claim:
    """A tenant's right to a prefix. It outlives the tenant for as long as the prefix holds data."""

    namespace: str
    name: str
    access: str
    prefix: bytes

    @classmethod
    def of_role(cls, role: str) -> Self | None:
        found = _ROLE.fullmatch(role)
        return cls(found[1], found[2], found[3], found[4].encode()) if found else None

    @property
    def role(self) -> str:
        """The role that grants the prefix. One list of the roles' names gives every claim."""
        return f"{tenants.ROLE}:{self.namespace}/{self.name}:{self.access}:{self.prefix.decode()}"

    @property
    def range_end(self) -> bytes:
        """The prefix ends with a slash, and the digit 0 comes next."""
        return self.prefix[:-1] + b"0"

    def __str__(self) -> str:
        return f"{self.prefix.decode()} of EtcdTenant {self.namespace}/{self.name}"


def claims_of(roles: Iterable[str]) -> set[Claim]:
    return {claim for role in roles if (claim := Claim.of_role(role))}


class Prefixes(Generic[_Holder]):
    """Prefixes and their holders. A look-up does not grow with their number."""

    def __init__(self, held: Iterable[tuple[bytes, _Holder]] = ()) -> None:
        self._holders: dict[bytes, list[_Holder]] = {}
        self._sorted: list[bytes] = []
        for prefix, holder in held:
            self.add(prefix, holder)

    def add(self, prefix: bytes, holder: _Holder) -> None:
        if prefix not in self._holders:
            insort(self._sorted, prefix)
        self._holders.setdefault(prefix, []).append(holder)

    def overlapping(self, prefix: bytes) -> Iterator[_Holder]:
        """The holders of the prefixes that start with this one, or that it starts with."""
        for length in range(len(prefix)):
            yield from self._holders.get(prefix[:length], ())
        at = bisect_left(self._sorted, prefix)
        while at < len(self._sorted) and self._sorted[at].startswith(prefix):
            yield from self._holders[self._sorted[at]]
            at += 1
