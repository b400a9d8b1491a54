"""The Lease service."""

import math
from collections import deque

from petcd.api import errors
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.api.pb.peer_pb2 import Question
from petcd.auth import checks
from petcd.lease.table import MAX_TTL_S
from petcd.net.call import Call
from petcd.node.node import Node
from petcd.node.protocols import Then
from petcd.services.access import Access
from petcd.services.admission import Admission

_GRANT_COST_BYTES = 64


class Leases:
    def __init__(self, node: Node, access: Access, admission: Admission) -> None:
        self._access = access
        self._node = node
        self._propose = admission.propose
        # A shorter lease could run out during an ordinary election.
        self._min_ttl_s = math.ceil(1.5 * node.config.election_timeout_s)

    def grant(self, call: Call, encoded: bytes) -> None:
        request = rpc_pb2.LeaseGrantRequest.FromString(encoded)
        if request.TTL > MAX_TTL_S:
            raise errors.LeaseTTLTooLarge
        request.TTL = max(request.TTL, self._min_ttl_s)
        request.ID = request.ID or self._node.runtime.rng.randrange(1 << 60, 1 << 63)
        self._propose(state_pb2.LEASE_GRANT, request.SerializeToString(), call, _GRANT_COST_BYTES)

    def revoke(self, call: Call, encoded: bytes) -> None:
        rpc_pb2.LeaseRevokeRequest.FromString(encoded)
        self._propose(state_pb2.LEASE_REVOKE, encoded, call)

    def time_to_live(self, call: Call, encoded: bytes) -> None:
        rpc_pb2.LeaseTimeToLiveRequest.FromString(encoded)
        self._access.require_signed_in(call)

        def answer(body: bytes) -> None:
            try:
                if self._node.machine.auth.enabled:
                    for key in rpc_pb2.LeaseTimeToLiveResponse.FromString(body).keys:
                        checks.require(self._access.rights(call).read, key)
            except errors.EtcdError as error:
                call.fail(error)
            else:
                call.reply(self._node.header() + body)

        self._node.questions.ask(Question.LEASE_TIME_TO_LIVE, encoded, Then(answer, call.fail))

    def list(self, call: Call, _: bytes) -> None:
        by_id = self._node.machine.leases.by_id
        keys = (key for lease in by_id.values() for key in lease.keys)
        self._access.require_lease(call, keys, write=False)
        leases = [rpc_pb2.LeaseStatus(ID=lease) for lease in by_id]
        body = rpc_pb2.LeaseLeasesResponse(leases=leases).SerializeToString()
        call.reply(self._node.header() + body)


class KeepAliveStream:
    """Renewals overlap, and are answered in the order they came."""

    def __init__(self, node: Node, access: Access, call: Call) -> None:
        self._access = access
        self._node = node
        self._call = call
        # One slot per renewal, filled when the leader has answered.
        self._slots: deque[list[bytes]] = deque()
        self._half_closed = False

    def on_message(self, message: bytes) -> None:
        lease = rpc_pb2.LeaseKeepAliveRequest.FromString(message).ID
        keys = self._node.machine.leases.keys_if_any(lease)
        self._access.require_lease(self._call, keys, write=True)
        slot: list[bytes] = []
        self._slots.append(slot)

        def answered(body: bytes) -> None:
            slot.append(self._node.header() + body)
            self._drain()

        self._node.questions.ask(
            Question.LEASE_KEEP_ALIVE, message, Then(answered, self._call.fail)
        )

    def _drain(self) -> None:
        while self._slots and self._slots[0]:
            self._call.send(self._slots.popleft()[0])
        if self._half_closed and not self._slots:
            self._call.finish()

    def on_half_close(self) -> None:
        self._half_closed = True
        self._drain()

    def on_writable(self) -> None:
        """It sends no more than it is asked for, and the listener bounds that."""

    def on_end(self) -> None:
        self._slots.clear()
