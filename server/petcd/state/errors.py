"""The errors of the state machine that etcd does not have."""

from petcd.api import errors


class Refused(errors.Status):
    """The state does not allow a change."""

    def __init__(self, cause: str) -> None:
        super().__init__(errors.Code.FAILED_PRECONDITION, f"petcd: {cause}")
