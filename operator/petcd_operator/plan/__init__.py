"""Every decision, as a pure function of the spec and one observation."""

from petcd_operator.observation import Observation
from petcd_operator.plan import bootstrap, membership, rollout, upkeep
from petcd_operator.plan.diagnosis import diagnose
from petcd_operator.plan.steps import Settled, Step
from petcd_operator.spec import Spec

# Resizing comes before a roll: a larger cluster rolls more safely, a smaller one has fewer pods to
# restart, and the disruption budget, sized for the target, admits no eviction until it is reached.
_RULES = (
    upkeep.mark_volume,
    upkeep.repair_children,
    upkeep.grow_volume,
    bootstrap.record_cluster,
    rollout.replace_broken_pod,
    bootstrap.start_seed,
    membership.remove_lost_member,
    membership.promote_learner,
    membership.add_learner,
    membership.shrink,
    rollout.roll,
    upkeep.delete_spare_volume,
)


def next_step(spec: Spec, seen: Observation) -> Step:
    """The one change that brings the cluster closest to its spec without risking its data."""
    for rule in _RULES:
        if (step := rule(spec, seen)) and step.message not in seen.deferred:
            return step
    return diagnose(spec, seen) or Settled()
