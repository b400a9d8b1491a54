"""The checks that apply only to a member with no data, and that need no peer to answer."""

import asyncio
import ipaddress
import socket

from petcd.config import ConfigError
from petcd.config.settings import ClusterState, Config
from petcd.config.urls import Url, Urls, format_cluster, format_urls

_RETRY_S = 1.0


async def check_bootstrap(config: Config, *, dns_patience_s: float = 30.0) -> None:
    """Raises ConfigError. Names are resolved only if the URLs differ as written."""
    if config.name not in config.initial_cluster:
        raise ConfigError(
            f'couldn\'t find local name "{config.name}" in the initial cluster configuration; '
            f"--initial-cluster names {', '.join(config.initial_cluster)}"
        )
    urls = [url for member in config.initial_cluster.values() for url in member]
    if len(set(urls)) < len(urls):
        cluster = format_cluster(config.initial_cluster)
        raise ConfigError(f"initial cluster {cluster} has duplicate url")
    if config.initial_cluster_state is ClusterState.NEW:
        await _check_own_urls(config, dns_patience_s)
    elif config.discovery or config.discovery_endpoints:
        raise ConfigError("discovery URL should not be set when joining existing initial cluster")


async def _check_own_urls(config: Config, patience_s: float) -> None:
    listed, advertised = config.initial_cluster[config.name], config.initial_advertise_peer_urls
    differing = set(listed) ^ set(advertised)
    deadline = asyncio.get_running_loop().time() + patience_s
    meanings = {url: await _resolve(url, deadline) for url in differing}

    def lacking(urls: Urls, others: Urls) -> Urls:
        known = {each for url in others for each in meanings.get(url, {url})}
        return tuple(url for url in urls if not meanings.get(url, {url}) & known)

    if missing := lacking(listed, advertised):
        raise ConfigError(
            f"--initial-cluster has {format_cluster({config.name: missing})} but missing from "
            f"--initial-advertise-peer-urls={format_urls(advertised)}"
        )
    if missing := lacking(advertised, listed):
        raise ConfigError(
            f"--initial-advertise-peer-urls has {format_urls(missing)} but missing from "
            f"--initial-cluster={format_cluster(config.initial_cluster)}"
        )


async def _resolve(url: Url, deadline: float) -> set[Url]:
    loop = asyncio.get_running_loop()
    while True:
        try:
            return await addresses(url)
        except OSError as error:
            if loop.time() >= deadline:
                raise ConfigError(
                    f"failed to resolve {url} ({error}), so --initial-cluster cannot be matched "
                    "with --initial-advertise-peer-urls"
                ) from None
            await asyncio.sleep(_RETRY_S)


async def addresses(url: Url) -> set[Url]:
    """The URL with each IP address of its host. Raises OSError."""
    if url.is_unix:
        return {url}
    loop = asyncio.get_running_loop()
    try:
        found = await loop.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise OSError(str(error)) from None
    hosts = {ipaddress.ip_address(address[0]) for *_, address in found}
    return {Url(url.scheme, str(host), url.port) for host in hosts}
