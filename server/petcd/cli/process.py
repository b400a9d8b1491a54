"""Sets a process up to be a server: its loop, its signals and its garbage collector."""

import asyncio
import gc
import logging
import resource
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import uvloop

from petcd.cli import watchdog

Serve = Callable[[asyncio.Event], Awaitable[None]]

log = logging.getLogger(__name__)


def run(serve: Serve) -> None:
    """`serve` is given an event that SIGTERM and SIGINT set."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # As Go programs do. Kubernetes alone opens a connection for each of its resource types.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Requests make no cycles, and the default would scan those in flight many times each.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    gc.enable()
    # The sync thread needs the GIL to begin. By default it would wait until the loop is idle.
    sys.setswitchinterval(0.0001)

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def on_signal(received: signal.Signals) -> None:
            log.info("received signal; shutting down", extra={"fields": {"signal": received.name}})
            stop.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, on_signal, number)
        watchdog.watch(loop)
        await serve(stop)

    uvloop.run(main())
