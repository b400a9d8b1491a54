"""The spec and status of an EtcdRestore, from which its CRD and reference are generated."""

from typing import Literal

from pydantic import Field

from petcd_operator.crd.continuous import LINE_RULE, POINT_CHOICES, Point
from petcd_operator.crd.model import BY_TYPE, DATE_TIME, INT64, OBJECT_NAME, Model, validated_by
from petcd_operator.crd.status import Condition

RestorePhase = Literal["Pending", "Preparing", "Switching", "Restored", "Failed"]

_FIXED = ("clusterName", "backupName", "latest", "time", "revision", "line", "identitySecretName")


class RestoreSpec(Point):
    model_config = validated_by(
        (
            f"[has(self.backupName), {POINT_CHOICES}].exists_one(it, it)",
            "give one of time, revision, latest and backupName",
        ),
        LINE_RULE,
        (
            " && ".join(
                f"(has(self.{it}) ? has(oldSelf.{it}) && self.{it} == oldSelf.{it} "
                f": !has(oldSelf.{it}))"
                for it in _FIXED
            ),
            "only keepOldData and timeoutSeconds can change; create another EtcdRestore",
        ),
    )

    latest: bool | None = None
    """Restore the last point of the continuous backup. It is for a cluster that has lost its
    quorum or is corrupt, and is refused for any other."""

    cluster_name: str = Field(pattern=OBJECT_NAME, max_length=63)
    """The EtcdCluster whose data is replaced, in the same namespace."""

    backup_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """Restore this EtcdBackup, which must be of the same clusterName."""

    identity_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """For an encrypted backup: a Secret whose key `identity` is an identity file of age. Delete
    the Secret once the restore is Ready."""

    keep_old_data: bool = True
    """Keep the data from before the restore on the members' volumes. Set it to false to have
    that deleted."""

    timeout_seconds: int = Field(default=3600, ge=10, le=86400)
    """If the old members have not been told to stop this long after the EtcdRestore was created,
    it fails and they go on."""


class RestoreCondition(Condition):
    type: str
    """Ready, Reconciling or Stalled."""


class RestoreStatus(Model):
    observed_generation: int = -1
    """The generation that this status describes. -1 until the operator has seen the restore."""

    phase: RestorePhase | None = None
    """The old members serve until it is Switching. A Failed restore stays so."""

    pod: str | None = None
    """The member on whose volume the new data is prepared."""

    retries: int = 0
    """How often the new data was lost with its volume, and had to be prepared again."""

    old_cluster_id: str | None = Field(default=None, alias="oldClusterID")
    """ID of the cluster that is replaced, in hexadecimal."""

    cluster_id: str | None = Field(default=None, alias="clusterID")
    """ID of the restored cluster, in hexadecimal."""

    location: str | None = None
    """The file or folder that is restored."""

    revision: int | None = Field(default=None, json_schema_extra=INT64)
    """The revision whose keys are restored. The cluster goes on from a much higher one."""

    time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the old cluster was last seen at that revision, or the backup was verified."""

    size_bytes: int | None = Field(default=None, json_schema_extra=INT64)
    """The room that the new data takes on each volume. Unset until it has been prepared."""

    warnings: list[str] | None = None
    """What may not be exactly as it was."""

    prepared_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the new data was complete."""

    completion_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When it became Ready, or failed."""

    conditions: list[RestoreCondition] = Field(default_factory=list, json_schema_extra=BY_TYPE)
    """Ready: a majority of the members serve the restored data. Reconciling: the operator is at
    work. Stalled: it has failed, or needs a person."""
