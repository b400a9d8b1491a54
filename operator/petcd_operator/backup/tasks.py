"""What the operator asks of a Job's pod, and what the pod answers. Neither shows a secret."""

import posixpath
from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from pydantic import Field, TypeAdapter

from petcd_operator.crd.backup_spec import Source
from petcd_operator.crd.continuous import Point
from petcd_operator.crd.model import Model

#: The exit status of a pod that has reported why it failed. Trying again at once would not help.
GAVE_UP = 3
#: The key of the Secret that an identitySecretName names.
IDENTITY_KEY = "identity"
NAME_THE_IDENTITY = (
    f"put a private key into a Secret, under the key {IDENTITY_KEY}, "
    "and name that in identitySecretName"
)


class Place(Model):
    """A snapshot's file or a continuous backup's folder, and how the pod gets at it."""

    source: Source
    #: The root of the volume, or the folder of the bucket's credentials.
    mount: str
    ca_file: str | None = None

    def url(self, folder: str = "") -> str:
        """A folder of the volume or bucket. Only workload identity looks at the pod's variables."""
        source, cloud = self.source, self.source.cloud
        if cloud is None:
            return f"file://{quote(posixpath.join(self.mount, folder))}"
        settings = {"endpoint": cloud.endpoint, "ca-file": self.ca_file}
        if cloud.workload_identity:
            settings["workload-identity"] = "true"
        else:
            settings["credentials-dir"] = self.mount
        if source.azure:
            settings["account"] = source.azure.account
        if s3 := source.s3:
            settings |= {
                "region": s3.region,
                "addressing": "path" if s3.force_path_style else "virtual",
                "checksum": s3.upload_checksum and s3.upload_checksum.lower(),
                "sse": s3.server_side_encryption,
                "kms-key-id": s3.kms_key_id,
            }
        query = urlencode({name: value for name, value in settings.items() if value})
        return f"{source.root}/{quote(folder)}?{query}"

    def in_users_words(self, message: str) -> str:
        """Names the claim or Secret in place of the path at which the pod has it."""
        cloud = self.source.cloud
        if cloud is None:
            return message.replace(self.mount, self.source.root)
        if self.ca_file:
            message = message.replace(self.ca_file, f"ca.crt of Secret {cloud.ca_secret_name}")
        return message.replace(self.mount, f"Secret {cloud.credentials_secret_name}")


class _Task(Model):
    #: 2 if the image of 0.1.0, which ignores fields that it does not know, must refuse the task.
    format: Literal[1, 2] = 1
    place: Place


class Save(_Task):
    """Take a snapshot, unless the file is already there, and verify what is stored."""

    do: Literal["save"] = "save"
    endpoint: str
    #: In hexadecimal. Another cluster may have the endpoint by the time that the pod runs.
    cluster_id: str
    #: Holds ca.crt, tls.crt and tls.key.
    tls_dir: str | None = None
    #: With these, the file's name ends in `file_names.ENCRYPTED`.
    recipients: list[str] | None = None
    #: Holds the files of the CA's Secret, which are stored only with `recipients`.
    ca_dir: str | None = None
    cluster_name: str | None = None
    scratch_dir: str


class Verify(_Task):
    """Settle what a Save left, without the cluster: a sound file gives facts, and the rest goes."""

    do: Literal["verify"] = "verify"
    scratch_dir: str


class Remove(_Task):
    """Delete the file, and whatever an unfinished Save left."""

    do: Literal["remove"] = "remove"


class Find(_Task):
    """Name a cluster's newest snapshot and continuous backup in the same folder as `place`."""

    do: Literal["find"] = "find"
    cluster_name: str


class Seed(_Task):
    """Make an empty data directory hold the only member of a new cluster."""

    do: Literal["seed"] = "seed"
    data_dir: str
    name: str
    peer_url: str
    token: str
    bump_revision: int
    #: Skip to the clock's revision instead. The image of 0.1.0 ignores this, and bumps.
    skip_revisions: bool = False
    skip_hash_check: bool = False
    sha256: str | None = None
    identity_file: str | None = None
    #: Also return the CA, if the backup has one.
    wants_ca: bool = False
    ca_sha256: str | None = None
    #: With this, `place` is the folder of a continuous backup.
    point: Point | None = None
    #: Give up before the volume has less room than this, since a member runs on it.
    reserve_bytes: int | None = None


class Rehearse(_Task):
    """Restore the latest point of a continuous backup to scratch space, and compare hashes."""

    do: Literal["rehearse"] = "rehearse"
    endpoint: str
    tls_dir: str | None = None
    identity_file: str | None = None
    scratch_dir: str


Task = Save | Verify | Remove | Find | Seed | Rehearse
TASK: TypeAdapter[Task] = TypeAdapter(Annotated[Task, Field(discriminator="do")])


class SnapshotFacts(Model):
    size_bytes: int
    sha256: str
    revision: int
    keys: int
    ca_sha256: str | None = None


class ContinuousFacts(Model):
    """The latest point of a continuous backup. One without a base, or unreadable, has none."""

    revision: int | None = None
    time: str | None = None
    is_encrypted: bool = False
    #: The first point of the line that has it.
    line_start: Point | None = None


class SeedFacts(Model):
    #: The room that the data directory takes.
    size_bytes: int
    #: The point of a continuous backup.
    revision: int | None = None
    time: str | None = None
    warnings: list[str] | None = None


class Result(Model):
    """The container's termination message."""

    format: Literal[1] = 1
    succeeded: bool
    message: str
    facts: SnapshotFacts | None = None
    #: Whether a failed Save is sure that nothing of it is left at the destination.
    clean: bool = False
    #: The name of the file that a Find found, and what it found of a continuous backup.
    newest_file: str | None = None
    continuous: ContinuousFacts | None = None
    seeded: SeedFacts | None = None
    #: The CA that a Seed found. See `sealed_ca`.
    sealed_ca: str | None = None
    #: Why a Seed returns no CA, though the backup has one or may have.
    ca_problem: str | None = None
    #: After a failed Remove: the file is locked against deletion until this time at least.
    locked_until: str | None = None


def access_flags(endpoint: str, tls_dir: str | None) -> list[str]:
    """The flags with which `petcd backup` reaches the cluster."""
    files = {"cacert": "ca.crt", "cert": "tls.crt", "key": "tls.key"} if tls_dir else {}
    return [f"--endpoints={endpoint}", *(f"--{it}={tls_dir}/{files[it]}" for it in files)]
