"""Calls to one member of a source, on one link, signed in if there is a user."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, Message

from petcd.api import errors
from petcd.api.encoding import split_header
from petcd.api.failures import FailureKind, classify
from petcd.api.methods import METHODS
from petcd.api.outbound import Broken, NotSent, OutboundCall
from petcd.api.pb import rpc_pb2 as pb
from petcd.revisions.errors import Denied, Unreachable
from petcd.revisions.link import Dialer, Link
from petcd.system.coroutines import Clock, Future, Task, settled

TIMEOUT_S = 10.0
_UNREAD_BYTES = 1 << 20


class Head(NamedTuple):
    """Where a source stood at some moment during a call."""

    cluster_id: int
    member_id: int
    term: int
    revision: int
    # The auth revision, and whether auth is enabled. Enabling moves no revision, and disabling
    # does, so a later pair is always the greater.
    auth: tuple[int, bool]


class _WrongPassword(NotSent):
    pass


class Responses:
    """The responses of one call. While too many are unread, the member is held back."""

    call: OutboundCall

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._unread: list[bytes] = []
        self._unread_bytes = 0
        self._end: Future[None] = Future()
        self._news: Future[None] = Future()

    @property
    def congested(self) -> bool:
        return self._unread_bytes > _UNREAD_BYTES

    @property
    def is_ready(self) -> bool:
        """Whether there is something to `read`: a response, or the end."""
        return bool(self._unread) or self._end.done

    def on_message(self, message: bytes) -> None:
        self._unread.append(message)
        self._unread_bytes += len(message)
        self._news.reply(None)

    def on_end(self, error: errors.EtcdError | None) -> None:
        if error:
            self._end.fail(classify(error)[0])
        self._end.reply(None)
        self._news.reply(None)

    def wake(self) -> None:
        """Ends a `wait` early."""
        self._news.reply(None)

    async def wait(self, timeout_s: float) -> bool:
        """Returns `is_ready`."""
        if not self.is_ready:
            self._news = Future()
            await settled(self._clock, self._news, timeout_s)
        return self.is_ready

    async def read(self, timeout_s: float) -> list[bytes]:
        """All responses that have come, or none at the end. Raises if the call failed."""
        if not await self.wait(timeout_s):
            raise Broken(f"no answer came within {timeout_s:.3g}s")
        unread, self._unread, self._unread_bytes = self._unread, [], 0
        if not unread:
            self._end.result()
        self.call.resume()
        return unread

    def close(self) -> None:
        self.call.cancel()


def parse(name: str, encoded: bytes) -> Any:
    try:
        return METHODS[name].response.FromString(encoded)
    except DecodeError as error:
        raise Broken(f"the answer to {name} cannot be read: {error}") from None


def split(name: str, encoded: bytes) -> tuple[int, bytes]:
    """As `split_header`, for an answer that is passed on to a client."""
    try:
        return split_header(encoded)
    except DecodeError as error:
        raise Broken(f"the answer to {name} cannot be read: {error}") from None


class Session:
    """RPCs go by their names in METHODS. An error is NotSent only if the call had no effect."""

    def __init__(self, clock: Clock, dialer: Dialer, endpoint: str, link: Link) -> None:
        self.endpoint = endpoint
        self.link = link
        self._clock = clock
        self._dialer = dialer
        self._token = ""
        self._signing_in: Task[None] | None = None

    def close(self) -> None:
        self.link.close()

    def stream(self, name: str, requests: Iterable[Message]) -> Responses:
        """The caller must close it. Make a `call` first, which renews a token that has expired."""
        return self._start(name, [it.SerializeToString() for it in requests], self._token)

    def _start(self, name: str, requests: list[bytes], token: str) -> Responses:
        # Without a leader, a member is to refuse a call and end a watch, and not keep us waiting.
        metadata = ((b"hasleader", b"true"), *([(b"token", token.encode())] if token else []))
        responses = Responses(self._clock)
        responses.call = self.link.start(METHODS[name].path, requests, metadata, responses)
        return responses

    async def _once(self, name: str, request: bytes, token: str, timeout_s: float) -> bytes:
        with closing(self._start(name, [request], token)) as responses:
            try:
                answers = await responses.read(timeout_s)
            except errors.EtcdError as error:
                if classify(error)[1] is FailureKind.WRONG_MEMBER:
                    raise NotSent(error.message) from None
                raise
            if not answers:
                raise Broken(f"{name} ended without an answer")
            # The status follows at once. Cancelling would count as a failure at the source.
            await responses.wait(timeout_s)
            return answers[0]

    async def call_encoded(self, name: str, request: bytes, timeout_s: float = TIMEOUT_S) -> bytes:
        """Makes a call with one message each way."""
        token = self._token
        try:
            return await self._once(name, request, token, timeout_s)
        except (
            errors.InvalidAuthToken,
            errors.AuthOldRevision,
            errors.UserEmpty,
            errors.UserNotFound,
            errors.PermissionDenied,
        ) as error:
            # Auth may just have been enabled. Without a token, a certificate's CN is the user.
            is_stale = classify(error)[1] is FailureKind.STALE_TOKEN
            if not (is_stale or (not token and self._dialer.credentials())):
                raise
        if token == self._token:
            await self.sign_in()
        return await self._once(name, request, self._token, timeout_s)

    async def call(self, name: str, request: Message, timeout_s: float = TIMEOUT_S) -> Any:
        return parse(name, await self.call_encoded(name, request.SerializeToString(), timeout_s))

    async def sign_in(self) -> None:
        """Calls that find the token stale together share one sign-in, which is slow on purpose."""
        if not self._signing_in or self._signing_in.done:
            self._signing_in = Task(self._clock, self._sign_in())
        await self._signing_in

    async def _sign_in(self) -> None:
        token = ""
        if credentials := self._dialer.credentials():
            try:
                with suppress(errors.AuthNotEnabled):
                    token = await self.authenticate(*credentials)
            except errors.EtcdError as error:
                kind = _WrongPassword if isinstance(error, errors.AuthFailed) else NotSent
                raise kind(f"cannot sign in as {credentials[0]!r}: {error}") from None
        self._token = token

    async def authenticate(self, user: str, password: str) -> str:
        request = pb.AuthenticateRequest(name=user, password=password).SerializeToString()
        answer = await self._once("Auth.Authenticate", request, "", TIMEOUT_S)
        return str(parse("Auth.Authenticate", answer).token)

    async def head(self, timeout_s: float = TIMEOUT_S) -> Head:
        """AuthStatus is linearizable, works under any alarm, and is refused to all but root."""
        try:
            status = await self.call("Auth.AuthStatus", pb.AuthStatusRequest(), timeout_s)
        except (errors.UserEmpty, errors.UserNotFound, errors.PermissionDenied) as error:
            raise Denied(
                f"auth is enabled there, and we need a user or a certificate's CN with the role "
                f"root: {error}"
            ) from None
        except _WrongPassword as error:
            raise Denied(error.message) from None
        except errors.EtcdError as error:
            if error.code is errors.Code.UNIMPLEMENTED:
                raise Unreachable(f"it is not etcd 3.5 or later: {error}") from None
            raise
        header, auth = status.header, (max(status.authRevision, 1), status.enabled)
        return Head(header.cluster_id, header.member_id, header.raft_term, header.revision, auth)
