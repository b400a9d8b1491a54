"""The layout of the log database: Raft's entries and votes, and what is local to this member."""

from collections.abc import Iterator, Sequence

from petcd.api.pb.raft_pb2 import Entry, HardState
from petcd.api.pb.state_pb2 import Local, LogBase
from petcd.storage.protocols import META, Database, StorageError

_BASE, _HARD_STATE, _LOCAL = b"base", b"hard-state", b"local"
_ENTRIES, _ENTRIES_END = b"x", b"y"


def _key(index: int) -> bytes:
    return _ENTRIES + index.to_bytes(8)


class Journal:
    """Each write returns false, having done nothing, if the disk is too far behind."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.sync = database.sync
        self.flush = database.flush
        self.base = LogBase.FromString(database.get(META, _BASE) or b"")
        self._last: int | None = None

    def hard_state(self) -> HardState:
        return HardState.FromString(self._database.get(META, _HARD_STATE) or b"")

    def local(self) -> Local:
        stored = self._database.get(META, _LOCAL)
        if stored is None:
            raise StorageError("the log does not say which member it belongs to")
        return Local.FromString(stored)

    def write_local(self, local: Local) -> bool:
        return self._database.write([{_LOCAL: local.SerializeToString()}])

    def replay(self) -> Iterator[Entry]:
        """Every entry after the base."""
        last = self.base.index
        while entries := self._scan(last + 1, _ENTRIES_END):
            yield from entries
            last += len(entries)
        self._last = last

    def read(self, first: int, last: int) -> list[Entry]:
        """At least the first of these entries."""
        entries = self._scan(first, _key(last + 1))
        if not entries:
            raise StorageError(f"the log has lost entry {first}")
        return entries

    def _scan(self, first: int, end: bytes) -> list[Entry]:
        rows = self._database.scan(META, _key(first), end, 1024)
        entries = [Entry.FromString(value) for _, value in rows]
        if entries and entries[-1].index != first + len(entries) - 1:
            raise StorageError(f"the log has a gap after entry {first - 1}")
        return entries

    def append(
        self, hard_state: HardState, entries: Sequence[Entry], base: LogBase | None = None
    ) -> bool:
        """Replace the log from the first entry on. With `base`, replace all of it."""
        rows = {_key(entry.index): entry.SerializeToString() for entry in entries}
        rows[_HARD_STATE] = hard_state.SerializeToString()
        clear = None
        if base is not None:
            rows[_BASE] = base.SerializeToString()
            clear = (_ENTRIES, _ENTRIES_END)
        elif entries and (self._last is None or entries[-1].index < self._last):
            clear = (_key(entries[0].index), _ENTRIES_END)
        if not self._database.write([rows], clear):
            return False
        if base is not None:
            self.base, self._last = base, base.index
        if entries:
            self._last = entries[-1].index
        return True

    def drop_through(self, index: int, term: int) -> bool:
        base = LogBase(index=index, term=term, generation=self.base.generation)
        dropped = (_key(self.base.index), _key(index + 1))
        if not self._database.write([{_BASE: base.SerializeToString()}], dropped):
            return False
        self.base = base
        return True
