"""What v2 and v3 discovery share: the first `size` members to register are the founders."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from petcd.api import identity
from petcd.config.settings import Config
from petcd.config.urls import Cluster, Urls, format_cluster, parse_cluster
from petcd.discovery.errors import ClusterFull, DiscoveryError, Unreachable, retry_until_reachable

# A service, or a proxy in front of it, may end every wait at once. This keeps us from spinning.
_PAUSE_S = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    #: The value of the size key, if there is one.
    size: str | None
    #: `name=URL,...` by member ID in hex, oldest first.
    entries: dict[str, str]
    #: The service's revision, or index, at the time.
    revision: int


class Registry(Protocol):
    """One cluster's keys at a service. Each call raises DiscoveryError or Unreachable."""

    size_key: str

    async def read(self) -> Listing: ...

    async def create(self, member: str, entry: str) -> None:
        """Does nothing if the member has an entry."""

    async def wait(self, after: int) -> None:
        """Returns when the entries may have changed since revision `after`."""


@dataclass(frozen=True)
class _Founder:
    key: str
    name: str
    urls: Urls

    @property
    def entry(self) -> str:
        return format_cluster({self.name: self.urls})


async def register_and_wait(registry: Registry, config: Config, token: str) -> Cluster:
    """Registers this member, and waits for the rest."""
    urls = config.initial_advertise_peer_urls
    own = _Founder(_key(urls, token), config.name, urls)

    async def look() -> tuple[Listing, list[_Founder]]:
        listing = await registry.read()
        founders = _founders(listing, own, token, _size(listing, registry))
        if own not in founders:
            await registry.create(own.key, own.entry)
            listing = await registry.read()
            founders = _founders(listing, own, token, _size(listing, registry))
        if own not in founders:
            raise Unreachable("it does not list the entry that this member has just made")
        return listing, founders

    return await _wait_until_full(registry, look)


async def wait_for_founders(registry: Registry, token: str) -> Cluster:
    """For a proxy, which does not register."""

    async def look() -> tuple[Listing, list[_Founder]]:
        listing = await registry.read()
        return listing, _registered(listing, token, _size(listing, registry))

    return await _wait_until_full(registry, look)


async def _wait_until_full(
    registry: Registry, look: Callable[[], Awaitable[tuple[Listing, list[_Founder]]]]
) -> Cluster:
    reported: list[_Founder] = []
    while True:
        listing, founders = await retry_until_reachable(look)
        size = _size(listing, registry)
        if len(founders) == size:
            return {founder.name: founder.urls for founder in founders}
        if founders != reported:
            reported = founders
            fields = {"size": size, "found": [founder.entry for founder in founders]}
            log.info("waiting for peers from discovery service", extra={"fields": fields})
        else:
            await asyncio.sleep(_PAUSE_S)
        await retry_until_reachable(partial(registry.wait, listing.revision))


def _key(urls: Urls, token: str) -> str:
    return f"{identity.member_id(map(str, urls), token):x}"


def _size(listing: Listing, registry: Registry) -> int:
    if listing.size is None:
        raise DiscoveryError(
            f"size key not found; check the token, or set {registry.size_key} to the number of "
            "founders"
        )
    text = listing.size.strip()
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise DiscoveryError(
            f"size key is bad: {registry.size_key} holds {text[:40]!r}, not a number above 0"
        )
    return int(text)


def _registered(listing: Listing, token: str, size: int) -> list[_Founder]:
    """Whether an entry counts depends only on the older ones, so all who see `size` agree."""
    founders: list[_Founder] = []
    for key, entry in listing.entries.items():
        if len(founders) == size:
            break
        founder = _parse(key, entry, token)
        # Two can register a name at the same moment. The later one finds out, and leaves.
        if not _clash(founder, founders):
            founders.append(founder)
    return founders


def _founders(listing: Listing, own: _Founder, token: str, size: int) -> list[_Founder]:
    """Raises DiscoveryError if `own` is not one of them and cannot become one."""
    founders = _registered(listing, token, size)
    if own in founders:
        return founders
    if listing.entries.get(own.key, own.entry) != own.entry:
        raise DiscoveryError(
            f"found duplicate id: {own.key} is registered as {listing.entries[own.key]}; give "
            "each member its own --initial-advertise-peer-urls, or delete that entry"
        )
    if clash := _clash(own, founders):
        raise DiscoveryError(clash)
    if len(founders) == size:
        raise ClusterFull(
            f"cluster is full: its founders are {', '.join(it.name for it in founders)}. To join "
            "it, use `member add` and --initial-cluster-state=existing in place of discovery"
        )
    return founders


def _parse(key: str, entry: str, token: str) -> _Founder:
    try:
        [(name, urls)] = parse_cluster(entry).items()
    except ValueError:
        raise DiscoveryError(
            f"invalid peer URL: the entry {key} holds {entry[:200]!r}, not name=URL; delete it"
        ) from None
    if key != _key(urls, token):
        raise DiscoveryError(
            f'"{name}" has registered as {key}, which is not its ID under {token}; every member '
            "must spell that alike"
        )
    return _Founder(key, name, urls)


def _clash(founder: _Founder, earlier: Sequence[_Founder]) -> str | None:
    for other in earlier:
        if founder.name == other.name:
            return f"found duplicate name: {other.entry} is registered; choose another --name"
        if set(founder.urls) & set(other.urls):
            return f"found duplicate url: {other.entry} is registered"
    return None
