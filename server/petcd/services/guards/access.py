"""Works out who is calling, from a token or a client certificate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from petcd.api import errors
from petcd.config.settings import Config
from petcd.net.call import Call
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.state.auth import checks, peer_key_token
from petcd.state.auth.checks import ANONYMOUS, Caller
from petcd.state.auth.rights import EVERYTHING, Rights
from petcd.state.auth.simple_tokens import SimpleTokens
from petcd.state.auth.store import ROOT


def _token(call: Call) -> bytes:
    token = call.metadata(b"token") or call.metadata(b"authorization") or b""
    return token.removeprefix(b"Bearer ")


class Delegated:
    """A call that the member makes for a client. It has no credentials, but names its caller."""

    caller: Callable[[], Caller]
    # The user whose share its writes take, if that is not the caller.
    payer = ""


@dataclass(eq=False, repr=False)
class Access:
    _config: Config
    _replica: Replica
    _runtime: Runtime
    _tokens: SimpleTokens

    def __post_init__(self) -> None:
        # These are called when a user may have lost a right, before any later event is sent. Each
        # gets the revision up to which synced watchers have been sent everything.
        self.rechecks: dict[Callable[[int], None], None] = {}
        self.recheck_count = 0
        self._replica.on_rights_narrowed.append(self._recheck)
        self._root_key_file = self._config.peer_key_file if self._config.peer_key_is_root else None
        self.jwt = None
        if self._config.auth_token != "simple":
            # It is imported only here, since its cryptography library costs time and memory.
            from petcd.state.auth.signed_tokens import SignedTokens

            self.jwt = SignedTokens(
                self._config.auth_token, lambda path: Path(path).read_bytes(), self._runtime.unix_s
            )

    def _recheck(self, published_revision: int) -> None:
        if self._replica.machine.auth.enabled:
            self.recheck_count += 1
            for recheck in list(self.rechecks):
                recheck(published_revision)

    def caller(self, call: Call) -> Caller:
        """It does not look at whether auth is enabled. A token wins over a certificate."""
        if isinstance(call, Delegated):
            return call.caller()
        revision = self._replica.machine.auth.revision
        if token := _token(call):
            if self._is_from_peer_key(token):
                return Caller(ROOT, revision)
            if self.jwt:
                return self.jwt.caller_of(token)
            if user := self._tokens.user_of(token):
                return Caller(user, revision)
            raise errors.InvalidAuthToken
        if self._config.client_cert_auth and call.common_name:
            return Caller(call.common_name, revision)
        return ANONYMOUS

    def _is_from_peer_key(self, token: bytes) -> bool:
        key_file = self._root_key_file
        return key_file is not None and peer_key_token.is_valid(token, key_file)

    def rights(self, call: Call) -> Rights:
        """Raises unless the caller has signed in, or auth is disabled."""
        auth = self._replica.machine.auth
        return checks.require_user(auth, self.caller(call)) if auth.enabled else EVERYTHING

    def sharing_user(self, call: Call) -> str:
        """The caller's name if users share the cluster, or else "". It refuses nobody."""
        auth = self._replica.machine.auth
        if not auth.is_shared:
            return ""
        try:
            user = self.caller(call).user
        except errors.InvalidAuthToken:
            return ""
        return user if user in auth.users else ""

    def paying_user(self, call: Call, caller: Caller | None) -> str:
        """The user whose share a write takes. Call it only while users share the cluster."""
        if isinstance(call, Delegated) and call.payer:
            return call.payer
        return caller.user if caller else self.sharing_user(call)

    def tenant_rights(self, call: Call) -> Rights | None:
        """The caller's rights if it is a tenant. Other checks see that it is signed in."""
        auth, user = self._replica.machine.auth, self.sharing_user(call)
        return auth.rights_of(auth.users[user]) if user in auth.tenants else None

    def require_signed_in(self, call: Call) -> None:
        auth = self._replica.machine.auth
        if auth.enabled:
            checks.require_signed_in(auth, self.caller(call))

    def require_lease(self, call: Call, keys: Iterable[bytes], *, write: bool) -> None:
        auth = self._replica.machine.auth
        if auth.enabled:
            checks.require_lease(auth, self.caller(call), keys, write=write)

    def require_root(self, call: Call) -> None:
        auth = self._replica.machine.auth
        if auth.enabled:
            checks.require_root(auth, self.caller(call))

    def has_token(self, call: Call) -> bool:
        return bool(_token(call))

    def has_unknown_token(self, call: Call) -> bool:
        """Whether the call has a token that another member may have issued a moment ago."""
        token = _token(call)
        if not token or self.jwt:
            return False
        return not (self._tokens.user_of(token) or self._is_from_peer_key(token))


class StreamCaller:
    """The user behind a stream, or behind another call that lasts.

    The token is read once, since a call cannot renew it. From then on the call has the rights that
    its user has at each moment, until that user is deleted or gets another password. A tenant's
    call also ends once the user is no tenant any more, or has no keys left.
    """

    def __init__(self, replica: Replica, access: Access, call: Call) -> None:
        self._replica = replica
        self._access = access
        self.call = call
        # It is None until the first check, which is made only once auth is enabled.
        self.known: Caller | None = None
        self._was_tenant = False

    @property
    def has_token(self) -> bool:
        return self._access.has_token(self.call)

    def caller(self) -> Caller:
        """Call it only while auth is enabled. Raises unless the user is still signed in."""
        auth = self._replica.machine.auth
        if self.known is None:
            caller = self._access.caller(self.call)
            checks.require_signed_in(auth, caller)
            self.known, self._was_tenant = caller, caller.user in auth.tenants
            return caller
        user = self.known.user
        if user not in auth.users:
            raise errors.PermissionDenied
        if self.has_token and self.known.revision < auth.password_since.get(user, 0):
            raise errors.AuthOldRevision if self._access.jwt else errors.InvalidAuthToken
        was_tenant, self._was_tenant = self._was_tenant, user in auth.tenants
        if was_tenant and not (self._was_tenant and auth.rights_of(auth.users[user]).grants):
            raise errors.PermissionDenied
        return Caller(user, auth.revision)

    def rights(self) -> Rights:
        auth = self._replica.machine.auth
        return checks.require_user(auth, self.caller()) if auth.enabled else EVERYTHING
