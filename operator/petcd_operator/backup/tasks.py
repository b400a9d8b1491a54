"""What the operator asks of a Job's pod, and what the pod answers. Neither shows a secret."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from petcd_operator.crd.backup_spec import Source
from petcd_operator.crd.model import Model

#: The exit status of a pod that has reported why it failed. Trying again at once would not help.
GAVE_UP = 3
#: The key of the Secret that spec.restore.identitySecretName names.
IDENTITY_KEY = "identity"
NAME_THE_IDENTITY = (
    f"put a private key into a Secret, under the key {IDENTITY_KEY}, "
    "and name that in spec.restore.identitySecretName"
)


class Place(Model):
    """A snapshot file, and the paths through which the pod gets at it."""

    source: Source
    #: The root of the volume, or the folder of the bucket's credentials.
    mount: str
    ca_file: str | None = None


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
    """Name the newest backup of a cluster that is in the same folder as `place`."""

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


Task = Save | Verify | Remove | Find | Seed
TASK: TypeAdapter[Task] = TypeAdapter(Annotated[Task, Field(discriminator="do")])


class SnapshotFacts(Model):
    size_bytes: int
    sha256: str
    revision: int
    keys: int
    ca_sha256: str | None = None


class Result(Model):
    """The container's termination message."""

    format: Literal[1] = 1
    succeeded: bool
    message: str
    facts: SnapshotFacts | None = None
    #: Whether a failed Save is sure that nothing of it is left at the destination.
    clean: bool = False
    #: The name of the file that a Find found.
    newest_file: str | None = None
    #: The CA that a Seed found. See `sealed_ca`.
    sealed_ca: str | None = None
    #: Why a Seed returns no CA, though the backup has one or may have.
    ca_problem: str | None = None
    #: After a failed Remove: the file is locked against deletion until this time at least.
    locked_until: str | None = None
