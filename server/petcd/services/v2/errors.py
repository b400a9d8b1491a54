"""The errors of the v2 API. Clients go by `errorCode`, and some by the message."""

from enum import Enum
from http import HTTPStatus

from petcd.api import errors
from petcd.services.guards.interceptor import REFUSALS

# The v3 errors that say that the caller is unknown, or lacks a right.
UNAUTHORIZED = (*REFUSALS, errors.AuthFailed, errors.AuthOldRevision)
INSUFFICIENT_CREDENTIALS = "Insufficient credentials"


class Reason(Enum):
    KEY_NOT_FOUND = 100, 404, "Key not found"
    COMPARE_FAILED = 101, 412, "Compare failed"
    NOT_FILE = 102, 403, "Not a file"
    NOT_DIRECTORY = 104, 400, "Not a directory"
    KEY_EXISTS = 105, 412, "Key already exists"
    ROOT_READ_ONLY = 107, 400, "Root is read only"
    DIRECTORY_NOT_EMPTY = 108, 403, "Directory not empty"
    UNAUTHORIZED = 110, 401, "The request requires user authentication"
    PREV_VALUE_REQUIRED = 201, 400, "PrevValue is Required in POST form"
    TTL_NAN = 202, 400, "The given TTL in POST form is not a number"
    INDEX_NAN = 203, 400, "The given index in POST form is not a number"
    INVALID_FIELD = 209, 400, "Invalid field"
    INVALID_FORM = 210, 400, "Invalid POST form"
    REFRESH_VALUE = 211, 400, "Value provided on refresh"
    REFRESH_TTL_REQUIRED = 212, 400, "A TTL must be provided on refresh"
    RAFT_INTERNAL = 300, 500, "Raft Internal Error"
    INDEX_CLEARED = 401, 400, "The event in requested index is outdated and cleared"

    def __init__(self, error_code: int, status: int, message: str) -> None:
        self.error_code = error_code
        self.status = status
        self.message = message


class KeysError(errors.EtcdError):
    """An error of /v2/keys."""

    code = errors.Code.UNKNOWN

    def __init__(self, reason: Reason, cause: str, index: int = 0) -> None:
        self.reason = reason
        self.message = cause
        self.index = index

    @classmethod
    def of(cls, error: errors.EtcdError) -> "KeysError":
        if isinstance(error, KeysError):
            return error
        if isinstance(error, UNAUTHORIZED):
            return cls(Reason.UNAUTHORIZED, INSUFFICIENT_CREDENTIALS)
        return cls(Reason.RAFT_INTERNAL, error.message)

    def document(self) -> dict[str, object]:
        cause = {"cause": self.message} if self.message else {}
        named = {"errorCode": self.reason.error_code, "message": self.reason.message}
        return {**named, **cause, "index": self.index}


class HttpError(errors.EtcdError):
    """An error of any other route."""

    code = errors.Code.UNKNOWN

    def __init__(self, status: HTTPStatus, message: str) -> None:
        self.status = status
        self.message = message

    @classmethod
    def of(cls, error: errors.EtcdError) -> "HttpError":
        if isinstance(error, HttpError):
            return error
        if isinstance(error, UNAUTHORIZED):
            return cls(HTTPStatus.UNAUTHORIZED, INSUFFICIENT_CREDENTIALS)
        return cls(HTTPStatus.INTERNAL_SERVER_ERROR, error.message)
