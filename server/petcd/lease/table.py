"""The leases that exist and their keys. Replicated, so it knows nothing of time."""

from dataclasses import dataclass, field

from petcd.api import errors
from petcd.api.pb import state_pb2
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import META, StorageError

MAX_TTL_S = 9_000_000_000

_ROWS, _ROWS_END = b"lease/", b"lease0"


@dataclass(slots=True)
class Lease:
    id: int
    ttl_s: int
    keys: set[bytes] = field(default_factory=set)


def _row(lease: int) -> bytes:
    return _ROWS + lease.to_bytes(8, signed=True)


class Leases:
    def __init__(self, buffer: Buffer) -> None:
        self._rows = buffer.tables[META]
        self.by_id: dict[int, Lease] = {}
        start = _ROWS
        while rows := buffer.scan(META, start, _ROWS_END, 1000):
            for _, value in rows:
                stored = state_pb2.Lease.FromString(value)
                self.by_id[stored.id] = Lease(stored.id, stored.ttl)
            start = rows[-1][0] + b"\0"

    def __contains__(self, lease: int) -> bool:
        return lease in self.by_id

    def grant(self, lease: int, ttl_s: int) -> Lease:
        if lease in self.by_id:
            raise errors.LeaseExist
        self._rows[_row(lease)] = state_pb2.Lease(id=lease, ttl=ttl_s).SerializeToString()
        granted = self.by_id[lease] = Lease(lease, ttl_s)
        return granted

    def keys(self, lease: int) -> list[bytes]:
        if lease not in self.by_id:
            raise errors.LeaseNotFound
        return sorted(self.by_id[lease].keys)

    def remove(self, lease: int) -> None:
        del self.by_id[lease]
        self._rows[_row(lease)] = None

    def attach(self, lease: int, key: bytes) -> None:
        if lease not in self.by_id:
            raise StorageError(f"the state has lost lease {lease}, which holds the key {key!r}")
        self.by_id[lease].keys.add(key)

    def detach(self, lease: int, key: bytes) -> None:
        self.by_id[lease].keys.discard(key)
