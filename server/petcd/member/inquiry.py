"""Asks peers about their cluster, for a member that has not started yet."""

import asyncio
from collections.abc import Iterable, Sequence

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.member.inspection import Identity
from petcd.net.peer_dialing import Dialler
from petcd.node.peers import MAX_PROTOCOL, MIN_PROTOCOL


async def inquire(
    dialler: Dialler, peers: Iterable[Sequence[str]], own: Identity | None = None
) -> tuple[list[Welcome], list[str]]:
    """What the peers at these URLs say, and why the rest said nothing."""
    hello = Hello(purpose=Hello.INQUIRY, min_protocol=MIN_PROTOCOL, max_protocol=MAX_PROTOCOL)
    if own:
        hello.cluster_id, hello.sender = own.cluster_id, own.member_id
    welcomes, failures = [], []

    async def ask(urls: Sequence[str]) -> None:
        try:
            frames, welcome = await dialler.dial(urls, hello)
        except ConnectionError as error:
            failures.append(str(error))
        else:
            frames.close()
            welcomes.append(welcome)

    await asyncio.gather(*map(ask, peers))
    return welcomes, failures
