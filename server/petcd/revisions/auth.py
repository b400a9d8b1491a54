"""Lists a source's users, roles and quotas. The passwords are only in a snapshot."""

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Role, User
from petcd.api.pb.revisions_pb2 import Auth
from petcd.revisions import quotas
from petcd.revisions.session import Session
from petcd.system.coroutines import Clock, each


async def listed(clock: Clock, session: Session) -> Auth:
    """The users, roles and quotas as of one moment. It lists them again until none has changed."""

    async def user(name: str) -> User:
        found = await session.call("Auth.UserGet", pb.AuthUserGetRequest(name=name))
        return User(name=name.encode(), roles=found.roles)

    async def role(name: str) -> Role:
        found = await session.call("Auth.RoleGet", pb.AuthRoleGetRequest(role=name))
        return Role(name=name.encode(), keyPermission=found.perm)

    while True:
        before = (await session.head()).auth
        user_names = (await session.call("Auth.UserList", pb.AuthUserListRequest())).users
        role_names = (await session.call("Auth.RoleList", pb.AuthRoleListRequest())).roles
        try:
            users, roles = await each(clock, user, user_names), await each(clock, role, role_names)
        except (errors.UserNotFound, errors.RoleNotFound):
            continue
        found = await quotas.listed(session)
        if (await session.head()).auth == before:
            return Auth(
                revision=before[0],
                enabled=before[1],
                users=users,
                roles=roles,
                quotas=found,
                has_quotas=found is not None,
            )
