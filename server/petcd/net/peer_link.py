"""The long-lived connection on which this member sends to one peer."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from petcd.api.pb.peer_pb2 import Hello
from petcd.net.peer_dialing import Dialler
from petcd.net.peer_frames import BACKLOG_BYTES, Frames
from petcd.net.peer_host import Host
from petcd.net.peer_traffic import Traffic

# An empty frame, which the peer echoes. TCP alone takes minutes to notice a vanished address.
PING = b""
PING_S = 1.0

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 0.5

log = logging.getLogger(__name__)


async def watch_over(
    frames: Frames,
    *,
    silence_s: float,
    stall_s: float,
    each_wake: Callable[[], None] = lambda: None,
) -> None:
    """Returns when the connection has closed, gone silent, or stopped taking what is written.

    It counts its own wake-ups, not seconds, so a pause of this process is not held against a peer.
    """
    silent_s = stalled_s = 0.0
    while silent_s < silence_s and stalled_s < stall_s:
        each_wake()
        heard_bytes, flushed_bytes = frames.received_bytes, frames.flushed_bytes
        with suppress(TimeoutError):
            async with asyncio.timeout(PING_S):
                await frames.closed.wait()
                return
        silent_s = silent_s + PING_S if frames.received_bytes == heard_bytes else 0
        stuck = frames.backlog_bytes and frames.flushed_bytes <= flushed_bytes
        stalled_s = stalled_s + PING_S if stuck else 0
    frames.abort("it went silent" if silent_s >= silence_s else "it stopped reading")


class _Pings:
    """Times each echo. They come back in the order sent."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._sent_s: deque[float] = deque()

    def send(self) -> None:
        if self._frames.backlog_bytes < BACKLOG_BYTES:
            self._sent_s.append(time.monotonic())
            self._frames.write(PING)

    def on_echo(self, _: bytes) -> None:
        if self._sent_s:
            self._frames.traffic.round_trips_s.append(time.monotonic() - self._sent_s.popleft())


class PeerLink:
    def __init__(
        self,
        host: Host,
        dialler: Dialler,
        peer: int,
        urls: Sequence[str],
        traffic: Traffic,
        on_down: Callable[[int], None],
    ) -> None:
        self._on_down = on_down
        self._dialler = dialler
        self._traffic = traffic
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
                    self._on_down(self._peer)
            except ConnectionError as error:
                if complaint != str(error):
                    complaint = str(error)
                    self._log(logging.WARNING, "failed to reach the peer", error=complaint)
            with suppress(TimeoutError):
                async with asyncio.timeout(retry_s):
                    await self._hurry.wait()
            retry_s = min(2 * retry_s, _LAST_RETRY_S)

    async def _connect_once(self) -> bool:
        dialler = self._dialler
        frames, welcome = await dialler.dial(self.urls, self._host.hello(self._peer, Hello.LINK))
        try:
            if not self._host.welcomed(self._peer, welcome):
                return False
            frames.traffic = self._traffic
            pings = _Pings(frames)
            frames.stream(pings.on_echo)
            self.frames, self.since_s = frames, asyncio.get_running_loop().time()
            self._log(logging.INFO, "peer became active")
            await watch_over(
                frames,
                silence_s=dialler.read_timeout_s,
                stall_s=dialler.write_timeout_s,
                each_wake=pings.send,
            )
            self._log(logging.WARNING, "peer became inactive", error=frames.reason)
            self._traffic.disconnections += 1
            return True
        finally:
            self.frames = None
            frames.close()

    def _log(self, level: int, message: str, **fields: str) -> None:
        log.log(level, message, extra={"fields": {"remote-peer-id": f"{self._peer:x}", **fields}})
