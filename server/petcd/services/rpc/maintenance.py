"""The Maintenance service, except for Snapshot, Hash and HashKV, which are in `snapshot.py`."""

from collections.abc import Callable
from dataclasses import dataclass

from petcd import ETCD_VERSION
from petcd.api import enums, errors
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.config.settings import Config
from petcd.net.call import Call
from petcd.node.chores.compactor import Compactor
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.stats import Stats
from petcd.services.guards.access import Access
from petcd.services.guards.admission import Admission

# The cluster and storage versions that etcd reports have no patch level.
ETCD_MINOR_VERSION = ETCD_VERSION.rpartition(".")[0] + ".0"

_NO_DOWNGRADE = (
    "etcdserver: petcd has no earlier etcd version to downgrade to; "
    "to move to etcd, save a snapshot and restore it with etcdutl"
)
_TRANSFER_TIMEOUT = "etcdserver: request timed out, leader transfer took too long"
# A pin above every revision holds back no compaction, but keeps the database open if a snapshot
# replaces it.
_PIN = 1 << 63


@dataclass(eq=False, repr=False)
class MaintenanceService:
    _config: Config
    _replica: Replica
    _compactor: Compactor
    _runtime: Runtime
    _stats: Stats
    _access: Access
    _admission: Admission
    _timeout_s: float
    _wake: Callable[[], None]
    # Why a standby does not follow its source, if that is so.
    _standby_problem: Callable[[], str]

    def __post_init__(self) -> None:
        # The calls of Defragment that the present run will answer, and those for the next run.
        self._running: list[Call] = []
        self._waiting: list[Call] = []
        self._began_s = 0.0

    def status(self, call: Call, _: bytes) -> None:
        raft, machine = self._replica.raft, self._replica.machine
        problems = [] if raft.leader else [errors.NoLeader.message]
        problems += [
            f"memberID:{member} alarm:{rpc_pb2.AlarmType.Name(alarm)} "
            for member, alarm in sorted(machine.membership.alarms)
        ]
        if machine.standby.relays and (problem := self._standby_problem()):
            problems.append(problem)
        response = rpc_pb2.StatusResponse(
            version=ETCD_VERSION,
            dbSize=machine.store.peak_bytes,
            dbSizeInUse=machine.store.used_bytes,
            dbSizeQuota=self._config.quota_backend_bytes,
            leader=raft.leader,
            raftIndex=raft.log.commit,
            raftTerm=raft.term,
            raftAppliedIndex=machine.applied.index,
            errors=problems,
            isLearner=self._replica.is_learner,
            storageVersion=ETCD_MINOR_VERSION,
            downgradeInfo=rpc_pb2.DowngradeInfo(),
        )
        call.reply(self._replica.header() + response.SerializeToString())

    def alarm(self, call: Call, encoded: bytes) -> None:
        request = rpc_pb2.AlarmRequest.FromString(encoded)
        if request.action == request.GET:
            self._access.require_signed_in(call)
        else:
            self._access.require_root(call)
        enums.require_known(request, "action", "alarm")
        request.DiscardUnknownFields()
        self._admission.propose(state_pb2.ALARM, request.SerializeToString(), call)

    def downgrade(self, call: Call, _: bytes) -> None:
        raise errors.Status(errors.Code.UNIMPLEMENTED, _NO_DOWNGRADE)

    def move_leader(self, call: Call, encoded: bytes) -> None:
        target = rpc_pb2.MoveLeaderRequest.FromString(encoded).targetID
        if not self._replica.raft.leadership:
            raise errors.NotLeader
        if target == self._replica.id:
            call.reply(b"")
            return
        if target not in self._replica.raft.group.voters:
            raise errors.BadLeaderTransferee

        def check() -> None:
            if self._replica.raft.leader == target:
                call.reply(b"")

        def give_up() -> None:
            self._replica.on_leader_change.remove(check)
            call.fail(errors.Status(errors.Code.UNKNOWN, _TRANSFER_TIMEOUT))

        self._replica.on_leader_change.append(check)
        self._runtime.later(self._timeout_s, give_up)
        self._replica.raft.leadership.transfer_to(target)
        self._wake()

    def defragment(self, call: Call, _: bytes) -> None:
        """Gives compacted space back and resets `dbSize`, while the member goes on serving."""
        self._waiting = [*(each for each in self._waiting if not each.ended), call]
        self._start_defragment()

    def _start_defragment(self) -> None:
        if self._waiting and not self._running:
            self._running, self._waiting = self._waiting, []
            self._stats.defragmenting, self._began_s = True, self._runtime.now_s()
            self._compactor.when_swept(self._replica.machine.store.compacted, self._rewrite)

    def _rewrite(self) -> None:
        machine = self._replica.machine
        machine.store.pins.append(_PIN)

        def done(_: None) -> None:
            machine.store.pins.remove(_PIN)
            current = self._replica.machine
            current.store.peak_bytes = current.store.used_bytes
            current.save()
            self._stats.defragmenting = False
            self._stats.defragmentations.observe(self._runtime.now_s() - self._began_s)
            calls, self._running = self._running, []
            for call in calls:
                call.reply(b"")
            self._start_defragment()

        self._runtime.compute(machine.buffer.database.compact, done)
