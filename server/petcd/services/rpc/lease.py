"""The Lease service."""

import math
from collections import deque
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.api.pb.peer_pb2 import Question
from petcd.config.settings import Config
from petcd.net.call import Call, Stream
from petcd.node.peers.peer_rpc import PeerRpc
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.services.guards.access import Access, StreamCaller
from petcd.services.guards.admission import Admission
from petcd.services.guards.relay import Relay
from petcd.services.rpc.long_reads import LongReads
from petcd.state.auth import checks
from petcd.state.lease.table import MAX_TTL_S, SLICE_ITEMS
from petcd.state.slices import Sliced
from petcd.state.waiter import Callbacks

_GRANT_COST_BYTES = 64
_BYTES_PER_EFFORT = 200


@dataclass(eq=False, repr=False)
class LeaseService:
    _config: Config
    _replica: Replica
    _peer_rpc: PeerRpc
    _long_reads: LongReads
    _runtime: Runtime
    _access: Access
    _admission: Admission
    _relay: Relay

    def grant(self, call: Call, encoded: bytes) -> None:
        request = rpc_pb2.LeaseGrantRequest.FromString(encoded)
        if request.TTL > MAX_TTL_S:
            raise errors.LeaseTTLTooLarge
        # A shorter lease could run out during an ordinary election.
        request.TTL = max(request.TTL, math.ceil(1.5 * self._config.election_timeout_s))
        request.ID = request.ID or self._runtime.rng.randrange(1 << 60, 1 << 63)
        self._admission.propose(
            state_pb2.LEASE_GRANT, request.SerializeToString(), call, _GRANT_COST_BYTES
        )

    def revoke(self, call: Call, encoded: bytes) -> None:
        rpc_pb2.LeaseRevokeRequest.FromString(encoded)
        self._admission.propose(state_pb2.LEASE_REVOKE, encoded, call)

    def time_to_live(self, call: Call, encoded: bytes) -> None:
        rpc_pb2.LeaseTimeToLiveRequest.FromString(encoded)
        self._access.require_signed_in(call)

        def check(body: bytes) -> Sliced:
            keys = rpc_pb2.LeaseTimeToLiveResponse.FromString(body).keys
            for start in range(0, len(keys), SLICE_ITEMS):
                if start:
                    yield
                readable = self._access.rights(call).read
                for key in keys[start : start + SLICE_ITEMS]:
                    checks.require(readable, key)
            return [body]

        def answer(body: bytes) -> None:
            if not self._replica.machine.auth.enabled:
                call.reply(self._replica.header() + body)
                return
            try:
                self._long_reads.serve(call, check(body), lambda: len(body) // _BYTES_PER_EFFORT)
            except errors.EtcdError as error:
                call.fail(error)

        self._peer_rpc.call_leader(
            Question.LEASE_TIME_TO_LIVE, encoded, Callbacks(answer, call.fail)
        )

    def list(self, call: Call, _: bytes) -> None:
        self._access.require_signed_in(call)
        if self._replica.machine.standby.relays:
            self._relay.ask("Lease.LeaseLeases", b"", call, lambda: self._require_all_keys(call))
            return
        by_id = self._replica.machine.leases.by_id

        def read() -> Sliced:
            leases, parts = list(by_id.values()), []
            for start in range(0, len(leases), SLICE_ITEMS):
                if start:
                    yield
                some = leases[start : start + SLICE_ITEMS]
                keys = (key for lease in some for key in lease.keys)
                self._access.require_lease(call, keys, write=False)
                statuses = [rpc_pb2.LeaseStatus(ID=lease.id) for lease in some]
                parts.append(rpc_pb2.LeaseLeasesResponse(leases=statuses).SerializeToString())
            return parts

        self._long_reads.serve(call, read(), lambda: len(by_id))

    def _require_all_keys(self, call: Call) -> None:
        leases = self._replica.machine.leases.by_id.values()
        self._access.require_lease(call, (key for it in leases for key in it.keys), write=False)


class KeepAliveStream(Stream):
    """Several renewals can be under way at once. They are answered in the order they came.

    It never waits for `on_writable`: each response answers a request, and `net` limits those.
    """

    def __init__(self, replica: Replica, peer_rpc: PeerRpc, access: Access, call: Call) -> None:
        self._replica = replica
        self._peer_rpc = peer_rpc
        self._access = access
        self._call = call
        # One slot per renewal, filled when the leader has answered.
        self._slots: deque[list[bytes]] = deque()
        self._half_closed = False
        self._stream_caller = StreamCaller(self._replica, access, call)
        access.rechecks[self._recheck] = None

    def _recheck(self, _: int) -> None:
        """Checks only that the user is signed in. Each renewal checks the keys of its lease."""
        try:
            self._stream_caller.caller()
        except errors.EtcdError as error:
            self._call.fail(error)

    def on_message(self, message: bytes) -> None:
        lease = rpc_pb2.LeaseKeepAliveRequest.FromString(message).ID
        machine = self._replica.machine
        if machine.auth.enabled:
            keys = machine.leases.keys_if_any(lease)
            checks.require_lease(machine.auth, self._stream_caller.caller(), keys, write=True)
        slot: list[bytes] = []
        self._slots.append(slot)

        def answered(body: bytes) -> None:
            slot.append(self._replica.header() + body)
            self._drain()

        self._peer_rpc.call_leader(
            Question.LEASE_KEEP_ALIVE, message, Callbacks(answered, self._call.fail)
        )

    def _drain(self) -> None:
        while self._slots and self._slots[0]:
            self._call.send(self._slots.popleft()[0])
        if self._half_closed and not self._slots:
            self._call.finish()

    def on_half_close(self) -> None:
        self._half_closed = True
        self._drain()

    def on_end(self) -> None:
        self._slots.clear()
        del self._access.rechecks[self._recheck]
