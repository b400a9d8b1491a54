"""The errors that end discovery, and those that it waits out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 5.0

log = logging.getLogger(__name__)


class DiscoveryError(Exception):
    """Discovery has failed, and asking again would not help."""


class ClusterFull(DiscoveryError):
    """The founders are complete, and this member is not one of them."""


class Unreachable(Exception):
    """The service did not answer, or cannot serve just now."""


async def retry_until_reachable(attempt: Callable[[], Awaitable[T]]) -> T:
    """Members often start before their network or the service does, so this never gives up."""
    pause_s = _FIRST_PAUSE_S
    while True:
        try:
            return await attempt()
        except Unreachable as error:
            log.warning(
                "waiting for the discovery service", extra={"fields": {"error": str(error)}}
            )
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
