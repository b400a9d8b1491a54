"""What etcd keeps in its database, and under which names."""

from struct import Struct
from typing import NamedTuple

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.formats.bbolt import BadSnapshot

ALARMS = b"alarm"
AUTH = b"auth"
CLUSTER = b"cluster"
KEY = b"key"
LEASES = b"lease"
MEMBERS = b"members"
META = b"meta"
# Only petcd writes this bucket, and only if it has quotas. etcd ignores it, and keeps it.
QUOTAS = b"petcdQuotas"
REMOVED_MEMBERS = b"members_removed"
ROLES = b"authRoles"
USERS = b"authUsers"

AUTH_ENABLED = b"authEnabled"
AUTH_REVISION = b"authRevision"
CLUSTER_VERSION = b"clusterVersion"
CONF_STATE = b"confState"
CONSISTENT_INDEX = b"consistent_index"
FINISHED_COMPACTION = b"finishedCompactRev"
SCHEDULED_COMPACTION = b"scheduledCompactRev"
# Only petcd writes this key. etcd ignores it, and keeps it in its own snapshots.
SKIPPED_REVISIONS = b"petcdSkippedRevisions"
STORAGE_VERSION = b"storageVersion"
TERM = b"term"

DELETION_MARK = b"t"

_REVISION = Struct(">qcq")


class Version(NamedTuple):
    """A record of the KEY bucket. `place` is etcd's sub-revision. A deletion's `kv` is a key."""

    revision: int
    place: int
    deleted: bool
    kv: KeyValue


def revision_key(revision: int, place: int = 0) -> bytes:
    return _REVISION.pack(revision, b"_", place)


def parse_revision(key: bytes) -> tuple[int, int]:
    if len(key) == _REVISION.size:
        revision, separator, place = _REVISION.unpack(key)
        if separator == b"_" and revision >= 0 and 0 <= place < 2**31:
            return revision, place
    raise BadSnapshot(f"{key[:32].hex()} stands where a revision should")


def parse_version(key: bytes, value: bytes) -> Version:
    """`kv` is empty in the record that `etcdutl snapshot restore --bump-revision` leaves."""
    # A sound put takes this way, which saves a restore two calls for each record.
    if len(key) == _REVISION.size:
        (revision, separator, place), kv = _REVISION.unpack(key), KeyValue.FromString(value)
        is_whole = kv.mod_revision == revision >= kv.create_revision > 0 and kv.version > 0
        if is_whole and separator == b"_" and 0 <= place < 2**31 and revision > 1 and kv.key:
            return tuple.__new__(Version, (revision, place, False, kv))
    deleted = key[_REVISION.size :] == DELETION_MARK
    revision, place = parse_revision(key[:-1] if deleted else key)
    kv = KeyValue.FromString(value)
    whole = deleted or (kv.mod_revision == revision >= kv.create_revision > 0 and kv.version > 0)
    if value and not (kv.key and whole and revision > 1):
        raise BadSnapshot(f"the record of revision {revision} is not a version of a key")
    return Version(revision, place, deleted, kv)
