"""Streams a snapshot on a connection of its own, reading and writing files off the loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from petcd.net.peer.connection import PeerConnection
from petcd.net.peer.handler import IncomingSnapshot
from petcd.net.peer.keepalive import PING, PING_S
from petcd.storage.protocols import SnapshotReader

# With no progress for this long, a transfer is given up. A slow one may take as long as it needs.
_STUCK_S = 30.0
_ADOPTED, _REFUSED = b"\x01", b"\x00"

T = TypeVar("T")


async def _off_loop(work: Callable[[], T]) -> T:
    """Runs `work` on a thread. If cancelled it still waits, so that the file can be closed."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await asyncio.wait([running])
    except asyncio.CancelledError:
        # This also takes its error, if it has one, which asyncio would otherwise log.
        await asyncio.gather(running, return_exceptions=True)
        raise
    return running.result()


async def send(connection: PeerConnection, opening: bytes, reader: SnapshotReader) -> bool:
    connection.write(opening)
    while (chunk := await _off_loop(reader.read)) is not None:
        async with asyncio.timeout(_STUCK_S):
            await connection.drain()
        connection.write(chunk)
    while True:
        async with asyncio.timeout(_STUCK_S):
            answer = await connection.read()
        if answer != PING:
            return answer == _ADOPTED


async def receive(connection: PeerConnection, snapshot: IncomingSnapshot) -> None:
    try:
        try:
            while not await _store_chunk(connection, snapshot):
                # On a slow network the sender writes its last chunk long before that arrives. These
                # pings keep it from timing out meanwhile.
                connection.write(PING)
        finally:
            snapshot.writer.close()
    except BaseException:
        snapshot.abandon()
        raise
    adopted = asyncio.get_running_loop().create_future()
    snapshot.adopt(adopted.set_result)
    while not (await asyncio.wait([adopted], timeout=PING_S))[0]:
        connection.write(PING)
    connection.write(_ADOPTED if adopted.result() else _REFUSED)


async def _store_chunk(connection: PeerConnection, snapshot: IncomingSnapshot) -> bool:
    async with asyncio.timeout(_STUCK_S):
        chunk = await connection.read()
    return await _off_loop(lambda: snapshot.writer.write(chunk))
