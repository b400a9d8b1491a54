"""Lets asyncio, on which destinations run, await the coroutines of `petcd.revisions`."""

import asyncio
from typing import TypeVar

from petcd.system.coroutines import Clock, Task, Work

T = TypeVar("T")


async def bridged(clock: Clock, work: Work[T]) -> T:
    task, ended = Task(clock, work), asyncio.Event()
    task.when_done(ended.set)
    try:
        await ended.wait()
        return task.result()
    finally:
        task.cancel()
