"""Makes one Observation out of the live objects, the status and the members' own answers.

It gets a `KubeReader`, so it cannot write. It may import `members`, `plan` and `observation`.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from petcd.formats import tickets
from petcd.formats.tickets import FormatError, Ticket
from petcd_operator import names
from petcd_operator.blueprint import Blueprint, claims
from petcd_operator.cluster import members
from petcd_operator.cluster.observation import Member, Observation, Pod, PodProblem, Recovery
from petcd_operator.cluster.observe import standby, volume_annotations, volumes
from petcd_operator.cluster.observe.deleted_nodes import with_deleted_nodes
from petcd_operator.cluster.observe.live import LiveObjects
from petcd_operator.cluster.plan import copies, storage
from petcd_operator.crd.model import Json
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus, RecoveryStatus
from petcd_operator.crd.timestamps import has_passed
from petcd_operator.kube.client import KubeReader
from petcd_operator.kube.metadata import belongs, controller_of, is_deleted
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names
from petcd_operator.tls import current_secrets, user_secrets
from petcd_operator.tls.secret import Secret

_NEEDS_PERSON = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
}
# A container that was killed once or twice backs off too, and then runs.
_CRASHES_THAT_MAKE_A_LOOP = 3
# The kubelet may record that a container has ended this long after it started the next one.
_UNREADY_AT_START_S = 5


async def observe(
    kube: KubeReader,
    dialler: members.Dialler,
    resource: Resource,
    blueprint: Blueprint,
    live: LiveObjects,
) -> Observation:
    cluster, uid, status, spec = dialler.cluster, resource.uid, resource.status, blueprint.spec

    def own(kind: str, name: str) -> Json | None:
        body = live.objects.get((kind, name))
        return body if body and belongs(body, cluster, uid) else None

    stateful_set, service = own("StatefulSet", cluster.cluster), own("Service", cluster.cluster)
    revision = _revision(stateful_set)
    fixed = volume_annotations.remembered(status, live.claims)
    pods = [
        _pod(ordinal, body, revision, spec.service.ip_families)
        for body in live.pods
        if (ordinal := cluster.ordinal_of_pod(body["metadata"]["name"])) is not None
        and _in_set(body, stateful_set)
    ]
    pods.sort(key=lambda pod: pod.ordinal)
    # During a recovery the recorded cluster is retired, so its leader is not asked.
    pods, quorum = await members.ask(
        dialler, spec, 0 if status.recovery else fixed.cluster_id, pods
    )
    # The reports are read after the member list. An earlier report of "empty" could be about a pod
    # that has since started as a listed member, which would then be taken for lost.
    pods = await asyncio.gather(*(members.with_report(dialler.network, pod) for pod in pods))
    by_ordinal = {pod.ordinal: pod for pod in pods}
    retired_list = (own("ConfigMap", cluster.retired_list) or {}).get("data", {})
    retired_text = retired_list.get(names.RETIRED_KEY, "")
    secrets = live.usable_secrets(cluster, spec, uid)
    certificates = current_secrets.mounted(spec, cluster, secrets)
    now_s, answer = time.time(), quorum.standby if quorum else None
    following = standby.describe(
        status.standby, spec, answer, now_s, has_formed=bool(fixed.cluster_id)
    )
    seen = Observation(
        names=cluster,
        image=blueprint.image,
        default_image=blueprint.default_image,
        settings=blueprint.settings,
        cluster_id=fixed.cluster_id,
        leader=by_ordinal[quorum.leader_ordinal] if quorum else None,
        members=tuple(quorum.members if quorum else _last_members(cluster, status)),
        alarms=quorum.alarms if quorum else (),
        superseded=bool(quorum and quorum.superseded),
        standby=following,
        promotion_rests=bool(following and not has_passed(following.retry_time, now_s)),
        force_promote=resource.annotations.get(names.FORCE_PROMOTE_ANNOTATION, "").strip(),
        commit_error=quorum.commit_error if quorum else "",
        auth=quorum.auth if quorum else None,
        pods=by_ordinal,
        volumes={
            ordinal: volumes.read(cluster, uid, ordinal, claim)
            for claim in live.claims
            if (ordinal := cluster.ordinal_of_volume(claim["metadata"]["name"])) is not None
        },
        pod_count=stateful_set["spec"]["replicas"] if stateful_set else 0,
        stateful_set_uid=stateful_set["metadata"]["uid"] if stateful_set else "",
        claim_template=volumes.template_of(stateful_set),
        awake_replicas=status.awake_replicas or 0,
        revision_known=revision is not None,
        client_service=service if service and not is_deleted(service) else None,
        origin=spec.restore_digest,
        mounted=tickets.digest([retired_text.encode(), *certificates]),
        now_s=now_s,
        retired=fixed.retired,
        fenced=all(tickets.is_retired(each, retired_text.encode()) for each in fixed.retired),
        recovery=_recovery(cluster, status.recovery) if status.recovery else None,
        recover_from=resource.annotations.get(names.RECOVER_ANNOTATION, "").strip(),
    )
    seen = await with_deleted_nodes(kube, live, seen)
    return await _with_extra_member(kube, uid, copies.kept_awake(spec, seen), secrets, seen)


def _recovery(cluster: Names, stored: RecoveryStatus) -> Recovery:
    ordinal = cluster.ordinal_of_pod(stored.survivor)
    assert ordinal is not None
    cluster_id, _ = cluster.founder_ids(ordinal, stored.token)
    old_pods = None if stored.old_pods is None else frozenset(stored.old_pods)
    return Recovery(ordinal, stored.token, cluster_id, old_pods, stored.restore or "")


def _last_members(cluster: Names, status: ClusterStatus) -> list[Member]:
    return [
        Member(
            int(each.id, 16), each.name, cluster.ordinal_of_pod(each.name), each.role == "learner"
        )
        for each in status.members
    ]


def _revision(stateful_set: Json | None) -> str | None:
    status = stateful_set.get("status", {}) if stateful_set else {}
    if stateful_set and status.get("observedGeneration") == stateful_set["metadata"]["generation"]:
        return str(status["updateRevision"])
    return None


def _in_set(pod: Json, stateful_set: Json | None) -> bool:
    """Pods of a deleted StatefulSet are about to go; orphans are about to be adopted."""
    owner = controller_of(pod)
    return owner is None or bool(stateful_set and owner["uid"] == stateful_set["metadata"]["uid"])


def _pod(ordinal: int, body: Json, revision: str | None, families: Sequence[str]) -> Pod:
    metadata, status = body["metadata"], body.get("status", {})
    conditions = {each["type"]: each for each in status.get("conditions", [])}
    volumes = {each["name"]: each for each in body["spec"].get("volumes", [])}
    containers = status.get("containerStatuses", [])
    container: Json = next((each for each in containers if each["name"] == names.CONTAINER), {})
    annotations, ticket = metadata.get("annotations", {}), None
    with contextlib.suppress(FormatError):
        ticket = Ticket.decode(annotations.get(names.TICKET_ANNOTATION, ""))
    return Pod(
        ordinal=ordinal,
        name=metadata["name"],
        uid=metadata["uid"],
        address=status.get("podIP", ""),
        node_address=node_address(status, families),
        terminating=is_deleted(body),
        has_started=_has_started(status),
        kubelet_ready=conditions.get("Ready", {}).get("status") == "True",
        unreachable=conditions.get("Ready", {}).get("reason") == names.UNREACHABLE_REASON,
        kubelet_silent=_is_kubelet_silent(metadata, conditions),
        has_served=_has_served(container, conditions.get("ContainersReady", {})),
        restarts=container.get("restartCount", 0),
        last_exit=_last_exit(container),
        outdated=revision not in (None, metadata["labels"].get("controller-revision-hash")),
        problem=_problem(status, conditions.get("PodScheduled", {})),
        config_map=volumes.get(names.CONFIG_VOLUME, {}).get("configMap", {}).get("name", ""),
        ticket=ticket,
        replace_requested=annotations.get(names.REPLACE_ANNOTATION) == "true",
        extra=names.EXTRA_MEMBER_LABEL in metadata["labels"],
        refreshed=annotations.get(names.REFRESH_ANNOTATION, ""),
        version=metadata["resourceVersion"],
    )


def _is_kubelet_silent(metadata: Json, conditions: Json) -> bool:
    # The deletion timestamp is the end of the grace period, by when a kubelet has ended the pod.
    grace_ends = metadata.get("deletionTimestamp")
    if grace_ends and has_passed(grace_ends, time.time()):
        return True
    # The node controller sets only Ready, whereas a kubelet changes the two together.
    said = [conditions.get(kind, {}).get("status") for kind in ("Ready", "ContainersReady")]
    return said == ["False", "True"]


def _has_started(status: Json) -> bool:
    # A pod with init containers is Pending again after its node restarts, and still has its data.
    containers = status.get("containerStatuses", [])
    return status.get("phase") != "Pending" or any(each.get("lastState") for each in containers)


def _has_served(container: Json, readiness: Json) -> bool:
    started = container.get("state", {}).get("running", {}).get("startedAt")
    changed = readiness.get("lastTransitionTime")
    if not (started and changed):
        return False
    after = datetime.fromisoformat(changed) - datetime.fromisoformat(started)
    return readiness["status"] == "True" or after.total_seconds() > _UNREADY_AT_START_S


def _last_exit(container: Json) -> str:
    last = container.get("lastState", {}).get("terminated")
    if not last:
        return ""
    last_line = last.get("message", "").strip().rpartition("\n")[2]
    return f"exit code {last.get('exitCode')} ({last.get('reason')}) {last_line}".strip()


def _problem(status: Json, scheduled: Json) -> PodProblem | None:
    if scheduled.get("status") == "False":
        # An autoscaler or a volume provisioner may yet make room.
        return PodProblem(scheduled.get("reason", ""), scheduled.get("message", ""), False)
    for container in status.get("containerStatuses", []):
        waiting = container.get("state", {}).get("waiting", {})
        reason, message = waiting.get("reason"), waiting.get("message", "")
        if reason == "CrashLoopBackOff":
            is_loop = container["restartCount"] >= _CRASHES_THAT_MAKE_A_LOOP
            return PodProblem(reason, _last_exit(container), is_loop)
        if reason and message:
            return PodProblem(reason, message, reason in _NEEDS_PERSON)
    return None


def node_address(pod_status: Json, families: Sequence[str]) -> str:
    """The address of a pod's node: of the Service's first family, if the spec names one."""
    listed = (each["ip"] for each in pod_status.get("hostIPs", []))
    fitting = (ip for ip in listed if families and (":" in ip) == (families[0] == "IPv6"))
    return str(next(fitting, pod_status.get("hostIP", "")))


async def _with_extra_member(
    kube: KubeReader, uid: str, spec: Spec, secrets: dict[str, Secret], seen: Observation
) -> Observation:
    """Adds what could keep the extra member from joining when volumes are to be moved."""
    if not storage.to_move(spec, seen):
        return seen
    ordinal, cluster = spec.replicas, seen.names
    # A claim of that name which lacks the cluster's label has not been read yet.
    if ordinal not in seen.volumes and (
        claim := await kube.get(claims.KIND, cluster.volume(ordinal))
    ):
        volume = volumes.read(cluster, uid, ordinal, claim)
        seen = replace(seen, volumes={**seen.volumes, ordinal: volume})
    if spec.tls.peer_secret_name:
        # The user's own certificate may name only the pods that the spec asks for.
        larger = spec.model_copy(update={"replicas": ordinal + 1})
        problem = user_secrets.problem(
            larger, cluster, secrets, datetime.fromtimestamp(seen.now_s, UTC)
        )
        seen = replace(seen, extra_member_problem=problem)
    return seen
