"""The replicated state machine. Given the same entries, every member ends up the same.

So nothing here reads a clock, a random number or a local setting, and a request that fails does so
before it changes anything. A long entry is applied in slices, and the places where it is
interrupted have no bearing on the outcome.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from struct import Struct
from typing import Self

from petcd.api import errors
from petcd.api.encoding import Headers
from petcd.api.pb import quota_pb2, rpc_pb2, state_pb2
from petcd.api.pb.rpc_pb2 import CORRUPT, NOSPACE, PutRequest
from petcd.api.pb.state_pb2 import MemberChange, Proposal
from petcd.api.txn_puts import puts_of
from petcd.raft.log import Position
from petcd.state import slices
from petcd.state.auth import checks
from petcd.state.auth.checks import Caller
from petcd.state.auth.store import AuthStore
from petcd.state.membership import VERSION, Membership, to_api
from petcd.state.mvcc import deletes, txn
from petcd.state.mvcc.response_limit import ResponseLimit
from petcd.state.mvcc.store import SLICE_EFFORT, Store
from petcd.state.mvcc.sweeper import Sweeper
from petcd.state.quotas import Quotas
from petcd.state.slices import Sliced
from petcd.state.standby import NotWritable, StandbyState
from petcd.state.waiter import Waiter
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import META, Database

# The limit on the response to a request that writes.
MAX_ANSWER_BYTES = 512 << 20
_WRITTEN = "the request was applied, but its answer is dropped"

_REQUESTS_PER_EFFORT = 2
_CHECKED_KEYS_PER_EFFORT = 20

_APPLIED_KEY = b"applied"
_APPLIED = Struct(">QQ")

# Each of these goes in an entry of its own, and its response carries no revision.
MEMBER_CHANGES = frozenset(
    {
        state_pb2.MEMBER_ADD,
        state_pb2.MEMBER_REMOVE,
        state_pb2.MEMBER_UPDATE,
        state_pb2.MEMBER_PROMOTE,
    }
)

# It takes the request and whether anyone awaits it, and gives the response without its header.
_Operation = Callable[[bytes, bool], bytes | Sliced]


class NewerClusterError(Exception):
    """The cluster has moved on to entries that this release cannot apply."""


class _AbandonedError(Exception):
    pass


def applied_in(database: Database) -> Position:
    stored = database.get(META, _APPLIED_KEY)
    return Position(*_APPLIED.unpack(stored)) if stored else Position(0, 0)


def _check_version(version: int) -> None:
    if version > VERSION:
        raise NewerClusterError(
            f"the cluster runs at version {version} of the log format, and this release "
            f"knows up to {VERSION}. Run a newer petcd"
        )


def _refuse_write(encoded: bytes, awaited: bool) -> bytes:
    raise NotWritable


class StateMachine:
    def __init__(self, store: Store) -> None:
        self.buffer = buffer = store.buffer
        self.leases = store.leases
        self.store = store
        self.sweeper = Sweeper(store)
        self.membership = Membership(buffer)
        self.auth = AuthStore(buffer)
        self.quotas = Quotas(store, self.auth, self.membership)
        self.standby = StandbyState(store, self.auth, self.quotas, self.membership)
        _check_version(self.membership.version)
        # The last entry that was applied, and the last whose effects were written to the database.
        self.applied = self.saved = applied_in(buffer.database)
        # The last write of the state was refused, and must be tried again before more is applied.
        self.stalled = False
        # The entry after `applied` is partly applied. Reads see those of its requests that ended.
        self.entry_in_progress = False
        self._unfinished: Generator[None, None, None] | None = None
        self._index = 0
        # The effort spent on entries in this turn. `Node` resets it.
        self.effort = 0
        # The leases that were granted, renewed or revoked. `Lessor.applied` empties the list.
        self.touched_leases: list[int] = []
        # The operations that are refused while the cluster is a standby.
        self._writes: dict[int, _Operation] = {
            state_pb2.PUT: self._put,
            state_pb2.DELETE_RANGE: self._delete_range,
            state_pb2.TXN: self._txn,
            state_pb2.COMPACT: self._compact,
            state_pb2.LEASE_GRANT: self._grant,
            state_pb2.LEASE_REVOKE: self._revoke,
            state_pb2.LEASE_EXPIRE: self._expire,
            state_pb2.AUTH_CHANGE: self._change_auth,
            state_pb2.QUOTA_CHANGE: self._change_quota,
        }
        self._operations: dict[int, _Operation] = {
            state_pb2.LEASE_CHECKPOINT: self._checkpoint,
            state_pb2.AS_USER: self._as_user,
            state_pb2.STANDBY: self._standby_step,
            state_pb2.AUTHENTICATE: self._authenticate,
            state_pb2.MEMBER_KEEP_ONLY: self._changing(self._keep_only),
            state_pb2.ALARM: self._alarm,
            state_pb2.PUBLISH: self._publish,
            state_pb2.MEMBER_ADD: self._add_member,
            state_pb2.MEMBER_REMOVE: self._changing(self.membership.remove),
            state_pb2.MEMBER_UPDATE: self._changing(self.membership.update),
            state_pb2.MEMBER_PROMOTE: self._changing(self.membership.promote),
        }
        self._allow_or_refuse_writes()

    @classmethod
    def load(cls, database: Database) -> Generator[None, None, Self]:
        store = yield from Store.load(Buffer(database))
        machine = cls(store)
        yield from machine.quotas.load()
        return machine

    def begin(
        self,
        entry: Position,
        proposal: Proposal,
        waiters: Sequence[Waiter] | None,
        headers: Headers,
    ) -> None:
        """Applies the first slice of an entry. Call `resume` while `entry_in_progress` holds."""
        assert not self._unfinished, (entry, self.applied)
        assert entry.index > self.applied.index, (entry, self.applied)
        self._unfinished = self._apply(entry, proposal, waiters, headers)
        self.entry_in_progress = True
        self.resume()

    def resume(self) -> None:
        assert self._unfinished
        self.store.effort = 0
        if next(self._unfinished, True):
            self._unfinished, self.entry_in_progress = None, False

    def abandon(self) -> None:
        """Fails the waiters of an unfinished entry, because a snapshot replaces this machine."""
        if self._unfinished:
            with suppress(StopIteration):
                self._unfinished.throw(_AbandonedError())

    def _apply(
        self,
        entry: Position,
        proposal: Proposal,
        waiters: Sequence[Waiter] | None,
        headers: Headers,
    ) -> Generator[None, None, None]:
        _check_version(proposal.version)
        self._index = entry.index
        store, auth, operations = self.store, self.auth, self._operations
        # A list is quicker to iterate than protobuf's container, which ends with an exception.
        requests = proposal.requests[:]
        each = iter(waiters or repeat(None, len(requests)))
        waiter = None
        try:
            # Short requests charge no effort of their own, but a turn can hold very many.
            if self.effort >= SLICE_EFFORT:
                yield
            self.effort += len(requests) // _REQUESTS_PER_EFFORT
            for operation, request, waiter in zip(proposal.operations, requests, each):  # noqa: B905
                try:
                    if auth.enabled and operation in checks.CHECKED_WHEN_APPLIED:
                        raise errors.UserEmpty
                    body = operations[operation](request, waiter is not None)
                    if isinstance(body, bytes):
                        store.end_request()
                        if waiter:
                            revision = 0 if operation in MEMBER_CHANGES else store.revision
                            waiter.reply(headers.at(revision) + body)
                    else:
                        parts = yield from body
                        store.end_request()
                        if waiter:
                            parts.insert(0, headers.at(store.revision))
                            waiter.reply((yield from slices.join(parts)))
                except errors.EtcdError as error:
                    # A request whose response was too long has been written all the same.
                    store.end_request()
                    if waiter:
                        waiter.fail(error)
                # Each request starts at an effort of 0, so only a long one is interrupted.
                if store.effort:
                    self.effort += store.effort
                    store.effort = 0
                    if self.effort >= SLICE_EFFORT:
                        waiter = None
                        yield
        except _AbandonedError:
            for unanswered in filter(None, (waiter, *each)):
                unanswered.fail(errors.TimeoutDueToConnectionLost())
        else:
            assert store.head == store.revision, (entry, store.head, store.revision)
            self.applied = entry

    def save(self) -> bool:
        """Writes the applied index with its effects. Returns False if the disk is behind."""
        if self.entry_in_progress:
            self.stalled = not self.store.spill()
            return not self.stalled
        assert self.saved.index <= self.applied.index, (self.saved, self.applied)
        self.store.save()
        self.buffer.tables[META][_APPLIED_KEY] = _APPLIED.pack(*self.applied)
        self.stalled = not self.buffer.commit()
        if not self.stalled:
            self.saved = self.applied
        return not self.stalled

    def _allow_or_refuse_writes(self) -> None:
        allowed = self.standby.takes_writes
        self._operations |= self._writes if allowed else dict.fromkeys(self._writes, _refuse_write)

    def _standby_step(self, encoded: bytes, _: bool) -> Sliced:
        body = yield from self.standby.apply(state_pb2.StandbyStep.FromString(encoded))
        self._allow_or_refuse_writes()
        return [body]

    def _check_alarms(self, *, grows: bool) -> None:
        if CORRUPT in self.membership.alarm_types:
            raise errors.Corrupt
        if grows and NOSPACE in self.membership.alarm_types:
            raise errors.NoSpace

    def _put(self, encoded: bytes, awaited: bool) -> bytes:
        if self.membership.alarm_types:
            self._check_alarms(grows=True)
        request = PutRequest.FromString(encoded)
        if not awaited and self.store.accounts.all:
            self.quotas.book(request.key)
        return self.store.apply_put(request, self.quotas.put_checks[awaited])

    def _delete_range(self, encoded: bytes, awaited: bool) -> Sliced:
        self._check_alarms(grows=False)
        request = rpc_pb2.DeleteRangeRequest.FromString(encoded)
        limit = ResponseLimit(MAX_ANSWER_BYTES, awaited)
        parts = yield from deletes.delete_range(self.store, request, limit)
        limit.check(_WRITTEN)
        return parts

    def _txn(self, encoded: bytes, awaited: bool) -> Sliced:
        self.store.counts.txns += 1
        store, request = self.store, rpc_pb2.TxnRequest.FromString(encoded)
        if self.membership.alarm_types:
            self._check_alarms(grows=next(puts_of(request), None) is not None)
        limit = ResponseLimit(MAX_ANSWER_BYTES, awaited)
        path = yield from txn.choose(store, request, store.revision)
        if store.accounts.all:
            yield from self.quotas.check_txn(path, awaited)
        parts = yield from txn.run(store, path, limit)
        limit.check(_WRITTEN)
        return parts

    def _compact(self, encoded: bytes, _: bool) -> bytes:
        self._check_alarms(grows=False)
        self.store.compact(rpc_pb2.CompactionRequest.FromString(encoded).revision)
        return b""

    def _grant(self, encoded: bytes, _: bool) -> bytes:
        self._check_alarms(grows=True)
        request = rpc_pb2.LeaseGrantRequest.FromString(encoded)
        self.leases.grant(request.ID, request.TTL, self._index)
        self.store.counts.granted_ttls.observe(request.TTL)
        self.touched_leases.append(request.ID)
        return rpc_pb2.LeaseGrantResponse(ID=request.ID, TTL=request.TTL).SerializeToString()

    def _revoke(self, encoded: bytes, _: bool) -> Sliced:
        return self._end_lease(rpc_pb2.LeaseRevokeRequest.FromString(encoded).ID)

    def _expire(self, encoded: bytes, _: bool) -> bytes | Sliced:
        expired = state_pb2.Lease.FromString(encoded)
        lease = self.leases.by_id.get(expired.id)
        # The ID may have been revoked and granted again since the leader saw it expire.
        same = lease and lease.granted_at == expired.granted_at
        return self._end_lease(expired.id) if same else b""

    def _end_lease(self, lease: int) -> Sliced:
        self._check_alarms(grows=False)
        if lease not in self.leases:
            raise errors.LeaseNotFound
        yield from deletes.delete_keys(self.store, list(self.leases.keys_if_any(lease)))
        self.leases.remove(lease)
        self.store.counts.leases_revoked += 1
        self.touched_leases.append(lease)
        return []

    def _checkpoint(self, encoded: bytes, _: bool) -> bytes:
        for checkpoint in rpc_pb2.LeaseCheckpointRequest.FromString(encoded).checkpoints:
            self.leases.checkpoint(checkpoint.ID, checkpoint.remaining_TTL)
            if not checkpoint.remaining_TTL:
                self.touched_leases.append(checkpoint.ID)
        return b""

    def _as_user(self, encoded: bytes, awaited: bool) -> bytes | Sliced:
        signed = state_pb2.Signed.FromString(encoded)
        operation, request = signed.operation, signed.request
        if self.auth.enabled:
            caller = Caller(signed.user, signed.auth_revision)
            checks.require_operation(self.auth, self._keys_to_check, caller, operation, request)
        return self._operations[operation](request, awaited)

    def _keys_to_check(self, lease: int) -> Iterator[bytes]:
        if found := self.leases.by_id.get(lease):
            self.store.effort += len(found.keys) // _CHECKED_KEYS_PER_EFFORT
            yield from found.keys

    def _change_auth(self, encoded: bytes, _: bool) -> bytes:
        self.auth.apply(state_pb2.AuthChange.FromString(encoded))
        return b""

    def _change_quota(self, encoded: bytes, _: bool) -> Sliced:
        changed = yield from self.quotas.apply(state_pb2.QuotaChange.FromString(encoded))
        return [quota_pb2.QuotaResponse(changed=changed).SerializeToString()]

    def _authenticate(self, encoded: bytes, _: bool) -> bytes:
        self.auth.log_in(state_pb2.Login.FromString(encoded))
        return b""

    def _alarm(self, encoded: bytes, _: bool) -> bytes:
        request = rpc_pb2.AlarmRequest.FromString(encoded)
        if request.action == request.ACTIVATE:
            self.standby.check_alarm(request.memberID)
        alarms = self.membership.alarm(request)
        return rpc_pb2.AlarmResponse(alarms=alarms).SerializeToString()

    def _publish(self, encoded: bytes, _: bool) -> bytes:
        published = state_pb2.Member.FromString(encoded)
        self.membership.publish(published)
        # No member serves before its own PUBLISH, so the first one skips before any client looks.
        if self.store.skips.pending_from:
            self.store.skip_revisions(published.clock_revision)
        return b""

    def _keep_only(self, change: MemberChange) -> None:
        self.membership.keep_only(change, self.store.revision, self._index - 1)
        # The members that are dropped may have shown clients revisions that this one never got.
        # On a standby those are the source's, so they will come here too.
        if change.member.clock_revision and self.store.revision > 1 and not self.standby.relays:
            self.store.skip_revisions(change.member.clock_revision)

    def _add_member(self, encoded: bytes, _: bool) -> bytes:
        change = MemberChange.FromString(encoded)
        self.membership.add(change)
        added, members = to_api(change.member), self.membership.list_members()
        return rpc_pb2.MemberAddResponse(member=added, members=members).SerializeToString()

    def _changing(self, make: Callable[[MemberChange], None]) -> _Operation:
        def operation(encoded: bytes, _: bool) -> bytes:
            make(MemberChange.FromString(encoded))
            # The responses to MemberRemove, MemberUpdate and MemberPromote are encoded alike.
            members = self.membership.list_members()
            return rpc_pb2.MemberListResponse(members=members).SerializeToString()

        return operation
