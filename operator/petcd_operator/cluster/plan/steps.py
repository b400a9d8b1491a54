"""The steps that the planner can choose. `reason` and `message` go to conditions and Events."""

from dataclasses import dataclass
from typing import ClassVar

from petcd_operator.blueprint.claims import VolumeSpec
from petcd_operator.cluster.observation import (
    Alarm,
    Child,
    ChildState,
    Member,
    Pod,
    PreparedRestore,
    Volume,
    VolumeMarks,
)
from petcd_operator.crd.reasons import Reason, Wait


@dataclass(frozen=True)
class Settled:
    reason: Reason = Reason.UpToDate
    message: str = "every member runs this spec"


@dataclass(frozen=True)
class Paused:
    reason: ClassVar[Reason] = Reason.Paused
    message: ClassVar[str] = "the operator repairs and renews nothing while spec.paused is set"


class _Action:
    reason: ClassVar[Reason]
    # The message, as a format string over the step's fields.
    wording: ClassVar[str]

    @property
    def message(self) -> str:
        return self.wording.format_map(vars(self))


@dataclass(frozen=True)
class Apply(_Action):
    children: tuple[Child, ...]
    reason = Reason.ApplyObjects

    @property
    def message(self) -> str:
        verbs = ("delete" if it.state is ChildState.UNWANTED else "apply" for it in self.children)
        pairs = zip(verbs, self.children, strict=True)
        return ", ".join(f"{verb} {child.kind} {child.name}" for verb, child in pairs)


@dataclass(frozen=True)
class StartSeed(_Action):
    pod: Pod
    reason = Reason.Bootstrap
    wording = "form a new cluster on {pod.name}"


@dataclass(frozen=True)
class RecordCluster(_Action):
    cluster_id: int
    reason = Reason.RecordCluster
    wording = "record cluster ID {cluster_id:x}"


@dataclass(frozen=True)
class AddLearner(_Action):
    """Adds the member and tickets the pod. Without its ticket the member is removed as lost."""

    pod: Pod
    reason = Reason.AddLearner
    wording = "add {pod.name} as a learner"


@dataclass(frozen=True)
class Promote(_Action):
    member: Member
    reason = Reason.PromoteLearner
    wording = "promote {member.name} ({member.id:x}) to voter"


@dataclass(frozen=True)
class RemoveMember(_Action):
    member: Member
    why: str
    reason = Reason.RemoveMember
    wording = "remove {member.name} ({member.id:x}): {why}"


@dataclass(frozen=True)
class MoveLeader(_Action):
    target: Member
    reason = Reason.MoveLeader
    wording = "move leadership to {target.name}"


@dataclass(frozen=True)
class ReplacePod(_Action):
    pod: Pod
    why: str
    # An eviction shares the disruption budget with node drains; a deletion ignores it.
    evict: bool
    reason = Reason.ReplacePod
    wording = "replace pod {pod.name}: {why}"


@dataclass(frozen=True)
class MarkVolume(_Action):
    volume: Volume
    marks: VolumeMarks
    reason = Reason.MarkVolume
    wording = "mark {volume.name} as holding cluster {marks.cluster_id:x}"


@dataclass(frozen=True)
class LabelVolume(_Action):
    volume: Volume
    made_for: VolumeSpec
    reason = Reason.LabelVolume
    wording = "update the labels and annotations of {volume.name}"


@dataclass(frozen=True)
class LabelPod(_Action):
    pod: Pod
    extra: bool
    reason = Reason.LabelPod

    @property
    def message(self) -> str:
        return f"label {self.pod.name} as {'the extra' if self.extra else 'a lasting'} member"


@dataclass(frozen=True)
class ReplaceStatefulSet(_Action):
    """Deletes the StatefulSet and orphans its pods. It is created again like any missing object."""

    uid: str
    reason = Reason.ReplaceStatefulSet
    wording = "replace the StatefulSet for its new claim template; no pod restarts"


@dataclass(frozen=True)
class GrowVolume(_Action):
    volume: Volume
    size: str
    reason = Reason.GrowVolume
    wording = "grow {volume.name} to {size}"


@dataclass(frozen=True)
class DeleteVolume(_Action):
    volume: Volume
    reason = Reason.DeleteVolume
    wording = "delete {volume.name}, which belongs to no member"


