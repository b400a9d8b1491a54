"""The state of a member that has joined, until its first snapshot.

It applies no entry before then, so it has nothing to store. Creating a database, closing it and
opening it again would take some thirty syncs.
"""

from petcd.storage.protocols import Changes, Row


class EmptyState:
    def get(self, table: int, key: bytes) -> bytes | None:
        return None

    def get_many(self, table: int, keys: list[bytes]) -> list[bytes | None]:
        return [None] * len(keys)

    def scan(self, table: int, start: bytes, end: bytes, limit: int) -> list[Row]:
        return []

    def seek_many(self, table: int, starts: list[bytes]) -> list[Row | None]:
        return [None] * len(starts)

    def write(self, changes: Changes) -> bool:
        return True

    def sync(self) -> None:
        pass

    flush = compact = close = sync
