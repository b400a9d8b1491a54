"""Proposes the Txn of a `Plan`."""

from collections.abc import Callable
from dataclasses import replace

from petcd.api import errors
from petcd.services.v2.nodes import Event
from petcd.services.v2.plans import Plan
from petcd.services.v2.session import Backend


async def commit(
    backend: Backend, plan: Plan, check: Callable[[], None] = lambda: None, payer: str = ""
) -> Event | None:
    """Returns None if the tree has changed, and the plan with it. See `Backend.txn_as_root`."""
    try:
        response = await backend.txn_as_root(plan.txn(), check, payer)
    except (errors.NoSpace, errors.RequestTooManyRequests):
        if plan.stored or not plan.other_puts:
            raise
        # A full store takes no put, but must let keys go. Watchers then see a plain `delete`.
        return await commit(backend, replace(plan, other_puts={}), check, payer)
    return plan.event(response) if response.succeeded else None
