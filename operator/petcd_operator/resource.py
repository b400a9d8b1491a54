"""One EtcdCluster as just read, and the two things written about it: its status and Events."""

import logging
from datetime import UTC, datetime

from petcd_operator import names
from petcd_operator.kube import Kube, KubeError
from petcd_operator.model import Json
from petcd_operator.spec import Spec
from petcd_operator.status import Status

MAX_MESSAGE_CHARS = 1000

log = logging.getLogger(__name__)


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Resource:
    def __init__(self, kube: Kube, body: Json) -> None:
        metadata = body["metadata"]
        self._kube = kube
        self._version: str = metadata["resourceVersion"]
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.generation: int = metadata["generation"]
        self.spec = Spec.model_validate(body["spec"])
        self.status = Status.model_validate(body.get("status", {}))

    async def write_status(self, status: Status) -> None:
        """Fails if the resource has changed since it was read, and with it the rest of the pass."""
        if status == self.status:
            return
        patch = {
            "metadata": {"resourceVersion": self._version},
            "status": status.model_dump(mode="json", by_alias=True),
        }
        written = await self._kube.patch(names.KIND, self.name, patch, "status")
        self._version, self.status = written["metadata"]["resourceVersion"], status

    async def announce(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Log it and post an Event. Losing an Event must not hold up a cluster."""
        where = f"{self._kube.namespace}/{self.name}"
        log.log(logging.WARNING if warning else logging.INFO, "%s: %s: %s", where, reason, message)
        now = timestamp()
        event = {
            "metadata": {"generateName": f"{self.name}-"},
            "involvedObject": {
                "apiVersion": names.API_VERSION,
                "kind": names.KIND,
                "namespace": self._kube.namespace,
                "name": self.name,
                "uid": self.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:MAX_MESSAGE_CHARS],
            "source": {"component": names.OPERATOR},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._kube.create("Event", event)
        except KubeError as error:
            log.warning("%s: cannot post an Event: %s", where, error)
