"""The members' client URLs in the order in which they are tried, and idle connections to them."""

import asyncio
import logging
import math
import random
from collections.abc import Iterable

from petcd.config.urls import Url
from petcd.net.http_client import HttpConnection, Timeouts
from petcd.net.tls.factory import TlsFactory

_MAX_IDLE_CONNECTIONS = 128
# A write is not sent twice, so it must not go on a connection that is about to be closed as idle.
_MAX_IDLE_S = 30.0

log = logging.getLogger(__name__)


class Endpoint:
    def __init__(self, url: Url, tls: TlsFactory, timeouts: Timeouts) -> None:
        self.url = url
        self.failed_at_s = -math.inf
        self._tls = tls
        self._timeouts = timeouts
        # Each has the timer that closes it.
        self._idle: dict[HttpConnection, asyncio.TimerHandle] = {}

    async def connection(self) -> HttpConnection:
        """Raises OSError. Give the result to `release`."""
        while self._idle:
            connection, timer = self._idle.popitem()
            timer.cancel()
            if connection.is_idle:
                return connection
        return await HttpConnection.open(self.url, self._tls, self._timeouts)

    def release(self, connection: HttpConnection) -> None:
        """Closing the connection is what ends a request that is still under way at the member."""
        if connection.is_idle and len(self._idle) < _MAX_IDLE_CONNECTIONS:
            loop = asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(_MAX_IDLE_S, self._close, connection)
        else:
            connection.close()

    def close_idle(self) -> None:
        for connection in list(self._idle):
            self._close(connection)

    def _close(self, connection: HttpConnection) -> None:
        self._idle.pop(connection).cancel()
        connection.close()


class Endpoints:
    """All requests go to the first while it works, so a client's reads see its own writes."""

    def __init__(self, tls: TlsFactory, timeouts: Timeouts, failure_wait_s: float) -> None:
        self.in_order: tuple[Endpoint, ...] = ()
        #: Why `in_order` is empty, while it is.
        self.why_none = ""
        self._tls = tls
        self._timeouts = timeouts
        self._failure_wait_s = failure_wait_s
        self._now_s = asyncio.get_running_loop().time

    def replace(self, urls: Iterable[Url]) -> None:
        """It shuffles them, so that many proxies spread over the members."""
        known = {it.url: it for it in self.in_order}
        listed = [known.get(url) or Endpoint(url, self._tls, self._timeouts) for url in set(urls)]
        if known.keys() != {it.url for it in listed}:
            fields = {"endpoints": sorted(str(it.url) for it in listed)}
            log.info("endpoints found", extra={"fields": fields})
        random.shuffle(listed)
        self.in_order = tuple(sorted(listed, key=self._is_resting))

    def note_failure(self, endpoint: Endpoint, cause: str) -> None:
        if not self._is_resting(endpoint):
            fields = {"endpoint": str(endpoint.url), "error": cause}
            log.warning("marked endpoint unavailable", extra={"fields": fields})
        endpoint.failed_at_s = self._now_s()
        endpoint.close_idle()
        self.in_order = tuple(sorted(self.in_order, key=lambda it: it is endpoint))

    def close(self) -> None:
        for endpoint in self.in_order:
            endpoint.close_idle()

    def _is_resting(self, endpoint: Endpoint) -> bool:
        return self._now_s() < endpoint.failed_at_s + self._failure_wait_s
