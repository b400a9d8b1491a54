"""One task for each cluster, so that its passes never overlap and no cluster holds up another."""

import asyncio
import contextlib
import logging
import time

from petcd_operator.kube import KubeError
from petcd_operator.reconcile import Context, Reconciler

# Bounds the load of a cluster whose objects change without pause.
MIN_PAUSE_S = 0.2
ERROR_PAUSE_S = 5.0
# Every call has a deadline, so a pass this long is stuck.
STUCK_AFTER_S = 600.0

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._wakers: dict[tuple[str, str], asyncio.Event] = {}
        self._pass_began_at: dict[tuple[str, str], float] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def wake(self, namespace: str, name: str) -> None:
        key = (namespace, name)
        if key not in self._wakers:
            self._wakers[key] = asyncio.Event()
            task = asyncio.create_task(self._work(key), name="/".join(key))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._wakers[key].set()

    def stuck(self) -> list[str]:
        deadline = time.monotonic() - STUCK_AFTER_S
        return ["/".join(key) for key, began in self._pass_began_at.items() if began < deadline]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _work(self, key: tuple[str, str]) -> None:
        reconciler, woken = Reconciler(self._context, *key), self._wakers[key]
        while True:
            woken.clear()
            self._pass_began_at[key] = time.monotonic()
            pause_s = await _supervised(reconciler, "/".join(key))
            if pause_s is None and not woken.is_set():
                del self._wakers[key], self._pass_began_at[key]
                return
            await asyncio.sleep(MIN_PAUSE_S)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), (pause_s or 0.0) - MIN_PAUSE_S)


async def _supervised(reconciler: Reconciler, where: str) -> float | None:
    try:
        return await reconciler.run_pass()
    except KubeError as error:
        if error.outrun:
            return 0.0
        log.warning("%s: %s", where, error)
        failure: Exception = error
    except Exception as error:
        log.exception("%s: the pass failed", where)
        failure = error
    try:
        await reconciler.report_failure(failure)
    except Exception as error:
        log.warning("%s: cannot report that in the status: %s", where, error)
    return ERROR_PAUSE_S
