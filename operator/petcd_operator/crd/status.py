"""What the operator reports on an EtcdCluster, and the little that it must remember there."""

from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, Self

from pydantic import Field

from petcd_operator.crd.backup_spec import Summary
from petcd_operator.crd.model import BY_TYPE, DATE_TIME, Model
from petcd_operator.crd.reasons import Reason, StoredReason, Verdict
from petcd_operator.crd.standby import StandbyStatus

Role = Literal["leader", "follower", "learner", "unknown"]


def serves_reads(ready: Verdict) -> bool:
    """Whether a cluster with this Ready condition can be backed up, as it can without writes."""
    holds, reason, _ = ready
    return holds or reason in (Reason.NoSpace, Reason.CannotCommit)


class Condition(Model):
    MAX_MESSAGE_CHARS: ClassVar[int] = 2000

    type: str
    """Which condition this is."""

    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""

    reason: StoredReason
    """The cause, in one word."""

    message: str
    """The cause, for a person."""

    last_transition_time: str = Field(json_schema_extra=DATE_TIME)
    """When status last changed."""

    observed_generation: int
    """The generation that the condition describes."""

    @classmethod
    def updated(
        cls, last: Iterable[Self], verdicts: Mapping[str, Verdict], generation: int, now: str
    ) -> list[Self]:
        """One for each verdict, by type. Only a change of its status is a transition."""
        since = {(each.type, str(each.status)): each.last_transition_time for each in last}
        return [
            cls(
                type=kind,
                status="True" if holds else "False",
                reason=StoredReason(str(reason)),
                message=message[: cls.MAX_MESSAGE_CHARS],
                last_transition_time=since.get((kind, str(holds)), now),
                observed_generation=generation,
            )
            for kind, (holds, reason, message) in verdicts.items()
        ]


class MemberStatus(Model):
    name: str
    """The member's pod, or the peer URL of a member that the operator did not add."""

    id: str
    """Member ID, in hexadecimal."""

    role: Role
    """Its part in Raft. Unknown while it does not answer."""

    ready: bool
    """Whether it serves linearizable reads."""


class Certificate(Model):
    secret_name: str
    """The Secret that holds it."""

    not_after: str = Field(json_schema_extra=DATE_TIME)
    """When it expires."""


class RecoveryStatus(Model):
    survivor: str
    """The pod whose data the new cluster starts from."""

    token: str
    """The new cluster's IDs derive from it."""

    old_pods: list[str] | None = None
    """The UIDs of the pods that existed when the cluster was retired."""

    restore: str | None = None
    """The EtcdRestore that has prepared the new data on that pod's volume, if there is one."""


class SetAsideData(Model):
    pod: str
    """The pod whose volume holds it."""

    directory: str
    """Its name in the data directory."""

    size_bytes: int
    """The room that it takes."""

    keep_until: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """After this time the member deletes it, once it has served with a quorum for an hour. Unset
    while an EtcdRestore keeps it."""


class ClusterStatus(Model):
    observed_generation: int = -1
    """The generation that this status describes. -1 until the operator has seen the cluster."""

    ready: bool | None = None
    """Whether a write would succeed: the Ready condition."""

    initialized: bool | None = None
    """Whether the cluster has ever formed."""

    endpoints: str | None = None
    """Client URLs, separated by commas."""

    cluster_id: str | None = Field(default=None, alias="clusterID")
    """Cluster ID, in hexadecimal. Once it is set, the operator never forms another cluster."""

    replicas: int | None = None
    """Number of voting members."""

    awake_replicas: int | None = None
    """The last spec.replicas above 0. So many members run on under replicas 0 for as long as
    stopping them would release a deleted claim."""

    ready_replicas: int | None = None
    """Number of members that serve."""

    selector: str | None = None
    """Label selector of the pods."""

    leader: str | None = None
    """The leader's pod."""

    image: str | None = None
    """The image that members are given."""

    version: str | None = None
    """The oldest release of petcd that a member runs."""

    default_image: str | None = None
    """The image for when spec.image is unset, fixed at creation."""

    cluster_domain: str | None = None
    """The DNS domain in the members' URLs, fixed at creation."""

    external_hosts: list[str] = Field(default_factory=list)
    """The names and addresses outside Kubernetes that the server's certificate is kept good for."""

    certificates: list[Certificate] = Field(default_factory=list)
    """The certificates in use."""

    ca_generation: int | None = None
    """That of the operator's own CA."""

    backup: Summary | None = None
    """The backups, while spec.backup is set."""

    standby: StandbyStatus | None = None
    """How the cluster follows its source, if it is a standby or has been one."""

    recovery: RecoveryStatus | None = None
    """A recovery from a survivor, or the switch of a restore in place, while it is under way."""

    set_aside: list[SetAsideData] = Field(default_factory=list)
    """Data of removed members and retired clusters that is still on the volumes."""

    retired_cluster_ids: list[str] = Field(default_factory=list, alias="retiredClusterIDs")
    """The clusters that recoveries and restores have replaced. No pod runs a member of one."""

    past_restores: list[str] | None = None
    """Digests of the last 20 EtcdRestores, so that one which is applied again is refused."""

    members: list[MemberStatus] = Field(default_factory=list)
    """The membership, as last confirmed by a quorum."""

    conditions: list[Condition] = Field(default_factory=list, json_schema_extra=BY_TYPE)
    """Ready: a write would succeed. UpToDate: size and running settings match this generation.
    Reconciling: the operator is at work. Stalled: it needs a person. Alarm: writes are refused.
    VolumeDeleted: a member's claim was deleted. ImageOutdated: the members run an older image than
    the operator. SharedNode: the loss of one node would end the quorum. BackedUp: the last
    scheduled backup succeeded. ContinuousBackup: that backup keeps up. Rehearsed: its last
    rehearsal passed. Synced: a standby keeps up with its source."""

    blueprint: str | None = None
    """For the operator alone: the digest of the ConfigMap that holds the last accepted spec."""

    later_fields: list[str] | None = None
    """For the operator alone: that spec's fields which the CRDs of 0.1.0 lack. Those CRDs drop this
    list too, which tells their loss from an edit."""

    @property
    def serves_reads(self) -> bool:
        ready = self.condition("Ready")
        return bool(self.ready or (ready and serves_reads((False, ready.reason, ""))))

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)
