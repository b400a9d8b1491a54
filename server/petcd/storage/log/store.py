"""The LogStore on disk: which row of the log's files holds each entry, the vote and the rest.

The keys below are part of the data directory's format. No module outside this package sees them.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from petcd.api.pb.raft_pb2 import Entry, HardState
from petcd.api.pb.state_pb2 import Local, LogBase
from petcd.storage.log.files import LogFiles
from petcd.storage.protocols import OnFault, StorageError

_BASE, _COMMIT, _HARD_STATE, _LOCAL = b"base", b"commit", b"hard-state", b"local"
# The keys of all entries lie between these two, in the order of their indexes.
_ENTRIES, _ENTRIES_END = b"x", b"y"
_ENTRIES_PER_READ = 1024


def _key(index: int) -> bytes:
    return _ENTRIES + index.to_bytes(8)


class FileLogStore:
    """`LogStore` in protocols.py describes the methods."""

    def __init__(self, path: Path, on_fault: OnFault, *, create: bool) -> None:
        self._files = files = LogFiles(path, on_fault, create=create)
        self.sync, self.reclaim, self.close = files.sync, files.reclaim, files.close
        self.base = LogBase.FromString(files.get(_BASE) or b"")
        # The index of the last entry, once `replay` or `append` has shown it.
        self._last: int | None = None
        # The commit index that the last `append` has written.
        self._appended_commit = 0

    @property
    def needs_sync(self) -> bool:
        return self._files.needs_sync

    def hard_state(self) -> HardState:
        stored = HardState.FromString(self._files.get(_HARD_STATE) or b"")
        stored.commit = max(stored.commit, int.from_bytes(self._files.get(_COMMIT) or b""))
        return stored

    def replay(self) -> Iterator[Entry]:
        last = self.base.index
        while entries := self._scan(last + 1, _ENTRIES_END):
            yield from entries
            last += len(entries)
        self._last = last

    def last_index(self) -> int:
        return max((entry.index for entry in self.replay()), default=self.base.index)

    def read(self, first: int, last: int) -> list[Entry]:
        assert self.base.index < first <= last, (self.base.index, first, last)
        entries = self._scan(first, _key(last + 1))
        if not entries:
            raise StorageError(f"the log has lost entry {first}")
        return entries

    def _scan(self, first: int, end: bytes) -> list[Entry]:
        rows = self._files.scan(_key(first), end, _ENTRIES_PER_READ)
        entries = [Entry.FromString(value) for _, value in rows]
        if entries and entries[-1].index != first + len(entries) - 1:
            raise StorageError(f"the log has a gap after entry {first - 1}")
        return entries

    def append(
        self, hard_state: HardState, entries: Sequence[Entry], base: LogBase | None = None
    ) -> int:
        rows = {_HARD_STATE: hard_state.SerializeToString()}
        self._appended_commit = hard_state.commit
        for entry in entries:
            last = entry.index
            rows[_ENTRIES + last.to_bytes(8)] = entry.SerializeToString()
        if base is not None:
            rows[_BASE] = base.SerializeToString()
            self._files.write(rows, (_ENTRIES, _ENTRIES_END))
            self.base, self._last = base, base.index
        elif entries and (self._last is None or last < self._last):
            # The old log may be longer than the new one, and its tail must not come back.
            assert entries[0].index > self.base.index, (entries[0].index, self.base.index)
            self._files.write(rows, (_key(entries[0].index), _ENTRIES_END))
        else:
            self._files.write(rows)
        if entries:
            self._last = last
        return sum(map(len, rows.values()))

    def write_commit(self, index: int) -> None:
        assert self._last is None or index <= self._last, (index, self._last)
        if index > self._appended_commit:
            self._files.write({_COMMIT: index.to_bytes(8)})

    def compact(self, index: int, term: int) -> None:
        assert index >= self.base.index, (index, self.base.index)
        assert self._last is None or index <= self._last, (index, self._last)
        base = LogBase(index=index, term=term, generation=self.base.generation)
        dropped = (_key(self.base.index), _key(index + 1))
        self._files.write({_BASE: base.SerializeToString()}, dropped)
        self.base = base

    def local(self) -> Local:
        stored = self._files.get(_LOCAL)
        if stored is None:
            raise StorageError("the log does not say which member it belongs to")
        return Local.FromString(stored)

    def write_local(self, local: Local) -> None:
        self._files.write({_LOCAL: local.SerializeToString()})
