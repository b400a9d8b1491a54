"""Asks the members' peer ports for their client URLs, and remembers the peers over a restart."""

import asyncio
import json
import logging
import random
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

from petcd.api.pb.state_pb2 import Member
from petcd.config import ConfigError
from petcd.config.checks import discovery, security
from petcd.config.settings import Config
from petcd.config.urls import Url, Urls, format_urls
from petcd.discovery.errors import DiscoveryError
from petcd.discovery.founders import discover_peer_urls
from petcd.member.cluster_query import query_peers
from petcd.net import http_client
from petcd.net.http_client import Timeouts
from petcd.net.peer.dial import PeerDialer
from petcd.net.tls.factory import TlsFactory
from petcd.storage.directory import PROXY
from petcd.system.fsync import sync_directory, write_private

# A peer has this long to answer, beyond --proxy-dial-timeout.
_ANSWER_S = 2.0
_MAX_LIST_BYTES = 1 << 20

log = logging.getLogger(__name__)


class MemberList:
    def __init__(self, config: Config, timeouts: Timeouts) -> None:
        """Raises ConfigError."""
        self._config = config
        self._timeouts = timeouts
        self._tls = TlsFactory(config, security.peer_side(config))
        self._dialer = PeerDialer(config, self._tls)
        self._path = config.data_dir / PROXY / "cluster"
        self._peers = self._saved = self._load()

    async def find_peers(self) -> None:
        """As in etcd, the saved peers come before the options. Raises ConfigError."""
        config = self._config
        listed = tuple(url for urls in config.initial_cluster.values() for url in urls)
        if self._saved:
            fields = {"peer-urls": format_urls(self._saved), "cluster-file": str(self._path)}
            log.info("proxy using peer URLs from cluster file", extra={"fields": fields})
            if listed != config.initial_advertise_peer_urls and not {*listed} & {*self._saved}:
                log.warning(
                    f"--initial-cluster names none of the peers in {self._path}, and is ignored. "
                    "To move to another cluster, delete that file"
                )
        elif discovery.is_wanted(config):
            try:
                self._peers = await discover_peer_urls(config)
            except DiscoveryError as error:
                raise ConfigError(f"discovery: {error}") from None
        else:
            self._peers = listed

    async def read(self) -> list[Urls]:
        """Returns each voter's client URLs, which are empty until it has started.

        Raises ConnectionError if no peer answers.
        """
        failures = []
        for url in random.sample(self._peers, len(self._peers)):
            try:
                async with asyncio.timeout(self._timeouts.dial_s + _ANSWER_S):
                    members = await self._ask(url)
            except OSError as error:
                failures.append(f"{url}: {str(error) or 'no answer'}")
                continue
            self._peers = _parsed(url for it in members for url in it.peer_urls) or self._peers
            if self._peers != self._saved:
                await asyncio.to_thread(self._save)
            return [_parsed(it.client_urls) for it in members if not it.learner]
        raise ConnectionError("; ".join(sorted(failures)))

    async def _ask(self, url: Url) -> list[Member]:
        """petcd's protocol is tried first, since petcd warns of HTTP, and Go etcd of nothing."""
        welcomes, _ = await query_peers(self._dialer, [[str(url)]])
        if welcomes and welcomes[0].members:
            return list(welcomes[0].members)
        if welcomes:
            raise ConnectionError("it does not know the members yet")
        status, body = await http_client.get(
            url, self._tls, self._timeouts, "/members", _MAX_LIST_BYTES
        )
        with suppress(ValueError, LookupError, TypeError):
            if status == HTTPStatus.OK and (members := list(map(_go_member, json.loads(body)))):
                return members
        raise ConnectionError(f"it answers {status} with no member list; is it a peer URL?")

    def _load(self) -> Urls:
        try:
            return tuple(map(Url.parse, json.loads(self._path.read_bytes())["PeerURLs"] or ()))
        except FileNotFoundError:
            return ()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConfigError(
                f"cannot read the peer URLs in {self._path} ({error}). Delete the file to start "
                "from --initial-cluster or discovery"
            ) from None

    def _save(self) -> None:
        draft = self._path.with_suffix(".bak")
        try:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            write_private(draft, json.dumps({"PeerURLs": list(map(str, self._peers))}).encode())
            draft.rename(self._path)
            sync_directory(self._path.parent)
        except OSError as error:
            fields = {"error": str(error)}
            log.warning("proxy failed to write cluster file", extra={"fields": fields})
        else:
            self._saved = self._peers


def _go_member(entry: dict[str, list[str]]) -> Member:
    return Member(
        peer_urls=entry["peerURLs"],
        client_urls=entry.get("clientURLs"),
        learner=bool(entry.get("isLearner")),
    )


def _parsed(texts: Iterable[str]) -> Urls:
    """One URL that cannot be dialled does not spoil the others."""
    urls = set()
    for text in texts:
        with suppress(ValueError):
            urls.add(Url.parse(text))
    return tuple(sorted(urls, key=str))
