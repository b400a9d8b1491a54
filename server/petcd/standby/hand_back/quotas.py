"""The target's quotas. It has none while it is fed, since they could refuse what we replay."""

from collections.abc import Iterator, Sequence

from petcd.api.pb.quota_pb2 import Quota, QuotaRemoveRequest, QuotaSetRequest
from petcd.api.pb.standby_pb2 import Check
from petcd.revisions import quotas
from petcd.revisions.session import Session
from petcd.standby import checks
from petcd.standby.context import Context
from petcd.state.machine import StateMachine
from petcd.system.coroutines import each


async def replace(context: Context, session: Session, wanted: Sequence[Quota]) -> list[Check]:
    """Returns warnings if this cluster has quotas or tenants, and the target can have none."""
    theirs = await quotas.listed(session)
    if theirs is None:
        return list(_left_behind(context.replica.machine))

    async def remove(quota: Quota) -> None:
        await session.call("Quotas.Remove", QuotaRemoveRequest(prefix=quota.prefix))

    async def add(quota: Quota) -> None:
        await session.call("Quotas.Set", QuotaSetRequest(quota=quota))

    await each(context.runtime, remove, theirs)
    await each(context.runtime, add, wanted)
    return []


def _left_behind(machine: StateMachine) -> Iterator[Check]:
    """The releases that know quotas are those that confine tenants."""
    if count := len(machine.quotas.listed()):
        detail = f"the target knows no quotas by prefix, so this cluster's {count} stay behind"
        yield checks.warning("quotas", detail)
    if count := len(machine.auth.tenants):
        detail = (
            f"the target confines no tenants, so this cluster's {count} become ordinary users "
            "there, kept to their keys but with no shares, limits or leases of their own"
        )
        yield checks.warning("tenants", detail)
