"""Opens a connection to a peer, and exchanges the handshake."""

import asyncio
import ipaddress
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.config.settings import Config
from petcd.config.urls import Url, is_ip
from petcd.net import dialling
from petcd.net.peer.connection import MAX_FRAME_BYTES, PeerConnection
from petcd.net.tls.factory import TlsFactory


class PeerDialer:
    def __init__(self, config: Config, tls: TlsFactory | None) -> None:
        self.read_timeout_s = config.raft_read_timeout_s
        self.write_timeout_s = config.raft_write_timeout_s
        self._tls = tls
        self._source = _own_address(config) if config.set_member_local_addr else None

    async def dial(self, urls: Sequence[str], hello: Hello) -> tuple[PeerConnection, Welcome]:
        """Tries each URL as soon as its name is resolved. Raises ConnectionError."""
        failures = {}
        look_ups = {url: asyncio.ensure_future(_resolve(url)) for url in urls}
        try:
            while look_ups:
                await asyncio.wait(look_ups.values(), return_when=asyncio.FIRST_COMPLETED)
                url = next(url for url, look_up in look_ups.items() if look_up.done())
                try:
                    return await self._dial(*await look_ups[url], hello)
                except (OSError, ValueError, DecodeError) as error:
                    failures[url] = str(error) or "no answer"
                del look_ups[url]
        finally:
            for look_up in look_ups.values():
                if not look_up.cancel() and not look_up.cancelled():
                    look_up.exception()  # Otherwise asyncio logs that nobody retrieved it.
        raise ConnectionError("; ".join(f"{url}: {failures[url]}" for url in urls))

    async def _dial(
        self, url: Url, hosts: list[str], hello: Hello
    ) -> tuple[PeerConnection, Welcome]:
        connection = PeerConnection()
        await dialling.connect(connection, url, hosts, self._tls, self._source)
        try:
            connection.write(hello.SerializeToString())
            async with asyncio.timeout(self.read_timeout_s):
                welcome = Welcome.FromString(await connection.read())
        except BaseException:
            connection.close()
            raise
        connection.limit_bytes = MAX_FRAME_BYTES
        return connection, welcome


async def _resolve(text: str) -> tuple[Url, list[str]]:
    url = Url.parse(text)
    return url, await dialling.look_up(url)


def _own_address(config: Config) -> tuple[str, int] | None:
    hosts = (url.host for url in config.initial_advertise_peer_urls if is_ip(url.host))
    addresses = [each for each in map(ipaddress.ip_address, hosts) if not each.is_unspecified]
    return (str(min(addresses, key=lambda each: each.is_loopback)), 0) if addresses else None
