"""The leases that exist, and their keys. It is replicated, so it has no clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import META, StorageError

MAX_TTL_S = 9_000_000_000
# One slice lists this many leases, or keys of one lease.
SLICE_ITEMS = 5000

# A standby may see a key before the grant of its lease. Until the source has told the TTL, the
# lease has this as its `granted_at`, and a TTL that is long, since a lock must not end early.
PLACEHOLDER = 1 << 63
PLACEHOLDER_TTL_S = 3600

_ROWS = b"lease/"


@dataclass(slots=True)
class Lease:
    id: int
    ttl_s: int
    # The remaining TTL at the last checkpoint, or 0 if there is none.
    remaining_s: int = 0
    granted_at: int = 0
    keys: set[bytes] = field(default_factory=set)

    def encode(self) -> bytes:
        return state_pb2.Lease(
            id=self.id, ttl=self.ttl_s, remaining_ttl=self.remaining_s, granted_at=self.granted_at
        ).SerializeToString()


def _row(lease: int) -> bytes:
    return _ROWS + lease.to_bytes(8, signed=True)


class LeaseTable:
    def __init__(self, buffer: Buffer) -> None:
        self._rows = buffer.tables[META]
        stored = map(state_pb2.Lease.FromString, buffer.values_under(META, _ROWS))
        self.by_id = {it.id: Lease(it.id, it.ttl, it.remaining_ttl, it.granted_at) for it in stored}

    def __contains__(self, lease: int) -> bool:
        return lease in self.by_id

    def grant(self, lease: int, ttl_s: int, index: int = 0) -> None:
        if lease in self.by_id:
            raise errors.LeaseExist
        self.by_id[lease] = Lease(lease, ttl_s, granted_at=index)
        self.checkpoint(lease, 0)

    def mirror(self, lease_id: int, ttl_s: int, granted_at: int = 0) -> None:
        """Grants a lease that a standby's source has, or corrects what is known of it."""
        lease = self.by_id.setdefault(lease_id, Lease(lease_id, ttl_s))
        lease.ttl_s, lease.granted_at = ttl_s, granted_at
        self.checkpoint(lease_id, 0)

    def checkpoint(self, lease_id: int, remaining_s: int) -> None:
        if lease := self.by_id.get(lease_id):
            lease.remaining_s = remaining_s
            self._rows[_row(lease_id)] = lease.encode()

    def keys_if_any(self, lease: int) -> Iterable[bytes]:
        return self.by_id[lease].keys if lease in self.by_id else ()

    def remove(self, lease: int) -> None:
        assert not self.by_id[lease].keys, f"lease {lease} still has keys"
        del self.by_id[lease]
        self._rows[_row(lease)] = None

    def attach(self, lease: int, key: bytes) -> None:
        if lease not in self.by_id:
            raise StorageError(f"the state has lost lease {lease}, which holds the key {key!r}")
        self.by_id[lease].keys.add(key)

    def detach(self, lease: int, key: bytes) -> None:
        self.by_id[lease].keys.discard(key)
