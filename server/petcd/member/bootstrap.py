"""Gives an empty data directory its member: a founder of a new cluster, or a joiner."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from petcd.api.pb.peer_pb2 import Welcome
from petcd.api.pb.state_pb2 import Member
from petcd.config.checks import discovery
from petcd.config.options import InitialClusterState
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.member.cluster_query import query_peers
from petcd.member.identity import Identity, founders
from petcd.member.initial_cluster import UrlMatcher, check_bootstrap
from petcd.net.peer.dial import PeerDialer
from petcd.node import founding
from petcd.node.errors import LostData, MemberError, NoPlace, Removed
from petcd.storage.directory import create_member
from petcd.storage.protocols import Disk

_RETRY_S = 0.25
# A follower may not have applied the MemberAdd yet, so a member list that differs is retried.
_MAX_MISMATCHES = 12

log = logging.getLogger(__name__)


async def bootstrap(config: Config, dialer: PeerDialer, expected: Identity | None) -> None:
    await check_bootstrap(config)
    if discovery.is_wanted(config):
        config = await _discovered(config)
    if config.force_new_cluster and len(config.initial_cluster) > 1:
        raise MemberError(
            f"--force-new-cluster needs data, and data-dir {config.data_dir} has none. "
            "Start without the option"
        )
    if config.initial_cluster_state is InitialClusterState.NEW:
        await _found(config, dialer, expected)
    else:
        with closing(UrlMatcher()) as matcher:
            await _join(config, dialer, expected, matcher)


async def _discovered(config: Config) -> Config:
    from petcd.discovery.errors import ClusterFull, DiscoveryError
    from petcd.discovery.founders import discover

    try:
        return await discover(config)
    except DiscoveryError as error:
        kind = NoPlace if isinstance(error, ClusterFull) else MemberError
        raise kind(f"discovery: {error}") from None


def _listed(config: Config) -> dict[str, list[str]]:
    return {name: sorted(map(str, urls)) for name, urls in config.initial_cluster.items()}


def _check_expected(own: Identity, expected: Identity | None) -> None:
    if expected and own != expected:
        raise MemberError(
            f"this would be member {own.member_id:x} of cluster {own.cluster_id:x}, not the "
            f"expected member {expected.member_id:x} of cluster {expected.cluster_id:x}"
        )


async def _query_listed_peers(
    config: Config,
    dialer: PeerDialer,
    own: Identity | None,
    suffices: Callable[[Welcome], bool] = lambda _: False,
) -> tuple[list[Welcome], list[str]]:
    """Queries the other members of initial-cluster. Raises Removed if one says so."""
    others = [urls for name, urls in _listed(config).items() if name != config.name]
    welcomes, failures = await query_peers(dialer, others, own, suffices)
    if any(welcome.verdict == Welcome.REMOVED for welcome in welcomes):
        raise Removed
    return welcomes, failures


def _own_entry(config: Config, welcome: Welcome) -> Member | None:
    urls = _listed(config)[config.name]
    return next((member for member in welcome.members if member.peer_urls == urls), None)


def _check_never_started(config: Config, welcomes: list[Welcome]) -> None:
    for welcome in welcomes:
        if (entry := _own_entry(config, welcome)) and entry.incarnation:
            raise LostData(entry.id)


async def _found(config: Config, dialer: PeerDialer, expected: Identity | None) -> None:
    own, members = founders(config.initial_cluster, config.initial_cluster_token, config.name)
    if config.discovery_srv:
        # All founders must start from the same state, and DNS does not tell the others' names.
        for member in members:
            member.name = ""
    _check_expected(own, expected)
    welcomes, _ = await _query_listed_peers(config, dialer, own)
    _check_never_started(config, welcomes)
    for welcome in welcomes:
        if welcome.cluster_id == own.cluster_id and welcome.standing.history.id:
            log.info("joining, since the other founders were restored from a snapshot")
            await _create(config, partial(founding.join, local=own.new_local(welcome.members)))
            return
        entry = _own_entry(config, welcome)
        # A founder has its name before it starts, and an added member has not.
        if entry and not entry.name and welcome.cluster_id != own.cluster_id:
            raise MemberError(
                f"--initial-cluster-state is new, but cluster {welcome.cluster_id:x} has added "
                f"this peer URL as member {entry.id:x}. Set it to existing"
            )
    await _create(config, partial(founding.found, local=own.new_local(), members=members))


def _mismatch(config: Config, welcome: Welcome, expected: Identity | None) -> str | None:
    entry = _own_entry(config, welcome)
    if expected:
        # The expected IDs suffice. The member list may have changed since the ticket was issued.
        if entry and Identity(welcome.cluster_id, entry.id) == expected:
            return None
        return f"cluster {welcome.cluster_id:x} does not list member {expected.member_id:x} here"
    listed = list(_listed(config).values())
    if len(welcome.members) != len(listed):
        return "member count is unequal"
    for member in welcome.members:
        if list(member.peer_urls) not in listed:
            urls = ",".join(member.peer_urls)
            return f"PeerURLs: no match found for existing member ({member.id:x}, {urls})"
    return None


def _respelled(config: Config, welcome: Welcome, matcher: UrlMatcher) -> Config:
    """Spells initial-cluster as the peer does: one may have a name for the other's address."""
    if len(welcome.members) != len(config.initial_cluster):
        return config
    known = {Url.parse(url) for member in welcome.members for url in member.peer_urls}
    return replace(config, initial_cluster=matcher.respell(config.initial_cluster, known))


async def _join(
    config: Config, dialer: PeerDialer, expected: Identity | None, matcher: UrlMatcher
) -> None:
    if len(config.initial_cluster) < 2:
        raise MemberError("--initial-cluster-state is existing, but --initial-cluster has no peer")

    def mismatch(welcome: Welcome) -> str | None:
        return _mismatch(_respelled(config, welcome, matcher), welcome, expected)

    mismatches, logged_error = 0, ""
    while True:
        welcomes, failures = await _query_listed_peers(
            config, dialer, expected, lambda it: not mismatch(it)
        )
        reasons = list(map(mismatch, welcomes))
        if None in reasons:
            config = _respelled(config, welcomes[reasons.index(None)], matcher)
            break
        if reasons and (mismatches := mismatches + 1) >= _MAX_MISMATCHES and not matcher.pending:
            causes = "; ".join([f"{reasons[0]}", *matcher.failures])
            raise MemberError(f"error validating peerURLs against the cluster: {causes}")
        if not reasons and logged_error != "; ".join(sorted(failures)):
            logged_error = "; ".join(sorted(failures))
            log.warning("waiting for a peer to answer", extra={"fields": {"error": logged_error}})
        await asyncio.sleep(_RETRY_S)
    matching = [welcome for welcome, reason in zip(welcomes, reasons, strict=True) if not reason]
    _check_never_started(config, matching)
    entry = _own_entry(config, matching[0])
    assert entry
    own = Identity(matching[0].cluster_id, entry.id)
    await _create(config, partial(founding.join, local=own.new_local(matching[0].members)))


async def _create(config: Config, fill: Callable[[Disk], None]) -> None:
    await asyncio.to_thread(create_member, config.data_dir, fill, config.wal_dir)
