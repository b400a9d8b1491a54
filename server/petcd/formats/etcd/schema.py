"""What etcd keeps in its database, and under which names."""

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.bbolt.pages import Record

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


# A Version's revision, place, key, create revision, version and lease, and its encoded KeyValue.
# A deletion has a version of 0, and is encoded as a watcher gets it.
FlatVersion = tuple[int, int, bytes, int, int, int, bytes]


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
    deleted = key[_REVISION.size :] == DELETION_MARK
    revision, place = parse_revision(key[:-1] if deleted else key)
    kv = KeyValue.FromString(value)
    whole = deleted or (kv.mod_revision == revision >= kv.create_revision > 0 and kv.version > 0)
    if value and not (kv.key and whole and revision > 1):
        raise BadSnapshot(f"the record of revision {revision} is not a version of a key")
    return Version(revision, place, deleted, kv)


def flat_versions(records: Iterator[Record]) -> Iterator[FlatVersion]:
    """Checks each as `parse_version` does. For a sound put it takes half the time."""
    parse, unpack, put_bytes = KeyValue.FromString, _REVISION.unpack, _REVISION.size
    for name, value in records:
        if len(name) == put_bytes:
            revision, separator, place = unpack(name)
            kv = parse(value)
            key, created, number = kv.key, kv.create_revision, kv.version
            is_whole = kv.mod_revision == revision >= created > 0 and number > 0 and key
            if is_whole and separator == b"_" and 0 <= place < 2**31 and revision > 1:
                # The store's readers expect the key and then the create revision, as protobuf
                # orders them. A record that begins so need not be encoded again.
                if len(key) > 0x7F or not value.startswith(b"\x0a%c%b\x10" % (len(key), key)):
                    value = kv.SerializeToString()
                yield revision, place, key, created, number, kv.lease, value
                continue
        # What passes here is a deletion, or the empty record of a bump.
        revision, place, _, kv = parse_version(name, value)
        yield flat_deletion(revision, place, kv.key)


def flat_deletion(revision: int, place: int, key: bytes) -> FlatVersion:
    encoded = KeyValue(key=key, mod_revision=revision).SerializeToString()
    return revision, place, key, 0, 0, 0, encoded


def record_of(version: FlatVersion) -> Record:
    revision, place, key, _, number, _, encoded = version
    if number:
        return revision_key(revision, place), encoded
    return revision_key(revision, place) + DELETION_MARK, KeyValue(key=key).SerializeToString()
