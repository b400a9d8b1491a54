"""Opens a connection to a peer, and exchanges the handshake."""

import asyncio
import ipaddress
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.config.settings import Config
from petcd.config.urls import Url, is_ip
from petcd.net.peer_frames import FRAME_BYTES, Frames
from petcd.net.tls import Tls

_CONNECT_TIMEOUT_S = 3.0


class Dialler:
    def __init__(self, config: Config, tls: Tls | None) -> None:
        self.read_timeout_s = config.raft_read_timeout_s
        self.write_timeout_s = config.raft_write_timeout_s
        self._tls = tls
        self._source = _own_address(config) if config.set_member_local_addr else None

    async def dial(self, urls: Sequence[str], hello: Hello) -> tuple[Frames, Welcome]:
        """Tries each URL, resolving its name anew. Raises ConnectionError."""
        failures = []
        for url in urls:
            try:
                return await self._dial(Url.parse(url), hello)
            except (OSError, ValueError, DecodeError) as error:
                failures.append(f"{url}: {str(error) or 'no answer'}")
        raise ConnectionError("; ".join(failures))

    async def _dial(self, url: Url, hello: Hello) -> tuple[Frames, Welcome]:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            frames = await self._connect(url)
        try:
            frames.write(hello.SerializeToString())
            async with asyncio.timeout(self.read_timeout_s):
                welcome = Welcome.FromString(await frames.read())
        except BaseException:
            frames.close()
            raise
        frames.limit_bytes = FRAME_BYTES
        return frames, welcome

    async def _connect(self, url: Url) -> Frames:
        frames = Frames()
        protocol: asyncio.Protocol = frames
        if url.is_tls:
            if not self._tls:
                raise ValueError("there are no TLS settings")
            protocol = self._tls.dialling(frames, url.tls_name)
        loop = asyncio.get_running_loop()
        if url.is_unix:
            await loop.create_unix_connection(lambda: protocol, url.host)
        else:
            await loop.create_connection(
                lambda: protocol, url.host, url.port, local_addr=self._source
            )
        return frames


def _own_address(config: Config) -> tuple[str, int] | None:
    hosts = (url.host for url in config.initial_advertise_peer_urls if is_ip(url.host))
    addresses = [each for each in map(ipaddress.ip_address, hosts) if not each.is_unspecified]
    return (str(min(addresses, key=lambda each: each.is_loopback)), 0) if addresses else None
