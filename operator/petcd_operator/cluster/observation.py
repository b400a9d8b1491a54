"""Everything that one pass saw of a cluster. The planner knows nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from petcd.formats.tickets import Phase, Report, RestoreOrders, Ticket
from petcd_operator.blueprint.claims import VolumeSpec
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Wait
from petcd_operator.crd.standby import StandbyStatus
from petcd_operator.names import Names


def majority(voters: int) -> int:
    return voters // 2 + 1


@dataclass(frozen=True)
class PodProblem:
    """Why a pod's container does not run, in the words of the scheduler or the kubelet."""

    reason: str
    message: str
    needs_person: bool


@dataclass(frozen=True)
class Usage:
    """The sizes of a member's store. Defragmenting brings `size_bytes` down to `used_bytes`."""

    size_bytes: int
    used_bytes: int
    quota_bytes: int


@dataclass(frozen=True)
class Alarm:
    member_id: int
    kind: str


@dataclass(frozen=True)
class AuthState:
    enabled: bool
    # The users that the operator's certificates are for, and that lack the role root.
    missing_administrators: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recovery:
    """A recovery that has begun. The cluster's ID is among the retired ones until it ends."""

    survivor: int
    # The token and the ID of the new cluster.
    token: str
    cluster_id: int
    # The UIDs of the pods that may have started before the retired list was published.
    old_pods: frozenset[str] | None = None
    # The EtcdRestore whose prepared data takes the place of the survivor's, if there is one.
    restore: str = ""


@dataclass(frozen=True)
class PreparedRestore:
    """An EtcdRestore whose data is whole on a pod's volume, so the old members may stop."""

    name: str
    ordinal: int
    token: str
    digest: str


@dataclass(frozen=True)
class Pod:
    ordinal: int
    name: str
    uid: str
    address: str = ""
    node_address: str = ""
    terminating: bool = False
    has_started: bool = True
    kubelet_ready: bool = False
    # The operator has marked it unready, and its kubelet has said nothing since.
    unreachable: bool = False
    # It has outlived its grace period, or someone other than its kubelet has marked it unready.
    kubelet_silent: bool = False
    # Its volume was on a Node that has been deleted.
    node_deleted: bool = False
    outdated: bool = False
    problem: PodProblem | None = None
    config_map: str = ""
    ticket: Ticket | None = None
    # The launcher's report. None means that the pod did not answer, which proves nothing.
    report: Report | None = None
    serving: bool = False
    usage: Usage | None = None
    # Why its client port gave the operator no answer.
    refusal: str = ""
    # Its kernel accepted a connection, and its process did not answer on it.
    unresponsive: bool = False
    unresponsive_s: float = 0.0
    # For how long it has given no report, for whatever cause.
    unreported_s: float = 0.0
    # Its container has been ready since it last started.
    has_served: bool = False
    restarts: int = 0
    # How its container last ended, if it has.
    last_exit: str = ""
    replace_requested: bool = False
    # It has EXTRA_MEMBER_LABEL, as the member that joins only while volumes are moved.
    extra: bool = False
    refreshed: str = ""
    version: str = ""

    @property
    def phase(self) -> Phase | None:
        return self.report.phase if self.report else None

    @property
    def unschedulable(self) -> bool:
        return self.problem is not None and self.problem.reason == "Unschedulable"

    @property
    def runs_first_release(self) -> bool:
        """That one ignores the options of a standby, and cannot restore in place."""
        return self.report is not None and self.report.release == "0.1.0"

    @property
    def prepared(self) -> tuple[str, ...]:
        return self.report.prepared if self.report else ()

    @property
    def holds_ticket(self) -> bool:
        """Whether `ticket` is for the launcher process that is waiting now."""
        return bool(self.ticket and self.report and self.ticket.nonce == self.report.nonce)

    @property
    def has_no_data(self) -> bool:
        return bool(self.report and self.report.awaits_ticket)


@dataclass(frozen=True)
class Member:
    id: int
    name: str
    # None for a member that the operator did not add.
    ordinal: int | None
    learner: bool = False


@dataclass(frozen=True)
class VolumeMarks:
    """What a volume remembers for a later EtcdCluster of the same name."""

    cluster_id: int = 0
    default_image: str = ""
    domain: str = ""
    secure: bool = False
    # A digest of spec.restore.
    origin: str = ""
    retired: tuple[int, ...] = ()


@dataclass(frozen=True)
class Volume:
    ordinal: int
    name: str
    uid: str
    marks: VolumeMarks = VolumeMarks()
    size_bytes: int = 0
    # The size that it has been granted, which is 0 until it is bound.
    capacity_bytes: int = 0
    foreign: bool = False
    terminating: bool = False
    # This EtcdCluster owns it, so Kubernetes deletes it with the EtcdCluster.
    owned: bool = False
    storage_class: str | None = None
    # The spec.storage that it was last found to serve, if the claim records one.
    made_for: VolumeSpec | None = None
    # A size that it cannot grow to, because its class does not allow expansion.
    refused_bytes: int = 0
    # It records `made_for`, and has the annotations that keep Argo CD from pruning it.
    annotated: bool = True
    created_s: float = 0.0


class ChildState(Enum):
    CURRENT = auto()
    # Missing, edited, or not yet as the spec asks.
    STALE = auto()
    UNWANTED = auto()
    FOREIGN = auto()
    # Being deleted, or soon to be with an earlier EtcdCluster of this name.
    LEAVING = auto()
    # The API server refused it a moment ago.
    REJECTED = auto()


