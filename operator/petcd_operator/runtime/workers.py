"""One task for each resource, so that its passes never overlap and none holds up another."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable
from typing import Protocol

from petcd_operator import metrics
from petcd_operator.kube.api_server import ApiServer
from petcd_operator.kube.cache import Cache, NeedsFreshReads
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.watches import Watches

# Bounds the load of a cluster whose objects change without pause.
MIN_PAUSE_S = 0.2
FIRST_ERROR_PAUSE_S = 5.0
MAX_ERROR_PAUSE_S = 60.0
# Every call has a deadline, so a pass this long is stuck.
STUCK_AFTER_S = 600.0
# A look at a settled cluster takes about 35 ms of CPU. Among many resources, a pause of at least
# _ROUTINE_PAUSE_S grows with their number, which leaves most of the loop to those that need work.
_ROUTINE_PAUSE_S, _MAX_ROUTINE_PAUSE_S = 10.0, 30.0
_PAUSE_PER_RESOURCE_S = 0.15

# The event loop has time to spare if a sleep of _TICK_S ends less than _TICK_S late.
_TICK_S = 0.005
_MAX_TICKS = 10

log = logging.getLogger(__name__)


class Reconciler(Protocol):
    """Looks after one resource."""

    async def run_pass(self) -> float | None:
        """The seconds until the next pass is due, or None if no more are."""

    async def report_failure(self, error: Exception) -> None: ...


class Workers:
    """The workers for the resources of one kind."""

    def __init__(
        self,
        kind: str,
        api: ApiServer,
        watches: Watches,
        reconciler_of: Callable[[Kube, str], Reconciler],
        leading: asyncio.Event | None = None,
        label: str = "",
    ) -> None:
        """With `leading`, no pass runs until it is set. `label` stands for `kind` in metrics."""
        self._label = label or kind
        self._leading = leading
        self.kind = kind
        self._api = api
        self._watches = watches
        self._reconciler_of = reconciler_of
        self._caches: dict[tuple[str, str], Cache] = {}
        self._pass_began_at: dict[tuple[str, str], float] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        # A pass that answers a change does not queue behind those that are merely due.
        self._woken_queue, self._due_queue = asyncio.Lock(), asyncio.Lock()

    @property
    def standing_by(self) -> bool:
        return not (self._leading is None or self._leading.is_set())

    def wake(self, namespace: str, name: str) -> None:
        key = (namespace, name)
        if key not in self._caches:
            woken = asyncio.Event()
            self._caches[key] = Cache(self._api, self._watches, namespace, woken.set)
            self._tasks[key] = asyncio.create_task(self._work(key, woken), name="/".join(key))
        self._caches[key].invalidate()

    def deleted(self, namespace: str, name: str) -> None:
        """A worker ends at its next pass. A replica that stands by runs none, and cancels it."""
        key = (namespace, name)
        if not self.standing_by:
            self.wake(*key)
        elif self._caches.pop(key, None):
            self._tasks.pop(key).cancel()

    def stuck(self) -> list[str]:
        deadline = time.monotonic() - STUCK_AFTER_S
        return ["/".join(key) for key, began in self._pass_began_at.items() if began < deadline]

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _work(self, key: tuple[str, str], woken: asyncio.Event) -> None:
        (namespace, name), where = key, "/".join(key)
        if self._leading:
            await self._leading.wait()
        with self._caches[key] as cache:
            reconciler = self._reconciler_of(Kube(cache, namespace), name)
            # This is 0 unless the last pass failed.
            error_pause_s = 0.0
            while True:
                await _wait_for_turn(self._woken_queue if woken.is_set() else self._due_queue)
                woken.clear()
                began_at = self._pass_began_at[key] = time.monotonic()
                try:
                    pause_s, error_pause_s = await _run_pass(reconciler, cache), 0.0
                except Exception as error:
                    cache.require_fresh_reads()
                    _log(where, error)
                    # A short outage of the API server should leave no mark on every resource.
                    if error_pause_s or not self._api.failing:
                        await _report(reconciler, where, error)
                    doubled_s = max(2 * error_pause_s, FIRST_ERROR_PAUSE_S)
                    pause_s = error_pause_s = min(doubled_s, MAX_ERROR_PAUSE_S)
                del self._pass_began_at[key]
                metrics.pass_ended(self._label, time.monotonic() - began_at, bool(error_pause_s))
                if pause_s is None and not woken.is_set():
                    del self._caches[key], self._tasks[key]
                    return
                await asyncio.sleep(MIN_PAUSE_S)
                # The jitter spreads out the passes of resources that were first seen together.
                pause_s = pause_among(len(self._tasks), pause_s or 0.0) * random.uniform(0.9, 1.1)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), pause_s - MIN_PAUSE_S)


def pause_among(resources: int, pause_s: float) -> float:
    if pause_s < _ROUTINE_PAUSE_S:
        return pause_s
    return max(pause_s, min(resources * _PAUSE_PER_RESOURCE_S, _MAX_ROUTINE_PAUSE_S))


async def _run_pass(reconciler: Reconciler, cache: Cache) -> float | None:
    try:
        with contextlib.suppress(NeedsFreshReads):
            cache.begin_pass()
            return await reconciler.run_pass()
        cache.begin_pass(fresh=True)
        return await reconciler.run_pass()
    except KubeError as error:
        if not error.lost_race:
            raise
        cache.require_fresh_reads()
        return 0.0


def _log(where: str, error: Exception) -> None:
    if isinstance(error, KubeError):
        log.warning("%s: %s", where, error)
    else:
        log.error("%s: the pass failed", where, exc_info=error)


async def _report(reconciler: Reconciler, where: str, error: Exception) -> None:
    try:
        await reconciler.report_failure(error)
    except Exception as other:
        log.warning("%s: cannot report that in the status: %s", where, other)


async def _wait_for_turn(queue: asyncio.Lock) -> None:
    """Passes start one by one, each once the event loop has time to spare.

    Hundreds that started together would make each other's calls to the members time out. A
    limit on their number would not do: passes that wait for dead members would fill it.
    """
    async with queue:
        for _ in range(_MAX_TICKS):
            slept_at = time.monotonic()
            await asyncio.sleep(_TICK_S)
            if time.monotonic() - slept_at < 2 * _TICK_S:
                return
