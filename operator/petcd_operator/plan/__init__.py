"""Every decision, as a pure function of the spec and one observation. Internal."""

from collections.abc import Callable

from petcd_operator.observation import Observation
from petcd_operator.plan import (
    access,
    bootstrap,
    membership,
    recovery,
    replacement,
    rollout,
    space,
    upkeep,
)
from petcd_operator.plan.diagnosis import diagnose
from petcd_operator.plan.steps import Action, Paused, Settled, Step
from petcd_operator.spec import Spec

_Rules = tuple[Callable[[Spec, Observation], Action | None], ...]

_UPKEEP: _Rules = (
    recovery.drop_request,
    recovery.mark_survivor,
    upkeep.mark_volume,
    upkeep.repair_children,
    upkeep.own_volume,
    upkeep.grow_volume,
)
# Resizing comes before a roll: a larger cluster rolls more safely, a smaller one has fewer pods to
# restart, and the disruption budget, sized for the target, admits no eviction until it is reached.
_RUNNING: _Rules = (
    *_UPKEEP,
    bootstrap.record_cluster,
    upkeep.refresh_pod,
    recovery.begin,
    replacement.replace_on_request,
    rollout.replace_broken_pod,
    bootstrap.start_seed,
    membership.remove_lost_member,
    access.switch_auth,
    space.clear_alarm,
    membership.promote_learner,
    membership.add_learner,
    membership.shrink,
    rollout.roll,
    upkeep.delete_spare_volume,
)
_RECOVERING: _Rules = (
    *_UPKEEP,
    recovery.record,
    upkeep.refresh_pod,
    recovery.begin,
    recovery.list_old_pods,
    recovery.stop_silent_pod,
    recovery.ticket_survivor,
    rollout.replace_broken_pod,
)
_ASLEEP = Settled("ScaledToZero", "no member runs; the membership and the volumes are kept")


def next_step(spec: Spec, seen: Observation) -> Step:
    """The one change that brings the cluster closest to its spec without risking its data."""
    if spec.paused:
        return Paused()
    rules = _UPKEEP if not spec.replicas else _RECOVERING if seen.recovery else _RUNNING
    for rule in rules:
        if (step := rule(spec, seen)) and step.message not in seen.deferred:
            return step
    return diagnose(spec, seen) or (Settled() if spec.replicas else _ASLEEP)