@dataclass(frozen=True)
class Child:
    """One of the objects that the operator renders."""

    kind: str
    name: str
    state: ChildState
    detail: str = ""
    live: Json | None = field(default=None, repr=False)
    wanted: Json | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Observation:
    names: Names
    image: str = ""
    default_image: str = ""
    settings: Mapping[str, object] = field(default_factory=dict)
    # This comes from the status or the volumes. It is 0 if the cluster has never formed.
    cluster_id: int = 0
    # The leader of a cluster that has just answered a linearizable MemberList.
    leader: Pod | None = None
    # The leader's member list or, without a leader, the one in the status.
    members: tuple[Member, ...] = ()
    pods: Mapping[int, Pod] = field(default_factory=dict)
    volumes: Mapping[int, Volume] = field(default_factory=dict)
    # The StatefulSet's replicas; 0 if we have none.
    pod_count: int = 0
    stateful_set_uid: str = ""
    # What the StatefulSet makes new claims with.
    claim_template: VolumeSpec | None = None
    # Why no extra member could join for a move of volumes.
    extra_member_problem: Wait | None = None
    # The last spec.replicas above 0, if the status has it.
    awake_replicas: int = 0
    # Whether its controller has seen its latest template, so that `Pod.outdated` can be trusted.
    revision_known: bool = True
    children: tuple[Child, ...] = ()
    client_service: Json | None = field(default=None, repr=False)
    # Those of a fence are left out, so that no rule can take them for a fault.
    alarms: tuple[Alarm, ...] = ()
    # A standby has raised the alarms of a fence, to take the writes over from this cluster.
    superseded: bool = False
    # What the leader says or, without a leader, the status. None if it has never been a standby.
    standby: StandbyStatus | None = None
    # A failed promotion is too recent for another.
    promotion_rests: bool = False
    force_promote: str = ""
    # Why the leader could not commit an entry.
    commit_error: str = ""
    # None unless spec.auth is set and the leader has answered.
    auth: AuthState | None = None
    origin: str = ""
    # Why the certificates, the restore or the search for earlier backups hold the cluster up.
    prerequisite: Wait | None = None
    # The digest that a pod reports once it has the present certificates and retired list.
    mounted: str = ""
    now_s: float = 0.0
    retired: tuple[int, ...] = ()
    # The ConfigMap lists every retired cluster, so a pod that starts now runs none of them.
    fenced: bool = False
    recovery: Recovery | None = None
    recover_from: str = ""
    prepared_restore: PreparedRestore | None = None
    restore_orders: RestoreOrders = field(default_factory=RestoreOrders)
    # Steps that have just failed and must not hold up the rest: the error, by the step's message.
    deferred: Mapping[str, str] = field(default_factory=dict)

    @property
    def held_back(self) -> bool:
        """Whether this is a new cluster that must get no pod until `prerequisite` is met."""
        return bool(self.prerequisite and not (self.pod_count or self.cluster_id))

    @property
    def corrupt(self) -> bool:
        return any(alarm.kind == "CORRUPT" for alarm in self.alarms)

    @property
    def unready_by_design(self) -> bool:
        """Whether sound members fail their readiness probe, as they do when fenced or seeding."""
        return self.superseded or bool(self.standby and self.standby.state == "Seeding")

    @property
    def balancer_hosts(self) -> list[str]:
        balancer = (self.client_service or {}).get("status", {}).get("loadBalancer", {})
        return [each.get("hostname") or each.get("ip") for each in balancer.get("ingress", [])]

    @property
    def voters(self) -> tuple[Member, ...]:
        return tuple(member for member in self.members if not member.learner)

    @property
    def marks(self) -> VolumeMarks:
        domain, secure = self.names.domain, self.names.secure
        return VolumeMarks(
            self.cluster_id, self.default_image, domain, secure, self.origin, self.retired
        )

    def is_ours(self, volume: Volume) -> bool:
        """Whether the volume is unmarked, or marked for this cluster or one of its recoveries."""
        planned = self.recovery.cluster_id if self.recovery else 0
        known = (0, self.cluster_id, planned, *self.retired)
        return not volume.foreign and volume.marks.cluster_id in known

    def lacks_files(self, pod: Pod) -> bool:
        return bool(pod.report and pod.report.mounted != self.mounted and not pod.terminating)

    def member_at(self, ordinal: int) -> Member | None:
        return next((member for member in self.members if member.ordinal == ordinal), None)

    def pod_of(self, member: Member) -> Pod | None:
        return None if member.ordinal is None else self.pods.get(member.ordinal)

    def runs(self, member: Member) -> bool:
        pod = self.pod_of(member)
        if pod is None or pod.terminating or pod.report is None or pod.phase != Phase.RUNNING:
            return False
        return (pod.report.cluster_id, pod.report.member_id) == (self.cluster_id, member.id)

    def healthy(self, member: Member) -> bool:
        """Whether it is a voter that has caught up, and that the Service and the budget count."""
        pod = self.pod_of(member)
        ready = pod is not None and pod.serving and pod.kubelet_ready
        return ready and not member.learner and self.runs(member)

    def leads(self, member: Member) -> bool:
        return self.leader is not None and member.ordinal == self.leader.ordinal

    def lost(self, member: Member) -> bool:
        """Whether its pod says that it has no data, and is not about to start as this member."""
        pod = self.pod_of(member)
        if pod is None or not pod.has_no_data:
            return False
        return not (pod.holds_ticket and pod.ticket and pod.ticket.member_id == member.id)

    def children_in(self, *states: ChildState) -> tuple[Child, ...]:
        return tuple(child for child in self.children if child.state in states)
