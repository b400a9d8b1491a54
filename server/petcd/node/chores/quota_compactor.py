"""The option `quota-compaction`: compacts the oldest history when it is about to fill the quota.

Every member decides for itself and proposes an ordinary compaction. So it works under a leader
that lacks the option, and members that decide at once choose nearly the same revision.
"""

import logging
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.formats.tickets import QuotaCompaction
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue
from petcd.state.mvcc import sweeper
from petcd.state.mvcc.store import Store
from petcd.state.waiter import Callbacks
from petcd.storage.protocols import Disk

# Nothing is compacted while the store is under this share of its capacity.
START_SHARE = 0.8
# A compaction takes the history down to this share of its limit.
_KEPT_SHARE = 7 / 8
# One compaction frees about this share of the capacity at most, so that it soon takes effect.
_MAX_FREED_SHARE = 0.1
_RETRY_S = 1.0

# The logs and RocksDB's newest files take about this much of a volume, however small the store.
_VOLUME_OVERHEAD_BYTES = 512 << 20
# History takes this multiple of its size: RocksDB frees space late, and a snapshot needs a copy.
_VOLUME_TO_HISTORY = 3
_LEAST_VOLUME_SHARE = 1 / 32
_VOLUME_CHECK_S = 10.0

log = logging.getLogger(__name__)


def _history_limit_bytes(capacity_bytes: int, live_bytes: int) -> float:
    """History may fill the store to START_SHARE, or take half the room that live keys leave."""
    return max(START_SHARE * capacity_bytes - live_bytes, (capacity_bytes - live_bytes) / 2, 0)


@dataclass(eq=False, repr=False)
class QuotaCompactor:
    _quota_bytes: int
    _disk: Disk
    _replica: Replica
    _proposals: Proposals
    _runtime: Runtime
    _jobs: JobQueue

    def __post_init__(self) -> None:
        # The last compaction that this member has proposed with success.
        self.last: QuotaCompaction | None = None
        # It is set from the start of the search for a revision until the proposal has its outcome.
        self._compacting = False
        self._retry_at_s = 0.0
        self._measure_volume()

    def _measure_volume(self) -> None:
        self._runtime.later(_VOLUME_CHECK_S, self._measure_volume)
        self._volume_bytes = self._disk.total_bytes()

    @property
    def capacity_bytes(self) -> int:
        """The quota, or less if history would fill the volume first."""
        live_bytes, volume_bytes = self._replica.machine.store.live_bytes, self._volume_bytes
        room_bytes = (volume_bytes - _VOLUME_OVERHEAD_BYTES - live_bytes) / _VOLUME_TO_HISTORY
        room_bytes = max(room_bytes, _LEAST_VOLUME_SHARE * volume_bytes)
        return min(self._quota_bytes, live_bytes + int(room_bytes))

    @property
    def near_capacity(self) -> bool:
        return self._replica.machine.store.used_bytes >= START_SHARE * self.capacity_bytes

    @property
    def making_room(self) -> bool:
        """Whether the store is about to shrink. A long read, such as a snapshot, puts that off."""
        sweeping = self._replica.machine.sweeper
        return self._compacting or (sweeping.pending and not sweeping.held_back)

    def check(self) -> None:
        """Starts a compaction if one is due."""
        machine = self._replica.machine
        store, capacity_bytes = machine.store, self.capacity_bytes
        # Until the sweep ends, `used_bytes` includes history that has been compacted already.
        if self._compacting or machine.sweeper.pending or machine.standby.relays:
            return
        if store.peak_bytes >= START_SHARE * capacity_bytes:
            # With this option nobody is expected to defragment, and alerts watch `dbSize`.
            store.peak_bytes = store.used_bytes
        history_bytes = store.used_bytes - store.live_bytes
        limit_bytes = _history_limit_bytes(capacity_bytes, store.live_bytes)
        possible = store.compacted < store.revision and self._runtime.now_s() >= self._retry_at_s
        if history_bytes > limit_bytes and possible:
            excess_bytes = history_bytes - _KEPT_SHARE * limit_bytes
            wanted_bytes = int(min(excess_bytes, _MAX_FREED_SHARE * capacity_bytes))
            self._compact(store, wanted_bytes)

    def _compact(self, store: Store, wanted_bytes: int) -> None:
        compacted = store.compacted

        def wanted() -> bool:
            # The search ends if a snapshot replaces the store, or if somebody else compacts it.
            self._compacting = store is self._replica.machine.store and store.compacted == compacted
            return self._compacting

        self._jobs.run(sweeper.revision_that_frees(store, wanted_bytes), self._propose, wanted)

    def _propose(self, revision: int) -> None:
        def applied(_: bytes) -> None:
            self._compacting = False
            self.last = QuotaCompaction(revision, int(self._runtime.unix_s()))
            fields = {"revision": revision, "capacity-bytes": self.capacity_bytes}
            log.info("compacted old history to stay under the quota", extra={"fields": fields})

        def failed(error: errors.EtcdError) -> None:
            self._compacting = False
            if not isinstance(error, errors.Compacted):
                self._retry_at_s = self._runtime.now_s() + _RETRY_S

        request = rpc_pb2.CompactionRequest(revision=revision).SerializeToString()
        self._proposals.submit(state_pb2.COMPACT, request, Callbacks(applied, failed))
