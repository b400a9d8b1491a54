"""The spec and status of an EtcdBackup, from which its CRD and reference are generated."""

from typing import Literal

from pydantic import Field

from petcd_operator.crd.backup_spec import Destination, Source
from petcd_operator.crd.model import (
    BY_TYPE,
    DATE_TIME,
    OBJECT_NAME,
    Model,
    Passthrough,
    validated_by,
)
from petcd_operator.crd.reasons import StoredReason
from petcd_operator.crd.status import Condition

BackupPhase = Literal["Pending", "Running", "Verified", "Failed", "Discarding"]


class BackupSpec(Model):
    model_config = validated_by(
        ("self == oldSelf", "spec cannot change; create another EtcdBackup")
    )

    cluster_name: str = Field(pattern=OBJECT_NAME, max_length=63)
    """The EtcdCluster to back up, in the same namespace."""

    destination: Destination | None = None
    """Where the snapshot goes. Unset: the cluster's spec.backup.destination. Only a user who may
    read the namespace's Secrets may set it."""

    timeout_seconds: int = Field(default=1800, ge=10, le=86400)
    """How long to wait for the cluster to serve, and then how long the Job may take."""


class BackupCondition(Condition):
    MAX_MESSAGE_CHARS = 1000

    type: str
    """Ready, Reconciling or Stalled."""


class BackupStatus(Model):
    observed_generation: int = -1
    """The generation that this status describes. -1 until the operator has seen the backup."""

    phase: BackupPhase | None = None
    """Only a Verified backup can be restored. A Failed one stays so; a schedule makes another."""

    scheduled: bool | None = None
    """Whether the cluster's schedule made it and may prune it."""

    cluster_id: str | None = Field(default=None, alias="clusterID")
    """ID of the cluster that was backed up, in hexadecimal."""

    cluster_origin: str | None = None
    """A digest of that cluster's spec.restore, if it had one."""

    destination: Destination | None = None
    """Where the snapshot goes: the spec's destination, or the cluster's at the start."""

    pod_settings: Passthrough | None = None
    """The fields of the cluster's spec with which a Job gets at the file once the cluster is
    gone."""

    file_name: str | None = None
    """The snapshot's name in the destination."""

    location: str | None = None
    """The snapshot, as `pvc://CLAIM/PATH`, or a URL with `s3://`, `gs://` or `az://`."""

    recipients: list[str] | None = None
    """The public keys that it is encrypted to. Unset: it is not encrypted."""

    size_bytes: int | None = Field(default=None, json_schema_extra={"format": "int64"})
    """Size of the file."""

    sha256: str | None = Field(default=None, alias="sha256")
    """SHA-256 of the file as it was read back, which is what `sha256sum` prints."""

    ca_sha256: str | None = Field(default=None, alias="caSHA256")
    """SHA-256 of the encrypted file with the cluster's CA. Unset: the backup holds no CA."""

    revision: int | None = Field(default=None, json_schema_extra={"format": "int64"})
    """The revision of the snapshot."""

    keys: int | None = Field(default=None, json_schema_extra={"format": "int64"})
    """Number of keys at that revision."""

    start_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the operator first saw the backup."""

    completion_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When it was verified, or failed."""

    cleanup: Literal["Pending", "Done", "Failed"] | None = None
    """After a failure: whether the destination is known to hold nothing of it."""

    locked_until: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """While Discarding: the destination will not delete the file before this time."""

    conditions: list[BackupCondition] = Field(default_factory=list, json_schema_extra=BY_TYPE)
    """Ready: it can be restored. Reconciling: the operator is at work. Stalled: it failed."""

    @property
    def reason(self) -> StoredReason:
        return self.conditions[0].reason if self.conditions else StoredReason("")

    @property
    def message(self) -> str:
        return self.conditions[0].message if self.conditions else ""

    @property
    def source(self) -> Source | None:
        if self.destination and self.file_name:
            return self.destination.file(self.file_name)
        return None
