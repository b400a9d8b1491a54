"""Turns auth on or off. The operator's users are added first, so that it is never locked out."""

from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan.steps import AddAdministrator, SwitchAuth
from petcd_operator.crd.spec import Spec


def owns_users(seen: Observation) -> bool:
    """A standby would change its source's users, and a fence does not stop a change of users."""
    return not seen.superseded and (seen.standby is None or seen.standby.state == "Promoted")


def switch_auth(spec: Spec, seen: Observation) -> AddAdministrator | SwitchAuth | None:
    if not (spec.auth and seen.leader and seen.auth and owns_users(seen)):
        return None
    if seen.auth.missing_administrators:
        return AddAdministrator(seen.auth.missing_administrators[0])
    return SwitchAuth(spec.auth.enabled) if seen.auth.enabled != spec.auth.enabled else None
