"""Collects changes to a Database for one atomic write. Reads see them before they are written."""

from collections.abc import Iterable, Iterator

from petcd.storage.protocols import Database, Row

_PAGE_ROWS = 1000


class Buffer:
    def __init__(self, database: Database) -> None:
        self.database = database
        # The unwritten rows of each table, where None deletes. Writers hold on to these dicts and
        # fill them directly, which saves a call for each row.
        self.tables: tuple[dict[bytes, bytes | None], ...] = ({}, {}, {})

    @property
    def rows(self) -> int:
        return sum(map(len, self.tables))

    def commit(self) -> bool:
        """Returns False, and keeps the changes, if the disk is too far behind."""
        if not self.database.write(self.tables):
            return False
        for rows in self.tables:
            rows.clear()
        return True

    def drain(self) -> None:
        """Commits, and blocks for as long as the disk is too far behind."""
        while self.rows and not self.commit():
            self.database.flush()

    def get(self, table: int, key: bytes) -> bytes | None:
        pending = self.tables[table]
        return pending[key] if key in pending else self.database.get(table, key)

    def get_many(
        self, table: int, keys: list[bytes], fill_cache: bool = True
    ) -> list[bytes | None]:
        values = self.database.get_many(table, keys, fill_cache)
        if pending := self.tables[table]:
            return [pending.get(key, value) for key, value in zip(keys, values, strict=True)]
        return values

    def values_under(self, table: int, prefix: bytes) -> Iterator[bytes]:
        """Yields the value of every key that starts with `prefix`."""
        assert prefix.endswith(b"/"), prefix
        # "0" is the byte after "/".
        for rows in self.pages(table, prefix, prefix[:-1] + b"0", _PAGE_ROWS):
            yield from (value for _, value in rows)

    def pages(self, table: int, start: bytes, end: bytes, limit: int) -> Iterator[list[Row]]:
        """All rows of [start, end), in one `scan` after another. They may change in between."""
        while rows := self.scan(table, start, end, limit):
            yield rows
            start = rows[-1][0] + b"\0"

    def stream(self, table: int, start: bytes, end: bytes) -> Iterable[Row] | None:
        """As `Database.stream`. From the first unwritten row on, it is a `scan`."""
        stop = min((key for key in self.tables[table] if start <= key < end), default=end)
        rows = self.database.stream(table, start, stop)
        return rows or self.scan(table, start, end, _PAGE_ROWS) or None

    def scan(self, table: int, start: bytes, end: bytes, limit: int) -> list[Row]:
        """Some first rows of [start, end), at most `limit`. Only no rows means the end."""
        pending = self.tables[table]
        while True:
            rows = self.database.scan(table, start, end, limit)
            if not pending:
                return rows
            stop = rows[-1][0] + b"\0" if rows else end
            merged = dict(rows) | {key: pending[key] for key in pending if start <= key < stop}
            found = sorted((key, value) for key, value in merged.items() if value is not None)
            if found or not rows:
                return found[:limit]
            # Each row that was read has an unwritten delete, but later rows may not.
            start = stop
