"""The errors of etcd's API.

Clients recognise an error by its exact text and decide whether to retry by its code, so both are
part of the wire contract. The list is etcd's: it has some that petcd never sends, so that
`from_status` can tell etcd's own answers from a broken connection.
"""

from enum import IntEnum

# With the code Unavailable, this says that a call had no effect. It is the only error after which
# etcd's Go client sends a write again.
NOT_PASSED_ON = "there is no connection available"


class Code(IntEnum):
    """A gRPC status code."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class EtcdError(Exception):
    """A call that ended with a status other than OK."""

    code: Code
    message: str

    def __str__(self) -> str:
        return self.message


class Status(EtcdError):
    """An error that has no class of its own."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


class EmptyKey(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: key is not provided"


class KeyNotFound(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: key not found"


class ValueProvided(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: value is provided"


class LeaseProvided(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: lease is provided"


class TooManyOps(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: too many operations in txn request"


class DuplicateKey(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: duplicate key given in txn request"


class InvalidClientAPIVersion(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: invalid client api version"


class InvalidSortOption(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: invalid sort option"


class Compacted(EtcdError):
    code = Code.OUT_OF_RANGE
    message = "etcdserver: mvcc: required revision has been compacted"


class FutureRev(EtcdError):
    code = Code.OUT_OF_RANGE
    message = "etcdserver: mvcc: required revision is a future revision"


class NoSpace(EtcdError):
    code = Code.RESOURCE_EXHAUSTED
    message = "etcdserver: mvcc: database space exceeded"


class LeaseNotFound(EtcdError):
    code = Code.NOT_FOUND
    message = "etcdserver: requested lease not found"


class LeaseExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: lease already exists"


class LeaseTTLTooLarge(EtcdError):
    code = Code.OUT_OF_RANGE
    message = "etcdserver: too large lease TTL"


class WatchCanceled(EtcdError):
    code = Code.CANCELLED
    message = "etcdserver: watch canceled"


class MemberExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: member ID already exist"


class PeerURLExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: Peer URLs already exists"


class MemberNotEnoughStarted(EtcdError):
    code = Code.UNKNOWN  # etcd declares FAILED_PRECONDITION for it, but sends this
    message = "etcdserver: re-configuration failed due to not enough started members"


class MemberBadURLs(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: given member URLs are invalid"


class MemberNotFound(EtcdError):
    code = Code.NOT_FOUND
    message = "etcdserver: member not found"


class MemberNotLearner(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: can only promote a learner member"


class LearnerNotReady(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: can only promote a learner member which is in sync with leader"


class TooManyLearners(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: too many learner members in cluster"


class ClusterIDMismatch(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: cluster ID mismatch"


class RequestTooLarge(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: request is too large"


class RequestTooManyRequests(EtcdError):
    code = Code.UNKNOWN  # etcd declares RESOURCE_EXHAUSTED for it, but sends this
    message = "etcdserver: too many requests"


class RootUserNotExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: root user does not exist"


class RootRoleNotExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: root user does not have root role"


class UserAlreadyExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: user name already exists"


class UserEmpty(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: user name is empty"


class UserNotFound(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: user name not found"


class RoleAlreadyExist(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: role name already exists"


class RoleNotFound(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: role name not found"


class RoleEmpty(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: role name is empty"


class AuthFailed(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: authentication failed, invalid user ID or password"


class PermissionNotGiven(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: permission not given"


class PermissionDenied(EtcdError):
    code = Code.PERMISSION_DENIED
    message = "etcdserver: permission denied"


class RoleNotGranted(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: role is not granted to the user"


class PermissionNotGranted(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: permission is not granted to the role"


class AuthNotEnabled(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: authentication is not enabled"


class InvalidAuthToken(EtcdError):
    code = Code.UNAUTHENTICATED
    message = "etcdserver: invalid auth token"


class InvalidAuthMgmt(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: invalid auth management"


class AuthOldRevision(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: revision of auth store is old"


class NoLeader(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: no leader"


class NotLeader(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: not leader"


class LeaderChanged(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: leader changed"


class NotCapable(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: not capable"


class Stopped(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: server stopped"


class Timeout(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: request timed out"


class TimeoutDueToLeaderFail(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: request timed out, possibly due to previous leader failure"


class TimeoutDueToConnectionLost(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: request timed out, possibly due to connection lost"


class TimeoutWaitAppliedIndex(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: request timed out, waiting for the applied index took too long"


class Unhealthy(EtcdError):
    code = Code.UNAVAILABLE
    message = "etcdserver: unhealthy cluster"


class Corrupt(EtcdError):
    code = Code.DATA_LOSS
    message = "etcdserver: corrupt cluster"


class NotSupportedForLearner(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: rpc not supported for learner"


class BadLeaderTransferee(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: bad leader transferee"


class WrongDowngradeVersionFormat(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: wrong downgrade target version format"


class InvalidDowngradeTargetVersion(EtcdError):
    code = Code.INVALID_ARGUMENT
    message = "etcdserver: invalid downgrade target version"


class ClusterVersionUnavailable(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: cluster version not found during downgrade"


class DowngradeInProcess(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: cluster has a downgrade job in progress"


class NoInflightDowngrade(EtcdError):
    code = Code.FAILED_PRECONDITION
    message = "etcdserver: no inflight downgrade job"


class Canceled(EtcdError):
    code = Code.CANCELLED
    message = "etcdserver: request canceled"


class DeadlineExceeded(EtcdError):
    code = Code.DEADLINE_EXCEEDED
    message = "etcdserver: context deadline exceeded"


_BY_MESSAGE = {kind.message: kind for kind in EtcdError.__subclasses__() if kind is not Status}


def malformed_request(cause: Exception) -> EtcdError:
    return Status(Code.INTERNAL, f"grpc: error unmarshalling request: {cause}")


def request_too_long(size_bytes: int, max_bytes: int) -> EtcdError:
    message = f"grpc: received message larger than max ({size_bytes} vs. {max_bytes})"
    return Status(Code.RESOURCE_EXHAUSTED, message)


def response_too_long(size_bytes: int, max_bytes: int, advice: str = "") -> EtcdError:
    message = f"grpc: trying to send message larger than max ({size_bytes} vs. {max_bytes})"
    return Status(Code.RESOURCE_EXHAUSTED, f"{message}; {advice}" if advice else message)


def from_status(code: int, message: str) -> EtcdError:
    """The error that a received status stands for.

    The text picks the class, since etcd's releases differ in the codes that they send with it.
    """
    received = Code(code) if 0 <= code <= max(Code) else Code.UNKNOWN
    kind = _BY_MESSAGE.get(message)
    if kind is None:
        return Status(received, message)
    error = kind()
    error.code = received
    return error
