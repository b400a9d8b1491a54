"""This member's copy of the cluster's state, which `Node` moves on and everything else reads."""

from collections.abc import Callable

from petcd.api.encoding import Headers
from petcd.api.pb.state_pb2 import Local, Member
from petcd.raft.core import Raft
from petcd.state.machine import StateMachine


class Replica:
    def __init__(self, local: Local, raft: Raft, machine: StateMachine) -> None:
        self.id = local.member_id
        # What this member stores about itself and its peers. It is not replicated.
        self.local = local
        self.raft = raft
        # A snapshot from the leader replaces it, so do not keep it from one turn to the next.
        self.machine = machine
        self.headers = Headers(local.cluster_id, self.id)
        # The member has stopped or has been removed, and serves no more calls.
        self.halted = False
        self.on_tick: list[Callable[[], None]] = []
        self.on_leader_change: list[Callable[[], None]] = []
        self.on_removed: list[Callable[[], None]] = []
        # Called after entries or a snapshot were applied, if the cluster is or was a standby.
        self.on_standby_applied: list[Callable[[], None]] = []
        # Called when a user may have lost a right, before watchers get any event above the
        # revision that is passed.
        self.on_rights_narrowed: list[Callable[[int], None]] = []

    @property
    def members(self) -> dict[int, Member]:
        """Until its first snapshot, a new member has only the list that it got when it joined."""
        return self.machine.membership.members or {seed.id: seed for seed in self.local.seeds}

    @property
    def is_learner(self) -> bool:
        member = self.members.get(self.id)
        return member is not None and member.learner

    @property
    def has_published(self) -> bool:
        """Whether the cluster has ever applied this member's PUBLISH."""
        listed = self.machine.membership.members.get(self.id)
        return listed is not None and listed.version > 0

    def header(self) -> bytes:
        """The encoded header of a response, at the current revision."""
        return self.headers.at(self.machine.store.revision)
