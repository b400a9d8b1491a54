"""Makes one Observation out of the live objects, the status and the members' own answers."""

import asyncio
import contextlib

import aiohttp

from petcd.api.tickets import FormatError, Ticket
from petcd_operator import members, names
from petcd_operator.blueprint import Blueprint
from petcd_operator.live import Live, belongs, controller_of
from petcd_operator.model import Json
from petcd_operator.names import Names
from petcd_operator.observation import Marks, Member, Observation, Pod, Problem, Volume
from petcd_operator.spec import quantity_bytes
from petcd_operator.status import Status

_NEEDS_PERSON = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
}
# A container that was killed once or twice backs off too, and then runs.
_CRASHES_THAT_MAKE_A_LOOP = 3


def remembered(status: Status, claims: list[Json]) -> Marks:
    """What is fixed about a cluster: from its status, or else from volumes that all agree."""
    staying = [claim for claim in claims if "deletionTimestamp" not in claim["metadata"]]
    marks = [m for claim in staying if (m := _marks(claim)).cluster_id]
    kept = marks[0] if len({m.cluster_id for m in marks}) == 1 else Marks()
    return Marks(
        int(status.cluster_id, 16) if status.cluster_id else kept.cluster_id,
        status.default_image or kept.default_image,
        status.cluster_domain or kept.domain,
    )


async def observe(
    http: aiohttp.ClientSession,
    cluster: Names,
    uid: str,
    status: Status,
    blueprint: Blueprint,
    live: Live,
) -> Observation:
    stateful_set = live.objects.get(("StatefulSet", cluster.cluster))
    if stateful_set and not belongs(stateful_set, cluster, uid):
        stateful_set = None
    revision = _revision(stateful_set)
    cluster_id = remembered(status, live.claims).cluster_id
    pods = [
        _pod(ordinal, body, revision)
        for body in live.pods
        if (ordinal := cluster.ordinal_of_pod(body["metadata"]["name"])) is not None
        and _in_set(body, stateful_set)
    ]
    pods.sort(key=lambda pod: pod.ordinal)
    quorum = await members.ask_leader(cluster, cluster_id, pods)
    # Only now: "empty", if said before the list was read, may be about a member since started.
    pods = await asyncio.gather(*(members.with_report(http, pod) for pod in pods))
    by_ordinal = {pod.ordinal: pod for pod in pods}
    return Observation(
        names=cluster,
        image=blueprint.image,
        default_image=blueprint.default_image,
        settings=blueprint.settings,
        cluster_id=cluster_id,
        leader=by_ordinal[quorum.leader_ordinal] if quorum else None,
        members=tuple(quorum.members if quorum else _last_members(cluster, status)),
        alarms=quorum.alarms if quorum else (),
        pods=by_ordinal,
        volumes={
            ordinal: _volume(cluster, ordinal, claim)
            for claim in live.claims
            if (ordinal := cluster.ordinal_of_volume(claim["metadata"]["name"])) is not None
        },
        pod_count=stateful_set["spec"]["replicas"] if stateful_set else 0,
        revision_known=revision is not None,
    )


def _last_members(cluster: Names, status: Status) -> list[Member]:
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


def _pod(ordinal: int, body: Json, revision: str | None) -> Pod:
    metadata, status = body["metadata"], body.get("status", {})
    conditions = {each["type"]: each for each in status.get("conditions", [])}
    volumes = {each["name"]: each for each in body["spec"].get("volumes", [])}
    ticket = None
    with contextlib.suppress(FormatError):
        ticket = Ticket.decode(metadata.get("annotations", {}).get(names.TICKET_ANNOTATION, ""))
    return Pod(
        ordinal=ordinal,
        name=metadata["name"],
        uid=metadata["uid"],
        address=status.get("podIP", ""),
        node_address=status.get("hostIP", ""),
        terminating="deletionTimestamp" in metadata,
        has_started=_has_started(status),
        kubelet_ready=conditions.get("Ready", {}).get("status") == "True",
        outdated=revision not in (None, metadata["labels"].get("controller-revision-hash")),
        problem=_problem(status, conditions.get("PodScheduled", {})),
        config_map=volumes.get(names.CONFIG_VOLUME, {}).get("configMap", {}).get("name", ""),
        ticket=ticket,
    )


def _has_started(status: Json) -> bool:
    # A pod with init containers is Pending again after its node restarts, and still has its data.
    containers = status.get("containerStatuses", [])
    return status.get("phase") != "Pending" or any(each.get("lastState") for each in containers)


def _problem(status: Json, scheduled: Json) -> Problem | None:
    if scheduled.get("status") == "False":
        # An autoscaler or a volume provisioner may yet make room.
        return Problem(scheduled.get("reason", ""), scheduled.get("message", ""), False)
    for container in status.get("containerStatuses", []):
        waiting = container.get("state", {}).get("waiting", {})
        reason, message = waiting.get("reason"), waiting.get("message", "")
        if reason == "CrashLoopBackOff":
            last = container.get("lastState", {}).get("terminated", {})
            last_line = last.get("message", "").strip().rpartition("\n")[2]
            message = f"exit code {last.get('exitCode')} ({last.get('reason')}) {last_line}".strip()
            return Problem(reason, message, container["restartCount"] >= _CRASHES_THAT_MAKE_A_LOOP)
        if reason and message:
            return Problem(reason, message, reason in _NEEDS_PERSON)
    return None


def _marks(claim: Json) -> Marks:
    annotations = claim["metadata"].get("annotations", {})
    return Marks(
        int(annotations.get(names.CLUSTER_ID_ANNOTATION, "0"), 16),
        annotations.get(names.IMAGE_ANNOTATION, ""),
        annotations.get(names.DOMAIN_ANNOTATION, ""),
    )


def _volume(cluster: Names, ordinal: int, claim: Json) -> Volume:
    metadata, marks = claim["metadata"], _marks(claim)
    labelled = metadata.get("labels", {}).get(names.CLUSTER_LABEL) == cluster.cluster
    return Volume(
        ordinal=ordinal,
        name=metadata["name"],
        uid=metadata["uid"],
        marks=marks,
        size_bytes=quantity_bytes(claim["spec"]["resources"]["requests"]["storage"]),
        capacity_bytes=quantity_bytes(
            claim.get("status", {}).get("capacity", {}).get("storage", "0")
        ),
        foreign=not (labelled or marks.cluster_id),
        terminating="deletionTimestamp" in metadata,
    )
