"""The leader's part in leases: it renews them, answers TimeToLive, and revokes expired ones."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.config.settings import Config
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue
from petcd.node.stats import Stats
from petcd.rare_paths import mark
from petcd.state import slices
from petcd.state.lease.deadlines import REVOKES_PER_S, Deadlines
from petcd.state.lease.table import SLICE_ITEMS, Lease
from petcd.state.waiter import Waiter

_SCAN_S = 0.5
_CHECKPOINT_S = 300
_CHECKPOINTS_PER_REQUEST = 10_000


@dataclass(eq=False, repr=False)
class Lessor:
    _config: Config
    _replica: Replica
    _proposals: Proposals
    _read_index: ReadIndex
    _runtime: Runtime
    _jobs: JobQueue
    _stats: Stats

    def __post_init__(self) -> None:
        runtime = self._runtime
        # It is None unless this member leads a cluster that is no standby.
        self._deadlines: Deadlines | None = None
        self._term = 0
        self._looked_s, self._stalled_s = runtime.now_s(), 0.0
        # The index of the last checkpoint of each lease, among those logged in this term.
        self._checkpointed_at: dict[int, int] = {}
        # The leases that existed when this term began, and have not been renewed since.
        self._inherited: set[int] = set()
        runtime.later(_SCAN_S, self._expire)
        if self._config.lease_checkpoint:
            runtime.later(_CHECKPOINT_S, self._checkpoint)

    def _now_s(self) -> float:
        """A clock that leaves out stalls of the loop, during which no renewal could arrive."""
        now_s = self._runtime.now_s()
        self._stalled_s += max(now_s - self._looked_s - 2 * _SCAN_S, 0)
        self._looked_s = now_s
        return now_s - self._stalled_s

    @property
    def is_primary(self) -> bool:
        return self._deadlines is not None

    def promote(self, term: int, grace_s: float) -> None:
        self._term = term
        self._checkpointed_at = {}
        leases = self._replica.machine.leases.by_id.values()
        if leases:
            mark("lease: inherited by a new leader")
        self._deadlines = Deadlines(leases, self._now_s() + grace_s)
        if self._config.lease_checkpoint:
            self._inherited = set(self._replica.machine.leases.by_id)
            self._runtime.later(grace_s + 1, lambda: self._checkpoint_inherited(term, 1))

    def demote(self) -> None:
        self._deadlines = None

    def applied(self) -> None:
        machine = self._replica.machine
        touched, machine.touched_leases = machine.touched_leases, []
        if self._deadlines is None:
            return
        for lease_id in touched:
            if lease := machine.leases.by_id.get(lease_id):
                self._deadlines.extend(lease, self._now_s())
            else:
                self._deadlines.forget(lease_id)
                self._checkpointed_at.pop(lease_id, None)

    def _expire(self) -> None:
        self._runtime.later(_SCAN_S, self._expire)
        # Entries of earlier terms that are yet to be applied may still renew a lease.
        if self._deadlines is None or self._replica.machine.applied.term < self._term:
            return
        expired = self._deadlines.expired(self._now_s(), int(REVOKES_PER_S * _SCAN_S))
        if expired:
            leases = self._replica.machine.leases.by_id
            revokes = [leases[lease].encode() for lease in expired]
            self._proposals.submit_as_leader(state_pb2.LEASE_EXPIRE, revokes)
            mark("lease: expired")
            self._stats.leases_expired += len(expired)

    def _checkpoint(self) -> None:
        """Logs the remaining TTL of long leases, so that elections cannot extend them for ever."""
        self._runtime.later(_CHECKPOINT_S, self._checkpoint)
        leases = self._replica.machine.leases.by_id
        self._checkpoint_leases(it for it in leases.values() if it.ttl_s > _CHECKPOINT_S)

    def _checkpoint_inherited(self, term: int, wait_s: float) -> None:
        """Repeats at doubling intervals, so that half of a term counts however short it is."""
        if self._deadlines is None or term != self._term or wait_s > _CHECKPOINT_S:
            return
        self._runtime.later(wait_s, lambda: self._checkpoint_inherited(term, 2 * wait_s))
        leases = self._replica.machine.leases.by_id
        self._checkpoint_leases(leases[it] for it in sorted(self._inherited & leases.keys()))

    def _checkpoint_leases(self, leases: Iterable[Lease]) -> None:
        # Entries of earlier terms that are yet to be applied may still renew a lease.
        if self._deadlines is None or self._replica.machine.applied.term < self._term:
            return
        now_s = self._now_s()
        due = [
            rpc_pb2.LeaseCheckpoint(ID=lease.id, remaining_TTL=math.ceil(remaining_s))
            for lease in leases
            if 0 < (remaining_s := self._deadlines.remaining_s(lease.id, now_s)) < lease.ttl_s
        ]
        for start in range(0, len(due), _CHECKPOINTS_PER_REQUEST):
            self._log_checkpoints(due[start : start + _CHECKPOINTS_PER_REQUEST])
        self._checkpointed_at |= {checkpoint.ID: self._replica.raft.log.last for checkpoint in due}

    def _log_checkpoints(self, checkpoints: list[rpc_pb2.LeaseCheckpoint]) -> None:
        request = rpc_pb2.LeaseCheckpointRequest(checkpoints=checkpoints).SerializeToString()
        self._proposals.submit_as_leader(state_pb2.LEASE_CHECKPOINT, [request])

    def keep_alive(self, waiter: Waiter, request: bytes) -> None:
        lease_id = rpc_pb2.LeaseKeepAliveRequest.FromString(request).ID
        # It is renewed before the ReadIndex too, so that it cannot expire during a slow sync.
        self._renew(lease_id)
        self._read_index.submit(self._confirm, waiter, (lease_id, self._deadlines))

    def _renew(self, lease_id: int) -> bool:
        lease, now_s = self._replica.machine.leases.by_id.get(lease_id), self._now_s()
        if not lease or not self._deadlines or self._deadlines.remaining_s(lease_id, now_s) <= 0:
            return False
        self._deadlines.extend(lease, now_s)
        self._inherited.discard(lease_id)
        return True

    def _confirm(self, waiter: Waiter, asked: tuple[int, Deadlines | None]) -> None:
        lease_id, deadlines = asked
        lease = self._replica.machine.leases.by_id.get(lease_id)
        # NotLeader makes `PeerRpc` retry. So an expired lease is reported only once it is revoked.
        if deadlines is not self._deadlines or (lease and not self._renew(lease_id)):
            raise errors.NotLeader
        # The next leader would count from the checkpoint, so a renewal holds only once that is
        # cleared. A checkpoint that is not yet applied could commit while its clearing is lost.
        if lease and self._checkpointed_at.get(lease_id, 0) > self._replica.machine.applied.index:
            raise errors.NotLeader
        if lease and lease.remaining_s:
            mark("lease: a renewal clears a checkpoint")
            self._log_checkpoints([rpc_pb2.LeaseCheckpoint(ID=lease_id)])
            raise errors.NotLeader
        self._stats.leases_renewed += lease is not None
        response = rpc_pb2.LeaseKeepAliveResponse(ID=lease_id, TTL=lease.ttl_s if lease else 0)
        waiter.reply(response.SerializeToString())

    def time_to_live(self, waiter: Waiter, request: bytes) -> None:
        self._read_index.submit(
            self._serve_time_to_live, waiter, rpc_pb2.LeaseTimeToLiveRequest.FromString(request)
        )

    def _serve_time_to_live(self, waiter: Waiter, request: rpc_pb2.LeaseTimeToLiveRequest) -> None:
        if self._deadlines is None:
            raise errors.NotLeader
        response = rpc_pb2.LeaseTimeToLiveResponse(ID=request.ID, TTL=-1)
        if lease := self._replica.machine.leases.by_id.get(request.ID):
            remaining_s = self._deadlines.remaining_s(lease.id, self._now_s())
            response.TTL = max(int(remaining_s), 0)
            response.grantedTTL = lease.ttl_s
        if not (lease and request.keys):
            waiter.reply(response.SerializeToString())
        elif len(lease.keys) <= SLICE_ITEMS:
            waiter.reply(slices.finish(_with_keys(response, lease)))
        else:
            self._jobs.run(_with_keys(response, lease), waiter.reply)


def _with_keys(
    response: rpc_pb2.LeaseTimeToLiveResponse, lease: Lease
) -> Generator[None, None, bytes]:
    """etcd promises no order, so the keys are sorted only within each slice."""
    keys, parts = list(lease.keys), [response.SerializeToString()]
    for start in range(0, len(keys), SLICE_ITEMS):
        some = sorted(keys[start : start + SLICE_ITEMS])
        parts.append(rpc_pb2.LeaseTimeToLiveResponse(keys=some).SerializeToString())
        yield
    return (yield from slices.join(parts))
