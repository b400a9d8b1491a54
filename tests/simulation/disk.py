"""A disk in memory that loses unsynced writes in a crash, and now and then refuses a write."""

import pickle
from bisect import bisect_left, insort
from copy import deepcopy
from itertools import pairwise

from petcd.api.pb.raft_pb2 import Entry, HardState
from petcd.api.pb.state_pb2 import Local, LogBase

# The real stores cut a read short too, by size.
_READ_AT_ONCE = 37


def _surviving_writes(rng, unsynced):
    return rng.choice([0, rng.randint(0, unsynced)])


class Table(dict):
    def __init__(self, rows):
        super().__init__(rows)
        self.order = sorted(rows)

    def between(self, start, end):
        return slice(bisect_left(self.order, start), bisect_left(self.order, end))


def _change(tables, changes):
    for table, rows in zip(tables, changes, strict=True):
        for key, value in rows.items():
            if value is not None:
                if key not in table:
                    insort(table.order, key)
                table[key] = value
            elif table.pop(key, None) is not None:
                del table.order[bisect_left(table.order, key)]


class Database:
    def __init__(self, tables, stalls=lambda: False):
        self.tables = [Table(table) for table in tables]
        self.durable = [Table(table) for table in tables]
        self._unsynced = []
        self._stalls = stalls
        self._flushed = False

    def get(self, table, key):
        return self.tables[table].get(key)

    def get_many(self, table, keys, fill_cache=True):
        return [self.get(table, key) for key in keys]

    def scan(self, table, start, end, limit):
        assert limit > 0
        rows = self.tables[table]
        keys = rows.order[rows.between(start, end)][: min(limit, _READ_AT_ONCE)]
        return [(key, rows[key]) for key in keys]

    def stream(self, table, start, end):
        rows = self.scan(table, start, end, _READ_AT_ONCE)
        return iter(rows) if rows else None

    def seek_many(self, table, starts):
        return [next(iter(self.scan(table, start, b"\xff", 1)), None) for start in starts]

    def write(self, changes):
        if not self._flushed and self._stalls():
            return False
        self._flushed = False
        changes = [dict(rows) for rows in changes]
        _change(self.tables, changes)
        self._unsynced.append(changes)
        return True

    def ingest(self, table, rows):
        rows = list(rows)
        assert all(before < after for (before, _), (after, _) in pairwise(rows))
        changes = [dict(rows) if it == table else {} for it in range(len(self.tables))]
        _change(self.tables, changes)
        _change(self.durable, changes)

    def sync(self):
        self._keep(len(self._unsynced))

    def flush(self):
        self._flushed = True
        self.sync()

    compact = flush

    def _keep(self, count):
        for changes in self._unsynced[:count]:
            _change(self.durable, changes)
        self._unsynced = []

    def crash(self, rng):
        """Returns how many writes were lost."""
        written = len(self._unsynced)
        kept = _surviving_writes(rng, written)
        self._keep(kept)
        self.tables = [Table(table) for table in self.durable]
        return written - kept

    def close(self):
        self.tables = None


class LogContents:
    """What a LogStore holds at one moment. It keeps messages encoded, so no caller shares them."""

    def __init__(self):
        self.base = LogBase()
        self._entries = []
        self._hard_state = self._local = b""
        self._commit = 0

    def hard_state(self):
        stored = HardState.FromString(self._hard_state)
        stored.commit = max(stored.commit, self._commit)
        return stored

    def local(self):
        return Local.FromString(self._local)

    def replay(self):
        return map(Entry.FromString, self._entries)

    def last_index(self):
        return self.base.index + len(self._entries)

    def read(self, first, last):
        assert self.base.index < first <= min(last, self.last_index()), (first, last)
        start = first - self.base.index - 1
        count = min(last + 1 - first, _READ_AT_ONCE)
        return list(map(Entry.FromString, self._entries[start : start + count]))

    def _append(self, hard_state, first, entries, base):
        self._hard_state = hard_state
        if base is not None:
            self.base, self._entries = base, []
        if entries:
            assert self.base.index < first <= self.last_index() + 1, (first, self.last_index())
            self._entries[first - self.base.index - 1 :] = entries

    def _compact(self, index, term):
        del self._entries[: index - self.base.index]
        self.base = LogBase(index=index, term=term, generation=self.base.generation)

    def _write_commit(self, index):
        self._commit = index

    def _write_local(self, local):
        self._local = local


class LogStore(LogContents):
    """Each write changes it at once, and changes `durable` at the next sync."""

    needs_sync = False

    def __init__(self):
        super().__init__()
        self.durable = LogContents()
        self._unsynced = []

    def _write(self, change, *arguments):
        change(self, *arguments)
        self._unsynced.append((change, arguments))

    def append(self, hard_state, entries, base=None):
        encoded = [entry.SerializeToString() for entry in entries]
        first = entries[0].index if entries else None
        self._write(LogContents._append, hard_state.SerializeToString(), first, encoded, base)
        return hard_state.ByteSize() + sum(map(len, encoded)) + (base.ByteSize() if base else 0)

    def compact(self, index, term):
        self._write(LogContents._compact, index, term)

    def write_commit(self, index):
        self._write(LogContents._write_commit, index)

    def write_local(self, local):
        self._write(LogContents._write_local, local.SerializeToString())

    def sync(self):
        for change, arguments in self._unsynced:
            change(self.durable, *arguments)
        self._unsynced = []

    reclaim = sync

    def crash(self, rng):
        """Returns how many writes were lost."""
        written = len(self._unsynced)
        kept = _surviving_writes(rng, written)
        del self._unsynced[kept:]
        self.sync()
        vars(self).update(deepcopy(vars(self.durable)))
        return written - kept


class Reader:
    def __init__(self, tables):
        self._chunks = [pickle.dumps([dict(table) for table in tables])]

    def read(self):
        return self._chunks.pop() if self._chunks else None

    def close(self):
        self._chunks = None


class Writer:
    def __init__(self, install):
        self._install = install

    def write(self, chunk):
        self._install(pickle.loads(chunk))
        return True

    def close(self):
        self._install = None


class Disk:
    def __init__(self, rng):
        self.stall_rate = 0.0
        self.free = self.total = 1 << 40
        self._rng = rng
        self.log = LogStore()
        self._states = {}

    def _stalls(self):
        return self.stall_rate and self._rng.random() < self.stall_rate

    def open_state(self, generation, *, create=False):
        if create or not (generation or self._states):
            self._install(generation, [{}, {}, {}])
        return self._states[generation]

    def _install(self, generation, tables):
        assert generation not in self._states
        self._states[generation] = Database(tables, self._stalls)

    def drop_state(self, generation):
        assert generation != self.log.base.generation, (generation, self.log.base)
        if state := self._states.pop(generation, None):
            state.close()

    def generations(self):
        return list(self._states)

    def export_state(self, generation, at_cut=lambda: None):
        self._states[generation].flush()
        at_cut()
        return Reader(self._states[generation].tables)

    def import_state(self, generation):
        return Writer(lambda tables: self._install(generation, tables))

    def free_bytes(self):
        return self.free

    def total_bytes(self):
        return self.total

    def crash(self):
        """Returns how many writes the log lost, and how many the states."""
        return self.log.crash(self._rng), sum(it.crash(self._rng) for it in self._states.values())
