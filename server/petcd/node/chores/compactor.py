"""Proposes automatic compactions, and runs the `Sweeper` that removes compacted versions."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from petcd.api.pb import rpc_pb2, state_pb2
from petcd.config.settings import Config
from petcd.node.chores.quota_compactor import QuotaCompactor
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue, Scheduler
from petcd.node.stats import Stats
from petcd.storage.protocols import Disk

_REVISION_MODE_PERIOD_S = 300.0
_LONGEST_PERIOD_S = 3600.0
_SAMPLES_PER_PERIOD = 10
_SHORTEST_SAMPLE_S = 0.01
_RETRY_S = 1.0


@dataclass(eq=False, repr=False)
class Compactor:
    _config: Config
    _disk: Disk
    _replica: Replica
    _proposals: Proposals
    _runtime: Runtime
    _scheduler: Scheduler
    _stats: Stats

    def __post_init__(self) -> None:
        config, runtime = self._config, self._runtime
        self._jobs = JobQueue(self._scheduler)
        self._sweeping = False
        self._sweep_began_s: float | None = None
        self._awaiting_sweep: list[tuple[int, Callable[[], None]]] = []
        # Followers sample too, so that a change of leader does not restart the wait.
        self._samples: deque[tuple[float, int]] = deque()
        self._next_periodic_s = 0.0
        # The revision to compact to, until a compaction has reached it.
        self._due: int | None = None
        self.for_quota: QuotaCompactor | None = None
        if config.quota_compaction and config.quota_bytes:
            self.for_quota = QuotaCompactor(
                config.quota_bytes, self._disk, self._replica, self._proposals, runtime, self._jobs
            )
            self._replica.on_tick.append(self.for_quota.check)
        if config.retention_s:
            runtime.soon(self._periodic)
        elif config.retention_revisions:
            runtime.later(_REVISION_MODE_PERIOD_S, self._by_revision)

    def _periodic(self) -> None:
        now_s, retention_s = self._runtime.now_s(), self._config.retention_s
        period_s = min(retention_s, _LONGEST_PERIOD_S)
        self._runtime.later(max(period_s / _SAMPLES_PER_PERIOD, _SHORTEST_SAMPLE_S), self._periodic)
        samples = self._samples
        samples.append((now_s, self._replica.machine.store.revision))
        while len(samples) > 1 and samples[1][0] <= now_s - retention_s:
            samples.popleft()
        if samples[0][0] <= now_s - retention_s and now_s >= self._next_periodic_s:
            self._next_periodic_s = now_s + period_s
            self._compact(samples[0][1])

    def _by_revision(self) -> None:
        self._runtime.later(_REVISION_MODE_PERIOD_S, self._by_revision)
        store = self._replica.machine.store
        self._compact(store.skips.count_back(store.revision, self._config.retention_revisions))

    def _compact(self, revision: int) -> None:
        if revision > max(self._replica.machine.store.compacted, 0):
            retrying, self._due = self._due is not None, revision
            if not retrying:
                self._propose()

    def _propose(self) -> None:
        """Repeats until it is applied, since there may be no leader, or the entry may be lost."""
        machine = self._replica.machine
        # A standby compacts only where its source has.
        if self._due is None or self._due <= machine.store.compacted or machine.standby.relays:
            self._due = None
            return
        request = rpc_pb2.CompactionRequest(revision=self._due).SerializeToString()
        self._proposals.submit_as_leader(state_pb2.COMPACT, [request])
        self._runtime.later(min(_RETRY_S, self._config.retention_s or _RETRY_S), self._propose)

    def when_swept(self, revision: int, done: Callable[[], None]) -> None:
        self._awaiting_sweep.append((revision, done))
        self.start_sweep()

    def start_sweep(self) -> None:
        if not self._sweeping and (self._awaiting_sweep or self._replica.machine.sweeper.pending):
            self._sweeping = True
            self._jobs.submit(self._sweep)

    def _sweep(self) -> None:
        machine = self._replica.machine
        can_step = machine.sweeper.pending and not machine.entry_in_progress and machine.save()
        if can_step:
            began_s = self._runtime.now_s()
            machine.sweeper.step(self._config.compaction_batch_limit)
            machine.save()
            self._time_batch(began_s, was_last=not machine.sweeper.pending)
        awaiting, self._awaiting_sweep = self._awaiting_sweep, []
        for revision, done in awaiting:
            if revision <= machine.sweeper.finished:
                done()
            else:
                self._awaiting_sweep.append((revision, done))
        self._sweeping = machine.sweeper.pending or bool(self._awaiting_sweep)
        if not self._sweeping:
            return
        urgent = self.for_quota and self.for_quota.near_capacity
        # A sweep that could do nothing pauses even so, or it would spin until it can.
        if urgent and can_step and not (machine.stalled or machine.sweeper.held_back):
            self._runtime.later(0, self._sweep_urgently)
        else:
            pause_s = self._config.compaction_sleep_interval_s
            self._runtime.later(pause_s, lambda: self._jobs.submit(self._sweep))

    def _sweep_urgently(self) -> None:
        """Near the quota, writes wait for the sweep, so it neither pauses nor queues."""
        began_s = self._runtime.now_s()
        self._sweep()
        self._scheduler.charge(self._runtime.now_s() - began_s)

    def _time_batch(self, began_s: float, *, was_last: bool) -> None:
        now_s = self._runtime.now_s()
        self._stats.sweep_batches.observe(now_s - began_s)
        if self._sweep_began_s is None:
            self._sweep_began_s = began_s
        if was_last:
            self._stats.sweeps.observe(now_s - self._sweep_began_s)
            self._stats.last_sweep_unix_s, self._sweep_began_s = self._runtime.unix_s(), None
