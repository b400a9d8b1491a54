"""Promotes a standby. Without its source that can lose writes, so a person must ask for it."""

from petcd_operator.cluster.observation import Observation, majority
from petcd_operator.cluster.plan.steps import DropForceRequest, ForcePromotion, PromoteStandby
from petcd_operator.crd.spec import Spec


def is_asked_for(spec: Spec, seen: Observation) -> bool:
    standby = seen.standby
    return bool(spec.wants_promotion and standby and standby.follows and standby.heeds_promote)


def obstacles(spec: Spec, seen: Observation) -> list[str]:
    """What an attempt would only run into."""
    assert seen.standby is not None
    found = list(seen.standby.obstacles)
    # The source must not be given up for a cluster that is still joining its members.
    if (serving := sum(map(seen.healthy, seen.voters))) < majority(spec.replicas):
        found.append(f"only {serving} of {spec.replicas} members serve")
    return found


def promote(spec: Spec, seen: Observation) -> PromoteStandby | None:
    standby = seen.standby
    if not (seen.leader and standby and is_asked_for(spec, seen)) or standby.state != "Following":
        return None
    is_busy = standby.last_attempt and standby.last_attempt.outcome == "Running"
    if is_busy or seen.promotion_rests or standby.has_no_source or obstacles(spec, seen):
        return None
    return PromoteStandby(standby.failed_promotions + 1)


def force(spec: Spec, seen: Observation) -> ForcePromotion | DropForceRequest | None:
    """The request names the standby's revision, and is dropped before that can move on."""
    if not (seen.leader and seen.force_promote):
        return None
    if not (seen.standby and seen.standby.has_no_source):
        return DropForceRequest()
    revision = seen.standby.revision
    return ForcePromotion(revision) if revision and seen.force_promote == str(revision) else None
