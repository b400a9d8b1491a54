"""The replicated users and roles. A change that fails does so before it alters anything."""

from base64 import b64decode
from collections.abc import Callable
from struct import Struct
from typing import Any

from petcd.api import errors, tenants
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Role, User
from petcd.api.pb.revisions_pb2 import Auth
from petcd.api.pb.state_pb2 import AuthChange, Login
from petcd.state.auth.rights import EVERYTHING, Rights
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import META

ROOT = "root"
NO_PASSWORD = "auth: authentication failed, password was given for no password user"

STATUS_KEY, USERS_PREFIX, ROLES_PREFIX = b"auth/status", b"auth/user/", b"auth/role/"
STATUS = Struct(">?Q")
# The auth revision at which a user's password was set. A user restored from a snapshot has none.
_SINCE_PREFIX, _SINCE = b"auth/password-since/", Struct(">Q")
# These changes can take a right away. So can a grant that replaces another grant.
_NARROWING = frozenset(
    ("enable", "delete_user", "change_password", "revoke_role", "delete_role", "revoke_permission")
)


def _decoded(hashed_password: str) -> bytes:
    try:
        return b64decode(hashed_password.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        # The message does not fit the cause, but it is the one that etcd gives.
        raise errors.Status(errors.Code.UNKNOWN, NO_PASSWORD) from None


class AuthStore:
    def __init__(self, buffer: Buffer) -> None:
        self._rows = buffer.tables[META]
        status = STATUS.unpack(buffer.get(META, STATUS_KEY) or STATUS.pack(False, 1))
        self.enabled: bool = status[0]
        self.revision: int = status[1]
        users = map(User.FromString, buffer.values_under(META, USERS_PREFIX))
        roles = map(Role.FromString, buffer.values_under(META, ROLES_PREFIX))
        self.users = {user.name.decode(): user for user in users}
        self.roles = {role.name.decode(): role for role in roles}
        self.password_since = {
            row[_SINCE.size :].decode(): _SINCE.unpack_from(row)[0]
            for row in buffer.values_under(META, _SINCE_PREFIX)
        }
        # Changes for `SimpleTokens.apply`, in order. A token signs its user in, and None signs out.
        self.sessions: list[tuple[str, str | None]] = []
        # A user may have lost a right. `Node` clears this once it has had open calls rechecked.
        self.narrowed = False
        self._rights: dict[str, Rights] = {}
        self.tenants: set[str] = set()
        self._not_root: set[str] = set()
        for name, user in self.users.items():
            self._classify(name, user)

    @property
    def is_shared(self) -> bool:
        """Whether users share the cluster: there is a tenant, or two users who are not root."""
        return self.enabled and (len(self._not_root) > 1 or bool(self.tenants))

    def _classify(self, name: str, user: User | None) -> None:
        self.tenants.discard(name)
        self._not_root.discard(name)
        if user and ROOT not in user.roles:
            self._not_root.add(name)
            if tenants.ROLE in user.roles:
                self.tenants.add(name)

    def rights_of(self, user: User) -> Rights:
        name = user.name.decode()
        if name not in self._rights:
            roles = [self.roles[role] for role in user.roles if role in self.roles]
            grants = [grant for role in roles for grant in role.keyPermission]
            tenant = name if name in self.tenants else ""
            self._rights[name] = EVERYTHING if ROOT in user.roles else Rights(grants, tenant)
        return self._rights[name]

    def user(self, name: str) -> User:
        if name not in self.users:
            raise errors.UserNotFound
        return self.users[name]

    def role(self, name: str) -> Role:
        if name not in self.roles:
            raise errors.RoleNotFound
        return self.roles[name]

    def log_in(self, login: Login) -> None:
        if not self.enabled:
            raise errors.AuthNotEnabled
        if login.user not in self.users or self.users[login.user].password != login.password_hash:
            raise errors.AuthFailed
        if login.token:
            self.sessions.append((login.user, login.token))

    def apply(self, change: AuthChange) -> None:
        kind = change.WhichOneof("change")
        assert kind
        # The method for each kind of change returns whether the auth revision goes up.
        make: Callable[[Any], bool] = getattr(self, f"_{kind}")
        self.revision += make(getattr(change, kind))
        self._rows[STATUS_KEY] = STATUS.pack(self.enabled, self.revision)
        self._rights.clear()
        self.narrowed |= kind in _NARROWING

    def mirror(self, source: Auth, *, replace: bool = False) -> None:
        """Takes on all users and roles of a standby's source.

        An older copy changes nothing, unless it is to `replace` users that are not the source's.
        """
        if source.revision < self.revision and not replace:
            return
        if replace or (source.revision, source.enabled) > (self.revision, self.enabled):
            self.revision, self.enabled = source.revision, source.enabled
            for name, since in self.password_since.items():
                if since > self.revision:
                    self._note_password(self.users[name], self.revision)
            self._rows[STATUS_KEY] = STATUS.pack(self.enabled, self.revision)
            # Any of the passwords may have changed, so everybody must sign in again.
            self.sessions += [(name, None) for name in self.users]
        users, self.users = self.users, {}
        for role in self.roles.values():
            self._rows[ROLES_PREFIX + role.name] = None
        self.roles = {}
        for role in source.roles:
            self._save_role(role)
        for user in source.users:
            self._mirror_user(user, users.pop(user.name.decode(), None), source.has_passwords)
        for name, user in users.items():
            self._rows[USERS_PREFIX + user.name] = self._rows[_SINCE_PREFIX + user.name] = None
            self.password_since.pop(name, None)
            self._classify(name, None)
        self._rights.clear()
        self.narrowed = True

    def _mirror_user(self, user: User, known: User | None, has_password: bool) -> None:
        if known and not has_password:
            user = User(
                name=user.name, roles=user.roles, password=known.password, options=known.options
            )
        elif not known:
            # The source does not tell since when it has had this password, so no older JWT counts.
            self._note_password(user, self.revision)
        elif known.password not in (b"", user.password):
            self._note_password(user, self.revision)
            # While the source was out of reach, the old password may have been accepted here.
            self.sessions.append((user.name.decode(), None))
        self._save_user(user)

    def set_revision(self, revision: int) -> None:
        """The users and roles stay: a quota has changed, or a hand-back's target is that far."""
        self.revision = max(self.revision, revision)
        self._rows[STATUS_KEY] = STATUS.pack(self.enabled, self.revision)

    def _save_user(self, user: User) -> bool:
        self.users[user.name.decode()] = user
        self._classify(user.name.decode(), user)
        self._rows[USERS_PREFIX + user.name] = user.SerializeToString()
        return True

    def _save_password(self, user: User) -> bool:
        self._note_password(user, self.revision + 1)
        self.sessions.append((user.name.decode(), None))
        return self._save_user(user)

    def _note_password(self, user: User, revision: int) -> None:
        self.password_since[user.name.decode()] = revision
        self._rows[_SINCE_PREFIX + user.name] = _SINCE.pack(revision) + user.name

    def _save_role(self, role: Role) -> bool:
        self.roles[role.name.decode()] = role
        self._rows[ROLES_PREFIX + role.name] = role.SerializeToString()
        return True

    def _protect_root(self, *names: str) -> None:
        if self.enabled and set(names) == {ROOT}:
            raise errors.InvalidAuthMgmt

    def _enable(self, _: pb.AuthEnableRequest) -> bool:
        if ROOT not in self.users:
            raise errors.RootUserNotExist
        if ROOT not in self.users[ROOT].roles:
            raise errors.RootRoleNotExist
        self.enabled = True
        return False

    def _disable(self, _: pb.AuthDisableRequest) -> bool:
        was_enabled, self.enabled = self.enabled, False
        self.sessions += [(name, None) for name in self.users]
        return was_enabled

    def _add_user(self, request: pb.AuthUserAddRequest) -> bool:
        if not request.name:
            raise errors.UserEmpty
        if request.name in self.users:
            raise errors.UserAlreadyExist
        password = b"" if request.options.no_password else _decoded(request.hashedPassword)
        user = User(name=request.name.encode(), password=password, options=request.options)
        return self._save_password(user)

    def _delete_user(self, request: pb.AuthUserDeleteRequest) -> bool:
        self._protect_root(request.name)
        name = self.user(request.name).name
        self._rows[USERS_PREFIX + name] = self._rows[_SINCE_PREFIX + name] = None
        del self.users[request.name]
        self._classify(request.name, None)
        self.password_since.pop(request.name, None)
        self.sessions.append((request.name, None))
        return True

    def _change_password(self, request: pb.AuthUserChangePasswordRequest) -> bool:
        user = self.user(request.name)
        if not user.options.no_password:
            user.password = _decoded(request.hashedPassword)
        return self._save_password(user)

    def _grant_role(self, request: pb.AuthUserGrantRoleRequest) -> bool:
        user = self.user(request.user)
        if request.role != ROOT:
            self.role(request.role)
        if request.role in user.roles:
            return False
        user.roles[:] = sorted([*user.roles, request.role])
        return self._save_user(user)

    def _revoke_role(self, request: pb.AuthUserRevokeRoleRequest) -> bool:
        self._protect_root(request.name, request.role)
        user = self.user(request.name)
        if request.role not in user.roles:
            raise errors.RoleNotGranted
        user.roles.remove(request.role)
        return self._save_user(user)

    def _add_role(self, request: pb.AuthRoleAddRequest) -> bool:
        if not request.name:
            raise errors.RoleEmpty
        if request.name in self.roles:
            raise errors.RoleAlreadyExist
        return self._save_role(Role(name=request.name.encode()))

    def _delete_role(self, request: pb.AuthRoleDeleteRequest) -> bool:
        self._protect_root(request.role)
        self._rows[ROLES_PREFIX + self.role(request.role).name] = None
        del self.roles[request.role]
        for user in self.users.values():
            if request.role in user.roles:
                user.roles.remove(request.role)
                self._save_user(user)
        return True

    def _grant_permission(self, request: pb.AuthRoleGrantPermissionRequest) -> bool:
        if not request.HasField("perm"):
            raise errors.PermissionNotGiven
        grant = request.perm
        if not grant.key or (grant.range_end not in (b"", b"\0") and grant.range_end <= grant.key):
            raise errors.InvalidAuthMgmt
        role = self.role(request.name)
        grants = {(each.key, each.range_end): each for each in (*role.keyPermission, grant)}
        self.narrowed |= len(grants) <= len(role.keyPermission)
        ordered = sorted(grants.values(), key=lambda each: each.key)
        return self._save_role(Role(name=role.name, keyPermission=ordered))

    def _revoke_permission(self, request: pb.AuthRoleRevokePermissionRequest) -> bool:
        role, revoked = self.role(request.role), (request.key, request.range_end)
        kept = [each for each in role.keyPermission if (each.key, each.range_end) != revoked]
        if len(kept) == len(role.keyPermission):
            raise errors.PermissionNotGranted
        return self._save_role(Role(name=role.name, keyPermission=kept))
