"""What every part of a standby works with: the replicated state, the log, and the source."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.api.pb.revisions_pb2 import Change
from petcd.api.pb.standby_pb2 import FEEDING, HANDING_BACK, Attempt, State
from petcd.api.pb.state_pb2 import Standby, StandbyStep
from petcd.config.settings import Config
from petcd.node.peers.peer_rpc import PeerRpc
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue
from petcd.revisions.link import Dialer
from petcd.revisions.session import Head
from petcd.revisions.source import Expected, Source
from petcd.standby.inspector import Inspector
from petcd.state.mvcc.store import Store
from petcd.state.standby import StandbyState
from petcd.storage.protocols import Disk
from petcd.system.coroutines import Future, settled

T = TypeVar("T")
_INDEX_GROWTH = 1.05


class Renewals(Enum):
    """Where the leader renews a lease while a hand-back holds writes."""

    HERE = auto()  # All leases are yet to be renewed at the target.
    BOTH = auto()  # That has begun. If the target is slow, it goes back to HERE.
    FINAL = auto()  # It has ended, and the switch is on its way to the log.


@dataclass(eq=False, repr=False)
class Context:
    config: Config
    replica: Replica
    proposals: Proposals
    read_index: ReadIndex
    peer_rpc: PeerRpc
    runtime: Runtime
    jobs: JobQueue
    disk: Disk
    dialer: Dialer
    # Where a snapshot of the source is kept while it is read. None is the system's place for that.
    scratch_dir: Path | None
    # Without one, a promotion leaves out `client_checks`.
    inspector: Inspector | None = None

    def __post_init__(self) -> None:
        self.source = Source(self.runtime, self.dialer, self._expected)
        # What the leader has to tell. `member.py` puts it in the log when it has changed.
        self.report = Standby.Report()
        self.renewals = Renewals.HERE
        self._waits: dict[Future[None], Callable[[], bool]] = {}
        self.replica.on_standby_applied.append(self.check_waits)

    @property
    def standby(self) -> StandbyState:
        return self.replica.machine.standby

    @property
    def record(self) -> Standby:
        return self.replica.machine.standby.record

    @property
    def store(self) -> Store:
        return self.replica.machine.store

    @property
    def auth(self) -> tuple[int, bool]:
        """As in `Head`. Users that are not the source's are older than any of the source's."""
        auth = self.replica.machine.auth
        return (0, False) if self.record.has_own_users else (auth.revision, auth.enabled)

    @property
    def is_handing_back(self) -> bool:
        return self.record.state in (FEEDING, HANDING_BACK)

    @property
    def endpoints(self) -> list[str]:
        """--standby-of counts, unless a hand-back has named another source since it was set."""
        record = self.record
        named = [it for it in map(str, self.config.standby_of) if it not in record.former_endpoints]
        return named if named and not self.is_handing_back else list(record.endpoints)

    def _expected(self) -> Expected:
        record = self.record
        revision = self.store.revision if self.standby.relays else 0
        return Expected(
            self.endpoints,
            record.source_cluster_id,
            record.source_term,
            revision,
            record.source_index,
        )

    def has_reached(self, head: Head) -> bool:
        return self.store.revision >= head.revision and self.auth >= head.auth

    # Waiting

    async def until(self, condition: Callable[[], bool], timeout_s: float = math.inf) -> bool:
        """Returns whether it came true. It is looked at after applying, and by `check_waits`."""
        if condition():
            return True
        met: Future[None] = Future()
        self._waits[met] = condition
        try:
            if timeout_s < math.inf:
                return await settled(self.runtime, met, timeout_s)
            await met
            return True
        finally:
            del self._waits[met]

    def check_waits(self) -> None:
        for met, condition in self._waits.items():
            if not met.done and condition():
                met.reply(None)

    async def linearize(self) -> None:
        """Returns once this member has applied all that its own cluster had committed."""
        served: Future[bytes] = Future()
        self.read_index.submit(lambda *_: served.reply(b""), served, None)
        await served

    async def run_job(self, work: Generator[None, None, T]) -> T:
        """Runs long work in slices. It is dropped if the caller is cancelled."""
        ended: Future[T] = Future()
        try:
            self.jobs.run(work, ended.reply, lambda: not ended.done)
            return await ended
        finally:
            ended.fail(errors.Canceled())

    # Proposing

    async def propose(self, step: StandbyStep) -> bytes:
        """For a step that any member may take. Returns once it is applied here."""
        applied: Future[bytes] = Future()
        self.proposals.submit(state_pb2.STANDBY, step.SerializeToString(), applied)
        return await applied

    async def commit(self, step: StandbyStep) -> None:
        """For the leader's steps, which must not come between those of a later leader."""
        applied: Future[bytes] = Future()
        self.proposals.submit_in_term(state_pb2.STANDBY, step.SerializeToString(), applied)
        await applied

    async def write(self, change: Change) -> None:
        await self.commit(StandbyStep(change=change))

    async def advance(self, to: State.ValueType, attempt: Attempt, auth_revision: int = 0) -> None:
        """`attempt` has the tag, and what is to be noted."""
        advance = StandbyStep.Advance(
            to=to, attempt=attempt, unix_s=int(self.runtime.unix_s()), auth_revision=auth_revision
        )
        await self.commit(StandbyStep(advance=advance))

    async def see(self, head: Head, raft_index: int = 0) -> None:
        """Logs the source's identity, so that no later leader follows another."""
        record, endpoints = self.record, self.endpoints
        is_known = record.source_cluster_id and record.endpoints == endpoints
        # Only a restore lowers the index, and by far, so not each step of it is worth an entry.
        has_grown = raft_index > record.source_index * _INDEX_GROWTH
        if not is_known or head.term > record.source_term or has_grown:
            seen = StandbyStep.Source(
                endpoints=endpoints, cluster_id=head.cluster_id, term=head.term, index=raft_index
            )
            await self.commit(StandbyStep(source_seen=seen))
