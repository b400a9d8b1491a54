"""DNS discovery: each SRV record is a member, and one of them is this one."""

import asyncio
import socket

from petcd.config.settings import Config
from petcd.config.urls import Cluster, Url, Urls, format_urls
from petcd.discovery import srv
from petcd.discovery.errors import DiscoveryError, Unreachable, retry_until_reachable
from petcd.system.resolver import url_addresses


async def members(config: Config) -> Cluster:
    """Returns the cluster, in which the other members are named after their URLs.

    A member whose host has no address yet still counts. Left out, it would found a second cluster.
    """
    if len(config.initial_advertise_peer_urls) > 1:
        raise DiscoveryError(
            "an SRV record is one URL, so --initial-advertise-peer-urls must be too"
        )
    listed = await peer_urls(config)
    own = await retry_until_reachable(lambda: _own(config, listed))
    return {config.name if url == own else str(url): (url,) for url in listed}


async def peer_urls(config: Config) -> Urls:
    return await retry_until_reachable(lambda: _listed(config))


async def _listed(config: Config) -> Urls:
    try:
        records = await srv.peer_records(config.discovery_srv, config.discovery_srv_name)
    except srv.Unanswered as error:
        raise Unreachable(error) from None
    except srv.SrvError as error:
        raise DiscoveryError(error) from None
    return tuple(dict.fromkeys(record.url for record in records))


async def _own(config: Config, listed: Urls) -> Url:
    [advertised] = config.initial_advertise_peer_urls
    unanswered: list[str] = []

    async def places_of(url: Url) -> set[str]:
        try:
            found = await url_addresses(url)
        except OSError as error:
            found = set()
            if error.errno == socket.EAI_AGAIN:
                unanswered.append(url.host)
        return {each.address.lower() for each in (url, *found)}

    here, *places = await asyncio.gather(*map(places_of, (advertised, *listed)))
    matches = tuple(url for url, there in zip(listed, places, strict=True) if here & there)
    if not matches and unanswered:
        raise Unreachable(f"cannot resolve {', '.join(sorted(unanswered))} to find this member")
    if not matches:
        raise DiscoveryError(
            f'cannot find local etcd member "{config.name}" in SRV records: none of '
            f"{format_urls(listed)} is --initial-advertise-peer-urls={advertised}"
        )
    if len(matches) > 1:
        raise DiscoveryError(
            f"the SRV records {format_urls(matches)} all lead to this member, but the others "
            "would count each as a member; keep one"
        )
    [own] = matches
    if own.scheme != advertised.scheme:
        raise DiscoveryError(f"{own} from DNS has scheme mismatch with expected peer {advertised}")
    return own
