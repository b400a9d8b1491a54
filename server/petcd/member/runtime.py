"""The real Runtime: the running event loop, a thread that syncs the log, and a few for the rest."""

import asyncio
import time
from collections.abc import Callable
from queue import SimpleQueue
from random import SystemRandom
from threading import Thread
from typing import Any, TypeVar

# With two threads, a defragmentation does not hold up the checking of passwords.
_COMPUTE_THREADS = 2

T = TypeVar("T")
_Job = tuple[Callable[[], Any], Callable[[Any], None]]


class LoopRuntime:
    def __init__(self) -> None:
        # Auth tokens are drawn from it too, so it must be unpredictable.
        self.rng = SystemRandom()
        self.unix_s = time.time
        self.now_s = time.monotonic
        self.on_stop: list[Callable[[], None]] = []
        self.stopped = asyncio.Event()
        self.cause: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._running = True
        self._syncs: SimpleQueue[_Job | None] = SimpleQueue()
        self._chores: SimpleQueue[_Job | None] = SimpleQueue()
        self._computations: SimpleQueue[_Job | None] = SimpleQueue()
        self._queues = [("sync", self._syncs), ("chores", self._chores)]
        self._queues += [("compute", self._computations)] * _COMPUTE_THREADS
        self._threads = [
            Thread(target=self._work, args=(jobs,), name=name, daemon=True)
            for name, jobs in self._queues
        ]
        for thread in self._threads:
            thread.start()

    def guard(self, callback: Callable[..., None], *arguments: object) -> None:
        """Calls `callback` unless the member has stopped. An exception stops the member."""
        if self._running:
            try:
                callback(*arguments)
            except Exception as error:
                self.stop(error)

    def soon(self, callback: Callable[[], None]) -> None:
        # A task that the garbage collector ends may wake others after the loop has closed.
        if self._running:
            self._loop.call_soon(self.guard, callback)

    def later(self, delay_s: float, callback: Callable[[], None]) -> None:
        self._loop.call_later(delay_s, self.guard, callback)

    def sync(self, work: Callable[[], None], done: Callable[[], None]) -> None:
        self._syncs.put((work, lambda _: done()))

    def background(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        self._chores.put((work, done))

    def compute(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        self._computations.put((work, done))

    def _work(self, jobs: SimpleQueue[_Job | None]) -> None:
        while (job := jobs.get()) and self._running:
            work, done = job
            try:
                self._loop.call_soon_threadsafe(self.guard, done, work())
            except Exception as error:
                self.fault(error)

    def fault(self, cause: Exception) -> None:
        """Like `stop`, but safe to call from any thread."""
        self._loop.call_soon_threadsafe(self.stop, cause)

    def stop(self, cause: Exception | None) -> None:
        if self._running:
            self._running, self.cause = False, cause
            self.stopped.set()
            for listener in self.on_stop:
                listener()

    async def close(self) -> None:
        """Waits for the threads, which may be using the databases."""
        self.stop(None)
        for _, jobs in self._queues:
            jobs.put(None)
        for thread in self._threads:
            await asyncio.to_thread(thread.join)
