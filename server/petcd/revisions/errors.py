"""Why a source cannot be followed."""

from petcd.api import errors


class SourceError(errors.Status):
    def __init__(self, cause: str) -> None:
        super().__init__(errors.Code.UNAVAILABLE, cause)


class Unreachable(SourceError):
    """No member of the source serves us: it is down, cut off, or refuses our credentials."""


class Replaced(Unreachable):
    """Another cluster answers at the source's address."""


class Denied(Unreachable):
    """The source is up, but refuses our password, or our user is not root there."""


class Diverged(SourceError):
    """The source has the right cluster ID, but its history is not the one that we have."""


class Restored(Diverged):
    """It has diverged in a way that only a new start of its history explains."""

    def __init__(self, evidence: str) -> None:
        super().__init__(f"{evidence}. It must have been restored or founded anew")


class Overtaken(SourceError):
    """The next revisions cannot be had from a watch, as after a compaction. A snapshot has them."""
