"""etcd's `key` and `range_end` as a half-open interval."""

from typing import NamedTuple, Self


def after(prefix: bytes) -> bytes | None:
    """The first key above all that have this prefix, if there is one."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


class Span(NamedTuple):
    start: bytes
    end: bytes | None  # None: no upper bound.

    @classmethod
    def of(cls, key: bytes, range_end: bytes) -> Self:
        if not range_end:
            return cls(key, key + b"\0")
        return cls(key, None if range_end == b"\0" else range_end)

    @classmethod
    def under(cls, prefix: bytes) -> Self:
        return cls(prefix, after(prefix))

    @property
    def is_empty(self) -> bool:
        return self.end is not None and self.end <= self.start

    def holds(self, key: bytes) -> bool:
        return self.start <= key and (self.end is None or key < self.end)
