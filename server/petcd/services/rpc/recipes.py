"""Runs the recipes of `concurrency.py`: generators of calls made with the caller's credentials."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb.rpc_pb2 import TxnRequest
from petcd.api.span import Span
from petcd.net.call import Call, UnaryHandler
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.services.guards.access import Access, Delegated, StreamCaller
from petcd.state.auth.checks import Caller
from petcd.state.auth.rights import Rights
from petcd.state.auth.store import ROOT
from petcd.state.watch.feed import WatchFeed
from petcd.state.watch.watchers import EventOptions, Watcher

# A change of users or roles can overtake a write, which then fails with no effect.
_CLEAN_UP_ATTEMPTS = 10


@dataclass(frozen=True)
class Deletion:
    """Wait until the key may have been deleted, at this revision or later."""

    key: bytes
    revision: int
    require: Callable[[Rights], None]
    """Raises an EtcdError, which ends the wait, if the caller's rights are not enough for it."""


@dataclass(frozen=True)
class CleanUp:
    """Undo the recipe's write as root, since its caller may have lost the right. It never fails."""

    txn: TxnRequest


# A recipe yields (name in METHODS, request). It is sent the response, or the error is thrown in.
Recipe = Generator[tuple[str, Message] | Deletion | CleanUp, Any, Message]


class DelegatedCall(Delegated):
    """A call made on behalf of another. It outlives that one, so that a recipe can clean up."""

    congested = proposed = False

    def __init__(
        self,
        outer: Call,
        caller: Callable[[], Caller],
        resume: Callable[[bytes | errors.EtcdError], None],
    ) -> None:
        self.ended = False
        self.caller = caller
        self.metadata = outer.metadata
        self.common_name = outer.common_name
        self._resume = resume

    def charge_to(self, user: str) -> None:
        """Does nothing, since the outer call has been charged."""

    def require_room(self, size_bytes: int) -> None:
        """Does nothing, since its answer goes to no client."""

    def _end(self, outcome: bytes | errors.EtcdError) -> None:
        if not self.ended:
            self.ended = True
            self._resume(outcome)

    def reply(self, message: bytes) -> None:
        self._end(message)

    def fail(self, error: errors.EtcdError) -> None:
        self._end(error)

    def send(self, message: bytes) -> None:
        raise TypeError("a step is unary")

    def send_parts(self, parts: list[bytes]) -> None:
        self._end(b"".join(parts))

    def finish(self) -> None:
        """Does nothing, since `send_parts` has ended the call."""


@dataclass(eq=False, repr=False)
class _Wait:
    stream_caller: StreamCaller
    deletion: Deletion
    resume: Callable[[errors.EtcdError | None], None]
    congested = False

    def recheck(self) -> None:
        try:
            self.deletion.require(self.stream_caller.rights())
        except errors.EtcdError as error:
            self.resume(error)

    def deliver(self, watcher: Watcher, events: list[bytes]) -> None:
        self.resume(None)

    def on_compacted(self, watcher: Watcher, compacted: int) -> None:
        self.resume(None)

    def on_interrupted(self, watcher: Watcher) -> None:
        self.resume(None)


@dataclass(eq=False, repr=False)
class Recipes:
    _replica: Replica
    _feed: WatchFeed
    _runtime: Runtime
    _access: Access
    _handlers: Mapping[str, UnaryHandler]

    def __post_init__(self) -> None:
        self._waits: dict[Watcher, _Wait] = {}
        self._replica.on_tick.append(self._cancel_abandoned)
        self._access.rechecks[self._recheck] = None

    def call(
        self,
        outer: Call,
        caller: Callable[[], Caller],
        name: str,
        request: Message,
        resume: Callable[[Any], None],
        payer: str = "",
    ) -> None:
        """`resume` gets the response or the error, in a later turn: never inside the apply loop."""

        def on_outcome(outcome: bytes | errors.EtcdError) -> None:
            response = METHODS[name].response
            result = response.FromString(outcome) if isinstance(outcome, bytes) else outcome
            self._runtime.soon(lambda: resume(result))

        step = DelegatedCall(outer, caller, on_outcome)
        step.payer = payer
        try:
            self._handlers[name](step, request.SerializeToString())
        except errors.EtcdError as error:
            step.fail(error)

    def run(self, name: str, start: Callable[..., Recipe], call: Call, encoded: bytes) -> None:
        recipe = start(call, METHODS[name].request.FromString(encoded))
        self._advance(StreamCaller(self._replica, self._access, call), recipe, None)

    def _advance(self, stream_caller: StreamCaller, recipe: Recipe, outcome: Any) -> None:
        call, resume = stream_caller.call, partial(self._advance, stream_caller, recipe)
        try:
            failed = isinstance(outcome, errors.EtcdError)
            step = recipe.throw(outcome) if failed else recipe.send(outcome)
        except StopIteration as stopped:
            call.reply(stopped.value.SerializeToString())
        except errors.EtcdError as error:
            call.fail(without_code(error))
        else:
            if isinstance(step, Deletion):
                self._await(stream_caller, step, resume)
            elif isinstance(step, CleanUp):
                self._clean_up(stream_caller, step, resume, _CLEAN_UP_ATTEMPTS)
            else:
                self.call(call, stream_caller.caller, *step, resume)

    def _await(
        self, stream_caller: StreamCaller, deletion: Deletion, resume: Callable[[Any], None]
    ) -> None:
        def end(error: errors.EtcdError | None) -> None:
            del self._waits[watcher]
            self._feed.remove(watcher)
            self._runtime.soon(lambda: resume(error))

        wait = _Wait(stream_caller, deletion, end)
        watcher = Watcher(
            0, wait, Span.of(deletion.key, b""), EventOptions(puts=False), deletion.revision
        )
        self._waits[watcher] = wait
        self._feed.add(watcher)
        wait.recheck()

    def _clean_up(
        self,
        stream_caller: StreamCaller,
        step: CleanUp,
        resume: Callable[[Any], None],
        attempts: int,
    ) -> None:
        def done(outcome: object) -> None:
            if attempts > 1 and isinstance(outcome, errors.AuthOldRevision | errors.UserEmpty):
                self._clean_up(stream_caller, step, resume, attempts - 1)
            else:
                resume(None)

        def root() -> Caller:
            return Caller(ROOT, self._replica.machine.auth.revision)

        # It takes its own user's share, or many waits that end at once could use up root's.
        payer = stream_caller.known.user if stream_caller.known else ""
        self.call(stream_caller.call, root, "KV.Txn", step.txn, done, payer)

    def _recheck(self, _: int) -> None:
        for wait in list(self._waits.values()):
            wait.recheck()

    def _cancel_abandoned(self) -> None:
        for wait in [wait for wait in self._waits.values() if wait.stream_caller.call.ended]:
            wait.resume(errors.Canceled())


def without_code(error: errors.EtcdError) -> errors.EtcdError:
    """etcd's Lock and Election pass an error on as Unknown, with its text."""
    return errors.Status(errors.Code.UNKNOWN, error.message)
