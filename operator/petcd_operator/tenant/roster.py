"""One pass over all the tenants of one EtcdCluster.

Most passes only read the quotas' accounts. A full one lists the tenants and admits them. It runs
when a tenant, the cluster's terms, or its users, roles or limits have changed.
"""

import time
from dataclasses import replace
from functools import partial

from petcd.api import errors
from petcd_operator import names
from petcd_operator.cluster.members import Network
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.kube import policies
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.kube.resource import Resource
from petcd_operator.tenant import usage
from petcd_operator.tenant.accounts import Accounts, Overview
from petcd_operator.tenant.admission import Admission
from petcd_operator.tenant.decisions import Decision, Decisions, Issuer
from petcd_operator.tenant.host import Host
from petcd_operator.tenant.record import Ref, Tenant, Version, cluster_of

POLL_S = 5.0
RETRY_S = 1.0
# A cluster without tenants is looked at again only when it changes.
IDLE_S = 3600.0
# What stands in a refused tenant's way can go without an event.
RECONSIDER_S = 30.0
# An edit by hand that falls within a full pass is taken for that pass's own, until this is over.
REVERIFY_S = 300.0
# Members that do not answer for less than this, as in a roll, leave no mark on every tenant.
PATIENCE_S = 30.0
# A change of usage alone is worth this many writes of a status in each pass.
USAGES_PER_PASS = 10


class Roster:
    """Safety needs nothing that it remembers between passes."""

    def __init__(self, network: Network, decisions: Decisions, kube: Kube, name: str) -> None:
        self._network = network
        self._decisions = decisions
        self._kube = kube
        self._ref = (kube.namespace, name)
        self._tenants: list[Tenant] = []
        self._is_outdated = False
        # What the last full pass found, and the state in which it left the cluster.
        self._outcomes: dict[Ref, Wait | None] = {}
        self._verified: set[Version] = set()
        self._verified_since_s = 0.0
        self._left_as: object = None
        self._admitted_for: object = None
        self._admitted_at_s = 0.0
        # The cluster ID under which no user of a tenant is left.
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
        host = Host(self._kube, Resource(self._kube, body))
        is_needed = bool(self._tenants or self._is_outdated)
        if not (host.takes_changes and host.resource.spec.tls.enabled):
            # It may come back with other users, as a standby does.
            self._vacant_id = None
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
            self._vacant_id = host.resource.status.cluster_id
            return IDLE_S
        self._vacant_id = None
        self._publish(self._decided(host, overview, await host.issuer()))
        return POLL_S if len(self._outcomes) == len(self._tenants) else 0.0

    def _is_due(self, host: Host, overview: Overview) -> bool:
        has_refused = any(self._outcomes.values())
        return (
            self._is_outdated
            or self._admitted_for != (host.terms, host.unfitness(overview))
            or len(self._outcomes) != len(self._tenants)
            or self._must_verify(overview)
            or (has_refused and time.monotonic() - self._admitted_at_s > RECONSIDER_S)
        )

    def _must_verify(self, overview: Overview) -> bool:
        is_old = time.monotonic() - self._verified_since_s > REVERIFY_S
        return is_old or self._left_as != overview.settings

    async def _admit(self, host: Host, accounts: Accounts, overview: Overview) -> Overview:
        """The full pass. Returns the cluster as it leaves it."""
        if self._must_verify(overview):
            self._verified, self._verified_since_s = set(), time.monotonic()
        users, roles = await accounts.managed_users(), await accounts.roles()
        if users or self._tenants or self._is_outdated:
            await self._list()
        self._verified &= {each.version for each in self._tenants}
        checks_rights = partial(_checks_rights, self._kube)
        admission = Admission(
            accounts, overview, users, roles, host.terms.max_quota, checks_rights, self._verified
        )
        unfit = host.unfitness(overview)
        refused = {it.ref: why for it in self._tenants if (why := host.refusal_of(it) or unfit)}
        if unfit:
            await admission.end_access(users)
        else:
            await admission.run(each for each in self._tenants if each.ref not in refused)
        overview = await accounts.overview()
        self._outcomes = admission.outcomes | refused
        self._left_as, self._admitted_for = overview.settings, (host.terms, unfit)
        self._admitted_at_s = time.monotonic()
        return overview

    async def _list_if_outdated(self) -> None:
        if self._is_outdated:
            await self._list()

    async def _list(self) -> None:
        """Of the tenants that are being deleted, only those that take their keys along count."""
        bodies = await self._kube.list_watched(names.TENANT_KIND)
        found = (Tenant(self._kube, body) for body in bodies if cluster_of(body) == self._ref)
        self._tenants = [it for it in found if not it.deleted or it.spec.when_deleted == "Delete"]
        self._is_outdated, self._admitted_for = False, None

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


async def _checks_rights(kube: Kube, tenant: Tenant) -> bool:
    return await policies.checks_tenant_rights(kube.in_namespace(tenant.namespace), tenant.name)
