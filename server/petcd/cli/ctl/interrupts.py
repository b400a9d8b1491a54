"""For the commands that must tidy up before they end."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)

Interrupts = asyncio.Queue[signal.Signals]


@contextmanager
def interrupts() -> Iterator[Interrupts]:
    """Meanwhile SIGINT and SIGTERM are only queued."""
    loop, received = asyncio.get_running_loop(), Interrupts()
    for number in _SIGNALS:
        loop.add_signal_handler(number, received.put_nowait, number)
    try:
        yield received
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
