"""Tries work again until the source or the destination lets it succeed."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from petcd.api.errors import EtcdError
from petcd.backup.writing.status import Duty, Status
from petcd.destinations import DestinationError
from petcd.formats.bbolt import BadSnapshot
from petcd.revisions.errors import Diverged, Overtaken, Replaced

_FIRST_PAUSE_S = 0.1

T = TypeVar("T")


async def retried(
    status: Status, duty: Duty, work: Callable[[], Awaitable[T]], longest_pause_s: float = 2.0
) -> T:
    """Raises only what no repetition can mend."""
    pause_s = _FIRST_PAUSE_S
    while True:
        try:
            result = await work()
        except (Diverged, Overtaken, Replaced):
            raise
        except (EtcdError, DestinationError, BadSnapshot) as error:
            # The work may have run well for long, and said so.
            pause_s = pause_s if duty in status.errors else _FIRST_PAUSE_S
            status.failed(duty, error)
        else:
            status.succeeded(duty)
            return result
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, longest_pause_s)
