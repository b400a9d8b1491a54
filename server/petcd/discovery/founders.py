"""Turns the discovery options into the list that --initial-cluster would have given."""

import logging
from dataclasses import replace

from petcd.config.settings import Config
from petcd.config.urls import Urls, format_cluster
from petcd.discovery.registry import Registry, register_and_wait, wait_for_founders

log = logging.getLogger(__name__)


async def discover(config: Config) -> Config:
    """Waits for as long as it takes. Each kind loads its own library, and only when it is used."""
    if config.discovery_srv:
        from petcd.discovery.srv_members import members

        token, cluster = config.initial_cluster_token, await members(config)
    else:
        registry, token = _registry(config)
        cluster = await register_and_wait(registry, config, token)
    log.info("discovered the cluster", extra={"fields": {"members": format_cluster(cluster)}})
    return replace(config, initial_cluster=cluster, initial_cluster_token=token)


async def discover_peer_urls(config: Config) -> Urls:
    """Like `discover`, for a proxy, which is none of the founders."""
    if config.discovery_srv:
        from petcd.discovery.srv_members import peer_urls

        return await peer_urls(config)
    cluster = await wait_for_founders(*_registry(config))
    return tuple(url for urls in cluster.values() for url in urls)


def _registry(config: Config) -> tuple[Registry, str]:
    """Returns the token too."""
    if config.discovery:
        from petcd.discovery.v2 import V2Registry

        return V2Registry(config), config.discovery
    from petcd.discovery.v3 import V3Registry

    return V3Registry(config), config.discovery_token
