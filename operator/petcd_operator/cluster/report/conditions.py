"""The conditions that an observation and the step chosen for it amount to. Pure."""

from collections import defaultdict
from collections.abc import Mapping

from petcd_operator.cluster.observation import Observation, majority
from petcd_operator.cluster.plan import copies
from petcd_operator.cluster.plan.diagnosis import corruption, standby
from petcd_operator.cluster.plan.diagnosis.outage import why_no_leader
from petcd_operator.cluster.plan.diagnosis.writes import lack_of_space, write_refusal
from petcd_operator.cluster.plan.steps import Paused, Settled, Step
from petcd_operator.crd.reasons import Reason, Verdict, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus, Condition

_NO_ALARM = (False, Reason.NoAlarm, "")
_NOT_STALLED = (False, Reason.NotStalled, "")


def health(spec: Spec, seen: Observation, last: ClusterStatus) -> dict[str, Verdict]:
    """The conditions on the members' health. Without a leader, Alarm stays as it was."""
    alarm = _alarm(seen) if seen.leader else last_verdicts(last, "Alarm").get("Alarm", _NO_ALARM)
    return {
        "Ready": readiness(spec, seen),
        "Alarm": alarm,
        "VolumeDeleted": copies.verdict(spec, seen),
        "SharedNode": _shared_node(seen),
    }


def last_verdicts(status: ClusterStatus, *kinds: str) -> dict[str, Verdict]:
    return {
        each.type: (each.status == "True", each.reason, each.message)
        for each in status.conditions
        if each.type in kinds
    }


def readiness(spec: Spec, seen: Observation) -> Verdict:
    if not (seen.leader and spec.replicas):
        why = why_no_leader(spec, seen)
        return False, why.reason, why.message
    if seen.corrupt:
        return False, Reason.Corrupt, corruption(seen)
    if cause := standby.outage(seen):
        return False, cause.reason, cause.message
    serving = sum(map(seen.healthy, seen.members))
    if not serving or not seen.client_service:
        message = "there is a quorum, but the client Service leads nowhere yet"
        return False, Reason.NoEndpoints, message
    if refusal := write_refusal(seen):
        return False, refusal.reason, refusal.message
    reason = Reason.Serving if serving == len(seen.voters) else Reason.Degraded
    return True, reason, f"{serving} of {len(seen.voters)} voters serve"


def conclude(
    status: ClusterStatus, generation: int, verdicts: Mapping[str, Verdict], step: Step, now: str
) -> ClusterStatus:
    """Adds the conditions. To Helm and Flux, Reconciling means "not yet" and Stalled "failed"."""
    stalled = isinstance(step, Wait) and step.stalled
    at_work = not (isinstance(step, Settled | Paused) or stalled)
    verdicts = {
        **verdicts,
        "UpToDate": (isinstance(step, Settled), step.reason, step.message),
        "Reconciling": (at_work, step.reason, step.message),
        "Stalled": (True, step.reason, step.message) if stalled else _NOT_STALLED,
    }
    conditions = Condition.updated(status.conditions, verdicts, generation, now)
    ready = verdicts["Ready"][0]
    return status.model_copy(
        update={"observed_generation": generation, "ready": ready, "conditions": conditions}
    )


def _alarm(seen: Observation) -> Verdict:
    if seen.superseded:
        return True, standby.FENCED.reason, standby.FENCED.message
    if seen.corrupt:
        return True, Reason.Corrupt, corruption(seen)
    no_space = lack_of_space(seen)
    return (True, no_space.reason, no_space.message) if no_space else _NO_ALARM


def _shared_node(seen: Observation) -> Verdict:
    """The scheduler puts members together when it has no other node."""
    spare = len(seen.voters) - majority(len(seen.voters))
    by_node = defaultdict(list)
    for pod in filter(None, map(seen.pod_of, seen.voters)):
        if pod.node_address:
            by_node[pod.node_address].append(pod.name)
    crowd = max(by_node.values(), key=len, default=[])
    # A cluster of one or two can spare no member, wherever they run.
    if 0 < spare < len(crowd):
        message = f"{', '.join(crowd)} run on one node, and its loss would end the quorum"
        return True, Reason.QuorumOnOneNode, message
    return False, Reason.MembersApart, ""
