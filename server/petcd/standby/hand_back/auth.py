"""Brings the target's users and roles into line with ours, by the calls of the Auth service."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence

from google.protobuf.message import Message

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Role, User, UserAddOptions
from petcd.api.pb.quota_pb2 import Quota
from petcd.api.pb.revisions_pb2 import Auth
from petcd.revisions import auth
from petcd.revisions.session import Session
from petcd.standby.context import Context
from petcd.standby.hand_back import quotas
from petcd.state.auth.store import ROOT

Call = tuple[str, Message]
# A user's password hash, and whether it is a user without a password.
Secret = tuple[bytes, bool]

# Adding and deleting this role moves the target's auth revision.
_SCRATCH_ROLE = "petcd-hand-back"


def _secret(user: User) -> Secret:
    return user.password, user.options.no_password


def calls(ours: Auth, theirs: Auth, written: Mapping[bytes, Secret]) -> Iterator[Call]:
    """`written` has the secrets that the target is known to have. No call tells the others.

    Rights are given before any is taken, so that our own user keeps the role root throughout.
    """
    if theirs.enabled and not ours.enabled:
        yield "AuthDisable", pb.AuthDisableRequest()
    roles, users = {it.name: it for it in theirs.roles}, {it.name: it for it in theirs.users}
    for role in ours.roles:
        yield from _role_calls(role, roles.pop(role.name, None))
    taken: list[Call] = []
    for user in ours.users:
        name, known, secret = user.name.decode(), users.pop(user.name, None), written.get(user.name)
        # Only adding a user anew sets `no_password`. One with the role root may be our own.
        is_in_use = known and ROOT in known.roles and theirs.enabled and ours.enabled
        if known and not is_in_use and not (secret and secret[1] == user.options.no_password):
            yield "UserDelete", pb.AuthUserDeleteRequest(name=name)
            known = None
        if not known:
            options = UserAddOptions(no_password=user.options.no_password)
            yield "UserAdd", pb.AuthUserAddRequest(name=name, options=options)
        if not known or secret != _secret(user):
            # Go etcd ignores a hash in UserAdd, but takes one here.
            hashed = b64encode(user.password).decode()
            yield (
                "UserChangePassword",
                pb.AuthUserChangePasswordRequest(name=name, hashedPassword=hashed),
            )
        held = set(known.roles if known else ())
        for given in sorted(set(user.roles) - held):
            yield "UserGrantRole", pb.AuthUserGrantRoleRequest(user=name, role=given)
        for lost in sorted(held - set(user.roles)):
            taken.append(("UserRevokeRole", pb.AuthUserRevokeRoleRequest(name=name, role=lost)))
    yield from taken
    for left in users:
        yield "UserDelete", pb.AuthUserDeleteRequest(name=left.decode())
    for left in roles:
        yield "RoleDelete", pb.AuthRoleDeleteRequest(role=left.decode())
    if ours.enabled and not theirs.enabled:
        yield "AuthEnable", pb.AuthEnableRequest()


def _role_calls(role: Role, known: Role | None) -> Iterator[Call]:
    name = role.name.decode()
    if not known:
        yield "RoleAdd", pb.AuthRoleAddRequest(name=name)
    # The role root may do everything, and RoleGet says so whatever it was granted.
    if name == ROOT:
        return
    wanted = {(it.key, it.range_end, it.permType) for it in role.keyPermission}
    held = {(it.key, it.range_end, it.permType) for it in (known.keyPermission if known else ())}
    revoked = {it[:2] for it in held - wanted}
    for key, end in sorted(revoked):
        yield (
            "RoleRevokePermission",
            pb.AuthRoleRevokePermissionRequest(role=name, key=key, range_end=end),
        )
    for grant in role.keyPermission:
        span = grant.key, grant.range_end
        if span in revoked or (*span, grant.permType) not in held:
            yield "RoleGrantPermission", pb.AuthRoleGrantPermissionRequest(name=name, perm=grant)


class TargetAuth:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._written: dict[bytes, Secret] = {}
        # Our `Head.auth` and the target's, when the two last had the same users and roles.
        self._aligned: tuple[tuple[int, bool], tuple[int, bool]] | None = None

    async def align(self, session: Session, wanted_quotas: Sequence[Quota] = ()) -> int:
        """Returns the target's auth revision. A standby ignores a source whose own is lower."""
        context, head = self._context, await session.head()
        if self._aligned == (context.auth, head.auth) and not wanted_quotas:
            return head.auth[0]
        # A leader that has been replaced must not bring back old users.
        await context.linearize()
        if self._aligned and self._aligned[1] != head.auth:
            self._written = {}
        store = context.replica.machine.auth
        ours = Auth(revision=store.revision, enabled=store.enabled)
        ours.users.extend(store.users.values())
        ours.roles.extend(store.roles.values())
        secrets = {it.name: _secret(it) for it in ours.users}
        self._aligned, theirs = None, await auth.listed(context.runtime, session)
        for name, request in calls(ours, theirs, dict(self._written)):
            sets_secret = name in ("UserAdd", "UserChangePassword")
            user = request.name.encode() if sets_secret else b""  # type: ignore[attr-defined]
            self._written.pop(user, None)
            await session.call(f"Auth.{name}", request)
            if name == "UserChangePassword":
                self._written[user] = secrets[user]
        if wanted_quotas:
            await quotas.replace(context, session, wanted_quotas)
        while (head := await session.head()).auth[0] < ours.revision:
            await session.call("Auth.RoleAdd", pb.AuthRoleAddRequest(name=_SCRATCH_ROLE))
            await session.call("Auth.RoleDelete", pb.AuthRoleDeleteRequest(role=_SCRATCH_ROLE))
        self._aligned = (ours.revision, ours.enabled), head.auth
        return head.auth[0]
