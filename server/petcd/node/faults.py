"""Why a member stops of its own accord."""


class MemberError(Exception):
    """The member cannot start, or cannot go on."""


class Removed(MemberError):
    def __init__(self) -> None:
        super().__init__(
            "the member has been permanently removed from the cluster. "
            "To use this host again, empty its data-dir and add it as a new member"
        )


class LostData(MemberError):
    def __init__(self, member_id: int) -> None:
        super().__init__(
            f"member {member_id:x} has already been bootstrapped, with another data directory. "
            "It may have voted and acknowledged writes that this one lacks, so it cannot come "
            "back: remove the member, add a new one, and start that on an empty data-dir"
        )
