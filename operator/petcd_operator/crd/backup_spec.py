"""Where snapshots are kept, when they are taken, and which one a cluster starts from."""

import posixpath
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from petcd_operator.crd.continuous import (
    LINE_RULE,
    POINT_CHOICES,
    Continuous,
    ContinuousStatus,
    Point,
    Rehearsal,
    RehearsalStatus,
)
from petcd_operator.crd.model import DATE_TIME, OBJECT_NAME, Model, Passthrough, validated_by
from petcd_operator.crd.timestamps import duration

# A path is relative, and has neither "." nor ".." as a segment.
_SEGMENT = r"\.?[^./\x00-\x1f][^/\x00-\x1f]*"
_FILE = rf"^{_SEGMENT}(/{_SEGMENT})*$"
_FOLDER = rf"^({_SEGMENT}(/{_SEGMENT})*/?)?$"
# It may have no user or password, which would show wherever the spec does.
_ENDPOINT = r"^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$"
# Azurite, and Azure behind a gateway, have the account in the path.
_AZURE_ENDPOINT = _ENDPOINT.removesuffix("/?$") + "(/[a-z0-9]+)?/?$"
_RECIPIENT = "^(age1[02-9ac-hj-np-z]{58}|ssh-(ed25519|rsa) [ -~]+)$"
# The CRD of 0.1.0 wrote this into every spec.restore that gave no bumpRevision.
DEFAULTED_BUMP_REVISION = 1_000_000_000


class Claim(Model):
    claim_name: str = Field(pattern=OBJECT_NAME, max_length=253)
    """A PersistentVolumeClaim in the same namespace."""


class VolumeFolder(Claim):
    folder: str = Field(default="", pattern=_FOLDER, max_length=512)
    """A folder on the volume, without a leading slash. It is created if need be."""


class VolumeFile(Claim):
    path: str = Field(pattern=_FILE, max_length=1024)
    """The snapshot's path on the volume, without a leading slash."""


class WorkloadIdentity(Model):
    service_account_name: str = Field(pattern=OBJECT_NAME, max_length=253)
    """The ServiceAccount to which the cloud gives an identity. The Jobs run as it, and the
    members do not."""


_ONE_CREDENTIAL = (
    "has(self.credentialsSecretName) != has(self.workloadIdentity)",
    "give one of credentialsSecretName and workloadIdentity",
)


class Cloud(Model):
    """How a pod gets at a bucket of any cloud."""

    model_config = validated_by(_ONE_CREDENTIAL)

    endpoint: str | None = None
    credentials_secret_name: str | None = None

    workload_identity: WorkloadIdentity | None = None
    """Use the identity that EKS, GKE or AKS gives the pod. Without this, only the Secret's
    credentials are tried."""

    ca_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """A Secret whose ca.crt holds CAs to trust for the endpoint, beside the public ones."""


class Bucket(Cloud):
    model_config = validated_by(
        _ONE_CREDENTIAL,
        (
            "!has(self.kmsKeyID) || "
            "(has(self.serverSideEncryption) && self.serverSideEncryption != 'AES256')",
            "kmsKeyID needs serverSideEncryption aws:kms or aws:kms:dsse",
        ),
    )

    bucket: str = Field(pattern=r"^[-A-Za-z0-9._]+$", max_length=255)
    """The bucket, which must exist."""

    endpoint: str | None = Field(default=None, pattern=_ENDPOINT, max_length=300)
    """The server's URL, such as `https://s3.example.com:9000`. Unset: Amazon S3."""

    region: str = Field(default="us-east-1", pattern=r"^[-A-Za-z0-9]+$", max_length=63)
    """The bucket's region."""

    credentials_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally
    AWS_SESSION_TOKEN."""

    force_path_style: bool = False
    """Put the bucket in the URL's path, not in its host name. Most self-hosted servers need it."""

    upload_checksum: Literal["SHA256", "None"] | None = None
    """None is for a server that refuses the header x-amz-checksum-sha256. Unset: SHA256, which
    Object Lock needs."""

    server_side_encryption: Literal["AES256", "aws:kms", "aws:kms:dsse"] | None = None
    """The header x-amz-server-side-encryption of each upload. Unset: the bucket's default."""

    kms_key_id: str | None = Field(
        default=None, alias="kmsKeyID", pattern=r"^[!-~]+$", max_length=2048
    )
    """The ID or ARN of the KMS key that encrypts each upload. Unset: the server's default key."""


class BucketFolder(Bucket):
    prefix: str = Field(default="", pattern=_FOLDER, max_length=512)
    """A folder in the bucket, without a leading slash."""


class BucketFile(Bucket):
    key: str = Field(min_length=1, max_length=1024)
    """The snapshot's key in the bucket."""


class GcsBucket(Cloud):
    bucket: str = Field(pattern=r"^[-a-z0-9._]+$", max_length=222)
    """The bucket, which must exist."""

    endpoint: str | None = Field(default=None, pattern=_ENDPOINT, max_length=300)
    """The URL of a private endpoint. Unset: `https://storage.googleapis.com`."""

    credentials_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """A Secret whose credentials.json is a service account's key."""


