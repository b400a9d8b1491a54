"""The Lease service."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from petcd.api import errors, tenants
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
from petcd.state.auth import checks, tenant_leases
from petcd.state.auth.rights import Rights
from petcd.state.lease.table import MAX_TTL_S, SLICE_ITEMS
from petcd.state.slices import Sliced
from petcd.state.waiter import Callbacks, Waiter

# How many live leases one member grants to one tenant.
MAX_TENANT_LEASES = 10_000
_ID_CHOSEN = "petcd: a tenant may not choose the ID of a lease; leave it 0"
_GRANT_COST_BYTES = 64
# The most that a LeaseKeepAliveRequest needs.
_RENEWAL_BYTES = 11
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

    def __post_init__(self) -> None:
        # The leases that this process has granted to each tenant. Some may have ended since. One
        # that is yet to be granted has its call.
        self._granted_by_tenant: dict[str, dict[int, Call | None]] = {}

    def grant(self, call: Call, encoded: bytes) -> None:
        self._grant(call, rpc_pb2.LeaseGrantRequest.FromString(encoded), call)

    def grant_to_tenant(self, rights: Rights, call: Call, encoded: bytes) -> None:
        request, leases = (
            rpc_pb2.LeaseGrantRequest.FromString(encoded),
            self._replica.machine.leases,
        )
        if request.ID:
            raise errors.Status(errors.Code.INVALID_ARGUMENT, _ID_CHOSEN)
        granted = self._granted_by_tenant.setdefault(rights.tenant, {})
        if len(granted) >= MAX_TENANT_LEASES:
            for lease, asking in list(granted.items()):
                if lease not in leases and (asking is None or asking.ended):
                    del granted[lease]
            if len(granted) >= MAX_TENANT_LEASES:
                raise tenants.too_many(MAX_TENANT_LEASES, "leases granted")
        while not request.ID or request.ID in leases:
            request.ID = tenant_leases.new_id(rights.tenant, self._runtime.rng)

        def count(response: bytes) -> None:
            granted[request.ID] = None
            call.reply(response)

        granted[request.ID] = call
        self._grant(call, request, Callbacks(count, call.fail))

    def _grant(self, call: Call, request: rpc_pb2.LeaseGrantRequest, waiter: Waiter) -> None:
        if request.TTL > MAX_TTL_S:
            raise errors.LeaseTTLTooLarge
        request.DiscardUnknownFields()
        # A shorter lease could run out during an ordinary election.
        request.TTL = max(request.TTL, math.ceil(1.5 * self._config.election_timeout_s))
        request.ID = request.ID or self._runtime.rng.randrange(1 << 60, 1 << 63)
        self._admission.propose(
            state_pb2.LEASE_GRANT, request.SerializeToString(), call, _GRANT_COST_BYTES, waiter
        )

    def revoke(self, call: Call, encoded: bytes) -> None:
        self._revoke(call, rpc_pb2.LeaseRevokeRequest.FromString(encoded))

    def revoke_for_tenant(self, rights: Rights, call: Call, encoded: bytes) -> None:
        request = rpc_pb2.LeaseRevokeRequest.FromString(encoded)
        tenant_leases.require_own(rights, self._replica.machine.leases.keys_if_any, request)
        self._revoke(call, request)

    def _revoke(self, call: Call, request: rpc_pb2.LeaseRevokeRequest) -> None:
        request.DiscardUnknownFields()
        encoded = request.SerializeToString()
        self._admission.propose(state_pb2.LEASE_REVOKE, encoded, call, parsed=request)

    def time_to_live_for_tenant(self, rights: Rights, call: Call, encoded: bytes) -> None:
        lease = rpc_pb2.LeaseTimeToLiveRequest.FromString(encoded).ID
        if tenant_leases.is_own(rights, lease, self._replica.machine.leases.keys_if_any):
            self.time_to_live(call, encoded)
        else:
            self._access.require_signed_in(call)
            absent = rpc_pb2.LeaseTimeToLiveResponse(ID=lease, TTL=-1)
            call.reply(self._replica.header() + absent.SerializeToString())

    def time_to_live(self, call: Call, encoded: bytes) -> None:
        request = rpc_pb2.LeaseTimeToLiveRequest.FromString(encoded)
        request.DiscardUnknownFields()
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
            Question.LEASE_TIME_TO_LIVE, request.SerializeToString(), Callbacks(answer, call.fail)
        )

    def list(self, call: Call, _: bytes) -> None:
        self._access.require_signed_in(call)
        if self._replica.machine.standby.relays:

            def screen(body: bytes) -> bytes:
                listed = rpc_pb2.LeaseLeasesResponse.FromString(body).leases
                return self._listing(call, [lease.ID for lease in listed])

            self._relay.ask("Lease.LeaseLeases", b"", call, screen)
            return
        by_id = self._replica.machine.leases.by_id

        def read() -> Sliced:
            leases, parts = list(by_id), []
            for start in range(0, len(leases), SLICE_ITEMS):
                if start:
                    yield
                parts.append(self._listing(call, leases[start : start + SLICE_ITEMS]))
            return parts

        self._long_reads.serve(call, read(), lambda: len(by_id))

    def _listing(self, call: Call, leases: Sequence[int]) -> bytes:
        """A tenant is shown its own. Any other user must be able to read the keys of them all."""
        lease_keys = self._replica.machine.leases.keys_if_any
        if rights := self._access.tenant_rights(call):
            leases = [it for it in leases if tenant_leases.is_own(rights, it, lease_keys)]
        else:
            keys = (key for lease in leases for key in lease_keys(lease))
            self._access.require_lease(call, keys, write=False)
        statuses = [rpc_pb2.LeaseStatus(ID=lease) for lease in leases]
        return rpc_pb2.LeaseLeasesResponse(leases=statuses).SerializeToString()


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
        if len(message) > _RENEWAL_BYTES:
            # Unknown fields must not fill the link to the leader, which all users share.
            message = rpc_pb2.LeaseKeepAliveRequest(ID=lease).SerializeToString()
        is_visible = self._check(lease)
        slot: list[bytes] = []
        self._slots.append(slot)

        def answered(body: bytes) -> None:
            slot.append(self._replica.header() + body)
            self._drain()

        if is_visible:
            self._peer_rpc.call_leader(
                Question.LEASE_KEEP_ALIVE, message, Callbacks(answered, self._call.fail)
            )
        else:
            answered(rpc_pb2.LeaseKeepAliveResponse(ID=lease).SerializeToString())

    def _check(self, lease: int) -> bool:
        """Returns False if the caller is a tenant, and the lease is not its own."""
        auth, lease_keys = self._replica.machine.auth, self._replica.machine.leases.keys_if_any
        if auth.enabled:
            caller = self._stream_caller.caller()
            rights = auth.rights_of(auth.users[caller.user])
            if rights.tenant and not tenant_leases.is_own(rights, lease, lease_keys):
                return False
            checks.require_lease(auth, caller, lease_keys(lease), write=True)
        return True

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
