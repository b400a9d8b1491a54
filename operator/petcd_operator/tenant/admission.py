"""Brings one cluster's users, roles and quotas into line with its tenants, and says who is refused.

It goes by what the cluster holds now, so the same steps mend it after a restore, a crash of the
operator or an edit by hand.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from petcd.api import errors, tenants
from petcd.api.failures import FailureKind, classify
from petcd.api.pb import quota_pb2
from petcd.api.pb.auth_pb2 import Permission
from petcd_operator import names
from petcd_operator.crd.etcd_tenant import Quota
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import quantity_bytes
from petcd_operator.tenant import adoption
from petcd_operator.tenant.accounts import Accounts, Overview
from petcd_operator.tenant.claims import Claim, Prefixes, claims_of
from petcd_operator.tenant.host import Host
from petcd_operator.tenant.record import Ref, Tenant, Version
from petcd_operator.tenant.spared import Spared

# Further tenants are left to the next pass, which first ends the access of any that were deleted.
MAX_VERIFIED_PER_PASS = 50
# A control plane that is no tenant keeps its keys here, and would believe whatever it found.
_REGISTRY = b"/registry/"
_MAX_QUOTA_BYTES = 2**63 - 1


@dataclass(eq=False)
class Admission:
    """The work of one pass. It keeps `users` and `claims` in step with what it changes."""

    host: Host
    accounts: Accounts
    overview: Overview
    users: set[str]
    roles: Sequence[str]
    spared: Spared
    # When each tenant's user and role were last found right. It is added to.
    verified_at_s: dict[Version, float]
    # What was verified before this moment is due again.
    verify_since_s: float
    # Why a tenant is refused, or None if it is served or its keys are deleted. One that is left
    # to the next pass is missing, and one that is given here is not admitted again.
    outcomes: dict[Ref, Wait | None]

    def __post_init__(self) -> None:
        self.claims = claims_of(self.roles)
        self._claimed = Prefixes((claim.prefix, claim) for claim in self.claims)
        self._quotas = {prefix: each.quota for prefix, each in self.overview.quotas.items()}
        self._limited = Prefixes((prefix, prefix) for prefix in self._quotas)
        self._served: Prefixes[Claim] = Prefixes()
        self._other_writers: list[tuple[str, Permission]] | None = None
        self._turns_left = MAX_VERIFIED_PER_PASS

    async def run(self, wanted: Iterable[Tenant]) -> None:
        """`wanted` must be newer than each of `users` and `roles`, or it could lack its tenant."""
        ranked = sorted(wanted, key=lambda tenant: tenant.seniority)
        holders = [each for each in ranked if each.claim in self.claims and not each.deleted]
        holders = [each for each in holders if self._keeps_its_prefix(each)]
        await self.end_access(self.users - {tenant.user for tenant in holders} - self.spared.users)
        if ranked or self.spared.users:
            if tenants.ROLE not in self.roles:
                await self.accounts.add_role(tenants.ROLE)
            # Every tenant holds this role, and would get whatever it grants.
            await self.accounts.revoke_permissions(tenants.ROLE)
        for claim in self.claims - {tenant.claim for tenant in holders}:
            if next(self._served.overlapping(claim.prefix), None):
                await self._release(claim)
        for claim in self.claims & self.spared.claims:
            self._served.add(claim.prefix, claim)
        for tenant in ranked:
            if tenant.deleted:
                self.outcomes[tenant.ref] = await self._delete_keys(tenant)
        await self._release_empty(self.claims - {it.claim for it in ranked} - self.spared.claims)

        for tenant in sorted(dict.fromkeys((*holders, *ranked)), key=self._urgency):
            has_turn = self._turns_left > 0 or self._is_verified(tenant)
            if has_turn and tenant.ref not in self.outcomes:
                self.outcomes[tenant.ref] = await self._admit(tenant)

    async def end_access(self, users: set[str]) -> None:
        for user in users:
            await self.accounts.delete_user(user)
        self.users = self.users - users

    def _urgency(self, tenant: Tenant) -> float:
        """Those without a user come first, and then those that have waited longest."""
        if tenant.user not in self.users:
            return -math.inf
        return self.verified_at_s.get(tenant.version, 0.0)

    def _is_verified(self, tenant: Tenant) -> bool:
        return self._urgency(tenant) > self.verify_since_s

    def _keeps_its_prefix(self, tenant: Tenant) -> bool:
        """Two claims overlap only if two operators made them at once, or a person did."""
        if overlap := self._overlap(tenant):
            self.outcomes[tenant.ref] = overlap
        else:
            self._served.add(tenant.claim.prefix, tenant.claim)
        return overlap is None

    def _overlap(self, tenant: Tenant) -> Wait | None:
        if other := next(self._served.overlapping(tenant.claim.prefix), None):
            message = f"prefix {tenant.spec.prefix} overlaps {other}"
            return Wait(Reason.PrefixOverlaps, message, stalled=True)
        return None

    async def _delete_keys(self, tenant: Tenant) -> Wait | None:
        if tenant.claim not in self.claims:
            return Wait(Reason.PrefixInUse, "the prefix was never this tenant's", stalled=True)
        await self.accounts.delete_keys(tenant.claim)
        return None

    async def _admit(self, tenant: Tenant) -> Wait | None:
        try:
            if tenant.claim not in self.claims and (refusal := await self._claim(tenant)):
                return refusal
            await self._serve(tenant)
        except errors.EtcdError as error:
            # What the members refuse for one tenant must not hold up the others.
            if classify(error)[1] is not FailureKind.FINAL:
                raise
            return Wait(Reason.StepFailed, f"the members refuse the tenant: {error}", stalled=True)
        return None

    async def _claim(self, tenant: Tenant) -> Wait | None:
        """Takes the prefix for a tenant that has no claim to it yet, or says why not."""
        if overlap := self._overlap(tenant):
            return overlap
        prefix = tenant.claim.prefix
        earlier = [each for each in self._claimed.overlapping(prefix) if each in self.claims]
        if refusal := self._excess(tenant, earlier) or await self._trespass(tenant, earlier):
            return refusal
        nested = set(self._limited.overlapping(prefix)) & self._quotas.keys()
        if nested := nested - {prefix, *(each.prefix for each in earlier)}:
            other = min(nested).decode(errors="replace")
            return _in_use(tenant, f"overlaps the quota on {other}, and quotas cannot be nested")
        for each in earlier:
            await self._release(each)
        await self.accounts.add_role(tenant.claim.role)
        self.claims.add(tenant.claim)
        self._served.add(prefix, tenant.claim)
        return None

    def _excess(self, tenant: Tenant, replaced: Sequence[Claim]) -> Wait | None:
        """Retained claims count, or a namespace could fill one prefix after another."""
        namespace, most = tenant.namespace, self.host.terms.max_prefixes_per_namespace
        if namespace == self.host.kube.namespace:
            return None
        held = sum(it.namespace == namespace and it not in replaced for it in self.claims)
        if held < most:
            return None
        message = (
            f"namespace {namespace} holds {held} prefixes, those in which deleted tenants left "
            f"data included, and spec.tenants.maxPrefixesPerNamespace of {self.host} is {most}"
        )
        return Wait(Reason.TooManyPrefixes, message, stalled=True)

    async def _trespass(self, tenant: Tenant, earlier: Sequence[Claim]) -> Wait | None:
        """Why the tenant may not have what its prefix would open."""
        if not tenant.spec.adopt_keys:
            obstacle = await self._obstacle(tenant.claim, earlier)
            way_out = "Choose another prefix, or set adoptKeys to take it all the same"
        elif refusal := adoption.refusal(tenant):
            return refusal
        else:
            # Whoever set adoptKeys meant the keys of that day, and not what a restore brings back.
            is_used = tenant.status.adoption and tenant.status.adoption.used
            obstacle = await self._left_by(earlier) if is_used else None
            way_out = f"adoptKeys counts once. To take these too, {adoption.ASK_AGAIN}"
        return _in_use(tenant, f"{obstacle}. {way_out}") if obstacle else None

    async def _left_by(self, earlier: Sequence[Claim]) -> str | None:
        for each in earlier:
            if held := await self.accounts.contents(each):
                return f"overlaps {each}, which left {held}"
        return None

    async def _obstacle(self, claim: Claim, earlier: Sequence[Claim]) -> str | None:
        """What of someone else's the claim would open."""
        if claim.prefix.startswith(_REGISTRY):
            return "is where a control plane keeps its keys by default"
        if left := await self._left_by(earlier):
            return left
        if held := await self.accounts.contents(claim):
            return f"already holds {held}"
        for role, permission in await self._writers():
            if _reaches(permission, claim.prefix):
                return f"can be written by the role {role}"
        return None

    async def _writers(self) -> list[tuple[str, Permission]]:
        """What the roles that are no tenant's may write."""
        if self._other_writers is None:
            self._other_writers = [
                (role, permission)
                for role in self.roles
                if role not in (names.ROOT_USER, tenants.ROLE) and not Claim.of_role(role)
                for permission in await self.accounts.permissions(role)
                if permission.permType != Permission.READ
            ]
        return self._other_writers

    async def _serve(self, tenant: Tenant) -> None:
        quota = _quota(tenant, self.host.terms.max_quota)
        if self._quotas.get(quota.prefix) != quota:
            await self.accounts.set_quota(quota)
        if not self._is_verified(tenant):
            await self.accounts.give_access(tenant.user, tenant.claim)
            self.users.add(tenant.user)
            if tenant.spec.confine_user and tenant.is_checked:
                await self.accounts.confine(tenant.spec.confine_user)
            self.verified_at_s[tenant.version] = time.monotonic()
            self._turns_left -= 1

    async def _release_empty(self, retained: Iterable[Claim]) -> None:
        for claim in retained:
            account = self.overview.quotas.get(claim.prefix)
            holds_data = account and (account.usage.keys or account.usage.history_bytes)
            if not (holds_data or await self.accounts.contents(claim)):
                await self._release(claim)

    async def _release(self, claim: Claim) -> None:
        await self.accounts.release(claim)
        self.claims.discard(claim)
        self._quotas.pop(claim.prefix, None)


def _in_use(tenant: Tenant, why: str) -> Wait:
    return Wait(Reason.PrefixInUse, f"prefix {tenant.spec.prefix} {why}", stalled=True)


def _reaches(permission: Permission, prefix: bytes) -> bool:
    """Whether any key that it covers starts with the prefix."""
    key, end = permission.key, permission.range_end
    return key.startswith(prefix) or (key < prefix and (end == b"\0" or end > prefix))


def _quota(tenant: Tenant, most: Quota) -> quota_pb2.Quota:
    both = (tenant.spec.quota, most)
    sizes = (min(quantity_bytes(each.bytes), _MAX_QUOTA_BYTES) for each in both if each.bytes)
    rates = (each.writes_per_second for each in both if each.writes_per_second)
    # To the server a limit of 0 is none, so a fraction of a byte counts as one.
    limit_bytes = min((max(size, 1) for size in sizes), default=0)
    return quota_pb2.Quota(
        prefix=tenant.claim.prefix, limit_bytes=limit_bytes, writes_per_second=min(rates, default=0)
    )
