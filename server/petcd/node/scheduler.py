"""Shares the event loop among long jobs, so that heartbeats keep flowing however many there are.

A long job runs a slice at a time, and waits in a `JobQueue` in between. In each turn of the loop
the queues run one slice each, in rotation, until `TURN_S` is spent. Watch catch-up, compaction and
each kind of scan have a queue of their own, and reads have one for each size. So a job waits only
for others of its own kind, and never for a longer one to end.

Some work does not queue, but counts against the same budget. Most reads need only one slice, so a
read's first slice runs at once. Writes wait behind a long entry, and behind a sweep near the quota,
so those run a slice in every turn and call `charge`.

Where users share the cluster, each one's reads have a `ReadShare`: a small scheduler of their own,
whose turns are the slices of one queue. So a user gains nothing by sending many reads.
"""

from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeVar

from petcd.api import errors
from petcd.node.protocols import Runtime
from petcd.state.mvcc.store import Store
from petcd.state.slices import Sliced

# A slice cannot be interrupted, so a turn may exceed this by the slice that crosses the limit.
TURN_S = 0.02
# First slices get only part of a turn, so a flood of short reads cannot starve the queues.
FIRST_SLICES_S = 0.01
# What one user's reads get of a turn, and by how much their slices are shorter than others.
SHARE_S = 0.002
SHARE_SLICE_DIVISOR = 5
_SHARE_ROUNDS = 4 * SHARE_SLICE_DIVISOR
MAX_READS = 20_000
# The limit for each queue of scans, since a scan holds a few megabytes.
MAX_JOBS = 64
# A read holds its whole response until it ends, so only this many of each size go on at a time.
_READS_AT_ONCE = 4
# The reads of one queue differ in size by a factor of up to 4.
_QUEUE_BITS = 2

T = TypeVar("T")
# Runs one slice of a job, and returns True if the job has more.
Step = Callable[[], bool | None]


@dataclass(slots=True)
class Read:
    store: Store
    work: Sliced
    # Estimates the whole read. It is called only if one slice was not enough.
    effort: Callable[[], int]
    wanted: Callable[[], bool]
    done: Callable[[list[bytes]], None]
    fail: Callable[[errors.EtcdError], None]
    # The oldest revision that it needs. By default it needs all that are readable as it begins.
    pin: int = -1
    slice_divisor: int = 1
    ended: bool = False

    def step(self) -> bool:
        if self.ended:
            return False
        try:
            if self.wanted():
                self.store.effort, self.store.slice_divisor = 0, self.slice_divisor
                next(self.work)
                return True
        except StopIteration as stopped:
            self.done(stopped.value)
        except errors.EtcdError as error:
            self.fail(error)
        finally:
            self.store.slice_divisor = 1
        self.end()
        return False

    def end(self) -> None:
        """Lets go of its revision. If it is still in a queue, it does nothing more there."""
        self.ended = True
        self.store.pins.remove(self.pin)


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # The queues that hold a job, in the order in which they will run.
        self._rotation: dict[JobQueue, None] = {}
        self._new_reads: deque[Read] = deque()
        self._reads_by_size: dict[int, JobQueue] = {}
        self._spent_s = 0.0
        self._turn_due = False
        self._turn_s = TURN_S
        self._shares: dict[str, ReadShare] = {}

    def share_of(self, user: str) -> "ReadShare":
        if user not in self._shares:
            self._shares[user] = ReadShare(self._runtime, self)
        return self._shares[user]

    @property
    def may_start_read(self) -> bool:
        return self._spent_s < FIRST_SLICES_S

    def read(self, read: Read) -> None:
        """The revisions that it needs, if they are readable now, stay so until it has ended."""
        waiting = len(self._new_reads)
        for queue in self._reads_by_size.values():
            waiting += len(queue.steps)
        if waiting >= MAX_READS:
            raise errors.RequestTooManyRequests
        read.pin = max(read.pin, read.store.compacted)
        read.store.pins.append(read.pin)
        self._new_reads.append(read)
        self._start_reads()

    def charge(self, spent_s: float) -> None:
        """Counts work against the budget, and asks for the turn that will renew the budget."""
        self._spent_s += spent_s
        if not self._turn_due:
            self._turn_due = True
            self._ask_for_turn()

    def _ask_for_turn(self) -> None:
        self._runtime.soon(self._turn)

    def activate(self, queue: "JobQueue") -> None:
        self._rotation[queue] = None
        self.charge(0)

    def _start_reads(self) -> None:
        while self._new_reads and self.may_start_read:
            began_s, read = self._runtime.now_s(), self._new_reads.popleft()
            if read.step():
                size = read.effort().bit_length() // _QUEUE_BITS
                if size not in self._reads_by_size:
                    self._reads_by_size[size] = JobQueue(self, _READS_AT_ONCE)
                self._reads_by_size[size].submit(read.step)
            self.charge(self._runtime.now_s() - began_s)

    def _turn(self) -> None:
        self._run_queues()
        self._spent_s, self._turn_due = 0.0, False
        if self._new_reads:
            self._start_reads()
        if self._rotation:
            self.charge(0)

    def _run_queues(self) -> None:
        # The budget is checked after a slice, so one queue moves on even if nothing was left.
        for queue in list(self._rotation):
            began_s = self._runtime.now_s()
            queue.run_slice()
            del self._rotation[queue]
            if queue.steps:
                self._rotation[queue] = None
            self._spent_s += self._runtime.now_s() - began_s
            if self._spent_s >= self._turn_s:
                break