class GcsFolder(GcsBucket):
    prefix: str = Field(default="", pattern=_FOLDER, max_length=512)
    """A folder in the bucket, without a leading slash."""


class GcsFile(GcsBucket):
    key: str = Field(min_length=1, max_length=1024)
    """The snapshot's name in the bucket."""


class AzureContainer(Cloud):
    account: str = Field(pattern=r"^[a-z0-9]{3,24}$", max_length=24)
    """The storage account."""

    container: str = Field(pattern=r"^[-a-z0-9]+$", max_length=63)
    """The container, which must exist."""

    endpoint: str | None = Field(default=None, pattern=_AZURE_ENDPOINT, max_length=300)
    """The URL of the account's blobs. Unset: `https://ACCOUNT.blob.core.windows.net`."""

    credentials_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """A Secret with one of the keys AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN and
    AZURE_STORAGE_CONNECTION_STRING."""


class AzureFolder(AzureContainer):
    prefix: str = Field(default="", pattern=_FOLDER, max_length=512)
    """A folder in the container, without a leading slash."""


class AzureFile(AzureContainer):
    key: str = Field(min_length=1, max_length=1024)
    """The snapshot's name in the container."""


class Destination(Model):
    model_config = validated_by(
        (
            "[has(self.volume), has(self.s3), has(self.gcs), has(self.azure)].exists_one(it, it)",
            "give one of volume, s3, gcs and azure",
        )
    )

    volume: VolumeFolder | None = None
    """Keep backups on a volume."""

    s3: BucketFolder | None = Field(default=None, alias="s3")
    """Keep backups in Amazon S3, or a server with its API."""

    gcs: GcsFolder | None = None
    """Keep backups in Google Cloud Storage."""

    azure: AzureFolder | None = None
    """Keep backups in Azure Blob Storage."""

    @property
    def cloud(self) -> BucketFolder | GcsFolder | AzureFolder | None:
        return self.s3 or self.gcs or self.azure

    def file(self, name: str) -> "Source":
        if self.volume:
            path = posixpath.join(self.volume.folder, name)
            return Source(volume=VolumeFile(claim_name=self.volume.claim_name, path=path))
        assert self.cloud
        ((kind, fields),) = self.to_json().items()
        key = posixpath.join(self.cloud.prefix, name)
        return Source.model_validate({kind: fields | {"key": key}})

    @property
    def location(self) -> str:
        return self.file("*").location.removesuffix("*")

    def is_same_place(self, other: "Destination") -> bool:
        """Whether both name one folder, whatever the credentials and however it is spelt."""
        return self.identity == other.identity

    @property
    def identity(self) -> tuple[str, ...]:
        if self.volume:
            return self.volume.claim_name, self.volume.folder.rstrip("/")
        assert self.cloud
        endpoint = (self.cloud.endpoint or "").rstrip("/")
        if self.s3:
            return endpoint, self.s3.bucket, self.s3.prefix.rstrip("/")
        account = self.azure.account if self.azure else ""
        return endpoint, account, self.file("").root, self.cloud.prefix.rstrip("/")


class Source(Model):
    """One snapshot file."""

    volume: VolumeFile | None = None
    """A snapshot on a volume, saved from petcd or etcd."""

    s3: BucketFile | None = Field(default=None, alias="s3")
    """A snapshot in S3, saved from petcd or etcd."""

    gcs: GcsFile | None = None
    """A snapshot in Google Cloud Storage, saved from petcd or etcd."""

    azure: AzureFile | None = None
    """A snapshot in Azure Blob Storage, saved from petcd or etcd."""

    @property
    def cloud(self) -> BucketFile | GcsFile | AzureFile | None:
        return self.s3 or self.gcs or self.azure

    @property
    def root(self) -> str:
        """The claim or bucket, as a URL."""
        if self.volume:
            return f"pvc://{self.volume.claim_name}"
        if self.s3:
            return f"s3://{self.s3.bucket}"
        if self.gcs:
            return f"gs://{self.gcs.bucket}"
        assert self.azure
        return f"az://{self.azure.container}"

    @property
    def name(self) -> str:
        """The file's path from `root`."""
        if self.volume:
            return self.volume.path
        assert self.cloud
        return self.cloud.key

    @property
    def location(self) -> str:
        return f"{self.root}/{self.name}"


class Encryption(Model):
    # The rule is on the object and not on each item, whose value the API server would quote.
    model_config = validated_by(
        (
            f"self.recipients.all(it, it.matches('{_RECIPIENT}'))",
            "each recipient must be a public key of age (age1...) or SSH, and never a private key",
        )
    )

    recipients: list[Annotated[str, Field(max_length=2048)]] = Field(min_length=1, max_length=16)
    """Public keys of age, or ssh-ed25519 or ssh-rsa ones. The private key of any one opens a
    backup. Keep those outside the cluster."""


