"""What every RPC passes before its handler: the leader requirement, and a learner's limits."""

from petcd.api import errors
from petcd.net.call import Call, Stream, StreamHandler, UnaryHandler
from petcd.node.node import Node

_LEADERLESS_ELECTION_TIMEOUTS = 3


def _requires_leader(call: Call) -> bool:
    return call.metadata(b"hasleader") == b"true"


class Gate:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._streams_needing_leader: list[Call] = []
        self._leader_seen_s = node.runtime.now_s()
        node.on_tick.append(self._tick)

    def unary(self, handler: UnaryHandler, *, on_learner: bool = False) -> UnaryHandler:
        raft = self._node.raft

        def gated(call: Call, request: bytes) -> None:
            if not raft.leader or raft.id not in raft.group.voters:
                self._check(call, on_learner)
            handler(call, request)

        return gated

    def stream(self, handler: StreamHandler, *, on_learner: bool = False) -> StreamHandler:
        def gated(call: Call) -> Stream:
            self._check(call, on_learner)
            if _requires_leader(call):
                self._streams_needing_leader.append(call)
            return handler(call)

        return gated

    def _check(self, call: Call, on_learner: bool) -> None:
        if self._node.halted:
            raise errors.Stopped
        if not on_learner and self._node.is_learner:
            raise errors.NotSupportedForLearner
        if not self._node.raft.leader and _requires_leader(call):
            raise errors.NoLeader

    def _tick(self) -> None:
        node = self._node
        now_s = node.runtime.now_s()
        self._streams_needing_leader = [it for it in self._streams_needing_leader if not it.ended]
        patience_s = _LEADERLESS_ELECTION_TIMEOUTS * node.config.election_timeout_s
        if node.raft.leader:
            self._leader_seen_s = now_s
        elif now_s - self._leader_seen_s >= patience_s:
            for call in self._streams_needing_leader:
                call.fail(errors.NoLeader())
