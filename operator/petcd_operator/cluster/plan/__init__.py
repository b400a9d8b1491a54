"""Every decision about a cluster, as a pure function of the spec and one observation.

`rules` offer steps, and `diagnosis` says what is wrong when none does. It does no I/O, and of
`cluster` it imports only `observation`.
"""

from collections.abc import Callable, Iterator

from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan import copies
from petcd_operator.cluster.plan.diagnosis import diagnose
from petcd_operator.cluster.plan.rules import (
    auth,
    bootstrap,
    frozen,
    membership,
    move,
    recovery,
    replacement,
    rollout,
    space,
    standby,
    upkeep,
)
from petcd_operator.cluster.plan.steps import Action, Paused, ReplacePod, Settled, Step
from petcd_operator.crd.reasons import Reason
from petcd_operator.crd.spec import Spec

# A rule that yields offers several steps, so that one which keeps failing holds up no other.
_Rules = tuple[Callable[[Spec, Observation], Action | Iterator[Action] | None], ...]

_UPKEEP: _Rules = (
    recovery.drop_request,
    recovery.mark_survivor,
    upkeep.mark_volume,
    upkeep.repair_children,
    upkeep.label_volume,
    upkeep.own_volume,
    upkeep.grow_volume,
    move.replace_stateful_set,
    move.label_extra_pod,
)
# Resizing comes before a roll: a larger cluster rolls more safely, a smaller one has fewer pods to
# restart, and the disruption budget, sized for the target, admits no eviction until it is reached.
_RUNNING: _Rules = (
    *_UPKEEP,
    bootstrap.record_cluster,
    upkeep.refresh_pod,
    recovery.begin_restore,
    recovery.begin,
    standby.force,
    replacement.replace_on_request,
    rollout.replace_broken_pod,
    frozen.restart,
    move.discard_volume,
    bootstrap.start_seed,
    membership.remove_lost_member,
    auth.switch_auth,
    space.clear_alarm,
    move.remove_learner,
    membership.promote_learner,
    membership.add_learner,
    membership.shrink,
    move.remove_voter,
    rollout.roll,
    standby.promote,
    upkeep.delete_spare_volume,
)
_RECOVERING: _Rules = (
    *_UPKEEP,
    recovery.record,
    upkeep.refresh_pod,
    recovery.begin_restore,
    recovery.begin,
    recovery.list_old_pods,
    recovery.stop_silent_pod,
    recovery.ticket_survivor,
    rollout.replace_broken_pod,
)
_ASLEEP = Settled(Reason.ScaledToZero, "no member runs; the membership and the volumes are kept")


def next_step(spec: Spec, seen: Observation) -> Step:
    """The one change that brings the cluster closest to its spec without risking its data."""
    if spec.paused:
        return Paused()
    spec = copies.kept_awake(spec, seen)
    rules = _UPKEEP if not spec.replicas else _RECOVERING if seen.recovery else _RUNNING
    for rule in rules:
        offered = rule(spec, seen)
        for step in offered if isinstance(offered, Iterator) else filter(None, [offered]):
            if step.message not in seen.deferred and _keeps_data(spec, seen, step):
                return step
    return diagnose(spec, seen) or (Settled() if spec.replicas else _ASLEEP)


def _keeps_data(spec: Spec, seen: Observation, step: Action) -> bool:
    """Whichever rule wants a pod replaced, the pod stays if needed data would go with it."""
    return not (isinstance(step, ReplacePod) and copies.would_lose_data(spec, seen, step.pod))
