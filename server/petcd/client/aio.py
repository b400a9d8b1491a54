"""The asyncio client. The blocking one wraps it, and shows these docstrings too."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Self, SupportsIndex, TypeVar

from petcd.api.errors import Code
from petcd.api.errors import Status as StatusError
from petcd.api.pb import quota_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.span import after
from petcd.client import backup, results
from petcd.client.keys import KeyRange, Keys, Namespace, Prefix, as_bytes
from petcd.client.lease import AsyncLease, grant
from petcd.client.locks import AsyncElection, AsyncLock
from petcd.client.operations import Delete, Get, Put, SortBy, Txn, TxnResult
from petcd.client.results import (
    Alarm,
    DeleteResult,
    KeyValue,
    Member,
    PutResult,
    Quota,
    RangeResult,
    Status,
    UsageResult,
)
from petcd.client.stm import AsyncTransaction
from petcd.client.store import Store
from petcd.client.transport.active_connection import ActiveConnection, CallKind
from petcd.client.transport.endpoints import DEFAULT_TIMEOUT_S, Endpoints, backoff_s
from petcd.client.transport.range_stream import range_stream
from petcd.client.transport.tls import Tls
from petcd.client.watch import AsyncWatch, open_watch
from petcd.formats.bbolt import BadSnapshot

_T = TypeVar("_T")


class AsyncClient:
    """A client of a petcd or etcd cluster, for one event loop. Close it, or use `async with`.

    It connects on first use, to the first of `endpoints` that answers, and moves on when that
    member fails, goes silent or loses its leader. `timeout_s` covers a call with all its retries.
    With `user` and `password` it signs in, and again when its token expires. `namespace` is put
    before every key that is sent, and taken off every key that is returned.

    A call that no member serves raises `Unavailable`. A write that was sent and got no verdict is
    never sent again: it raises `OutcomeUnknown`.
    """

    def __init__(
        self,
        endpoints: str | Sequence[str],
        *,
        tls: Tls | None = None,
        user: str | None = None,
        password: str | None = None,
        namespace: str | bytes = b"",
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        urls = _listed(endpoints)
        if (user is None) != (password is None):
            raise ValueError("user and password must be given together")
        login = None if user is None or password is None else (user, password)
        self._secure = tls is not None
        for url in urls:
            self._refuse_plain_text(url)
        self._endpoints = Endpoints(urls, tls=tls, login=login, timeout_s=timeout_s)
        self._store = Store(self._endpoints, Namespace(as_bytes(namespace)))

    @property
    def endpoints(self) -> tuple[str, ...]:
        """The endpoints that it was given."""
        return self._endpoints.urls

    async def close(self) -> None:
        """Ends its calls and watches. Its leases, locks included, are left to expire."""
        await self._endpoints.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def get(
        self, key: str | bytes, *, revision: int = 0, serializable: bool = False
    ) -> KeyValue | None:
        """One key, or None. `revision` and `serializable` are as for `range`."""
        return (await self._store.get(key, revision=revision, serializable=serializable))[0]

    async def range(
        self,
        keys: Keys,
        *,
        revision: int = 0,
        limit: int = 0,
        sort_by: SortBy = "key",
        descending: bool = False,
        keys_only: bool = False,
        serializable: bool = False,
    ) -> RangeResult:
        """Keys in one response, as they are now or were at `revision`. A `limit` of 0 is none.

        A `serializable` read needs no quorum, and may be stale.
        """
        read = Get(
            keys,
            revision=revision,
            limit=limit,
            sort_by=sort_by,
            descending=descending,
            keys_only=keys_only,
        )
        return await self._store.range(read, serializable=serializable)

    async def count(self, keys: Keys, *, revision: int = 0, serializable: bool = False) -> int:
        """How many of these keys exist."""
        read = Get(keys, revision=revision)
        return (await self._store.range(read, serializable=serializable, count_only=True)).count

    async def pages(
        self, keys: Keys, *, page_size: int = 1000, revision: int = 0, keys_only: bool = False
    ) -> AsyncGenerator[RangeResult, None]:
        """Yields the keys in order, a page at a time and all at one revision; one page at least.

        Raises `Compacted` if that revision is compacted before the last page.
        """
        if page_size <= 0:
            raise ValueError(f"page_size is {page_size}; it must be above 0")
        end = keys.end if isinstance(keys, KeyRange) else None
        if isinstance(keys, Prefix):
            end = after(as_bytes(keys.prefix))
        while True:
            page = await self.range(keys, revision=revision, limit=page_size, keys_only=keys_only)
            yield page
            if not page.more:
                return
            keys, revision = KeyRange(page.kvs[-1].key + b"\0", end), page.revision

    async def range_stream(
        self, keys: Keys, *, revision: int = 0, limit: int = 0, keys_only: bool = False
    ) -> AsyncGenerator[RangeResult, None]:
        """Like `pages`, but the member sends chunks of a bounded size without being asked for each.

        Each has the `count` of the whole range, and `timeout_s` applies to each. If the member
        fails, another goes on from the next key. It needs petcd 0.2 or etcd 3.7.
        """
        read = Get(keys, revision=revision, limit=limit, keys_only=keys_only)
        namespace = self._store.namespace
        async with aclosing(range_stream(self._endpoints, read._request(namespace))) as chunks:
            async for chunk in chunks:
                yield read._result(chunk, namespace)

    async def put(
        self,
        key: str | bytes,
        value: str | bytes,
        *,
        lease: SupportsIndex | None = None,
        prev_kv: bool = False,
    ) -> PutResult:
        """Sets a key. With `lease`, a lease or its ID, the key goes when that ends."""
        write, namespace = Put(key, value, lease=lease, prev_kv=prev_kv), self._store.namespace
        response = await self._endpoints.call(write._request(namespace), pb.PutResponse)
        return write._result(response, namespace)

    async def delete(self, keys: Keys, *, prev_kv: bool = False) -> DeleteResult:
        """Deletes keys, all at one revision."""
        write, namespace = Delete(keys, prev_kv=prev_kv), self._store.namespace
        response = await self._endpoints.call(write._request(namespace), pb.DeleteRangeResponse)
        return write._result(response, namespace)

    async def txn(self, txn: Txn) -> TxnResult:
        """Evaluates the conditions and runs one branch, atomically."""
        return await self._store.txn(txn)

    async def transact(self, function: Callable[[AsyncTransaction], Awaitable[_T]]) -> _T:
        """Runs `function` as a serializable transaction, and returns what it returns.

        It is run again for as long as others change what it read, so it should have no other
        effect. If it raises, nothing is written.
        """
        waits_s = backoff_s()
        while True:
            # Each run gets a new transaction, since tasks of the last run may still hold theirs.
            transaction = AsyncTransaction(self._store)
            with transaction._running():
                result = await function(transaction)
            if await transaction._commit():
                return result
            await asyncio.sleep(next(waits_s))

    async def watch(
        self, keys: Keys, *, start_revision: int = 0, prev_kv: bool = False
    ) -> AsyncWatch:
        """Watches for changes from `start_revision` on or, by default, after this returns."""
        return await open_watch(self._store, keys, start_revision, prev_kv=prev_kv)

    async def lease(self, ttl_s: int, *, renew: bool = True) -> AsyncLease:
        """A new lease. Unless `renew` is false, it is renewed after each third of `ttl_s`."""
        return await grant(self._endpoints, ttl_s, renew=renew)

    def lock(self, name: str | bytes, *, ttl_s: int = 10) -> AsyncLock:
        """A lock, not yet acquired. If its holder dies, it is released after `ttl_s`."""
        return AsyncLock(self._store, name, ttl_s)

    def election(self, name: str | bytes, *, ttl_s: int = 10) -> AsyncElection:
        """An election, not yet entered. If its leader dies, the next takes over after `ttl_s`."""
        return AsyncElection(self._store, name, ttl_s)

    async def members(self) -> list[Member]:
        """The cluster's members, as a quorum knows them."""
        request = pb.MemberListRequest(linearizable=True)
        response = await self._endpoints.call(request, pb.MemberListResponse)
        return [results.member(listed) for listed in response.members]

    async def add_member(self, peer_urls: str | Sequence[str], *, learner: bool = False) -> Member:
        """Announces a member, which can then be started."""
        request = pb.MemberAddRequest(peerURLs=_listed(peer_urls), isLearner=learner)
        return results.member((await self._endpoints.call(request, pb.MemberAddResponse)).member)

    async def remove_member(self, member_id: int) -> None:
        """Removes a member for good."""
        await self._endpoints.call(pb.MemberRemoveRequest(ID=member_id), pb.MemberRemoveResponse)

    async def promote_member(self, member_id: int) -> None:
        """Makes a voter of a learner that has caught up."""
        await self._endpoints.call(pb.MemberPromoteRequest(ID=member_id), pb.MemberPromoteResponse)

    async def update_member(self, member_id: int, peer_urls: str | Sequence[str]) -> None:
        """Changes where the other members look for this one."""
        request = pb.MemberUpdateRequest(ID=member_id, peerURLs=_listed(peer_urls))
        await self._endpoints.call(request, pb.MemberUpdateResponse)

    async def move_leader(self, member_id: int) -> None:
        """Returns once that member leads. The present leader must be among the endpoints."""
        await self._endpoints.call(pb.MoveLeaderRequest(targetID=member_id), pb.MoveLeaderResponse)

    async def status(self, endpoint: str | None = None) -> Status:
        """The view of the member at `endpoint`, or of the one in use. It needs no leader."""

        async def ask(active: ActiveConnection) -> Status:
            return results.status(active.connection.endpoint, await active.connection.status())

        async with self._at(endpoint) as member:
            return await member.retry(ask, CallKind.REPEATABLE, require_leader=False, sign_in=False)

    async def alarms(self) -> list[Alarm]:
        """The alarms that are raised."""
        response = await self._endpoints.call(pb.AlarmRequest(), pb.AlarmResponse)
        return [
            Alarm(member_id=raised.memberID, type=pb.AlarmType.Name(raised.alarm))
            for raised in response.alarms
        ]

    async def disarm(self, alarm: Alarm) -> None:
        """Clears an alarm. It is raised again if its cause remains."""
        request = pb.AlarmRequest(
            action=pb.AlarmRequest.DEACTIVATE,
            memberID=alarm.member_id,
            alarm=pb.AlarmType.Value(alarm.type),
        )
        await self._endpoints.call(request, pb.AlarmResponse)

    async def set_quota(
        self, prefix: str | bytes, *, limit_bytes: int = 0, writes_per_second: int = 0
    ) -> bool:
        """Replaces both limits of a prefix, and says whether that changed anything. Only on petcd.

        A limit of 0 is none. Without any, the prefix still has its usage in `quotas`.
        """
        quota = quota_pb2.Quota(
            prefix=self._in_namespace(prefix),
            limit_bytes=limit_bytes,
            writes_per_second=writes_per_second,
        )
        request = quota_pb2.QuotaSetRequest(quota=quota)
        return (await self._endpoints.call(request, quota_pb2.QuotaResponse)).changed

    async def remove_quota(self, prefix: str | bytes) -> bool:
        """Removes a prefix's quota, and says whether it had one. Its keys stay. Only on petcd."""
        request = quota_pb2.QuotaRemoveRequest(prefix=self._in_namespace(prefix))
        return (await self._endpoints.call(request, quota_pb2.QuotaResponse)).changed

    async def quotas(self) -> list[Quota]:
        """Each quota with its usage, in the order of the prefixes. It is cheap. Only on petcd."""
        request, namespace = quota_pb2.QuotaListRequest(), self._store.namespace
        response = await self._endpoints.call(request, quota_pb2.QuotaListResponse)
        ours = (it for it in response.quotas if it.quota.prefix.startswith(namespace.prefix))
        return [results.quota(listed, namespace) for listed in ours]

    async def usage(self, prefix: str | bytes = b"", *, depth: int = 1) -> UsageResult:
        """What fills a prefix, by the next `depth` parts of its keys. No time limit. Only on petcd.

        A part ends with a slash. The member reads the size of every version under the prefix.
        """
        request = quota_pb2.UsageRequest(prefix=self._in_namespace(prefix), depth=depth)
        response = await self._endpoints.call(request, quota_pb2.UsageResponse, timeout_s=math.inf)
        namespace = self._store.namespace
        return UsageResult(
            total=results.usage(response.total, namespace),
            groups=tuple(results.usage(group, namespace) for group in response.groups),
            more=response.more,
            revision=response.header.revision,
        )

    def _in_namespace(self, prefix: str | bytes) -> bytes:
        return self._store.namespace.prefix + as_bytes(prefix)

    async def compact(self, revision: int, *, physical: bool = False) -> None:
        """Drops the history before `revision`, in every namespace.

        With `physical` it waits, without a time limit, until the member has removed it.
        """
        request = pb.CompactionRequest(revision=revision, physical=physical)
        timeout_s = math.inf if physical else None
        await self._endpoints.call(request, pb.CompactionResponse, timeout_s=timeout_s)

    async def defragment(self, endpoint: str | None = None) -> None:
        """Has the member at `endpoint`, or the one in use, give back free space. No time limit."""
        async with self._at(endpoint) as member:
            await member.call(pb.DefragmentRequest(), pb.DefragmentResponse, timeout_s=math.inf)

    async def snapshot(self, path: str | Path, endpoint: str | None = None) -> int:
        """Saves the database of the member at `endpoint`, or of the one in use. No time limit.

        The file appears whole and verified, or not at all. Returns its size in bytes.
        """
        async with self._at(endpoint) as member:
            try:
                return await member.retry(
                    lambda active: backup.save(active.connection, Path(path)),
                    CallKind.TRANSFER,
                    require_leader=False,
                )
            except BadSnapshot as error:
                raise StatusError(Code.DATA_LOSS, str(error)) from None

    @asynccontextmanager
    async def _at(self, endpoint: str | None) -> AsyncIterator[Endpoints]:
        if endpoint is None:
            yield self._endpoints
        else:
            self._refuse_plain_text(endpoint)
            async with self._endpoints.only(endpoint) as member:
                yield member

    def _refuse_plain_text(self, url: str) -> None:
        if self._secure and url.lower().startswith("http://"):
            raise ValueError(f"endpoint {url!r} would not use the tls given; write https://")


def _listed(urls: str | Sequence[str]) -> list[str]:
    """One string may hold several, with commas between, as etcd's flags do."""
    return [url.strip() for url in urls.split(",")] if isinstance(urls, str) else list(urls)