class ReadShare(Scheduler):
    """One user's reads. Their time counts against the budget of the `whole` too."""

    def __init__(self, runtime: Runtime, whole: Scheduler) -> None:
        super().__init__(runtime)
        self._whole = whole
        self._turn_s = SHARE_S
        self._turns = JobQueue(whole)
        self._in_turn = False

    @property
    def may_start_read(self) -> bool:
        return self._spent_s < SHARE_S and (self._in_turn or self._whole.may_start_read)

    def read(self, read: Read) -> None:
        read.slice_divisor = SHARE_SLICE_DIVISOR
        began_s = self._runtime.now_s()
        super().read(read)
        self._whole.charge(self._runtime.now_s() - began_s)
        self.charge(0)

    def _ask_for_turn(self) -> None:
        self._turns.submit(self._turn)

    def _turn(self) -> None:
        self._in_turn = True
        super()._turn()
        self._in_turn = False

    def _run_queues(self) -> None:
        # One short slice for each turn would leave a user's lists next to nothing beside its puts.
        for _ in range(_SHARE_ROUNDS):
            super()._run_queues()
            if not self._rotation or self._spent_s >= SHARE_S:
                break


class JobQueue:
    """Jobs of one kind. The first `at_once` take turns, and the others wait for those to end."""

    def __init__(self, scheduler: Scheduler, at_once: int = MAX_JOBS) -> None:
        self.steps: deque[Step] = deque()
        self._scheduler = scheduler
        self._at_once = at_once
        self._jobs = 0

    def submit(self, step: Step) -> None:
        self.steps.append(step)
        self._scheduler.activate(self)

    def run_slice(self) -> None:
        step = self.steps.popleft()
        if step():
            self.steps.insert(self._at_once - 1, step)

    def enter(self) -> None:
        """Counts a job against `MAX_JOBS`, until `leave` is called."""
        if self._jobs >= MAX_JOBS:
            raise errors.RequestTooManyRequests
        self._jobs += 1

    def leave(self) -> None:
        self._jobs -= 1

    def run(
        self,
        work: Generator[None, None, T],
        done: Callable[[T], None],
        wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        """The first slice runs at once, and may raise. `work` is closed once it is not wanted."""

        def step() -> bool:
            if not wanted():
                work.close()
                self.leave()
                return False
            try:
                next(work)
            except StopIteration as stopped:
                self.leave()
                done(stopped.value)
                return False
            return True

        self.enter()
        try:
            if step():
                self.submit(step)
        except errors.EtcdError:
            self.leave()
            raise
