"""What every RPC passes before its handler: the checks for a leader, a learner and the caller."""

from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from petcd.api import errors, tenants
from petcd.config.settings import Config
from petcd.net.call import Call, Stream, StreamHandler, UnaryHandler
from petcd.node.protocols import Runtime
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.services.guards.access import Access, StreamCaller
from petcd.state.auth import checks
from petcd.state.auth.rights import Rights

LEADERLESS_ELECTION_TIMEOUTS = 3
_MAX_HELD_BYTES = 4 << 20
# How many streams and waits for a lock or an election one tenant may have open at one member.
MAX_LASTING_CALLS = 10_000

# Another member may just have issued the token, granted the right or disabled auth. So a call that
# fails with one of these is tried again after a ReadIndex.
REFUSALS = (
    errors.InvalidAuthToken,
    errors.UserEmpty,
    errors.UserNotFound,
    errors.PermissionDenied,
)

_SERVED_BY_LEARNERS = {"KV.Range", "Maintenance.Status", "Maintenance.Snapshot", "Standby.Status"}


# Who gets as far as the handler while auth is enabled. An RPC in neither set is only for root.
_FOR_USERS = {"Lease.LeaseGrant", "Cluster.MemberList", "Maintenance.Status", "Standby.Status"}
# The handlers of these check the password, or the caller's right to the request's keys or names.
_CHECKED_BY_HANDLER = {
    *("KV.Range", "KV.RangeStream", "KV.Put", "KV.DeleteRange", "KV.Txn", "Watch.Watch"),
    *("Lease.LeaseRevoke", "Lease.LeaseKeepAlive", "Lease.LeaseTimeToLive"),
    *("Lease.LeaseLeases", "Auth.UserGet", "Auth.RoleGet", "Maintenance.Alarm"),
    *("Auth.Authenticate", "Auth.UserAdd", "Auth.UserChangePassword", "Quotas.Usage"),
    *("Lock.Lock", "Lock.Unlock", "Election.Campaign", "Election.Proclaim"),
    *("Election.Leader", "Election.Observe", "Election.Resign"),
}
_NOT_ONLY_FOR_ROOT = _FOR_USERS | _CHECKED_BY_HANDLER
# A tenant is refused every other RPC, so a new one is closed to tenants until it is listed here.
_FOR_TENANTS = {
    *("KV.Range", "KV.RangeStream", "KV.Put", "KV.DeleteRange", "KV.Txn", "Watch.Watch"),
    *("Lease.LeaseGrant", "Lease.LeaseRevoke", "Lease.LeaseKeepAlive"),
    *("Lease.LeaseTimeToLive", "Lease.LeaseLeases"),
    *("Cluster.MemberList", "Maintenance.Status", "Maintenance.Alarm", "Quotas.Usage"),
    *("Auth.Authenticate", "Auth.UserGet", "Auth.RoleGet"),
    *("Lock.Lock", "Lock.Unlock", "Election.Campaign", "Election.Proclaim"),
    *("Election.Leader", "Election.Observe", "Election.Resign"),
}
_LASTING = {
    *("KV.RangeStream", "Watch.Watch", "Lease.LeaseKeepAlive"),
    *("Lock.Lock", "Election.Campaign", "Election.Observe"),
}

TenantHandler = Callable[[Rights, Call, bytes], None]


def requires_leader(call: Call) -> bool:
    return call.metadata(b"hasleader") == b"true"


