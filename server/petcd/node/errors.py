"""The errors with which a member stops itself."""

_REJOIN = "remove the member, add a new one, and start that on an empty data-dir"
_KEEP = (
    "To go on from this member's data instead, stop the others for good and start it once with "
    "--force-new-cluster"
)


class MemberError(Exception):
    """The member cannot start, or cannot go on."""


class Removed(MemberError):
    def __init__(self) -> None:
        super().__init__(
            "the member has been permanently removed from the cluster, by `member remove` or by "
            "force-new-cluster on another. To use this host again, empty its data-dir and add it "
            f"as a new member. {_KEEP}"
        )


class NoPlace(MemberError):
    """Discovery has found the cluster full."""


class LostData(MemberError):
    def __init__(self, member_id: int) -> None:
        super().__init__(
            f"member {member_id:x} has already been bootstrapped, with another data directory. "
            "It may have voted and acknowledged writes that this one lacks, so it cannot come "
            f"back: {_REJOIN}"
        )


class NotRestored(MemberError):
    def __init__(self, peer: int) -> None:
        super().__init__(
            f"member {peer:x} was restored from a snapshot, and this member was founded empty. "
            "Empty its data-dir, then restore the same snapshot there, or start it to have it join"
        )


class RolledBack(MemberError):
    def __init__(self, member_id: int, witness: int) -> None:
        super().__init__(
            f"the data-dir of member {member_id:x} has been rolled back to an older copy, or has "
            f"lost synced writes: member {witness:x} has seen newer data of it. It may have voted "
            f"and acknowledged writes that this copy lacks, so it cannot come back: {_REJOIN}. "
            f"{_KEEP}"
        )


class RejectedByMajority(MemberError):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(
            f"a majority of the cluster goes on without this member's data: {reason}. "
            f"The data-dir is intact. To rejoin, {_REJOIN}. {_KEEP}"
        )
