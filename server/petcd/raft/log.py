"""Raft's view of its log: the term and size of every entry, and the recent entries themselves."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from petcd.api.pb.raft_pb2 import Entry
from petcd.rare_paths import mark

# What an entry counts for on top of its data, so that limits in bytes also bound empty entries.
ENTRY_OVERHEAD_BYTES = 32
CACHE_BYTES = 16 << 20

ReadEntries = Callable[[int, int], list[Entry]]


class DivergedError(Exception):
    """A peer's log contradicts what is committed here. It has lost synced data, or is broken."""


class Position(NamedTuple):
    """Names one entry: logs that share a position are the same up to it (Raft §5.3).

    Of two logs, the one whose last position is greater is the more up to date (Raft §5.4.1).
    """

    term: int
    index: int  # type: ignore[assignment]  # It hides tuple.index, which nobody needs.


class Log:
    """The entries after `base`, up to `last`. Those up to `base` are compacted into the state.

        base <= applied <= commit <= last
        stable <= written <= last

    Entries up to `written` were handed to the driver to be stored, and those up to `stable` are
    synced. `read(first, last)` fetches synced entries that have left the cache.
    """

    def __init__(
        self, base: Position, stored: Iterable[Entry], read: ReadEntries, commit: int, applied: int
    ) -> None:
        self._read = read
        self._reset(base)
        for entry in stored:
            self._extend(entry)
        self._cache_first = self.last + 1
        # `_syncing` is what `stable` becomes when the write under way is synced.
        self.written = self.stable = self._syncing = self.last
        self.applied = applied
        # The commit index is not stored each time that it rises, so the state can be ahead of it.
        self.commit = max(commit, applied)

    def _reset(self, base: Position) -> None:
        self.base = self.last = base.index
        # Both lists start with the base itself. Sizes are running totals.
        self._terms = [base.term]
        self._sizes = [0]
        self._cache: list[Entry] = []
        self._cache_first = base.index + 1

    def _extend(self, entry: Entry) -> None:
        assert entry.index == self.last + 1, (entry.index, self.last)
        self.last += 1
        self._terms.append(entry.term)
        self._sizes.append(self._sizes[-1] + len(entry.data) + ENTRY_OVERHEAD_BYTES)

    # Reading

    @property
    def end(self) -> Position:
        return Position(self._terms[-1], self.last)

    def term_at(self, index: int) -> int:
        """Returns 0, which is no entry's term, if `index` is outside the log."""
        return self._terms[index - self.base] if self.base <= index <= self.last else 0

    def find_conflict_by_term(self, term: int, index: int) -> int:
        """The last index at which this log can match another that has `term` at `index`.

        Terms never fall along a log, so no entry of a higher term can match. The result is below
        `base` if even that has a higher term.
        """
        return min(index, self.base + bisect_right(self._terms, term) - 1)

    def matches(self, index: int, term: int) -> bool:
        """Whether the log has this entry, or has it as its base."""
        return self.base <= index <= self.last and self._terms[index - self.base] == term

    def bytes_after(self, index: int) -> int:
        sizes = self._sizes
        return sizes[-1] - sizes[index - self.base if index > self.base else 0]

    def is_empty(self, index: int) -> bool:
        """Whether the entry has no data, like the one that begins each term."""
        return self.bytes_after(index - 1) - self.bytes_after(index) == ENTRY_OVERHEAD_BYTES

    def start_of_tail(self, size_bytes: int) -> int:
        """The lowest index that has at most `size_bytes` after it."""
        return self.base + bisect_left(self._sizes, self._sizes[-1] - size_bytes)

    def entries(self, first: int, last: int, max_bytes: int) -> list[Entry]:
        """The entries from `first` on. It may stop before `last`, but returns at least one."""
        assert self.base < first <= last <= self.last, (self.base, first, last, self.last)
        budget = self._sizes[first - 1 - self.base] + max_bytes
        if self._sizes[last - self.base] > budget:
            last = max(first, self.base + bisect_right(self._sizes, budget) - 1)
        if first < self._cache_first:
            mark("log: entries are read from disk")
            return self._read(first, min(last, self._cache_first - 1))
        return self._cache[first - self._cache_first : last + 1 - self._cache_first]

    # Changing

    def append(self, entry: Entry) -> None:
        self._extend(entry)
        self._cache.append(entry)

    def merge(self, previous: int, entries: Sequence[Entry]) -> int:
        """Takes the leader's entries that follow `previous`, and returns the index of the last.

        Its own entries are dropped from the first conflict on (Raft §5.3).
        """
        index = previous
        for entry in entries:
            index += 1
            if entry.index != index:
                raise DivergedError(f"it sent entry {entry.index} in the place of entry {index}")
            if index <= self.last:
                # A late or repeated append must not cut off what was acknowledged after it.
                if self.term_at(index) == entry.term:
                    continue
                self._truncate(index - 1)
            self.append(entry)
        return index

    def _truncate(self, last: int) -> None:
        # Every leader holds all committed entries (Raft §5.4.3), unless some disk has lost data.
        if last < self.commit:
            raise DivergedError(f"it would overwrite entry {last + 1}, of {self.commit} committed")
        mark("log: entries are overwritten")
        if self._syncing > max(last, self.stable):
            mark("log: entries are overwritten as they sync")
        del self._terms[last + 1 - self.base :]
        del self._sizes[last + 1 - self.base :]
        del self._cache[max(last + 1 - self._cache_first, 0) :]
        self._cache_first = min(self._cache_first, last + 1)
        self.last = last
        self.written = min(self.written, last)
        self.stable = min(self.stable, last)
        # The sync under way is of the old entries, and says nothing of those that replace them.
        self._syncing = min(self._syncing, last)

    def restore(self, snapshot: Position) -> None:
        """Replaces the whole log. Until the next write is synced, `stable` is below `base`."""
        assert snapshot.index > self.commit, (snapshot, self.commit)
        self._reset(snapshot)
        self.commit = self.applied = self.written = snapshot.index
        self.stable = self._syncing = 0

    def compact(self, index: int) -> None:
        """Forgets the entries up to `index`, but for its term, which the next append names."""
        assert self.base <= index <= self.applied, (self.base, index, self.applied)
        assert index <= self.stable, (index, self.stable)
        del self._terms[: index - self.base]
        del self._sizes[: index - self.base]
        self.base = index
        self._evict(index)

    # Storing

    def take_unwritten(self) -> list[Entry]:
        written = self.written
        assert self.stable <= written <= self.last, (self.stable, written, self.last)
        assert self._cache_first <= written + 1, (self._cache_first, written)
        self.written = self._syncing = self.last
        return self._cache[written + 1 - self._cache_first :]

    def synced(self) -> None:
        """What `take_unwritten` last gave is on disk, but for any part overwritten since."""
        assert self.stable <= self._syncing, (self.stable, self._syncing)
        self.stable = self._syncing
        if self.bytes_after(self._cache_first - 1) > CACHE_BYTES:
            self._evict(min(self.stable, self.start_of_tail(CACHE_BYTES // 2)))

    def _evict(self, through: int) -> None:
        if through >= self._cache_first:
            del self._cache[: through + 1 - self._cache_first]
            self._cache_first = through + 1
