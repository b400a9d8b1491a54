"""One pass over all the tenants of one EtcdCluster.

Most passes only read the quotas' accounts. A full one admits the tenants. It runs when a tenant,
the cluster's terms, or its users, roles or limits have changed. Listing the tenants is costly for
the API server, so a full pass goes by the last list unless it has a reason to doubt that.
"""

import time
from collections.abc import Container
from dataclasses import replace

from petcd.api import errors
from petcd_operator import names
from petcd_operator.cluster.members import Network
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.kube.resource import Resource
from petcd_operator.tenant import usage
from petcd_operator.tenant.accounts import Accounts, Overview
from petcd_operator.tenant.admission import Admission
from petcd_operator.tenant.claims import Claim, claims_of
from petcd_operator.tenant.decisions import Decision, Decisions, Issuer
from petcd_operator.tenant.host import Host
from petcd_operator.tenant.record import Ref, Tenant, Version, cluster_of, user_of
from petcd_operator.tenant.spared import Spared

POLL_S = 5.0
RETRY_S = 1.0
# A cluster without tenants or claims is looked at again only when it changes.
IDLE_S = 3600.0
# What stands in a refused tenant's way can go without an event, and so can a retained claim's data.
RECONSIDER_S = 30.0
# An edit by hand that falls within a full pass is taken for that pass's own, until this is over.
REVERIFY_S = 300.0
# Members that do not answer for less than this, as in a roll, leave no mark on every tenant.
PATIENCE_S = 30.0
# A change of usage alone is worth this many writes of a status in each pass.
USAGES_PER_PASS = 10