@dataclass(eq=False, repr=False)
class Interceptor:
    """RPCs go by their names in METHODS."""

    _config: Config
    _replica: Replica
    _read_index: ReadIndex
    _runtime: Runtime
    _access: Access

    def __post_init__(self) -> None:
        self._streams_needing_leader: list[Call] = []
        self._streams_needing_root: list[StreamCaller] = []
        self._lasting_by_tenant: dict[str, list[Call]] = {}
        self._managed_streams: list[Call] = []
        self._access.rechecks[self._recheck] = None
        self._replica.on_rights_narrowed.append(self._end_shut_out_streams)
        self._leader_seen_s = self._runtime.now_s()
        self._replica.on_tick.append(self._tick)

    def unary(
        self, name: str, handler: UnaryHandler, for_tenants: TenantHandler | None = None
    ) -> UnaryHandler:
        replica, raft = self._replica, self._replica.raft

        def admit(call: Call, request: bytes) -> None:
            tenant_rights = self._check_caller(name, call)
            try:
                if tenant_rights and for_tenants:
                    for_tenants(tenant_rights, call, request)
                else:
                    handler(call, request)
            except DecodeError as error:
                # After a wait for a ReadIndex, `net` is no longer on the stack to catch this.
                raise errors.malformed_request(error) from None

        def intercept(call: Call, request: bytes) -> None:
            if not raft.leader or raft.id not in raft.group.voters:
                self._check_member(name, call)
            if not replica.machine.auth.enabled:
                if call.common_name:
                    self._check_certificate(call)
                handler(call, request)
                return
            try:
                admit(call, request)
            except REFUSALS:
                if not raft.leader:
                    raise
                self._read_index.submit(admit, call, request)

        return intercept

    def stream(self, name: str, handler: StreamHandler) -> StreamHandler:
        def admit(call: Call) -> Stream:
            self._check_caller(name, call)
            if (call.common_name or "").startswith(tenants.MANAGED_USER_PREFIX):
                self._managed_streams.append(call)
            if name not in _NOT_ONLY_FOR_ROOT:
                stream_caller = StreamCaller(self._replica, self._access, call)
                self._require_root(stream_caller)
                self._streams_needing_root.append(stream_caller)
            return handler(call)

        def intercept(call: Call) -> Stream:
            self._check_member(name, call)
            if requires_leader(call):
                self._streams_needing_leader.append(call)
            # This waits even while auth is off here, as this member may not know yet that it is on.
            if not (self._replica.raft.leader and self._access.has_unknown_token(call)):
                return admit(call)
            pending = _PendingStream(call)
            self._read_index.submit(lambda *_: pending.release(admit), call, None)
            return pending

        return intercept

    def _check_member(self, name: str, call: Call) -> None:
        if self._replica.halted:
            raise errors.Stopped
        if name not in _SERVED_BY_LEARNERS and self._replica.is_learner:
            raise errors.NotSupportedForLearner
        if not self._replica.raft.leader and requires_leader(call):
            raise errors.NoLeader

    def _check_caller(self, name: str, call: Call) -> Rights | None:
        """Returns the caller's rights if it is a tenant."""
        self._check_certificate(call)
        if user := self._access.sharing_user(call):
            call.charge_to(user)
        if name in _FOR_USERS:
            self._access.require_signed_in(call)
        elif name not in _CHECKED_BY_HANDLER:
            self._access.require_root(call)
        auth = self._replica.machine.auth
        if user not in auth.tenants:
            return None
        rights = auth.rights_of(auth.users[user])
        self._check_tenant(name, call, rights)
        return rights

    def _check_certificate(self, call: Call) -> None:
        if checks.is_shut_out(self._replica.machine.auth, call.common_name or ""):
            raise errors.PermissionDenied

    def _end_shut_out_streams(self, _: int) -> None:
        """A stream that was left open could start a watch once auth is disabled."""
        for call in self._managed_streams:
            try:
                self._check_certificate(call)
            except errors.EtcdError as error:
                call.fail(error)

    def _check_tenant(self, name: str, call: Call, rights: Rights) -> None:
        # A tenant whose roles give it no keys has been ended, or has yet to be set up.
        if name not in _FOR_TENANTS or not (rights.grants or name == "Auth.Authenticate"):
            raise errors.PermissionDenied
        if name in _LASTING:
            lasting = self._lasting_by_tenant.setdefault(rights.tenant, [])
            if len(lasting) >= MAX_LASTING_CALLS:
                raise tenants.too_many(MAX_LASTING_CALLS, "open streams and waits for locks")
            lasting.append(call)

    def _require_root(self, stream_caller: StreamCaller) -> None:
        auth = self._replica.machine.auth
        if auth.enabled:
            checks.require_root(auth, stream_caller.caller())

    def _recheck(self, _: int) -> None:
        for stream_caller in self._streams_needing_root:
            try:
                self._require_root(stream_caller)
            except errors.EtcdError as error:
                stream_caller.call.fail(error)

    def _tick(self) -> None:
        now_s = self._runtime.now_s()
        self._streams_needing_leader = [it for it in self._streams_needing_leader if not it.ended]
        self._managed_streams = [it for it in self._managed_streams if not it.ended]
        self._streams_needing_root = [it for it in self._streams_needing_root if not it.call.ended]
        self._lasting_by_tenant = {
            tenant: still_open
            for tenant, calls in self._lasting_by_tenant.items()
            if (still_open := [it for it in calls if not it.ended])
        }
        patience_s = LEADERLESS_ELECTION_TIMEOUTS * self._config.election_timeout_s
        if self._replica.raft.leader:
            self._leader_seen_s = now_s
        elif now_s - self._leader_seen_s >= patience_s:
            for call in self._streams_needing_leader:
                call.fail(errors.NoLeader())


class _PendingStream:
    """Buffers a client's messages while its stream waits for a ReadIndex to be admitted."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._stream: Stream | None = None
        self._messages: list[bytes] = []
        self._held_bytes = 0
        self._half_closed = False

    def release(self, admit: Callable[[Call], Stream]) -> None:
        if self._call.ended:
            return
        stream = self._stream = admit(self._call)
        try:
            for message in self._messages:
                stream.on_message(message)
        except DecodeError as error:
            raise errors.malformed_request(error) from None
        self._messages.clear()
        if self._half_closed:
            stream.on_half_close()

    def on_message(self, message: bytes) -> None:
        if self._stream:
            self._stream.on_message(message)
            return
        self._messages.append(message)
        self._held_bytes += len(message) + 64
        if self._held_bytes > _MAX_HELD_BYTES:
            raise errors.RequestTooManyRequests

    def on_half_close(self) -> None:
        self._half_closed = True
        if self._stream:
            self._stream.on_half_close()

    def on_writable(self) -> None:
        if self._stream:
            self._stream.on_writable()

    def on_end(self) -> None:
        if self._stream:
            self._stream.on_end()
