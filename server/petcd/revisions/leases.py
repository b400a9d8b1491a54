"""Finds the grants and revocations of a source's leases, of which a watch tells nothing."""

from collections.abc import Collection, Iterator, Mapping

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.revisions_pb2 import Change, Leases
from petcd.revisions.session import Session
from petcd.system.coroutines import Clock, each

# Listing this many leases takes about a fiftieth of a second. With more, poll them less often.
LISTED_PER_POLL = 20_000
_LEASES_PER_CHANGE = 2000


async def listed(session: Session) -> set[int]:
    """A member lists the leases that it has applied. So get a `Head` from that member first."""
    response = await session.call("Lease.LeaseLeases", pb.LeaseLeasesRequest())
    return {it.ID for it in response.leases}


async def granted_ttls(clock: Clock, session: Session, leases: Collection[int]) -> dict[int, int]:
    """A lease that has ended is left out. One that is only overdue is not."""

    async def ask(lease: int) -> tuple[int, int]:
        found = await session.call("Lease.LeaseTimeToLive", pb.LeaseTimeToLiveRequest(ID=lease))
        return lease, found.grantedTTL

    return {lease: ttl_s for lease, ttl_s in await each(clock, ask, sorted(leases)) if ttl_s}


def changes(ttls: Mapping[int, int], ended: Collection[int] = ()) -> Iterator[Change]:
    granted, gone = sorted(ttls.items()), sorted(ended)
    for start in range(0, max(len(granted), len(gone)), _LEASES_PER_CHANGE):
        some = slice(start, start + _LEASES_PER_CHANGE)
        yield Change(leases=Leases(ttls=dict(granted[some]), ended=gone[some]))
