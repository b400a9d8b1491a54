"""The long-lived connection on which this member sends to one peer."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from petcd.api.pb.peer_pb2 import Hello
from petcd.net.peer_dialing import dial
from petcd.net.peer_frames import Frames
from petcd.net.peer_host import Host

# An empty frame, which the peer echoes. TCP alone takes minutes to notice a vanished address.
PING = b""
PING_S = 1.0
SILENT_PINGS = 5

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 0.5

log = logging.getLogger(__name__)


async def watch_over(frames: Frames, *, ping: bool, patience: int = SILENT_PINGS) -> None:
    """Returns when the connection has closed or gone silent.

    It counts its own wake-ups, not seconds, so a pause of this process is not held against a peer.
    """
    silent = 0
    while silent < patience:
        heard_bytes = frames.received_bytes
        if ping:
            frames.write(PING)
        with suppress(TimeoutError):
            async with asyncio.timeout(PING_S):
                await frames.closed.wait()
                return
        silent = silent + 1 if frames.received_bytes == heard_bytes else 0
    frames.abort("it went silent")


class PeerLink:
    def __init__(self, host: Host, peer: int, urls: Sequence[str]) -> None:
        self.urls = urls
        self.frames: Frames | None = None
        self.since_s = 0.0
        self._host = host
        self._peer = peer
        self._hurry = asyncio.Event()

    def hurry(self) -> None:
        """The peer has just been heard from, so it is worth dialling now."""
        self._hurry.set()

    async def run(self) -> None:
        retry_s, complaint = _FIRST_RETRY_S, ""
        while True:
            self._hurry.clear()
            try:
                if await self._connect_once():
                    retry_s, complaint = _FIRST_RETRY_S, ""
            except ConnectionError as error:
                if complaint != str(error):
                    complaint = str(error)
                    self._log(logging.WARNING, "failed to reach the peer", error=complaint)
            with suppress(TimeoutError):
                async with asyncio.timeout(retry_s):
                    await self._hurry.wait()
            retry_s = min(2 * retry_s, _LAST_RETRY_S)

    async def _connect_once(self) -> bool:
        frames, welcome = await dial(self.urls, self._host.hello(self._peer, Hello.LINK))
        try:
            if not self._host.welcomed(self._peer, welcome):
                return False
            frames.stream(lambda _: None)
            self.frames, self.since_s = frames, asyncio.get_running_loop().time()
            self._log(logging.INFO, "peer became active")
            await watch_over(frames, ping=True)
            self._log(logging.WARNING, "peer became inactive")
            return True
        finally:
            self.frames = None
            frames.close()

    def _log(self, level: int, message: str, **fields: str) -> None:
        log.log(level, message, extra={"fields": {"remote-peer-id": f"{self._peer:x}", **fields}})
