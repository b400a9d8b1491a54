"""What an observation says of the cluster in the status, apart from the conditions. Pure."""

from datetime import UTC, datetime

from petcd.formats.tickets import Phase
from petcd_operator.cluster.desired import addresses
from petcd_operator.cluster.observation import Member, Observation
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus, MemberStatus, Role, SetAsideData
from petcd_operator.crd.timestamps import timestamp


def describe(last: ClusterStatus, spec: Spec, seen: Observation) -> ClusterStatus:
    members = [
        MemberStatus(name=m.name, id=f"{m.id:x}", role=_role(seen, m), ready=seen.healthy(m))
        for m in seen.members
    ]
    fields = {
        "initialized": bool(seen.cluster_id),
        "endpoints": addresses.endpoints(spec, seen, last.endpoints),
        "external_hosts": addresses.external_hosts(spec, seen, last.external_hosts),
        "cluster_id": f"{seen.cluster_id:x}" if seen.cluster_id else None,
        "retired_cluster_ids": [f"{each:x}" for each in seen.retired],
        "replicas": len(seen.voters) if spec.replicas or seen.pods else 0,
        "awake_replicas": spec.replicas or last.awake_replicas,
        "ready_replicas": sum(member.ready for member in members),
        "set_aside": _set_aside(seen, last),
        "selector": seen.names.selector_text,
        "leader": seen.leader.name if seen.leader else None,
        "image": seen.image,
        "default_image": seen.default_image,
        "cluster_domain": seen.names.domain,
        "members": members,
    }
    return last.model_copy(update=fields)


def _role(seen: Observation, member: Member) -> Role:
    if member.learner:
        return "learner"
    if seen.leads(member):
        return "leader"
    return "follower" if seen.runs(member) else "unknown"


def _set_aside(seen: Observation, last: ClusterStatus) -> list[SetAsideData]:
    """A pod that is silent or stopped keeps its entries of the `last` status."""
    found = []
    for ordinal in sorted(seen.pods.keys() | seen.volumes.keys()):
        name, pod = seen.names.pod(ordinal), seen.pods.get(ordinal)
        if not (pod and pod.report) or pod.phase == Phase.INSPECTING:
            found += [each for each in last.set_aside if each.pod == name]
            continue
        found += [
            SetAsideData(
                pod=name,
                directory=each.directory,
                size_bytes=each.size_bytes,
                keep_until=_time(each.keep_until_s) if each.keep_until_s else None,
            )
            for each in pod.report.set_aside
        ]
    return found


def _time(unix_s: int) -> str:
    return timestamp(datetime.fromtimestamp(unix_s, UTC))
