"""Makes the v3 calls of one v2 request, as its user."""

import hmac
import secrets
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb.rpc_pb2 import AuthenticateRequest, TxnRequest, TxnResponse
from petcd.net.call import HttpChannel, HttpRequest, StreamHandler, UnaryHandler
from petcd.node.peers.peer_rpc import PeerRpc
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.revisions.source import Source
from petcd.services.guards.access import Access, Delegated
from petcd.services.rpc.long_reads import LongReads
from petcd.state.auth.checks import Caller
from petcd.state.auth.rights import Rights
from petcd.state.auth.store import NO_PASSWORD, ROOT
from petcd.system.coroutines import Future, Work

# A call that fails with one of these had no effect, and may pass after a new sign-in.
_STALE = errors.InvalidAuthToken, errors.AuthOldRevision, errors.UserEmpty
_ATTEMPTS = 5

T = TypeVar("T")


class Logins:
    """The last token of each user. A v2 client sends its password each time, and bcrypt is slow."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)
        self._by_user: dict[str, tuple[bytes, bytes]] = {}

    def token_of(self, login: AuthenticateRequest) -> bytes:
        digest, token = self._by_user.get(login.name, (b"", b""))
        return token if hmac.compare_digest(digest, self._digest(login)) else b""

    def keep(self, login: AuthenticateRequest, token: bytes) -> None:
        self._by_user[login.name] = self._digest(login), token

    def _digest(self, login: AuthenticateRequest) -> bytes:
        return hmac.digest(self._secret, login.password.encode(), "sha256")


@dataclass(frozen=True)
class Backend:
    """What the v2 API uses of its member. The handlers go by their names in METHODS."""

    replica: Replica
    runtime: Runtime
    peer_rpc: PeerRpc
    access: Access
    long_reads: LongReads
    unary: Mapping[str, UnaryHandler]
    streams: Mapping[str, StreamHandler]
    # What the cluster follows while it is a standby.
    source: Source
    logins: Logins = field(default_factory=Logins)

    @property
    def now_ns(self) -> int:
        return round(self.runtime.unix_s() * 1e6) * 1000

    async def call(self, name: str, call: "InnerCall", request: Message) -> Any:
        self.unary[name](call, request.SerializeToString())
        return METHODS[name].response.FromString(b"".join(await call))

    async def txn_as_root(
        self, txn: TxnRequest, check: Callable[[], None] = lambda: None, payer: str = ""
    ) -> TxnResponse:
        response: TxnResponse = await self.call("KV.Txn", _RootCall(self, check, payer), txn)
        return response


class InnerCall(Future[Any]):
    """A `Call` whose outcome is the parts of its response. This one has no credentials."""

    congested = proposed = False
    common_name: str | None = None

    @property
    def ended(self) -> bool:
        return self.done

    def metadata(self, name: bytes) -> bytes | None:
        return None

    def charge_to(self, user: str) -> None:
        """Does nothing, since there is no connection."""

    def require_room(self, size_bytes: int) -> None:
        """Does nothing, since `Exchange` holds the room for the answer."""

    def reply(self, message: bytes) -> None:
        self.send_parts([message])

    def send(self, message: bytes) -> None:
        self.send_parts([message])

    def send_parts(self, parts: list[bytes]) -> None:
        super().reply(parts)

    def finish(self) -> None:
        """Does nothing, since `send_parts` has ended the call."""


class _RootCall(InnerCall, Delegated):
    """A write touches keys that a user's role need not cover: the parents, and the bookkeeping.

    So root makes it, once `check` has passed the user. The entry carries the auth revision of that
    check, and is refused as it is applied if any right has changed since.
    """

    def __init__(self, backend: Backend, check: Callable[[], None], payer: str) -> None:
        super().__init__()

        def root() -> Caller:
            check()
            return Caller(ROOT, backend.replica.machine.auth.revision)

        self.caller = root
        self.payer = payer


class UserCall(InnerCall):
    def __init__(self, session: "Session") -> None:
        super().__init__()
        self._session = session
        self.common_name = session.request.common_name

    @property
    def ended(self) -> bool:
        return self.done or self._session.channel.ended

    def metadata(self, name: bytes) -> bytes | None:
        if name == b":authority":
            return self._session.request.headers.get("host", "").encode("latin-1")
        return self._session.token if name == b"token" else None

    def charge_to(self, user: str) -> None:
        self._session.channel.charge_to(user)


@dataclass(eq=False, repr=False)
class Session:
    backend: Backend
    request: HttpRequest
    channel: HttpChannel
    token: bytes = b""

    async def call(self, name: str, request: Message) -> Any:
        return await self.backend.call(name, UserCall(self), request)

    def rights(self) -> Rights:
        return self.backend.access.rights(UserCall(self))

    async def signed_in(self, work: Callable[[], Work[T]]) -> T:
        """Runs `work` with a token for the request's password, and again if that has gone stale."""
        attempts = _ATTEMPTS
        while True:
            try:
                await self._sign_in()
                return await work()
            except _STALE:
                attempts -= 1
                has_credentials = (
                    "authorization" in self.request.headers or self.request.common_name
                )
                if not (attempts and has_credentials):
                    raise

    async def _sign_in(self) -> None:
        stale, self.token = self.token, b""
        header, logins = self.request.headers.get("authorization"), self.backend.logins
        if header is None or not self.backend.replica.machine.auth.enabled:
            return
        login = _basic_login(header)
        if (token := logins.token_of(login)) in (b"", stale):
            try:
                token = (await self.call("Auth.Authenticate", login)).token.encode()
            except errors.AuthNotEnabled:
                return
            except errors.Status as error:
                raise errors.AuthFailed if error.message == NO_PASSWORD else error from None
            logins.keep(login, token)
        self.token = token


def _basic_login(header: str) -> AuthenticateRequest:
    scheme, _, encoded = header.partition(" ")
    if scheme.lower() != "basic":
        raise errors.AuthFailed
    try:
        name, password = b64decode(encoded, validate=True).decode().split(":", 1)
    except ValueError:
        raise errors.AuthFailed from None
    return AuthenticateRequest(name=name, password=password)
