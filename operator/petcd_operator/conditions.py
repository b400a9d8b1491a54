"""The status that an observation and the step chosen for it amount to. Pure."""

from petcd_operator import names
from petcd_operator.observation import Member, Observation
from petcd_operator.plan.diagnosis import outage
from petcd_operator.plan.steps import Settled, Step, Wait
from petcd_operator.resource import MAX_MESSAGE_CHARS
from petcd_operator.spec import Spec
from petcd_operator.status import Condition, MemberStatus, Role, Status

Verdict = tuple[bool, str, str]


def describe(last: Status, spec: Spec, seen: Observation) -> Status:
    """Everything but the conditions."""
    serving = sum(map(seen.healthy, seen.members))
    return last.model_copy(
        update={
            "initialized": bool(seen.cluster_id),
            "endpoints": _endpoints(spec, seen, last.endpoints),
            "cluster_id": f"{seen.cluster_id:x}" if seen.cluster_id else None,
            "replicas": len(seen.voters),
            "ready_replicas": serving,
            "selector": seen.names.selector_text,
            "leader": seen.leader.name if seen.leader else None,
            "image": seen.image,
            "default_image": seen.default_image,
            "cluster_domain": seen.names.domain,
            "members": [
                MemberStatus(
                    name=m.name, id=f"{m.id:x}", role=_role(seen, m), ready=seen.healthy(m)
                )
                for m in seen.members
            ],
        }
    )


def readiness(seen: Observation) -> Verdict:
    if not seen.leader:
        why = outage(seen)
        return False, why.reason, why.message
    serving = sum(map(seen.healthy, seen.members))
    if not serving or not seen.client_service:
        return False, "NoEndpoints", "there is a quorum, but the client Service leads nowhere yet"
    if seen.alarms:
        return True, "Alarm", f"writes are refused: {'; '.join(seen.alarms)}"
    reason = "Serving" if serving == len(seen.voters) else "Degraded"
    return True, reason, f"{serving} of {len(seen.voters)} voters serve"


def conclude(status: Status, generation: int, ready: Verdict, step: Step, now: str) -> Status:
    """To Helm and Flux, Reconciling is "not yet", Stalled is "failed" and neither is done."""
    settled = isinstance(step, Settled)
    stalled = isinstance(step, Wait) and step.stalled
    verdicts = {
        "Ready": ready,
        "UpToDate": (settled, step.reason, step.message),
        "Reconciling": (not (settled or stalled), step.reason, step.message),
        "Stalled": (stalled, step.reason, step.message) if stalled else (False, "NotStalled", ""),
    }
    conditions = []
    for kind, (holds, reason, message) in verdicts.items():
        last = status.condition(kind)
        conditions.append(
            Condition(
                type=kind,
                status="True" if holds else "False",
                reason=reason,
                message=message[:MAX_MESSAGE_CHARS],
                last_transition_time=(
                    last.last_transition_time if last and last.status == str(holds) else now
                ),
                observed_generation=generation,
            )
        )
    return status.model_copy(
        update={"observed_generation": generation, "ready": ready[0], "conditions": conditions}
    )


def _role(seen: Observation, member: Member) -> Role:
    if member.learner:
        return "learner"
    if seen.leads(member):
        return "leader"
    return "follower" if seen.runs(member) else "unknown"


def _endpoints(spec: Spec, seen: Observation, last: str | None) -> str | None:
    service = seen.client_service
    if service is None:
        return last
    if spec.service.type == "ClusterIP":
        return names.url(seen.names.service_host, names.CLIENT_PORT)
    if spec.service.type == "NodePort":
        port = service["spec"]["ports"][0].get("nodePort")
        hosts = [pod.node_address for pod in seen.pods.values()]
    else:
        port = names.CLIENT_PORT
        hosts = seen.balancer_hosts
    if spec.service.external_host:
        hosts = [spec.service.external_host]
    urls = [names.url(host, port) for host in hosts if host and port]
    # Clients copy this address, so it changes only when it must.
    return last if last in urls else next(iter(urls), None)
