"""The reasons that conditions give. The runbook has an entry for each, under the same headings."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NewType


class Reason(StrEnum):
    """Each is spelt as `kubectl` shows it, so that one search finds it here and in the runbook."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    # Nothing to do
    Serving = auto()
    UpToDate = auto()
    NotStalled = auto()
    NoAlarm = auto()
    ImageCurrent = auto()
    VolumesKept = auto()
    MembersApart = auto()
    Paused = auto()
    ScaledToZero = auto()
    BackupVerified = auto()
    BackupCurrent = auto()
    RehearsalPassed = auto()
    Restored = auto()
    BackupDiscarding = auto()
    BackupLocked = auto()
    Following = auto()
    Promoted = auto()
    # A step is being taken
    ApplyObjects = auto()
    RefreshPod = auto()
    MarkVolume = auto()
    OwnVolume = auto()
    GrowVolume = auto()
    DeleteVolume = auto()
    LabelVolume = auto()
    ReplaceStatefulSet = auto()
    LabelPod = auto()
    Bootstrap = auto()
    RecordCluster = auto()
    AddLearner = auto()
    PromoteLearner = auto()
    RemoveMember = auto()
    MoveLeader = auto()
    ReplacePod = auto()
    AddAdministrator = auto()
    SwitchAuth = auto()
    Defragment = auto()
    DisarmAlarm = auto()
    DiscardData = auto()
    BeginRecovery = auto()
    ListOldPods = auto()
    Recover = auto()
    BeginRestore = auto()
    SwitchData = auto()
    DropRequest = auto()
    PromoteStandby = auto()
    ForcePromotion = auto()
    # It is waiting
    Bootstrapping = auto()
    Adopting = auto()
    Degraded = auto()
    WaitingForMember = auto()
    CannotCommit = auto()
    QuorumOnOneNode = auto()
    NoEndpoints = auto()
    WaitingForPods = auto()
    WaitingForDeletion = auto()
    WaitingForVolume = auto()
    WaitingForAddress = auto()
    MovingVolumes = auto()
    ClaimTerminating = auto()
    WaitingForSecret = auto()
    WaitingForFiles = auto()
    ReplacementUnsafe = auto()
    Recovering = auto()
    Restoring = auto()
    LookingForBackups = auto()
    Seeding = auto()
    Lagging = auto()
    SourceUnreachable = auto()
    Promoting = auto()
    HandingBack = auto()
    NoBackupYet = auto()
    BackupPending = auto()
    BackupRunning = auto()
    BackupStarting = auto()
    BackupRetrying = auto()
    NoRehearsalYet = auto()
    RestorePending = auto()
    # It needs a person
    SpecRefused = auto()
    ForeignObject = auto()
    ObjectRejected = auto()
    StepFailed = auto()
    PodFailing = auto()
    VolumeUnbound = auto()
    VolumeTooSmall = auto()
    ClaimLost = auto()
    StepsRepeat = auto()
    MemberFrozen = auto()
    OlderRelease = auto()
    EarlierDefault = auto()
    RollUnsafe = auto()
    SettingsDiffer = auto()
    UnknownMember = auto()
    BadCertificate = auto()
    CALost = auto()
    NoSpace = auto()
    Corrupt = auto()
    CorruptData = auto()
    ForeignData = auto()
    DisputedData = auto()
    Unreachable = auto()
    NoQuorum = auto()
    QuorumLost = auto()
    DataLost = auto()
    Fenced = auto()
    SourceLost = auto()
    PromotionFailed = auto()
    BackupsFound = auto()
    DestinationUnreadable = auto()
    RestoreFailed = auto()
    BackupFailed = auto()
    BackupOverdue = auto()
    BackupBehind = auto()
    RehearsalFailed = auto()
    DiscardFailed = auto()
    OperatorError = auto()
    UnreadableStatus = auto()
    FieldsDropped = auto()
    # Tenants
    ClusterNotFound = auto()
    ClusterUnavailable = auto()
    TlsDisabled = auto()
    AuthDisabled = auto()
    MembersTooOld = auto()
    NoCAKey = auto()
    NamespaceNotServed = auto()
    PrefixOverlaps = auto()
    PrefixInUse = auto()
    TooManyPrefixes = auto()
    QuotaExceeded = auto()


# One that was read from a status. Another release may have written it, so it may be no `Reason`.
StoredReason = NewType("StoredReason", str)
# Whether a condition holds, its reason and its message.
Verdict = tuple[bool, Reason | StoredReason, str]


@dataclass(frozen=True)
class Wait:
    """Why the operator cannot go on. If `stalled`, that will not change without a person."""

    reason: Reason
    message: str
    stalled: bool = False
