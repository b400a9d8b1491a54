"""The Auth service. Passwords are hashed and checked off the loop, and never enter the log."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import Message

from petcd.api import enums, errors, tenants
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import state_pb2
from petcd.api.pb.auth_pb2 import Permission
from petcd.api.pb.state_pb2 import AuthChange, Login
from petcd.config.settings import Config
from petcd.net.call import Call, UnaryHandler
from petcd.node.proposals import Proposals
from petcd.node.protocols import Runtime
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.services.guards.access import Access
from petcd.services.guards.admission import Admission
from petcd.services.guards.relay import Relay
from petcd.state.auth import checks, passwords
from petcd.state.auth.checks import Caller
from petcd.state.auth.simple_tokens import make_token
from petcd.state.auth.store import NO_PASSWORD, ROOT, AuthStore
from petcd.state.waiter import Callbacks

_MAX_HASHES_WAITING = 1000

_CHANGES = {
    "AuthEnable": "enable",
    "AuthDisable": "disable",
    "UserAdd": "add_user",
    "UserDelete": "delete_user",
    "UserChangePassword": "change_password",
    "UserGrantRole": "grant_role",
    "UserRevokeRole": "revoke_role",
    "RoleAdd": "add_role",
    "RoleDelete": "delete_role",
    "RoleGrantPermission": "grant_permission",
    "RoleRevokePermission": "revoke_permission",
}

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class AuthService:
    _config: Config
    _replica: Replica
    _proposals: Proposals
    _read_index: ReadIndex
    _runtime: Runtime
    _access: Access
    _admission: Admission
    _relay: Relay

    _hashes_waiting: int = 0

    @property
    def _auth(self) -> AuthStore:
        return self._replica.machine.auth

    def handlers(self) -> dict[str, UnaryHandler]:
        queries: dict[str, Callable[[Call, Any], Message]] = {
            "AuthStatus": self._status,
            "UserGet": self._user,
            "UserList": self._users,
            "RoleGet": self._role,
            "RoleList": self._roles,
        }
        return {
            "Auth.Authenticate": self._authenticate,
            **{f"Auth.{name}": self._change_handler(name) for name in _CHANGES},
            **{f"Auth.{name}": self._query_handler(name, query) for name, query in queries.items()},
        }

    # Changes

    def _change_handler(self, name: str) -> UnaryHandler:
        def handler(call: Call, encoded: bytes) -> None:
            request: Any = METHODS[f"Auth.{name}"].request.FromString(encoded)
            # Inside an AuthChange, unknown fields could nest too deeply to be parsed again.
            request.DiscardUnknownFields()
            if name == "RoleGrantPermission":
                enums.require_known(request.perm, "permType")
            elif name == "AuthDisable":
                self._require_no_managed_users()

            def propose() -> None:
                change = AuthChange(**{_CHANGES[name]: request}).SerializeToString()
                # Go etcd would ignore the hash of a new user's password.
                as_sent = f"Auth.{name}", encoded
                self._admission.propose(state_pb2.AUTH_CHANGE, change, call, as_sent=as_sent)

            if name in ("UserAdd", "UserChangePassword"):
                self._hash_password(call, request, propose)
            else:
                propose()

        return handler

    def _require_no_managed_users(self) -> None:
        if any(user.startswith(tenants.MANAGED_USER_PREFIX) for user in self._auth.tenants):
            message = "petcd: auth is what keeps the cluster's EtcdTenants apart; delete them first"
            raise errors.Status(errors.Code.FAILED_PRECONDITION, message)

    def _hash_password(
        self,
        call: Call,
        request: pb.AuthUserAddRequest | pb.AuthUserChangePasswordRequest,
        proceed: Callable[[], None],
    ) -> None:
        password = request.password.encode()
        request.password = ""
        if isinstance(request, pb.AuthUserAddRequest):
            # etcd ignores the hash here, and would let the user in with an empty password.
            wanted = not request.options.no_password and (password or not request.hashedPassword)
        else:
            wanted = password
        if wanted and len(password) > passwords.MAX_PASSWORD_BYTES:
            raise errors.Status(errors.Code.UNKNOWN, "bcrypt: password length exceeds 72 bytes")
        # This comes first, so that only root can make the member spend time on a hash.
        self._access.require_root(call)
        if not wanted:
            proceed()
            return

        def hashed(result: bytes) -> None:
            request.hashedPassword = b64encode(result).decode()
            proceed()

        cost = self._config.bcrypt_cost
        self._off_loop(call, lambda: passwords.hash_password(password, cost), hashed)

    def _off_loop(self, call: Call, work: Callable[[], T], proceed: Callable[[T], None]) -> None:
        if self._hashes_waiting >= _MAX_HASHES_WAITING:
            raise errors.RequestTooManyRequests
        self._hashes_waiting += 1

        def done(results: list[T]) -> None:
            self._hashes_waiting -= 1
            try:
                for result in results:
                    proceed(result)
            except errors.EtcdError as error:
                call.fail(error)

        # The work is skipped if the client has given up while it was queued.
        self._runtime.compute(lambda: [] if call.ended else [work()], done)

    # Signing in

    def _authenticate(self, call: Call, encoded: bytes) -> None:
        request = pb.AuthenticateRequest.FromString(encoded)
        self._read_index.submit(self._sign_in, call, request)

    def _sign_in(self, call: Call, request: pb.AuthenticateRequest) -> None:
        if self._replica.machine.standby.relays:
            self._relay.sign_in(request, call, partial(self._check_password, call, request))
        else:
            self._check_password(call, request, vouched_for=False)

    def _check_password(
        self, call: Call, request: pb.AuthenticateRequest, vouched_for: bool
    ) -> None:
        if not self._auth.enabled:
            raise errors.AuthNotEnabled
        user = self._auth.users.get(request.name)
        if user is None:
            raise errors.AuthFailed
        login = Login(user=request.name, password_hash=user.password)
        if vouched_for:
            self._log_in(call, login)
            return
        if user.options.no_password:
            raise errors.Status(errors.Code.UNKNOWN, NO_PASSWORD)
        password, hashed = request.password.encode(), user.password

        def checked(matches: bool) -> None:
            if not matches:
                raise errors.AuthFailed
            self._log_in(call, login)

        self._off_loop(call, lambda: passwords.matches(password, hashed), checked)

    def _log_in(self, call: Call, login: Login) -> None:
        jwt = self._access.jwt
        if not jwt:
            login.token = make_token(self._runtime.rng)

        def logged_in(header: bytes) -> None:
            try:
                token = jwt.issue(Caller(login.user, self._auth.revision)) if jwt else login.token
            except errors.EtcdError as error:
                call.fail(error)
            else:
                call.reply(header + pb.AuthenticateResponse(token=token).SerializeToString())

        waiter = Callbacks(logged_in, call.fail)
        self._proposals.submit(state_pb2.AUTHENTICATE, login.SerializeToString(), waiter)

    # Queries

    def _query_handler(self, name: str, query: Callable[[Call, Any], Message]) -> UnaryHandler:
        def answer(call: Call, request: Message) -> None:
            call.reply(self._replica.header() + query(call, request).SerializeToString())

        def serve(call: Call, request: Message) -> None:
            if self._replica.machine.standby.relays:
                self._relay.read(call, partial(answer, call, request))
            else:
                answer(call, request)

        parse = METHODS[f"Auth.{name}"].request.FromString
        return lambda call, encoded: self._read_index.submit(serve, call, parse(encoded))

    def _require_root_unless(self, call: Call, is_own: Callable[[str], bool]) -> None:
        auth = self._auth
        if not auth.enabled:
            return
        caller = self._access.caller(call)
        if caller.user in auth.users and is_own(caller.user):
            checks.require_signed_in(auth, caller)
        else:
            checks.require_root(auth, caller)

    def _status(self, call: Call, _: pb.AuthStatusRequest) -> Message:
        self._access.require_root(call)
        auth = self._auth
        return pb.AuthStatusResponse(enabled=auth.enabled, authRevision=auth.revision)

    def _user(self, call: Call, request: pb.AuthUserGetRequest) -> Message:
        self._require_root_unless(call, lambda user: user == request.name)
        return pb.AuthUserGetResponse(roles=self._auth.user(request.name).roles)

    def _users(self, call: Call, _: pb.AuthUserListRequest) -> Message:
        self._access.require_root(call)
        return pb.AuthUserListResponse(users=sorted(self._auth.users))

    def _role(self, call: Call, request: pb.AuthRoleGetRequest) -> Message:
        auth = self._auth
        self._require_root_unless(call, lambda user: request.role in auth.users[user].roles)
        grants = list(auth.role(request.role).keyPermission)
        if request.role == ROOT:
            grants = [Permission(permType=Permission.READWRITE, range_end=b"\0")]
        return pb.AuthRoleGetResponse(perm=grants)

    def _roles(self, call: Call, _: pb.AuthRoleListRequest) -> Message:
        self._access.require_root(call)
        return pb.AuthRoleListResponse(roles=sorted(self._auth.roles))