class Roster:
    """Nothing that it remembers between passes is needed to keep the tenants apart."""

    def __init__(self, network: Network, decisions: Decisions, kube: Kube, name: str) -> None:
        self._network = network
        self._decisions = decisions
        self._kube = kube
        self._ref = (kube.namespace, name)
        self._tenants: list[Tenant] = []
        self._spared = Spared()
        # The users of the tenants that have named this cluster since it last was a standby.
        self._own_users: set[str] = set()
        self._is_outdated = False
        self._listed_at_s = 0.0
        # What the last full pass found, and the state in which it left the cluster.
        self._outcomes: dict[Ref, Wait | None] = {}
        self._verified_at_s: dict[Version, float] = {}
        self._verify_since_s = 0.0
        self._users: set[str] = set()
        self._claims: set[Claim] = set()
        self._left_as: object = None
        self._admitted_for: object = None
        self._admitted_at_s = 0.0
        # The cluster ID under which no user or claim of a tenant is left.
        self._vacant_id: str | None = None
        self._failing_since_s: float | None = None
        self._usage_shown_at_s: dict[Ref, float] = {}

    async def run_pass(self) -> float | None:
        """The seconds until the next pass is due, or None once cluster and tenants are gone."""
        self._is_outdated |= self._decisions.take_outdated(self._ref)
        body = await self._kube.get(names.KIND, self._ref[1])
        if body is None or is_deleted(body):
            await self._list_if_outdated()
            missing = Wait(Reason.ClusterNotFound, f"there is no EtcdCluster {'/'.join(self._ref)}")
            self._publish({each.ref: Decision(each.version, missing) for each in self._tenants})
            return IDLE_S if self._tenants else None
        host = await Host.of(self._kube, Resource(self._kube, body))
        is_needed = bool(self._tenants or self._is_outdated)
        if not (host.takes_changes and host.resource.spec.tls.enabled):
            # It may come back with other users, as a standby does.
            self._vacant_id = self._admitted_for = None
            if host.is_standby:
                self._own_users.clear()
            if is_needed:
                await self._publish_without_members(host, host.outage)
            return IDLE_S
        if not is_needed and host.resource.status.cluster_id == self._vacant_id:
            return IDLE_S
        try:
            pause_s = await self._with_members(host)
        except errors.EtcdError as error:
            self._admitted_for, now_s = None, time.monotonic()
            self._failing_since_s = self._failing_since_s or now_s
            if now_s - self._failing_since_s < PATIENCE_S:
                return RETRY_S
            await self._publish_without_members(host, host.unavailable(f"failed a call: {error}"))
            return POLL_S
        self._failing_since_s = None
        return pause_s

    async def report_failure(self, error: Exception) -> None:
        problem = Wait(Reason.OperatorError, f"{type(error).__name__}: {error}")
        last = self._decisions.of_cluster(self._ref)
        self._publish({ref: replace(each, problem=problem) for ref, each in last.items()})

    async def _with_members(self, host: Host) -> float:
        if (client := await host.connect(self._network)) is None:
            raise errors.NoLeader
        async with client:
            accounts = Accounts(client)
            overview = await accounts.overview()
            # An address may have passed to another pod, and a status may be behind.
            if f"{overview.cluster_id:x}" != host.resource.status.cluster_id or overview.is_standby:
                raise errors.NotLeader
            if self._is_due(host, overview):
                overview = await self._admit(host, accounts, overview)
        if not self._tenants:
            self._publish({})
            self._vacant_id = None if self._claims else host.resource.status.cluster_id
            return RECONSIDER_S if self._claims else IDLE_S
        self._vacant_id = None
        self._publish(self._decided(host, overview, await host.issuer()))
        return POLL_S if len(self._outcomes) == len(self._tenants) else 0.0

    def _is_due(self, host: Host, overview: Overview) -> bool:
        return (
            self._must_list(host, overview)
            or len(self._outcomes) != len(self._tenants)
            or self._must_verify(overview)
            or self._must_reconsider()
        )

    def _must_list(self, host: Host, overview: Overview) -> bool:
        return (
            self._is_outdated
            or self._admitted_for != (host.terms, host.unfitness(overview))
            or time.monotonic() - self._listed_at_s > REVERIFY_S
        )

    def _must_verify(self, overview: Overview) -> bool:
        is_old = time.monotonic() - self._verify_since_s > REVERIFY_S
        return is_old or self._left_as != overview.settings

    def _must_reconsider(self) -> bool:
        if time.monotonic() - self._admitted_at_s <= RECONSIDER_S:
            return False
        reasons = {each.reason for each in self._outcomes.values() if each}
        has_refused = bool(reasons - {Reason.NamespaceNotServed})
        served = {each.claim for each in self._tenants if not self._outcomes.get(each.ref)}
        return has_refused or bool(self._claims - served - self._spared.claims)

    async def _admit(self, host: Host, accounts: Accounts, overview: Overview) -> Overview:
        """The full pass. Returns the cluster as it leaves it."""
        users, roles = await accounts.managed_users(), await accounts.roles()
        claims = claims_of(roles)
        # Users or claims that came or went otherwise may be of tenants that came or went too.
        if self._must_list(host, overview) or (users, claims) != (self._users, self._claims):
            await self._find_owners(host, accounts, users, claims)
            self._outcomes = {}
        if self._must_verify(overview):
            self._verify_since_s, self._outcomes = time.monotonic(), {}
        if not self._outcomes or self._must_reconsider():
            self._admitted_at_s = time.monotonic()
            self._outcomes = {ref: why for ref, why in self._outcomes.items() if not why}
        admission = Admission(
            host,
            accounts,
            overview,
            users,
            roles,
            self._spared,
            self._verified_at_s,
            self._verify_since_s,
            dict(self._outcomes),
        )
        unfit = host.unfitness(overview)
        refused = {it.ref: why for it in self._tenants if (why := host.refusal_of(it) or unfit)}
        if unfit:
            await admission.end_access(users)
        else:
            await admission.run(each for each in self._tenants if each.ref not in refused)
        overview = await accounts.overview()
        self._outcomes = admission.outcomes | refused
        self._users, self._claims = admission.users, admission.claims
        self._left_as, self._admitted_for = overview.settings, (host.terms, unfit)
        return overview

    async def _find_owners(
        self, host: Host, accounts: Accounts, users: set[str], claims: set[Claim]
    ) -> None:
        """Lists the tenants, and finds which of the other users and claims are to be spared."""
        is_needed = users or claims or self._tenants or self._is_outdated
        others = await self._list(users) if is_needed else []
        self._listed_at_s = time.monotonic()
        named = {each.user for each in self._tenants}
        self._own_users = (self._own_users & users) | named
        spared = Spared()
        await spared.add_moving(host, [it for it in others if it.claim in claims], self._own_users)
        await spared.add_unwatched(host, accounts, users - named, claims)
        if unwatched := sorted(spared.unwatched - self._spared.unwatched):
            message = (
                "these namespaces' tenants keep their access even if they are deleted, and their "
                "certificates are not renewed; add them to the operator's watchNamespaces, or "
                f"take them off spec.tenants.namespaces: {', '.join(unwatched)}"
            )
            await host.resource.post_event("TenantsNotWatched", message, warning=True)
        self._spared = spared
        self._decisions.note_listed(self._ref, (*self._tenants, *spared.moving))

    async def _list_if_outdated(self) -> None:
        if self._is_outdated:
            await self._list()
            self._decisions.note_listed(self._ref, self._tenants)

    async def _list(self, users: Container[str] = ()) -> list[Tenant]:
        """Returns the live tenants that have one of these users and name another cluster.

        Of the tenants that are being deleted, only those that take their keys along count.
        """
        bodies = await self._kube.list_watched(names.TENANT_KIND)
        found = (Tenant(self._kube, body) for body in bodies if cluster_of(body) == self._ref)
        self._tenants = [it for it in found if not it.deleted or it.spec.when_deleted == "Delete"]
        for version in self._verified_at_s.keys() - {each.version for each in self._tenants}:
            del self._verified_at_s[version]
        self._is_outdated, self._admitted_for = False, None
        others = (it for it in bodies if cluster_of(it) != self._ref and not is_deleted(it))
        return [Tenant(self._kube, body) for body in others if user_of(body) in users]

    def _decided(
        self, host: Host, overview: Overview, issuer: Issuer | Wait
    ) -> dict[Ref, Decision]:
        last, decided = self._decisions.of_cluster(self._ref), {}
        unable = issuer if isinstance(issuer, Wait) else host.outage
        for tenant in self._tenants:
            ref, account = tenant.ref, overview.quotas.get(tenant.claim.prefix)
            if ref not in self._outcomes:
                if ref in last:
                    decided[ref] = last[ref]
            elif self._outcomes[ref] or tenant.deleted:
                decided[ref] = Decision(tenant.version, self._outcomes[ref])
            elif account:
                problem = unable or usage.refusal(account)
                able = None if isinstance(issuer, Wait) else issuer
                decided[ref] = Decision(tenant.version, problem, True, able, usage.shown(account))
        return self._with_few_usages(decided)

    def _with_few_usages(self, decided: dict[Ref, Decision]) -> dict[Ref, Decision]:
        """Puts off the decisions in which only the usage is new, but for the longest waiting."""
        last = self._decisions.of_cluster(self._ref)
        shown_at_s = {ref: self._usage_shown_at_s.get(ref, 0.0) for ref in decided}
        minor = [
            ref
            for ref, each in decided.items()
            if ref in last and each != last[ref] == replace(each, usage=last[ref].usage)
        ]
        minor.sort(key=shown_at_s.__getitem__)
        shown = dict.fromkeys(minor[:USAGES_PER_PASS], time.monotonic())
        self._usage_shown_at_s = shown_at_s | shown
        return decided | {ref: last[ref] for ref in minor[USAGES_PER_PASS:]}

    async def _publish_without_members(self, host: Host, outage: Wait | None) -> None:
        """Those that were served keep their certificates fresh for when the members are back."""
        await self._list_if_outdated()
        found = await host.issuer() if self._tenants and host.resource.spec.tls.enabled else None
        last, decided = self._decisions.of_cluster(self._ref), {}
        for tenant in self._tenants:
            before = last.get(tenant.ref)
            if not before or before.version[0] != tenant.uid:
                had_user = tenant.status.user == tenant.user
                before = Decision(tenant.version, None, had_user, None, tenant.status.usage)
            issuer = found if before.has_user and isinstance(found, Issuer) else None
            kept = replace(before, version=tenant.version, problem=outage, issuer=issuer)
            refusal = host.refusal_of(tenant)
            decided[tenant.ref] = Decision(tenant.version, refusal) if refusal else kept
        self._publish(decided)

    def _publish(self, decided: dict[Ref, Decision]) -> None:
        self._decisions.publish(self._ref, decided)
