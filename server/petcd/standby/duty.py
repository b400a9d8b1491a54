"""One piece of a standby's work: it runs while it is wanted, and is tried again when it fails."""

import logging
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from petcd.api import errors
from petcd.standby.context import Context
from petcd.system.coroutines import Task, Work, sleep

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 5.0
# A failure counts as a problem once a duty has failed for this long.
_PROBLEM_S = 2.0

log = logging.getLogger(__name__)


class _BackOff:
    """The pause between runs, which doubles while one failure follows another."""

    def __init__(self) -> None:
        self.pause_s = _FIRST_RETRY_S
        # From the end of the last failed run to the end of the next, if that fails in the same way.
        self.period_s = 0.0
        # If no run has failed again by then, the cause has gone.
        self.over_at_s = 0.0

    def failed(self, began_s: float, ended_s: float, *, grows: bool) -> None:
        taken_s = ended_s - began_s
        if began_s - self.pause_s > self.over_at_s or taken_s > _LAST_RETRY_S:
            self.pause_s = _FIRST_RETRY_S
        self.pause_s = min(2 * self.pause_s, _LAST_RETRY_S) if grows else _FIRST_RETRY_S
        self.period_s = self.pause_s + taken_s
        self.over_at_s = ended_s + self.period_s + _PROBLEM_S


@dataclass(eq=False)
class Duty:
    name: str
    # It runs while this is true, and starts anew when the value changes.
    wanted: Callable[[], Hashable]
    work: Callable[[], Work[None]]

    def __post_init__(self) -> None:
        self._task: Task[None] | None = None
        self._reset(None)

    def _reset(self, key: Hashable) -> None:
        self._key = key
        self._back_off = _BackOff()
        self._problem = self._logged = ""

    def assign(self, context: Context) -> None:
        """Starts or stops it, as `wanted` says."""
        key = self.wanted() or None
        if key != self._key:
            if self._task:
                self._task.cancel()
            self._reset(key)
            self._task = Task(context.runtime, self._persist(context)) if key else None

    def problem(self, now_s: float) -> str:
        """Why it keeps failing, for as long as that is worth telling."""
        if now_s >= self._back_off.over_at_s:
            self._problem = ""
        return self._problem

    async def _persist(self, context: Context) -> None:
        runtime = context.runtime
        while True:
            began_s = runtime.now_s()
            try:
                await self.work()
            except errors.EtcdError as error:
                # The source reports its failures itself, and paces its own dialling.
                is_own = error is not context.source.failure
                self._back_off.failed(began_s, runtime.now_s(), grows=is_own)
                self._report(error, is_own=is_own)
            await sleep(runtime, self._back_off.pause_s)

    def _report(self, error: errors.EtcdError, *, is_own: bool) -> None:
        if is_own and self._back_off.period_s >= _PROBLEM_S:
            self._problem = f"{self.name}: {error}"
        if error.message != self._logged:
            self._logged = error.message
            fields = {"while": self.name, "error": error.message}
            log.warning("the standby will try again", extra={"fields": fields})
