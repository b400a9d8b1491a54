"""What a leader knows of one follower, and how much it may send there."""

from collections import deque
from enum import Enum, auto

MAX_INFLIGHT_MESSAGES = 256
MAX_INFLIGHT_BYTES = 16 << 20
# A follower answers nothing during the syncs that open a snapshot, so while it is sent one, it
# counts as active for this many election timeouts.
SNAPSHOT_SILENCE_TIMEOUTS = 5


class ProgressState(Enum):
    # The leader is looking for the last entry that the logs share, one append at a time.
    PROBE = auto()
    # The logs match, so appends are sent without waiting for replies (thesis §10.2.2).
    REPLICATE = auto()
    # The follower needs entries that were compacted. It gets no append until the snapshot is sent.
    SNAPSHOT = auto()


class Progress:
    def __init__(self, next_index: int) -> None:
        self.state = ProgressState.PROBE
        # The paper's matchIndex and nextIndex: the last entry that the follower is known to have
        # synced, and the first one that is yet to be sent.
        self.match = 0
        self.next = next_index
        # `match` as it was at the last tick, to notice that it has stopped moving.
        self.match_at_tick = 0
        # The ticks until the next probe may be sent.
        self.pause_ticks = 0
        # The ticks since it last answered, or None if it has not answered in this term.
        self.silent_ticks: int | None = None
        # The highest commit index that it was sent.
        self.sent_commit = 0
        # It has said that no client of its own is waiting for the commit index to rise.
        self.defer_commit = False
        # The latest round of `ReadOnly` whose heartbeat it has answered.
        self.read_round = 0
        # While it catches up from a snapshot, the entries after this index should not be compacted,
        # or it would need another snapshot straight away.
        self.retain_after: int | None = None
        # The last index and the size of each append that is not yet acknowledged.
        self._inflights: deque[tuple[int, int]] = deque()
        self._inflight_bytes = 0

    @property
    def can_send(self) -> bool:
        if self.state is ProgressState.REPLICATE:
            return (
                len(self._inflights) < MAX_INFLIGHT_MESSAGES
                and self._inflight_bytes < MAX_INFLIGHT_BYTES
            )
        return self.state is ProgressState.PROBE and not self.pause_ticks

    def heard_within(self, ticks: int) -> bool:
        return self.silent_ticks is not None and self.silent_ticks <= ticks

    def is_active(self, election_ticks: int) -> bool:
        """Whether it counts towards the quorum that a leader needs in order to stay one."""
        timeouts = SNAPSHOT_SILENCE_TIMEOUTS if self.state is ProgressState.SNAPSHOT else 1
        return self.heard_within(timeouts * election_ticks)

    def become(self, state: ProgressState, next_index: int, pause_ticks: int = 0) -> None:
        self.state = state
        self.next = max(next_index, self.match + 1)
        self.pause_ticks = pause_ticks
        self._inflights.clear()
        self._inflight_bytes = 0

    def sent(self, last_index: int, size_bytes: int) -> None:
        if self.state is ProgressState.PROBE:
            self.pause_ticks = 1
        else:
            assert self.match < self.next <= last_index, (self.match, self.next, last_index)
            self.next = last_index + 1
            self._inflights.append((last_index, size_bytes))
            self._inflight_bytes += size_bytes

    def acknowledged(self, index: int) -> None:
        # Replies can be late or repeated, so neither index ever goes back.
        if index > self.match:
            self.match = index
        if index >= self.next:
            self.next = index + 1
        while self._inflights and self._inflights[0][0] <= index:
            self._inflight_bytes -= self._inflights.popleft()[1]
        assert self._inflights or not self._inflight_bytes, self._inflight_bytes
