"""The users and claims that a cluster keeps, although it sees no tenant that names it for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from petcd_operator import names
from petcd_operator.tenant.accounts import Accounts
from petcd_operator.tenant.claims import Claim, claims_of
from petcd_operator.tenant.host import Host
from petcd_operator.tenant.record import Tenant


@dataclass
class Spared:
    users: set[str] = field(default_factory=set)
    claims: set[Claim] = field(default_factory=set)
    # The tenants that name another cluster, and keep their access here for a failover.
    moving: list[Tenant] = field(default_factory=list)
    # The namespaces that have claims and are served, but whose tenants the operator cannot see.
    unwatched: set[str] = field(default_factory=set)

    async def add_unwatched(
        self, host: Host, accounts: Accounts, users: set[str], claims: set[Claim]
    ) -> None:
        """`users` are those for which no tenant was found."""
        hidden = {it for it in host.terms.namespaces if not host.kube.cache.is_watched(it)}
        if unseen := {claim for claim in claims if claim.namespace in hidden}:
            self.claims |= unseen
            self.unwatched = {claim.namespace for claim in unseen}
            for user in users:
                if not unseen.isdisjoint(claims_of(await accounts.roles_of(user) or ())):
                    self.users.add(user)

    async def add_moving(self, host: Host, others: Sequence[Tenant], former: set[str]) -> None:
        """`others` have a user and a claim here, and name another cluster.

        A promoted cluster keeps those that it has copied, which are all but the `former` users of
        its own tenants. A source keeps those that name a standby, which would copy their deletion.
        """
        if not (others := [each for each in others if not host.refusal_of(each)]):
            return
        # No status is parsed, so that another cluster's unreadable one does not end this pass.
        standbys = {
            (body["metadata"]["namespace"], body["metadata"]["name"])
            for body in await host.kube.list_watched(names.KIND)
            if body.get("status", {}).get("standby", {}).get("state") not in (None, "Promoted")
        }
        for tenant in others:
            if tenant.cluster in standbys or (host.is_promoted and tenant.user not in former):
                self.moving.append(tenant)
                self.users.add(tenant.user)
                self.claims.add(tenant.claim)