class Schedule(Model):
    model_config = validated_by(
        ("has(self.schedule) || has(self.continuous)", "give continuous, schedule or both"),
        (
            "!has(self.encryption) || !has(self.continuous) || !has(self.continuous.rehearsal) || "
            "has(self.continuous.rehearsal.identitySecretName)",
            "to rehearse an encrypted backup, give continuous.rehearsal.identitySecretName",
        ),
    )

    continuous: Continuous | None = None
    """Keep every revision, a few seconds behind the cluster, so that any moment can be restored."""

    schedule: str | None = Field(default=None, max_length=200)
    """When to take a snapshot, as the five fields of a cron line. Missed times make one backup."""

    time_zone: str = Field(default="UTC", max_length=64)
    """The schedule's time zone, such as `Europe/Paris`."""

    suspend: bool = False
    """Start no scheduled backups or rehearsals. A continuous backup goes on."""

    keep: int = Field(default=7, ge=1, le=200)
    """How many verified scheduled backups to keep at this destination. Older ones are deleted,
    with their files."""

    earlier_retention: str = Field(default="30d", pattern=r"^[0-9]{1,5}[smhd]$", max_length=6)
    """How long to keep the scheduled backups of an earlier cluster of this name once
    status.backup.earlier lists them, such as `72h` or `30d`. The newest of each such cluster is
    never pruned."""

    timeout_seconds: int = Field(default=1800, ge=10, le=86400)
    """How long the Job of a scheduled backup may take."""

    destination: Destination
    """Where backups go, unless an EtcdBackup names another place."""

    encryption: Encryption | None = None
    """Encrypt every later backup of the cluster with age, wherever it goes, and include the
    operator's CA."""

    resources: Passthrough | None = None
    """Requests and limits of the pods that save and delete backups (core/v1
    ResourceRequirements). Unset: requests of 100m CPU and 128Mi of memory."""

    @property
    def rehearsal(self) -> Rehearsal | None:
        return self.continuous.rehearsal if self.continuous else None

    @property
    def earlier_retention_time(self) -> timedelta:
        return duration(self.earlier_retention)


class Restore(Source, Point):
    model_config = validated_by(
        (
            "[has(self.backupName), has(self.volume), has(self.s3), has(self.gcs), "
            f"has(self.azure), {POINT_CHOICES}].exists_one(it, it)",
            "give one of latest, time, revision, backupName, volume, s3, gcs and azure",
        ),
        LINE_RULE,
    )

    latest: bool | None = None
    """Restore the latest that spec.backup.destination holds of a cluster of this name. If it holds
    nothing, start empty. This can stay in the manifest, and can be added to a running cluster."""

    backup_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """An EtcdBackup in the same namespace."""

    identity_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """For an encrypted backup: a Secret whose key `identity` is an identity file of age. Delete
    the Secret once the cluster has formed."""

    bump_revision: int | None = Field(default=None, ge=0, le=10**15)
    """Move the revision forward by exactly this much, and mark all before it compacted. 0 keeps
    the revision. Unset: the cluster skips to a revision taken from the clock, which no earlier
    cluster has used, so that watchers, Kubernetes' caches among them, list again."""

    skip_hash_check: bool = False
    """Accept a file with no digest. A copy of etcd's db alone is whole only after a clean stop."""


class Attempt(Model):
    name: str
    """The EtcdBackup."""

    number: int
    """1 for the first attempt at a time of the schedule, 2 for the first retry, and so on."""

    series: str
    """A digest of the cluster ID and the destination that it is for."""

    start_time: str = Field(json_schema_extra=DATE_TIME)
    """When it was started."""


class EarlierBackups(Model):
    cluster_id: str = Field(alias="clusterID")
    """ID of the cluster that they were taken of."""

    location: str
    """The folder that holds them."""

    count: int
    """How many verified backups there are."""

    newest_name: str
    """The newest of these EtcdBackups."""

    listed_since: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When they were first listed here, from which earlierRetention counts. Unset if none will be
    deleted."""

    prune_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the scheduled ones, but for the newest, are deleted. Unset if none will be."""


class Summary(Model):
    continuous: ContinuousStatus | None = None
    """What the continuous backup can restore, and how far it lags."""

    rehearsal: RehearsalStatus | None = None
    """The last rehearsal of a restore."""

    last_schedule_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """The last time of the schedule for which a backup was started."""

    next_schedule_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the next backup is due. Unset while suspended."""

    last_success_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the newest verified backup finished."""

    last_success_name: str | None = None
    """That EtcdBackup."""

    last_failure_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When a backup last failed."""

    last_failure_name: str | None = None
    """That EtcdBackup."""

    attempt: Attempt | None = None
    """The scheduled backup that was started last, until it is verified."""

    earlier: list[EarlierBackups] | None = None
    """The backups of earlier clusters of this name, and those at earlier destinations: the
    first 20, starting with those that will be pruned."""
