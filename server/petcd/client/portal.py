"""Lets blocking code run coroutines, on one loop in a thread that the whole process shares.

The thread is what renews leases and follows watches while the caller is busy.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

# How long an interrupted call gets to clean up, such as to leave the queue for a lock.
_CLEAN_UP_S = 1.0

_T = TypeVar("_T")

_starting = threading.Lock()
_started: tuple[int, asyncio.AbstractEventLoop] | None = None


def run(work: Callable[[], Awaitable[_T]]) -> _T:
    ended = threading.Event()

    async def tracked() -> _T:
        try:
            return await work()
        finally:
            ended.set()

    loop = _loop()
    future = asyncio.run_coroutine_threadsafe(tracked(), loop)
    try:
        return future.result()
    finally:
        if future.cancel():
            ended.wait(_CLEAN_UP_S)


def _loop() -> asyncio.AbstractEventLoop:
    global _started
    if _started is None:
        with _starting:
            if _started is None:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="petcd.client", daemon=True).start()
                _started = os.getpid(), loop
    pid, loop = _started
    if pid != os.getpid():
        raise RuntimeError(
            "this process was forked from one that had used petcd.client, which gRPC does not "
            'survive; fork before the first call, or use the start method "spawn"'
        )
    return loop
