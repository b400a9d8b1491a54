"""Why no leader answers, and what the person on call can do about it."""

from petcd.formats.tickets import Phase
from petcd_operator import names
from petcd_operator.cluster.observation import Observation, majority
from petcd_operator.cluster.plan.copies import may_have_formed
from petcd_operator.cluster.plan.rules import recovery
from petcd_operator.cluster.plan.rules.auth import owns_users
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec


def why_no_leader(spec: Spec, seen: Observation) -> Wait:
    if not spec.replicas:
        return Wait(Reason.ScaledToZero, "replicas is 0")
    if (first := seen.prerequisite) and seen.held_back:
        return first
    states = "; ".join(describe(seen, ordinal) for ordinal in range(seen.pod_count))
    if seen.recovery:
        return _recovering(seen, states)
    empty = [ordinal for ordinal, pod in seen.pods.items() if pod.has_no_data]
    all_empty = bool(empty) and set(empty) >= set(range(seen.pod_count))
    if not (seen.cluster_id or may_have_formed(seen) or (spec.needs_backup and all_empty)):
        return Wait(Reason.Bootstrapping, states or "the first pod does not exist yet")
    if all_empty and recovery.survivors(seen):
        way_out = _way_out(seen, "To go on")
        message = f"only data from before the last recovery is left.{way_out} {states}"
        return Wait(Reason.QuorumLost, message, stalled=True)
    if all_empty:
        return _data_lost(spec, seen)
    if not seen.cluster_id:
        return Wait(Reason.Adopting, f"waiting for earlier volumes to agree on a cluster: {states}")
    if refused := next((pod for pod in seen.pods.values() if pod.serving and pod.refusal), None):
        message = f"{refused.name} serves, but not the operator: {refused.refusal}"
        return Wait(Reason.Unreachable, message)
    lost = [voter.name for voter in seen.voters if seen.lost(voter)]
    if lost and len(seen.voters) - len(lost) < majority(len(seen.voters)):
        message = (
            f"{', '.join(lost)} lost their data and the rest are no quorum of "
            f"{len(seen.voters)}.{_way_out(seen, 'Unless those volumes can be put back')} {states}"
        )
        return Wait(Reason.QuorumLost, message, stalled=True)
    way_out = _way_out(seen, "Only if the others will never return")
    return Wait(Reason.NoQuorum, f"no leader confirms a quorum: {states}.{way_out}")


def _data_lost(spec: Spec, seen: Observation) -> Wait:
    message = "no member has data. "
    if spec.backup and seen.cluster_id and not spec.storage.ephemeral and owns_users(seen):
        point = "latest: true" if spec.backup.continuous else "the backupName of a snapshot"
        message += f"To restore its backup in place, apply an EtcdRestore with {point}. "
    message += (
        "To start again, empty or with spec.restore, delete the EtcdCluster and its volumes, "
        "and apply it again"
    )
    return Wait(Reason.DataLost, message, stalled=True)


def _recovering(seen: Observation, states: str) -> Wait:
    assert seen.recovery is not None
    name, pod = seen.names.pod(seen.recovery.survivor), seen.pods.get(seen.recovery.survivor)
    if pod and pod.has_no_data and not recovery.has_founding_data(seen, pod):
        message = f"{name} lost its data during the recovery.{_way_out(seen, 'To go on')} {states}"
        return Wait(Reason.QuorumLost, message, stalled=True)
    data = f"of {name}"
    if seen.recovery.restore:
        data = f"that EtcdRestore {seen.recovery.restore} has prepared on {name}"
    message = f"forming a new cluster from the data {data}: {states}"
    if pod is None or pod.terminating or pod.phase in (None, Phase.CORRUPT):
        message += f".{_way_out(seen, f'Only if {name} will never return')}"
    return Wait(Reason.Recovering, message)


def _way_out(seen: Observation, condition: str) -> str:
    survivors = recovery.survivors(seen)
    if not survivors or any(pod.serving for pod in seen.pods.values()):
        return ""
    logs = ", ".join(
        f"{pod.name} at index {pod.report.index} (term {pod.report.term})"
        for pod in survivors
        if pod.report
    )
    stale = " The present request matches none of them." if seen.recover_from else ""
    return (
        f" Survivors: {logs}.{stale} {condition}, give up the writes that {survivors[0].name} "
        f"lacks: `kubectl -n {seen.names.namespace} annotate --overwrite etcdcluster "
        f"{seen.names.cluster} {names.RECOVER_ANNOTATION}={recovery.request_for(survivors[0])}`."
    )


def describe(seen: Observation, ordinal: int) -> str:
    name, pod = seen.names.pod(ordinal), seen.pods.get(ordinal)
    if pod is None:
        return f"{name} does not exist (if that lasts, see the StatefulSet's Events)"
    if pod.unreachable and pod.report is None:
        return f"{name} is on a node that does not answer"
    if pod.terminating:
        return f"{name} is terminating"
    if pod.problem:
        return f"{name}: {pod.problem.reason}: {pod.problem.message}"
    match pod.phase:
        case None:
            return f"{name} does not answer" if pod.has_started else f"{name} has not started"
        case Phase.RUNNING:
            return f"{name} is {'ready' if pod.serving and pod.kubelet_ready else 'not ready'}"
        case Phase.EMPTY:
            return f"{name} has no data and waits for a ticket"
        case Phase.REMOVED:
            why = f" ({pod.report.reason})" if pod.report and pod.report.reason else ""
            return f"{name} is no member any more{why} and waits for a ticket"
        case phase:
            return f"{name} is {phase}"
