"""What Raft asks of its driver."""

from dataclasses import dataclass

from petcd.api.pb.raft_pb2 import Entry, HardState, Message
from petcd.raft.log import Position

# A message, with the ID of the member that it is for.
Addressed = tuple[int, Message]


@dataclass(slots=True)
class Write:
    """One atomic change to the stored log. The driver syncs it, and then calls `Raft.synced`."""

    hard_state: HardState
    # They replace whatever is stored from the first one's index on.
    entries: list[Entry]
    # If set, the whole log is dropped first, and the received snapshot becomes the state.
    snapshot: Position | None


class Ready:
    """One is made in each turn, and a dataclass with default factories would take twice as long."""

    __slots__ = ("deferred", "messages", "reads", "snapshots", "write")

    def __init__(self) -> None:
        self.write: Write | None = None
        # These may be sent before `write` is synced, since Raft holds back those that must wait.
        self.messages: list[Addressed] = []
        # Pairs of a token from `Raft.read_index` and the index that its read must see applied.
        self.reads: list[tuple[int, int]] = []
        # The followers that need a snapshot. The driver answers with `Raft.report_snapshot`.
        self.snapshots: list[int] = []
        # The leader has left out a message that will most likely not be needed: a commit index, or
        # a heartbeat for a read. The driver soon calls `Leadership.stop_deferring`.
        self.deferred = False
