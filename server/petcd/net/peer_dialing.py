"""Opens a connection to a peer, and exchanges the handshake."""

import asyncio
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.config.urls import Url
from petcd.net.peer_frames import FRAME_BYTES, Frames

DIAL_TIMEOUT_S = 3.0


async def dial(urls: Sequence[str], hello: Hello) -> tuple[Frames, Welcome]:
    """Tries each URL, resolving its name anew. Raises ConnectionError."""
    failures = []
    for url in urls:
        try:
            async with asyncio.timeout(DIAL_TIMEOUT_S):
                return await _dial(Url.parse(url), hello)
        except (OSError, ValueError, DecodeError) as error:
            failures.append(f"{url}: {str(error) or 'no answer'}")
    raise ConnectionError("; ".join(failures))


async def _dial(url: Url, hello: Hello) -> tuple[Frames, Welcome]:
    if url.scheme != "http":
        raise ValueError(f"{url.scheme} is not built for peers")
    _, frames = await asyncio.get_running_loop().create_connection(Frames, url.host, url.port)
    try:
        frames.write(hello.SerializeToString())
        welcome = Welcome.FromString(await frames.read())
    except BaseException:
        frames.close()
        raise
    frames.limit_bytes = FRAME_BYTES
    return frames, welcome
