"""What happens to a client's call on a standby, until that is promoted.

A write is checked against the source's present users and roles, and then made at the source as
root. During a promotion or a hand-back it waits, and then goes to whichever side takes writes. A
linearizable read waits at the `Barrier`, and is served from this member's own store.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.outbound import Broken, NotSent
from petcd.api.pb import rpc_pb2, state_pb2
from petcd.api.pb.state_pb2 import StandbyStep
from petcd.net.call import Call, UnaryHandler
from petcd.node import proposals
from petcd.rare_paths import mark
from petcd.revisions.errors import SourceError
from petcd.revisions.session import split
from petcd.services.guards import write_weights
from petcd.services.guards.access import Access
from petcd.standby.member import StandbyMember
from petcd.state.auth import checks, tenant_leases
from petcd.state.auth.store import ROOT
from petcd.state.standby import seeding_error
from petcd.state.waiter import Waiter
from petcd.system.coroutines import Task, Work, sleep

_RETRY_S = 0.05

_RPCS = {
    state_pb2.PUT: "KV.Put",
    state_pb2.DELETE_RANGE: "KV.DeleteRange",
    state_pb2.TXN: "KV.Txn",
    state_pb2.COMPACT: "KV.Compact",
    state_pb2.LEASE_GRANT: "Lease.LeaseGrant",
    state_pb2.LEASE_REVOKE: "Lease.LeaseRevoke",
}


@dataclass(slots=True)
class Write:
    operation: state_pb2.Operation.ValueType
    request: bytes
    call: Call
    waiter: Waiter
    # The RPC and its request as the client sent them, if the log would hold something else.
    as_sent: tuple[str, bytes] | None
    # Proposes it to this cluster's own log.
    propose: Callable[[], None]


class Relay:
    def __init__(self, member: StandbyMember, access: Access) -> None:
        self._member = member
        self._context = member.context
        self._access = access
        self._pending_bytes = 0

    def _run(self, waiter: Waiter, size_bytes: int, work: Callable[[], Work[None]]) -> None:
        if self._pending_bytes > proposals.MAX_PENDING_BYTES:
            raise errors.RequestTooManyRequests
        size_bytes += 4 * proposals.CALL_BYTES
        self._pending_bytes += size_bytes
        task = Task(self._context.runtime, work())

        def ended() -> None:
            self._pending_bytes -= size_bytes
            if task.error:
                waiter.fail(task.error)

        task.when_done(ended)

    def once_users_are_known(self, handler: UnaryHandler) -> UnaryHandler:
        """Guards the changes of members, since a member gets all data, whatever the rights are.

        A new standby has auth disabled until it has the source's users. Where certificates name the
        callers, only root is taken for root meanwhile.
        """
        context = self._context

        def guarded(call: Call, request: bytes) -> None:
            is_new = context.standby.is_seeding and not context.record.passwords_revision
            if (
                is_new
                and context.config.client_cert_auth
                and self._access.caller(call).user != ROOT
            ):
                raise seeding_error()
            handler(call, request)

        return guarded

    # Reads

    def read(self, call: Call, serve: Callable[[], None], *, serializable: bool = False) -> None:
        """A linearizable read must have passed this cluster's own ReadIndex."""

        async def linearized() -> None:
            await self._member.barrier.wait()
            await self._context.until(lambda: not self._context.replica.machine.entry_in_progress)
            self.read(call, serve, serializable=True)

        if self._context.standby.is_seeding:
            raise seeding_error()
        if serializable:
            serve()
        else:
            self._run(call, 0, linearized)

    def ask(self, name: str, request: bytes, call: Call, screen: Callable[[bytes], bytes]) -> None:
        """Has the source answer a read of something that is mirrored late.

        `screen` gives what the caller may see of the response, or raises.
        """

        async def asked() -> None:
            await self._member.barrier.wait()
            session = await self._context.source.session()
            _, body = split(name, await session.call_encoded(name, request))
            call.reply(self._context.replica.header() + screen(body))

        self._run(call, 0, asked)

    def sign_in(
        self, request: rpc_pb2.AuthenticateRequest, call: Call, proceed: Callable[[bool], None]
    ) -> None:
        """`proceed` is told whether the source has vouched for the password.

        It is asked only while our copies of the passwords may be old. If it cannot be reached they
        have to do, or nobody could read from the standby, or promote it. They do while it seeds,
        too, or nobody could ask how far it is.
        """
        context = self._context

        async def checked() -> None:
            vouched = False
            with suppress(SourceError, NotSent, Broken, errors.Timeout):
                await self._member.barrier.wait()
                if context.standby.relays and not context.standby.has_passwords:
                    auth, session = context.auth, await context.source.session()
                    await session.authenticate(request.name, request.password)
                    if context.auth != auth:
                        return await checked()
                    vouched = True
            return proceed(vouched)

        if context.standby.is_seeding:
            proceed(False)
        else:
            self._run(call, len(request.password), checked)

    # Writes

    def write(self, write: Write) -> None:
        self._run(write.waiter, len(write.request), lambda: self._write(write))

    async def _write(self, write: Write) -> None:
        context = self._context
        deadline_s = context.runtime.now_s() + context.peer_rpc.timeout_s
        while not write.call.ended:
            left_s = deadline_s - context.runtime.now_s()
            if left_s <= 0 or not await context.until(self._is_open, left_s):
                raise errors.Timeout
            if context.standby.takes_writes:
                write.propose()
                return
            await self._member.barrier.wait()
            # A member that is cut off must not relay after the others have promoted the cluster.
            await context.linearize()
            if context.standby.relays and self._is_open() and await self._relay(write):
                return

    def _is_open(self) -> bool:
        return not self._context.standby.holds_writes

    async def _relay(self, write: Write) -> bool:
        """Returns False if the write had no effect, and is to be tried again."""
        context = self._context
        self._authorize(write)
        name, request = write.as_sent or (_RPCS[write.operation], write.request)
        before = context.record.attempt.SerializeToString()
        try:
            revision, body = split(name, await self._send(name, request, write.call))
        except NotSent:
            await sleep(context.runtime, _RETRY_S)
            return False
        except errors.Corrupt:
            # NoSpace proves nothing: etcd applies the put that passes its quota, and then says so.
            await context.linearize()
            if self._is_open() and context.record.attempt.SerializeToString() == before:
                raise
            mark("standby: a relayed write meets the fence")
            return False
        except Broken:
            raise errors.TimeoutDueToConnectionLost from None
        await self._await_effects(write, revision)
        write.waiter.reply(context.replica.headers.at(revision) + body)
        return True

    def _authorize(self, write: Write) -> None:
        machine = self._context.replica.machine
        if not machine.auth.enabled:
            return
        caller = self._access.caller(write.call)
        is_older = caller.user and caller.revision < machine.auth.revision
        if is_older and not machine.standby.has_passwords:
            # The change since this JWT was issued may have been that of its user's password.
            raise errors.AuthOldRevision
        if write.operation in (state_pb2.COMPACT, state_pb2.QUOTA_CHANGE):
            checks.require_root(machine.auth, caller)
        elif write.operation == state_pb2.LEASE_GRANT:
            checks.require_signed_in(machine.auth, caller)
        else:
            keys = machine.leases.keys_if_any
            # The user may have become a tenant at the source since the call was let in.
            if rights := self._access.tenant_rights(write.call):
                parsed = write_weights.parse(write.operation, write.request)
                tenant_leases.require_own(rights, keys, parsed)
            checks.require_operation(machine.auth, keys, caller, write.operation, write.request)

    async def _send(self, name: str, request: bytes, call: Call) -> bytes:
        context = self._context
        self._member.relayed_writes += 1
        self._member.relayed_writes_total += 1
        try:
            try:
                session = await context.source.session()
            except errors.EtcdError as error:
                raise NotSent(error.message) from None
            call.proposed = True
            return await session.call_encoded(name, request, context.peer_rpc.timeout_s)
        finally:
            self._member.relayed_writes -= 1
            if context.standby.holds_writes:
                context.check_waits()

    async def _await_effects(self, write: Write, revision: int) -> None:
        """As in any cluster, the member that answers a write has applied it, unless it lags far."""
        context = self._context
        patience_s = context.config.election_timeout_s
        if write.operation in (state_pb2.AUTH_CHANGE, state_pb2.QUOTA_CHANGE):
            # The fence lets this through, so it may have come too late for a promotion to see it.
            with suppress(SourceError):
                _, head = await context.source.head()
                await self._member.barrier.wait()
                if context.auth >= head.auth:
                    return
            raise errors.Timeout
        await context.until(lambda: context.store.revision >= revision, patience_s)
        if write.operation == state_pb2.COMPACT:
            request = rpc_pb2.CompactionRequest.FromString(write.request)
            may_put_off = context.standby.relays and not request.physical
            if context.standby.relays:
                # A standby that lags or seeds refuses this, and repeats the compaction later.
                with suppress(errors.EtcdError):
                    await context.propose(StandbyStep(compact=request.revision))
            # A physical one goes on to wait for the sweep, which might then never come.
            if context.store.compacted < request.revision and not may_put_off:
                raise errors.Timeout
