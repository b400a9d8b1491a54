"""Why a hand-back cannot go on."""

from petcd.revisions.errors import SourceError

RESTORE_ANEW = "Restore it from a new snapshot of this cluster, and hand back again"


class Unfit(SourceError):
    """Trying again will not help, so the attempt is aborted. `check` names what has failed."""

    def __init__(self, check: str, cause: str) -> None:
        super().__init__(cause)
        self.check = check


def own_revision(revision: int) -> Unfit:
    return Unfit(
        "history",
        f"the target's revision {revision} is not this cluster's: it has taken a client's write, "
        "has let a lease expire, or is no copy of this cluster. Keep clients off it. "
        + RESTORE_ANEW,
    )
