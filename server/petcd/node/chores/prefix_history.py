"""Looks after the history of the prefixes that have quotas: counts it, and has it compacted.

A compaction is for all keys. So one prefix can bring about only that of history which is older than
KEPT_S. If it fills its limit faster than that, `PrefixLimits` refuses its puts meanwhile.
"""

import logging
from collections import deque
from dataclasses import dataclass

from petcd.api.pb import rpc_pb2, state_pb2
from petcd.config.settings import Config
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue
from petcd.state.mvcc.accounts import Account
from petcd.state.quotas import printable

# kube-apiserver keeps as much by default.
KEPT_S = 300.0
_SAMPLES = 20
LEAST_LIMIT_BYTES = 16 << 20
# No prefix's history may take more than one in this many bytes of quota-backend-bytes.
_STORE_DIVISOR = 4

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class PrefixHistory:
    _config: Config
    _replica: Replica
    _proposals: Proposals
    _runtime: Runtime
    _jobs: JobQueue

    def __post_init__(self) -> None:
        self.most_bytes = (self._config.quota_bytes or 1 << 63) // _STORE_DIVISOR
        # Followers sample too, so that a change of leader does not restart the wait.
        self._samples: deque[tuple[float, int]] = deque()
        # A retention is the administrator's word, unless `quota-compaction` may cut it short.
        self._may_compact = self._config.quota_compaction or not self._config.retention_s
        self._replica.on_tick.append(self._tick)

    def limit_bytes(self, account: Account) -> int:
        """History also gets the room that the live keys leave, so deleting them stops no put."""
        if not (live_limit := account.limit_bytes):
            return 0
        wanted_bytes = live_limit + max(live_limit - account.live_bytes, 0)
        return min(max(wanted_bytes, LEAST_LIMIT_BYTES), self.most_bytes)

    def is_full(self, account: Account, reserved_bytes: int = 0) -> bool:
        store = self._replica.machine.store
        # A compaction keeps the deletions at its own revision. Only a new revision can free those.
        stuck = store.compacted == store.revision
        history_bytes = 0 if stuck else account.history_bytes
        return 0 < self.limit_bytes(account) <= history_bytes + reserved_bytes

    def _tick(self) -> None:
        store, now_s, samples = self._replica.machine.store, self._runtime.now_s(), self._samples
        if store.accounts.uncounted and not self._jobs.steps:
            self._jobs.submit(self._count)
        if samples and now_s < samples[-1][0] + KEPT_S / _SAMPLES:
            return
        samples.append((now_s, store.revision))
        revision = 0
        while samples[0][0] <= now_s - KEPT_S:
            _, revision = samples.popleft()
        if revision > max(store.compacted, 0) and self._may_compact:
            self._compact(revision)

    def _count(self) -> bool:
        store = self._replica.machine.store
        return store.accounts.count_history(store.buffer)

    def _compact(self, revision: int) -> None:
        """If the entry is lost, the next sample brings another."""
        machine = self._replica.machine
        # Until the sweep ends, the accounts include history that has been compacted already.
        if not self._replica.raft.leadership or machine.sweeper.pending or machine.standby.relays:
            return
        for account in machine.store.accounts.all:
            if 0 < self.limit_bytes(account) <= 2 * account.history_bytes:
                fields = {"revision": revision, "prefix": printable(account.prefix)}
                log.info("compacting, since a prefix has much history", extra={"fields": fields})
                request = rpc_pb2.CompactionRequest(revision=revision).SerializeToString()
                self._proposals.submit_as_leader(state_pb2.COMPACT, [request])
                return
