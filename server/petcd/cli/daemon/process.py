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

from petcd.cli.daemon import watchdog

Serve = Callable[[asyncio.Event], Awaitable[None]]

_USUAL_FILE_LIMITS = (61_440, 24_576, 10_240)

log = logging.getLogger(__name__)


def _raise_file_limit() -> None:
    """Raises it as Go does. Kubernetes alone opens a connection for each resource type."""
    present, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit but enforces one, so lower values are tried too.
    for wanted in (most, *(it for it in _USUAL_FILE_LIMITS if it > present)):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
            return


def run(serve: Serve) -> None:
    """Runs `serve` on a new event loop. It is given an event that SIGTERM and SIGINT set."""
    _raise_file_limit()
    gc.freeze()
    gc.enable()
    # The thread that syncs the log needs the GIL to start a sync. With the default interval it
    # would wait until the event loop is idle.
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
