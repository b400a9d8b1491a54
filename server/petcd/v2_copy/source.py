"""Reads a Go etcd through its v2 API."""

import asyncio
import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

from petcd.config.checks import security
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.formats import v2_nodes
from petcd.formats.etcd.v2_store import V2Notice
from petcd.formats.v2_nodes import Action, Stored
from petcd.net.http_client import HttpConnection, Timeouts
from petcd.net.tls.factory import TlsFactory

_KEY_NOT_FOUND, _NOT_DIRECTORY, _UNAUTHORIZED, _INDEX_CLEARED = 100, 104, 110, 401
_EPOCH = datetime.fromtimestamp(0, UTC)
# An event that has happened follows its head at once. A wait that lasts is one for a future event.
_REPLAY_S = 1.0
_LOOK = Timeouts(dial_s=2.0, write_s=2.0, read_s=2.0)


class SourceError(OSError):
    """The source has answered, but not with what was asked for."""


class Forgotten(Exception):
    """The source's history no longer has that index."""

    def __init__(self, present_index: int) -> None:
        self.present_index = present_index


@dataclass(frozen=True)
class SourceNode:
    #: The v3 key that it gets.
    key: bytes
    stored: Stored
    created_index: int


def tls_for(
    cacert: Path | None, cert: Path | None, key: Path | None, *, skip_verify: bool = False
) -> TlsFactory:
    """Raises ConfigError for a file that cannot be used."""
    config = Config(standby_cacert=cacert, standby_cert=cert, standby_key=key)
    side = security.standby_side(config)
    return TlsFactory(config, replace(side, asks_for_http2=False, trusts_any_server=skip_verify))


class V2Source:
    """Each call raises OSError."""

    def __init__(
        self, url: Url, tls: TlsFactory, timeouts: Timeouts, login: tuple[str, str] | None = None
    ) -> None:
        self.url = url
        self._tls = tls
        self._timeouts = timeouts
        self._connection: HttpConnection | None = None
        pair = login and b64encode(":".join(login).encode()).decode()
        self._headers = {"authorization": f"Basic {pair}"} if pair else {}

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    async def read(self, path: str) -> tuple[list[SourceNode], int]:
        """Returns the node and those that it lists, at any depth, and the index of that moment."""
        document, index = await self._keys(path, "recursive=true&quorum=true")
        if document.get("errorCode") in (_KEY_NOT_FOUND, _NOT_DIRECTORY):
            return [], index
        try:
            return list(_nodes(document["node"])), index
        except (LookupError, TypeError, ValueError, AttributeError):
            raise _unexpected(path, document) from None

    async def index(self, path: str) -> int:
        """`path` is one that the user may read."""
        return (await self._keys(path, "quorum=true"))[1]

    async def event_from(self, path: str, index: int) -> tuple[str, int] | None:
        """The path and index of the first change below `path` from `index` on, if there is one yet.

        Unlike a listing, it shows hidden nodes. Raises Forgotten.
        """
        query = f"wait=true&recursive=true&waitIndex={index}"
        try:
            document, present = await self._keys(path, query, _REPLAY_S)
        except _NoBody:
            return None
        if document.get("errorCode") == _INDEX_CLEARED:
            raise Forgotten(present)
        try:
            return str(document["node"]["key"]), int(document["node"]["modifiedIndex"])
        except (LookupError, TypeError, ValueError):
            raise _unexpected(path, document) from None

    async def notice(self, copied_index: int | None) -> V2Notice | None:
        """What a move would leave behind, after a copy at that index. It misses hidden keys."""
        # petcd does not have this route, and its v2 keys move with the others.
        if (await self._get("/v2/auth/enable"))[0] != HTTPStatus.OK:
            return None
        document, index = await self._keys("/", "")
        if document.get("errorCode") == _UNAUTHORIZED:
            return V2Notice.UNKNOWN if copied_index is None else None
        if copied_index is None:
            return V2Notice.NOT_COPIED if "nodes" in document.get("node", ()) else None
        return V2Notice.CHANGED if index > copied_index else None

    async def _keys(self, path: str, query: str, body_s: float | None = None) -> tuple[Any, int]:
        target = f"/v2/keys{quote(path, errors='surrogateescape')}?{query}"
        status, index, body = await self._get(target, body_s)
        try:
            if isinstance(document := json.loads(body), dict):
                return document, int(index)
        except (ValueError, RecursionError):
            pass
        if status == HTTPStatus.NOT_FOUND:
            raise SourceError("it does not serve the v2 API; is --enable-v2 set there?")
        raise SourceError(f"it answers {status} {body[:200].decode(errors='replace').strip()}")

    async def _get(self, target: str, body_s: float | None = None) -> tuple[int, str, bytes]:
        if not (self._connection and self._connection.is_idle):
            self.close()
            self._connection = await HttpConnection.open(self.url, self._tls, self._timeouts)
        answer = await self._connection.request("GET", target, self._headers)
        try:
            async with asyncio.timeout(body_s) as limit:
                body = await self._connection.read_all()
        except TimeoutError:
            if limit.expired():
                raise _NoBody from None
            raise
        return answer.status, answer.headers.get("x-etcd-index", "0"), body


class _NoBody(Exception):
    pass


async def notice_of(url: Url, tls: TlsFactory, copied: bytes | None) -> V2Notice | None:
    """`copied` is the value of COPIED_KEY, if that exists. Raises OSError."""
    with closing(V2Source(url, tls, _LOOK)) as source:
        return await source.notice(int(copied) if copied and copied.isdigit() else None)


def _unexpected(path: str, document: Any) -> SourceError:
    if document.get("errorCode") == _UNAUTHORIZED:
        return SourceError(f"it lets only its v2 users read {path}; name one with --from-user")
    return SourceError(f"for {path} it answers {json.dumps(document)[:200]}")


def _nodes(top: Any) -> Iterator[SourceNode]:
    left = [top]
    while left:
        node = left.pop()
        left += node.get("nodes", ())
        if "key" not in node:  # It is the root.
            continue
        value = None if node.get("dir") else node.get("value", "").encode(errors="replace")
        expiration_ns = 0
        if "expiration" in node:
            since = datetime.fromisoformat(node["expiration"]) - _EPOCH
            expiration_ns = since // timedelta(microseconds=1) * 1000
        stored = Stored(value, Action.SET, min(expiration_ns, v2_nodes.MAX_EXPIRATION_NS))
        key = v2_nodes.key_of(node["key"].encode(errors="replace"))
        yield SourceNode(key, stored, int(node["createdIndex"]))
