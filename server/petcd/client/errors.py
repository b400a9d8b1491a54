"""The client's own errors."""

from petcd.api import errors
from petcd.api.errors import Code, EtcdError


class _Explained(EtcdError):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Unavailable(_Explained):
    """No member served the call in time. It is safe to make again, even if it is a write."""

    code = Code.UNAVAILABLE


class OutcomeUnknown(_Explained):
    """A write was sent and no answer came. It may have been applied, and may yet be."""

    code = Code.UNKNOWN


class LeaseLost(_Explained):
    """A lease, or the lock or leadership that rested on it, can no longer be counted on."""

    code = Code.ABORTED


class WatchCompacted(errors.Compacted):
    """Events that a watch had yet to deliver are gone. History starts at `compact_revision`."""

    def __init__(self, compact_revision: int) -> None:
        super().__init__(compact_revision)
        self.compact_revision = compact_revision
        self.message = (
            f"the watch needs events from before revision {compact_revision}, which have been "
            "compacted; read the keys again and watch from there"
        )


def closed() -> EtcdError:
    return Unavailable("the client is closed")
