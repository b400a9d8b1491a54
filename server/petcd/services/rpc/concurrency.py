"""The Lock and Election services.

Each contender puts a key under the name, bound to its lease, and the oldest key wins. A waiter
watches only the key just before its own, so a release wakes one of them.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from petcd.api import errors
from petcd.api.pb import election_pb2, lock_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.api.span import Span
from petcd.net.call import Call, Stream
from petcd.node.replica import Replica
from petcd.services.guards.access import Access, StreamCaller
from petcd.services.rpc.recipes import CleanUp, Deletion, Recipe, Recipes, without_code
from petcd.state.auth import checks
from petcd.state.auth.rights import Rights
from petcd.state.watch.feed import WatchFeed
from petcd.state.watch.watchers import EventOptions, Watcher

_DEFAULT_TTL_S = 60


def _error(message: str) -> errors.EtcdError:
    return errors.Status(errors.Code.UNKNOWN, message)


def _contenders(name: bytes, **options: Any) -> pb.RangeRequest:
    return pb.RangeRequest(key=name + b"/", range_end=name + b"0", **options)


def _first_by_age(name: bytes, **options: Any) -> pb.RangeRequest:
    return _contenders(name, sort_target=pb.RangeRequest.CREATE, limit=1, **options)


def _if_created_at(key: bytes, revision: int, **then: Any) -> pb.TxnRequest:
    compare = pb.Compare(key=key, target=pb.Compare.CREATE, create_revision=revision)
    return pb.TxnRequest(compare=[compare], success=[pb.RequestOp(**then)])


def _contend(
    call: Call, name: bytes, lease: int, value: bytes | None, expired: str
) -> Generator[Any, Any, tuple[pb.ResponseHeader, election_pb2.LeaderKey]]:
    if not lease:
        lease = (yield "Lease.LeaseGrant", pb.LeaseGrantRequest(TTL=_DEFAULT_TTL_S)).ID
    key = b"%s/%x" % (name, lease)
    put = pb.PutRequest(key=key, value=value or b"", lease=lease)
    enter = _if_created_at(key, 0, request_put=put)
    enter.failure.add(request_range=pb.RangeRequest(key=key))
    entered = yield "KV.Txn", enter
    revision = entered.header.revision
    if not entered.succeeded:
        own = entered.responses[0].response_range.kvs[0]
        revision = own.create_revision
        if value not in (None, own.value):
            yield "KV.Txn", _if_created_at(key, revision, request_put=put)
    ahead = _first_by_age(
        name, sort_order=pb.RangeRequest.DESCEND, max_create_revision=revision - 1
    )

    def require(rights: Rights) -> None:
        checks.require(rights.read, ahead.key, ahead.range_end)
        checks.require(rights.write, key)

    try:
        while (found := (yield "KV.Range", ahead)).kvs:
            yield Deletion(found.kvs[0].key, found.header.revision + 1, require)
        # The lease may have ended during the wait.
        found = yield "KV.Range", pb.RangeRequest(key=key)
        if not found.kvs or found.kvs[0].create_revision != revision:
            raise _error(expired)
        if call.ended and entered.succeeded:
            raise errors.Canceled
    except errors.EtcdError:
        leave = _if_created_at(key, revision, request_delete_range=pb.DeleteRangeRequest(key=key))
        yield CleanUp(leave)
        raise
    return found.header, election_pb2.LeaderKey(name=name, key=key, rev=revision, lease=lease)


def _lock(call: Call, request: lock_pb2.LockRequest) -> Recipe:
    expired = "mutex: session is expired"
    header, holder = yield from _contend(call, request.name, request.lease, None, expired)
    return lock_pb2.LockResponse(header=header, key=holder.key)


def _unlock(_: Call, request: lock_pb2.UnlockRequest) -> Recipe:
    deleted = yield "KV.DeleteRange", pb.DeleteRangeRequest(key=request.key)
    return lock_pb2.UnlockResponse(header=deleted.header)


def _campaign(call: Call, request: election_pb2.CampaignRequest) -> Recipe:
    expired = "election: session is expired"
    header, leader = yield from _contend(call, request.name, request.lease, request.value, expired)
    return election_pb2.CampaignResponse(header=header, leader=leader)


def _leader_of(
    request: election_pb2.ProclaimRequest | election_pb2.ResignRequest,
) -> election_pb2.LeaderKey:
    if not request.HasField("leader"):
        raise _error('"leader" field must be provided')
    return request.leader


def _proclaim(_: Call, request: election_pb2.ProclaimRequest) -> Recipe:
    leader = _leader_of(request)
    put = pb.PutRequest(key=leader.key, value=request.value, lease=leader.lease)
    # No key has revision -1, whereas 0 would match any that is missing.
    done = yield "KV.Txn", _if_created_at(leader.key, leader.rev or -1, request_put=put)
    if not done.succeeded:
        raise _error("election: not leader")
    return election_pb2.ProclaimResponse(header=done.header)


def _resign(_: Call, request: election_pb2.ResignRequest) -> Recipe:
    leader = _leader_of(request)
    delete = pb.DeleteRangeRequest(key=leader.key)
    done = yield "KV.Txn", _if_created_at(leader.key, leader.rev, request_delete_range=delete)
    return election_pb2.ResignResponse(header=done.header)


def _leader(_: Call, request: election_pb2.LeaderRequest) -> Recipe:
    found = yield "KV.Range", _first_by_age(request.name, sort_order=pb.RangeRequest.ASCEND)
    if not found.kvs:
        raise _error("election: no leader")
    return election_pb2.LeaderResponse(header=found.header, kv=found.kvs[0])


RECIPES: dict[str, Callable[[Call, Any], Recipe]] = {
    "Lock.Lock": _lock,
    "Lock.Unlock": _unlock,
    "Election.Campaign": _campaign,
    "Election.Proclaim": _proclaim,
    "Election.Resign": _resign,
    "Election.Leader": _leader,
}


@dataclass(eq=False, repr=False)
class ObserveStream(Stream):
    """Election.Observe: watches all contenders, and reports each change of the oldest."""

    _replica: Replica
    _feed: WatchFeed
    _access: Access
    _recipes: Recipes
    _call: Call

    def __post_init__(self) -> None:
        self._stream_caller = StreamCaller(self._replica, self._access, self._call)
        self._access.rechecks[self._recheck] = None
        self._request: pb.RangeRequest | None = None
        self._watcher: Watcher | None = None
        self._contenders: dict[bytes, KeyValue] = {}
        self._reported: KeyValue | None = None

    def on_message(self, message: bytes) -> None:
        if self._request is None:
            self._request = _contenders(election_pb2.LeaderRequest.FromString(message).name)
            self._list()

    def _list(self) -> None:
        assert self._request
        self._recipes.call(
            self._call, self._stream_caller.caller, "KV.Range", self._request, self._listed
        )

    def _recheck(self, _: int = 0) -> None:
        if self._request and self._watcher:
            try:
                checks.require(
                    self._stream_caller.rights().read, self._request.key, self._request.range_end
                )
            except errors.EtcdError as error:
                self._call.fail(without_code(error))

    def _listed(self, found: pb.RangeResponse | errors.EtcdError) -> None:
        if isinstance(found, errors.EtcdError):
            self._call.fail(without_code(found))
        elif self._request and not self._call.ended:
            self._contenders = {kv.key: kv for kv in found.kvs}
            span = Span(self._request.key, self._request.range_end)
            self._watcher = Watcher(0, self, span, EventOptions(), found.header.revision + 1)
            self._feed.add(self._watcher)
            # Rights may have changed since the read.
            self._recheck()
            self._report(found.header.revision)

    def _report(self, revision: int) -> None:
        oldest = min(self._contenders.values(), key=lambda kv: kv.create_revision, default=None)
        if oldest is not None and oldest != self._reported:
            self._reported = oldest
            response = election_pb2.LeaderResponse(kv=oldest)
            self._call.send(self._replica.headers.at(revision) + response.SerializeToString())

    @property
    def congested(self) -> bool:
        return self._call.congested

    def deliver(self, watcher: Watcher, events: list[bytes]) -> None:
        parsed = pb.WatchResponse.FromString(b"".join(events)).events
        for event, following in zip(parsed, [*parsed[1:], None], strict=True):
            if event.type == Event.DELETE:
                self._contenders.pop(event.kv.key, None)
            else:
                self._contenders[event.kv.key] = event.kv
            if following is None or following.kv.mod_revision != event.kv.mod_revision:
                self._report(event.kv.mod_revision)

    def on_compacted(self, watcher: Watcher, compacted: int) -> None:
        self._list()

    def on_interrupted(self, watcher: Watcher) -> None:
        self._list()

    def on_writable(self) -> None:
        self._feed.resume()

    def on_end(self) -> None:
        del self._access.rechecks[self._recheck]
        if self._watcher:
            self._feed.remove(self._watcher)
