"""How far a Job has got, from what Kubernetes says of it and of its pods. Pure."""

from dataclasses import dataclass

from pydantic import ValidationError

from petcd_operator.backup.pods import CONTAINER
from petcd_operator.backup.tasks import Result
from petcd_operator.crd.model import Json
from petcd_operator.kube.metadata import is_deleted

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class Working:
    #: Empty if there is nothing new to say.
    message: str
    #: It will not get further without a person.
    stuck: bool = False


@dataclass(frozen=True)
class Ended:
    result: Result
    # When the container ended, if the pod says.
    time: str | None = None


@dataclass(frozen=True)
class OutOfTime:
    pass


@dataclass(frozen=True)
class ResultLost:
    """The Job succeeded, but its pod was deleted before the result was read."""


JobProgress = Working | Ended | OutOfTime | ResultLost


def progress_of(job: Json, pods: list[Json]) -> JobProgress:
    """The container's result outranks the Job's status, which a sidecar can keep from ending."""
    pods = sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
    ends = [(pod, end) for pod in pods if (end := _last_end(pod))]
    reports = [Ended(result, end.get("finishedAt")) for _, end in ends if (result := _result(end))]
    if reports:
        return max(reports, key=lambda each: each.result.succeeded)
    conditions = _holding(job)
    if "Complete" in conditions:
        return ResultLost()
    crashes = [_crash(pod, end) for pod, end in ends]
    if failure := conditions.get("Failed"):
        if failure.get("reason") == "DeadlineExceeded":
            return OutOfTime()
        evictions = [pod["status"]["message"] for pod in pods if pod["status"].get("message")]
        why = [*evictions, *crashes, failure.get("message", "the Job failed")][0]
        return Ended(Result(succeeded=False, message=why))
    if crashes:
        return Working(crashes[0], stuck=True)
    if "FailureTarget" in conditions or not pods or is_deleted(pods[0]):
        return Working("")
    return _starting(pods[0])


def trouble_of(pod: Json) -> Working:
    """Why a pod that is meant to run for good does not answer."""
    is_running = "running" in _container(pod).get("state", {})
    end = None if is_running else _last_end(pod)
    return Working(_crash(pod, end), stuck=True) if end else _starting(pod)


def _holding(body: Json) -> dict[str, Json]:
    conditions = body.get("status", {}).get("conditions", ())
    return {each["type"]: each for each in conditions if each["status"] == "True"}


def _container(pod: Json) -> Json:
    statuses = pod["status"].get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == CONTAINER), {})


def _last_end(pod: Json) -> Json | None:
    status = _container(pod)
    states = (status.get("state", {}), status.get("lastState", {}))
    end = next((state["terminated"] for state in states if "terminated" in state), None)
    # A pod that is being deleted ends without that being its fault.
    return end if end and (_result(end) or not is_deleted(pod)) else None


def _result(end: Json) -> Result | None:
    try:
        return Result.model_validate_json(end.get("message", ""))
    except ValidationError:
        return None


def _crash(pod: Json, end: Json) -> str:
    last_line = end.get("message", "").strip().rpartition("\n")[2]
    how = f"pod {pod['metadata']['name']} ended with status {end['exitCode']} ({end.get('reason')})"
    return f"{how}: {last_line}" if last_line else how


def _starting(pod: Json) -> Working:
    name = pod["metadata"]["name"]
    for each in pod["status"].get("conditions", ()):
        if (each["type"], each["status"]) == ("PodScheduled", "False"):
            return Working(f"pod {name} cannot be scheduled: {each.get('message')}")
    state = _container(pod).get("state", {})
    if "running" in state:
        return Working(f"pod {name} is running; see its log")
    waiting = state.get("waiting", {})
    if waiting.get("reason") in (None, *_ON_ITS_WAY):
        return Working(f"pod {name} is starting")
    why = ": ".join(filter(None, (waiting["reason"], waiting.get("message"))))
    return Working(f"pod {name} cannot start: {why}", stuck=True)
