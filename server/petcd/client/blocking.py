"""The blocking client, which runs the asyncio one on the loop of `loop_thread`.

Its methods take their signatures and docstrings from there, for type checkers and at run time.
"""

import functools
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Concatenate, Final, Generic, ParamSpec, Self, TypeVar

from petcd.client.aio import AsyncClient
from petcd.client.lease import AsyncLease
from petcd.client.locks import AsyncContender, AsyncElection, AsyncLock
from petcd.client.loop_thread import loop_thread
from petcd.client.operations import Compare
from petcd.client.results import Event
from petcd.client.stm import AsyncTransaction
from petcd.client.transport.endpoints import DEFAULT_TIMEOUT_S, backoff_s
from petcd.client.transport.tls import Tls
from petcd.client.watch import AsyncWatch

_P = ParamSpec("_P")
_T = TypeVar("_T")
_R = TypeVar("_R")
_Inner = TypeVar("_Inner")
_Inner_co = TypeVar("_Inner_co", covariant=True)
_Contender = TypeVar("_Contender", AsyncLock, AsyncElection)


class _Wrapper(Generic[_Inner_co]):
    def __init__(self, inner: _Inner_co) -> None:
        self._inner = inner


def _derived(
    method: Callable[Concatenate[_Inner, _P], _T],
    finish: Callable[[Callable[[], _T]], _R],
    returns: object = None,
) -> Callable[Concatenate[_Wrapper[_Inner], _P], _R]:
    def wrapper(self: _Wrapper[_Inner], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return finish(lambda: method(self._inner, *args, **kwargs))

    functools.update_wrapper(wrapper, method, assigned=("__name__", "__doc__"))
    wrapper.__qualname__ = method.__qualname__.removeprefix("Async")
    if returns:
        signature = inspect.signature(method).replace(return_annotation=returns)
        vars(wrapper)["__signature__"] = signature
    return wrapper


def _direct(
    method: Callable[Concatenate[_Inner, _P], _T],
) -> Callable[Concatenate[_Wrapper[_Inner], _P], _T]:
    return _derived(method, lambda call: call())


def _property(inner: Any) -> Any:
    return property(_direct(inner.fget))


def _waiting(
    method: Callable[Concatenate[_Inner, _P], Awaitable[_T]],
) -> Callable[Concatenate[_Wrapper[_Inner], _P], _T]:
    return _derived(method, loop_thread.run)


def _ending(
    method: Callable[Concatenate[_Inner, _P], Awaitable[None]],
) -> Callable[Concatenate[_Wrapper[_Inner], _P], None]:
    return _derived(method, _end)


def _end(work: Callable[[], Awaitable[None]]) -> None:
    loop_thread.run_release(lambda: loop_thread.run(work))


def _making(
    method: Callable[Concatenate[_Inner, _P], _T], wrapper: Callable[[_T], _R]
) -> Callable[Concatenate[_Wrapper[_Inner], _P], _R]:
    return _derived(method, lambda call: wrapper(call()), wrapper)


def _opening(
    method: Callable[Concatenate[_Inner, _P], Awaitable[_T]], wrapper: Callable[[_T], _R]
) -> Callable[Concatenate[_Wrapper[_Inner], _P], _R]:
    return _derived(method, lambda call: wrapper(loop_thread.run(call)), wrapper)


def _iterating(
    method: Callable[Concatenate[_Inner, _P], AsyncIterator[_T]],
) -> Callable[Concatenate[_Wrapper[_Inner], _P], Iterator[_T]]:
    def items(call: Callable[[], AsyncIterator[_T]]) -> Iterator[_T]:
        # If the caller drops this half-way, the event loop closes `source`.
        source = call()
        with suppress(StopAsyncIteration):
            while True:
                yield loop_thread.run(source.__anext__)

    item: Any = inspect.signature(method).return_annotation.__args__[0]
    return _derived(method, items, Iterator[item])


class Watch(_Wrapper[AsyncWatch]):
    __doc__ = AsyncWatch.__doc__
    poll = _waiting(AsyncWatch.poll)
    close = _ending(AsyncWatch.close)
    revision: Final[int] = _property(AsyncWatch.revision)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        try:
            return loop_thread.run(self._inner.__anext__)
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Lease(_Wrapper[AsyncLease]):
    __doc__ = AsyncLease.__doc__
    wait_lost = _waiting(AsyncLease.wait_lost)
    renew = _waiting(AsyncLease.renew)
    revoke = _ending(AsyncLease.revoke)
    id: Final[int] = _property(AsyncLease.id)
    ttl_s: Final[int] = _property(AsyncLease.ttl_s)
    lost: Final[bool] = _property(AsyncLease.lost)

    def __index__(self) -> int:
        return self.id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _end(self._inner.__aexit__)


class Contender(_Wrapper[_Contender]):
    __doc__ = AsyncContender.__doc__
    wait_lost = _waiting(AsyncContender.wait_lost)
    key: Final[bytes] = _property(AsyncContender.key)
    revision: Final[int] = _property(AsyncContender.revision)
    lease_id: Final[int] = _property(AsyncContender.lease_id)
    guard: Final[Compare] = _property(AsyncContender.guard)
    lost: Final[bool] = _property(AsyncContender.lost)

    def __enter__(self) -> Self:
        loop_thread.run(self._inner.__aenter__)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _end(lambda: self._inner.__aexit__(kind))


class Lock(Contender[AsyncLock]):
    __doc__ = AsyncLock.__doc__
    acquire = _waiting(AsyncLock.acquire)
    release = _ending(AsyncLock.release)


class Election(Contender[AsyncElection]):
    __doc__ = AsyncElection.__doc__
    campaign = _waiting(AsyncElection.campaign)
    proclaim = _waiting(AsyncElection.proclaim)
    resign = _ending(AsyncElection.resign)
    leader = _waiting(AsyncElection.leader)
    observe = _iterating(AsyncElection.observe)


class Transaction(_Wrapper[AsyncTransaction]):
    __doc__ = AsyncTransaction.__doc__
    get = _waiting(AsyncTransaction.get)
    put = _direct(AsyncTransaction.put)
    delete = _direct(AsyncTransaction.delete)


class Client(_Wrapper[AsyncClient]):
    """A blocking client of a petcd or etcd cluster. Threads may share it. Close it, or use `with`.

    Its arguments, its methods and what they promise are those of `AsyncClient`. A background
    thread renews its leases and follows its watches.
    """

    def __init__(
        self,
        endpoints: str | Sequence[str],
        *,
        tls: Tls | None = None,
        user: str | None = None,
        password: str | None = None,
        namespace: str | bytes = b"",
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self._inner = AsyncClient(
            endpoints,
            tls=tls,
            user=user,
            password=password,
            namespace=namespace,
            timeout_s=timeout_s,
        )
        self._share = object()
        loop_thread.enter(self._share)

    get = _waiting(AsyncClient.get)
    range = _waiting(AsyncClient.range)
    count = _waiting(AsyncClient.count)
    pages = _iterating(AsyncClient.pages)
    range_stream = _iterating(AsyncClient.range_stream)
    put = _waiting(AsyncClient.put)
    delete = _waiting(AsyncClient.delete)
    txn = _waiting(AsyncClient.txn)
    watch = _opening(AsyncClient.watch, Watch)
    lease = _opening(AsyncClient.lease, Lease)
    lock = _making(AsyncClient.lock, Lock)
    election = _making(AsyncClient.election, Election)
    members = _waiting(AsyncClient.members)
    add_member = _waiting(AsyncClient.add_member)
    remove_member = _waiting(AsyncClient.remove_member)
    promote_member = _waiting(AsyncClient.promote_member)
    update_member = _waiting(AsyncClient.update_member)
    move_leader = _waiting(AsyncClient.move_leader)
    status = _waiting(AsyncClient.status)
    alarms = _waiting(AsyncClient.alarms)
    disarm = _waiting(AsyncClient.disarm)
    set_quota = _waiting(AsyncClient.set_quota)
    remove_quota = _waiting(AsyncClient.remove_quota)
    quotas = _waiting(AsyncClient.quotas)
    usage = _waiting(AsyncClient.usage)
    compact = _waiting(AsyncClient.compact)
    defragment = _waiting(AsyncClient.defragment)
    snapshot = _waiting(AsyncClient.snapshot)
    endpoints: Final[tuple[str, ...]] = _property(AsyncClient.endpoints)

    def close(self) -> None:
        """Ends its calls and watches. Its leases, locks included, are left to expire."""
        loop_thread.run_release(self._close)

    def _close(self) -> None:
        try:
            loop_thread.run(self._inner.close)
        finally:
            loop_thread.leave(self._share)

    def transact(self, function: Callable[[Transaction], _T]) -> _T:
        """As `AsyncClient.transact`: `function` may run again, so give it no other effect."""
        if inspect.iscoroutinefunction(function):
            raise TypeError("an async function would never run here; use AsyncClient.transact")
        # This repeats `AsyncClient.transact`, so that `function` runs in the caller's thread.
        waits_s = backoff_s()
        while True:
            transaction = AsyncTransaction(self._inner._store)
            with transaction._running():
                result = function(Transaction(transaction))
            if loop_thread.run(transaction._commit):
                return result
            time.sleep(next(waits_s))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
