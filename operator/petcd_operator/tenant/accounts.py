"""A cluster's users, roles and quotas, as they concern tenants. Each change can be repeated."""

from contextlib import suppress
from dataclasses import dataclass

from petcd.api import errors, tenants
from petcd.api.pb import quota_pb2, standby_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from petcd.client.transport.connection import Connection
from petcd_operator import names
from petcd_operator.cluster import members
from petcd_operator.tenant.claims import Claim

# Measuring or deleting a prefix takes as long as the prefix is large.
_SCAN_TIMEOUT_S = 60.0


@dataclass(frozen=True)
class Overview:
    """What is cheap to ask for, and tells whether anything has changed."""

    cluster_id: int
    auth_enabled: bool
    auth_revision: int
    confines_tenants: bool
    is_standby: bool
    quotas: dict[bytes, quota_pb2.QuotaStatus]

    @property
    def settings(self) -> object:
        """It differs once a user, a role or a limit has changed."""
        limits = [each.quota for each in self.quotas.values()]
        return self.cluster_id, self.auth_enabled, self.auth_revision, self.confines_tenants, limits


class Accounts:
    """Calls raise EtcdError."""

    def __init__(self, client: Connection) -> None:
        self._client = client

    async def overview(self) -> Overview:
        standby = await members.ask_about_standby(self._client)
        auth = await self._client.call(pb.AuthStatusRequest(), pb.AuthStatusResponse)
        confines, quotas = tenants.are_confined(standby), {}
        if confines:
            request = quota_pb2.QuotaListRequest()
            listed = await self._client.call(request, quota_pb2.QuotaListResponse)
            quotas = {each.quota.prefix: each for each in listed.quotas}
        is_standby = standby.state not in (standby_pb2.NONE, standby_pb2.PROMOTED)
        cluster_id = auth.header.cluster_id
        return Overview(cluster_id, auth.enabled, auth.authRevision, confines, is_standby, quotas)

    async def managed_users(self) -> set[str]:
        listed = await self._client.call(pb.AuthUserListRequest(), pb.AuthUserListResponse)
        return {user for user in listed.users if user.startswith(tenants.MANAGED_USER_PREFIX)}

    async def roles(self) -> list[str]:
        listed = await self._client.call(pb.AuthRoleListRequest(), pb.AuthRoleListResponse)
        return list(listed.roles)

    async def roles_of(self, user: str) -> list[str] | None:
        request = pb.AuthUserGetRequest(name=user)
        with suppress(errors.UserNotFound):
            return list((await self._client.call(request, pb.AuthUserGetResponse)).roles)
        return None

    async def permissions(self, role: str) -> list[Permission]:
        request = pb.AuthRoleGetRequest(role=role)
        with suppress(errors.RoleNotFound):
            return list((await self._client.call(request, pb.AuthRoleGetResponse)).perm)
        return []

    async def contents(self, claim: Claim) -> str | None:
        """What could be read under its prefix, in words. None if there is nothing."""
        first = pb.RangeRequest(
            key=claim.prefix, range_end=claim.range_end, limit=1, keys_only=True
        )
        if (await self._client.call(first, pb.RangeResponse)).kvs:
            return "keys"
        request, response = quota_pb2.UsageRequest(prefix=claim.prefix), quota_pb2.UsageResponse
        usage = (await self._client.call(request, response, timeout_s=_SCAN_TIMEOUT_S)).total
        return (
            "deleted keys, which are readable until a compaction" if usage.history_bytes else None
        )

    async def add_role(self, role: str) -> None:
        with suppress(errors.RoleAlreadyExist):
            await self._client.call(pb.AuthRoleAddRequest(name=role), pb.AuthRoleAddResponse)

    async def revoke_permissions(
        self, role: str, but: Permission | None = None
    ) -> list[Permission]:
        """Returns those that the role had."""
        held = await self.permissions(role)
        for each in held:
            if each != but:
                revoke = pb.AuthRoleRevokePermissionRequest(
                    role=role, key=each.key, range_end=each.range_end
                )
                await self._client.call(revoke, pb.AuthRoleRevokePermissionResponse)
        return held

    async def set_quota(self, quota: quota_pb2.Quota) -> None:
        await self._client.call(quota_pb2.QuotaSetRequest(quota=quota), quota_pb2.QuotaResponse)

    async def give_access(self, user: str, claim: Claim) -> None:
        """Gives the user the claim's prefix, and takes away whatever else it has been given."""
        await self._set_permission(claim)
        if (held := await self.roles_of(user)) is None:
            add = pb.AuthUserAddRequest(name=user)
            add.options.no_password = True
            with suppress(errors.UserAlreadyExist):
                await self._client.call(add, pb.AuthUserAddResponse)
            held = []
        # The user is confined before it gets any key.
        wanted = (tenants.ROLE, claim.role)
        for role in wanted:
            if role not in held:
                await self._grant(user, role)
        for role in held:
            if role not in wanted:
                revoke = pb.AuthUserRevokeRoleRequest(name=user, role=role)
                await self._client.call(revoke, pb.AuthUserRevokeRoleResponse)

    async def confine(self, user: str) -> None:
        """Makes a tenant of another program's user, once that exists. Not of an administrator."""
        held = await self.roles_of(user)
        if held is not None and not {names.ROOT_USER, tenants.ROLE} & set(held):
            await self._grant(user, tenants.ROLE)

    async def delete_user(self, user: str) -> None:
        with suppress(errors.UserNotFound):
            await self._client.call(pb.AuthUserDeleteRequest(name=user), pb.AuthUserDeleteResponse)

    async def delete_keys(self, claim: Claim) -> None:
        request = pb.DeleteRangeRequest(key=claim.prefix, range_end=claim.range_end)
        await self._client.call(request, pb.DeleteRangeResponse, timeout_s=_SCAN_TIMEOUT_S)

    async def release(self, claim: Claim) -> None:
        """The role goes last, since nothing else tells that the quota is a tenant's."""
        remove = quota_pb2.QuotaRemoveRequest(prefix=claim.prefix)
        await self._client.call(remove, quota_pb2.QuotaResponse)
        with suppress(errors.RoleNotFound):
            delete = pb.AuthRoleDeleteRequest(role=claim.role)
            await self._client.call(delete, pb.AuthRoleDeleteResponse)

    async def _set_permission(self, claim: Claim) -> None:
        kind = Permission.READWRITE if claim.access == "ReadWrite" else Permission.READ
        wanted = Permission(permType=kind, key=claim.prefix, range_end=claim.range_end)
        if wanted not in await self.revoke_permissions(claim.role, but=wanted):
            grant = pb.AuthRoleGrantPermissionRequest(name=claim.role, perm=wanted)
            await self._client.call(grant, pb.AuthRoleGrantPermissionResponse)

    async def _grant(self, user: str, role: str) -> None:
        request = pb.AuthUserGrantRoleRequest(user=user, role=role)
        await self._client.call(request, pb.AuthUserGrantRoleResponse)
