"""Which of a server's errors allow a call to be made again."""

from enum import Enum, auto

from petcd.api import errors
from petcd.api.errors import Code, EtcdError


class FailureKind(Enum):
    """What a failed attempt says about trying again."""

    FINAL = auto()  # Any member would give the same error.
    STALE_TOKEN = auto()  # It was not executed. Sign in again.
    BUSY = auto()  # It was not executed. The same member may take it later.
    WRONG_MEMBER = auto()  # It was not executed. Another member may take it.
    INCONCLUSIVE = auto()  # It may have been executed.


_FAILURE_KINDS: dict[type[EtcdError], FailureKind] = {
    errors.InvalidAuthToken: FailureKind.STALE_TOKEN,
    errors.AuthOldRevision: FailureKind.STALE_TOKEN,
    errors.UserEmpty: FailureKind.STALE_TOKEN,
    errors.RequestTooManyRequests: FailureKind.BUSY,
    errors.NoLeader: FailureKind.WRONG_MEMBER,
    errors.NotLeader: FailureKind.WRONG_MEMBER,
    errors.NotSupportedForLearner: FailureKind.WRONG_MEMBER,
    # These two have an inconclusive code, but they are deliberate refusals.
    errors.Unhealthy: FailureKind.FINAL,
    errors.MemberNotEnoughStarted: FailureKind.FINAL,
}
_INCONCLUSIVE_CODES = (
    Code.UNAVAILABLE,
    Code.DEADLINE_EXCEEDED,
    Code.CANCELLED,
    Code.UNKNOWN,
    Code.INTERNAL,
)
# etcd 3.5 sends these internal errors untranslated, all with the code UNKNOWN.
_INNER_TEXTS: dict[str, type[EtcdError]] = {
    "auth: invalid auth token": errors.InvalidAuthToken,
    "auth: revision in header is old": errors.AuthOldRevision,
    "auth: user name is empty": errors.UserEmpty,
    "auth: permission denied": errors.PermissionDenied,
    "raft proposal dropped": errors.NoLeader,
}


def classify(error: EtcdError) -> tuple[EtcdError, FailureKind]:
    """Returns the error in its proper class, and what it says about trying again."""
    if kind := _INNER_TEXTS.get(error.message):
        error = kind()
    if error.message == errors.NOT_PASSED_ON:
        return error, FailureKind.WRONG_MEMBER
    by_code = FailureKind.INCONCLUSIVE if error.code in _INCONCLUSIVE_CODES else FailureKind.FINAL
    return error, _FAILURE_KINDS.get(type(error), by_code)
