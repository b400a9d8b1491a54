"""The whole state as of one moment, as the buckets of an etcd database."""

import hashlib
import heapq
import json
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice

from petcd.api.pb import auth_pb2, state_pb2
from petcd.formats.bbolt import writer
from petcd.formats.bbolt.pages import Meta
from petcd.formats.checksum import crc32c
from petcd.formats.etcd import schema
from petcd.state.auth.store import ROLES_PREFIX, USERS_PREFIX
from petcd.state.machine import StateMachine
from petcd.state.mvcc.view import HistoryView
from petcd.state.quotas import QUOTAS_PREFIX
from petcd.storage.protocols import META, Row

# For each bucket, the prefix that turns etcd's key into petcd's. The values are the same.
ROW_PREFIXES = {
    schema.LEASES: b"lease/",
    schema.QUOTAS: QUOTAS_PREFIX,
    schema.ROLES: ROLES_PREFIX,
    schema.USERS: USERS_PREFIX,
}

# Nothing in the file is newer than this, and etcd 3.5 refuses a cluster that says more. etcd 3.6
# knows such a file by its having a term and a confState but no storageVersion, and upgrades it.
_CLUSTER_VERSION = b"3.5.0"
_SLICE_ROWS = 1000


class Export:
    """It holds back compaction until it is closed."""

    def __init__(self, machine: StateMachine) -> None:
        self.revision = machine.store.revision
        self._history = HistoryView(machine.store, self.revision)
        # etcd takes its revision from its last record, and a skip makes none. This one has the
        # form that `etcdutl snapshot restore --bump-revision` leaves.
        store = machine.store
        unrecorded = store.skips.end_of(self.revision - 1) > max(store.compacted, 0)
        self._last_records = [(schema.revision_key(self.revision), b"")] if unrecorded else []
        self._leases = list(machine.leases.by_id.values())
        self._lease_runs: list[list[Row]] = []
        self._small = _cluster_buckets(machine) | _auth_buckets(machine)

    def close(self) -> None:
        self._history.close()

    def file(self) -> Iterator[tuple[bytes, int]]:
        """The snapshot file in parts, some empty, each with the database bytes that follow it."""
        for _ in self._encode_leases():
            yield b"", 0
        # The file's head states its size and root page, so a first pass only measures it.
        first_pass = writer.body(self._buckets())
        try:
            while True:
                next(first_pass)
                yield b"", 0
        except StopIteration as stopped:
            meta: Meta = stopped.value
        head = writer.head(meta)
        digest, remaining_bytes = hashlib.sha256(head), meta.size_bytes - len(head)
        yield head, remaining_bytes
        for part in writer.body(self._buckets()):
            digest.update(part)
            remaining_bytes -= len(part)
            yield part, remaining_bytes
        assert not remaining_bytes, "the view changed between two readings"
        yield digest.digest(), 0

    def hash(self) -> Generator[None, None, int]:
        """What Maintenance.Hash gives. It omits the applied index, which every entry changes."""
        yield from self._encode_leases()
        checksum = 0
        for name, batches in sorted(self._buckets().items()):
            checksum = crc32c(name, checksum)
            for batch in batches if name != schema.META else ():
                checksum = crc32c(b"".join(chain.from_iterable(batch)), checksum)
                yield
        return checksum

    def _encode_leases(self) -> Iterator[None]:
        """Encodes them into short sorted runs, since there can be too many to sort in one slice."""
        while leases := self._leases[-_SLICE_ROWS:]:
            del self._leases[-_SLICE_ROWS:]
            stored = (
                state_pb2.Lease(id=it.id, ttl=it.ttl_s, remaining_ttl=it.remaining_s)
                for it in leases
            )
            self._lease_runs.append(
                sorted((it.id.to_bytes(8, signed=True), it.SerializeToString()) for it in stored)
            )
            yield

    def _buckets(self) -> dict[bytes, Iterable[list[Row]]]:
        leases = heapq.merge(*self._lease_runs)
        return {
            **{name: [sorted(rows.items())] for name, rows in self._small.items()},
            schema.KEY: chain(self._history.records(), [self._last_records]),
            schema.LEASES: iter(lambda: list(islice(leases, _SLICE_ROWS)), []),
        }


def _cluster_buckets(machine: StateMachine) -> dict[bytes, dict[bytes, bytes]]:
    membership, compacted = machine.membership, machine.store.compacted
    conf_state = {
        "voters": sorted(membership.group.voters),
        "learners": sorted(membership.group.learners),
        "auto_leave": False,
    }
    meta = {
        schema.CONSISTENT_INDEX: machine.applied.index.to_bytes(8),
        schema.TERM: machine.applied.term.to_bytes(8),
        schema.CONF_STATE: json.dumps(conf_state).encode(),
    }
    if compacted >= 0:
        mark = schema.revision_key(compacted)
        meta |= {schema.SCHEDULED_COMPACTION: mark, schema.FINISHED_COMPACTION: mark}
    if machine.store.skips.ranges:
        meta[schema.SKIPPED_REVISIONS] = machine.store.skips.encode()
    return {
        schema.META: meta,
        schema.CLUSTER: {schema.CLUSTER_VERSION: _CLUSTER_VERSION},
        schema.MEMBERS: {b"%x" % it.id: _member(it) for it in membership.members.values()},
        schema.REMOVED_MEMBERS: {b"%x" % member: b"removed" for member in membership.removed},
        schema.ALARMS: {alarm.SerializeToString(): b"" for alarm in membership.list_alarms()},
    }


def _member(member: state_pb2.Member) -> bytes:
    fields = {
        "id": member.id,
        "peerURLs": list(member.peer_urls),
        "isLearner": member.learner,
        "name": member.name,
        "clientURLs": list(member.client_urls),
    }
    return json.dumps(fields).encode()


def _auth_buckets(machine: StateMachine) -> dict[bytes, dict[bytes, bytes]]:
    status = {
        schema.AUTH_ENABLED: bytes([machine.auth.enabled]),
        schema.AUTH_REVISION: machine.auth.revision.to_bytes(8),
    }
    buckets = {schema.AUTH: status}
    for name, kind in ((schema.USERS, auth_pb2.User), (schema.ROLES, auth_pb2.Role)):
        stored = machine.buffer.values_under(META, ROW_PREFIXES[name])
        buckets[name] = {kind.FromString(it).name: it for it in stored}
    if quotas := machine.quotas.listed():
        buckets[schema.QUOTAS] = {it.prefix: it.SerializeToString() for it in quotas}
    return buckets
