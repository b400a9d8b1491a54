"""What keeps a standby from following or from being promoted, and what a fence means."""

from collections.abc import Iterator

from petcd_operator import names
from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan.rules import standby as rules
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.standby import StandbyStatus

_MIB = 1 << 20

FENCED = Wait(
    Reason.Fenced,
    "this cluster is fenced: a standby has taken the writes over, so its data is stale and no pod "
    "is ready. Do not disarm its alarms. Name that cluster in spec.standby to follow it, or set "
    "replicas to 0",
    stalled=True,
)


def outage(seen: Observation) -> Wait | None:
    """Why a cluster with a leader takes no writes, if a standby or a fence is the cause."""
    standby = seen.standby
    if seen.superseded:
        return FENCED
    if standby is None or not standby.follows:
        return None
    if standby.state == "Lost":
        message = (
            f"{standby.problem}. Only serializable reads and watches work. To follow that source, "
            f"delete the EtcdCluster and its volumes, and apply it again. {_force(seen, standby)}"
        )
        return Wait(Reason.SourceLost, message, stalled=True)
    if standby.state in ("Forming", "Seeding"):
        return Wait(Reason.Seeding, f"no keys are served yet: {_seeding(standby)}")
    if not standby.source_reachable:
        message = (
            f"{standby.problem or 'the source has yet to answer'}. Only serializable reads and "
            f"watches work. {_force(seen, standby)}"
        )
        return Wait(Reason.SourceUnreachable, message)
    return None


def _seeding(standby: StandbyStatus) -> str:
    if standby.problem or not (seeding := standby.seeding):
        return standby.problem or "waiting for a snapshot of the source"
    total = f" of {seeding.total_bytes / _MIB:.1f}" if seeding.total_bytes else ""
    return f"{seeding.stage}, {seeding.done_bytes / _MIB:.1f}{total} MiB"


def _force(seen: Observation, standby: StandbyStatus) -> str:
    is_stale = seen.force_promote not in ("", str(standby.revision))
    stale = "The present request names another revision. " if is_stale else ""
    return (
        f"{stale}Only if the source will never take a write again, give up what it has after "
        f"revision {standby.revision}: `kubectl -n {seen.names.namespace} annotate --overwrite "
        f"etcdcluster {seen.names.cluster} {names.FORCE_PROMOTE_ANNOTATION}={standby.revision}`"
    )


def old_pods(spec: Spec, seen: Observation) -> Iterator[Wait]:
    for pod in seen.pods.values():
        if spec.source_endpoints and pod.runs_first_release and not pod.outdated:
            message = f"{pod.name} runs petcd 0.1.0, which has no standbys; set a newer spec.image"
            yield Wait(Reason.SettingsDiffer, message, stalled=True)


def findings(spec: Spec, seen: Observation) -> Iterator[Wait]:
    """For a cluster with a leader."""
    if cause := outage(seen):
        yield cause
    elif seen.standby and rules.is_asked_for(spec, seen):
        yield _promotion(spec, seen, seen.standby)


def _promotion(spec: Spec, seen: Observation, standby: StandbyStatus) -> Wait:
    attempt = standby.last_attempt
    if attempt and attempt.outcome == "Running":
        return Wait(Reason.Promoting, standby.problem or "an attempt is under way")
    if seen.promotion_rests:
        cause = attempt.error if attempt and attempt.error else "see the Events"
        message = (
            f"attempt {standby.failed_promotions} failed, and the source takes writes as before: "
            f"{cause}. The next is at {standby.retry_time}; for one at once, set standby.promote "
            "to false and then to true"
        )
        return Wait(Reason.PromotionFailed, message, stalled=True)
    return Wait(Reason.Promoting, f"it waits, since {'; '.join(rules.obstacles(spec, seen))}")
