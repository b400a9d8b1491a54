"""Gives the target our leases, and renews them there: an expiry would take one of our revisions."""

from collections.abc import Collection, Iterable
from contextlib import closing, suppress

from petcd.api import errors
from petcd.api.outbound import Broken
from petcd.api.pb import rpc_pb2 as pb
from petcd.revisions import leases
from petcd.revisions.errors import SourceError
from petcd.revisions.session import TIMEOUT_S, Session, parse
from petcd.standby.context import Context
from petcd.state.lease.table import PLACEHOLDER_TTL_S
from petcd.system.coroutines import each, sleep

_SCAN_S = 0.25
_RENEWALS_PER_TTL = 4
_SHORT_TTL_S = 30


class TargetLeases:
    """Only `keep_alive` may run beside the feed, or a key could join a lease as it is revoked."""

    def __init__(self, context: Context, session: Session) -> None:
        self._context = context
        self._session = session
        # The granted TTL of each lease that the target has.
        self._ttls: dict[int, int] = {}

    async def load(self) -> None:
        """Finds the target's leases and renews them. Get a `Head` from the session first."""
        own = self._context.store.leases.by_id
        listed = await leases.listed(self._session)
        urgent_first = sorted(listed, key=lambda it: (own[it].ttl_s if it in own else 0, it))
        self._ttls = await self._renew(urgent_first)

    async def _renew(self, ids: Collection[int]) -> dict[int, int]:
        """Returns the TTLs of those that exist."""
        ttls: dict[int, int] = {}
        if not ids:
            return ttls
        requests = (pb.LeaseKeepAliveRequest(ID=it) for it in ids)
        with closing(self._session.stream("Lease.LeaseKeepAlive", requests)) as responses:
            while messages := await responses.read(TIMEOUT_S):
                answers = (parse("Lease.LeaseKeepAlive", it) for it in messages)
                ttls |= {it.ID: it.TTL for it in answers}
        if len(ttls) < len(ids):
            raise Broken("the target ended the renewal of its leases")
        return {lease: ttl_s for lease, ttl_s in ttls.items() if ttl_s > 0}

    async def keep_alive(self, *, short: bool) -> None:
        """Short leases are renewed apart, so that they do not wait behind very many long ones."""
        runtime = self._context.runtime
        began_s = runtime.now_s()
        renewed_s: dict[int, float] = {}
        while True:
            await sleep(runtime, _SCAN_S)
            now_s = runtime.now_s()
            due = {
                ttl_s
                for ttl_s in set(self._ttls.values())
                if (ttl_s <= _SHORT_TTL_S) == short
                and now_s - renewed_s.get(ttl_s, began_s) >= ttl_s / _RENEWALS_PER_TTL
            }
            if due:
                renewed_s |= dict.fromkeys(due, now_s)
                await self._renew([lease for lease, ttl_s in self._ttls.items() if ttl_s in due])

    async def keys(self, lease: int) -> list[bytes]:
        request = pb.LeaseTimeToLiveRequest(ID=lease, keys=True)
        return list((await self._session.call("Lease.LeaseTimeToLive", request)).keys)

    async def revoke(self, lease: int) -> int:
        """Returns the target's revision."""
        response = await self._session.call("Lease.LeaseRevoke", pb.LeaseRevokeRequest(ID=lease))
        self._ttls.pop(lease, None)
        return int(response.header.revision)

    async def grant(self, ids: Iterable[int]) -> None:
        """Grants those that the target lacks. One that has ended here only outlasts its keys."""
        own = self._context.store.leases.by_id

        async def grant(lease: int) -> None:
            ttl_s = own[lease].ttl_s if lease in own else PLACEHOLDER_TTL_S
            await self._session.call("Lease.LeaseGrant", pb.LeaseGrantRequest(ID=lease, TTL=ttl_s))
            self._ttls[lease] = ttl_s

        await each(self._context.runtime, grant, sorted(set(ids) - self._ttls.keys()))

    def has_other_ttl(self, lease: int) -> bool:
        """That happens if an ID was revoked and granted again. A TTL cannot be changed."""
        own = self._context.store.leases.by_id.get(lease)
        return own is not None and self._ttls.get(lease, own.ttl_s) != own.ttl_s

    def outdated(self) -> list[int]:
        """The target's leases that have ended here."""
        own = self._context.store.leases.by_id
        return [it for it, ttl_s in self._ttls.items() if it not in own or own[it].ttl_s != ttl_s]

    async def drop(self, ids: Iterable[int]) -> None:
        """Revokes those that have no keys at the target, which takes no revision."""

        async def drop(lease: int) -> None:
            if not await self.keys(lease):
                with suppress(errors.LeaseNotFound):
                    await self.revoke(lease)
                self._ttls.pop(lease, None)

        await each(self._context.runtime, drop, ids)

    async def align(self, outdated: Iterable[int]) -> None:
        await self.drop(outdated)
        await self.grant(self._context.store.leases.by_id)

    async def finish(self) -> None:
        """Once writes are held: no lease may end at the target sooner than its holder was told."""
        await self.align(self.outdated())
        own = self._context.store.leases.by_id
        renewed = await self._renew(list(own))
        if not own.keys() == renewed.keys() == await leases.listed(self._session):
            raise SourceError("the target's leases have changed meanwhile")
