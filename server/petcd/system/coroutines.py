"""Runs `async def` code on a member's `Runtime`, without asyncio, so that it can be simulated.

An `EtcdError` is an expected failure, and goes to whoever awaits the task. Any other exception
leaves the callback that was running it, and so stops the member. A cancelled coroutine is closed:
its `finally` blocks run, and must not await.
"""

from collections.abc import Callable, Collection, Coroutine, Generator, Iterable
from typing import Any, Generic, Protocol, TypeVar

from petcd.api import errors

T = TypeVar("T")
U = TypeVar("U")
Work = Coroutine[Any, Any, T]


class Clock(Protocol):
    """The part of `node.protocols.Runtime` that coroutines need."""

    def now_s(self) -> float: ...

    def soon(self, callback: Callable[[], None]) -> None: ...

    def later(self, delay_s: float, callback: Callable[[], None]) -> None: ...

    def compute(self, work: Callable[[], T], done: Callable[[T], None]) -> None: ...


class Future(Generic[T]):
    """An outcome that is yet to come. The first one counts. It can serve as a `Waiter`."""

    _value: T

    def __init__(self) -> None:
        self.done = False
        self.error: errors.EtcdError | None = None
        self._listeners: list[Callable[[], None]] = []

    def reply(self, value: T, /) -> None:
        if not self.done:
            self._value = value
            self._end()

    def fail(self, error: errors.EtcdError, /) -> None:
        if not self.done:
            self.error = error
            self._end()

    def _end(self) -> None:
        self.done = True
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener()

    def when_done(self, listener: Callable[[], None]) -> None:
        if self.done:
            listener()
        else:
            self._listeners.append(listener)

    def result(self) -> T:
        if self.error:
            raise self.error
        return self._value

    def __await__(self) -> Generator["Future[T]", None, T]:
        if not self.done:
            yield self
        return self.result()


class Task(Future[T]):
    """Each step runs in a callback of its own, and never inside the code that woke it."""

    def __init__(self, clock: Clock, work: Work[T]) -> None:
        super().__init__()
        self._clock = clock
        self._work = work
        self._wake()

    def _wake(self) -> None:
        self._clock.soon(self._step)

    def _step(self) -> None:
        if self.done:
            return
        try:
            awaited: Future[Any] = self._work.send(None)
        except StopIteration as stopped:
            self.reply(stopped.value)
        except errors.EtcdError as error:
            self.fail(error)
        else:
            awaited.when_done(self._wake)

    def cancel(self) -> None:
        if not self.done:
            self._work.close()
            self.fail(errors.Canceled())

    def __del__(self) -> None:
        # A member that stops leaves tasks that never began, and Python would warn of each.
        if not self._work.cr_suspended:  # type: ignore[attr-defined]
            self._work.close()


async def settled(clock: Clock, future: Future[Any], timeout_s: float) -> bool:
    """Waits until the future is done, or the time is up. Returns whether it is done."""
    if not future.done:
        woken: Future[None] = Future()
        future.when_done(lambda: woken.reply(None))
        clock.later(timeout_s, lambda: woken.reply(None))
        await woken
    return future.done


async def first_and_stragglers(
    clock: Clock,
    futures: Collection[Future[T]],
    counts: Callable[[Future[T]], bool],
    stragglers_s: float,
) -> None:
    """Waits until all are done, or for `stragglers_s` after the first outcome that `counts`."""
    first: Future[None] = Future()
    last: Future[None] = Future()

    def look() -> None:
        if all(it.done for it in futures):
            last.reply(None)
        if last.done or any(it.done and counts(it) for it in futures):
            first.reply(None)

    for future in futures:
        future.when_done(look)
    look()
    await first
    await settled(clock, last, stragglers_s)


async def sleep(clock: Clock, delay_s: float) -> None:
    await settled(clock, Future(), delay_s)


async def within(clock: Clock, timeout_s: float, work: Work[T], late: errors.EtcdError) -> T:
    """Cancels the work and raises `late` once the time is up."""
    task = Task(clock, work)
    try:
        if not await settled(clock, task, timeout_s):
            raise late
        return task.result()
    finally:
        task.cancel()


async def beside(clock: Clock, work: Work[T], *others: Work[None]) -> T:
    """The result of `work`. The others run until then, and an error of any ends them all."""
    main = Task(clock, work)
    tasks: list[Task[Any]] = [main, *(Task(clock, it) for it in others)]
    ended: Future[None] = Future()

    def look() -> None:
        if main.done:
            ended.reply(None)
        for task in tasks:
            if task.error:
                ended.fail(task.error)

    try:
        for task in tasks:
            task.when_done(look)
        await ended
        return main.result()
    finally:
        for task in tasks:
            task.cancel()


async def each(
    clock: Clock, work: Callable[[U], Work[T]], items: Iterable[U], at_once: int = 64
) -> list[T]:
    """The results of `work` for all items, in order. The first error cancels the rest."""
    listed = list(items)
    waiting, results = iter(enumerate(listed)), {}

    async def run() -> None:
        for position, item in waiting:
            results[position] = await work(item)

    tasks = [Task(clock, run()) for _ in range(min(at_once, len(listed)))]
    try:
        for task in tasks:
            await task
    finally:
        for task in tasks:
            task.cancel()
    return [results[position] for position in range(len(listed))]


async def off_loop(clock: Clock, work: Callable[[], T]) -> T:
    """Runs blocking work on a thread. Its exception is raised here, or dropped after a cancel."""

    def guarded() -> tuple[T] | Exception:
        try:
            return (work(),)
        except Exception as error:
            return error

    outcome: Future[tuple[T] | Exception] = Future()
    clock.compute(guarded, outcome.reply)
    result = await outcome
    if isinstance(result, Exception):
        raise result
    return result[0]
