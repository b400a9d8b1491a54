"""Holds linearizable reads until the local state is known to be recent enough (ReadIndex).

The reads of one turn share one request for an index. If the leader changes or the answer is lost,
they ask again, since any index that was obtained after a read arrived is valid for that read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from petcd.api import errors
from petcd.node.protocols import Runtime
from petcd.node.stats import Stats
from petcd.raft.core import Raft
from petcd.rare_paths import mark
from petcd.state.waiter import Waiter

MAX_PENDING_READS = 200_000
_ASK_AGAIN_TICKS = 5
_SERVED_PER_TURN = 2000

W = TypeVar("W", bound=Waiter)
T = TypeVar("T")


@dataclass(slots=True)
class _Batch:
    deadline_s: float
    reads: list[tuple[Callable[[Any, Any], None], Waiter, Any]]
    ticks: int = 0
    index: int | None = None


@dataclass(eq=False, repr=False)
class ReadIndex:
    _raft: Raft
    _runtime: Runtime
    _stats: Stats
    _timeout_s: float
    _wake: Callable[[], None]

    def __post_init__(self) -> None:
        # An answer meant for an earlier run of this member must match no token of this one.
        self._token = self._runtime.rng.getrandbits(62)
        self.open: _Batch | None = None
        self.batches: dict[int, _Batch] = {}
        self._pending = 0

    def submit(self, serve: Callable[[W, T], None], waiter: W, request: T) -> None:
        """Calls `serve(waiter, request)` once it is safe. An EtcdError from it fails the waiter."""
        batch = self.open
        if batch is None:
            if self._pending > MAX_PENDING_READS:
                waiter.fail(errors.RequestTooManyRequests())
                return
            batch = self.open = _Batch(self._runtime.now_s() + self._timeout_s, [])
            self._wake()
        batch.reads.append((serve, waiter, request))

    def flush(self) -> None:
        batch = self.open
        if batch is not None:
            self.open = None
            self._token += 1
            self.batches[self._token] = batch
            self._pending += len(batch.reads)
            self._ask(self._token, batch)

    def _ask(self, token: int, batch: _Batch) -> None:
        if self._raft.leader:
            batch.ticks = 0
            self._raft.read_index(token)

    def on_index(self, token: int, index: int) -> None:
        batch = self.batches.get(token)
        if batch is not None and batch.index is None:
            batch.index = index

    def release(self, applied: int) -> None:
        room = _SERVED_PER_TURN
        for token, batch in list(self.batches.items()):
            if batch.index is not None and batch.index <= applied:
                if room <= 0:
                    self._wake()
                    return
                room -= len(batch.reads)
                for serve, waiter, request in self._take(token).reads:
                    try:
                        serve(waiter, request)
                    except errors.EtcdError as error:
                        waiter.fail(error)

    def _take(self, token: int) -> _Batch:
        batch = self.batches.pop(token)
        self._pending -= len(batch.reads)
        return batch

    def leader_changed(self) -> None:
        for token, batch in self.batches.items():
            if batch.index is None:
                self._stats.failed_reads += 1
                if self._raft.leader:
                    mark("read: asked of a new leader")
                self._ask(token, batch)

    def postpone(self, delay_s: float) -> None:
        """Extends the deadline of every waiting read."""
        for batch in self.batches.values():
            batch.deadline_s += delay_s

    def expire(self) -> None:
        """Makes every waiting read time out at the next tick."""
        self.postpone(-self._timeout_s)

    def tick(self) -> None:
        now_s = self._runtime.now_s()
        for token, batch in list(self.batches.items()):
            batch.ticks += 1
            self._stats.slow_reads += batch.index is None and batch.ticks == _ASK_AGAIN_TICKS
            if batch.deadline_s <= now_s:
                self._stats.failed_reads += batch.index is None
                for _, waiter, _ in self._take(token).reads:
                    mark("read: timed out")
                    waiter.fail(errors.Timeout())
            # A leader keeps what it was asked; only a follower's request can be lost.
            elif (
                batch.index is None
                and batch.ticks >= _ASK_AGAIN_TICKS
                and not self._raft.leadership
            ):
                self._ask(token, batch)
