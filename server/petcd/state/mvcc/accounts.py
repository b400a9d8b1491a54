"""What each prefix with a quota holds. Accounts are not stored: a member counts them as it loads.

The live keys are counted before the store goes on, so every member has the same figures for them.
History is on disk, and is counted in the background while writes and the `Sweeper` change it.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable

from petcd.api.pb.quota_pb2 import Quota
from petcd.api.span import after
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import RECORD, SIZE, VERSION_OVERHEAD_BYTES
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import KEYS

# One slice counts this many versions.
SLICE_ROWS = 4000
# A put adds less than this to its value and twice its key. The rest is the numbers in its KeyValue.
MAX_OVERHEAD_BYTES = VERSION_OVERHEAD_BYTES + 64


class Account:
    def __init__(self, prefix: bytes, revision: int) -> None:
        """`revision` is the store's. Later versions are added as they are written."""
        self.prefix, self.end = prefix, after(prefix)
        self.keys = self.live_bytes = 0
        # The size of all versions, live or not.
        self.stored_bytes = 0
        self._opened_at = revision
        # Older versions have been counted below this row of KEYS. It is None once all have been.
        self._position: bytes | None
        self._position, self._stop = layout.rows_under(prefix)

        # The rest is this member's own, and has no bearing on what an entry does.
        self.puts = 0
        # What the writes that are on their way to the log may add to the history.
        self.reserved_bytes = 0
        # By `QuotaStatus.Limit`.
        self.refusals: Counter[int] = Counter()
        # The growth of the last write that did not fit, and the number of keys then.
        self.shortfall = 0, 0
        self.rate_refused_s = -math.inf
        self.set_limits(Quota(prefix=prefix))

    def set_limits(self, quota: Quota) -> None:
        self.quota = quota
        # These are copies, since every put reads them, and a field of a message is slow to read.
        self.limit_bytes = quota.limit_bytes
        # A put surely fits if `live_bytes` and twice its key and value come to no more than this.
        self.roomy_bytes = (quota.limit_bytes or 1 << 63) - MAX_OVERHEAD_BYTES
        self.interval_s = 1 / quota.writes_per_second if quota.writes_per_second else 0.0
        # Each write moves this on by `interval_s`. `PrefixLimits` compares it with the clock.
        self.booked_until_s = -math.inf
        # `PrefixLimits` passes a write at once while it and `stored_bytes` are below these.
        self.unchecked_until_s, self.small_bytes = -math.inf, 0

    @property
    def history_bytes(self) -> int:
        return max(self.stored_bytes - self.live_bytes, 0)

    @property
    def counting(self) -> bool:
        return self._position is not None

    def count_versions(self, buffer: Buffer) -> int:
        """Counts one slice of the older versions, and returns how many rows it has read."""
        assert self._position is not None, self.prefix
        rows = buffer.scan(KEYS, self._position, self._stop, SLICE_ROWS)
        newer = layout.location(self._opened_at + 1)
        self.stored_bytes += sum(RECORD.unpack(it)[SIZE] for _, it in rows if it < newer)
        self._position = rows[-1][0] + b"\0" if rows else None
        return len(rows)

    def swept(self, row: bytes, revision: int, size_bytes: int) -> None:
        if self._position is None or row < self._position or revision > self._opened_at:
            self.stored_bytes -= size_bytes


class Accounts:
    def __init__(self) -> None:
        # They are in order, and no prefix begins with another.
        self.all: list[Account] = []
        # The accounts whose history may not be counted yet.
        self.uncounted: list[Account] = []
        # Where each prefix starts and ends, and what lies before, between and after those edges.
        self._edges: list[bytes] = []
        self._between: list[Account | None] = [None]
        # The account that `of` last found. Puts come in runs from one client, so they try it first.
        # Comparing a key with its two edges takes half the time of `startswith`.
        self.recent: Account | None = None
        self.recent_start = self.recent_end = b""

    def of(self, key: bytes) -> Account | None:
        account = self._between[bisect_right(self._edges, key)]
        if account and account.end:
            self.recent, self.recent_start, self.recent_end = account, account.prefix, account.end
        return account

    def replace(self, accounts: Iterable[Account]) -> None:
        self.all = sorted(accounts, key=lambda it: it.prefix)
        self.recent, self.recent_start, self.recent_end = None, b"", b""
        self._edges = [edge for it in self.all for edge in (it.prefix, it.end) if edge is not None]
        self._between = [None, *(slot for it in self.all for slot in (it, None))]
        self.uncounted = [it for it in self.all if it.counting]

    def deleted(self, key: bytes, old_bytes: int, deletion_bytes: int) -> None:
        """`old_bytes` is 0 if the key was not live."""
        if account := self.of(key):
            account.keys -= old_bytes > 0
            account.live_bytes -= old_bytes
            account.stored_bytes += deletion_bytes

    def count_history(self, buffer: Buffer) -> bool:
        """Runs one slice, and returns whether there is more to count."""
        rows = 0
        while self.uncounted and rows < SLICE_ROWS:
            # A scan costs as much as some dozens of rows, even if it finds none.
            rows += self.uncounted[-1].count_versions(buffer) + SLICE_ROWS // 100
            if not self.uncounted[-1].counting:
                self.uncounted.pop()
        return bool(self.uncounted)
