"""Whether a caller may do something. Call these only while auth is enabled."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from petcd.api import errors, tenants
from petcd.api.pb import state_pb2
from petcd.api.pb.rpc_pb2 import DeleteRangeRequest, LeaseRevokeRequest, PutRequest, TxnRequest
from petcd.rare_paths import mark
from petcd.state.auth.rights import EVERYTHING, Coverage, Rights
from petcd.state.auth.store import ROOT, AuthStore

# Other operations come from the members themselves, or are checked before they are proposed.
CHECKED_WHEN_APPLIED = frozenset(
    {
        state_pb2.PUT,
        state_pb2.DELETE_RANGE,
        state_pb2.TXN,
        state_pb2.LEASE_REVOKE,
        state_pb2.AUTH_CHANGE,
    }
)

# Gives the keys that are attached to a lease, or none if there is no such lease.
LeaseKeys = Callable[[int], Iterable[bytes]]


class Caller(NamedTuple):
    user: str
    # The auth revision at which its credentials were accepted.
    revision: int


ANONYMOUS = Caller("", 0)


def require_signed_in(auth: AuthStore, caller: Caller) -> None:
    """For requests that touch no key. As in etcd, later changes to other users do not matter."""
    if not caller.user:
        raise errors.UserEmpty
    if caller.user not in auth.users:
        raise errors.PermissionDenied
    # A JWT cannot be taken back, but must be of no use once the password behind it has changed.
    if caller.revision < auth.password_since.get(caller.user, 0):
        raise errors.AuthOldRevision


def require_user(auth: AuthStore, caller: Caller) -> Rights:
    """For requests that touch keys. The caller's token must be from the current auth revision."""
    if not caller.user:
        raise errors.UserEmpty
    if caller.revision < auth.revision:
        mark("auth: a request is stamped with old rights")
        raise errors.AuthOldRevision
    if caller.user not in auth.users:
        raise errors.PermissionDenied
    return auth.rights_of(auth.users[caller.user])


def require_root(auth: AuthStore, caller: Caller) -> None:
    if not caller.user:
        raise errors.UserEmpty
    if ROOT not in auth.user(caller.user).roles:
        raise errors.PermissionDenied
    require_signed_in(auth, caller)


def is_shut_out(auth: AuthStore, common_name: str) -> bool:
    """Whether this is a certificate of an EtcdTenant that nothing confines. Auth may be disabled.

    It outlasts its tenant, and must not open everything in a cluster of the same CA without auth.
    """
    is_managed = common_name.startswith(tenants.MANAGED_USER_PREFIX)
    return is_managed and not (auth.enabled and common_name in auth.tenants)


def require(coverage: Coverage, key: bytes, range_end: bytes = b"") -> None:
    if not coverage.covers(key, range_end):
        raise errors.PermissionDenied


def require_lease(auth: AuthStore, caller: Caller, keys: Iterable[bytes], *, write: bool) -> None:
    require_signed_in(auth, caller)
    if ROOT not in auth.users[caller.user].roles and (listed := list(keys)):
        rights = require_user(auth, caller)
        _require_each(rights.write if write else rights.read, listed)


def _require_each(coverage: Coverage, keys: list[bytes]) -> None:
    # A lease can have very many keys, and one grant usually spans them all.
    if keys and not coverage.covers(min(keys), max(keys) + b"\0"):
        for key in keys:
            require(coverage, key)


def require_put(rights: Rights, request: PutRequest, lease_keys: LeaseKeys) -> None:
    require(rights.write, request.key)
    if request.prev_kv:
        require(rights.read, request.key)
    if request.lease and rights is not EVERYTHING:
        _require_each(rights.write, list(lease_keys(request.lease)))


def require_delete(rights: Rights, request: DeleteRangeRequest) -> None:
    require(rights.write, request.key, request.range_end)
    if request.prev_kv:
        require(rights.read, request.key, request.range_end)


def require_txn(rights: Rights, request: TxnRequest, lease_keys: LeaseKeys) -> None:
    """Checks both branches, whichever would run."""
    if rights is EVERYTHING:
        return
    for compare in request.compare:
        require(rights.read, compare.key, compare.range_end)
    for op in (*request.success, *request.failure):
        kind = op.WhichOneof("request")
        if kind == "request_range":
            require(rights.read, op.request_range.key, op.request_range.range_end)
        elif kind == "request_put":
            require_put(rights, op.request_put, lease_keys)
        elif kind == "request_delete_range":
            require_delete(rights, op.request_delete_range)
        elif kind == "request_txn":
            require_txn(rights, op.request_txn, lease_keys)


def require_operation(
    auth: AuthStore, lease_keys: LeaseKeys, caller: Caller, operation: int, request: bytes
) -> None:
    """Checks a request from the log as it is applied, so every member decides alike."""
    if operation == state_pb2.AUTH_CHANGE:
        require_root(auth, caller)
        return
    if operation == state_pb2.LEASE_REVOKE:
        keys = lease_keys(LeaseRevokeRequest.FromString(request).ID)
        require_lease(auth, caller, keys, write=True)
        return
    rights = require_user(auth, caller)
    if operation == state_pb2.PUT:
        require_put(rights, PutRequest.FromString(request), lease_keys)
    elif operation == state_pb2.DELETE_RANGE:
        require_delete(rights, DeleteRangeRequest.FromString(request))
    else:
        require_txn(rights, TxnRequest.FromString(request), _once_each(lease_keys))


def _once_each(lease_keys: LeaseKeys) -> LeaseKeys:
    """Many puts of a Txn may name one lease, whose many keys need to be checked only once."""
    seen: set[int] = set()

    def unseen_keys(lease: int) -> Iterable[bytes]:
        if lease in seen:
            return ()
        seen.add(lease)
        return lease_keys(lease)

    return unseen_keys
