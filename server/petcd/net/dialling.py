"""Connects to a URL, in two steps: the look-up of its name, and the connection."""

import asyncio

from petcd.config.urls import Url
from petcd.net.tls.factory import TlsFactory
from petcd.system import resolver

_LOOK_UP_TIMEOUT_S = _CONNECT_TIMEOUT_S = 3.0


async def look_up(url: Url) -> list[str]:
    """The IP addresses for `connect`. A Unix socket has none. Raises OSError."""
    return [] if url.is_unix else await resolver.addresses_to_dial(url.host, _LOOK_UP_TIMEOUT_S)


async def connect(
    protocol: asyncio.Protocol,
    url: Url,
    hosts: list[str],
    tls: TlsFactory | None,
    local_addr: tuple[str, int] | None = None,
    timeout_s: float = _CONNECT_TIMEOUT_S,
) -> asyncio.Transport:
    """Returns the socket's own transport, which lies beneath TLS. Raises OSError or ValueError."""
    if url.is_tls:
        if not tls:
            raise ValueError("there are no TLS settings")
        protocol = tls.dialling(protocol, url.tls_name)
    if url.is_unix:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(timeout_s):
            transport, _ = await loop.create_unix_connection(lambda: protocol, url.host)
    else:
        transport, _ = await resolver.connect(
            lambda: protocol, hosts, url.port, timeout_s, local_addr=local_addr
        )
    return transport