@dataclass(frozen=True)
class OwnVolume(_Action):
    """Kubernetes deletes an owned volume with the EtcdCluster, operator or no operator."""

    volume: Volume
    owned: bool
    reason = Reason.OwnVolume

    @property
    def message(self) -> str:
        return f"{'delete' if self.owned else 'keep'} {self.volume.name} when the cluster goes"


@dataclass(frozen=True)
class RefreshPod(_Action):
    """Any edit of a pod makes the kubelet update its files now, instead of within minutes."""

    pod: Pod
    stamp: str
    reason = Reason.RefreshPod
    wording = "update the files of {pod.name}"


@dataclass(frozen=True)
class Discard(_Action):
    """Deletes the volume and then the pod of an ordinal that has no member any more."""

    pod: Pod
    volume: Volume | None
    why: str = "its replacement was requested"
    reason = Reason.DiscardData
    wording = "delete pod {pod.name} and its data: {why}"


@dataclass(frozen=True)
class BeginRecovery(_Action):
    survivor: Pod
    reason = Reason.BeginRecovery
    wording = "retire the cluster, to recover from {survivor.name} as requested"


@dataclass(frozen=True)
class BeginRestore(_Action):
    restore: PreparedRestore
    reason = Reason.BeginRestore
    wording = "retire the cluster, since EtcdRestore {restore.name} has prepared its new data"


@dataclass(frozen=True)
class SwitchData(_Action):
    pod: Pod
    reason = Reason.SwitchData
    wording = "form a new cluster from the restored data on {pod.name}"


@dataclass(frozen=True)
class ListOldPods(_Action):
    """Records the pods that exist once the retired list is published. Later ones all get it."""

    uids: tuple[str, ...]
    reason = Reason.ListOldPods
    wording = "note the pods that may still run the retired cluster"


@dataclass(frozen=True)
class DropRequest(_Action):
    reason = Reason.DropRequest
    wording = "drop the request for a recovery: the cluster has a quorum"


@dataclass(frozen=True)
class Recover(_Action):
    survivor: Pod
    reason = Reason.Recover
    wording = "form a new cluster from the data of {survivor.name}"


@dataclass(frozen=True)
class PromoteStandby(_Action):
    number: int
    reason = Reason.PromoteStandby
    wording = "fence the source and take over from it (attempt {number})"


@dataclass(frozen=True)
class ForcePromotion(_Action):
    revision: int
    reason = Reason.ForcePromotion
    wording = "take over without the source, as requested; what it has after {revision} is lost"


@dataclass(frozen=True)
class DropForceRequest(_Action):
    reason = Reason.DropRequest
    wording = "drop the request for a forced promotion: the cluster does not lack a source"


@dataclass(frozen=True)
class Defragment(_Action):
    pod: Pod
    reason = Reason.Defragment
    wording = "defragment {pod.name}, to make room"


@dataclass(frozen=True)
class Disarm(_Action):
    alarm: Alarm
    reason = Reason.DisarmAlarm
    wording = "clear {alarm.kind} of member {alarm.member_id:x}: there is room"


@dataclass(frozen=True)
class AddAdministrator(_Action):
    user: str
    reason = Reason.AddAdministrator
    wording = "give the user {user} the role root"


@dataclass(frozen=True)
class SwitchAuth(_Action):
    enabled: bool
    reason = Reason.SwitchAuth

    @property
    def message(self) -> str:
        return f"{'enable' if self.enabled else 'disable'} auth"


# When one of these fails it is deferred, so that it does not hold up the repair of a member.
Deferrable = (
    MarkVolume
    | LabelVolume
    | GrowVolume
    | DeleteVolume
    | Discard
    | LabelPod
    | ReplaceStatefulSet
    | OwnVolume
    | RefreshPod
    | DropRequest
    | PromoteStandby
    | ForcePromotion
    | DropForceRequest
    | Defragment
    | Disarm
    | AddAdministrator
    | SwitchAuth
)
Change = (
    StartSeed
    | RecordCluster
    | AddLearner
    | Promote
    | RemoveMember
    | MoveLeader
    | ReplacePod
    | BeginRecovery
    | BeginRestore
    | SwitchData
    | ListOldPods
    | Recover
    | Deferrable
)
Action = Apply | Change
Step = Action | Wait | Settled | Paused
