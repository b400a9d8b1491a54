"""Which leases are a tenant's.

A lease has no owner in etcd's data model. So the ID of a tenant's lease is made of random bits and
a digest of those bits and the tenant's name. Any member can check that, and it outlasts snapshots,
backups and standbys. The digest needs no secret, since a tenant cannot choose an ID.
"""

from hashlib import blake2s
from random import Random

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.pb.rpc_pb2 import LeaseRevokeRequest, PutRequest, TxnRequest
from petcd.api.txn_puts import puts_of
from petcd.state.auth.checks import LeaseKeys
from petcd.state.auth.rights import Rights

_DIGEST_BITS = 32


def new_id(tenant: str, rng: Random) -> int:
    return _id_of(tenant, rng.randrange(1 << 28, 1 << 31))


def _id_of(tenant: str, random_bits: int) -> int:
    digest = blake2s(b"%d %s" % (random_bits, tenant.encode()), digest_size=_DIGEST_BITS // 8)
    return random_bits << _DIGEST_BITS | int.from_bytes(digest.digest())


def is_own(rights: Rights, lease: int, lease_keys: LeaseKeys) -> bool:
    """Whether the lease was granted to the tenant, or holds keys and the tenant may write them all.

    The second rule lets a user keep the leases that it had before it became a tenant.
    """
    if lease == _id_of(rights.tenant, lease >> _DIGEST_BITS):
        return True
    has_keys = False
    for key in lease_keys(lease):
        if not rights.write.covers(key, b""):
            return False
        has_keys = True
    return has_keys


def require_own(rights: Rights, lease_keys: LeaseKeys, request: Message | None) -> None:
    """Refuses a write that names another's lease, whether or not that lease exists."""
    for lease in named_by(request):
        if not is_own(rights, lease, lease_keys):
            raise errors.LeaseNotFound


def named_by(request: Message | None) -> set[int]:
    leases: set[int] = set()
    if isinstance(request, PutRequest):
        leases = {request.lease}
    elif isinstance(request, TxnRequest):
        leases = {put.lease for put in puts_of(request)}
    elif isinstance(request, LeaseRevokeRequest):
        leases = {request.ID}
    leases.discard(0)
    return leases
