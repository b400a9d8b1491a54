"""What the pod that writes a continuous backup says of itself, or why it says nothing."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field, ValidationError

from petcd_operator.backup import jobs, pods
from petcd_operator.backup.job_progress import Working, trouble_of
from petcd_operator.crd.continuous import Window
from petcd_operator.crd.model import Json, Model
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted

#: Gives the body of a page at a pod's address, or None.
Fetch = Callable[[str, str], Awaitable[bytes | None]]


class _Point(Model):
    revision: int
    time: str


class _Span(Model):
    first: _Point = Field(alias="from")
    last: _Point = Field(alias="to")


class _Line(Model):
    line: int | None
    windows: list[_Span]


class _Snapshot(Model):
    done_bytes: int
    total_bytes: int


class Answer(_Line):
    """The page /status of `petcd backup run`."""

    state: str
    source_revision: int
    lag_seconds: float
    other_lines: list[_Line]
    snapshot: _Snapshot | None
    errors: dict[str, str]

    @property
    def is_following(self) -> bool:
        return self.state == "Following"

    @property
    def all_windows(self) -> list[Window]:
        found = [
            Window(
                line=each.line or 0,
                first_revision=span.first.revision,
                first_time=span.first.time,
                last_revision=span.last.revision,
                last_time=span.last.time,
            )
            for each in (*self.other_lines, self)
            for span in each.windows
        ]
        return sorted(found, key=lambda window: window.last_time)


@dataclass(frozen=True)
class Writer:
    #: Its answer, or why there is none.
    answer: Answer | Working
    node_addresses: frozenset[str] = frozenset()


async def ask(kube: Kube, fetch: Fetch, cluster: str, deployment: Json | None) -> Writer:
    if deployment is None:
        return Writer(Working("it starts once the cluster has members"))
    if not deployment["spec"]["replicas"]:
        return Writer(Working("it has let go of its volume, which a restore needs"))
    found = await kube.select("Pod", f"{pods.CONTINUOUS_LABEL}={cluster}")
    # An evicted pod stays until someone deletes it.
    pod = next(
        (it for it in found if not is_deleted(it) and it["status"].get("phase") != "Failed"), None
    )
    if pod is None:
        return Writer(_why_no_pod(deployment))
    nodes = frozenset(each["ip"] for each in pod["status"].get("hostIPs", ()))
    if (address := pod["status"].get("podIP")) and (page := await fetch(address, "/status")):
        with suppress(ValidationError):
            return Writer(Answer.model_validate_json(page), nodes)
    obstacle = await jobs.obstacle(kube, deployment)
    return Writer(Working(obstacle, stuck=True) if obstacle else trouble_of(pod), nodes)


def _why_no_pod(deployment: Json) -> Working:
    for each in deployment.get("status", {}).get("conditions", ()):
        if (each["type"], each["status"]) == ("ReplicaFailure", "True"):
            return Working(each.get("message", "Kubernetes refuses its pod"), stuck=True)
    return Working("its pod does not exist yet")
